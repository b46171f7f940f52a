"""Ends a dry run after its optimizer steps. What follows the last of them, such as a validation, still runs."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from typednn import _torch_private as private
from typednn.testing._patching import wrap


class EnoughSteps(SystemExit):
    pass


@dataclass
class _Progress:
    limit: int = 0
    backward_passes: int = 0
    # Counted for each, since a GAN has two, and a wrapper's step is also its inner one's.
    steps: Counter[int] = field(default_factory=Counter)
    times_ended: int = 0


progress = _Progress()


def _end() -> None:
    progress.times_ended += 1
    if progress.times_ended == 1 and threading.current_thread() is threading.main_thread():
        raise EnoughSteps(0)
    # The program catches everything, or trains in a thread, where the exception would end only that.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _before_step(optimizer: object, *call: object) -> None:
    if progress.steps[id(optimizer)] >= progress.limit:
        _end()


def _after_step(optimizer: object, *call: object) -> None:
    progress.steps[id(optimizer)] += 1


def _run_backward(run: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    # Only a pass that fills gradients leads to a step. A validation may well call `autograd.grad`.
    if options.get("accumulate_grad"):
        if progress.steps and min(progress.steps.values()) >= progress.limit:
            _end()
        progress.backward_passes += 1
    return run(*args, **options)


def install(limit: int) -> None:
    progress.limit = limit
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    wrap(private.RUN_BACKWARD, _run_backward)
