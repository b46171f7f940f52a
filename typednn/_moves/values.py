"""`to_device` for any value, and the protocol of values that know how to move."""

import copy
import dataclasses
import sys
from collections import UserDict, deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Protocol, runtime_checkable

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from typing_extensions import TypeVar

from typednn._devices import Device
from typednn._errors import DeviceError
from typednn._moves.copy_special import slots, tuple_like
from typednn._moves.copying import Copier, has_own_move
from typednn._moves.placement import Place, is_pinned, placed

D = TypeVar("D", bound=Device, contravariant=True, default=Any)

_MOVING = Place(moves=True, owners=())
_MAPPINGS = (dict, UserDict)
_SEQUENCES = (list, tuple, deque)


@runtime_checkable
class ToDevice(Protocol[D]):
    """A value that can make a copy of itself on a device of type `D`."""

    def to_device(self, device: D) -> Any: ...


def to_device(value: object, device: str | torch.device | int) -> Any:
    """A copy of `value` on `device`. The value itself is untouched.

    It may be a module, a tensor, anything with a `to_device` method, or tuples, named tuples, lists, dicts
    and dataclasses of them; other items are passed on as they are. Tensors stay in the autograd graph.
    An optimizer or scheduler given together with its model comes back bound to the copy.
    """
    if isinstance(value, torch.Tensor) and torch.compiler.is_compiling():
        return value.to(device, copy=True)
    copier = Copier.to(placed(device))
    asked_by_itself = _is_callers_self(value)
    if asked_by_itself:
        copier.delegated.add(id(value))
    with copier.completing():
        if isinstance(value, torch.Tensor):
            return copier.copies[id(value)] if id(value) in copier.copies else copier.tensors.convert(value, True)
        if has_own_move(value) and id(value) not in copier.delegated:
            return copier.delegate(value)
        if isinstance(value, torch.nn.Module):
            return copier.module_tree(value, _MOVING)
        if asked_by_itself and not _parts(value):
            return copier.instance(value, _MOVING)
        _copy_trainables(value, copier)
        return _rebuild(value, copier)


def _is_callers_self(value: object) -> bool:
    """Whether the value's own `to_device` is asking, and so must not be called again."""
    caller = sys._getframe(2)
    code = caller.f_code
    return code.co_name == "to_device" and code.co_argcount > 0 and caller.f_locals.get(code.co_varnames[0]) is value


def _copy_trainables(value: object, copier: Copier) -> None:
    """Copies the modules first, so that a tensor or optimizer that belongs to one follows it in any order."""
    items = list(_items(value, copier))
    with copier.completing():
        for item in items:
            if isinstance(item, torch.nn.Module) or has_own_move(item):
                copier.member(item, _MOVING)
    tensors = {id(item) for item in items if isinstance(item, torch.Tensor)}
    for item in items:
        optimizer = item.optimizer if isinstance(item, LRScheduler) else item
        if isinstance(optimizer, Optimizer):
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            for parameter in parameters:
                if id(parameter) in tensors:
                    copier.member(parameter, _MOVING)  # As a leaf, or it could not be trained.
            if not any(id(parameter) in copier.copies for parameter in parameters):
                raise DeviceError(
                    f"{type(item).__name__} cannot move to {copier.device} without the parameters it trains; "
                    "move them together: model, optimizer = to_device((model, optimizer), device)"
                )


def _parts(value: Any) -> dict[Any, Any]:
    """What a container holds, by key, index or attribute name. Empty for anything else."""
    if isinstance(value, _MAPPINGS):
        return dict(value.items())
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, torch.nn.Module | type):
        return {}
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        return {**getattr(value, "__dict__", {}), **slots(value)}
    return {}


def _is_container(value: object, copier: Copier) -> bool:
    if isinstance(value, torch.nn.Module | type) or (has_own_move(value) and id(value) not in copier.delegated):
        return False
    return isinstance(value, (*_MAPPINGS, *_SEQUENCES, SimpleNamespace)) or dataclasses.is_dataclass(value)


def _items(value: object, copier: Copier) -> Iterator[Any]:
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            if _is_container(value, copier):
                waiting += reversed(_parts(value).values())
            else:
                yield value


def _rebuild(value: Any, copier: Copier) -> Any:
    if id(value) in copier.copies:
        return copier.copies[id(value)]
    if isinstance(value, torch.Tensor):
        if is_pinned(value):
            return copier.member(value, _MOVING)
        return copier.note(value, copier.tensors.convert(value, moves=True))
    if isinstance(value, Optimizer | LRScheduler):
        return copier.member(value, _MOVING)
    if isinstance(value, Device):
        return copier.device
    if isinstance(value, PackedSequence):
        copier.note(value.batch_sizes, value.batch_sizes)  # torch reads these on the CPU.
    if not _is_container(value, copier):
        return value
    if isinstance(value, tuple):
        return copier.note(value, tuple_like(value, [_rebuild(item, copier) for item in value]))
    result = copier.note(value, copy.copy(value))
    copier.later(_refill, result, copier)
    return result


def _refill(container: Any, copier: Copier) -> None:
    for key, old in _parts(container).items():
        if (new := _rebuild(old, copier)) is old:
            continue
        if isinstance(container, dict | UserDict | list | deque):
            container[key] = new
        else:
            object.__setattr__(container, key, new)  # The dataclass may be frozen.
