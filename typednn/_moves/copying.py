"""The one mechanism behind `to_device` and `to_dtype`.

It works like `copy.deepcopy`, except that tensors go straight to their target and that containers,
modules and objects are made empty and filled later from a queue, so neither depth nor cycles recurse.
"""

import copy
import copyreg
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.rnn import PackedSequence

from typednn._devices import Device
from typednn._moves import copy_special as special
from typednn._moves.copy_optimizer import fill_optimizer
from typednn._moves.copy_tensors import TensorCopier
from typednn._moves.placement import (
    LAST_DEVICE,
    PINNED,
    Place,
    device_of,
    in_same_form,
    is_pinned,
    is_stored_device,
    names_device,
    own_tensors,
)
from typednn._moves.rebind import CALLABLES, Rebinder, is_service
from typednn._moves.stale_optimizer import watch_copy
from typednn._torch_private import gradient_hooks

F = TypeVar("F", bound=Callable[..., Any])

_IMMUTABLE = frozenset({type(None), bool, int, float, complex, bytes, range, torch.dtype, torch.Size})
_MEMBER_TABLES = frozenset({"_parameters", "_buffers", "_modules"})
# The tables of hooks, and those of their options, which hold only flags.
_HOOK_TABLES = frozenset(name for name in vars(torch.nn.Module()) if "_hooks" in name)
_delegating: ContextVar["Copier | None"] = ContextVar("delegating", default=None)


def made_by_copier(method: F) -> F:
    """Marks the standard `to_device`, which the copier need not call for a member."""
    vars(method)["made_by_copier"] = True
    return method


def has_own_move(value: object) -> bool:
    method = getattr(type(value), "to_device", None)
    # NumPy's arrays have a `to_device` too, which knows nothing of torch's devices.
    return callable(method) and not hasattr(method, "made_by_copier") and not hasattr(value, "__array_namespace__")


def copy_module(module: torch.nn.Module, device: Device | None = None, dtype: torch.dtype | None = None) -> Any:
    copier = Copier.to(device, dtype)
    with copier.completing():
        return copier.module_tree(module, Place(moves=True, owners=()))


class Copier:
    def __init__(self, device: Device | None, dtype: torch.dtype | None) -> None:
        self.device = device
        self.tensors = TensorCopier(device, dtype)
        self.copies: dict[int, Any] = {}
        self.rebind = Rebinder(self.copies)
        self.delegated: set[int] = set()
        # Keeps temporary sources alive, so that their ids are not reused.
        self._sources: list[object] = []
        self._to_fill: deque[Callable[[], object]] = deque()
        self._to_finish: deque[Callable[[], object]] = deque()

    @classmethod
    def to(cls, device: Device | None, dtype: torch.dtype | None = None) -> "Copier":
        """A new copier, or the one whose member is asking from its own `to_device`, so that ties hold."""
        outer = _delegating.get()
        if outer is not None and device is not None and outer.device == device:
            return outer
        return cls(device, dtype)

    @contextmanager
    def completing(self) -> Iterator[None]:
        """Fills and finishes, on leaving, every copy that was begun inside."""
        waiting = self._to_fill, self._to_finish
        self._to_fill, self._to_finish = deque(), deque()
        try:
            yield
            while self._to_fill or self._to_finish:
                (self._to_fill or self._to_finish).popleft()()
        finally:
            self._to_fill, self._to_finish = waiting

    def later(self, fill: Callable[..., object], *args: object) -> None:
        self._to_fill.append(partial(fill, *args))

    def finally_(self, finish: Callable[..., object], *args: object) -> None:
        """Runs `finish` once it is known what was copied."""
        self._to_finish.append(partial(finish, *args))

    def note(self, source: object, result: Any) -> Any:
        self.copies[id(source)] = result
        self._sources.append(source)
        return result

    def member(self, value: Any, place: Place, name: object = None) -> Any:
        """The copy of something that a module holds. It may be empty until `completing` ends."""
        kind = type(value)
        if kind in _IMMUTABLE:
            return value
        if id(value) in self.copies:
            return self.copies[id(value)]
        if kind is dict or kind is OrderedDict:
            result = self.note(value, kind())
            if value:
                self.later(self.fill_hooks if name in _HOOK_TABLES else self.fill_dict, result, value, place)
            return result
        if kind is set or kind is frozenset:
            return self.note(value, kind([self._key(item, place) for item in value]))
        if isinstance(value, str | torch.device):
            return self._stored_device(value, place) if is_stored_device(name, value) else value
        if isinstance(value, torch.Tensor):
            self.leaves([(value, place.moves and not is_pinned(value))], place)
            return self.copies[id(value)]
        if isinstance(value, torch.nn.Module):
            place = Place(place.moves and not is_pinned(value), place.owners)
            return self.delegate(value) if self._delegates(value, place) else self.module_tree(value, place)
        if self._delegates(value, place):
            return self.delegate(value)
        if kind is list:
            self.later(self._fill_list, self.note(value, list(value)), place)
            return self.copies[id(value)]
        if isinstance(value, PackedSequence):
            self.member(value.batch_sizes, place._replace(moves=False))  # torch reads these on the CPU.
        if isinstance(value, tuple):
            return self.note(value, special.tuple_like(value, [self.member(item, place) for item in value]))
        if isinstance(value, CALLABLES):
            return self.rebind(value)
        return value if is_service(value) else self.instance(value, place)

    def module_tree(self, root: torch.nn.Module, place: Place) -> Any:
        """Copies a module with its registered members, which come first so that their pins are known."""
        if id(root) in self.copies:
            return self.copies[id(root)]
        outermost = place.owners[-1] if place.owners else root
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
                    self.note(module, special.copy_scripted(module, partial(self.tensors.convert, moves=moves)))
                    continue
                ordinary.add(type(module))
            result = self.note(module, special.empty_module(module))
            self._to_fill.append(partial(self._fill_module, result, module, Place(moves, (module, outermost))))
            for tensor, pinned in own_tensors(module):
                if id(tensor) not in self.copies and (pinned or not moves or id(tensor) not in tensors):
                    tensors[id(tensor)] = tensor, moves and not pinned
            for child in module._modules.values():
                if child is not None:
                    child_moves = moves and PINNED not in child.__dict__
                    if not (child_moves and has_own_move(child) and self._delegates(child, place)):
                        waiting.append((child, child_moves))
        self.leaves(list(tensors.values()), Place(place.moves, (root, outermost)))
        self.watch(root, [tensor for tensor, _ in tensors.values()])
        return self.copies[id(root)]

    def watch(self, source: torch.nn.Module, tensors: Iterable[torch.Tensor]) -> None:
        watch_copy(source, self.copies[id(source)], tensors)

    def leaves(self, tensors: list[tuple[torch.Tensor, bool]], place: Place) -> None:
        self._sources.append(tensors)
        for source, result in self.tensors.leaves(tensors):
            self.copies[id(source)] = result
            if source.__dict__:
                self.later(self.fill_dict, vars(result), special.added_attributes(source), place)
            if any(gradient_hooks(source)):
                self.finally_(special.copy_tensor_hooks, result, source, self.rebind)

    def delegate(self, value: Any) -> Any:
        """Leaves the copy to the value's own `to_device`."""
        self.delegated.add(id(value))
        token = _delegating.set(self)
        try:
            result = value.to_device(self.device)
        finally:
            _delegating.reset(token)
        if result is None or (result is value and isinstance(value, torch.nn.Module)):
            raise TypeError(
                f"{type(value).__name__}.to_device must return a copy on {self.device}, "
                f"but it returned {'None' if result is None else 'the module itself'}"
            )
        return self.note(value, result)

    def instance(self, value: Any, place: Place) -> Any:
        """Copies an instance of any other class, by the protocols that `copy.deepcopy` follows."""
        kind = type(value)
        if isinstance(value, torch.optim.Optimizer):
            self.finally_(fill_optimizer, self, self.note(value, object.__new__(kind)), value)
            return self.copies[id(value)]
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            place = Place(moves=False, owners=())
        if hasattr(kind, "__deepcopy__"):
            return copy.deepcopy(value, self.copies)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except (TypeError, RuntimeError, NotImplementedError):
            return value  # A handle of some kind, which can only be shared.
        if isinstance(recipe, str):
            return value
        padded: list[Any] = [*recipe, None, None, None]
        make, arguments, state, items, entries = padded[:5]
        with self.completing():
            arguments = [self.member(argument, place) for argument in arguments]
        result = self.note(value, make(*arguments))
        if result is not value:
            self.later(self._fill_object, result, state, list(items or ()), dict(entries or ()), place)
        return result

    def _delegates(self, value: Any, place: Place) -> bool:
        return place.moves and self.device is not None and has_own_move(value) and id(value) not in self.delegated

    def _stored_device(self, value: str | torch.device, place: Place) -> Any:
        home = next(filter(None, map(device_of, place.owners)), None)
        follows = place.moves and self.device is not None and names_device(value, home)
        return in_same_form(value, self.device) if follows and self.device is not None else value

    def _key(self, key: Any, place: Place) -> Any:
        # Other objects may hash by their contents, which a copy does not have yet.
        return self.member(key, place) if isinstance(key, torch.Tensor | torch.nn.Module | tuple) else key

    def fill_dict(self, result: Any, source: Any, place: Place) -> None:
        for key, value in source.items():
            if type(key) is not str:
                key = self._key(key, place)
            if type(value) in _IMMUTABLE:
                result[key] = value
            elif isinstance(value, CALLABLES):
                result[key] = value
                self.finally_(self._rebind_item, result, key)
            else:
                result[key] = self.member(value, place, key)
        if type(source) is OrderedDict and vars(source):  # A state_dict has `_metadata`.
            self.fill_dict(vars(result), vars(source), place)

    def _fill_list(self, result: list[Any], place: Place) -> None:
        for index, value in enumerate(result):
            if isinstance(value, CALLABLES):
                self.finally_(self._rebind_item, result, index)
            else:
                result[index] = self.member(value, place)

    def fill_hooks(self, result: dict[int, Any], source: dict[int, Any], place: Place) -> None:
        for key, hook in source.items():
            # Pruning again changes the hook in place, and a hook that is a layer is a member.
            if isinstance(hook, BasePruningMethod | torch.nn.Module):
                result[key] = self.member(hook, place)
            else:
                result[key] = hook
                self.finally_(self._rebind_item, result, key)

    def _rebind_item(self, container: Any, key: Any) -> None:
        container[key] = self.rebind(container[key])

    def _fill_module(self, result: torch.nn.Module, source: torch.nn.Module, place: Place) -> None:
        attributes = result.__dict__
        attributes.update(source.__dict__)
        attributes.pop("__orig_class__", None)  # Names the old device.
        # Most attributes are flags, sizes and torch's own tables, so those take short cuts.
        others = {}
        for name, value in attributes.items():
            kind = type(value)
            if kind is OrderedDict and not value and name in _HOOK_TABLES:
                attributes[name] = OrderedDict()
            elif kind in _IMMUTABLE:
                continue
            elif name in _MEMBER_TABLES and kind is dict and id(value) not in self.copies:
                attributes[name] = self._member_table(value, place) if value else {}
            elif name == "_non_persistent_buffers_set" and kind is set:
                attributes[name] = value.copy()
            elif name != LAST_DEVICE:
                others[name] = value
        if others:
            self.fill_dict(attributes, others, place)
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

    def _fill_object(self, result: Any, state: Any, items: list[Any], entries: Any, place: Place) -> None:
        if state is not None and hasattr(type(result), "__setstate__"):
            with self.completing():
                state = self.member(state, place)
            result.__setstate__(state)
        elif state is not None:
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            if attributes:
                self.fill_dict(vars(result), attributes, place)
            for name, value in slots.items():
                object.__setattr__(result, name, self.member(value, place, name))
        for item in items:
            result.append(self.member(item, place))
        self.fill_dict(result, entries, place)
