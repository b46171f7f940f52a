"""Each `DataLoader` gives its first two batches and its last, and has that length, so that an epoch soon ends.

It goes on past these for a program that would be misled by the end: one that is still accumulating gradients for
its first step, or one that calls `next` and expects no end.
"""

import dis
import functools
import itertools
import linecache
import pkgutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from typing import Any

import torch

from typednn import _torch_private as private
from typednn.testing._dry.steps import progress
from typednn.testing._origins import calling_frame
from typednn.testing._patching import once_imported, replace, wrap

GIVEN = 3
# How far to look for the last batch. Indices are cheap, but a stream has to be read, and may have no end.
_MOST_BATCHES_OF_INDICES, _MOST_BATCHES_OF_STREAM = 200_000, 100
_MOST_ACCUMULATED = 4096


@dataclass
class _Shortened:
    has_happened: bool = False
    # For each loader, how many samples it gave, and how many its dataset has.
    samples: set[tuple[int, int]] = field(default_factory=set)


shortened = _Shortened()


class _LastThird:
    """A sampler's batches, with the last in third place."""

    def __init__(self, sampler: Iterable[Any], dataset: object) -> None:
        self.sampler, self.dataset = sampler, dataset

    def __len__(self) -> int:
        return _shorten(len(self.sampler))  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        # Started here, as a sampler draws its seed when it is.
        return self._reordered(iter(self.sampler))

    def _reordered(self, batches: Iterator[Any]) -> Iterator[Any]:
        given = []
        for batch in itertools.islice(batches, GIVEN - 1):
            given.append(batch)
            yield batch
        middle = deque(itertools.islice(batches, _MOST_ACCUMULATED))
        last = deque(enumerate(itertools.islice(batches, _MOST_BATCHES_OF_INDICES), 1), maxlen=1)
        if last or middle:
            given.append(last[0][1] if last else middle.pop())
            if middle and isinstance(self.dataset, Sized):
                count = sum(len(batch) if isinstance(batch, list) else 1 for batch in given)
                shortened.samples.add((count, len(self.dataset)))
            shortened.has_happened = shortened.has_happened or bool(middle)
            yield given[-1]
        yield from middle
        if last:
            start = GIVEN - 1 + _MOST_ACCUMULATED
            yield from itertools.islice(self.sampler, start, start + last[0][0] - 1)
        yield from batches


def _shorten(length: int) -> int:
    if length > GIVEN:
        shortened.has_happened = True
    return min(length, GIVEN)


def _sampler_of(own_sampler: Callable[[Any], Any], loader: Any) -> object:
    sampler = own_sampler(loader)
    try:
        len(sampler)
    except (TypeError, NotImplementedError):
        return sampler  # It may have no end, as a stream's has not.
    return _LastThird(sampler, loader.dataset)


class _Epoch:
    def __init__(self) -> None:
        self.count = 0
        self.backward_passes, self.steps = progress.backward_passes, progress.steps.total()
        self.read_ahead: deque[Any] = deque()

    def is_accumulating(self) -> bool:
        is_training = progress.backward_passes > self.backward_passes
        return is_training and progress.steps.total() == self.steps and self.count < _MOST_ACCUMULATED


def _expects_no_end() -> bool:
    """Whether the caller wrote `next(batches)`, with no default, and neither handles the end nor passes it on."""
    frame = calling_frame()
    if frame is None or frame.f_code.co_name == "__next__" or "StopIteration" in frame.f_code.co_names:
        return False
    instruction, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    is_call_of_one = "CALL" in dis.opname[instruction] and count == 1
    return is_call_of_one and "next(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _next_batch(next_batch: Callable[[Any], Any], batches: Any) -> Any:
    epoch = vars(batches).get("dry_epoch") or vars(batches).setdefault("dry_epoch", _Epoch())
    epoch.count += 1
    if epoch.count > GIVEN and not (epoch.is_accumulating() or _expects_no_end()):
        shortened.has_happened = shortened.has_happened or bool(epoch.read_ahead)
        raise StopIteration
    if epoch.count == GIVEN and isinstance(private.dataset_of(batches), torch.utils.data.IterableDataset):
        epoch.read_ahead.append(next_batch(batches))
        try:
            while len(epoch.read_ahead) < _MOST_BATCHES_OF_STREAM:
                epoch.read_ahead.append(next_batch(batches))
        except StopIteration:
            return epoch.read_ahead.pop()
    return epoch.read_ahead.popleft() if epoch.read_ahead else next_batch(batches)


def _restart(restart: Callable[..., None], batches: Any, /, *args: Any, **options: Any) -> None:
    """Persistent workers keep one iterator for all epochs."""
    vars(batches).pop("dry_epoch", None)
    restart(batches, *args, **options)


def _make_trainer(make: Callable[..., None], /, *args: Any, **options: Any) -> None:
    """Lightning refuses an interval that is longer than an epoch, and a share of one that is under a batch."""
    for name, value in options.items():
        if name == "val_check_interval" and type(value) is int:
            options[name] = min(value, GIVEN)
        elif name.startswith("limit_") and type(value) is float and 0 < value < 1:
            options[name] = 1.0
    make(*args, **options)


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        once_imported(package, functools.partial(wrap, f"{package}.Trainer.__init__", _make_trainer))
    own_sampler = pkgutil.resolve_name(private.LOADER_SAMPLER).fget
    replace(private.LOADER_SAMPLER, property(functools.partial(_sampler_of, own_sampler)))
    wrap("torch.utils.data.DataLoader.__len__", lambda length, loader: _shorten(length(loader)))
    wrap(private.NEXT_BATCH, _next_batch)
    wrap(private.RESTART_BATCHES, _restart)
