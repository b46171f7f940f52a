"""The size arithmetic of transposed convolution, adaptive pooling, upsampling and reshaping."""

from __future__ import annotations

import itertools
import math
from typing import Final

from typednn._rules.checks import require_axes, require_channels_first, require_shape
from typednn._rules.shapes import per_axis, windowed, with_ends
from typednn._rules.sizes import (
    ANY_SIZE,
    Formula,
    Quotient,
    Size,
    Unknown,
    as_size,
    differ,
    divide,
    is_inferred,
    lone_symbol,
    product_of,
)
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    INT64,
    DTypeValue,
    Each,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    fixed,
    has_rank,
    misshapen,
    show,
)

_SIDES_OF_MODE: Final[dict[object, int]] = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def transposed(
    input: TensorValue,
    sizes: tuple[Size, ...],
    kernel_size: object,
    stride: object,
    padding: object,
    output_padding: object,
    dilation: object,
) -> tuple[Size, ...]:
    """The spatial sizes of `input` after a transposed convolution."""
    settings = (per_axis(setting, len(sizes)) for setting in (kernel_size, stride, padding, output_padding, dilation))
    results = tuple(
        (size - 1) * step - 2 * border + gap * (kernel - 1) + extra + 1
        for size, kernel, step, border, extra, gap in zip(sizes, *settings, strict=True)
    )
    if any(isinstance(size, int) and size < 1 for size in results):
        raise Mismatch(
            "shape",
            f"a padding of {show(per_axis(padding, len(sizes)))} leaves nothing of {input.label}, "
            f"which has shape {show(input.shape)}",
            fix="use less padding or a larger input",
        )
    return results


def pooled(
    who: str,
    input: TensorValue,
    axes: int,
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object,
) -> Shape:
    """The shape of `input` after pooling over its last `axes` axes."""
    given = require_channels_first(who, input, ANY_SIZE, axes)
    if not isinstance(ceil_mode, bool):
        return (*given[:-axes], *[ANY_SIZE] * axes)
    step = kernel_size if stride in (None, ()) else stride
    return (*given[:-axes], *windowed(input, fixed(given[-axes:]), kernel_size, step, padding, dilation, ceil_mode))


def adapted(who: str, input: TensorValue, axes: int, output_size: object, averages: bool) -> Shape:
    """The shape of `input` after adaptive pooling, where None keeps a size."""
    # torch averages to a size of 1 by taking a mean, which works at any rank.
    by_mean = averages and axes > 1 and set(per_axis(output_size, axes)) <= {1, ANY_SIZE}
    given = require_axes(who, input, 0, axes) if by_mean else require_channels_first(who, input, ANY_SIZE, axes)
    wanted = output_size if isinstance(output_size, tuple) else (output_size,) * axes
    if len(wanted) != axes or not has_rank(wanted):
        wanted = (ANY_SIZE,) * axes
    pairs = zip(given[-axes:], wanted, strict=True)
    return (*given[:-axes], *(size if want is None else as_size(want) for size, want in pairs))


def with_indices(input: TensorValue, return_indices: bool) -> DTypeValue | Each | None:
    """The element types that a max pool gives."""
    return Each((input.dtype, INT64)) if return_indices else input.dtype


def upsampled(who: str, input: TensorValue, size: object, scale_factor: object, mode: object) -> Shape:
    """The shape of `input` after interpolation. One of `size` and `scale_factor` is None, or unknown."""
    by_size = scale_factor is None or (size is not None and not isinstance(size, Unknown))
    setting = size if by_size else scale_factor
    listed = setting if isinstance(setting, tuple) and has_rank(setting) else None
    sides = len(listed) if listed else _SIDES_OF_MODE.get(mode)
    ranks = [sides + 2] if sides else [3, 4, 5]
    if has_rank(input.shape) or (sides and ANY_RUN in input.shape):
        fix = "give it batch and channel axes, and as many more as the mode and sizes are for"
        shape = require_shape(who, input, *[(ANY_SIZE,) * rank for rank in ranks], fix=fix)
    else:
        return (*(with_ends(input.shape, 2) or ANY_SHAPE)[:2], ANY_RUN)
    old = fixed(shape[2:])
    if by_size:
        return (*shape[:2], *per_axis(size, len(old)))
    return (*shape[:2], *map(_scaled, old, listed or (scale_factor,) * len(old)))


def _scaled(size: Size, factor: object) -> Size:
    if isinstance(factor, float) and math.isfinite(factor):
        if isinstance(size, int):
            return math.floor(size * factor)
        numerator, denominator = factor.as_integer_ratio()
        # Beyond small binary fractions, the rounding of the product decides the size.
        return divide(size * numerator, denominator) if denominator <= 64 else ANY_SIZE
    return size * as_size(factor)


def reshaped(input: TensorValue, shape: Shape) -> Shape:
    """`shape` with its -1 worked out. Raises `Mismatch` if the elements of `input` cannot fill it."""
    if shape.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in shape):
        raise Mismatch("shape", f"{input.label} cannot take shape {show(shape)}", fix="use -1 for one size at most")
    runs = [[size for size in sizes if isinstance(size, Run)] for sizes in (input.shape, shape)]
    if runs[0] != runs[1] or ANY_RUN in shape:
        return rejoined(input.shape, tuple(ANY_SIZE if size == -1 else size for size in shape))
    old, new = ([size for size in sizes if not isinstance(size, Run)] for sizes in (input.shape, shape))
    total, given = product_of(old), product_of(size for size in new if size != -1)
    if not _can_fill(old, new) if -1 in new else differ(total, given):
        raise misshapen(input, f"whose {total} elements do not make {show(shape)}", "use sizes with that product")
    unknown = [size for size in new if size == ANY_SIZE or (is_inferred(size) and not is_inferred(total))]
    if -1 not in new and len(unknown) == 1:
        # The one unknown size is whatever the others leave over.
        others = product_of(size for size in new if size not in unknown)
        if (left_over := divide(total, others)) * others == total:
            shape = tuple(left_over if size in unknown else size for size in shape)
    return rejoined(input.shape, tuple(divide(total, given) if size == -1 else size for size in shape))


def _can_fill(old: list[Size], new: list[Size]) -> bool:
    """Whether the elements may be a multiple of the product of the new sizes other than -1."""
    given = [size for size in new if size != -1]
    literal = math.prod(size for size in given if isinstance(size, int))
    rest = divide(product_of(old), product_of(size for size in given if not isinstance(size, int)))
    if literal == 0:
        return False
    if isinstance(rest, int):
        return rest % literal == 0
    # An axis of `heads * size + 1` is not cut into pieces of `size`, whatever the other axes are.
    piece = product_of(size for size in given if size not in old)
    summed = [size for size in old if isinstance(size, Formula) and lone_symbol(size) is None and size not in given]
    if len(summed) == 1 and isinstance(piece, Formula) and not any(map(is_inferred, old)):
        spare = dict(summed[0].terms).get((), 0)
        if spare and divide(summed[0] - spare, piece) * piece + spare == summed[0]:
            return False
    if new[0] != -1 and old and is_inferred(old[0]):
        return True  # The program knows a number for what we only have a name for.
    # Rows of a symbolic batch may be cut up or put in groups, but a new row does not straddle old ones.
    row = product_of(old[1:])
    if isinstance(rest, Formula) and isinstance(row, int) and row and product_of(given) == literal:
        return len(rest.terms) > 1 or rest.terms[0][1] != row or row % literal == 0 or literal % row == 0
    return True


def rejoined(before: Shape, after: Shape) -> Shape:
    """`after`, with `W` for a size that merges the neighbours `H` and `W // H` of `before`."""
    wholes: dict[object, Size] = {}
    for pair in itertools.pairwise(before):
        for count, part in (pair, pair[::-1]):
            if isinstance(part, Formula) and isinstance(count, int | Formula):
                quotient = part.factors()[0]
                if isinstance(quotient, Quotient) and isinstance(whole := quotient.numerator, Formula):
                    # A sum is divided to round up or to count windows, not to make equal parts.
                    if len(whole.terms) == 1 and divide(whole, count) == part:
                        wholes[count * part] = whole
    return tuple(wholes.get(size, size) for size in after)
