"""The rule of each layer.

Its arguments are those of `forward` (the first also as `input`), the layer's type parameters under the names
of their constructor arguments, and `layer`, a tensor with the layer's device and element type.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from typednn.mypy._rules import attention
from typednn.mypy._rules.checks import require_divides, require_dtype, require_shape
from typednn.mypy._rules.op import Op, Rule
from typednn.mypy._rules.shapes import axis, flattened, per_axis, windowed
from typednn.mypy._rules.sizes import ANY_SIZE, Size, Unknown
from typednn.mypy._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    FLOATING,
    INT64,
    DTypeValue,
    Each,
    Shape,
    TensorValue,
    fixed,
    has_rank,
)


@dataclass(frozen=True)
class LayerRule:
    op: Op
    # The shape that any input must have, which lets a combinator's parts be checked before it is called.
    wants: Rule | None = None
    # Checks the constructor's arguments.
    valid: Rule | None = None
    # Type parameters without which it is not even known how many results there are.
    needs: tuple[str, ...] = ()
    # Constructor arguments of which one must be true for the layer to have weights, and so an element type.
    weighted_if: tuple[str, ...] = ()


def _layer(
    shape: Rule,
    dtype: Rule,
    wants: Rule | None = None,
    valid: Rule | None = None,
    *,
    needs: tuple[str, ...] = (),
    weighted_if: tuple[str, ...] = (),
) -> LayerRule:
    return LayerRule(Op("", shape, dtype), wants, valid, needs, weighted_if)


def same_shape(input: TensorValue) -> Shape:
    return input.shape


def same_dtype(input: TensorValue) -> DTypeValue | None:
    return input.dtype


def floating(layer: TensorValue, input: TensorValue) -> DTypeValue | None:
    require_dtype(layer.label, input, FLOATING)
    return input.dtype or FLOATING


def weights_dtype(layer: TensorValue, input: TensorValue) -> DTypeValue | None:
    if layer.dtype in (None, FLOATING):
        return floating(layer, input) if layer.dtype or input.dtype else None
    require_dtype(layer.label, input, layer.dtype)
    return layer.dtype


def _resize(setting: str, x: TensorValue) -> str:
    return f"change {setting} or the {'layer before it' if x.title else f'shape of {x.source}'}"


def linear_wants(in_features: Size) -> Shape:
    return (ANY_RUN, in_features)


def linear(layer: TensorValue, input: TensorValue, in_features: Size, out_features: Size) -> Shape:
    shape = require_shape(layer.label, input, linear_wants(in_features), fix=_resize("in_features", input))
    return (*shape[:-1], out_features)


def _planes(layer: TensorValue, input: TensorValue, channels: Size, axes: int, fix: str = "") -> Shape:
    """The input of a layer that takes `(channels, *spatial)`, with or without a batch axis."""
    one = (channels, *[ANY_SIZE] * axes)
    if not has_rank(input.shape):
        return require_shape(layer.label, input, (ANY_RUN, *one), fix=fix)
    return require_shape(layer.label, input, one if input.rank == len(one) else (ANY_SIZE, *one), fix=fix)


def _convolution(axes: int) -> LayerRule:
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
        planes = _planes(layer, input, in_channels, axes, _resize("in_channels", input))
        sizes = windowed(input, fixed(planes[-axes:]), kernel_size, stride, padding, dilation)
        return (*planes[: -axes - 1], out_channels, *sizes)

    def valid(layer: TensorValue, in_channels: Size, out_channels: Size, groups: Size) -> None:
        require_divides(layer.label, "groups", groups, in_channels=in_channels, out_channels=out_channels)

    return _layer(shape, weights_dtype, wants, valid)


def normalized_axes(normalized_shape: object) -> Shape:
    if isinstance(normalized_shape, tuple):
        sizes = per_axis(normalized_shape, len(normalized_shape)) if has_rank(normalized_shape) else ()
        return (ANY_RUN, *sizes)
    return ANY_SHAPE if isinstance(normalized_shape, Unknown) else (ANY_RUN, *per_axis(normalized_shape, 1))


def layer_norm(layer: TensorValue, input: TensorValue, normalized_shape: object) -> Shape:
    fix = _resize("normalized_shape", input)
    return require_shape(layer.label, input, normalized_axes(normalized_shape), fix=fix)


def _batch_norm(*ranks: int) -> LayerRule:
    """Takes input of these ranks, or of any from two up if none are given."""

    def shapes(num_features: Size) -> list[Shape]:
        exact: list[Shape] = [(ANY_SIZE, num_features, *[ANY_SIZE] * (rank - 2)) for rank in ranks]
        return exact or [(ANY_SIZE, num_features, ANY_RUN)]

    def wants(num_features: Size) -> Shape:
        return shapes(num_features)[0] if len(ranks) == 1 else (ANY_SIZE, num_features, ANY_RUN)

    def shape(layer: TensorValue, input: TensorValue, num_features: Size) -> Shape:
        return require_shape(layer.label, input, *shapes(num_features), fix=_resize("num_features", input))

    return _layer(shape, weights_dtype, wants, weighted_if=("affine", "track_running_stats"))


def along_axis(input: TensorValue, dim: int | Unknown | None) -> Shape:
    if isinstance(dim, int) and has_rank(input.shape):
        axis(input, dim)
    return input.shape


def pooled(
    layer: TensorValue,
    input: TensorValue,
    kernel_size: object,
    stride: object,
    padding: object,
    ceil_mode: object,
    dilation: object = 1,
    return_indices: bool = False,
) -> Shape | Each:
    planes = _planes(layer, input, ANY_SIZE, 2)
    sizes: tuple[Size, ...] = (ANY_SIZE, ANY_SIZE)
    if isinstance(ceil_mode, bool):
        step = kernel_size if stride is None else stride
        sizes = windowed(input, fixed(planes[-2:]), kernel_size, step, padding, dilation, ceil_mode)
    shape = (*planes[:-2], *sizes)
    return Each((shape, shape)) if return_indices else shape


def pooled_dtype(input: TensorValue, return_indices: bool) -> DTypeValue | Each | None:
    return Each((input.dtype, INT64)) if return_indices else input.dtype


def _attending(shape: Rule) -> LayerRule:
    return _layer(shape, attention.dtype, attention.wants, attention.valid)


_KEEPS_ALL: Final = _layer(same_shape, same_dtype)
_KEEPS_FLOATS: Final = _layer(same_shape, floating)

LAYERS: Final[dict[str, LayerRule]] = {
    "Linear": _layer(linear, weights_dtype, linear_wants),
    "Conv2D": _convolution(2),
    "LayerNorm": _layer(layer_norm, weights_dtype, normalized_axes, weighted_if=("elementwise_affine",)),
    "BatchNorm": _batch_norm(),
    "BatchNorm1D": _batch_norm(2, 3),
    "BatchNorm2D": _batch_norm(4),
    "MultiHeadAttention": _attending(attention.multi_head),
    "TransformerEncoderBlock": _attending(attention.encoder),
    "TransformerEncoder": _attending(attention.encoder),
    "TransformerDecoderBlock": _attending(attention.decoder),
    "TransformerDecoder": _attending(attention.decoder),
    "Transformer": _attending(attention.transformer),
    "ReLU": _KEEPS_ALL,
    "Dropout": _KEEPS_ALL,
    "GELU": _KEEPS_FLOATS,
    "LogSoftmax": _layer(along_axis, floating),
    "Flatten": _layer(flattened, same_dtype),
    "MaxPool2D": _layer(pooled, pooled_dtype, needs=("return_indices",)),
}
