"""Functions over sequences, images and volumes: convolution, pooling, padding and resampling."""

from __future__ import annotations

from typing import Final

from typednn._rules.checks import require_axes, require_channels_first, require_divides, require_shape
from typednn._rules.op import Op, input_dtype
from typednn._rules.ops.nn_parts import all_alike, floats_alike, floats_kept, functional_and_torch, require_optional
from typednn._rules.pointwise import made_floating
from typednn._rules.resizing import adapted, pooled, transposed, upsampled, with_indices
from typednn._rules.shapes import per_axis, window_count, windowed
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, Unknown, as_size, differ, divide, product_of, simpler
from typednn._rules.structs import replace
from typednn._rules.values import Each, Mismatch, Shape, TensorValue, fixed, has_rank, show


def _convolution(axes: int, is_transposed: bool) -> Op:
    def shape(
        input: TensorValue,
        weight: TensorValue,
        bias: object,
        stride: object,
        padding: object,
        dilation: object,
        groups: object,
        output_padding: object = 0,
    ) -> Shape:
        fix = f"give it two channel axes and {axes} for the kernel"
        first, second, *kernel = fixed(require_shape("the convolution", weight, (ANY_SIZE,) * (axes + 2), fix=fix))
        who, count = f"a convolution by {weight.label}", as_size(groups)
        require_divides(who, "groups", count, channels=first)
        taken, made = (first, second * count) if is_transposed else (second * count, first)
        require_optional(who, bias, (made,), "give one value per output channel")
        given = require_channels_first(who, input, taken, axes, "change its channels, or the weight or groups")
        sizes = fixed(given[-axes:])
        if is_transposed:
            sizes = transposed(input, sizes, tuple(kernel), stride, padding, output_padding, dilation)
        else:
            sizes = windowed(input, sizes, tuple(kernel), stride, padding, dilation)
        return (*given[: -axes - 1], made, *sizes)

    rest = "output_padding=0, groups=1, dilation=1" if is_transposed else "dilation=1, groups=1"
    return Op(f"input, weight, bias=None, stride=1, padding=0, {rest}", shape, all_alike)


def _results(shape: Shape, return_indices: object) -> Shape | Each:
    return Each((shape, shape)) if return_indices is True else shape


def _pool(axes: int, signature: str, indexed: bool = False) -> Op:
    def shape(
        input: TensorValue,
        kernel_size: object,
        stride: object,
        ceil_mode: object,
        padding: object = 0,
        dilation: object = 1,
        return_indices: object = False,
    ) -> Shape | Each:
        result = pooled("the pooling", input, axes, kernel_size, stride, padding, dilation, ceil_mode)
        return _results(result, return_indices)

    return Op(f"input, {signature}", shape, with_indices if indexed else input_dtype, several=indexed)


def _adaptive_pool(axes: int, indices: str = "", averages: bool = False) -> Op:
    def shape(input: TensorValue, output_size: object, return_indices: object = False) -> Shape | Each:
        return _results(adapted("the pooling", input, axes, output_size, averages), return_indices)

    dtype = with_indices if indices else floats_kept
    return Op(f"input, output_size, {indices}", shape, dtype, several=bool(indices))


def _unpool(axes: int) -> Op:
    def shape(
        input: TensorValue,
        indices: TensorValue,
        kernel_size: object,
        stride: object,
        padding: object,
        output_size: object,
    ) -> Shape:
        given = require_channels_first("unpooling", input, ANY_SIZE, axes)
        require_shape("unpooling", indices, input.shape, fix="pass the indices that came with the input")
        if output_size is None:
            step = kernel_size if stride is None else stride
            sizes = transposed(input, fixed(given[-axes:]), kernel_size, step, padding, 0, 1)
        else:
            sizes = per_axis(output_size[-axes:] if isinstance(output_size, tuple) else ANY_SIZE, axes)
        return (*given[:-axes], *sizes)

    return Op("input, indices, kernel_size, stride=None, padding=0, output_size=None", shape, input_dtype)


def _over(axes: int) -> dict[str, tuple[Op, ...]]:
    window = "kernel_size, stride=None, padding=0"
    largest = f"{window}, dilation=1, ceil_mode=False"
    average = _pool(axes, f"{window}, ceil_mode=False, count_include_pad=True, divisor_override=None")
    return {
        **functional_and_torch(f"conv{axes}d", _convolution(axes, False)),
        **functional_and_torch(f"conv_transpose{axes}d", _convolution(axes, True)),
        f"F.max_pool{axes}d": (_pool(axes, largest), _pool(axes, f"{largest}, return_indices=False", indexed=True)),
        f"torch.max_pool{axes}d": (_pool(axes, largest),),
        f"F.max_pool{axes}d_with_indices": (_pool(axes, f"{largest}, return_indices=True", indexed=True),),
        f"F.avg_pool{axes}d": (average,),
        f"F.lp_pool{axes}d": (
            replace(_pool(axes, "norm_type, kernel_size, stride=None, ceil_mode=False"), dtype=made_floating),
        ),
        f"F.adaptive_avg_pool{axes}d": (_adaptive_pool(axes, averages=True),),
        f"F.adaptive_max_pool{axes}d": (_adaptive_pool(axes), _adaptive_pool(axes, "return_indices")),
        f"F.adaptive_max_pool{axes}d_with_indices": (_adaptive_pool(axes, "return_indices=True"),),
        f"F.max_unpool{axes}d": (_unpool(axes),),
    }


def padded(input: TensorValue, pad: object) -> Shape:
    if not isinstance(pad, tuple) or not has_rank(pad):
        return (ANY_SIZE,) * input.rank
    if len(pad) % 2:
        raise Mismatch(
            "shape", f"pad was given {len(pad)} amounts", fix="give two for each axis, starting from the last"
        )
    count = len(pad) // 2
    given = require_axes(f"padding by {len(pad)} amounts", input, 0, count)
    kept = len(given) - count
    amounts = [as_size(pad[at]) + as_size(pad[at + 1]) for at in reversed(range(0, len(pad), 2))]
    sizes = [size + amount for size, amount in zip(fixed(given[kept:]), amounts, strict=True)]
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise Mismatch(
            "shape", f"pad cuts off more than {input.label} has, which is {show(input.shape)}", fix="cut less"
        )
    return (*given[:kept], *sizes)


def interpolated(input: TensorValue, size: object, scale_factor: object, mode: object = None) -> Shape:
    both = not any(given is None or isinstance(given, Unknown) for given in (size, scale_factor))
    if both or (size is None and scale_factor is None):
        raise Mismatch("shape", "interpolation takes either size or scale_factor", fix="pass exactly one of them")
    return upsampled("interpolation", input, size, scale_factor, mode if isinstance(mode, str) else None)


def _exactly(who: str, x: TensorValue, size: Size, divisor: Size) -> Size:
    if isinstance(size, int) and isinstance(divisor, int) and (divisor < 1 or size % divisor):
        raise Mismatch(
            "shape",
            f"{who} divides a size of {size} by {divisor}, as {x.label} has shape {show(x.shape)}",
            fix=f"make that size a multiple of {divisor}",
        )
    return divide(size, divisor)


def pixels_shuffled(input: TensorValue, upscale_factor: object) -> Shape:
    given, factor = require_axes("pixel_shuffle", input, 0, 3), as_size(upscale_factor)
    channels, height, width = fixed(given[-3:])
    return (*given[:-3], _exactly("pixel_shuffle", input, channels, factor * factor), height * factor, width * factor)


def pixels_unshuffled(input: TensorValue, downscale_factor: object) -> Shape:
    given, factor = require_axes("pixel_unshuffle", input, 0, 3), as_size(downscale_factor)
    channels, *sides = fixed(given[-3:])
    return (*given[:-3], channels * factor * factor, *(_exactly("pixel_unshuffle", input, s, factor) for s in sides))


def unfolded(input: TensorValue, kernel_size: object, dilation: object, padding: object, stride: object) -> Shape:
    given = require_channels_first("unfold", input, ANY_SIZE, 2)
    places = windowed(input, fixed(given[-2:]), kernel_size, stride, padding, dilation)
    return (*given[:-3], as_size(given[-3]) * product_of(per_axis(kernel_size, 2)), product_of(places))


def folded(
    input: TensorValue, output_size: object, kernel_size: object, dilation: object, padding: object, stride: object
) -> Shape:
    given, sides = require_channels_first("fold", input, ANY_SIZE, 1), per_axis(output_size, 2)
    values, blocks = fixed(given[-2:])
    places = product_of(map(window_count, sides, *(per_axis(s, 2) for s in (kernel_size, stride, padding, dilation))))
    if differ(places, blocks):
        raise Mismatch(
            "shape",
            f"an output of {show(sides)} is folded from {places} blocks but {input.label} has {blocks}",
            fix="use the settings that unfolded it",
        )
    return (*given[:-2], _exactly("fold", input, values, product_of(per_axis(kernel_size, 2))), *sides)


def sampled(input: TensorValue, grid: TensorValue) -> Shape:
    rank = input.rank if has_rank(input.shape) else grid.rank
    fix = "give it batch and channel axes, then two or three more"
    batch, channels, *sides = fixed(require_shape("grid_sample", input, (ANY_SIZE,) * (5 if rank == 5 else 4), fix=fix))
    wanted = (batch, *[ANY_SIZE] * len(sides), len(sides))
    points = fixed(require_shape("grid_sample", grid, wanted, fix="put the coordinates on the last axis"))
    return (simpler(batch, points[0]), channels, *points[1:-1])


def affine(theta: TensorValue, size: object) -> Shape:
    if not isinstance(size, tuple) or len(size) not in (4, 5) or not has_rank(size):
        raise Undecidable
    batch, _, *sides = map(as_size, size)
    require_shape("affine_grid", theta, (batch, len(sides), len(sides) + 1), fix="give one matrix per image")
    return (batch, *sides, len(sides))


_ON_SEQUENCES: Final = _over(1)
_RESIZED: Final = "input, size=None, scale_factor=None"
_BLOCKS: Final = "kernel_size, dilation=1, padding=0, stride=1"

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **_ON_SEQUENCES,
    **_over(2),
    **_over(3),
    "torch.avg_pool1d": _ON_SEQUENCES["F.avg_pool1d"],
    "torch.adaptive_avg_pool1d": (_adaptive_pool(1),),
    "torch.adaptive_max_pool1d": (_adaptive_pool(1, "return_indices=True"),),
    "torch.max_pool1d_with_indices": _ON_SEQUENCES["F.max_pool1d_with_indices"],
    "F.pad": (Op("input, pad, mode='constant', value=None", padded, input_dtype),),
    "torch.constant_pad_nd": (Op("input, pad, value=0", padded, input_dtype),),
    "F.interpolate": (Op(f"{_RESIZED}, mode='nearest', *settings, **others", interpolated, input_dtype),),
    "F.upsample": (Op(f"{_RESIZED}, mode='nearest', align_corners=None", interpolated, input_dtype),),
    "F.upsample_nearest": (Op(_RESIZED, interpolated, input_dtype),),
    "F.upsample_bilinear": (Op(f"{_RESIZED}, *, mode='bilinear'", interpolated, input_dtype),),
    **functional_and_torch("pixel_shuffle", Op("input, upscale_factor", pixels_shuffled, input_dtype)),
    **functional_and_torch("pixel_unshuffle", Op("input, downscale_factor", pixels_unshuffled, input_dtype)),
    "F.unfold": (Op(f"input, {_BLOCKS}", unfolded, input_dtype),),
    "F.fold": (Op(f"input, output_size, {_BLOCKS}", folded, input_dtype),),
    "F.grid_sample": (Op("input, grid, *settings, **others", sampled, floats_alike),),
    "F.affine_grid": (Op("theta, size, align_corners=None", affine, floats_alike),),
}
