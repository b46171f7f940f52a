"""Which assignments a use of a variable may get its value from, and which branches and loops decide that.

mypy keeps only the union of the types. Where the syntax leaves a doubt, an origin is left out.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple, TypeAlias

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncItem, MemberExpr, NameExpr, Statement, SymbolNode
from mypy.server.subexpr import get_subexpressions

from typednn._rules.moves import MODULE_MOVES
from typednn._rules.table import is_in_place
from typednn.mypy._flow.guards import spans
from typednn.mypy._flow.source import blocks, bound_by, paired_values, unprobed

_LEAVING: Final = (nodes.ReturnStmt, nodes.RaiseStmt, nodes.ContinueStmt, nodes.BreakStmt)
_DEFINITIONS: Final = (nodes.FuncDef, nodes.Decorator, nodes.OverloadedFuncDef, nodes.ClassDef)
# Each loop is walked twice, so those nested deeper than this are walked as if they ran once.
_DEEPEST_LOOP: Final = 4
_MOST_ORIGINS: Final = 8

# An `if` with its `elif`s, a conditional expression, a loop, or a parameter that is declared as a union.
Choice: TypeAlias = nodes.IfStmt | nodes.ConditionalExpr | nodes.ForStmt | nodes.WhileStmt | nodes.Argument


class Origin(NamedTuple):
    value: Expression | nodes.Argument
    choices: frozenset[Choice] = frozenset()
    # Whether the variable is a list, and the value one of its items.
    is_item: bool = False
    # Which item of the value the variable got, if that was unpacked.
    position: int | None = None

    def after(self, choice: Choice) -> Origin:
        return self._replace(choices=self.choices | {choice})


_Known: TypeAlias = dict[SymbolNode | None, list[Origin]]


def chain(statement: nodes.IfStmt) -> list[nodes.IfStmt]:
    """An `if` and its `elif`s."""
    rest = statement.else_body.body if statement.else_body else []
    return [statement, *(chain(rest[0]) if len(rest) == 1 and isinstance(rest[0], nodes.IfStmt) else [])]


def inside(body: Iterable[Statement]) -> list[Statement]:
    """The statements at any depth that run in the same scope."""
    return [found for s in body for found in (s, *(inner for block in blocks(s) for inner in inside(block.body)))]


def origins_in(function: FuncItem | None, body: list[Statement]) -> dict[Expression, list[Origin]]:
    walk = _Walk()
    walk.run(body, {argument.variable: [Origin(argument)] for argument in (function.arguments if function else ())})
    return walk.found


class _Walk:
    def __init__(self) -> None:
        self.found: dict[Expression, list[Origin]] = {}
        self.depth = 0

    def run(self, body: list[Statement], known: _Known) -> _Known | None:
        """What is known after the statements, or None if their end is never reached."""
        state: _Known | None = dict(known)
        for statement in body:
            if state is not None and not isinstance(statement, _DEFINITIONS):
                state = self._statement(statement, state)
        return state

    def _read(self, node: nodes.Node | None, known: _Known) -> None:
        for expr in get_subexpressions(node) if node else ():
            if isinstance(expr, NameExpr):
                self.found[expr] = known.get(expr.node, [])
            elif isinstance(expr, nodes.AssignmentExpr):
                known.pop(expr.target.node, None)

    def _statement(self, statement: Statement, known: _Known) -> _Known | None:
        if isinstance(statement, nodes.IfStmt):
            return self._branches(statement, known)
        if isinstance(statement, nodes.ForStmt | nodes.WhileStmt):
            return self._loop(statement, known)
        if isinstance(statement, nodes.WithStmt):
            return self.run(statement.body.body, _without(known, map(_variable, bound_by(statement))))
        if blocks(statement):
            # Any line of a `try` may be the last to run.
            rest = _without(known, _changed_in([statement]))
            for block in blocks(statement):
                self.run(block.body, known if block is blocks(statement)[0] else rest)
            return rest
        self._read(statement, known)
        if isinstance(statement, nodes.AssignmentStmt):
            known = _without(known, map(_variable, bound_by(statement)))
            for target, value in paired_values(statement):
                if isinstance(target, NameExpr):
                    known[target.node] = _origins(unprobed(value))
                elif isinstance(target, nodes.TupleExpr) and nodes.StarExpr not in map(type, target.items):
                    named = ((at, item) for at, item in enumerate(target.items) if isinstance(item, NameExpr))
                    known.update({name.node: [Origin(unprobed(value), position=at)] for at, name in named})
        elif isinstance(statement, nodes.ExpressionStmt) and isinstance(statement.expr, CallExpr):
            _apply_method(statement.expr, known)
        return None if isinstance(statement, _LEAVING) else known

    def _branches(self, statement: nodes.IfStmt, known: _Known) -> _Known | None:
        links, ends = chain(statement), []
        for link in links:
            self._read(link.expr[0], known)
            ends.append(self.run(link.body[0].body, known))
        # Tests for several cases with no `else` are taken to cover them all.
        if links[-1].else_body or len(links) == 1 or None in ends:
            ends.append(self.run(links[-1].else_body.body if links[-1].else_body else [], known))
        reached = [end for end in ends if end is not None]
        return _joined(reached, statement) if reached else None

    def _loop(self, loop: nodes.ForStmt | nodes.WhileStmt, known: _Known) -> _Known:
        self._read(loop.expr, known)
        self.depth += 1
        end = self._round(loop, known)
        if end is not None and self.depth <= _DEEPEST_LOOP:
            end = self._round(loop, _joined([known, end], loop))
        self.depth -= 1
        changed = _changed_in([loop])
        after = _without(known, changed)
        if end is None or loop.else_body or any(isinstance(s, nodes.BreakStmt) for s in inside([loop])):
            return after
        # Nobody means a loop to be empty, so what a variable held before it is gone.
        for variable in changed:
            kept = (origin for origin in end.get(variable, ()) if origin.is_item or spans(loop, origin.value))
            after[variable] = [origin if origin.is_item else origin.after(loop) for origin in kept]
        return after

    def _round(self, loop: nodes.ForStmt | nodes.WhileStmt, known: _Known) -> _Known | None:
        known = _without(known, map(_variable, bound_by(loop)))
        if isinstance(loop, nodes.ForStmt) and isinstance(loop.index, NameExpr):
            items = self.found.get(loop.expr) or _items(loop.expr)
            known[loop.index.node] = [item._replace(is_item=False).after(loop) for item in items if item.is_item]
        return self.run(loop.body.body, known)


def _items(value: Expression) -> list[Origin]:
    written = value.items if isinstance(value, nodes.ListExpr | nodes.TupleExpr) else []
    return [Origin(item, is_item=True) for item in written if not isinstance(item, nodes.StarExpr)]


def _origins(value: Expression) -> list[Origin]:
    return _items(value) if isinstance(value, nodes.ListExpr) else [Origin(value)]


def _variable(expr: Expression) -> SymbolNode | None:
    """The variable that a target such as `x`, `x[0]` or `x.data`, or a chain of calls, starts from."""
    while isinstance(expr, MemberExpr | nodes.IndexExpr | CallExpr):
        expr = expr.expr if isinstance(expr, MemberExpr) else expr.callee if isinstance(expr, CallExpr) else expr.base
    return expr.node if isinstance(expr, NameExpr) else None


def _methods(call: Expression) -> list[str]:
    """The names in a chain such as `net.to(device).eval()`, or none if it does not start from a variable."""
    found = []
    while isinstance(call, CallExpr) and isinstance(call.callee, MemberExpr):
        found.append(call.callee.name)
        call = call.callee.expr
    return found if isinstance(call, NameExpr) else []


def _retypes(call: Expression) -> bool:
    return any(method in MODULE_MOVES or is_in_place(method) for method in _methods(call))


def _apply_method(call: CallExpr, known: _Known) -> None:
    variable, methods = _variable(call), _methods(call)
    before = known.get(variable, [])
    if _retypes(call):
        known[variable] = [Origin(call)]
    elif methods == ["append"] and len(call.args) == 1:
        known[variable] = [
            *(o for o in before if o.is_item and o.value is not call.args[0]),
            Origin(call.args[0], is_item=True),
        ]
    elif methods and any(origin.is_item for origin in before):
        del known[variable]


def _changed_in(body: Sequence[Statement]) -> set[SymbolNode | None]:
    statements = inside(body)
    calls = [s.expr for s in statements if isinstance(s, nodes.ExpressionStmt)]
    changing = [call for call in calls if _retypes(call) or _methods(call) == ["append"]]
    return set(map(_variable, [*changing, *(target for s in statements for target in bound_by(s))]))


def _without(known: _Known, variables: Iterable[SymbolNode | None]) -> _Known:
    dropped = set(variables)
    return {variable: origins for variable, origins in known.items() if variable not in dropped}


def _joined(ends: list[_Known], choice: Choice) -> _Known:
    joined: _Known = {}
    for variable in {variable for end in ends for variable in end}:
        lists = [end.get(variable, []) for end in ends]
        if all(origins is lists[0] for origins in lists):
            joined[variable] = lists[0]
        else:
            every = dict.fromkeys(origin for origins in lists for origin in origins)
            chosen = [o if all(o in origins for origins in lists) else o.after(choice) for o in every]
            joined[variable] = list(dict.fromkeys(chosen))[:_MOST_ORIGINS]
    return joined
