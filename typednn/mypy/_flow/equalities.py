"""What a function has shown about its sizes: past `self.fc(x)`, the `W` of `x` is the run-time width of `fc`.

This changes no type. It only lets a later line fail that could not work with any value of that width.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, FuncItem, Statement

from typednn._rules.shapes import align
from typednn._rules.sizes import Size, Symbol, is_inferred, lone_symbol, symbols_in
from typednn._rules.values import Shape, fixed
from typednn.mypy._flow.source import Source, source_of


class Equality(NamedTuple):
    symbol: Symbol
    size: Size
    line: int

    def __str__(self) -> str:
        return f"line {self.line} needs {self.symbol} to be {self.size}"


def _shown(source: Source) -> dict[FuncItem | None, dict[Symbol, Equality]]:
    return defaultdict(dict)


def _always_run(body: list[Statement]) -> Iterator[Context]:
    """The expressions that are evaluated on every way to the lines after them."""
    for statement in body:
        if isinstance(statement, nodes.WithStmt):
            # Other context managers may swallow an error.
            if all(getattr(getattr(e, "callee", e), "fullname", "").startswith("torch.") for e in statement.expr):
                yield from _always_run(statement.body.body)
        elif isinstance(statement, nodes.AssignmentStmt | nodes.OperatorAssignmentStmt):
            yield from _parts(statement.rvalue)
        elif isinstance(statement, nodes.ExpressionStmt | nodes.ReturnStmt) and statement.expr is not None:
            yield from _parts(statement.expr)


def _parts(expr: Expression) -> Iterator[Expression]:
    pending = [expr]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, nodes.CallExpr):
            pending += [part.callee, *part.args]
        elif isinstance(part, nodes.MemberExpr | nodes.UnaryExpr):
            pending.append(part.expr)
        elif isinstance(part, nodes.IndexExpr):
            pending.append(part.base)
        elif isinstance(part, nodes.TupleExpr | nodes.ListExpr):
            pending += part.items
        elif isinstance(part, nodes.OpExpr):
            pending += [part.left] if part.op in ("and", "or") else [part.left, part.right]


def note(checker: TypeChecker, call: Context, wanted: Shape, given: Shape) -> None:
    """Records what it takes for a tensor of the `given` shape to be of the `wanted` one, as the call demands."""
    function, aligned = checker.scope.current_function(), align(wanted, given)
    for want, got in zip(fixed(aligned[0]), fixed(aligned[1]), strict=True) if function and aligned else ():
        symbol = lone_symbol(got)
        if symbol is not None and not symbol.inferred and is_inferred(want) and symbol not in symbols_in(want):
            shown = source_of(checker.tree).derived(_shown)[function]
            if symbol not in shown and function is not None and call in _always_run(function.body.body):
                shown[symbol] = Equality(symbol, want, call.line)


def known_at(checker: TypeChecker, node: Context) -> list[Equality]:
    shown = source_of(checker.tree).derived(_shown)
    found = shown.get(checker.scope.current_function()) if shown else None
    return [known for known in found.values() if known.line <= (node.end_line or node.line)] if found else []
