"""Points hooks and other callables at a copy.

A callable belongs partly to the outside world: a hook that logs to the user's list must go on logging
there. So only the way from the callable to something that was copied is rebuilt, and the rest is shared.
"""

import copy
import weakref
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

import torch

from typednn._moves.references import is_service

CALLABLES = (FunctionType, MethodType, BuiltinMethodType, partial, weakref.ref, *weakref.ProxyTypes)

# How many references away from a callable to look. Without a limit, a hook that holds a trainer or a
# test fixture would have the whole program searched.
_REACH = 6


class Rebinder:
    def __init__(self, copies: dict[int, Any]) -> None:
        self._copies = copies
        self._seen: dict[int, tuple[object, object]] = {}

    def __call__(self, value: Any, reach: int = _REACH) -> Any:
        """The value itself, unless it leads to something that was copied."""
        if id(value) in self._copies:
            return self._copies[id(value)]
        if id(value) not in self._seen:
            if reach == 0:
                return value
            self._seen[id(value)] = value, value
            self._seen[id(value)] = value, self._rebuild(value, reach - 1)
        return self._seen[id(value)][1]

    def _rebuild(self, value: Any, reach: int) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value, reach)
        if kind is MethodType:
            parts = self._changed((value.__func__, value.__self__), reach)
            return MethodType(*parts) if parts else value
        if kind is BuiltinMethodType:
            owner = self._copies.get(id(value.__self__))
            return value if owner is None else getattr(owner, value.__name__)
        if kind in (weakref.ref, weakref.WeakMethod):
            target = value()
            owner = target.__self__ if kind is weakref.WeakMethod and target else target
            return kind(self(target)) if id(owner) in self._copies else value
        if kind in weakref.ProxyTypes:
            target = behind(value)
            return weakref.proxy(self._copies[id(target)]) if id(target) in self._copies else value
        if isinstance(value, partial):
            parts = self._changed((value.func, value.args, value.keywords), reach)
            if not parts:
                return value
            rebuilt = kind(parts[0], *parts[1], **parts[2])
            vars(rebuilt).update({name: self(item, reach) for name, item in vars(value).items()})
            return rebuilt
        if kind in (tuple, list):
            parts = self._changed(value, reach)
            return kind(parts) if parts else value
        if kind is dict:
            parts = self._changed(list(value.values()), reach)
            return dict(zip(value, parts, strict=True)) if parts else value
        if isinstance(value, torch.Tensor | torch.nn.Module | torch.optim.Optimizer) or is_service(value):
            return value
        return self._object(value, reach)

    def _changed(self, parts: Any, reach: int) -> list[Any]:
        """The parts rebound, or nothing if all of them stay as they are."""
        rebound = [self(part, reach) for part in parts]
        return rebound if any(new is not old for new, old in zip(rebound, parts, strict=True)) else []

    def _object(self, value: Any, reach: int) -> Any:
        attributes = getattr(value, "__dict__", None)
        if not isinstance(attributes, dict) or not (parts := self._changed(list(attributes.values()), reach)):
            return value
        rebuilt = copy.copy(value)
        if rebuilt is not value:
            vars(rebuilt).update(zip(attributes, parts, strict=True))
        return rebuilt

    def _function(self, function: FunctionType, reach: int) -> FunctionType:
        old_cells = function.__closure__ or ()
        cells = tuple(self._cell(cell, reach) for cell in old_cells)
        defaults = (function.__defaults__, function.__kwdefaults__)
        new_defaults = self._changed(defaults, reach)
        if not new_defaults and all(new is old for new, old in zip(cells, old_cells, strict=True)):
            return function
        rebuilt = FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)
        rebuilt.__defaults__, rebuilt.__kwdefaults__ = new_defaults or defaults
        for name in ("__qualname__", "__module__", "__doc__", "__annotations__"):
            setattr(rebuilt, name, getattr(function, name))
        vars(rebuilt).update({name: self(value, reach) for name, value in vars(function).items()})
        return rebuilt

    def _cell(self, cell: CellType, reach: int) -> CellType:
        with suppress(ValueError):  # The variable may not be assigned yet.
            if (contents := self(cell.cell_contents, reach)) is not cell.cell_contents:
                return CellType(contents)
        return cell


def behind(proxy: Any) -> object:
    with suppress(ReferenceError, AttributeError):
        return proxy.__repr__.__self__
    return None
