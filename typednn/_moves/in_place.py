"""What an in-place move adds to torch's: pins hold, and members that torch does not know of follow."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._devices import Device, as_device
from typednn._moves.copy_special import tuple_like
from typednn._moves.placement import (
    LAST_DEVICE,
    PINNED,
    device_of,
    first_tensor,
    in_same_form,
    is_pinned,
    is_stored_device,
    names_device,
    own_tensors,
)

Convert: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
Apply: TypeAlias = Callable[[Convert, bool], object]

_TORCHS_ATTRIBUTES = frozenset(vars(torch.nn.Module()))
_MAY_HOLD_MEMBERS = (torch.Tensor, torch.nn.Module, list, tuple, dict, Device, torch.device)
_following: ContextVar[frozenset[int]] = ContextVar("following", default=frozenset())


def apply_to_stock_module(module: torch.nn.Module, convert: Convert, recurse: bool = True) -> torch.nn.Module:
    """Stands in for `_apply` on a stock module that is pinned or has a pinned tensor. Pickles name it."""
    _apply_around_pins(module, _as_seen_by(module, convert), recurse, partial(type(module)._apply, module))
    return module


def apply_to_members(module: torch.nn.Module, convert: Convert, recurse: bool, apply: Apply) -> None:
    """Runs torch's `apply` on a typednn module, then brings the rest of the module along."""
    convert = _as_seen_by(module, convert)
    source = device_of(module)
    plain = {
        name: value
        for name, value in vars(module).items()
        if name not in _TORCHS_ATTRIBUTES
        and name != LAST_DEVICE
        and (isinstance(value, _MAY_HOLD_MEMBERS) or is_stored_device(name, value))
    }
    before = _registered(module) if any(map(_holds_tensor, plain.values())) else {}
    _apply_around_pins(module, convert, recurse, apply)

    tensor = first_tensor(module) if recurse else None
    target = as_device(_destination(convert, source) if tensor is None else tensor.device)
    if not names_device(vars(module).get(LAST_DEVICE), target):
        vars(module)[LAST_DEVICE] = target
    if plain and not names_device(source, target) and id(module) not in _following.get():
        after = _registered(module) if before else {}
        moved = {id(old): after[name] for name, old in before.items() if name in after}
        follower = _Follower(module, convert, source, target, moved)
        token = _following.set(_following.get() | {id(module)})
        try:
            vars(module).update({name: follower.move(value, name) for name, value in plain.items()})
        finally:
            _following.reset(token)


class _Follower:
    """Moves what a module holds in plain attributes, so that its new static type is true."""

    def __init__(
        self, owner: torch.nn.Module, convert: Convert, source: Device, target: Device, moved: dict[int, Any]
    ) -> None:
        self.owner, self.convert, self.source, self.target, self.moved = owner, convert, source, target, moved

    def move(self, value: Any, name: object = None) -> Any:
        if is_stored_device(name, value):
            return in_same_form(value, self.target) if names_device(value, self.source) else value
        if not isinstance(value, _MAY_HOLD_MEMBERS):
            return value
        if id(value) not in self.moved:
            self.moved[id(value)] = value
            self.moved[id(value)] = self._move_once(value)
        return self.moved[id(value)]

    def _move_once(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if is_pinned(value) or names_device(value.device, self.target) else self._tensor(value)
        if isinstance(value, torch.nn.Module):
            is_back_reference = any(inner is self.owner for inner in value.modules())
            apply: Apply = value._apply
            return value if is_pinned(value) or is_back_reference else apply(self.convert, True)
        if isinstance(value, tuple):
            if isinstance(value, PackedSequence):
                self.moved[id(value.batch_sizes)] = value.batch_sizes  # torch reads these on the CPU.
            return tuple_like(value, [self.move(item) for item in value])
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if (moved := self.move(item, key)) is not item:
                value[key] = moved
        return value

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_meta:
            return torch.empty_like(tensor, device=self.target)
        moved = tensor.detach().to(self.target)
        if isinstance(tensor, torch.nn.Parameter):
            return torch.nn.Parameter(moved, tensor.requires_grad)
        return moved.requires_grad_(tensor.requires_grad and tensor.is_leaf)


def _holds_tensor(value: object, depth: int = 4) -> bool:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth == 0 or any(_holds_tensor(item, depth - 1) for item in items)
    return isinstance(value, torch.Tensor)


def _registered(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)))


def _apply_around_pins(module: torch.nn.Module, convert: Convert, recurse: bool, apply: Apply) -> None:
    pins = [pinned for _, pinned in own_tensors(module)]
    if not any(pins):
        apply(convert, recurse)
        return
    held = [tensor for tensor, pinned in own_tensors(module) if pinned]
    held += [tensor.grad for tensor in held if tensor.is_leaf and tensor.grad is not None]
    held_ids = set(map(id, held))
    apply(lambda tensor: _convert_there(convert, tensor) if id(tensor) in held_ids else convert(tensor), recurse)
    for (tensor, _), pinned in zip(own_tensors(module), pins, strict=True):
        if pinned:
            vars(tensor)[PINNED] = True


def _as_seen_by(module: torch.nn.Module, convert: Convert) -> Convert:
    """`convert`, without its change of device if it reached a pinned module from an owner."""
    if not is_pinned(module):
        return convert
    # torch calls `_apply` in the same way on the module asked to move and on its members, so only the
    # callers tell the two apart.
    frame: Any = sys._getframe(2)
    while frame is not None and frame.f_code.co_name == "_apply":
        if frame.f_locals.get("self") is not module:
            return partial(_convert_there, convert)
        frame = frame.f_back
    return convert


def _convert_there(convert: Convert, tensor: torch.Tensor) -> torch.Tensor:
    """Converts a tensor but leaves it on its device. An empty tensor shows what `convert` would do."""
    probe = convert(torch.empty(0, dtype=tensor.dtype, device="cpu" if tensor.is_meta else tensor.device))
    return convert(tensor) if probe.device == tensor.device else tensor.to(probe.dtype)


def _destination(convert: Convert, source: Device) -> torch.device:
    """Where `convert` sends a tensor that is on `source`."""
    try:
        return convert(torch.empty(0, device=source)).device
    except (RuntimeError, AssertionError):
        # Nothing can leave meta, and a module unpickled here may remember a device that is absent.
        return convert(torch.empty(0, device="cpu")).device
