"""Where the host would wait for the GPU: to read a value, to learn a size, or for a copy to end."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from typednn.testing._names import is_gpu
from typednn.testing._origins import calling_frame

_MESSAGE = "called a synchronizing CUDA operation"
_MODES = {"default": 0, "warn": 1, "error": 2}

_MASKS = (torch.bool, torch.uint8)
_READS = "reads a value"
_COPIES_VALUE = "copies a value to the GPU"
_SIZED = "the size of the result depends on values"
_ALWAYS = {
    **dict.fromkeys(("_local_scalar_dense", "equal", "_ctc_loss", "_linalg_eigh", "_linalg_svd"), _READS),
    **dict.fromkeys(("nonzero", "masked_select", "bincount", "_unique", "_unique2", "unique_dim"), _SIZED),
    **dict.fromkeys(("unique_consecutive", "unique_dim_consecutive", "nms", "_to_sparse"), _SIZED),
}

Reason = Callable[[Sequence[Any], dict[str, Any]], str | None]


class _Waits:
    debug_mode = 0
    listener: Callable[[str], None] | None = None


class _Unblocked(threading.local):
    is_on = False


waits, _unblocked = _Waits(), _Unblocked()


def set_debug_mode(debug_mode: int | str) -> None:
    if isinstance(debug_mode, str) and debug_mode not in _MODES:
        raise RuntimeError("invalid value of debug_mode, expected one of `default`, `warn`, `error`")
    if debug_mode not in (*_MODES, *_MODES.values()):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    waits.debug_mode = _MODES[debug_mode] if isinstance(debug_mode, str) else debug_mode


def are_watched() -> bool:
    return waits.listener is not None or waits.debug_mode > 0


def wait(reason: str) -> None:
    if waits.listener is not None:
        waits.listener(reason)
    if waits.debug_mode == _MODES["error"]:
        raise RuntimeError(_MESSAGE)
    if waits.debug_mode == _MODES["warn"]:
        frame = calling_frame() or sys._getframe()
        seen = frame.f_globals.setdefault("__warningregistry__", {})
        module = frame.f_globals.get("__name__", "<unknown>")
        warnings.warn_explicit(_MESSAGE, UserWarning, frame.f_code.co_filename, frame.f_lineno, module, seen)


def note_copy(source: torch.Tensor, target: torch.Tensor, non_blocking: bool) -> None:
    if not are_watched():
        return
    if source.is_cpu != target.is_cpu and source.numel() and not (non_blocking or _unblocked.is_on):
        wait("copies to the GPU without non_blocking=True" if source.is_cpu else "copies to the CPU")


def assign(assign: Callable[..., None], tensor: torch.Tensor, index: object, value: Any) -> None:
    """`Tensor.__setitem__`. For CUDA alone, torch makes a number a CPU tensor: that decides waits, and may overflow."""
    is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    if (is_narrow or are_watched()) and type(value) in (bool, int, float) and is_gpu(tensor.device):
        value = torch.full((), value, dtype=tensor.dtype, device="cpu")
    assign(tensor, index, value)


@contextlib.contextmanager
def not_blocking() -> Iterator[None]:
    """For the copy inside a `.to(non_blocking=True)`, which is not told of the option."""
    _unblocked.is_on = True
    try:
        yield
    finally:
        _unblocked.is_on = False


def reason_to_wait(name: str) -> Reason | None:
    """For an op that may wait, a function of its arguments that says why it does."""
    if name in _ALWAYS:
        return lambda args, kwargs: _ALWAYS[name]
    if name == "repeat_interleave":
        return lambda args, kwargs: _SIZED if kwargs.get("output_size") is None else None
    if name in ("masked_fill", "masked_fill_", "index_fill", "index_fill_"):
        return lambda args, kwargs: _READS if isinstance(args[-1], torch.Tensor) and not args[-1].is_cpu else None
    if name == "where":
        return lambda args, kwargs: _COPIES_VALUE if any(getattr(x, "is_cpu", False) for x in args) else None
    if name == "histc":
        return lambda args, kwargs: None if any(args[2:]) else _READS
    return _indexing if name in ("index", "index_put_", "_index_put_impl_") else None


def _indexing(args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
    indices = [index for index in args[1] if index is not None]
    masks = [index for index in indices if index.dtype in _MASKS]
    fills = len(args) > 2 and args[2].numel() == 1 and args[2].is_cpu and not (len(args) > 3 and args[3])
    if fills and len(masks) == len(indices) == 1 and not masks[0].is_cpu:
        return None  # torch makes a `masked_fill_` of it.
    if any(not mask.is_cpu for mask in masks):
        return "indexes with a mask"
    if any(index.is_cpu and index.dim() and index.dtype not in _MASKS for index in indices):
        return "copies indices to the GPU"
    return _COPIES_VALUE if len(args) > 2 and args[2].is_cpu else None
