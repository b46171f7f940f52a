"""Tells when a schedule is still applied to an optimizer whose moved copy is the one being stepped.

The sign is that the source's settings change between two steps of the copy, though the source took no step. That holds
for any library's scheduler. torch's own are caught sooner, since they count steps also while the rate stays the same.
"""

import gc
import weakref

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from typednn._errors import TypedNNError
from typednn._torch_private import write_count


class Predecessor:
    """An optimizer that another was moved from."""

    def __init__(self, source: Optimizer) -> None:
        self.source = weakref.ref(source)
        self._schedulers: list[weakref.ref[LRScheduler]] | None = None
        self._epochs: dict[int, object] = {}
        self._settings: object = None
        self._steps = 0

    def check(self, source: Optimizer, steps: int) -> None:
        """Before a step of the copy. `steps` is how many the source has taken."""
        if self._schedulers is None:
            # Not at the move, so that a snapshot which is never stepped does not pay for the search.
            self._schedulers = list(map(weakref.ref, _schedulers_of(source)))
            self._settings, self._steps = self._present_settings(source), steps
        settings = self._present_settings(source)
        if settings == self._settings:
            return
        if steps != self._steps:  # The source is in use too, and the change is its own.
            self._settings, self._steps = settings, steps
            return
        names = [type(scheduler).__name__ for ref in self._schedulers if (scheduler := ref()) is not None]
        raise TypedNNError(
            f"{names[-1] if names else 'a scheduler'} still drives the {type(source).__name__} that this one was "
            "moved from, so the schedule has no effect. Build it after the move, or move it along: "
            "model, optimizer, scheduler = to_device((model, optimizer, scheduler), device)"
        )

    def _present_settings(self, source: Optimizer) -> object:
        for index, ref in enumerate(self._schedulers or ()):
            if (scheduler := ref()) is not None:  # One that is dropped keeps its last count.
                self._epochs[index] = getattr(scheduler, "last_epoch", None)
        return dict(self._epochs), [list(map(_comparable, group.values())) for group in source.param_groups]


def _schedulers_of(optimizer: Optimizer) -> list[LRScheduler]:
    schedulers = [value for value in gc.get_objects() if issubclass(type(value), LRScheduler)]
    return [scheduler for scheduler in schedulers if getattr(scheduler, "optimizer", None) is optimizer]


def _comparable(setting: object) -> object:
    if isinstance(setting, torch.Tensor):
        return id(setting), write_count(setting)
    if isinstance(setting, tuple):
        return tuple(map(_comparable, setting))
    return setting if isinstance(setting, int | float) else None
