"""Where a module is, and which of its members are pinned."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Final, NamedTuple

import torch

from typednn._devices import COMPILER_TAKES_DEVICES, Cuda, Device, as_device, require_present
from typednn._errors import DeviceError
from typednn._torch_private import constant_when_compiled

# These attribute names end up in pickled modules.
PINNED: Final = "_typednn_pinned"
PINNED_NAMES: Final = "_typednn_pinned_names"
LAST_DEVICE: Final = "_typednn_device"


class Place(NamedTuple):
    """Where a value was found: whether it changes device, and in which modules (nearest, outermost)."""

    moves: bool
    owners: tuple[torch.nn.Module, ...]
    # Outside a copied module, whatever holds nothing to move is shared with the source.
    shares: bool = False


def is_pinned(member: torch.nn.Module | torch.Tensor) -> bool:
    if isinstance(member, torch.Tensor):
        return hasattr(member, PINNED)
    # Not hasattr, which torch.compile's wrapper passes on to the module inside it.
    return PINNED in member.__dict__


def own_tensors(module: torch.nn.Module) -> list[tuple[torch.Tensor, bool]]:
    """The module's own parameters and buffers, each with whether it is pinned."""
    state = module.__dict__
    names = state.get(PINNED_NAMES, ())
    # DataParallel gives a replica its weights as plain attributes, after all the others.
    weights = module._parameters if "_is_replica" not in state else state.get("_former_parameters", _newest(state))
    return [
        (tensor, name in names or hasattr(tensor, PINNED))
        for members in (weights, module._buffers)
        for name, tensor in members.items()
        if tensor is not None
    ]


def _newest(state: dict[str, Any]) -> dict[str, Any]:
    return {name: state[name] for name in reversed(state) if isinstance(state[name], torch.Tensor)}


def first_tensor(module: torch.nn.Module) -> torch.Tensor | None:
    """The first parameter or buffer, in `state_dict` order, that moves with the module."""
    return _first_holder(module)[1]


def _first_holder(module: torch.nn.Module) -> tuple[torch.nn.Module, torch.Tensor | None]:
    # A stack of iterators neither recurses nor looks at the children after the one that answers.
    levels: list[Iterator[torch.nn.Module | None]] = [iter([module])]
    seen = set()
    while levels:
        for inner in levels[-1]:
            if inner is None or id(inner) in seen or (inner is not module and is_pinned(inner)):
                continue
            seen.add(id(inner))
            for tensor, pinned in own_tensors(inner):
                if not pinned:
                    return inner, tensor
            levels.append(iter(inner._modules.values()))
            break
        else:
            levels.pop()
    return module, None


def placed(device: str | torch.device | int) -> Device:
    """The device with its index filled in, or a `DeviceError` if it is absent."""
    concrete = require_present(device)
    given = as_device(device)
    # A device of a user's own class is kept as it is, since that class is its static type.
    return _named(concrete) if type(given) in (Device, Cuda) else given


def remember_device(module: torch.nn.Module, device: str | torch.device | int | None) -> None:
    if device is not None:
        module.__dict__[LAST_DEVICE] = placed(device)
    elif LAST_DEVICE not in module.__dict__:
        module.__dict__[LAST_DEVICE] = _named(torch.get_default_device())


def refuse_idle_move(module: torch.nn.Module, device: object) -> None:
    """`self.to(self.device)` is meant to bring new layers to the device given, and would leave them on the CPU."""
    given = module.__dict__.get(LAST_DEVICE)
    if given is not None and given.type not in ("cpu", "meta") and device is _named(torch.device("cpu")):
        if device is device_of(module):
            raise DeviceError(
                f"{type(module).__name__} was given {given}, but its `device` is cpu, where its first weight is; "
                "pass the device itself, as in self.to(device)"
            )


def remember_move(module: torch.nn.Module, target: Device) -> None:
    """After a move in place, on the part that `device_of` consults too."""
    for told in (module, _first_holder(module)[0]):
        if LAST_DEVICE in told.__dict__:
            told.__dict__[LAST_DEVICE] = target


def device_of(module: torch.nn.Module) -> Any:
    """The `Device` that the module is on; None for a stock module without tensors."""
    last = module.__dict__.get(LAST_DEVICE)
    holder, tensor = _first_holder(module) if "_modules" in module.__dict__ else (module, None)
    if tensor is None:
        return last
    if not COMPILER_TAKES_DEVICES and torch.compiler.is_dynamo_compiling():
        return tensor.device
    if torch.compiler.is_compiling():
        return _named_while_compiling(tensor.device)
    found = _named(tensor.device)
    # A user's own class of device is the static type. A combinator learns it from its part.
    for given in (last, holder.__dict__.get(LAST_DEVICE)):
        if given is not None and type(given) is not type(found) and given == found:
            return given
    return found


def names_device(value: object, device: Device | None) -> bool:
    """Whether a stored `Device`, `torch.device` or string stands for `device`."""
    return device is not None and str(value) in (str(device), device.type, f"{device}:0")


def followed(stored: str | torch.device, home: Device | None, target: Device) -> str | torch.device:
    """`target` as the same kind of object as `stored`, if that named the device which is being left."""
    if not names_device(stored, home):
        return stored
    if isinstance(stored, Device):
        return target
    return require_present(target) if isinstance(stored, torch.device) else str(require_present(target))


def is_stored_device(name: object, value: object) -> bool:
    """Whether an attribute holds a device. A plain string counts only under the usual names."""
    return isinstance(value, Device | torch.device) or (type(value) is str and name in ("device", "_device"))


def no_data_error(target: Device) -> DeviceError:
    return DeviceError(
        f"a tensor on meta has no data to move to {target}; build the model on {target}, "
        "or write model = load_copy(model, path, device), which unlike to_empty leaves no tensor without values"
    )


@cache
def _named(device: torch.device) -> Device:
    return as_device(device)


def _named_while_compiling(device: torch.device) -> Device:
    return _named(device)


constant_when_compiled(_named_while_compiling)
