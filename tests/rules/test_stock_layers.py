"""The description of every class of `torch.nn` against the class itself, on seeded random settings and inputs."""

import inspect
import os
import re
import warnings

import pytest
import torch
from torch import nn

from tests.rules.harness import (
    NARROW,
    NOT_A_MATTER_OF_TYPE,
    Random,
    blurred,
    check_true,
    describe,
    tensors_in,
    to_value,
)
from typednn._rules.autocast import exact_dtypes
from typednn._rules.layers import STOCK, find_layer
from typednn._rules.op import parse_signature
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import CASTS, CUDA, FLOAT64, FLOATING, Mismatch, TensorValue

ACCEPTED = int(os.environ.get("TYPEDNN_ROUNDS", "40")) // 8
NOT_LAYERS = (
    "Module Container Sequential ModuleList ModuleDict ParameterList ParameterDict DataParallel RNNBase RNNCellBase"
)
CLASSES = {
    name: cls
    for name, cls in vars(nn).items()
    if isinstance(cls, type) and issubclass(cls, nn.Module) and name not in NOT_LAYERS.split()
}
# Refusals that turn on a setting's value or on a size of 1, rather than on whether input and layer agree.
UNDESCRIBED = re.compile(
    "more than 1 (value|spatial)|[Pp]adding (size|value)|output padding|too (large|small)|smaller than kernel"
    "|invalid (output_size|max index)|requested an output size|divisible|Need attn_mask|doesn't support"
    "|(LinearCross|Adaptive).*(target|index)|MultiMarginLoss.*(1-D|weight size)|CTCLoss.*size|var is of"
    "|Integral inputs|a bool tensor|"
    "Feature dropout|LPPool1d: mul|LazyInstanceNorm"
    "|InstanceNorm.*(dtype|type)|elements in indices|attn_mask dtype|batch1"
)
# The rules refuse these on purpose.
STRICTER = re.compile("compare every pair|leaves nothing")
# A loss of one sample without a batch axis, or of several outputs.
VAGUE = {"MultiMarginLoss": {"shape"}, "LinearCrossEntropyLoss": {"shape"}}


def draw_settings(name, rng):
    axes = int(name[-2]) if name[-2:] in ("1d", "2d", "3d") else 2

    def sides(low, high):
        return rng.choice([rng.randint(low, high), tuple(rng.randint(low, high) for _ in range(axes))])

    def block(cls):
        return cls(4, 2, 6, batch_first=rng.chance(0.5), device=rng.device)

    sizes = "in_features in1_features in_channels num_features num_channels input_size embed_dim d_model n_classes"
    switches = (
        "bias affine elementwise_affine track_running_stats ceil_mode return_indices batch_first bidirectional keepdim "
        "add_bias_kv add_zero_attn include_last_offset"
    )
    choices = {
        **dict.fromkeys([*sizes.split(), "in2_features", "num_classes", "num_embeddings"], lambda: 4),
        **dict.fromkeys(["out_features", "out_channels", "embedding_dim", "hidden_size", "dim_feedforward"], lambda: 6),
        **dict.fromkeys(["num_groups", "groups", "nhead", "num_heads", "size", "norm_type", "proj_size"], lambda: 2),
        **dict.fromkeys(["upscale_factor", "downscale_factor", "value", "threshold"], lambda: 2),
        **dict.fromkeys(["num_layers", "num_encoder_layers", "num_decoder_layers"], lambda: rng.randint(1, 2)),
        **dict.fromkeys(["kernel_size", "stride", "dilation"], lambda: sides(1, 2)),
        **dict.fromkeys(switches.split(), lambda: rng.chance(0.5)),
        **dict.fromkeys(["weight", "pos_weight"], lambda: rng.floats((4,))),
        **dict.fromkeys(["kdim", "vdim", "num_parameters"], lambda: 4),
        "padding": lambda: rng.choice([1, (1, 2) * axes]) if "Pad" in name else sides(0, 1),
        "output_size": lambda: sides(2, 3),
        "normalized_shape": lambda: rng.choice([4, (2, 4)]),
        "unflattened_size": lambda: rng.choice([(2, 2), (-1, 2)]),
        "dim": lambda: rng.randint(-2, 2),
        "reduction": lambda: rng.choice(["none", "sum"]),
        "cutoffs": lambda: [2],
        "encoder_layer": lambda: block(nn.TransformerEncoderLayer),
        "decoder_layer": lambda: block(nn.TransformerDecoderLayer),
        "device": lambda: rng.device,
        "dtype": lambda: rng.dtype if rng.dtype.is_floating_point else None,
    }
    signature = parse_signature(STOCK[name].constructor)
    always = ("device", "output_size", "size", "d_model", "nhead", "dim_feedforward", "num_encoder_layers")
    wanted = [n for n in signature.names if n not in signature.defaults or n in (*always, "num_decoder_layers")]
    optional = [n for n in signature.names if n in choices and n != "out_features" and rng.chance(0.5)]
    return {setting: choices[setting]() for setting in dict.fromkeys(wanted + optional)}


def draw_inputs(name, rng):
    shape = tuple(rng.choice([4, 4, 4, 4, 2, 3, 6]) for _ in range(rng.choice([1, 2, 2, 3, 3, 3, 4, 4, 5])))
    signature = parse_signature(STOCK[name].forward)

    def state():
        rows = rng.choice([(), (1,), (1,), (2,)])
        return rng.tensor((*rows, *rng.choice([shape[:1], shape[1:2], ()]), 6))

    def draw(argument):
        if argument == "hx":
            return (state(), state()) if "LSTM" in name else state()
        if argument.endswith("mask"):
            return rng.tensor(rng.choice([shape[:2], shape[1::-1], shape[:1] * 2, shape[1:2] * 2]), torch.bool, fill=0)
        if argument in ("need_weights", "average_attn_weights") or argument.endswith("causal"):
            return rng.chance(0.5)
        if argument.endswith("lengths"):
            return [1] * (shape[1] if shape[1:] else 1)
        if argument in ("indices", "offsets") or "Embedding" in name.removesuffix("EmbeddingLoss"):
            return rng.indices((2,) if argument == "offsets" else shape)
        if argument.startswith("target"):
            like = rng.choice([shape, shape, shape[:-1], shape[:1] + shape[2:], shape[1:]])
            return rng.tensor(like, rng.choice([rng.dtype, torch.int64]))
        return rng.tensor(rng.near(shape))

    skipped = ("output_size", "per_sample_weights")
    given = [n for n in signature.names if n not in signature.defaults or (n not in skipped and rng.chance(0.25))]
    return {argument: draw(argument) for argument in given}


def shown(settings):
    def block(layer):
        batch_first, device = layer.self_attn.batch_first, layer.linear1.weight.device
        return STOCK[type(layer).__name__].build([4, 2], {"batch_first": batch_first, "device": to_value(device)})

    return {key: block(value) if isinstance(value, nn.Module) else to_value(value) for key, value in settings.items()}


def attempt(function, *errors):
    try:
        return function(), None
    except errors as error:
        return None, error


def vaguely(values, rng):
    """As a checker might see them, but for type variables, which differ from every element type."""
    seen = {key: blurred(value, rng, {}) for key, value in values.items()}
    return {
        key: value if all(x.dtype in (None, *CASTS, FLOATING) for x in tensors_in(value)) else UNKNOWN
        for key, value in seen.items()
    }


def check_state(built, layer):
    held = dict(layer.named_parameters()) | dict(layer.named_buffers())
    for key, weight in (built.parameters() | built.buffers()).items():
        check_true(weight, held[key], {})
    for key in built.settings.keys() & vars(layer).keys() - {"bias"}:
        assert built.attribute(key) in (to_value(getattr(layer, key)), UNKNOWN), key


def check_sample(name, settings, inputs, rng):
    """Returns whether torch accepted the call."""
    errors = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, ZeroDivisionError)
    layer, _ = attempt(lambda: CLASSES[name](**settings), *errors)
    if layer is None:
        return False
    settings, values = shown(settings), {key: to_value(value) for key, value in inputs.items()}
    dtypes = {x.dtype for x in tensors_in([*inputs.values(), *layer.parameters(), *layer.buffers()])}
    mixed = len(dtypes & NARROW) > 1
    real, error = attempt(lambda: layer(**inputs) if "Lazy" not in name else layer(*inputs.values()), *errors)
    result, mismatch = attempt(lambda: STOCK[name].build([], settings).call([], values, training=True), Mismatch)
    if error is not None:
        excused = mixed or NOT_A_MATTER_OF_TYPE.search(str(error)) or UNDESCRIBED.search(f"{name}: {error}")
        assert mismatch is not None or excused, f"no mismatch, but torch raises {error!r}"
        return False
    if mismatch is not None:
        assert STRICTER.search(str(mismatch)), f"false alarm: {mismatch}"
        return False
    check_true(result, real, {})
    # Where torch promotes, which element type wins is a matter for the tests of the op.
    parts = {"device", "shape", "dtype"} - VAGUE.get(name, set()) - ({"dtype"} if "Loss" in name or mixed else set())
    for told, truth in zip(tensors_in(result), tensors_in(to_value(real)), strict=True):
        for part in parts:
            assert getattr(told, part) == getattr(truth, part), f"lost the {part}"
    built = STOCK[name].build([], settings)
    check_state(built, layer)
    if not mixed or "BatchNorm" in name:
        with exact_dtypes(None):
            built.call([], values, training=True)
    result = STOCK[name].build([], vaguely(settings, rng)).call([], vaguely(values, rng))
    for told, truth in zip(result, real, strict=True) if type(result) is tuple else [(result, real)]:
        if told != UNKNOWN and not mixed:
            check_true(told, truth, {})
    return True


@pytest.mark.parametrize("name", CLASSES)
def test_the_description_agrees_with_torch(name):
    rng, accepted = Random(name), 0
    for _ in range(ACCEPTED * 400):
        rng.begin()
        rng.dtype = torch.float32 if "Loss" in name and not rng.dtype.is_floating_point else rng.dtype
        settings, inputs = draw_settings(name, rng), draw_inputs(name, rng)
        try:
            with warnings.catch_warnings(action="ignore"):
                accepted += check_sample(name, settings, inputs, rng)
        except Exception as error:
            error.add_note(f"{name}({describe(settings)})({describe(inputs)})")
            raise
        if accepted == ACCEPTED:
            return
    pytest.fail(f"torch accepted only {accepted} samples")


@pytest.mark.parametrize("name", CLASSES)
def test_the_signatures_are_those_of_torch(name):
    cls = CLASSES[name]
    layer = find_layer(f"{cls.__module__}.{name}")
    assert layer is find_layer(f"torch.nn.{name}")
    for described, method in ((layer.constructor, cls.__init__), (layer.forward, cls.forward)):
        signature = parse_signature(described)
        real = list(inspect.signature(method).parameters.values())[1:]
        if [parameter.name for parameter in real] != ["args", "kwargs"]:
            # Older versions of torch lack a last argument here and there.
            assert [parameter.name for parameter in real] == list(signature.names[: len(real)])
            for parameter in real:
                default = signature.defaults.get(parameter.name, parameter.empty)
                assert default == parameter.default or parameter.name == "activation"


def test_a_move_takes_the_weights_along_and_an_assignment_forgets():
    loss = STOCK["CrossEntropyLoss"].build([to_value(torch.ones(3))], {})
    scores, labels = (TensorValue(CUDA, x.dtype, x.shape) for x in to_value([torch.ones(2, 3), torch.arange(2)]))
    with pytest.raises(Mismatch, match="cpu"):
        loss.call([scores, labels], {})
    assert loss.to(device=CUDA).call([scores, labels], {}).shape == ()
    linear = STOCK["Linear"].build([5, 2], {}).to(device=CUDA)
    with pytest.raises(Mismatch, match="in_features"):
        linear.call([scores], {})
    assert linear.assigned("weight", TensorValue(CUDA, FLOAT64, (4, 3))).call([scores], {}).device == CUDA
