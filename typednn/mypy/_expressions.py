"""What an expression tells beyond its type: its value, and how to quote it."""

from __future__ import annotations

from functools import reduce
from typing import Final

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Expression, MemberExpr, NameExpr, RefExpr
from mypy.types import Type

from typednn._rules import values
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import ANY_RUN, CHOSEN, Many, TensorValue, named, named_device, shared_value
from typednn.mypy import _read as read
from typednn.mypy._names import ANY
from typednn.mypy._source import unprobed

_TORCH_DTYPES: Final = {f"torch._C.{name}": dtype for name, dtype in values.DTYPES.items()}
_LONGEST_QUOTE: Final = 40


def source_text(expr: Expression) -> str:
    """The expression as the user wrote it, with the details of a long one left out."""
    text = _text(unprobed(expr))
    return text if len(text) <= _LONGEST_QUOTE else "..." + text[-_LONGEST_QUOTE:].partition(".")[2]


def _text(expr: Expression, depth: int = 0) -> str:
    if depth > _LONGEST_QUOTE:
        return "..."
    if isinstance(expr, NameExpr):
        return expr.name.rstrip("'")
    if isinstance(expr, MemberExpr):
        return f"{_text(expr.expr, depth + 1)}.{expr.name}"
    if isinstance(expr, nodes.CallExpr):
        inner = expr.args[0].name if len(expr.args) == 1 and isinstance(expr.args[0], NameExpr) else "..."
        return f"{_text(expr.callee, depth + 1)}({inner if expr.args else ''})"
    if isinstance(expr, nodes.IndexExpr):
        simple = isinstance(expr.index, NameExpr | nodes.IntExpr | nodes.StrExpr | nodes.UnaryExpr)
        return f"{_text(expr.base, depth + 1)}[{_text(expr.index, depth + 1) if simple else '...'}]"
    if isinstance(expr, nodes.IntExpr | nodes.FloatExpr | nodes.StrExpr):
        return repr(expr.value)
    if isinstance(expr, nodes.UnaryExpr):
        return f"{expr.op}{_text(expr.expr, depth + 1)}"
    if isinstance(expr, nodes.TupleExpr | nodes.ListExpr) and depth == 0:
        items = ", ".join(_text(item, depth + 1) for item in expr.items)
        return f"({items})" if isinstance(expr, nodes.TupleExpr) else f"[{items}]"
    if isinstance(expr, nodes.OpExpr) and depth == 0:
        return f"({_text(expr.left, depth + 1)} {expr.op} {_text(expr.right, depth + 1)})"
    if isinstance(expr, nodes.ComparisonExpr) and len(expr.operators) == 1 and depth == 0:
        return f"({f' {expr.operators[0]} '.join(_text(operand, depth + 1) for operand in expr.operands)})"
    return "(...)"


def value_of_expression(checker: TypeChecker, expr: Expression, typ: Type | None = None) -> object:
    """All that is known of an expression that mypy has already checked."""

    def inner(item: Expression | None) -> object:
        return None if item is None else value_of_expression(checker, item)

    if isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)):
        items: list[object] = []
        for item in expr.items:
            if isinstance(item, nodes.StarExpr):
                starred = inner(item.expr)
                if len(expr.items) == 1 and not isinstance(starred, tuple):
                    # A run by itself would stand for integers.
                    return starred if isinstance(starred, Many) else UNKNOWN
                items.extend(starred if isinstance(starred, tuple) else [ANY_RUN])
            else:
                items.append(inner(item))
        return values.Listed(items) if isinstance(expr, nodes.ListExpr) else tuple(items)
    if isinstance(expr, nodes.SliceExpr):
        return slice(inner(expr.begin_index), inner(expr.end_index), inner(expr.stride))
    if isinstance(expr, nodes.EllipsisExpr):
        return ...
    if isinstance(expr, nodes.FloatExpr):
        return expr.value
    if isinstance(expr, RefExpr) and expr.fullname in _TORCH_DTYPES:
        return _TORCH_DTYPES[expr.fullname]
    if isinstance(expr, nodes.ConditionalExpr):
        branches = [inner(expr.if_expr), inner(expr.else_expr)]
        first, second = map(named_device, branches)
        # Only a choice among named devices is `Chosen`; one that may be `D` is simply unknown.
        if first and second and first.key != second.key and first.origin is second.origin is None:
            return CHOSEN
        return reduce(shared_value, branches)
    typ = typ or checker.lookup_type_or_none(expr) or ANY
    value = UNKNOWN if typ is ANY else read.value_of(typ)
    return named(value, source_text(expr)) if isinstance(value, (TensorValue, Many, tuple)) else value
