"""Copies of modules and optimizers, whose tensors go straight to their target."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.optim import Optimizer

from typednn._devices import Device
from typednn._moves import copy_special as special
from typednn._moves.copy_tensors import TensorCopier
from typednn._moves.lineage import Holder
from typednn._moves.overflow import refuse_overflow
from typednn._moves.placement import LAST_DEVICE, PINNED, Place, device_of, followed, is_pinned, own_tensors
from typednn._moves.references import IMMUTABLE, has_own_move
from typednn._moves.steps import watch_copy, watch_move
from typednn._moves.walk import Walk
from typednn._moves.ways_back import close_ways_back
from typednn._torch_private import gradient_hooks

F = TypeVar("F", bound=Callable[..., Any])

_MEMBER_TABLES = frozenset({"_parameters", "_buffers", "_modules"})
# The tables of hooks, and those of their options, which hold only flags.
_HOOK_TABLES = frozenset(name for name in vars(torch.nn.Module()) if "_hooks" in name)
_STAYING = Place(moves=False, owners=())
# The copy whose member is running its own `to_device`. What that method copies joins it, so that ties hold.
delegating: ContextVar["Copier | None"] = ContextVar("delegating", default=None)


def made_by_copier(method: F) -> F:
    """Marks the standard `to_device`, which the copier need not call for a member."""
    vars(method)["made_by_copier"] = True
    return method


def copy_module(module: torch.nn.Module, device: Device | None = None, dtype: torch.dtype | None = None) -> Any:
    outer = delegating.get()
    copier = outer if outer is not None and device is not None and outer.device == device else Copier(device, dtype)
    with copier.completing():
        result = copier.module_tree(module, Place(moves=True, owners=()))
    if copier is not outer:
        close_ways_back(copier.wiring, copier.copies)
    return result


class Copier(Walk):
    def __init__(self, device: Device | None, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.device = device
        self.tensors = TensorCopier(device, dtype)
        self.delegated: set[int] = set()
        # The copies' hooks and plain attributes, through which they may still reach their sources.
        self.wiring: list[tuple[torch.nn.Module, str]] = []

    def keeps(self, value: object) -> bool:
        return False

    def stored_device(self, value: str | torch.device, place: Place) -> object:
        home = next(filter(None, map(device_of, place.owners)), None)
        return followed(value, home, self.device) if place.moves and self.device is not None else value

    def movable(self, value: Any, place: Place) -> Any:
        if isinstance(value, torch.Tensor | torch.nn.Module):
            place = Place(place.moves and not is_pinned(value), place.owners)
        if isinstance(value, torch.Tensor):
            self.leaves([(value, place.moves)], place, self.tensors.for_plain(value))
            if value.requires_grad and value.is_leaf:
                self.watch("a weight", [value])
        elif self._delegates(value, place):
            self.delegate(value)
        elif isinstance(value, torch.nn.Module):
            self.module_tree(value, place)
        elif isinstance(value, Optimizer):
            self.finally_(self._fill_optimizer, self.note(value, object.__new__(type(value))), value)
        return self.copies.get(id(value))

    def module_tree(self, root: torch.nn.Module, place: Place) -> Any:
        """Copies a module with its registered members, which come first so that their pins are known."""
        if id(root) in self.copies:
            return self.copies[id(root)]
        if self.tensors.dtype is not None:
            refuse_overflow(root, self.tensors.dtype)
        outermost = place.owners[-1] if place.owners else root
        holders: list[Holder] = []
        tensors: dict[int, tuple[torch.Tensor, bool]] = {}
        ordinary: set[type] = set()
        waiting = [(root, place.moves)]
        while waiting:
            module, moves = waiting.pop()
            if id(module) in self.copies:
                continue
            if type(module) not in ordinary:
                if self.device is not None or self.tensors.dtype is not None:
                    special.refuse_distributed(module)
                if isinstance(module, torch.jit.ScriptModule):
                    for pair in special.copy_scripted(module, partial(self.tensors.convert, moves=moves)):
                        self.note(*pair)
                    holders += module.modules()
                    continue
                ordinary.add(type(module))
            result = self.note(module, special.empty_module(module))
            holders.append(module)
            self._to_fill.append(partial(self._fill_module, result, module, Place(moves, (module, outermost))))
            for tensor, pinned in own_tensors(module):
                if id(tensor) not in self.copies and (pinned or not moves or id(tensor) not in tensors):
                    tensors[id(tensor)] = tensor, moves and not pinned
            for child in module._modules.values():
                if child is not None:
                    child_moves = moves and PINNED not in child.__dict__
                    if not (child_moves and has_own_move(child) and self._delegates(child, place)):
                        waiting.append((child, child_moves))
        self.leaves(list(tensors.values()), Place(place.moves, (root, outermost)), self.tensors)
        self.watch(type(root).__name__, holders)
        return self.copies[id(root)]

    def watch(self, name: str, holders: list[Holder]) -> None:
        watch_copy(name, holders, self.copies)

    def leaves(self, tensors: list[tuple[torch.Tensor, bool]], place: Place, copier: TensorCopier) -> None:
        self._sources.append(tensors)
        for source, result in copier.leaves(tensors):
            self.copies[id(source)] = result
            if source.__dict__:
                self.later(self.fill_dict, vars(result), special.added_attributes(source), place)
            if any(gradient_hooks(source)):
                self.finally_(special.copy_tensor_hooks, result, source, self.rebind)

    def delegate(self, value: Any) -> Any:
        """Leaves the copy to the value's own `to_device`."""
        self.delegated.add(id(value))
        token = delegating.set(self)
        try:
            result = value.to_device(self.device)
        finally:
            delegating.reset(token)
        if result is None or (result is value and isinstance(value, torch.nn.Module)):
            raise TypeError(
                f"{type(value).__name__}.to_device must return a copy on {self.device}, "
                f"but it returned {'None' if result is None else 'the module itself'}"
            )
        return self.note(value, result)

    def _delegates(self, value: Any, place: Place) -> bool:
        return place.moves and self.device is not None and has_own_move(value) and id(value) not in self.delegated

    def _hooks(self, source: dict[int, Any], place: Place) -> Any:
        result = self.note(source, OrderedDict())
        for key, hook in source.items():
            # Pruning again changes the hook in place, and a hook that is a layer is a member.
            if isinstance(hook, BasePruningMethod | torch.nn.Module):
                result[key] = self.member(hook, place)
            else:
                self.put_rebound(result, key, hook)
        return result

    def _fill_module(self, result: torch.nn.Module, source: torch.nn.Module, place: Place) -> None:
        attributes = result.__dict__
        attributes.update(source.__dict__)
        attributes.pop("__orig_class__", None)  # Names the old device.
        # Most attributes are flags, sizes and torch's own tables, so those take short cuts.
        others = {}
        for name, value in attributes.items():
            kind = type(value)
            if kind is OrderedDict and name in _HOOK_TABLES:
                attributes[name] = self._hooks(value, place) if value else OrderedDict()
                if value:
                    self.wiring.append((result, name))
            elif kind in IMMUTABLE:
                continue
            elif name in _MEMBER_TABLES and kind is dict and id(value) not in self.copies:
                attributes[name] = self._member_table(value, place) if value else {}
            elif name == "_non_persistent_buffers_set" and kind is set:
                attributes[name] = value.copy()
            elif kind is partial and getattr(value.func, "__module__", None) == "typednn._moves.in_place":
                # What keeps a stock module's pins. After `copy.copy` it names another module than its own.
                attributes[name] = partial(value.func, result, *value.args[1:])
            elif name != LAST_DEVICE:
                others[name] = value
        if others:
            self.fill_dict(attributes, others, place)
            self.wiring += [(result, name) for name in others]
        if LAST_DEVICE in attributes and place.moves and self.device is not None:
            attributes[LAST_DEVICE] = self.device
        for name, value in special.slots(source).items():
            object.__setattr__(result, name, self.member(value, place, name))
        if special.needs_finishing(source):
            self.finally_(special.finish_module, result, self.rebind)

    def _member_table(self, source: dict[str, Any], place: Place) -> Any:
        result, copies = self.note(source, {}), self.copies
        for name, member in source.items():
            result[name] = copies[id(member)] if id(member) in copies else self.member(member, place, name)
        return result

    def _fill_optimizer(self, result: Optimizer, source: Optimizer) -> None:
        """Binds the copy to the copied parameters. Its state and gradients go wherever each parameter went."""
        watch_move(source, result)
        if id(source.state) not in self.copies:  # A wrapper shares the state of the optimizer inside it.
            state = self.note(source.state, defaultdict(dict))
            for group in source.param_groups:
                for parameter in group["params"]:
                    twin = self.copies.setdefault(id(parameter), parameter)
                    if parameter.grad is not None and twin.grad is None and twin.is_leaf:
                        # They may be half accumulated, or waiting for the step.
                        twin.grad = parameter.grad.detach().to(twin.device, twin.dtype, copy=True)
                    for name, value in source.state.get(parameter, {}).items():
                        moves = twin.device != parameter.device and not special.is_host_counter(name, value, group)
                        # A 16-bit counter would stop counting.
                        keeps_dtype = name == "step" and isinstance(value, torch.Tensor) and self.device is None
                        state[twin][name] = value.clone() if keeps_dtype else self.member(value, Place(moves, ()))
            others = {key: value for key, value in source.state.items() if not isinstance(key, torch.Tensor)}
            self.fill_dict(state, others, Place(moves=True, owners=()))
        for name, value in vars(source).items():
            if name.endswith("_hooks") and isinstance(value, OrderedDict):
                self._hooks(value, _STAYING)
        self.fill_dict(vars(result), vars(source), Place(any(map(special.steps_on_device, source.param_groups)), ()))
