"""Comparing and reshaping shapes, including those whose rank is only partly known."""

from __future__ import annotations

from typing import Any, Final

from typednn._rules.sizes import (
    ANY_SIZE,
    Size,
    Undecidable,
    as_size,
    differ,
    divide,
    product_of,
    simpler,
)
from typednn._rules.values import ANY_RUN, Mismatch, Run, Shape, TensorValue, fixed, has_rank, misshapen, show

# torch's own limit, which also keeps a huge `dim` from spelling out that many axes.
_MOST_AXES: Final = 64


def split_at_run(shape: Shape) -> tuple[tuple[Size, ...], Run | None, tuple[Size, ...]]:
    """The sizes before the run, the run, and the sizes after it."""
    sizes: Any = shape
    if has_rank(shape):
        return sizes, None, ()
    position = [*map(type, shape)].index(Run)
    return sizes[:position], sizes[position], fixed(shape[position + 1 :])


def with_rank(shape: Shape, rank: int) -> tuple[Size, ...] | None:
    """The shape if it had this rank, or None if it cannot."""
    head, run, tail = split_at_run(shape)
    missing = rank - len(head) - len(tail)
    if missing < 0 or (missing and run is None):
        return None
    return (*head, *[ANY_SIZE] * missing, *tail)


def with_ends(shape: Shape, leading: int = 0, trailing: int = 0) -> Shape | None:
    """The shape with at least so many first and last axes written out, or None if it has too few."""
    head, run, tail = split_at_run(shape)
    if run is None:
        return shape if len(shape) >= leading + trailing else None
    if len(head) >= leading and len(tail) >= trailing:
        return shape
    if leading + trailing > _MOST_AXES:
        return None
    # The run may be empty, and then the axes asked for overlap those written out on its other side.
    before, after = max(leading - len(head), 0), max(trailing - len(tail), 0)
    head, tail = head[: max(len(head) - after, leading)], tail[max(min(before, len(tail) - trailing), 0) :]
    return (*head, *[ANY_SIZE] * before, ANY_RUN, *[ANY_SIZE] * after, *tail)


def align(want: Shape, got: Shape) -> tuple[Shape, Shape] | None:
    """The two shapes cut into pieces that correspond, or None if their ranks cannot be equal.

    A run of `want` is paired with nothing here; `stretch_under_run` gives what it covers.
    """
    head, run, tail = split_at_run(want)
    if run is None:
        sizes = with_rank(got, len(want))
        return None if sizes is None else (want, sizes)
    explicit = with_ends(got, len(head), len(tail))
    return (
        None if explicit is None else ((*head, *tail), (*explicit[: len(head)], *explicit[len(explicit) - len(tail) :]))
    )


def stretch_under_run(want: Shape, got: Shape) -> Shape | None:
    """The axes of `got` that the run in `want` stands for."""
    head, run, tail = split_at_run(want)
    explicit = with_ends(got, len(head), len(tail))
    return None if run is None or explicit is None else explicit[len(head) : len(explicit) - len(tail)]


def meet(want: Shape, got: Shape) -> Shape | None:
    """All that is known of a shape that is both, or None if there is no such shape."""
    aligned = align(want, got)
    if aligned is None:
        return None
    wanted, given = fixed(aligned[0]), fixed(aligned[1])
    if any(map(differ, wanted, given)):
        return None
    sizes = tuple(map(simpler, given, wanted))
    if aligned == (want, got):
        return sizes  # Neither has a run.
    head, run, tail = split_at_run(want)
    got_head, got_run, got_tail = split_at_run(got)
    if run == got_run not in (None, ANY_RUN) and (len(head), len(tail)) != (len(got_head), len(got_tail)):
        return None
    middle = stretch_under_run(want, got)
    if run is None or middle is None:
        # A named run is any number of axes, so it does not promise one particular rank.
        return None if got_run not in (None, ANY_RUN) else sizes
    if run != ANY_RUN:
        if middle != (run,) and ANY_RUN not in middle:
            return None
        middle = (run,)
    return (*sizes[: len(head)], *middle, *sizes[len(head) :])


def axis(x: TensorValue, dim: int, *, inserting: bool = False) -> int:
    """The position in `x.shape` of the axis `dim`; with `inserting`, of a new axis."""
    head, run, tail = split_at_run(x.shape)
    slots = len(x.shape) + inserting
    if run is not None:
        if not -len(tail) - inserting <= dim < len(head) + inserting:
            raise Undecidable
        return dim % slots
    slots = max(slots, 1)
    if not -slots <= dim < slots:
        raise misshapen(x, f"which has no axis {dim}", f"use one from {-slots} to {slots - 1}")
    return dim % slots


def along(input: TensorValue, dim: object) -> Shape:
    """The shape of an op that works along an axis and keeps it."""
    if isinstance(dim, int) and has_rank(input.shape):
        axis(input, dim)
    return input.shape


def flattened(input: TensorValue, start_dim: int, end_dim: int) -> Shape:
    shape = input.shape
    if not has_rank(shape) and start_dim >= 0 > end_dim:
        # Whatever the rank, the axes before and after the merged ones are counted from the two ends.
        explicit = with_ends(shape, start_dim, -end_dim - 1) or shape
        return (*explicit[:start_dim], ANY_SIZE, *explicit[len(explicit) + end_dim + 1 :])
    start, end = axis(input, start_dim), axis(input, end_dim)
    if start > end:
        raise misshapen(
            input, f"where axis {start_dim} comes after axis {end_dim}", "flatten from the earlier axis to the later"
        )
    return (*shape[:start], product_of(fixed(shape[start : end + 1])), *shape[end + 1 :])


def per_axis(setting: object, axes: int) -> tuple[Size, ...]:
    """A kernel size, stride or the like, given once or for each axis."""
    if type(setting) is int:
        return (setting,) * axes
    values = setting if isinstance(setting, tuple) else (setting,)
    if not values or len(values) not in (1, axes) or not all(isinstance(value, Size) for value in values):
        return (ANY_SIZE,) * axes
    return tuple(map(as_size, values)) * (axes // len(values))


def window_count(size: Size, kernel: Size, stride: Size, padding: Size, dilation: Size, ceil: bool = False) -> Size:
    """How many positions a convolution or pooling window takes along one axis."""
    room = size + (2 * padding - dilation * (kernel - 1) - 1)
    if not ceil:
        return divide(room, stride) + 1
    count = divide(room + stride - 1, stride) + 1
    # Rounding up never adds a window that would start in the padding on the right.
    limit = divide(size + padding - 1, stride) + 1
    spare = limit - count
    if isinstance(spare, int):
        return count if spare >= 0 else limit
    slack = dilation * (kernel - 1) + 1 - padding - stride
    return count if isinstance(slack, int) and slack >= 0 else ANY_SIZE


def windowed(
    input: TensorValue,
    sizes: tuple[Size, ...],
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: bool = False,
) -> tuple[Size, ...]:
    """The spatial sizes of `input` after a convolution or pooling."""
    if padding == "same":
        return sizes
    settings = (kernel_size, stride, 0 if padding == "valid" else padding, dilation)
    kernels, strides, paddings, dilations = (per_axis(setting, len(sizes)) for setting in settings)
    along_axes = zip(sizes, kernels, strides, paddings, dilations, strict=True)
    counts = tuple(window_count(*values, ceil_mode) for values in along_axes)
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise Mismatch(
            "shape",
            f"a kernel of {show(kernels)} does not fit in {input.label}, which has shape {show(input.shape)}",
            fix="use a smaller kernel, more padding or a larger input",
        )
    return counts
