"""Has the back end behind Sim pass for CUDA, in a process that asks for it."""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from typednn import _torch_private as private
from typednn._errors import DeviceError
from typednn.testing import _backend
from typednn.testing._cuda import (
    children,
    compiling,
    disguise,
    fast_path,
    handlers,
    legacy,
    libraries,
    parallel,
    refusals,
    sharing,
    stand_ins,
    storages,
    torchscript,
)
from typednn.testing._origins import note_loaded, note_origin
from typednn.testing._patching import wrap


def switch_on() -> None:
    _change_torch()
    disguise.put_on()


@functools.cache
def _change_torch() -> None:
    if not _backend.is_ours():
        raise DeviceError("cannot simulate CUDA: another module has added a back end named sim to torch")
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        raise DeviceError("cannot hide a GPU that is in use: call simulate_cuda() before anything runs on it")
    if torch.cuda.is_available():
        warnings.warn("the simulated CUDA device is hiding this machine's real GPU from this process", stacklevel=4)
    for part in (children, disguise, handlers, stand_ins, storages, sharing, legacy, parallel):
        part.install()
    for part in (refusals, compiling, libraries, torchscript, fast_path):
        part.install()
    _backend.add_kernel("lift_fresh", _note_new_tensor, "CPU")
    wrap(private.NEXT_BATCH, _note_batch)
    wrap("threading.Thread.start", _start_disguised)
    if torch.distributed.is_available():
        from typednn.testing._cuda import collectives

        collectives.install()


def _note_new_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """`from_numpy` and `torch.FloatTensor(data)` pass no `__torch_function__`, but end in this op."""
    note_origin(tensor)
    return tensor


def _note_batch(next_batch: Callable[[object], object], batches: object) -> object:
    batch = next_batch(batches)
    with private.without_torch_function():
        note_loaded(batch)
    return batch


def _start_disguised(start: Callable[[threading.Thread], None], thread: Any) -> None:
    run = thread.run

    def run_disguised() -> None:
        del thread.run
        disguise.as_program(run)

    thread.run = run_disguised
    start(thread)
