"""What one node of the syntax tree tells by itself. What needs the rest of the file is asked of the index."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, TypeVar

from mypy import nodes
from mypy.nodes import AssignmentStmt, CallExpr, Context, Expression, MemberExpr, NameExpr, Node, Statement
from mypy.patterns import Pattern
from mypy.server.subexpr import get_subexpressions

from typednn._rules.moves import MODULE_MOVES
from typednn._rules.table import is_in_place
from typednn._rules.values import DTYPES, parse_device

T = TypeVar("T")

Reference = NameExpr | MemberExpr
Loop = nodes.ForStmt | nodes.WhileStmt
Comprehension = nodes.GeneratorExpr | nodes.DictionaryComprehension
Leaving = nodes.ReturnStmt | nodes.RaiseStmt | nodes.ContinueStmt | nodes.BreakStmt

PROBE: Final = "builtins.str.__sizeof__"
PROBE_MARK: Final = "typednn probe"
STEP_MARK: Final = "typednn step"
MOVES: Final = ("to", "cuda", "cpu")
RETURNING_SELF: Final = (*MODULE_MOVES, "eval", "train", "requires_grad_", "apply")
ADDING_SEVERAL: Final = ("extend", "__iadd__", "update")
ADDING_LAYERS: Final = ("append", "insert", "add_module", "__setitem__", *ADDING_SEVERAL)
# The methods that put items in Python's own containers.
STORING_ONE: Final = ("append", "appendleft", "insert", "add", "__setitem__", "setdefault")
STORING_SEVERAL: Final = ("extend", "extendleft", "__iadd__", "__ior__", "update")
_LIBRARIES: Final = ("builtins.", "typing.", "typing_extensions.", "collections.", "copy.", "torch.", "typednn.")

# The fields that hold each kind of node's children, in the order in which they run.
_FIELDS: Final[dict[tuple[type, ...], tuple[str, ...]]] = {
    (nodes.MypyFile,): ("defs",),
    (nodes.Block,): ("body",),
    (nodes.FuncDef, nodes.LambdaExpr): ("arguments", "body"),
    (nodes.Argument,): ("initializer",),
    (nodes.Decorator,): ("original_decorators", "func"),
    (nodes.OverloadedFuncDef,): ("items", "impl"),
    (nodes.ClassDef,): ("decorators", "defs"),
    (AssignmentStmt,): ("rvalue", "lvalues"),
    (nodes.OperatorAssignmentStmt,): ("rvalue", "lvalue"),
    (nodes.IfStmt, nodes.WhileStmt): ("expr", "body", "else_body"),
    (nodes.ForStmt,): ("expr", "index", "body", "else_body"),
    (nodes.WithStmt,): ("expr", "target", "body"),
    (nodes.TryStmt,): ("body", "types", "vars", "handlers", "else_body", "finally_body"),
    (nodes.MatchStmt,): ("subject", "patterns", "guards", "bodies"),
    (nodes.AssertStmt,): ("expr", "msg"),
    (nodes.ExpressionStmt, nodes.ReturnStmt, nodes.RaiseStmt, nodes.DelStmt): ("expr",),
    (MemberExpr, nodes.UnaryExpr, nodes.StarExpr, nodes.AwaitExpr, nodes.YieldExpr, nodes.YieldFromExpr): ("expr",),
    (CallExpr,): ("callee", "args"),
    (nodes.SuperExpr,): ("call",),
    (nodes.IndexExpr,): ("base", "index"),
    (nodes.SliceExpr,): ("begin_index", "end_index", "stride"),
    (nodes.OpExpr,): ("left", "right"),
    (nodes.ComparisonExpr,): ("operands",),
    (nodes.ConditionalExpr,): ("cond", "if_expr", "else_expr"),
    (nodes.AssignmentExpr,): ("value", "target"),
    (nodes.ListExpr, nodes.TupleExpr, nodes.SetExpr, nodes.DictExpr, nodes.TemplateStrExpr): ("items",),
    (nodes.ListComprehension, nodes.SetComprehension): ("generator",),
    (nodes.GeneratorExpr,): ("sequences", "indices", "condlists", "left_expr"),
    (nodes.DictionaryComprehension,): ("sequences", "indices", "condlists", "key", "value"),
}
CHILDREN: Final = {kind: fields for kinds, fields in _FIELDS.items() for kind in kinds}
# Of those, the fields that hold what it binds.
TARGETS: Final[dict[type, str]] = {
    AssignmentStmt: "lvalues",
    nodes.OperatorAssignmentStmt: "lvalue",
    nodes.ForStmt: "index",
    nodes.TryStmt: "vars",
    nodes.DelStmt: "expr",
    **dict.fromkeys([nodes.WithStmt, nodes.AssignmentExpr], "target"),
    **dict.fromkeys([nodes.GeneratorExpr, nodes.DictionaryComprehension], "indices"),
}


def _gather(fields: Iterable[Any], found: list[Any]) -> list[Any]:
    """Adds the nodes in the fields, each of which may be None or lists within lists."""
    for field in fields:
        if type(field) is list or type(field) is tuple:
            _gather(field, found)
        elif isinstance(field, Node):
            found.append(field)
    return found


def children(node: Context) -> list[Node]:
    if (fields := CHILDREN.get(type(node))) is not None:
        return _gather(map(node.__getattribute__, fields), [])
    return [name for name in get_subexpressions(node) if type(name) is NameExpr] if isinstance(node, Pattern) else []


def blocks(statement: Context) -> list[nodes.Block]:
    return [child for child in children(statement) if isinstance(child, nodes.Block)]


def body_of(block: Node) -> list[Statement]:
    return block.body if isinstance(block, nodes.Block) else block.defs if isinstance(block, nodes.MypyFile) else []


def written(block: Node) -> list[Statement]:
    """The statements of a block or a file, without the steps that were inserted."""
    return [s for s in body_of(block) if not (type(s) is nodes.ExpressionStmt and mark_of(s.expr) == STEP_MARK)]


def chain(statement: nodes.IfStmt) -> list[nodes.IfStmt]:
    """An `if` and its `elif`s."""
    rest = written(statement.else_body) if statement.else_body else []
    return [statement, *(chain(rest[0]) if len(rest) == 1 and isinstance(rest[0], nodes.IfStmt) else [])]


def mark_of(expr: Context | None) -> str:
    """What kind of inserted call this is, if it is one."""
    callee = expr.callee if type(expr) is CallExpr else None
    return callee.expr.value if type(callee) is MemberExpr and type(callee.expr) is nodes.StrExpr else ""


def is_probe(expr: Context | None) -> bool:
    return mark_of(expr) == PROBE_MARK


def unprobed(expr: Expression) -> Expression:
    return expr.args[0] if type(expr) is CallExpr and mark_of(expr) == PROBE_MARK else expr


def is_self(expr: Context | None) -> bool:
    return isinstance(expr, NameExpr) and isinstance(expr.node, nodes.Var) and expr.node.is_self


def is_on_self(expr: Context | None) -> bool:
    return isinstance(expr, MemberExpr) and is_self(expr.expr)


def called_name(expr: Context | None) -> str:
    """The last name in the callee, if this is a call."""
    callee = expr.callee if isinstance(expr, CallExpr) else None
    return callee.name if isinstance(callee, Reference) else ""


def library_call(expr: Context | None) -> str:
    """The real name of what is called, if that is Python's, torch's or ours. A user's own `save` may do anything."""
    fullname = expr.callee.fullname if isinstance(expr, CallExpr) and isinstance(expr.callee, Reference) else ""
    return fullname.rpartition(".")[2] if fullname.startswith(_LIBRARIES) else ""


def receiver_of(node: Context | None) -> Expression | None:
    """The object in `xs.append(x)`, `xs[i]` or `xs += ys`."""
    if isinstance(node, CallExpr):
        return node.callee.expr if isinstance(node.callee, MemberExpr) else None
    if isinstance(node, nodes.OperatorAssignmentStmt):
        return node.lvalue
    return node.base if isinstance(node, nodes.IndexExpr) else None


def chain_start(expr: Expression) -> Expression:
    """The tensor that a chain such as `x.add_(1).relu_()` starts from, and returns."""
    while is_in_place(called_name(expr)) and (receiver := receiver_of(expr)):
        expr = receiver
    return expr


def root(expr: Expression) -> Expression:
    """The module that a chain such as `model.eval().half()` starts from, and returns."""
    while called_name(expr) in RETURNING_SELF and (receiver := receiver_of(expr)):
        expr = receiver
    return expr


def names_device(expr: Expression) -> bool:
    """Whether this is a string that names a device, or a choice among devices."""
    if isinstance(expr, nodes.ConditionalExpr):
        return all(names_device(e) or called_name(e) == "device" for e in (expr.if_expr, expr.else_expr))
    return isinstance(expr, nodes.StrExpr) and parse_device(expr.value) is not None


def dtype_arguments(call: CallExpr) -> list[bool]:
    """For each argument of a move, whether it is written as an element type."""
    given = zip(call.arg_names, call.args, strict=True)
    return [name == "dtype" or getattr(argument, "name", "") in (*DTYPES, "dtype") for name, argument in given]


def items_of(expr: Context | None) -> list[Expression]:
    """The items of a display or a comprehension."""
    match expr:
        case nodes.ListExpr() | nodes.TupleExpr():
            return expr.items
        case nodes.DictExpr():
            return [value for _, value in expr.items]
        case nodes.StarExpr(expr=item) | nodes.ListComprehension(generator=item):
            return [item]
        case nodes.GeneratorExpr(left_expr=item) | nodes.DictionaryComprehension(value=item):
            return [item]
        case nodes.OpExpr(op="+"):
            return [expr.left, expr.right]
    return []


def entries(expr: Context | None) -> dict[str, Expression] | None:
    """The values in `{"a": x}`, `[("a", x)]` or `dict(a=x)`, if every key is written out."""
    pairs: list[tuple[object, Expression]]
    if isinstance(expr, CallExpr):
        if library_call(expr) in ("dict", "OrderedDict") and expr.arg_kinds == [nodes.ARG_POS]:
            return entries(expr.args[0])
        pairs = list(zip(expr.arg_names, expr.args, strict=True))
    elif isinstance(expr, nodes.DictExpr):
        pairs = [(getattr(key, "value", None), value) for key, value in expr.items]
    elif isinstance(expr, nodes.ListExpr):
        rows = [row.items if isinstance(row, nodes.TupleExpr) and row.items else [row] for row in expr.items]
        pairs = [(getattr(row[0], "value", None), row[-1]) for row in rows]
    else:
        return None
    found = {key: value for key, value in pairs if type(key) is str}
    return found if len(found) == len(pairs) else None


def targets(row: Expression) -> Iterator[Expression]:
    if isinstance(row, (nodes.TupleExpr, nodes.ListExpr, nodes.StarExpr)):
        for item in items_of(row):
            yield from targets(item)
    else:
        yield row


def bound_by(node: Context) -> list[Expression]:
    """The targets of an assignment, a loop, a `with` and their kin. Any name in a pattern is taken for one."""
    if (field := TARGETS.get(type(node))) is None:
        return _gather(children(node), []) if isinstance(node, Pattern) else []
    return [target for row in _gather([getattr(node, field)], []) for target in targets(row)]


def paired_values(statement: AssignmentStmt) -> dict[Expression, Expression]:
    """Each target with the expression assigned to it alone, where there is one: `a, b = x, y` has two."""
    (target, *others), value = statement.lvalues, unprobed(statement.rvalue)
    if isinstance(target, nodes.TupleExpr) and isinstance(value, nodes.TupleExpr) and not others:
        plain = not any(isinstance(item, nodes.StarExpr) for item in target.items + value.items)
        return dict(zip(target.items, map(unprobed, value.items), strict=False)) if plain else {}
    return {} if others else {target: value}


def imported(tree: nodes.MypyFile) -> dict[str, str]:
    """The module that each name is imported from, or is. Relative imports are left out."""
    found: dict[str, str] = {}
    for statement in tree.imports:
        if isinstance(statement, nodes.Import):
            found |= {alias or name.partition(".")[0]: name for name, alias in statement.ids}
        elif isinstance(statement, (nodes.ImportFrom, nodes.ImportAll)) and not statement.relative:
            names = statement.names if isinstance(statement, nodes.ImportFrom) else [(f"{statement.id}.*", None)]
            found |= {alias or name: statement.id for name, alias in names}
    return found


def imports_typednn(tree: nodes.MypyFile) -> bool:
    return any(module.partition(".")[0] == "typednn" for module in imported(tree).values())


def closure(start: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The items, and all that can be reached from them."""
    found = newest = set(start)
    while newest := {other for item in newest for other in following(item)} - found:
        found = found | newest
    return found
