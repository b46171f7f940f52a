"""What an object holds, found without running any of its code."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset

IMMUTABLE = frozenset({type(None), bool, int, float, complex, bytes, range, torch.dtype, torch.Size})

_SERVICE_PACKAGES = frozenset(
    {"_thread", "threading", "queue", "_io", "io", "socket", "logging", "multiprocessing", "concurrent"}
    | {"asyncio", "subprocess", "tempfile", "typing", "typing_extensions", "weakref", "unittest"}
)
_BUILT_IN = (dict, list, tuple, set, frozenset)
# These look after their own tensors. Data loading is meant for the CPU.
_CLOSED = (torch.Tensor, torch.nn.Module, Optimizer, LRScheduler, DataLoader, Dataset)


def is_service(value: object) -> bool:
    """Whether the value is a class, a lock, a file or the like, which a copy shares with its source."""
    kind = type(value)
    package = str(kind.__module__)
    return (
        issubclass(kind, type | ModuleType)
        or package.partition(".")[0] in _SERVICE_PACKAGES
        or package.startswith(("torch._dynamo", "torch._inductor", "torch.distributed.device_mesh"))
        or hasattr(kind, "__del__")
    )


def has_own_move(value: object) -> bool:
    method = getattr(type(value), "to_device", None)
    # NumPy's arrays have a `to_device` too, which knows nothing of torch's devices.
    return callable(method) and not hasattr(method, "made_by_copier") and not hasattr(value, "__array_namespace__")


def referents(value: object) -> list[Any]:
    return [part for part in gc.get_referents(value) if type(part) not in IMMUTABLE and type(part) is not str]


def contents(value: object) -> list[Any]:
    """What a container or plain object holds. Functions, frames and other workings hold nothing."""
    kind = type(value)
    if kind in _BUILT_IN:
        return referents(value)
    is_working = kind.__module__ in ("builtins", "functools") or is_service(value)
    return [] if is_working or issubclass(kind, _CLOSED) or has_own_move(value) else referents(value)


def reachable(roots: Iterable[Any], step: Callable[[Any], Iterable[Any]], seen: dict[int, Any]) -> Iterator[Any]:
    """Everything that `step` leads to from the roots and that is not yet in `seen`, depth first."""
    waiting = list(roots)[::-1]
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen[id(value)] = value
            yield value
            waiting += step(value)


class Leads:
    """Tells which values are, or hold at any depth, something that `is_wanted`. Each is looked at once."""

    def __init__(self, is_wanted: Callable[[Any], bool], step: Callable[[Any], list[Any]] = contents) -> None:
        self._is_wanted, self._step = is_wanted, step
        self._seen: dict[int, Any] = {}
        self._leading: dict[int, Any] = {}
        self._holders: dict[int, list[Any]] = defaultdict(list)

    def __call__(self, value: object) -> bool:
        for found in reachable([value], self._parts, self._seen):
            if self._is_wanted(found):
                self._mark(found)
        return id(value) in self._leading

    def _parts(self, holder: object) -> list[Any]:
        parts = self._step(holder)
        for part in parts:
            self._holders[id(part)].append(holder)
            if id(part) in self._leading:
                self._mark(holder)
        return parts

    def _mark(self, value: object) -> None:
        list(reachable([value], lambda part: self._holders.get(id(part), ()), self._leading))
