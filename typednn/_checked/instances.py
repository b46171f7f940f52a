"""What an object's type parameters are, read from the object itself."""

import contextlib
import dataclasses
import inspect
import threading
from collections.abc import Callable, Iterable, Sized
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, TypeVar, get_args, get_origin

import torch

from typednn._devices import as_device
from typednn._module import Module
from typednn._moves.placement import LAST_DEVICE, PINNED, PINNED_NAMES, _named, first_tensor
from typednn._rules.layers import TYPED
from typednn._types.annotations import class_hints, paired
from typednn._types.hint_parts import DimParts, backend_of, is_device_hint, values_of, variable_of
from typednn._types.hints import parts_of
from typednn._types.matching import Bound, BrokenHint, Matcher

# This attribute name ends up in pickled modules. It holds names and ints only.
SIZES = "_typednn_sizes"
_NAMED = "named "

# Gives the value of one type parameter, or None if the object does not tell.
Reader = Callable[[Any], Any]
Readers = list[tuple[Any, list[Reader]]]
# A type parameter of one class. Subclasses may know it by another name.
Slot = tuple[type, Any]

# A transformer leaves its sizes to its parts: the name of the first such part, and its attribute.
_HELD_BY_PARTS = {
    "width": ("self_attn", "width"),
    "heads": ("self_attn", "heads"),
    "hidden": ("linear1", "out_features"),
    "layers": ("encoder", "layers"),
    "decoder_layers": ("decoder", "layers"),
}

_reading = threading.local()


def read_all(parameters: Readers, instance: Any, where: str) -> Bound:
    bound = {}
    for parameter, readers in parameters:
        for read in readers:
            if (value := read(instance)) is not None:
                bound[parameter] = (value, where)
                break
    return bound


def fixed_bindings(kind: type, cls: type) -> Bound:
    """The sizes of `cls` that the bases of `kind` spell out."""
    slots, arguments = _slots(kind)
    sizes = {p: values_of(arguments.get(slots[cls, p], Any)) or () for p in getattr(cls, "__parameters__", ())}
    return {p: (values[0], f"the bases of {kind.__name__}") for p, values in sizes.items() if len(values) == 1}


def remember(instance: object, cls: type, bound: Bound, names: dict[str, int]) -> None:
    """Keeps the sizes that `__init__` bound. Devices and element types change, so they are always read afresh."""
    sizes = {
        _key(cls, parameter): int(size)
        for parameter in getattr(cls, "__parameters__", ())
        if parameter in bound and isinstance(size := bound[parameter][0], Integral)
    }
    sizes |= {_NAMED + name: size for name, size in names.items()}
    # A dataclass keeps its arguments as fields, which may be assigned later.
    if sizes and hasattr(instance, "__dict__") and not dataclasses.is_dataclass(cls):
        vars(instance)[SIZES] = {**vars(instance).get(SIZES, {}), **sizes}


def named_sizes(hints: Iterable[tuple[Any, Any]]) -> dict[str, int]:
    """The named sizes among these values, and among the fields of those that are dataclasses, where all agree."""
    found: dict[str, set[int]] = {}
    for hint, value in hints:
        is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
        fields = _field_hints(type(value)).items() if is_record else ()
        for each, size in [(hint, value), *((field, getattr(value, name, None)) for name, field in fields)]:
            parts = parts_of(each)
            if isinstance(parts, DimParts) and isinstance(name := variable_of(parts.size), str):
                found.setdefault(name, set()).update([int(size)] if isinstance(size, Integral) else [])
    return {name: sizes.pop() for name, sizes in found.items() if len(sizes) == 1}


def _field_hints(kind: type) -> dict[str, Any]:
    return {name: hint for cls in reversed(kind.__mro__) for name, hint in class_hints(cls).items()}


def remembered_names(instance: object) -> Bound:
    sizes = getattr(instance, "__dict__", {}).get(SIZES, {})
    return {key.removeprefix(_NAMED): (size, "self") for key, size in sizes.items() if key.startswith(_NAMED)}


def _key(cls: type, parameter: Any) -> str:
    return f"{cls.__qualname__}.{parameter.__name__}"


def _slots(kind: type) -> tuple[dict[Slot, Slot], dict[Slot, Any]]:
    """For each parameter of each base, the most derived one that it equals; and the arguments written out."""
    slots: dict[Slot, Slot] = {}
    arguments: dict[Slot, Any] = {}
    for cls in kind.__mro__:
        for parameter in getattr(cls, "__parameters__", ()):
            slots.setdefault((cls, parameter), (cls, parameter))
        for base in vars(cls).get("__orig_bases__", ()):
            origin: Any = get_origin(base)
            for parameter, argument in paired(origin, get_args(base)).items():
                if isinstance(argument, TypeVar) and (cls, argument) in slots:
                    slots.setdefault((origin, parameter), slots[cls, argument])
                else:
                    arguments.setdefault((origin, parameter), argument)
    return slots, arguments


@lru_cache(maxsize=1024)
def readers_of(kind: type, cls: type, matcher_for: Callable[[Any], Matcher]) -> Readers:
    slots, arguments = _slots(kind)
    found = []
    for parameter in getattr(cls, "__parameters__", ()):
        slot = slots[cls, parameter]
        ranked = [
            pair for other in slots if slots[other] == slot for pair in _ranked_readers(kind, *other, matcher_for)
        ]
        if (constant := _constant(arguments.get(slot, Any))) is not None:
            ranked.append((1, partial(lambda value, _: value, constant)))
        if slot[0] is kind:
            ranked.append((4, partial(_subscripted_size, slot[1])))
        found.append((parameter, [read for _, read in sorted(ranked, key=lambda pair: pair[0])]))
    return found


def _ranked_readers(
    kind: type, cls: type, parameter: Any, matcher_for: Callable[[Any], Matcher]
) -> list[tuple[int, Reader]]:
    """The ways to read one parameter of `cls`. The lowest rank is the most to be trusted."""
    if cls is Module:
        return [(0, partial(_module_device, "device" in inspect.signature(kind.__init__).parameters))]  # type: ignore[misc]
    parameters = cls.__parameters__  # type: ignore[attr-defined]
    if cls.__module__.startswith("typednn."):
        arguments = TYPED[cls.__name__].type_arguments if cls.__name__ in TYPED else ()
        name = dict(zip(parameters, arguments, strict=False)).get(parameter, "device")
        return [] if name == "device" else [(0, _weight_dtype if name == "dtype" else partial(_layer_size, name))]
    readers: list[tuple[int, Reader]] = []
    if not is_device_hint(parameter):
        key = _key(cls, parameter)
        readers.append((2, lambda instance: getattr(instance, "__dict__", {}).get(SIZES, {}).get(key)))
    elif not issubclass(kind, Module) and sum(map(is_device_hint, parameters)) == 1:
        readers.append((4, _device_attribute))
    for name, hint in class_hints(cls).items():
        if isinstance(inspect.getattr_static(kind, name, None), property | cached_property):
            # It may be checked itself, and would then be asked again without end.
            continue
        if parts_of(hint) == DimParts(parameter):
            readers.append((0, partial(_size_attribute, name)))
        elif hint is parameter or (get_origin(hint) and parameter in getattr(hint, "__parameters__", ())):
            readers.append((3, partial(_from_attribute, name, matcher_for(hint), parameter)))
    return readers


def _constant(argument: Any) -> Any:
    if is_device_hint(argument):
        backend = backend_of(argument)
        return as_device(backend) if backend in ("cpu", "meta", "mps", "sim") else None
    values = values_of(argument) or ()
    return values[0] if len(values) == 1 else None


def _subscripted_size(parameter: Any, instance: object) -> Any:
    """The size in `Net[Cpu, L[8]](...)`."""
    arguments = get_args(getattr(instance, "__dict__", {}).get("__orig_class__"))
    return None if is_device_hint(parameter) else _constant(paired(type(instance), arguments).get(parameter, Any))


def _module_device(takes_device: bool, module: Any) -> Any:
    """`module.device`, unless the module has no tensors and nobody said where it is."""
    state = module.__dict__
    # The plain tensors of a DataParallel replica may be on any device.
    if "_modules" not in state or "_is_replica" in state:
        return None
    if (tensor := _leading_weight(state)) is not None or (tensor := first_tensor(module)) is not None:
        return tensor.device
    last = state.get(LAST_DEVICE)
    # The default is this one cached object, whereas a device that was given is the caller's.
    return last if takes_device and last is not _named(torch.device("cpu")) else None


def _leading_weight(state: dict[str, Any]) -> Any:
    """`first_tensor` at a fraction of its cost, where only first children lead to it and nothing is pinned."""
    for _ in range(8):
        if PINNED in state or PINNED_NAMES in state:
            break
        for weight in state["_parameters"].values():
            return None if weight is None or PINNED in weight.__dict__ else weight
        child = next(iter(state["_modules"].values()), None)
        if child is None or state["_buffers"]:
            break
        state = child.__dict__
    return None


def _device_attribute(instance: Any) -> Any:
    # Not through a property, which may itself be checked.
    device = getattr(instance, "__dict__", {}).get("device")
    return device if isinstance(device, str | torch.device) else None


def _weight_dtype(layer: torch.nn.Module) -> torch.dtype | None:
    return next((weight.dtype for weight in layer.parameters()), None)


def _layer_size(name: str, layer: Any) -> int | None:
    size = getattr(layer, name, None)
    if size is None and name in _HELD_BY_PARTS:
        part, attribute = _HELD_BY_PARTS[name]
        holder = next((inner for path, inner in layer.named_modules() if path.rpartition(".")[2] == part), None)
        size = getattr(holder, attribute, None)
    if isinstance(size, torch.nn.Module) and isinstance(size, Sized):
        return len(size)
    # A square kernel has one size, but a LayerNorm over two equal axes does not.
    if isinstance(size, tuple) and len(size if name == "normalized_shape" else set(size)) == 1:
        size = size[0]
    return size if type(size) is int else None


def _size_attribute(name: str, instance: object) -> Any:
    size = getattr(instance, name, None)
    return size if type(size) is int or isinstance(size, Integral) else None


def _from_attribute(name: str, match: Matcher, parameter: Any, instance: object) -> Any:
    # Objects may refer to each other in a ring.
    visit, visiting = (id(instance), name), vars(_reading).setdefault("visiting", set())
    if visit in visiting:
        return None
    bound: Bound = {}
    visiting.add(visit)
    try:
        with contextlib.suppress(BrokenHint):
            match(getattr(instance, name, None), bound, name)
    finally:
        visiting.discard(visit)
    return bound[parameter][0] if parameter in bound else None
