"""The changes that the plugin makes to mypy's copy of a file: probes, steps, and registered members.

mypy has no hook on `return` or on assignment. So during semantic analysis their values are wrapped in a call
that does nothing, `"".__sizeof__(value)`, and the hook on that call stands in for the missing ones. A step is such
a call as a statement of its own, for work that is done between two statements.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

from mypy import nodes
from mypy.nodes import AssignmentStmt, CallExpr, Context, Expression, MemberExpr, NameExpr, Statement, StrExpr
from mypy.types import CallableType, UnboundType

from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol
from typednn.mypy._flow.syntax import PROBE, PROBE_MARK, STEP_MARK, Reference, called_name, is_probe, unprobed
from typednn.mypy._state import build
from typednn.mypy._types.names import ANY

_COMPUTED: Final = (CallExpr, nodes.OpExpr, nodes.IndexExpr, nodes.ListComprehension, nodes.DictionaryComprehension)
REGISTERING: Final = ("register_buffer", "register_parameter", "register_module", "add_module")
_SPECIAL_ANNOTATIONS: Final = ("Final", "TypeAlias", "ClassVar")
_CONSTANTS: Final = (nodes.IntExpr, nodes.FloatExpr, StrExpr, nodes.BytesExpr, nodes.EllipsisExpr, nodes.TempNode)


class Step(NamedTuple):
    action: str
    # Before or after the statement, or "within": at the start of its first block.
    where: str
    statement: Context


def after(index: Index, action: str, node: Context) -> Step:
    """The step that follows a node. For a loop or a `with`, this is once it has bound its targets."""
    statement = index.statement(node)
    return Step(action, "within" if syntax.blocks(statement) else "after", statement)


def _probed(expr: Expression) -> Expression:
    return expr if is_probe(expr) else _marked_call(PROBE_MARK, [expr], expr)


def _marked_call(text: str, arguments: list[Expression], place: nodes.Context) -> CallExpr:
    mark = StrExpr(text)
    callee = MemberExpr(mark, PROBE.rpartition(".")[2])
    call = CallExpr(callee, arguments, [nodes.ARG_POS] * len(arguments), [None] * len(arguments))
    for node in (mark, callee, call):
        node.set_line(place)
    return call


def insert_steps(index: Index, steps: Iterable[Step]) -> None:
    """Puts these steps in place of any that the file had."""
    ahead, behind = defaultdict[Context, list[Statement]](list), defaultdict[Context, list[Statement]](list)
    inserted = build().steps[index.tree.fullname] = {}
    for action, where, statement in sorted(steps, key=lambda step: step[:2]):
        if where != "before" and isinstance(statement, (syntax.Leaving, nodes.FuncDef)):
            continue
        point = Context(statement.line, statement.column)
        step = nodes.ExpressionStmt(_marked_call(STEP_MARK, [], point))
        inserted[step.expr] = Step(action, where, statement)
        step.set_line(point)
        if where == "within" and isinstance(statement, Statement):
            ahead[syntax.written(syntax.blocks(statement)[0])[0]].insert(0, step)
        else:
            (behind if where == "after" else ahead)[statement].append(step)
    for block in {index.parent[statement] for statement in [*ahead, *behind]}:
        # A class's body may allow only fields, and a lambda's is no list of statements.
        if not isinstance(index.scope(block), (nodes.ClassDef, nodes.LambdaExpr)):
            syntax.body_of(block)[:] = [part for s in syntax.written(block) for part in (*ahead[s], s, *behind[s])]


def insert_probes(index: Index, *, redefinition_allowed: bool) -> None:
    """Wraps the values that the plugin must see. Doing it again changes nothing."""
    is_typed = syntax.imports_typednn(index.tree)
    for reveal in index.calls("reveal_type"):
        if reveal.arg_kinds == [nodes.ARG_POS] and not is_probe(reveal.args[0]):
            # The inner probe gives a type that is only for showing, and the call becomes one that gives the real type.
            shown = CallExpr(reveal.callee, [_probed(reveal.args[0])], [nodes.ARG_POS], [None])
            shown.set_line(reveal)
            reveal.callee, reveal.args, reveal.analyzed = _marked_call(PROBE_MARK, [], reveal).callee, [shown], None
    for assignment in index.of_kind(AssignmentStmt):
        if not isinstance(index.scope(assignment), nodes.ClassDef):
            _probe_assignment(index, assignment, is_typed, redefinition_allowed)
    for result in index.of_kind(nodes.ReturnStmt) + index.of_kind(nodes.YieldExpr):
        if result.expr and not _is_constant(result.expr) and _returns_value(index.scope(result)):
            result.expr = _probed(result.expr)
    for walrus in index.of_kind(nodes.AssignmentExpr):
        # mypy may check a statement twice, and in `x := x[None]` would then read the new `x` for the old.
        earlier = (use for use in index.symbol(walrus.target).reads if index.precedes(use, walrus.target))
        if any(index.statement(use) is index.statement(walrus) for use in earlier):
            walrus.value = _probed(walrus.value)
    if not is_typed:
        return
    for loop in index.of_kind(nodes.ForStmt):
        if _is_mixed(loop.expr):
            loop.expr = _probed(loop.expr)
    for operation in index.of_kind(nodes.OpExpr):
        # With a union on the right, mypy would go by that side's methods, and call no hook.
        is_chosen = isinstance(operation.right, nodes.ConditionalExpr)
        if operation.op in ("+", "-", "*", "/", "@", "&", "|") and (is_chosen or type(operation.right) is NameExpr):
            variable = index.symbol(operation.right)
            may_be_type = operation.op == "|" and not isinstance(variable.scope, nodes.FuncItem)
            if (is_chosen or _varies(index, variable)) and not may_be_type:
                operation.right = _probed(operation.right)


def _varies(index: Index, variable: Symbol) -> bool:
    blocks = (index.parent[b.statement] for b in variable.bindings if isinstance(b.statement, AssignmentStmt))
    is_chosen = nodes.ConditionalExpr in map(type, variable.values)
    return is_chosen or any(index.parent.get(block, index.tree) is not variable.scope for block in blocks)


def _probe_assignment(index: Index, statement: AssignmentStmt, is_typed: bool, redefinition_allowed: bool) -> None:
    annotation, row = statement.unanalyzed_type, unprobed(statement.rvalue)
    is_special = isinstance(annotation, UnboundType) and annotation.name.endswith(_SPECIAL_ANNOTATIONS)
    for position, (target, value) in enumerate(syntax.paired_values(statement).items()):
        if not isinstance(target, Reference) or target.name.startswith("__") or is_special:
            continue
        is_filled = is_typed and isinstance(value, (nodes.ListExpr, nodes.DictExpr)) and bool(value.items)
        may_widen = not redefinition_allowed or is_filled or isinstance(value, _COMPUTED)
        is_wanted = isinstance(target, MemberExpr) or annotation or (is_typed and _is_mixed(value))
        is_device = is_typed and isinstance(target, NameExpr) and not annotation and syntax.names_device(value)
        if is_device or (not _is_constant(value) and (is_wanted or (may_widen and _rebinds(index, target)))):
            if value is row:
                statement.rvalue = _probed(value)
            elif isinstance(row, nodes.TupleExpr):
                row.items[position] = _probed(value)
    if _is_parallel(index, statement) and isinstance(row, (nodes.TupleExpr, nodes.ListExpr)):
        values = nodes.TupleExpr(row.items)
        values.set_line(row)
        statement.rvalue = _probed(values)


def _rebinds(index: Index, target: Reference) -> bool:
    """A probe hides a TypeVar or an alias from mypy, so what the other side of a version test binds must not count."""
    variable = index.symbol(target)
    earlier = (binding.target for binding in variable.bindings if index.precedes(binding.target, target))
    reached = (not any(getattr(holder, "is_unreachable", False) for holder in index.around(use)) for use in earlier)
    return any(reached) or (variable.is_shared and index.scope(target) is not variable.scope)


def _is_parallel(index: Index, statement: AssignmentStmt) -> bool:
    """Whether it is like `a, b = b, a`, whose values mypy would assign one by one unless they are in a probe."""
    row, value = statement.lvalues[-1], statement.rvalue
    if not isinstance(row, nodes.TupleExpr) or not isinstance(value, (nodes.TupleExpr, nodes.ListExpr)):
        return False
    assigned = [set(index.symbol(target).reads) for target in syntax.targets(row)]
    is_flat = len(assigned) == len(value.items)
    before = (set[Reference]().union(*(assigned[:at] if is_flat else assigned)) for at in range(len(value.items)))
    return any(reads.intersection(index.inside(unprobed(x))) for x, reads in zip(value.items, before, strict=True))


def _is_mixed(expr: Expression) -> bool:
    """Whether it is a list of several computed items, of which mypy may take the best known for the type of all."""
    items = expr.items if isinstance(expr, nodes.ListExpr) else []
    return len(items) > 1 and all(isinstance(item, (*_COMPUTED, Reference, nodes.ConditionalExpr)) for item in items)


def _returns_value(scope: object) -> bool:
    signature = scope.unanalyzed_type if isinstance(scope, nodes.FuncDef) else None
    result = signature.ret_type if isinstance(signature, CallableType) else None
    return result is not None and not (isinstance(result, UnboundType) and result.name in ("None", "bool", "str"))


def _is_constant(expr: Expression) -> bool:
    named = isinstance(expr, NameExpr) and expr.name in ("None", "True", "False", "NotImplemented")
    return named or isinstance(expr, (*_CONSTANTS, nodes.LambdaExpr))


def declare_registered(index: Index) -> bool:
    """Rewrites `self.register_buffer("name", value)` and its kin as assignments, so that mypy infers the member.

    The index is of one class. Returns whether that also adds members whose names are not literal.
    """
    adds_unnamed = False
    for call in index.calls("setattr", *REGISTERING):
        owner, method = syntax.receiver_of(call) or next(iter(call.args), None), index.function(call)
        statement = index.parent[call]
        if not (method and method.arguments and call.args):
            continue
        if not isinstance(owner, NameExpr) or owner not in index.symbol(method.arguments[0]).reads:
            continue
        name, *rest = call.args
        is_registering = called_name(call) in REGISTERING and rest and call.arg_names[1] != "persistent"
        if not is_registering or not isinstance(name, StrExpr):
            adds_unnamed = True
            continue
        bindings = (b.statement for b in index.attribute(None, name.value).bindings if index.precedes(call, b.target))
        later = [other for other in bindings if isinstance(other, AssignmentStmt)]
        # An annotation that follows is the declaration, and mypy would call it a second one.
        body = syntax.body_of(index.parent[statement])
        if isinstance(statement, nodes.ExpressionStmt) and not any(other.unanalyzed_type for other in later):
            target, value = MemberExpr(owner, name.value), _unless_none(rest[0])
            assignment = AssignmentStmt([target], _probed(value) if value is rest[0] else value)
            for node in (target, assignment):
                node.set_line(call)
            body[body.index(statement)] = assignment
            for other in later:
                other.rvalue = _unless_none(other.rvalue)
    return adds_unnamed


def _unless_none(value: Expression) -> Expression:
    """torch lets a registered member be None, which must not clash with what is assigned to it elsewhere."""
    return nodes.TempNode(ANY, context=value) if isinstance(value, NameExpr) and value.name == "None" else value
