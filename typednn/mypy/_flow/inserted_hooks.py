"""The changes that the plugin makes to mypy's copy of a file: probes, steps, and registered members.

mypy has no hook on `return` or on assignment. So during semantic analysis their values are wrapped in a call
that does nothing, `"".__sizeof__(value)`, and the hook on that call stands in for the missing ones. A step is such
a call as a statement of its own, for work that is done between two statements.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Final

from mypy import nodes
from mypy.nodes import (
    AssignmentExpr,
    AssignmentStmt,
    CallExpr,
    ConditionalExpr,
    Expression,
    FuncDef,
    MemberExpr,
    MypyFile,
    NameExpr,
    ReturnStmt,
    Statement,
    StrExpr,
)
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Type, UnboundType

from typednn._rules.values import parse_device
from typednn.mypy._flow.source import (
    PROBE,
    PROBE_MARK,
    STEP_MARK,
    Scope,
    blocks,
    bound_names,
    called_name,
    forget_source,
    imports_typednn,
    is_probe,
    own_expressions,
    paired_values,
    source_of,
    statement_lists,
    step_of,
    targets,
    unprobed,
)
from typednn.mypy._types.names import ANY

_COMPUTED: Final = (CallExpr, nodes.OpExpr, nodes.IndexExpr, nodes.ListComprehension, nodes.DictionaryComprehension)
REGISTERING: Final = ("register_buffer", "register_parameter", "register_module", "add_module")
_SPECIAL_ANNOTATIONS: Final = ("Final", "TypeAlias", "ClassVar")
_CONSTANTS: Final = (
    nodes.IntExpr,
    nodes.FloatExpr,
    StrExpr,
    nodes.BytesExpr,
    nodes.EllipsisExpr,
    nodes.TempNode,
)


def _probed(expr: Expression) -> Expression:
    return expr if is_probe(expr) else _marked_call(PROBE_MARK, [expr], expr)


def _marked_call(text: str, arguments: list[Expression], place: nodes.Context) -> CallExpr:
    mark = StrExpr(text)
    callee = MemberExpr(mark, PROBE.rpartition(".")[2])
    call = CallExpr(callee, arguments, [nodes.ARG_POS] * len(arguments), [None] * len(arguments))
    for node in (mark, callee, call):
        node.set_line(place)
    return call


class Steps:
    """Collects the steps for a file, and then inserts them in place of any that it had."""

    def __init__(self) -> None:
        self._before: defaultdict[Statement, list[Statement]] = defaultdict(list)
        self._after: defaultdict[Statement, list[Statement]] = defaultdict(list)

    def before(self, statement: Statement, action: str, names: Collection[str]) -> None:
        if names:
            self._before[statement].append(_step(statement, action, names))

    def after(self, statement: Statement, action: str, names: Collection[str]) -> None:
        """For a loop or a `with`, this is after it has bound its targets."""
        if names and (inside := blocks(statement)):
            self.before(inside[0].body[0], action, names)
        elif names:
            self._after[statement].append(_step(statement, action, names))

    def insert(self, tree: MypyFile) -> None:
        for body, _ in list(statement_lists(tree.defs, tree)) if self._before or self._after else ():
            written = [s for s in body if not (isinstance(s, nodes.ExpressionStmt) and step_of(s.expr))]
            body[:] = [step for s in written for step in (*self._before.get(s, ()), s, *self._after.get(s, ()))]


def _step(place: Statement, action: str, names: Collection[str]) -> Statement:
    point = nodes.Context(place.line, place.column)
    step = nodes.ExpressionStmt(_marked_call(" ".join([STEP_MARK, action, *sorted(names)]), [], point))
    step.set_line(point)
    return step


def insert_probes(tree: MypyFile, *, redefinition_allowed: bool) -> None:
    """Wraps the values that the plugin must see. Doing it again changes nothing."""
    uses_typednn = imports_typednn(tree)
    bound: defaultdict[Scope, set[str | None]] = defaultdict(set)
    # A probe hides a TypeVar or an alias from mypy, so what the other side of a version test binds must not count.
    for body, scope in statement_lists(tree.defs, tree, reachable_only=True):
        if isinstance(scope, nodes.ClassDef):
            continue
        if isinstance(scope, FuncDef):
            bound[scope].update(scope.arg_names)
        for statement in body:
            if isinstance(statement, nodes.ForStmt):
                bound[scope].update(item.name for item in targets(statement.index) if isinstance(item, NameExpr))
                statement.expr = (
                    _probed(statement.expr) if uses_typednn and _is_mixed(statement.expr) else statement.expr
                )
            elif isinstance(statement, nodes.GlobalDecl):
                bound[scope].update(statement.names)
            elif isinstance(statement, ReturnStmt) and statement.expr is not None:
                if _returns_value(scope) and not _is_constant(statement.expr):
                    statement.expr = _probed(statement.expr)
            elif isinstance(statement, nodes.ExpressionStmt) and isinstance(statement.expr, nodes.YieldExpr):
                if statement.expr.expr is not None and _returns_value(scope):
                    statement.expr.expr = _probed(statement.expr.expr)
            elif isinstance(statement, AssignmentStmt):
                for position, (target, value) in enumerate(paired_values(statement)):
                    name = target.name if isinstance(target, NameExpr) else None
                    rebinds = name is not None and name in bound[scope]
                    is_filled = rebinds and uses_typednn and _is_assigned_by_index(name, value, tree)
                    rebinds = rebinds and (not redefinition_allowed or is_filled or isinstance(value, _COMPUTED))
                    bound[scope].add(name)
                    device = uses_typednn and name and statement.unanalyzed_type is None and names_device(value)
                    rebinds = rebinds or (uses_typednn and _is_mixed(value))
                    if not device and not _needs_probe(target, statement.unanalyzed_type, value, rebinds):
                        continue
                    if value is statement.rvalue:
                        statement.rvalue = _probed(value)
                    elif isinstance(row := unprobed(statement.rvalue), nodes.TupleExpr):
                        row.items[position] = _probed(value)
                if (row := _parallel_values(statement)) is not None:
                    statement.rvalue = _probed(row)
    for walrus in _rereading_walruses(tree):
        walrus.value = _probed(walrus.value)
    for operation in _with_varying_operand(tree) if uses_typednn else ():
        operation.right = _probed(operation.right)
    forget_source(tree)


def _rereading_walruses(tree: MypyFile) -> Iterator[AssignmentExpr]:
    """Those like `x := x[None]`. mypy may check a statement twice, and would then read the new `x` for the old."""
    if AssignmentExpr not in map(type, get_subexpressions(tree)):
        return
    for parts in (own_expressions(s) for body, _ in statement_lists(tree.defs, tree) for s in body):
        for walrus in (part for part in parts if isinstance(part, AssignmentExpr)):
            end = walrus.end_line or walrus.line, walrus.end_column or 0
            reads = (part for part in parts if isinstance(part, NameExpr) and part is not walrus.target)
            if any(read.name == walrus.target.name and (read.line, read.column) < end for read in reads):
                yield walrus


def _with_varying_operand(tree: MypyFile) -> Iterator[nodes.OpExpr]:
    """The arithmetic whose right side may be a union. mypy would go by that side's methods, and call no hook."""
    varying: set[str] = set()
    for body, _ in statement_lists(tree.defs, tree):
        for statement in body:
            inner = [each for block in blocks(statement) for each in block.body]
            is_choice = (
                isinstance(statement, AssignmentStmt) and type(unprobed(statement.rvalue)) is nodes.ConditionalExpr
            )
            varying.update(name for each in inner + [statement] * is_choice for name in bound_names(each))
    for expr in get_subexpressions(tree) if varying else ():
        if isinstance(expr, nodes.OpExpr) and expr.op in ("+", "-", "*", "/", "@", "&", "|"):
            if isinstance(expr.right, NameExpr) and expr.right.name in varying and not expr.right.name[0].isupper():
                yield expr


def _parallel_values(statement: AssignmentStmt) -> Expression | None:
    """The values of `a, b = b, a`, which mypy would assign one by one unless they are hidden in a probe."""
    row, value = statement.lvalues[-1], statement.rvalue
    if not isinstance(row, nodes.TupleExpr) or not isinstance(value, nodes.TupleExpr | nodes.ListExpr):
        return None
    assigned = [target.name if isinstance(target, NameExpr | MemberExpr) else "" for target in targets(row)]
    flat = len(assigned) == len(value.items)
    for position, item in enumerate(value.items):
        earlier = assigned[:position] if flat else assigned
        if any(isinstance(e, NameExpr | MemberExpr) and e.name in earlier for e in get_subexpressions(item)):
            values = nodes.TupleExpr(value.items)
            values.set_line(value)
            return values
    return None


def _is_assigned_by_index(name: str | None, value: Expression, tree: MypyFile) -> bool:
    is_display = isinstance(value, nodes.ListExpr | nodes.DictExpr) and bool(value.items)
    return is_display and name in source_of(tree).assigned_by_index


def _is_mixed(expr: Expression) -> bool:
    """Whether it is a list of several computed items, of which mypy may take the best known for the type of all."""
    items = expr.items if isinstance(expr, nodes.ListExpr) else []
    return len(items) > 1 and all(
        isinstance(item, (*_COMPUTED, NameExpr, MemberExpr, ConditionalExpr)) for item in items
    )


def _returns_value(scope: Scope) -> bool:
    signature = scope.unanalyzed_type if isinstance(scope, FuncDef) else None
    result = signature.ret_type if isinstance(signature, CallableType) else None
    return result is not None and not (isinstance(result, UnboundType) and result.name in ("None", "bool", "str"))


def _is_constant(expr: Expression) -> bool:
    named = isinstance(expr, NameExpr) and expr.name in ("None", "True", "False", "NotImplemented")
    return named or isinstance(expr, (*_CONSTANTS, nodes.LambdaExpr))


def names_device(expr: Expression) -> bool:
    """Whether this is a string that names a device, or a choice among devices."""
    if isinstance(expr, ConditionalExpr):
        return all(names_device(e) or called_name(e) == "device" for e in (expr.if_expr, expr.else_expr))
    return isinstance(expr, StrExpr) and parse_device(expr.value) is not None


def _needs_probe(target: Expression, annotation: Type | None, value: Expression, rebinds: bool) -> bool:
    if not isinstance(target, NameExpr | MemberExpr) or target.name.startswith("__"):
        return False
    if isinstance(annotation, UnboundType) and annotation.name.endswith(_SPECIAL_ANNOTATIONS):
        return False
    if _is_constant(value):
        return False
    return isinstance(target, MemberExpr) or annotation is not None or rebinds


def declare_registered(definition: nodes.ClassDef) -> bool:
    """Rewrites `self.register_buffer("name", value)` and its kin as assignments, so that mypy infers the member.

    Returns whether the class also adds members whose names are not literal.
    """
    adds_unnamed, bodies = False, list(statement_lists(definition.defs.body, definition))
    assignments = [(s, _attribute_assigned(s)) for body, _ in bodies for s in body if isinstance(s, AssignmentStmt)]
    for body, scope in bodies:
        this = scope.arg_names[0] if isinstance(scope, FuncDef) and scope.arg_names else None
        for position, statement in enumerate(body):
            call = statement.expr if isinstance(statement, nodes.ExpressionStmt) else None
            if not isinstance(call, CallExpr) or not call.args:
                continue
            owner = call.callee.expr if isinstance(call.callee, MemberExpr) else call.args[0]
            if not isinstance(owner, NameExpr) or owner.name != this:
                continue
            if called_name(call) == "setattr":
                adds_unnamed = True
            elif called_name(call) in REGISTERING:
                assignment = _as_assignment(call, owner)
                adds_unnamed |= assignment is None
                name = _attribute_assigned(assignment)
                later = [other for other, assigned in assignments if assigned == name and other.line > statement.line]
                # An annotation that follows is the declaration, and mypy would call it a second one.
                if assignment is not None and not any(other.unanalyzed_type for other in later):
                    body[position] = assignment
                    for other in later:
                        other.rvalue = _unless_none(other.rvalue)
    return adds_unnamed


def _attribute_assigned(statement: Statement | None) -> str | None:
    target = statement.lvalues[0] if isinstance(statement, AssignmentStmt) else None
    return target.name if isinstance(target, MemberExpr) and getattr(target.expr, "name", "") == "self" else None


def _unless_none(value: Expression) -> Expression:
    """torch lets a registered member be None, which must not clash with what is assigned to it elsewhere."""
    return nodes.TempNode(ANY, context=value) if isinstance(value, NameExpr) and value.name == "None" else value


def is_registered(target: MemberExpr) -> bool:
    """Whether the target stands for a call such as `register_buffer`. It then spans the whole call."""
    end_of_name = (target.expr.end_column or 0) + len(f".{target.name}".encode())
    return (target.end_line, target.end_column) != (target.line, end_of_name)


def _as_assignment(call: CallExpr, owner: NameExpr) -> Statement | None:
    name = call.args[0]
    if not isinstance(name, StrExpr) or len(call.args) < 2 or call.arg_names[1] == "persistent":
        return None
    target = MemberExpr(owner, name.value)
    value = _unless_none(call.args[1])
    assignment = AssignmentStmt([target], _probed(value) if value is call.args[1] else value)
    for node in (target, assignment):
        node.set_line(call)
    return assignment
