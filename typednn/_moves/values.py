"""`to_device` for any value, and the protocol of values that know how to move."""

import sys
from typing import Any, Protocol, runtime_checkable

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from typing_extensions import TypeVar

from typednn._devices import Device
from typednn._errors import DeviceError
from typednn._moves.copying import Copier, delegating
from typednn._moves.placement import Place, is_pinned, placed
from typednn._moves.references import Leads, contents, has_own_move, reachable, referents
from typednn._moves.ways_back import close_ways_back

D = TypeVar("D", bound=Device, contravariant=True, default=Any)

_OUTSIDE_MODULES = Place(moves=True, owners=(), shares=True)
_MOVING = Place(moves=True, owners=())


@runtime_checkable
class ToDevice(Protocol[D]):
    """A value that can make a copy of itself on a device of type `D`."""

    def to_device(self, device: D) -> Any: ...


def to_device(value: object, device: str | torch.device | int) -> Any:
    """A copy of `value` on `device`. The value itself is untouched.

    It may be a module, a tensor, anything with a `to_device` method, or any container or object that holds
    them; what holds none is passed on as it is. Tensors stay in the autograd graph.
    An optimizer or scheduler given together with its model comes back bound to the copy.
    """
    if isinstance(value, torch.Tensor) and torch.compiler.is_compiling():
        return value.to(device, copy=True)
    mover = _ValueMover(placed(device))
    if (outer := delegating.get()) is not None and outer.device == mover.device:
        mover.join(outer)
    if _is_callers_self(value):
        mover.delegated.add(id(value))
    with mover.completing():
        if isinstance(value, torch.Tensor):
            return mover.copies[id(value)] if id(value) in mover.copies else mover.tensors.convert(value, True)
        if isinstance(value, torch.nn.Module) and (id(value) in mover.delegated or not has_own_move(value)):
            result = mover.module_tree(value, _MOVING)
        elif id(value) in mover.delegated:
            mover.copy_trainables(referents(value))
            result = mover.instance(value, _OUTSIDE_MODULES)
        else:
            result = mover.delegate(value) if has_own_move(value) else mover.moved(value)
    close_ways_back(mover.wiring, mover.copies)
    return result


def _is_callers_self(value: object) -> bool:
    """Whether the value's own `to_device` is asking. Nothing but the caller tells that from any other call."""
    caller = sys._getframe(2)
    code = caller.f_code
    return code.co_name == "to_device" and code.co_argcount > 0 and caller.f_locals.get(code.co_varnames[0]) is value


def _moves(value: object) -> bool:
    return issubclass(type(value), torch.Tensor | torch.nn.Module | Optimizer | LRScheduler | Device) or has_own_move(
        value
    )


class _ValueMover(Copier):
    def __init__(self, device: Device) -> None:
        super().__init__(device, None)
        self._holds_movable = Leads(_moves)

    def join(self, outer: Copier) -> None:
        self.copies, self.rebind, self.tensors = outer.copies, outer.rebind, outer.tensors
        self.delegated, self._sources = outer.delegated, outer._sources

    def moved(self, value: object) -> Any:
        self.copy_trainables([value])
        return self.member(value, _OUTSIDE_MODULES)

    def keeps(self, value: object) -> bool:
        return not isinstance(value, list | dict) and not self._holds_movable(value)

    def stored_device(self, value: str | torch.device, place: Place) -> object:
        return self.device if place.shares and isinstance(value, Device) else super().stored_device(value, place)

    def movable(self, value: Any, place: Place) -> Any:
        if place.shares and isinstance(value, torch.Tensor) and not is_pinned(value):
            return self.note(value, self.tensors.convert(value, moves=True))
        return super().movable(value, place)

    def copy_trainables(self, values: list[Any]) -> None:
        """Copies the modules first, so that a tensor or optimizer that belongs to one follows it in any order."""
        items = list(filter(_moves, reachable(values, lambda value: contents(value)[::-1], {})))
        with self.completing():
            for item in items:
                if isinstance(item, torch.nn.Module) or (has_own_move(item) and id(item) not in self.delegated):
                    self.member(item, _MOVING)
        tensors = {id(item) for item in items if isinstance(item, torch.Tensor)}
        for item in items:
            optimizer = item.optimizer if isinstance(item, LRScheduler) else item
            if isinstance(optimizer, Optimizer):
                parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
                for parameter in parameters:
                    if id(parameter) in tensors:
                        self.member(parameter, _MOVING)  # As a leaf, or it could not be trained.
                if not any(id(parameter) in self.copies for parameter in parameters):
                    raise DeviceError(
                        f"{type(item).__name__} cannot move to {self.device} without the parameters it trains; "
                        "move them together: model, optimizer = to_device((model, optimizer), device)"
                    )
