"""A module as class names, constructor arguments and tensors, and back."""

import dataclasses
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Final, TypeAlias

import torch
from torch.nn.modules import module as torch_module

from typednn import Cpu, Device, Meta
from typednn.split._arguments import CONTAINERS, advice, arguments_of, class_name, construct, constructor_owner
from typednn.split._errors import PeerError
from typednn.split._values import decode, encode

# How to construct a module, and the classes which that names.
Recipe: TypeAlias = tuple[object, dict[str, type]]

_HOOKS: Final = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_OF_EVERY_MODULE: Final = frozenset(vars(torch.nn.Module()))
_building = threading.local()


def _layers(module: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return dict(module.named_modules(remove_duplicate=False))


def _tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Parameters, buffers and tensors in plain attributes, under every name that they have."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, layer in _layers(module).items()
        for name, value in {**vars(layer), **layer._parameters, **layer._buffers}.items()
        if isinstance(value, torch.Tensor)
    }


def state_of(module: torch.nn.Module) -> tuple[dict[str, Any], list[torch.Tensor]]:
    """All that training changes, with each tied tensor once."""
    named = _tensors(module)
    distinct = {id(tensor): tensor for tensor in named.values()}
    positions = {key: position for position, key in enumerate(distinct)}
    state: dict[str, Any] = {
        "tensors": {name: [positions[id(tensor)], tensor.requires_grad] for name, tensor in named.items()},
        "training": [layer.training for layer in _layers(module).values()],
    }
    tensors = list(distinct.values())
    state["extra"] = encode({path: layer.get_extra_state() for path, layer in _with_extra_state(module)}, tensors)
    state["attributes"] = encode({path: _attributes(layer) for path, layer in _layers(module).items()}, tensors)
    return state, tensors


def _with_extra_state(module: torch.nn.Module) -> list[tuple[str, torch.nn.Module]]:
    stock = torch.nn.Module.get_extra_state
    return [(path, layer) for path, layer in _layers(module).items() if type(layer).get_extra_state is not stock]


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _attributes(layer: torch.nn.Module) -> dict[str, object]:
    """The plain values that a user's own `forward` may change, such as a count of steps."""
    if type(layer).__module__.partition(".")[0] in ("torch", "typednn"):
        return {}
    return {name: value for name, value in vars(layer).items() if _is_plain(value) and name not in _OF_EVERY_MODULE}


def describe(module: torch.nn.Module) -> Recipe:
    """Refuses a module that would come out different."""
    classes: dict[str, type] = {}

    def call(instance: Any) -> object:
        kind = type(instance)
        if isinstance(instance, torch.device):
            return None
        if not isinstance(instance, torch.nn.Module) and not dataclasses.is_dataclass(kind):
            raise TypeError(f"cannot send {type(module).__name__}: a {kind.__name__} is not a plain argument")
        if classes.setdefault(class_name(kind), kind) is not kind:
            raise TypeError(f"cannot send {type(module).__name__}: it has two classes named {kind.__name__}")
        arguments = instance._modules if constructor_owner(kind) in CONTAINERS else arguments_of(instance)
        tensors: list[torch.Tensor] = []
        encoded = {name: encode(value, tensors, call) for name, value in arguments.items()}
        if tensors:
            raise TypeError(f"cannot send {kind.__name__}: a tensor is not a plain argument; pass its sizes instead")
        return {"class": class_name(kind), "arguments": encoded}

    recipe = call(module)
    try:
        rebuilt = _construct(recipe, classes, Meta())
    except Exception as error:
        cause = f"rebuilding it on meta from its attributes raised {type(error).__name__}: {error}"
        raise TypeError(f"cannot send {type(module).__name__}: {cause}; {advice()}") from error
    if difference := _difference(module, rebuilt):
        raise TypeError(f"cannot send {type(module).__name__}: {difference}")
    return recipe, classes


def _settings(layer: torch.nn.Module) -> dict[str, object]:
    settings = {name: value for name, value in vars(layer).items() if _is_plain(value) and not name.startswith("_")}
    shapes = {name: getattr(value, "shape", None) for name, value in {**layer._parameters, **layer._buffers}.items()}
    parts = {name: type(part).__name__ for name, part in layer._modules.items()}
    return {**settings, **shapes, **parts, "training": None}


def _difference(module: torch.nn.Module, rebuilt: torch.nn.Module) -> str | None:
    # A parent is compared before its children, so the two walks stay in step.
    copies = _layers(rebuilt)
    for path, layer in _layers(module).items():
        if any(len(vars(layer)[hooks]) > len(vars(copies[path])[hooks]) for hooks in _HOOKS):
            return f"{f'layer {path}' if path else 'it'} has a hook, and code does not travel; remove it"
        ours, theirs = _settings(layer), _settings(copies[path])
        members = [*layer._modules, *layer._parameters, *layer._buffers]
        for name in (*theirs, *members):
            if ours.get(name) != theirs.get(name) and not isinstance(vars(layer).get(name), torch.Tensor):
                full_name = f"{path}.{name}".lstrip(".")
                return f"{full_name} is {ours.get(name)} but would be rebuilt as {theirs.get(name)}; {advice()}"
    return None


def _construct(recipe: Any, classes: Mapping[str, type], device: Device) -> torch.nn.Module:
    def call(step: Any) -> Any:
        if step["class"] not in classes:
            offered = sorted(name for name in classes if not name.startswith("typednn."))
            layers = len(classes) - len(offered)
            listed = ", ".join([*offered, *([f"{layers} of typednn's layers"] if layers else [])]) or "none"
            raise PeerError(f"the class {step['class']} is not offered; the owner offers {listed}")
        kind = classes[step["class"]]
        arguments = {name: decode(value, (), call) for name, value in step["arguments"].items()}
        make = CONTAINERS.get(constructor_owner(kind))
        return make(kind, arguments) if make else construct(kind, arguments, device)

    # The initial values are thrown away, so they must not use up random numbers.
    with torch.random.fork_rng(devices=[], device_type="cpu"), torch.device(device):
        module = call(recipe)
    if not isinstance(module, torch.nn.Module):
        raise PeerError(f"{type(module).__name__} is not a module")
    return module


def _count_member(*_: object) -> None:
    if not torch.compiler.is_compiling() and getattr(_building, "members_left", None) is not None:
        _building.members_left -= 1
        if _building.members_left < 0:
            raise PeerError("the arguments make far more layers and tensors than were sent")


@cache
def _watch_members() -> None:
    torch_module.register_module_module_registration_hook(_count_member)
    torch_module.register_module_parameter_registration_hook(_count_member)
    torch_module.register_module_buffer_registration_hook(_count_member)


def rebuild(
    recipe: Any, classes: Mapping[str, type], state: Any, tensors: Sequence[torch.Tensor], limit: int
) -> torch.nn.Module:
    """The module on the CPU. It is built on meta first, so that no size is allocated unless it was also sent."""
    _watch_members()
    # Even on meta, a billion layers would fill the memory.
    _building.members_left = 100 + 8 * (len(state["tensors"]) + len(state["training"]))
    try:
        outline = _construct(recipe, classes, Meta())
    finally:
        _building.members_left = None
    wanted = {name: tuple(tensor.shape) for name, tensor in _tensors(outline).items()}
    given = {name: tuple(tensors[position].shape) for name, (position, _) in state["tensors"].items()}
    for name, shape in wanted.items():
        if shape != given.get(name):
            raise PeerError(f"the arguments give {name} the shape {shape} but what was sent is {given.get(name)}")
    if len(state["training"]) != len(_layers(outline)):
        raise PeerError("the two parties' classes have different layers")
    if sum({id(tensor): tensor.nbytes for tensor in _tensors(outline).values()}.values()) > 4 * limit:
        raise PeerError(f"with its ties undone the module is over {4 * limit:,} bytes; raise max_message_bytes")

    module = _construct(recipe, classes, Cpu())
    _fill(module, state, tensors)
    return module


def _fill(module: torch.nn.Module, state: Any, tensors: Sequence[torch.Tensor]) -> None:
    layers, built = _layers(module), _tensors(module)
    for layer, training in zip(layers.values(), state["training"], strict=True):
        layer.training = bool(training)
    filled: dict[int, torch.Tensor] = {}
    for name, (position, requires_grad) in state["tensors"].items():
        # Any other is a value that `forward` left in an attribute.
        if name not in built:
            continue
        if position in filled:
            path, _, member = name.rpartition(".")
            setattr(layers[path], member, filled[position])
        else:
            filled[position] = tensor = built[name].requires_grad_(False)
            tensor.data = tensors[position]
            tensor.requires_grad_(bool(requires_grad))
    extra = decode(state["extra"], tensors)
    for path, layer in _with_extra_state(module):
        layer.set_extra_state(extra[path])


def restore_attributes(module: torch.nn.Module, state: Any) -> None:
    """For a module that comes back. One that is sent gets its attributes from its constructor alone."""
    attributes = decode(state["attributes"], ())
    for path, layer in _layers(module).items():
        kept = _attributes(layer)
        vars(layer).update({name: value for name, value in attributes[path].items() if name in kept})
