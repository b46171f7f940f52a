"""The constructor arguments of an existing module, and calling a constructor with them."""

import inspect
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Final

import torch

import typednn as tn
from typednn._torch_private import DropoutBase

LAYERS: Final[tuple[type[torch.nn.Module], ...]] = tuple(
    kind
    for kind in (getattr(tn, name) for name in tn.__all__)
    if isinstance(kind, type) and issubclass(kind, torch.nn.Module) and kind is not tn.Module
)
"""Every layer class of typednn, for an `Owner` that allows them all."""

_STARRED: Final = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ACTIVATION_NAMES: Final[dict[object, str]] = {torch.nn.functional.relu: "relu", torch.nn.functional.gelu: "gelu"}

# The classes whose parts are their children, and how each is made from the children by name.
CONTAINERS: Final[dict[type, Callable[[Any, dict[str, Any]], Any]]] = {
    tn.Sequential: lambda kind, parts: kind(OrderedDict(parts)),
    torch.nn.Sequential: lambda kind, parts: kind(OrderedDict(parts)),
    tn.AddInto: lambda kind, parts: kind(*parts.values()),
    tn.SplitInto: lambda kind, parts: kind(*parts.values()),
    tn.Repeated: lambda kind, parts: kind(iter(parts.values()).__next__, len(parts)),
    tn.ModuleList: lambda kind, parts: kind(parts.values()),
    tn.ModuleDict: lambda kind, parts: kind(parts),
    torch.nn.ModuleList: lambda kind, parts: kind(parts.values()),
    torch.nn.ModuleDict: lambda kind, parts: kind(parts),
}


def constructor_owner(kind: type) -> type:
    return next(base for base in kind.__mro__ if "__init__" in vars(base))


def class_name(kind: type) -> str:
    """A user's class goes by its bare name, since the two parties may keep it in different files."""
    package = kind.__module__.partition(".")[0]
    return f"{package}.{kind.__name__}" if package in ("torch", "typednn") else kind.__name__


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(vars(constructor_owner(kind))["__init__"]).parameters.values()
    return {parameter.name: parameter for parameter in parameters if parameter.kind not in _STARRED}


def arguments_of(instance: Any) -> dict[str, Any]:
    """Each argument is the attribute of the same name, unless `constructor_arguments()` gives it."""
    kind = type(instance)
    stated = instance.constructor_arguments() if hasattr(kind, "constructor_arguments") else {}
    arguments = {**_kept_elsewhere(instance), **stated}
    parameters = _parameters(kind)
    for name, parameter in parameters.items():
        if name in arguments or name == "device":
            continue
        value = getattr(instance, name, parameter.empty)
        if isinstance(parameter.default, bool) and (value is None or isinstance(value, torch.Tensor)):
            arguments[name] = value is not None  # as with `bias`
        elif isinstance(value, DropoutBase) and _is_number(parameter):
            arguments[name] = value.p  # as in `self.dropout = Dropout(dropout)`
        elif value is not parameter.empty:
            arguments[name] = value
        elif parameter.default is parameter.empty:
            raise TypeError(f"cannot send {kind.__name__}: its argument {name!r} is not known; {advice(name)}")
    return {name: value for name, value in arguments.items() if name in stated or name in parameters}


def _is_number(parameter: inspect.Parameter) -> bool:
    return parameter.annotation in (float, "float") or isinstance(parameter.default, int | float)


def advice(name: str = "name") -> str:
    return f"keep each argument as an attribute (self.{name} = {name}), or define constructor_arguments()"


def _kept_elsewhere(layer: Any) -> dict[str, Any]:
    """The arguments of the library's layers that have no attribute of their name."""
    if not constructor_owner(type(layer)).__module__.startswith("typednn."):
        return {}
    if isinstance(layer, tn.MultiHeadAttention):
        return {"bias": layer.in_proj_bias is not None}
    if isinstance(layer, tn.TransformerEncoderBlock | tn.TransformerDecoderBlock):
        return _of_block(layer)
    if isinstance(layer, tn.TransformerEncoder | tn.TransformerDecoder):
        return _of_stack(layer)
    if isinstance(layer, tn.Transformer):
        both = {**_of_stack(layer.decoder), **_of_stack(layer.encoder)}
        return {**both, "decoder_layers": len(layer.decoder.layers)}
    return {}


def _of_block(block: Any) -> dict[str, Any]:
    return {
        "width": block.self_attn.width,
        "heads": block.self_attn.heads,
        "hidden": block.linear1.out_features,
        "dropout": block.dropout.p,
        "activation": _ACTIVATION_NAMES.get(block.activation, block.activation),
        "layer_norm_eps": block.norm1.eps,
        "norm_first": block.norm_first,
        "bias": block.linear1.bias is not None,
    }


def _of_stack(stack: Any) -> dict[str, Any]:
    block = _of_block(stack.layers[0]) if len(stack.layers) else {}
    return {**block, "layers": len(stack.layers), "final_norm": stack.norm is not None}


def construct(kind: type, arguments: dict[str, Any], device: tn.Device) -> Any:
    parameters = _parameters(kind)
    named = {name: value for name, value in arguments.items() if name != "device"}
    if "device" in parameters:
        named["device"] = device
    only_positional = [name for name, parameter in parameters.items() if parameter.kind is parameter.POSITIONAL_ONLY]
    return kind(*[named.pop(name, parameters[name].default) for name in only_positional], **named)
