"""What a function has shown about its sizes: past `self.fc(x)`, the `W` of `x` is the run-time width of `fc`.

This changes no type. It only lets a later line fail that could not work with any value of that width.
"""

from typing import NamedTuple

from mypy import nodes
from mypy.checker import TypeChecker

from typednn._rules.shapes import align
from typednn._rules.sizes import Size, Symbol, is_inferred, lone_symbol, symbols_in
from typednn._rules.values import Shape, fixed
from typednn.mypy._flow.index import Index, index_of
from typednn.mypy._flow.syntax import Comprehension, Loop

_DECIDING = nodes.IfStmt | nodes.TryStmt | nodes.MatchStmt | nodes.ConditionalExpr | Loop | Comprehension


class Equality(NamedTuple):
    symbol: Symbol
    size: Size
    call: nodes.Context

    def __str__(self) -> str:
        return f"line {self.call.line} needs {self.symbol} to be {self.size}"


def always_runs(index: Index, call: nodes.Context) -> bool:
    """Whether it is evaluated on every way to the lines after it."""
    for holder in index.around(call):
        if isinstance(holder, nodes.WithStmt):
            # Other context managers may swallow an error.
            if not all(getattr(getattr(e, "callee", e), "fullname", "").startswith("torch.") for e in holder.expr):
                return False
        elif isinstance(holder, _DECIDING) or (isinstance(holder, nodes.OpExpr) and holder.op in ("and", "or")):
            return False
    return call in index.parent


def note(checker: TypeChecker, call: nodes.Context, wanted: Shape, given: Shape) -> None:
    """Records what it takes for a tensor of the `given` shape to be of the `wanted` one, as the call demands."""
    index, aligned = index_of(checker.tree), align(wanted, given)
    if aligned is None or (function := index.function(call)) is None or not always_runs(index, call):
        return
    for want, got in zip(fixed(aligned[0]), fixed(aligned[1]), strict=True):
        symbol = lone_symbol(got)
        if symbol is not None and not symbol.inferred and is_inferred(want) and symbol not in symbols_in(want):
            index.cache[Equality].setdefault(function, {}).setdefault(symbol, Equality(symbol, want, call))


def known_at(checker: TypeChecker, node: nodes.Context) -> list[Equality]:
    index = index_of(checker.tree)
    shown: dict[Symbol, Equality] = index.cache[Equality].get(checker.scope.current_function(), {})
    return [known for known in shown.values() if not index.precedes(index.statement(node), known.call)]
