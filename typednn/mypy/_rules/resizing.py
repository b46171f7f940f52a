"""The size arithmetic of transposed convolution, adaptive pooling, upsampling and reshaping."""

from __future__ import annotations

import math
from typing import Final

from typednn.mypy._rules.checks import require_shape
from typednn.mypy._rules.shapes import per_axis, with_ends
from typednn.mypy._rules.sizes import ANY_SIZE, Formula, Size, Unknown, differ, divide, product_of
from typednn.mypy._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    fixed,
    has_rank,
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
            f"which has shape {show(input.shape)}; use less padding or a larger input",
        )
    return results


def adapted(sizes: tuple[Size, ...], output_size: object) -> tuple[Size, ...]:
    """The spatial sizes after adaptive pooling, where None keeps a size."""
    wanted = output_size if isinstance(output_size, tuple) else (output_size,) * len(sizes)
    if len(wanted) != len(sizes) or any(isinstance(want, Run) for want in wanted):
        return (ANY_SIZE,) * len(sizes)
    return tuple(size if want is None else per_axis(want, 1)[0] for size, want in zip(sizes, wanted, strict=True))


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
    if isinstance(factor, float):
        if isinstance(size, int):
            return math.floor(size * factor)
        numerator, denominator = factor.as_integer_ratio()
        # Beyond small binary fractions, the rounding of the product decides the size.
        return divide(size * numerator, denominator) if denominator <= 64 else ANY_SIZE
    return size * factor if isinstance(factor, int | Formula) else ANY_SIZE


def reshaped(input: TensorValue, shape: Shape) -> Shape:
    """`shape` with its -1 worked out. Raises `Mismatch` if the elements of `input` cannot fill it."""
    if not has_rank(shape) or not has_rank(input.shape) or shape.count(-1) > 1:
        return tuple(ANY_SIZE if size == -1 else size for size in shape)
    total, given = product_of(input.sizes), product_of(size for size in fixed(shape) if size != -1)
    if -1 in shape:
        fits = not (isinstance(total, int) and isinstance(given, int) and given and total % given)
    else:
        fits = not differ(total, given)
    if not fits:
        raise Mismatch(
            "shape",
            f"{input.label} has shape {show(input.shape)}, whose {total} elements do not make {show(shape)}; "
            "use sizes with that product",
        )
    return tuple(divide(total, given) if size == -1 else size for size in shape)
