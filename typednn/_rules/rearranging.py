"""What the ops that move elements about have in common: they keep the element type and edit some axes."""

from __future__ import annotations

from collections.abc import Sequence

from typednn._rules.checks import require_axes
from typednn._rules.op import Op, Rule, input_device, input_dtype
from typednn._rules.shapes import axis, split_at_run
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size
from typednn._rules.values import ANY_RUN, ANY_SHAPE, Run, Shape, TensorValue, has_rank, misshapen, show


def rearranges(parameters: str, shape: Rule | None, several: bool = False) -> Op:
    """An op whose result has the device and element type of its input."""
    return Op(f"input, {parameters}", shape, input_dtype, input_device, several)


def exceeds(left: Size, right: Size) -> bool:
    return isinstance(gap := left - right, int) and gap > 0


def rank_only(shape: Shape, added: int = 0) -> Shape:
    """What is left of a shape after a change along an unknown axis."""
    return (ANY_SIZE,) * (len(shape) + added) if has_rank(shape) else ANY_SHAPE


def last_sizes(shape: Shape) -> tuple[Size, ...]:
    """The sizes whose distance from the end is known."""
    head, run, tail = split_at_run(shape)
    return head if run is None else tail


def may_be_scalar(x: TensorValue) -> bool:
    return all(isinstance(size, Run) for size in x.shape)


def needing(count: int) -> Rule:
    """The rule for the shape of an op that keeps it, and needs so many axes."""

    def rule(input: TensorValue) -> Shape:
        require_axes("this op", input, count)
        return input.shape

    return rule


def located(x: TensorValue, dims: Sequence[object], distinct: bool = False) -> tuple[Shape, list[int]]:
    """The shape of `x` with these axes written out, and their positions in it. A scalar counts as one element."""
    numbers = [dim for dim in dims if type(dim) is int]
    if len(numbers) < len(dims):
        raise Undecidable
    shape = x.shape or (1,)
    if numbers and not has_rank(shape):
        # Axes counted from both ends might be the same ones, so only one end can be written out.
        leading, trailing = max(*numbers, -1) + 1, -min(*numbers, 0)
        shape = shape if leading and trailing else require_axes("this op", x, leading, trailing)
    positions = [axis(TensorValue(shape=shape) if not has_rank(shape) else x, dim) for dim in numbers]
    if distinct and len(set(positions)) < len(positions):
        raise misshapen(x, f"where {show(tuple(numbers))} names an axis twice", "name each axis once")
    return shape, positions


def size_along(x: TensorValue, dim: object) -> Size:
    if not x.shape:
        require_axes("this op", x, 1)
    try:
        shape, (at,) = located(x, [dim])
    except Undecidable:
        return ANY_SIZE
    return as_size(shape[at])


def replaced(x: TensorValue, dim: object, *sizes: Size | Run) -> Shape:
    """The shape of `x` with `sizes` in place of the axis `dim`."""
    if not x.shape:
        require_axes("this op", x, 1)
    if type(dim) is not int:
        return rank_only(x.shape, len(sizes) - 1) if has_rank(sizes) else ANY_SHAPE
    shape, (at,) = located(x, [dim])
    return one_run((*shape[:at], *sizes, *shape[at + 1 :]))


def inserted(x: TensorValue, dim: object, size: Size) -> Shape:
    """The shape of `x` with a new axis at `dim`."""
    if type(dim) is not int:
        return rank_only(x.shape, 1)
    if has_rank(x.shape):
        shape, at = x.shape, axis(x, dim, inserting=True)
    else:
        shape = require_axes("this op", x, max(dim, 0), max(-dim - 1, 0))
        at = dim % (len(shape) + 1)
    return (*shape[:at], size, *shape[at:])


def one_run(sizes: Sequence[Size | Run]) -> Shape:
    """The sizes as a shape: all from the first run to the last is one unknown stretch."""
    runs = [at for at, size in enumerate(sizes) if isinstance(size, Run)]
    return tuple(sizes) if len(runs) < 2 else (*sizes[: runs[0]], ANY_RUN, *sizes[runs[-1] + 1 :])


def listed(value: object) -> tuple[object, ...]:
    """Axes or counts that were given as one number, as several, or as one sequence."""
    if isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], tuple):
        return value[0]
    return value if isinstance(value, tuple) else (value,)


def require_in_range(x: TensorValue, size: Size, index: object) -> None:
    if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
        raise misshapen(x, f"and an axis of size {size} has no element {index}", "use a smaller index or another axis")
