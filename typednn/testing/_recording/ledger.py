"""A record of each block of GPU memory: when it was held, by which line and module, and as what.

What a block holds is often learnt later, such as when a backward pass ends and it turns out to be a gradient. So the
records are kept, and are added up only for the report.
"""

import gc
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from typednn import _torch_private as private
from typednn._running.report import ACTIVATIONS, GRADIENTS, OPTIMIZER_STATE, TEMPORARIES, WEIGHTS
from typednn.testing._allocator import Allocator, Block
from typednn.testing._origins import Place, current_place, is_machinery
from typednn.testing._patching import wrap

# The chart ends here, so that a long run does not fill this machine's memory. The peak is followed to the end.
_MOST_RECORDS = 400_000
# What DDP and FSDP allocate is no module's parameter when we look, but it holds their weights and gradients.
_KINDS_BY_FUNCTION = {
    **dict.fromkeys(private.GATHERS_WEIGHTS, WEIGHTS),
    **dict.fromkeys(private.GATHERS_GRADIENTS, GRADIENTS),
}


@dataclass(slots=True, eq=False)
class Record:
    size: int
    start: int
    kind: str
    place: Place
    module: str | None
    # For one that is an activation only if it lasts until a backward pass, how many had started before it.
    passes_before: int | None
    end: int | None = None


@dataclass
class Book:
    """The records of one GPU. Its clock ticks at each allocation and each release."""

    allocator: Allocator
    clock: int = 0
    live: set[Record] = field(default_factory=set)
    history: list[Record] = field(default_factory=list)
    history_ends: int | None = None
    steps_at: list[int] = field(default_factory=list)
    peak: int = 0
    peak_reserved: int = 0
    last_before_peak: Record | None = None
    freed_since_peak: list[Record] = field(default_factory=list)
    refused: tuple[int, Place] | None = None

    def at_peak(self) -> list[Record]:
        last = self.last_before_peak.start if self.last_before_peak else -1
        return [record for record in self.live if record.start <= last] + self.freed_since_peak


class Ledger:
    def __init__(self) -> None:
        self.books: dict[Allocator, Book] = {}
        self.backward_passes = 0
        self.rank: int | None = None
        self._steps: dict[int, int] = {}
        self._passes_running = 0
        self._stepping: list[torch.optim.Optimizer] = []
        self._names: dict[int, str] = {}
        self._named: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()
        self._optimizers: WeakSet[torch.optim.Optimizer] = WeakSet()
        self._places: dict[Place, Place] = {}

    @property
    def steps(self) -> int:
        return max(self._steps.values(), default=0)

    def install(self) -> None:
        wrap(private.RUN_BACKWARD, self._run_backward)
        wrap("torch.nn.Module._apply", _label_moved)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    def settled_books(self) -> list[Book]:
        return [self.books[allocator.settled()] for allocator in list(self.books)]

    def allocated(self, allocator: Allocator, block: Block, is_workspace: bool) -> None:
        book = self.books.get(allocator) or self.books.setdefault(allocator, Book(allocator))
        module, place, passes_before = self._running_module(), current_place(), None
        if is_workspace:
            kind = TEMPORARIES
        elif known := _kind_by_caller():
            kind = known
        elif self._passes_running:
            # Checkpointing runs a module again.
            kind = ACTIVATIONS if module is not None and torch.is_grad_enabled() else TEMPORARIES
        elif module is None and self._stepping and not torch.is_grad_enabled():
            kind = TEMPORARIES
        else:
            kind = ACTIVATIONS
            if module is None or torch.is_grad_enabled():
                passes_before = self.backward_passes
        book.clock += 1
        place = self._places.setdefault(place, place)
        record = block.record = Record(block.size, book.clock, kind, place, module, passes_before)
        book.live.add(record)
        if len(book.history) < _MOST_RECORDS:
            book.history.append(record)
        elif book.history_ends is None:
            book.history_ends = book.clock
        book.peak_reserved = max(book.peak_reserved, allocator.reserved.current)
        if allocator.allocated.current > book.peak:
            book.peak, book.last_before_peak, book.freed_since_peak = allocator.allocated.current, record, []

    def freed(self, allocator: Allocator, block: Block) -> None:
        record, block.record = block.record, None
        if record is None:
            return
        book = self.books[allocator]
        book.clock += 1
        record.end = book.clock
        if record.kind == ACTIVATIONS and record.passes_before == self.backward_passes:
            record.kind = TEMPORARIES
        book.live.discard(record)
        if book.last_before_peak is not None and record.start <= book.last_before_peak.start:
            book.freed_since_peak.append(record)

    def ran_out(self, allocator: Allocator, size: int) -> None:
        self.books.setdefault(allocator, Book(allocator)).refused = size, current_place()
        self.label_everything()

    def _running_module(self) -> str | None:
        innermost = next(_running_modules(), None)
        if innermost is None:
            return None
        if self._named.get(id(innermost)) is not innermost:
            for module in reversed(list(_running_modules())):
                self._name(module)
        return self._names[id(innermost)]

    def _name(self, root: nn.Module) -> None:
        if self._named.get(id(root)) is not root:
            for name, module in nn.Module.named_modules(root, prefix=type(root).__name__):
                self._named[id(module)], self._names[id(module)] = module, name
                self._label_module(module)

    def _label_module(self, module: nn.Module) -> None:
        name = self._names[id(module)]
        for weight in module._parameters.values():
            label(weight, WEIGHTS, name)
            if weight is not None and weight.is_leaf:
                label(weight.grad, GRADIENTS, name)
        for buffer in module._buffers.values():
            label(buffer, WEIGHTS, name)

    def _label_known(self) -> None:
        with private.without_torch_function():
            for module in list(self._named.values()):
                self._label_module(module)
            for optimizer in list(self._optimizers):
                for weight in (weight for group in optimizer.param_groups for weight in group["params"]):
                    name = label(weight, WEIGHTS, None)
                    label(weight.grad, GRADIENTS, name)
                    for state in private.tree_leaves(optimizer.state.get(weight)):
                        label(state, OPTIMIZER_STATE, name)

    def label_everything(self) -> None:
        """Finds the modules that were never called too, such as a moving average of the model."""
        if not self.books:
            return
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self.rank = torch.distributed.get_rank()
        modules = [
            value for value in gc.get_objects() if issubclass(type(value), nn.Module) and "_modules" in vars(value)
        ]
        children = {id(child) for module in modules for child in module._modules.values()}
        with private.without_torch_function():
            for module in modules:
                if id(module) not in children:
                    self._name(module)
        self._label_known()

    def _run_backward(self, run: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        self.settled_books()
        self.backward_passes += 1
        self._passes_running += 1
        try:
            return run(*args, **options)
        finally:
            self._passes_running -= 1
            if not self._passes_running:
                self._label_known()

    def _before_step(self, optimizer: torch.optim.Optimizer, *call: object) -> None:
        self._optimizers.add(optimizer)
        self._stepping.append(optimizer)

    def _after_step(self, optimizer: torch.optim.Optimizer, *call: object) -> None:
        # A step that raised is still in the list.
        self._stepping = [other for other in self._stepping if other is not optimizer]
        before = self.steps
        self._steps[id(optimizer)] = self._steps.get(id(optimizer), 0) + 1
        self._label_known()
        for book in self.settled_books():
            if self.steps > before and book.history_ends is None:
                book.steps_at.append(book.clock)


def _running_modules() -> Iterator[nn.Module]:
    """Innermost first. The locals of no other frame are read, since reading them would keep their tensors alive."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is private.MODULE_CALL_CODE:
            yield frame.f_locals["self"]
        frame = frame.f_back


def _label_moved(apply: Callable[..., Any], module: nn.Module, /, *args: Any, **options: Any) -> Any:
    try:
        return apply(module, *args, **options)
    finally:
        with private.without_torch_function():
            for weight in (*module._parameters.values(), *module._buffers.values()):
                label(weight, WEIGHTS, None)


def _kind_by_caller() -> str | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (code := frame.f_code) is not private.MODULE_CALL_CODE:
        if code.co_name in _KINDS_BY_FUNCTION and is_machinery(frame):
            return _KINDS_BY_FUNCTION[code.co_name]
        frame = frame.f_back
    return None


def label(value: object, kind: str, module: str | None) -> str | None:
    """Says what a tensor's memory holds, and returns the module that it is known to belong to."""
    if not isinstance(value, Tensor):
        return None
    if parts := private.inner_tensors(value):
        names = [label(part, kind, module) for part in parts]
        return names[0]
    try:
        allocation = vars(value.untyped_storage()).get("allocation")
    except (RuntimeError, ValueError):  # Sparse and lazy tensors have no storage.
        return None
    if allocation is None or allocation.block is None or allocation.block.record is None:
        return None
    record: Record = allocation.block.record
    record.kind, record.module = kind, module or record.module
    return record.module
