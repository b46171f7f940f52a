"""What an expression tells beyond its type: its value, and how to quote it."""

from collections.abc import Iterator
from functools import reduce
from typing import Final

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, MemberExpr, NameExpr, RefExpr
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from typednn._rules import values
from typednn._rules.fixes import Append, Move, Replace
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, Unknown
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, Many, Mismatch, TensorValue, named, named_device, shared_value
from typednn.mypy._flow.lookup import type_of
from typednn.mypy._flow.sizes import held_size
from typednn.mypy._flow.syntax import called_name, unprobed
from typednn.mypy._state import build
from typednn.mypy._types import names, read
from typednn.mypy._types.unify import home_of

_TORCH_DTYPES: Final = {f"torch._C.{name}": dtype for name, dtype in values.DTYPES.items()}
_LONGEST_QUOTE: Final = 40
_LONGEST_LIST: Final = 64
_LEFT_OUT: Final = "..."


def source_text(expr: Expression) -> str:
    """The expression as the user wrote it, with the details of a long one left out."""
    text = _text(expr)
    return text if len(text) <= _LONGEST_QUOTE else "..." + text[-_LONGEST_QUOTE:].partition(".")[2]


def _text(expr: Expression, depth: int = 0) -> str:
    if depth > _LONGEST_QUOTE:
        return "..."
    expr = unprobed(expr)
    if isinstance(expr, NameExpr):
        return expr.name.rstrip("'")
    if isinstance(expr, MemberExpr):
        return f"{_text(expr.expr, depth + 1)}.{expr.name}"
    if isinstance(expr, nodes.CallExpr):
        whole = expr.arg_kinds == [nodes.ARG_POS] and isinstance(expr.args[0], NameExpr)
        inner = _text(expr.args[0], depth + 1) if whole else "..."
        return f"{_text(expr.callee, depth + 1)}({inner if expr.args else ''})"
    if isinstance(expr, nodes.IndexExpr):
        simple = isinstance(expr.index, (NameExpr, nodes.IntExpr, nodes.StrExpr, nodes.UnaryExpr))
        return f"{_text(expr.base, depth + 1)}[{_text(expr.index, depth + 1) if simple else '...'}]"
    if isinstance(expr, (nodes.IntExpr, nodes.FloatExpr, nodes.StrExpr)):
        return repr(expr.value)
    if isinstance(expr, nodes.UnaryExpr):
        return f"{expr.op}{_text(expr.expr, depth + 1)}"
    if isinstance(expr, (nodes.TupleExpr, nodes.ListExpr)) and depth == 0:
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

    if expr in (assumed := build().assumed):
        return named(read.value_of(assumed[expr]), source_text(expr))
    expr = unprobed(expr)
    if isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)):
        items: list[object] = []
        for item in expr.items:
            if isinstance(item, nodes.StarExpr):
                starred = inner(item.expr)
                if len(expr.items) == 1 and not isinstance(starred, tuple):
                    # A run by itself would stand for integers.
                    return starred if isinstance(starred, Many) else UNKNOWN
                held = [starred.item] if isinstance(starred, Many) and isinstance(starred.item, TensorValue) else []
                items.extend(starred if isinstance(starred, tuple) else [*held, ANY_RUN])
            else:
                items.append(inner(item))
        return values.Listed(items) if isinstance(expr, nodes.ListExpr) else tuple(items)
    if (built := _built_list(checker, expr)) is not None:
        return built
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
            return values.CHOSEN
        return reduce(shared_value, branches)
    typ = typ or checker.lookup_type_or_none(expr) or names.ANY
    value = UNKNOWN if typ is names.ANY else read.value_of(typ)
    if isinstance(value, Unknown) and value in (ANY_SIZE, UNKNOWN):
        return held_size(checker, expr, value)
    return named(value, source_text(expr)) if isinstance(value, (TensorValue, Many, tuple)) else value


def _built_list(checker: TypeChecker, expr: Expression) -> object:
    """The items of a comprehension, `a + b` or `[x] * 3`. mypy types these as the callee asks: as plain tensors."""
    if isinstance(expr, nodes.CallExpr) and called_name(expr) in ("list", "tuple") and len(expr.args) == 1:
        return _comprehended(checker, expr.args[0]) if isinstance(expr.args[0], nodes.GeneratorExpr) else None
    if isinstance(expr, nodes.ListComprehension):
        return _comprehended(checker, expr.generator)
    if not isinstance(expr, nodes.OpExpr) or names.class_name(type_of(checker, expr)) != "builtins.list":
        return None
    left, right = value_of_expression(checker, expr.left), value_of_expression(checker, expr.right)
    sides = [left, right] if expr.op == "+" else [left]
    items = [item for side in sides for item in (side if isinstance(side, tuple) else [getattr(side, "item", side)])]
    if not items or not all(isinstance(item, TensorValue) for item in items):
        return None
    if expr.op == "+":
        # Where a length is unknown only the devices are certain, and they are worth comparing.
        return values.Listed(items if all(isinstance(side, tuple) for side in sides) else [*items, ANY_RUN])
    return _repeated(tuple(items), right if isinstance(left, tuple) else None)


def _comprehended(checker: TypeChecker, loop: nodes.GeneratorExpr) -> object:
    item = value_of_expression(checker, loop.left_expr)
    if not isinstance(item, TensorValue):
        return Many(ANY_SIZE) if isinstance(item, Formula) or item == ANY_SIZE else None
    over = loop.sequences[0]
    counted = len(loop.sequences) == 1 and not loop.condlists[0] and called_name(over) == "range"
    bounds = over.args if counted and isinstance(over, nodes.CallExpr) else []
    return _repeated((item,), value_of_expression(checker, bounds[0]) if len(bounds) == 1 else None)


def _repeated(items: tuple[object, ...], times: object) -> object:
    if type(times) is int and 0 < times * len(items) <= _LONGEST_LIST:
        return values.Listed(items * times)
    return Many(reduce(shared_value, items))


def pasteable(mismatch: Mismatch, checker: TypeChecker, node: Context) -> str:
    """A fix is offered as code only if it can be pasted, which a quote with its details left out cannot."""
    fix = mismatch.fix
    # A call is not worth making twice just to ask where its result is.
    if isinstance(fix, (Move, Replace)) and ("(" in fix.beside or _LEFT_OUT in fix.beside):
        spellings = (text for text in _spellings(fix.beside, checker, node) if _LEFT_OUT not in text)
        fix = replace(fix, device=next(spellings, fix.device))
        if _LEFT_OUT in fix.device:
            return mismatch.problem
    if isinstance(fix, (Append, Move)) and _LEFT_OUT in str(fix):
        fix = f"add {fix.calls} to it"
    return f"{mismatch.problem}; {fix}" if fix else mismatch.problem


def _spellings(quote: str, checker: TypeChecker, node: Context) -> Iterator[str]:
    """Other ways to name the device of the quoted expression."""
    for whole in get_subexpressions(node) if isinstance(node, Expression) else []:
        if source_text(whole).lstrip("~-+") == quote and (device := home_of(type_of(checker, whole))) is not None:
            for part in get_subexpressions(whole):
                if isinstance(part, (NameExpr, MemberExpr)) and home_of(type_of(checker, part)) == device:
                    yield f"{source_text(part)}.device"
                elif read.device_of(type_of(checker, part)) == device:
                    yield source_text(part)
            if device.origin is None and values.parse_device(str(device)):
                yield f'"{device}"'
