"""Reads a type for the classes to call, and for their arguments."""

import dataclasses
import inspect
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import torch

from typednn import _dtypes
from typednn._devices import Device
from typednn._layers.branching import AddInto, GeneralizedResidual, Residual, SplitInto
from typednn._layers.containers import ModuleDict, ModuleList
from typednn._layers.sequential import Repeated, Sequential
from typednn._rules.layers import REQUIRED, TYPED
from typednn._types.annotations import evaluated_in, paired
from typednn._types.hint_parts import DimParts, default_of, describe, flattened, values_of
from typednn._types.hints import parts_of
from typednn._types.on_device import Deferred, substituted, without_alias

_COMBINATORS = (Sequential, AddInto, SplitInto, Residual, GeneralizedResidual, Repeated)
_DTYPES: dict[object, torch.dtype] = {
    _dtypes.F32: torch.float32,
    _dtypes.F64: torch.float64,
    _dtypes.F16: torch.float16,
    _dtypes.BF16: torch.bfloat16,
}
_UNKNOWN: Any = object()


def layer_of(hint: Any, device: Device) -> Any:
    hint = _plain(hint)
    kind = get_origin(hint) or hint
    if kind is tuple:
        return Sequential(*_layers(hint, hint, device))
    if not (isinstance(kind, type) and issubclass(kind, torch.nn.Module)):
        if isinstance(hint, torch.nn.Module):
            raise TypeError(f"build takes a type but got a {type(hint).__name__}; use to_device to move a model")
        raise TypeError(f"cannot build {describe(hint)}: it is not a layer type or a tuple[...] of them")

    # The type arguments that count are those of the class whose constructor runs.
    owner = next(base for base in kind.__mro__ if _is_library_layer(base) or "__init__" in vars(base))
    values = _type_arguments(hint, owner)
    if owner in (torch.nn.ModuleList, torch.nn.ModuleDict) and issubclass(kind, ModuleList | ModuleDict):
        raise _too_vague(hint, "how many layers it holds", "use Repeated[D, T, N] or a tuple[...] of layers")
    if owner in _COMBINATORS:
        return _combinator(hint, owner, list(values.values())[1:], device)
    if _is_library_layer(owner):
        return kind(**_table_arguments(hint, owner, list(values.values()), device))
    return _from_annotations(hint, owner, values, device)


def _plain(hint: Any) -> Any:
    hint = without_alias(hint)
    return _plain(get_args(hint)[0]) if isinstance(hint, Deferred) or get_origin(hint) is Annotated else hint


def _is_library_layer(kind: type) -> bool:
    return kind in _COMBINATORS or (kind.__module__.startswith("typednn.") and kind.__name__ in TYPED)


def _type_arguments(hint: Any, ancestor: type) -> dict[Any, Any]:
    """What the hint gives for each type parameter of `ancestor`, one of its classes."""
    kind = get_origin(hint) or hint
    parameters = vars(kind).get("__parameters__", ())
    defaults = {parameter: default_of(parameter) for parameter in parameters}
    values = defaults | paired(kind, get_args(hint))
    if kind is ancestor:
        return values
    bases = vars(kind).get("__orig_bases__", kind.__bases__)
    base = next(base for base in bases if ancestor in getattr(get_origin(base) or base, "__mro__", ()))
    return _type_arguments(substituted(base, values), ancestor)


def _layers(whole: Any, parts: Any, device: Device) -> list[Any]:
    parts = _plain(parts)
    if get_origin(parts) is not tuple or ... in get_args(parts):
        raise _too_vague(whole, "which layers it has", "list them, as in tuple[Linear[...], ReLU]")
    return [layer_of(part, device) for part in flattened(get_args(parts))]


def _combinator(hint: Any, owner: type, parts: list[Any], device: Device) -> Any:
    kind = get_origin(hint) or hint
    if owner in (Sequential, AddInto, SplitInto):
        return kind(*_layers(hint, parts[0], device))
    if parts[0] is Any or (owner is GeneralizedResidual and parts[1] is Any):
        raise _too_vague(hint, "which layer it holds", "give the layer's type after the device")
    if owner is not Repeated:
        return kind(*(layer_of(part, device) for part in parts))
    if (count := _value(parts[1])) is _UNKNOWN:
        raise _too_vague(hint, "n", "give it as a Literal")
    return kind(partial(layer_of, parts[0], device), count)


def _table_arguments(hint: Any, owner: type, given: list[Any], device: Device) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for (name, default), part in zip(TYPED[owner.__name__].type_arguments.items(), given, strict=True):
        value = device if name == "device" else _value(part)
        if value is not _UNKNOWN:
            arguments[name] = value
        elif default is REQUIRED or not _is_left_open(part):
            raise _too_vague(hint, name, "give it as a Literal")
    return arguments


def _from_annotations(hint: Any, owner: type, values: dict[Any, Any], device: Device) -> Any:
    """Calls a user's class, or a dataclass of its settings, with what the annotations say."""
    kind = get_origin(hint) or hint
    constructor = vars(owner)["__init__"]
    _, *parameters = inspect.signature(constructor).parameters.values()
    positional, named = [], {}
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        annotation = evaluated_in(owner, written) if isinstance(written := parameter.annotation, str) else written
        value = device if parameter.name == "device" else _argument(annotation, parameter, values, device)
        if value is _UNKNOWN and parameter.default is parameter.empty:
            fix = "annotate it Dim[W] and give W as a Literal, or give it a default"
            raise _too_vague(hint, parameter.name, fix)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(parameter.default if value is _UNKNOWN else value)
        elif value is not _UNKNOWN:
            named[parameter.name] = value
    if any(value is device for value in (*positional, *named.values())):
        return kind(*positional, **named)
    with torch.device(device):
        return kind(*positional, **named)


def _argument(annotation: Any, parameter: inspect.Parameter, values: dict[Any, Any], device: Device) -> Any:
    """The value for a constructor argument, if its annotation and the type arguments fix one."""
    bound = getattr(annotation, "__bound__", annotation)
    if isinstance(bound, type) and issubclass(bound, Device):
        return device
    options = [option for option in get_args(annotation) if option is not type(None)]
    if len(options) == 1 and type(None) in get_args(annotation):
        annotation = options[0]
    hint = _plain(substituted(annotation, values))
    if isinstance(parts := parts_of(hint), DimParts):
        return _value(parts.size)
    if hint == annotation and parameter.default is not parameter.empty:
        return _UNKNOWN
    kind = get_origin(hint) or hint
    if isinstance(kind, type) and issubclass(kind, torch.nn.Module) and (hint != annotation or get_args(hint)):
        return layer_of(hint, device)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        owner = next(base for base in kind.__mro__ if "__init__" in vars(base))
        return _from_annotations(hint, owner, _type_arguments(hint, owner), device)
    return _value(hint)


def _value(part: Any) -> Any:
    """The one value that a type argument stands for."""
    part = _plain(part)
    if part is None or part is type(None):
        return None
    if get_origin(part) is Literal and len(get_args(part)) == 1:
        return get_args(part)[0]
    if get_origin(part) is tuple:
        items = tuple(map(_value, get_args(part)))
        return _UNKNOWN if _UNKNOWN in items else items
    if isinstance(part, type):
        return _DTYPES.get(part, _UNKNOWN)
    sizes = values_of(part)
    return sizes[0] if sizes and len(sizes) == 1 else _UNKNOWN


def _is_left_open(part: Any) -> bool:
    """Whether the constructor's default is sure to fit this type argument."""
    return part in (Any, int, bool, _dtypes.Floating) or isinstance(part, TypeVar)


def _too_vague(hint: Any, missing: str, fix: str) -> TypeError:
    return TypeError(f"cannot build {describe(hint)}: its type does not say {missing}; {fix}")
