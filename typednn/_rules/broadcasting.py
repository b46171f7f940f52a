"""How the shapes and element types of several operands combine."""

from __future__ import annotations

from functools import reduce
from typing import Final, TypeAlias

from typednn._rules.fixes import Append
from typednn._rules.shapes import split_at_run
from typednn._rules.sizes import ANY_SIZE, Formula, Size, Unknown, differ, is_inferred, simpler
from typednn._rules.values import (
    ANY_RUN,
    BFLOAT16,
    BOOL,
    CASTS,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATING,
    INT32,
    INT64,
    UINT8,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    autocast_mixes,
    has_rank,
    shared_dtype,
    show,
)

_LADDER: Final = (BOOL, UINT8, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
_FLOATS: Final = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
_KINDS: Final = ("bool", "int", "float")

# The widest element type so far among tensors with axes, tensors without, and Python numbers.
_Widest: TypeAlias = tuple[DTypeValue | None, ...]


def broadcast(*tensors: TensorValue) -> Shape:
    """The shape that the tensors broadcast to."""
    for position, right in enumerate(tensors):
        for left in tensors[:position]:
            if clash := _clash(left.shape, right.shape):
                fix = f"to broadcast, {clash[0]} and {clash[1]} must be equal or one must be 1"
                raise Mismatch(
                    "shape",
                    f"{left.label} has shape {show(left.shape)} but {right.label} has shape {show(right.shape)}",
                    fix=fix if has_rank(clash) else "line their leading axes up, with keepdim=True or unsqueeze(-1)",
                )
    shape: Shape = ()
    for x in tensors:
        shape = _broadcast_pair(shape, x.shape)
    return shape


def require_broadcasts_to(x: TensorValue, target: TensorValue) -> None:
    """Raises unless `x` can be stretched to the shape of `target`, which itself cannot grow."""
    is_shifted = not has_rank(x.shape) and not has_rank(_clash(x.shape, target.shape) or ())
    too_many = has_rank(target.shape) and sum(not isinstance(size, Run) for size in x.shape) > len(target.shape)
    if too_many or is_shifted or any(a != 1 and differ(a, b) for a, b in _facing(x.shape, target.shape)):
        raise Mismatch(
            "shape",
            f"{x.label} has shape {show(x.shape)} but must broadcast to {target.label}, "
            f"which has shape {show(target.shape)}",
            fix=f"give it {('no more axes than that' if too_many else 'the same last sizes, or 1')}",
        )


def written_from(input: TensorValue, other: object) -> Shape:
    """The shape of `input` after `other` is written over it."""
    if isinstance(other, TensorValue):
        require_broadcasts_to(other, input)
    return input.shape


def _facing(left: Shape, right: Shape) -> list[tuple[Size, Size]]:
    """The sizes that are sure to meet, from the last axis back."""
    pairs = []
    for a, b in zip(reversed(left), reversed(right), strict=False):
        if not isinstance(a, Run) and not isinstance(b, Run):
            pairs.append((a, b))
        elif a != b or a == ANY_RUN:
            break
    return pairs


def _clash(left: Shape, right: Shape) -> tuple[Size | Run, Size | Run] | None:
    (_, left_run, left_tail), (_, right_run, right_tail) = split_at_run(left), split_at_run(right)
    # `(*Batch, W)` against `(*Batch,)`, as after a reduction without `keepdim`: each axis meets the next one.
    if left_run == right_run not in (None, ANY_RUN) and len(left_tail) != len(right_tail):
        at = -1 - min(len(left_tail), len(right_tail))
        return left[at], right[at]
    return next(((a, b) for a, b in _facing(left, right) if 1 not in (a, b) and differ(a, b)), None)


def _broadcast_size(a: Size, b: Size) -> Size:
    if 1 in (a, b):
        return b if a == 1 else a
    # An inferred size may be 1, so it does not speak for the other one.
    return ANY_SIZE if a != b and is_inferred(simpler(a, b)) else simpler(a, b)


def _broadcast_pair(left: Shape, right: Shape) -> Shape:
    if not left or not right:
        return left or right
    a, b = left[-1], right[-1]
    if not isinstance(a, Run) and not isinstance(b, Run):
        return (*_broadcast_pair(left[:-1], right[:-1]), _broadcast_size(a, b))
    if a == b != ANY_RUN:
        return (*_broadcast_pair(left[:-1], right[:-1]), a)
    open_ended, other = (left, right) if isinstance(a, Run) else (right, left)
    if len(other) < len(open_ended) and all(size == 1 for size in other):
        return open_ended
    last = other[max((at + 1 for at, size in enumerate(other) if isinstance(size, Run)), default=0) :]
    return (ANY_RUN, *(ANY_SIZE if size == 1 else size for size in last))


def number_dtype(value: object, default_dtype: DTypeValue = FLOAT32) -> DTypeValue | None:
    """The element type that a Python number counts as, or None if the value is not surely a number."""
    kind = value.kind if isinstance(value, Unknown) else "int" if isinstance(value, Formula) else type(value).__name__
    return {"bool": BOOL, "int": INT64, "float": default_dtype}.get(kind)


def promoted(*operands: object, default_dtype: DTypeValue = FLOAT32) -> DTypeValue | None:
    """The element type in which torch computes with these tensors and Python numbers. None is no operand."""
    given = [x for x in operands if x is not None]
    dtypes = [x.dtype if isinstance(x, TensorValue) else number_dtype(x, default_dtype) for x in given]
    if len(set(dtypes)) <= 1:
        return dtypes[0] if dtypes else None
    # Each way that the operands could really be is followed, and the answer is what holds for all.
    ways: set[_Widest] = {(None, None, None)}
    for x, dtype in zip(given, dtypes, strict=True):
        if dtype is None or dtype.kind is None:
            return None
        ways = {
            (*way[:tier], _wider(way[tier], real), *way[tier + 1 :])
            for way in ways
            for tier in _tiers(x)
            for real in (_FLOATS if dtype == FLOATING else (dtype,))
        }
    return reduce(shared_dtype, (reduce(_outranked, way) for way in ways))


def _tiers(operand: object) -> tuple[int, ...]:
    if not isinstance(operand, TensorValue):
        return (2,)
    if any(not isinstance(size, Run) for size in operand.shape):
        return (0,)
    return (0, 1) if operand.shape else (1,)


def _wider(left: DTypeValue | None, right: DTypeValue) -> DTypeValue:
    return FLOAT32 if {left, right} == {FLOAT16, BFLOAT16} else max(left or right, right, key=_LADDER.index)


def _outranked(upper: DTypeValue | None, lower: DTypeValue | None) -> DTypeValue | None:
    """A lower tier counts only if it is of a higher kind."""
    return lower if upper is None or is_higher_kind(lower, upper) else upper


def is_higher_kind(dtype: DTypeValue | None, than: DTypeValue | None) -> bool:
    """Whether it surely comes later in the order bool, integer, floating point."""
    if dtype is None or than is None or dtype.kind is None or than.kind is None:
        return False
    return _KINDS.index(dtype.kind) > _KINDS.index(than.kind)


def same_dtype(*tensors: TensorValue) -> DTypeValue | None:
    """The element type of operands that torch does not promote."""
    known = [(x, x.dtype) for x in tensors if x.dtype is not None]
    for position, (right, b) in enumerate(known):
        for left, a in known[:position]:
            if a.kind and b.kind and not a.accepts(b) and not autocast_mixes(a, b):
                x, wanted = (left, b) if is_higher_kind(b, a) else (right, a)
                fix = "convert one of them" if x.title else Append(x.source, f".{CASTS.get(wanted, 'float')}()")
                raise Mismatch("dtype", f"{left.label} is {a} but {right.label} is {b}", fix=fix)
    exact = [dtype for _, dtype in known if dtype != FLOATING] or [dtype for _, dtype in known]
    return reduce(shared_dtype, exact[1:], exact[0] if exact else None)
