"""The rule of each layer.

Its arguments are those of `forward` (the first also as `input`), the layer's type parameters under the names
of their constructor arguments, and `layer`, a tensor with the layer's device and element type.
"""

from __future__ import annotations

from typing import Final

from typednn._rules import attention, recurrent
from typednn._rules import spatial_layers as spatial
from typednn._rules.checks import require_divides, require_index, require_shape
from typednn._rules.layer_rule import LayerRule, floating, layer_rule, resize_fix, same_shape, weights_dtype
from typednn._rules.op import Op, Rule, input_dtype
from typednn._rules.resizing import reshaped, with_indices
from typednn._rules.shapes import along, flattened, per_axis
from typednn._rules.sizes import ANY_SIZE, Formula, Size, Unknown, as_size
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    FLOATING,
    INT64,
    DTypeValue,
    Run,
    Shape,
    TensorValue,
    has_rank,
)


def linear_wants(in_features: Size) -> Shape:
    return (ANY_RUN, in_features)


def linear(layer: TensorValue, input: TensorValue, in_features: Size, out_features: Size) -> Shape:
    shape = require_shape(layer.label, input, linear_wants(in_features), fix=resize_fix("in_features", input))
    return (*shape[:-1], out_features)


def embedded(input: TensorValue, embedding_dim: Size) -> Shape:
    return (*input.shape, embedding_dim)


def embedded_dtype(layer: TensorValue, input: TensorValue) -> DTypeValue | None:
    require_index(layer.label, input)
    return layer.dtype


def _bias(later_axes: int) -> LayerRule:
    def wants(num_features: Size) -> Shape:
        return (ANY_RUN, num_features, *[ANY_SIZE] * later_axes)

    def shape(layer: TensorValue, input: TensorValue, num_features: Size) -> Shape:
        return require_shape(layer.label, input, wants(num_features), fix=resize_fix("num_features", input))

    return layer_rule(shape, weights_dtype, wants)


def normalized_axes(normalized_shape: object) -> Shape:
    if isinstance(normalized_shape, tuple):
        sizes = per_axis(normalized_shape, len(normalized_shape)) if has_rank(normalized_shape) else ()
        return (ANY_RUN, *sizes)
    return ANY_SHAPE if isinstance(normalized_shape, Unknown) else (ANY_RUN, *per_axis(normalized_shape, 1))


def layer_norm(layer: TensorValue, input: TensorValue, normalized_shape: object) -> Shape:
    fix = resize_fix("normalized_shape", input)
    return require_shape(layer.label, input, normalized_axes(normalized_shape), fix=fix)


def normalized_weight(normalized_shape: object) -> Shape:
    known = isinstance(normalized_shape, int | Formula | tuple)
    return (normalized_axes(normalized_shape)[1:] if known else ()) or ANY_SHAPE


def group_norm_wants(num_channels: Size) -> Shape:
    return (ANY_SIZE, num_channels, ANY_RUN)


def group_norm(layer: TensorValue, input: TensorValue, num_channels: Size) -> Shape:
    return require_shape(layer.label, input, group_norm_wants(num_channels), fix=resize_fix("num_channels", input))


def group_norm_valid(layer: TensorValue, num_groups: Size, num_channels: Size) -> None:
    require_divides(layer.label, "num_groups", num_groups, num_channels=num_channels)


def sloped(layer: TensorValue, input: TensorValue, num_parameters: Size) -> Shape:
    if num_parameters == 1 or isinstance(num_parameters, Unknown):
        return input.shape
    wanted = (ANY_SIZE, num_parameters, ANY_RUN)
    return require_shape(layer.label, input, wanted, fix=resize_fix("num_parameters", input))


def _batch_norm(*ranks: int) -> LayerRule:
    """Takes input of these ranks, or of any from two up if none are given."""

    def shapes(num_features: Size) -> list[Shape]:
        exact: list[Shape] = [(ANY_SIZE, num_features, *[ANY_SIZE] * (rank - 2)) for rank in ranks]
        return exact or [(ANY_SIZE, num_features, ANY_RUN)]

    def wants(num_features: Size) -> Shape:
        return shapes(num_features)[0] if len(ranks) == 1 else (ANY_SIZE, num_features, ANY_RUN)

    def shape(layer: TensorValue, input: TensorValue, num_features: Size) -> Shape:
        return require_shape(layer.label, input, *shapes(num_features), fix=resize_fix("num_features", input))

    return layer_rule(shape, weights_dtype, wants, weighted_if=("affine", "track_running_stats"))


def _attending(shape: Rule) -> LayerRule:
    return layer_rule(shape, attention.dtype, attention.wants, attention.valid)


def made_floating(input: TensorValue) -> DTypeValue | None:
    return FLOATING if input.dtype is not None and input.dtype.kind in ("int", "bool") else input.dtype


def squared_dtype(input: TensorValue) -> DTypeValue | None:
    return INT64 if input.dtype is not None and input.dtype.kind == "bool" else input.dtype


def reshape(input: TensorValue, shape: object) -> Shape:
    if isinstance(shape, Unknown):
        return ANY_SHAPE
    sizes = shape if isinstance(shape, tuple) else (shape,)
    return reshaped(input, tuple(size if isinstance(size, Run) else as_size(size) for size in sizes))


def whole_shape(shape: object, more: tuple[object, ...]) -> dict[str, object]:
    one = shape == ANY_SIZE or isinstance(shape, int | Formula)
    return {"shape": (*(shape if isinstance(shape, tuple) else [shape if one else ANY_RUN]), *more)}


_KEEPS_ALL: Final = layer_rule(same_shape, input_dtype)
_KEEPS_FLOATS: Final = layer_rule(same_shape, floating)
_MAKES_FLOATS: Final = layer_rule(same_shape, made_floating)
_SOFTMAX: Final = layer_rule(along, floating)
_POOL: Final = layer_rule(spatial.pool, with_indices, valid=spatial.padding_fits, needs=("return_indices",))
_RECURRENT: Final = LayerRule(
    Op("", recurrent.shapes, recurrent.dtype, recurrent.device), recurrent.wants, recurrent.valid
)
_NORM_OF_LAST_AXES: Final = layer_rule(
    layer_norm,
    weights_dtype,
    normalized_axes,
    weighted_if=("elementwise_affine",),
    attributes={"weight": normalized_weight, "bias": normalized_weight},
)

LAYERS: Final[dict[str, LayerRule]] = {
    "Linear": layer_rule(linear, weights_dtype, linear_wants),
    "Embedding": layer_rule(embedded, embedded_dtype),
    "Bias1D": _bias(0),
    "Bias2D": _bias(2),
    "Conv1D": spatial.convolution(1),
    "Conv2D": spatial.convolution(2),
    "ConvTranspose2D": spatial.transposed_convolution(2),
    "LayerNorm": _NORM_OF_LAST_AXES,
    "RMSNorm": _NORM_OF_LAST_AXES,
    "GroupNorm": layer_rule(group_norm, weights_dtype, group_norm_wants, group_norm_valid, weighted_if=("affine",)),
    "BatchNorm": _batch_norm(),
    "BatchNorm1D": _batch_norm(2, 3),
    "BatchNorm2D": _batch_norm(4),
    "MultiHeadAttention": _attending(attention.multi_head),
    "TransformerEncoderBlock": _attending(attention.encoder),
    "TransformerEncoder": _attending(attention.encoder),
    "TransformerDecoderBlock": _attending(attention.decoder),
    "TransformerDecoder": _attending(attention.decoder),
    "Transformer": _attending(attention.transformer),
    "LSTM": _RECURRENT,
    "GRU": _RECURRENT,
    **dict.fromkeys(["ReLU", "Dropout", "Identity", "Abs"], _KEEPS_ALL),
    **dict.fromkeys(["GELU", "SiLU", "LeakyReLU"], _KEEPS_FLOATS),
    **dict.fromkeys(["Sigmoid", "Tanh", "Sin", "Cos", "Ln", "Exp", "Sqrt"], _MAKES_FLOATS),
    "Square": layer_rule(same_shape, squared_dtype),
    "PReLU": layer_rule(sloped, weights_dtype),
    "Softmax": _SOFTMAX,
    "LogSoftmax": _SOFTMAX,
    "Flatten": layer_rule(flattened, input_dtype),
    "Reshape": layer_rule(reshape, input_dtype, recorded=whole_shape),
    "Upsample": layer_rule(spatial.upsample, input_dtype, recorded=spatial.whole_scales),
    "MaxPool2D": _POOL,
    "MinPool2D": _POOL,
    "AvgPool2D": layer_rule(spatial.pool, input_dtype, valid=spatial.padding_fits),
    "AdaptiveAvgPool2D": layer_rule(spatial.adaptively_pooled, floating),
    "GlobalAvgPool": layer_rule(spatial.globally_pooled, floating),
    "GlobalMaxPool": layer_rule(spatial.globally_pooled, input_dtype),
    "GlobalMinPool": layer_rule(spatial.globally_pooled, input_dtype),
}
