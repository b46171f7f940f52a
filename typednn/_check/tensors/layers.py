"""The classes of torch's and typednn's layers, which the rules describe."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.escapes import hand_over
from typednn._check.tensors import ops, slips
from typednn._check.tensors.answers import remembered
from typednn._check.tensors.asserted import learn_from_layer
from typednn._check.tensors.modules import table
from typednn._check.tensors.translation import from_rule, text_of, to_rule
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Cause,
    Class,
    Function,
    Instance,
    Items,
    Keywords,
    Native,
    Opaque,
    Tensor,
    is_module,
)
from typednn._rules import libraries
from typednn._rules.layers import Built, Layer
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import DeviceValue, DTypeValue

# What the `forward` of a stock layer calls or reads, and a subclass may define otherwise.
_OVERRIDABLE: Final = (
    *("weight", "bias", "_check_input_dim", "_get_no_batch_dim", "_apply_instance_norm", "_output_padding"),
    *("_sa_block", "_mha_block", "_ff_block", "check_input", "check_hidden_size", "check_forward_args"),
)


def layer_class(m: Machine, name: str, layer: Layer) -> Class:
    base = m.library_class("typednn.Module" if name.startswith("typednn") else "torch.nn.Module")
    methods: dict[object, object] = {
        "__init__": Native(partial(_build, layer), takes_gaps=True),
        "forward": Native(_forward, takes_gaps=True),
        "__getattr__": Native(_setting),
    }
    if "kernel_size" in layer.settings and "groups" in layer.settings and "output_padding" not in layer.settings:
        methods["_conv_forward"] = Native(_convolve)
    return Class(name.rpartition(".")[2], methods, (base, *base.ancestors), is_module=True)


def _build(layer: Layer, m: Machine, module: object, /, *arguments: object, **keywords: object) -> None:
    run = m.run
    _, keywords = ops.with_devices(m, "", (), keywords)
    if arguments and is_module(arguments[0]) and layer.settings and layer.settings[0] == "num_features":
        return  # A default such as `norm=nn.BatchNorm2d` stands where callers give a wrapper of layers.

    def rule(values: list[object], named: Keywords) -> object:
        settings = {key: libraries.for_torch("", value) for key, value in named.items()}
        given = [libraries.for_torch("", value) for value in values]
        return remembered(Layer.build, layer, given, settings, run.default_device, run.default_dtype)

    built, given = ops.apply(m, rule, arguments, keywords)
    if type(module) is not Instance or type(built) is not Built:
        return
    m.write(module.attributes, Hidden.BUILT, built)
    place = m.place
    cause = given[0].cause if given else Cause(place)
    if not given and layer.settings:
        number = arguments[0] if arguments else keywords.get(layer.settings[0])
        cause.number, cause.frames = number if type(number) is int else None, tuple(run.frames)
    if "forward" in [getattr(node, "name", "") for node in run.running]:
        cause.advice = "build the layer in __init__, so that it moves with its module"
    for held, weights in (("_parameters", built.parameters), ("_buffers", built.buffers)) if built.has_weights else ():
        for name, value in weights().items():
            weight = Tensor(value, place, cause, is_parameter=held == "_parameters", has_axes=True)
            m.write(table(module, held), name, weight)
    if module.cls.place:
        # torch's constructors call these.
        found = [module.cls.find(name) for name in ("reset_parameters", "_reset_parameters", "reset_running_stats")]
        hand_over(m, [Bound(method, module) for method in found if type(method) is Function])


def _setting(m: Machine, module: Instance, name: str) -> object:
    built = module.attributes.get(Hidden.BUILT)
    value = from_rule(m, built.attribute(name) if type(built) is Built else UNKNOWN)
    if type(value) is Tensor:
        return Opaque()  # The weights that exist are in the module's tables, and only those follow its moves.
    if type(value) is not Opaque:
        return value
    unknown = module.secret.derive(value.kind, name)
    unknown.harmless = True
    if value.kind == "any":
        # It may be a part, such as the attention of a transformer layer, that is then moved.
        unknown.aliases = (module,)
    return unknown


def _current(built: Built, weights: dict[object, Tensor]) -> Built:
    """The description, brought up to date with what has been done to the weights."""
    if not weights:
        return remembered(_placed, built, None, None) if built.has_weights else built
    devices = {weight.value.device for weight in weights.values()}
    dtypes = {x.value.dtype for x in weights.values() if not x.value.dtype or x.value.dtype.kind == "float"}
    device, dtype = devices.pop() if len(devices) == 1 else None, dtypes.pop() if len(dtypes) == 1 else None
    if (device, dtype) != (built.device, built.dtype):
        built = remembered(_placed, built, device, dtype)
    described = built.parameters() if built.settings else {}
    for name, weight in weights.items():
        if name in described and weight.value.shape != described[str(name)].shape:
            built = built.assigned(str(name), weight.value)
    return built


def _placed(built: Built, device: DeviceValue | None, dtype: DTypeValue | None) -> Built:
    return built.to(device=device, dtype=dtype)


def _forward(m: Machine, module: object, /, *arguments: object, **keywords: object) -> object:
    if type(module) is not Instance or type(described := module.attributes.get(Hidden.BUILT)) is not Built:
        return Opaque()
    if module.cls.place:
        if type(module.cls.find("_conv_forward")) is Function:
            parts = [m.attribute(module, name) for name in ("weight", "bias")]
            return m.call_method(module, "_conv_forward", *arguments, *keywords.values(), *parts)
        if any(module.cls.find(name) is not MISSING for name in _OVERRIDABLE):
            return Opaque()
    held = table(module, "_parameters") | table(module, "_buffers")
    weights = {name: weight for name, weight in held.items() if type(weight) is Tensor}
    if "weight" in weights and (dtype := weights["weight"].value.dtype) and dtype.kind == "int":
        return Opaque()  # The CPU has kernels for some layers with whole numbers as weights, and the rules do not.
    built = _current(described, weights)
    if built is not described:
        m.write(module.attributes, Hidden.BUILT, built)
    return _applied(m, module, built, weights, arguments, keywords)


def _convolve(m: Machine, module: object, input: object, weight: object, bias: object = None) -> object:
    """A convolution's `_conv_forward`, which takes its weights as arguments."""
    if type(module) is not Instance or type(built := module.attributes.get(Hidden.BUILT)) is not Built:
        return Opaque()
    own = built.parameters().get("weight")
    if type(weight) is not Tensor or own is None or weight.value.shape != own.shape:
        return Opaque()
    weights: dict[object, Tensor] = {"weight": weight, **({"bias": bias} if type(bias) is Tensor else {})}
    return _applied(m, module, _current(built, weights), weights, (input,), {})


def _applied(
    m: Machine, module: Instance, built: Built, weights: dict[object, Tensor], arguments: Items, keywords: Keywords
) -> object:
    training = to_rule(m, module.attributes.get("training"), lambda x: x.value)
    asked = 0

    def rule(positional: list[object], named: Keywords) -> object:
        nonlocal asked
        asked += 1
        # It is asked again only to word a mismatch.
        layer = built if asked == 1 else built.named(*_name_of(m, module)).to(is_stock=True)
        return remembered(Built.call, layer, positional, named, m.run.default_dtype, training)

    inputs = [ops.if_surely_tensor(m, value, evidence=True) for value in arguments]
    if not m.script and inputs and type(first := inputs[0]) is Tensor and built.layout:
        learn_from_layer(m, first, built.layout)
    result, operands = ops.apply(m, rule, inputs, keywords, list(weights.values()))
    value = ops.wrapped(m, result, [*operands, *weights.values()])
    if type(value) is Tensor:
        value.has_spare_axis |= bool(weights) and slips.is_column(value)
        if not m.run.no_grad and ("weight" in weights or (operands and operands[0].has_graph)):
            value.has_graph = weights["weight"].is_parameter if "weight" in weights else True
        value.has_axes |= bool(weights) and any(x.has_axes for x in operands)
        if not weights and operands and value.value == operands[0].value:
            value.sources = (operands[0],)  # Such a layer may give its input itself.
    return value


def _name_of(m: Machine, module: Instance) -> tuple[str, str]:
    """The expression for a layer, and what to call it if it is only a part of that."""
    node = m.place.node
    source = text_of(node.func) if type(node) is ast.Call else "layer"
    if m.frame.is_users or module.made is None:
        return source, ""
    return source, f'the {module.cls.name} of line {module.made.node.lineno} in "{source}"'
