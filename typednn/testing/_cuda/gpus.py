"""How many GPUs the program has, which is the current one, and what stands behind each."""

import itertools
import operator
import os
import threading
from typing import Any

import torch

from typednn import _torch_private as private
from typednn.testing import _own_kernels
from typednn.testing._names import behind_gpu
from typednn.testing._patching import replace

_AT_START = "TYPEDNN_VISIBLE_AT_START"
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_UNSAID = "default"
MOST = 16


class _Current(threading.local):
    index = 0


class _Process:
    # The process that first used a GPU. As on CUDA, its GPUs are fixed from then on.
    started_in: int | None = None
    names: tuple[str, ...] = ()


_current, _process = _Current(), _Process()


def settle_machine() -> None:
    """Notes the GPUs that the first process sees, which are all that its children have."""
    os.environ.setdefault(_AT_START, os.environ.get(_VISIBLE, _UNSAID))


def visible() -> tuple[str, ...]:
    """The machine's names for the GPUs of this process."""
    if _process.names:
        return _process.names
    at_first = os.environ.get(_AT_START, _UNSAID)
    listed = os.environ.get(_VISIBLE, at_first)
    names = [name.strip() for name in listed.split(",")]
    names = list(itertools.takewhile(lambda name: name and not name.startswith("-"), names))
    # A list that is empty from the start is meant for a real GPU. One that the program empties is meant for these.
    if listed == _UNSAID or (not names and listed == at_first):
        # Libraries go distributed by themselves when they see several, so there are more only under a launcher.
        names = [str(index) for index in range(int(os.environ.get("LOCAL_WORLD_SIZE", "1")))]
    return tuple(names[:MOST])


def count() -> int:
    return len(visible())


def is_started() -> bool:
    return _process.started_in == os.getpid()


def start() -> None:
    if _process.started_in is None:
        if not count():
            raise RuntimeError("No CUDA GPUs are available")
        _process.names = visible()
        _own_kernels.indices.highest = count()
        _process.started_in = os.getpid()
        replace(private.IS_CUDA_STARTED, True)
    elif not is_started():
        raise RuntimeError(
            "Cannot re-initialize CUDA in forked subprocess. "
            "To use CUDA with multiprocessing, you must use the 'spawn' start method"
        )


def current() -> int:
    return _current.index


def exchange(device: Any) -> int:
    """Makes `device` the current one, unless it is -1, and gives the index of the one that was."""
    if isinstance(device, int) and device < 0:
        return -1
    previous, _current.index = _current.index, index_of(device)
    return previous


def index_of(device: Any = None) -> int:
    """The index of a GPU however it is spelled. It is an error if there is no such GPU."""
    if isinstance(device, str | torch.device):
        device = torch.device(device)
        if device.type != "cuda":
            raise ValueError(f"Expected a cuda device, but got: {device}")
        device = device.index
    index = _current.index if device is None else operator.index(getattr(device, "idx", device))
    if index < 0:
        raise RuntimeError("Device index must not be negative")
    if index >= count():
        listed = ",".join(map(str, range(index + 1)))
        raise torch.AcceleratorError(
            f"CUDA error: invalid device ordinal\nTo simulate cuda:{index} too, set CUDA_VISIBLE_DEVICES={listed}"
        )
    return index


def behind(device: Any) -> Any:
    """The device to give torch for one that the program named. Anything but a GPU is returned as it is."""
    if isinstance(device, str):
        is_gpu = device.startswith("cuda")
    else:
        is_gpu = device.type == "cuda" if isinstance(device, torch.device) else is_index(device)
    if not is_gpu:
        return device
    start()
    return behind_gpu(index_of(device))


def is_index(value: object) -> bool:
    return hasattr(type(value), "__index__") and not isinstance(value, bool | torch.Tensor)
