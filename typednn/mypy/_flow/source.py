"""What the plugin learns from a file's syntax."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, TypeVar

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import (
    AssignmentStmt,
    CallExpr,
    Context,
    Expression,
    FuncDef,
    MemberExpr,
    MypyFile,
    NameExpr,
    Statement,
    StrExpr,
    TypeInfo,
)
from mypy.server.subexpr import get_subexpressions

from typednn._rules.table import is_in_place
from typednn.mypy._state import build
from typednn.mypy._types.memory import remembered
from typednn.mypy._types.names import FOREIGN, MODULE
from typednn.mypy._types.transform import mentions_ours

T = TypeVar("T")

PROBE: Final = "builtins.str.__sizeof__"
MOVES: Final = ("to", "cuda", "cpu")
ADDING_SEVERAL: Final = ("extend", "__iadd__", "update")
ADDING_LAYERS: Final = ("append", "insert", "add_module", "__setitem__", *ADDING_SEVERAL)
# The methods that put items in Python's own containers.
STORING_ONE: Final = ("append", "appendleft", "insert", "add", "__setitem__", "setdefault")
STORING_SEVERAL: Final = ("extend", "extendleft", "__iadd__", "__ior__", "update")
_RANKS: Final = ("dim", "ndim", "ndimension", "rank")
PROBE_MARK: Final = "typednn probe"
STEP_MARK: Final = "typednn step"

_BLOCKS: Final[dict[type, Callable[[Any], Sequence[nodes.Block | None]]]] = {
    nodes.IfStmt: lambda s: [*s.body, s.else_body],
    **dict.fromkeys([nodes.ForStmt, nodes.WhileStmt], lambda s: [s.body, s.else_body]),
    nodes.TryStmt: lambda s: [s.body, *s.handlers, s.else_body, s.finally_body],
    nodes.WithStmt: lambda s: [s.body],
    nodes.MatchStmt: lambda s: s.bodies,
}
_COMPOUND: Final = {*_BLOCKS, FuncDef, nodes.Decorator, nodes.OverloadedFuncDef, nodes.ClassDef}

Scope = MypyFile | nodes.ClassDef | FuncDef


def blocks(statement: Statement) -> list[nodes.Block]:
    """The blocks directly inside a statement that run in its scope."""
    inside = _BLOCKS.get(type(statement))
    return [block for block in inside(statement) if block is not None] if inside else []


def statement_lists(
    body: list[Statement], scope: Scope, *, reachable_only: bool = False
) -> Iterator[tuple[list[Statement], Scope]]:
    """Every list of statements at any depth, with the function, class or file it runs in."""
    yield body, scope
    for statement in [statement for statement in body if type(statement) in _COMPOUND]:
        for item in statement.items if isinstance(statement, nodes.OverloadedFuncDef) else [statement]:
            inner = item.func if isinstance(item, nodes.Decorator) else item
            if isinstance(inner, FuncDef):
                yield from statement_lists(inner.body.body, inner, reachable_only=reachable_only)
            elif isinstance(inner, nodes.ClassDef):
                yield from statement_lists(inner.defs.body, inner, reachable_only=reachable_only)
        if isinstance(statement, nodes.OverloadedFuncDef) and statement.impl is not None:
            yield from statement_lists([statement.impl], scope, reachable_only=reachable_only)
        for block in blocks(statement):
            if not (reachable_only and block.is_unreachable):
                yield from statement_lists(block.body, scope, reachable_only=reachable_only)


def is_probe(expr: Expression | None) -> bool:
    callee = expr.callee if isinstance(expr, CallExpr) else None
    return isinstance(callee, MemberExpr) and isinstance(callee.expr, StrExpr) and callee.expr.value == PROBE_MARK


def step_of(expr: Context) -> list[str]:
    """What an inserted step is to do, followed by the names to do it with. Empty for any other expression."""
    callee = expr.callee if isinstance(expr, CallExpr) else None
    text = callee.expr.value if isinstance(callee, MemberExpr) and isinstance(callee.expr, StrExpr) else ""
    return text.removeprefix(STEP_MARK).split() if text.startswith(STEP_MARK) else []


def unprobed(expr: Expression) -> Expression:
    return expr.args[0] if isinstance(expr, CallExpr) and is_probe(expr) else expr


def method_owner(checker: TypeChecker) -> TypeInfo | None:
    """The class of the method being checked. mypy's own way to ask fails outside a function."""
    return checker.scope.enclosing_class() if checker.scope.top_level_function() else None


def is_self(expr: Expression | None) -> bool:
    return isinstance(expr, NameExpr) and isinstance(expr.node, nodes.Var) and expr.node.is_self


def called_name(expr: Expression | None) -> str:
    """The last name in the callee, if this is a call."""
    callee = expr.callee if isinstance(expr, CallExpr) else None
    return callee.name if isinstance(callee, NameExpr | MemberExpr) else ""


def chain_start(expr: Expression) -> Expression:
    """The tensor that a chain such as `x.add_(1).relu_()` starts from, and returns."""
    while isinstance(expr, CallExpr) and isinstance(expr.callee, MemberExpr) and is_in_place(expr.callee.name):
        expr = expr.callee.expr
    return expr


def own_expressions(statement: Statement) -> list[Expression]:
    """The expressions in a statement, but for those in its blocks and definitions."""
    if type(statement) in _COMPOUND and type(statement) not in _BLOCKS:
        return []
    inner = {expr for block in blocks(statement) for expr in get_subexpressions(block)}
    return [expr for expr in get_subexpressions(statement) if expr not in inner]


def is_rank(expr: Expression) -> bool:
    """Whether this is `x.dim()`, `x.ndim`, `len(x.shape)` or the like."""
    if called_name(expr) == "len" and isinstance(expr, CallExpr) and expr.args:
        counted = expr.args[0]
        name = counted.name if isinstance(counted, MemberExpr | NameExpr) else called_name(counted)
        return "shape" in name or "size" in name
    return (expr.name if isinstance(expr, MemberExpr | NameExpr) else called_name(expr)) in _RANKS


def targets(lvalue: Expression) -> Iterator[Expression]:
    if isinstance(lvalue, nodes.TupleExpr | nodes.ListExpr):
        for item in lvalue.items:
            yield from targets(item)
    else:
        yield lvalue.expr if isinstance(lvalue, nodes.StarExpr) else lvalue


def bound_by(statement: Statement) -> list[Expression]:
    """The targets of an assignment, a loop or a `with`."""
    rows: Sequence[Expression | None] = []
    if isinstance(statement, AssignmentStmt):
        rows = statement.lvalues
    elif isinstance(statement, nodes.ForStmt):
        rows = [statement.index]
    elif isinstance(statement, nodes.WithStmt):
        rows = statement.target
    return [target for row in rows if row is not None for target in targets(row)]


def bound_names(statement: Statement) -> set[str]:
    return {target.name for target in bound_by(statement) if isinstance(target, NameExpr)}


def paired_values(statement: AssignmentStmt) -> list[tuple[Expression, Expression]]:
    """Each target with the expression assigned to it, where there is one: `a, b = x, y` has two."""
    (target, *others), value = statement.lvalues, statement.rvalue
    if isinstance(target, nodes.TupleExpr):
        value = unprobed(value)
    if isinstance(target, nodes.TupleExpr) and isinstance(value, nodes.TupleExpr) and not others:
        plain = not any(isinstance(item, nodes.StarExpr) for item in target.items + value.items)
        return list(zip(target.items, value.items, strict=False)) if plain else []
    return [] if others else [(target, statement.rvalue)]


def added_to(statement: Statement, methods: Sequence[str] = ADDING_LAYERS) -> list[Expression]:
    if isinstance(statement, nodes.OperatorAssignmentStmt):
        return [statement.lvalue]
    if isinstance(statement, AssignmentStmt):
        return [target.base for target in statement.lvalues if isinstance(target, nodes.IndexExpr)]
    inside = get_subexpressions(statement) if isinstance(statement, nodes.ExpressionStmt) else []
    return [expr.expr for expr in inside if isinstance(expr, MemberExpr) and expr.name in methods]


def imports_typednn(tree: MypyFile) -> bool:
    modules = []
    for statement in tree.imports:
        if isinstance(statement, nodes.Import):
            modules += [name for name, _ in statement.ids]
        elif isinstance(statement, nodes.ImportFrom | nodes.ImportAll) and not statement.relative:
            modules.append(statement.id)
    return any(name.partition(".")[0] == "typednn" for name in modules)


def _is_typed(node: nodes.SymbolNode | None) -> bool:
    if isinstance(node, nodes.TypeInfo):
        return node.has_base(MODULE)
    if isinstance(node, nodes.TypeAlias):
        return mentions_ours(node.target)
    return isinstance(node, nodes.FuncBase | nodes.Decorator) and mentions_ours(node.type)


@dataclass
class Source:
    """Facts about one file."""

    tree: MypyFile
    # The statements that the facts were drawn from. The daemon puts new ones in the same tree.
    body: list[Statement]
    assignments: dict[Expression, tuple[AssignmentStmt, Expression]] = field(default_factory=dict)
    # Calls that are whole statements, but for those that are there to see if they raise.
    dropped: set[Expression] = field(default_factory=set)
    # For each attribute name: the functions that assign it, and the values assigned.
    assigners: defaultdict[str, set[Scope]] = field(default_factory=lambda: defaultdict(set))
    assigned: defaultdict[str, list[Expression]] = field(default_factory=lambda: defaultdict(list))
    # `criterion.reduction = ...` as ("criterion", "reduction").
    assigned_members: set[tuple[str, str]] = field(default_factory=set)
    # The variables, and the names of the attributes, on the left of `+=` and its kin.
    accumulated: set[Expression] = field(default_factory=set)
    accumulated_attributes: set[str] = field(default_factory=set)
    # The values that are unpacked into a fixed number of targets, with that number.
    unpacked: dict[Context, int] = field(default_factory=dict)
    # The values that are unpacked into any number of targets.
    rows: set[Context] = field(default_factory=set)
    loops: list[nodes.ForStmt] = field(default_factory=list)
    withs: list[nodes.WithStmt] = field(default_factory=list)
    global_names: set[str] = field(default_factory=set)
    # What `Flow` has worked out for this file's combinators, each with the number of layers that it went through.
    flow_results: dict[object, tuple[Any, int]] = field(default_factory=dict)

    _derived: dict[Callable[[Source], Any], Any] = field(default_factory=dict)

    def derived(self, survey: Callable[[Source], T]) -> T:
        """Further facts, worked out when they are first asked for."""
        if survey not in self._derived:
            self._derived[survey] = survey(self)
        facts: T = self._derived[survey]
        return facts

    @cached_property
    def expressions(self) -> list[Expression]:
        return get_subexpressions(self.tree)

    @cached_property
    def calls(self) -> set[CallExpr]:
        return {expr for expr in self.expressions if isinstance(expr, CallExpr)}

    @cached_property
    def callees(self) -> set[Expression]:
        return {call.callee for call in self.calls}

    @cached_property
    def called_names(self) -> set[str]:
        return set(map(called_name, self.calls))

    @cached_property
    def indexed(self) -> set[Expression]:
        return {expr.base for expr in self.expressions if isinstance(expr, nodes.IndexExpr)}

    @cached_property
    def assigned_by_index(self) -> set[str]:
        """The variables in `items[0] = x` and `items[0] += x`."""
        bound = (target for body, _ in statement_lists(self.body, self.tree) for s in body for target in bound_by(s))
        bases = (target.base for target in [*bound, *self.accumulated] if isinstance(target, nodes.IndexExpr))
        return {base.name for base in bases if isinstance(base, NameExpr)}

    @cached_property
    def _compared(self) -> list[Expression]:
        return [side for expr in self.expressions if isinstance(expr, nodes.ComparisonExpr) for side in expr.operands]

    @cached_property
    def compared(self) -> set[str]:
        """The names of the variables and attributes that are compared with something."""
        return {side.name for side in self._compared if isinstance(side, NameExpr | MemberExpr)}

    @cached_property
    def tests_rank(self) -> bool:
        return any(map(is_rank, self._compared))

    @cached_property
    def moves(self) -> dict[CallExpr, Expression]:
        """Each call of a method that moves, with what it is called on."""
        moves = (call for call in self.calls if called_name(call) in (*MOVES, "to_device"))
        return {call: call.callee.expr for call in moves if isinstance(call.callee, MemberExpr)}

    @cached_property
    def set_from_outside(self) -> set[str]:
        """Names of attributes that are assigned other than through `self`."""
        return {name for owner, name in self.assigned_members if owner != "self"}

    @cached_property
    def moved_attributes(self) -> set[str]:
        """Names of attributes that are moved: `self.net.to(device)` as a statement, or assigned back."""
        return {
            owner.name
            for call, owner in self.moves.items()
            if isinstance(owner, MemberExpr) and (call in self.dropped or call in self.assigned.get(owner.name, ()))
        }

    @cached_property
    def names_given(self) -> dict[Context, set[str]]:
        """For each value, the names of the variables and attributes that it is assigned to."""
        given: dict[Context, set[str]] = defaultdict(set)
        for name, values in self.assigned.items():
            for value in values:
                given[value].add(name)
        return given

    @cached_property
    def fillers(self) -> dict[str, set[Scope]]:
        """For each attribute name, the functions that add to a collection of that name."""
        fillers = defaultdict(set)
        for statements, scope in statement_lists(self.body, self.tree):
            for target in (target for statement in statements for target in added_to(statement)):
                if isinstance(target, MemberExpr):
                    fillers[target.name].add(scope)
        return fillers

    def entered_at(self, line: int) -> list[Expression]:
        """The context managers that are active at a line."""
        around = (s for s in self.withs if s.body.line <= line <= (s.end_line or s.line))
        return [expr for statement in around for expr in statement.expr]


def source_of(tree: MypyFile) -> Source:
    source = build().sources.get(tree.fullname)
    if source is None or source.tree is not tree or source.body is not tree.defs:
        source = build().sources[tree.fullname] = _survey(tree)
    return source


@remembered
def uses_typednn(tree: MypyFile) -> bool:
    """Whether the file imports typednn, or a typed model, function or alias that is built on it."""
    return not tree.fullname.startswith(("typednn.", *FOREIGN)) and source_of(tree).derived(_has_typed_name)


def _has_typed_name(source: Source) -> bool:
    return imports_typednn(source.tree) or any(_is_typed(symbol.node) for symbol in source.tree.names.values())


def forget_source(tree: MypyFile) -> None:
    build().sources.pop(tree.fullname, None)


def _survey(tree: MypyFile) -> Source:
    source = Source(tree, tree.defs)
    trials: set[Statement] = set()
    for body, scope in statement_lists(tree.defs, tree):
        for statement in body:
            if isinstance(statement, AssignmentStmt):
                paired = dict(paired_values(statement))
                if isinstance(row := statement.lvalues[0], nodes.TupleExpr):
                    source.rows.add(statement.rvalue)
                    if not any(isinstance(item, nodes.StarExpr) for item in row.items):
                        source.unpacked[statement.rvalue] = len(row.items)
                source.assignments.update({value: (statement, target) for target, value in paired.items()})
                for target in (target for lvalue in statement.lvalues for target in targets(lvalue)):
                    if isinstance(target, MemberExpr | NameExpr):
                        source.assigned[target.name].append(unprobed(paired.get(target, statement.rvalue)))
                    if isinstance(target, MemberExpr):
                        # What is not probed cannot widen the attribute later, so it counts as done elsewhere.
                        source.assigners[target.name].add(scope if target in paired else tree)
                        if isinstance(target.expr, MemberExpr | NameExpr):
                            source.assigned_members.add((target.expr.name, target.name))
            elif isinstance(statement, nodes.OperatorAssignmentStmt) and isinstance(statement.lvalue, MemberExpr):
                source.accumulated_attributes.add(statement.lvalue.name)
            elif isinstance(statement, nodes.OperatorAssignmentStmt):
                source.accumulated.add(statement.lvalue)
            elif isinstance(statement, nodes.ExpressionStmt) and statement not in trials:
                source.dropped.add(statement.expr)
            elif isinstance(statement, nodes.ForStmt):
                source.loops.append(statement)
            elif isinstance(statement, nodes.WithStmt):
                source.withs.append(statement)
                if any("raises" in called_name(expr).lower() for expr in statement.expr):
                    trials.update(statement.body.body)
            elif isinstance(statement, nodes.TryStmt) and len(statement.body.body) == 1 and statement.handlers:
                trials.update(statement.body.body)
            elif isinstance(statement, nodes.GlobalDecl | nodes.NonlocalDecl):
                source.global_names.update(statement.names)
    return source
