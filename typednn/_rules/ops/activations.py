"""Activations, dropouts and normalisations: functions that mostly keep the shape of their input."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import same_dtype
from typednn._rules.checks import require_axes, require_divides, require_dtype, require_shape, tensors_in
from typednn._rules.op import Op, entries, functions_and_methods, input_dtype, input_shape, renamed
from typednn._rules.ops.nn_parts import floats_alike, floats_kept, functional_and_torch, require_optional
from typednn._rules.ops.reductions import of_floats
from typednn._rules.pointwise import made_floating
from typednn._rules.rearranging import needing
from typednn._rules.shapes import along
from typednn._rules.sizes import ANY_SIZE, as_size, divide
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOATING,
    DTypeValue,
    Mismatch,
    Shape,
    TensorValue,
    has_rank,
)


def numbers_kept(input: TensorValue) -> DTypeValue | None:
    if input.dtype == BOOL:
        require_dtype("this function", input, FLOATING)
    return input.dtype


def numbers_made_floating(input: TensorValue, default_dtype: DTypeValue) -> DTypeValue | None:
    numbers_kept(input)
    return made_floating(input, default_dtype)


def gated(input: TensorValue, dim: object) -> Shape:
    if not isinstance(dim, int):
        return (ANY_SIZE,) * input.rank
    shape = require_axes("glu", input, *((dim + 1, 0) if dim >= 0 else (0, -dim)))
    at = dim % len(shape)
    size = as_size(shape[at])
    if isinstance(size, int) and size % 2:
        raise Mismatch("shape", f"glu halves axis {dim} but {input.label} has {size} there", fix="make that size even")
    return (*shape[:at], divide(size, 2), *shape[at + 1 :])


def dropped(input: TensorValue, p: object, training: object) -> DTypeValue | None:
    return floats_kept(input) if training is True and isinstance(p, int | float) and p > 0 else input.dtype


def channels_dropped(input: TensorValue, training: object) -> Shape:
    if training is True:
        require_axes("channel dropout", input, 2)
    return input.shape


def sloped(input: TensorValue, weight: TensorValue) -> Shape:
    if has_rank(input.shape) and weight.shape not in ((), (1,), (ANY_SIZE,)) and has_rank(weight.shape):
        require_shape("prelu", weight, (input.shape[1] if input.rank > 1 else 1,), fix="give one slope per channel")
    return input.shape


def normalised_dtype(input: TensorValue, weight: object, bias: object) -> DTypeValue | None:
    same_dtype(input, *tensors_in([weight, bias]))
    return floats_kept(input)


def batch_normalised_dtype(input: TensorValue, **arguments: object) -> DTypeValue | None:
    """An input of 16 bits may have all its statistics and weights in float32."""
    if input.dtype in (FLOAT16, BFLOAT16) and all(x.dtype != input.dtype for x in tensors_in(arguments.values())):
        floats_alike(input=replace(input, dtype=FLOAT32), **arguments)
        return input.dtype
    return floats_alike(input=input, **arguments)


def per_channel(input: TensorValue, **arguments: object) -> Shape:
    channels = require_axes("the normalisation", input, 2)[1]
    for name in ("running_mean", "running_var", "weight", "bias"):
        value = arguments.get(name)
        # torch only counts the elements of these, whatever their rank.
        if isinstance(value, TensorValue) and len(value.shape) == 1 and has_rank(value.shape):
            require_shape(f"normalising {input.label}", value, (channels,), fix="give one value per channel")
    return input.shape


def grouped(input: TensorValue, num_groups: object, weight: object, bias: object) -> Shape:
    channels = as_size(require_axes("group_norm", input, 2)[1])
    require_divides("group_norm", "num_groups", as_size(num_groups), channels=channels)
    return per_channel(input, weight=weight, bias=bias)


def over_last_axes(input: TensorValue, normalized_shape: object, weight: object, bias: object = None) -> Shape:
    if not isinstance(normalized_shape, tuple) or not has_rank(normalized_shape):
        return input.shape
    sizes = tuple(map(as_size, normalized_shape))
    fix = "make it the same as normalized_shape"
    require_optional("the normalisation", weight, sizes, fix)
    require_optional("the normalisation", bias, sizes, fix)
    return require_shape("the normalisation", input, (ANY_RUN, *sizes), fix="pass its last sizes as normalized_shape")


def shuffled(input: TensorValue, groups: object) -> Shape:
    channels = as_size(require_axes("channel_shuffle", input, 3)[1])
    require_divides("channel_shuffle", "groups", as_size(groups), channels=channels)
    return input.shape


# The settings of these ops are numbers that bear on no type.
_SETTINGS: Final = "input, *settings, **others"
_ON_FLOATS: Final = Op(_SETTINGS, input_shape, floats_kept)
_STATISTICS: Final = "weight, bias, running_mean, running_var, *settings, **others"

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **entries(
        "F",
        "elu elu_ gelu silu mish leaky_relu leaky_relu_ hardsigmoid hardswish softplus softshrink logsigmoid",
        _ON_FLOATS,
    ),
    **functional_and_torch("selu selu_ celu celu_ rrelu rrelu_", _ON_FLOATS),
    **functions_and_methods("hardshrink", _ON_FLOATS),
    **entries("F", "hardshrink", _ON_FLOATS),
    **entries("F", "relu relu_ relu6", Op(_SETTINGS, input_shape, numbers_kept)),
    **entries("F", "hardtanh hardtanh_", Op("input, min_val=-1, max_val=1, inplace=False", input_shape, numbers_kept)),
    **functional_and_torch("threshold threshold_", Op(_SETTINGS, input_shape, numbers_kept)),
    **entries("F", "sigmoid tanh softsign", Op("input", input_shape, made_floating)),
    **entries("F", "tanhshrink", Op("input", input_shape, numbers_made_floating)),
    **entries(
        "F",
        "softmax softmin log_softmax",
        Op("input, dim=None, _stacklevel=3, dtype=None", along, of_floats("softmax")),
    ),
    "F.gumbel_softmax": (
        Op(
            "logits, tau=1, hard=False, eps=0, dim=-1",
            renamed(along, input="logits"),
            renamed(floats_kept, input="logits"),
        ),
    ),
    "F.glu": (Op("input, dim=-1", gated, floats_kept),),
    **functional_and_torch("prelu", Op("input, weight", sloped, floats_alike)),
    **entries(
        "F",
        "dropout dropout1d dropout2d dropout3d",
        Op("input, p=0.5, training=True, inplace=False", input_shape, dropped),
    ),
    "F.alpha_dropout": (Op("input, p=0.5, training=False, inplace=False", input_shape, dropped),),
    "F.feature_alpha_dropout": (Op("input, p=0.5, training=False, inplace=False", channels_dropped, dropped),),
    **entries(
        "torch",
        "dropout dropout_ alpha_dropout alpha_dropout_ feature_dropout feature_alpha_dropout",
        Op("input, p, train", input_shape, renamed(dropped, training="train")),
    ),
    "F.normalize": (Op("input, p=2, dim=1, eps=0", along, floats_kept),),
    "F.batch_norm": (
        Op(
            "input, running_mean, running_var, weight=None, bias=None, *settings, **others",
            per_channel,
            batch_normalised_dtype,
        ),
    ),
    "F.instance_norm": (
        Op(
            "input, running_mean=None, running_var=None, weight=None, bias=None, *settings, **others",
            per_channel,
            normalised_dtype,
        ),
    ),
    "torch.batch_norm": (Op(f"input, {_STATISTICS}", per_channel, batch_normalised_dtype),),
    "torch.instance_norm": (Op(f"input, {_STATISTICS}", per_channel, normalised_dtype),),
    **functional_and_torch(
        "group_norm", Op("input, num_groups, weight=None, bias=None, *settings, **others", grouped, normalised_dtype)
    ),
    **functional_and_torch(
        "layer_norm",
        Op("input, normalized_shape, weight=None, bias=None, *settings, **others", over_last_axes, normalised_dtype),
    ),
    **functional_and_torch(
        "rms_norm", Op("input, normalized_shape, weight=None, eps=None", over_last_axes, floats_kept)
    ),
    "F.local_response_norm": (Op(_SETTINGS, needing(3), made_floating),),
    **functional_and_torch("channel_shuffle", Op("input, groups", shuffled, input_dtype)),
}
