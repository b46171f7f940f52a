"""The rules of the layers that work on sequences and images: convolutions, pools and upsampling."""

from __future__ import annotations

from typednn._rules.checks import require_channels_first, require_divides
from typednn._rules.layer_rule import (
    LayerRule,
    layer_rule,
    resize_fix,
    weights_dtype,
)
from typednn._rules.resizing import adapted, pooled, transposed, upsampled
from typednn._rules.shapes import per_axis, windowed
from typednn._rules.sizes import ANY_SIZE, Size, divide
from typednn._rules.values import (
    ANY_RUN,
    Each,
    Mismatch,
    Shape,
    TensorValue,
    fixed,
)


def _groups_divide(layer: TensorValue, in_channels: Size, out_channels: Size, groups: Size) -> None:
    require_divides(layer.label, "groups", groups, in_channels=in_channels, out_channels=out_channels)


def convolution(axes: int) -> LayerRule:
    def wants(in_channels: Size) -> Shape:
        return (ANY_RUN, in_channels, *[ANY_SIZE] * axes)

    def shape(
        layer: TensorValue,
        input: TensorValue,
        in_channels: Size,
        out_channels: Size,
        kernel_size: object,
        stride: object,
        padding: object,
        dilation: object,
    ) -> Shape:
        given = require_channels_first(layer.label, input, in_channels, axes, resize_fix("in_channels", input))
        sizes = windowed(input, fixed(given[-axes:]), kernel_size, stride, padding, dilation)
        return (*given[: -axes - 1], out_channels, *sizes)

    def weight(in_channels: Size, out_channels: Size, kernel_size: object, groups: Size) -> Shape:
        return (out_channels, divide(in_channels, groups), *per_axis(kernel_size, axes))

    return layer_rule(shape, weights_dtype, wants, _groups_divide, attributes={"weight": weight})


def transposed_convolution(axes: int) -> LayerRule:
    def shape(
        layer: TensorValue,
        input: TensorValue,
        in_channels: Size,
        out_channels: Size,
        kernel_size: object,
        stride: object,
        padding: object,
        dilation: object,
        output_padding: object,
        output_size: object,
    ) -> Shape:
        given = require_channels_first(layer.label, input, in_channels, axes, resize_fix("in_channels", input))
        if output_size is None:
            sizes = transposed(input, fixed(given[-axes:]), kernel_size, stride, padding, output_padding, dilation)
        else:
            sizes = per_axis(output_size[-axes:] if isinstance(output_size, tuple) else ANY_SIZE, axes)
        return (*given[: -axes - 1], out_channels, *sizes)

    def weight(in_channels: Size, out_channels: Size, kernel_size: object, groups: Size) -> Shape:
        return (in_channels, divide(out_channels, groups), *per_axis(kernel_size, axes))

    return layer_rule(shape, weights_dtype, convolution(axes).wants, _groups_divide, attributes={"weight": weight})


def pool(
    layer: TensorValue,
    input: TensorValue,
    kernel_size: object,
    stride: object,
    padding: object,
    ceil_mode: object,
    dilation: object = 1,
    return_indices: bool = False,
) -> Shape | Each:
    shape = pooled(layer.label, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return Each((shape, shape)) if return_indices else shape


def padding_fits(layer: TensorValue, kernel_size: object, padding: object) -> None:
    for side, pad in zip(per_axis(kernel_size, 2), per_axis(padding, 2), strict=True):
        if isinstance(side, int) and isinstance(pad, int) and pad > side // 2:
            raise Mismatch(
                "shape", f"{layer.label} has padding={pad}, more than half of kernel_size={side}; change one of them"
            )


def adaptively_pooled(layer: TensorValue, input: TensorValue, output_size: object) -> Shape:
    return adapted(layer.label, input, 2, output_size, averages=True)


def globally_pooled(layer: TensorValue, input: TensorValue) -> Shape:
    return require_channels_first(layer.label, input, ANY_SIZE, 2)[:-2]


def upsample(layer: TensorValue, input: TensorValue, size: object, scale_factor: object, mode: object) -> Shape:
    return upsampled(layer.label, input, size, scale_factor, mode)


def whole_scales(scale_factor: object) -> dict[str, object]:
    """A type can record `2` but not `2.0`."""

    def whole(factor: object) -> object:
        return int(factor) if isinstance(factor, float) and factor.is_integer() else factor

    return {"scale_factor": tuple(map(whole, scale_factor)) if isinstance(scale_factor, tuple) else whole(scale_factor)}
