"""The one walk over containers, on which the copy, `to_device` and the in-place move are built.

It works like `copy.deepcopy`, except that containers and objects are made empty and filled later from a queue,
so neither depth nor cycles recurse. Outside a copied module, only the way to something that moves is rebuilt.
"""

import copy
import copyreg
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._moves.placement import Place, is_stored_device
from typednn._moves.rebind import CALLABLES, Rebinder
from typednn._moves.references import IMMUTABLE, is_service


class Walk(ABC):
    """Rebuilds containers and objects. A subclass says what becomes of the things in them."""

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self.rebind = Rebinder(self.copies)
        # Keeps temporary sources alive, so that their ids are not reused.
        self._sources: list[object] = []
        self._to_fill: deque[Callable[[], object]] = deque()
        self._to_finish: deque[Callable[[], object]] = deque()

    @abstractmethod
    def movable(self, value: Any, place: Place) -> Any:
        """What stands in for a tensor, a module, an optimizer or a `ToDevice`; None for anything else."""

    @abstractmethod
    def stored_device(self, value: str | torch.device, place: Place) -> object: ...

    @abstractmethod
    def keeps(self, value: object) -> bool:
        """Whether the value is passed on as it is, where the place `shares`."""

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
        """What stands in for `value`. It may be empty until `completing` ends."""
        kind = type(value)
        if kind in IMMUTABLE:
            return value
        if id(value) in self.copies:
            return self.copies[id(value)]
        if kind in weakref.ProxyTypes or isinstance(value, CALLABLES):
            return value if place.shares else self.rebind(value)
        if isinstance(value, str | torch.device):
            return self.stored_device(value, place) if is_stored_device(name, value) else value
        if place.shares and self.keeps(value):
            return value
        if kind is dict or kind is OrderedDict:
            self.later(self.fill_dict, self.note(value, kind()), value, place)
        elif kind is list:
            self.later(self._fill_list, self.note(value, list(value)), place)
        elif kind is set or kind is frozenset:
            self.note(value, kind([self._key(item, place) for item in value]))
        elif (moved := self.movable(value, place)) is not None:
            return moved
        elif isinstance(value, tuple):
            self.note(value, self._tuple(value, place))
        else:
            return value if is_service(value) else self.instance(value, place)
        return self.copies[id(value)]

    def instance(self, value: Any, place: Place) -> Any:
        """Copies an instance of any other class, by the protocols that `copy.deepcopy` follows."""
        kind = type(value)
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler | torch.Generator):
            place = Place(moves=False, owners=())  # torch reads their state on the CPU.
        if hasattr(kind, "__deepcopy__") and not place.shares:
            return copy.deepcopy(value, self.copies)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except (TypeError, RuntimeError, AssertionError):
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

    def _tuple(self, source: Any, place: Place) -> Any:
        if isinstance(source, PackedSequence):
            self.note(source.batch_sizes, source.batch_sizes)  # torch reads these on the CPU.
        items = [self.member(item, place) for item in source]
        if all(new is old for new, old in zip(items, source, strict=True)):
            return source
        return tuple.__new__(type(source), items) if hasattr(source, "_fields") else type(source)(items)

    def _key(self, key: Any, place: Place) -> Any:
        # Other objects may hash by their contents, which a copy does not have yet.
        return self.member(key, place) if isinstance(key, torch.Tensor | torch.nn.Module | tuple) else key

    def fill_dict(self, result: Any, source: Any, place: Place) -> None:
        for key, value in source.items():
            self._put(result, key if type(key) is str else self._key(key, place), value, place)
        if type(source) is OrderedDict and vars(source):  # A state_dict has `_metadata`.
            self.fill_dict(vars(result), vars(source), place)

    def _fill_list(self, result: list[Any], place: Place) -> None:
        for index, value in enumerate(result):
            self._put(result, index, value, place)

    def _put(self, container: Any, key: Any, value: Any, place: Place) -> None:
        if isinstance(value, CALLABLES) and not place.shares:
            self.put_rebound(container, key, value)
        else:
            container[key] = self.member(value, place, key)

    def put_rebound(self, container: Any, key: Any, function: object) -> None:
        container[key] = function  # Holds its place in the order.
        self.finally_(lambda: container.__setitem__(key, self.rebind(function)))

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
