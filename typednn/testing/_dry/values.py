"""Tensors without values.

Such a tensor is an ordinary one whose storage is address space that is never touched, so views, tied weights and
`data_ptr` work as ever. A note on the host's storage, its `Guess`, says what stands in for the values.
"""

import math
import mmap
import sys
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from typednn.testing._memory import HOST, storage_on_host
from typednn.testing._names import is_simulated

# An op is computed if no tensor in it has more elements than this.
SMALL = 1 << 18
# A model of thousands of small weights is large too. Once those fill their budget, only tiny tensors are computed.
_TINY, _BUDGET_FOR_SMALL = 1 << 14, 384 << 20
# Masks, positions and labels may be larger, while they all fit in the budget.
_LARGEST_FLOATS, _LARGEST_INTEGERS, _BUDGET = 1 << 20, 1 << 24, 256 << 20
LARGEST_HELD = _LARGEST_INTEGERS * torch.int64.itemsize
# Below this many bytes a mapping costs more than the memory.
_SMALLEST_MAPPING = 1 << 16
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class Guess(NamedTuple):
    # What every element reads as, or None if the storage holds its own stand-ins.
    fill: float | None
    # Nothing is assumed of the values, so where they decide a size it is the largest. A choice among experts is not
    # open, since the choices are spread on purpose, and nor is the answer of a check for NaN.
    is_open: bool


# The bytes of the values that are held, by whether their tensors are small.
_spent = {True: 0, False: 0}


def is_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def unknown(dtype: torch.dtype) -> Guess:
    """1 passes for a loss, a norm, a scale and a probability, and 0 for any index."""
    return Guess(1 if is_float(dtype) or dtype == torch.bool else 0, is_open=True)


def guess_of(tensor: Tensor) -> Guess | None:
    """For a tensor of the host."""
    guess: Guess | None = vars(tensor.untyped_storage()).get("guess")
    return guess


def guess_anywhere(tensor: Tensor) -> Guess | None:
    """For any tensor. Call it with torch functions off."""
    try:
        storage = tensor.untyped_storage()
    except (RuntimeError, ValueError):  # Sparse, lazy and vmap's tensors have no storage.
        return None
    if "allocation" in vars(storage) and is_simulated(tensor.device):
        storage = storage_on_host(storage)
    guess: Guess | None = vars(storage).get("guess")
    return guess


def mark(tensor: Tensor, guess: Guess | None) -> None:
    vars(tensor.untyped_storage())["guess"] = guess


def untouched(size: int) -> torch.UntypedStorage:
    """Zeros that cost no memory until they are written."""
    if size < _SMALLEST_MAPPING:
        return torch.zeros(size, dtype=torch.uint8, device=HOST).untyped_storage()
    try:
        space = mmap.mmap(-1, size) if sys.platform == "win32" else mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
    except (OSError, OverflowError):
        raise RuntimeError(f"DefaultCPUAllocator: no address space: you tried to allocate {size} bytes") from None
    return torch.frombuffer(space, dtype=torch.uint8).untyped_storage()


def bytes_spanned(shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype) -> int:
    if 0 in shape:
        return 0
    return (1 + sum((size - 1) * step for size, step in zip(shape, stride, strict=True))) * dtype.itemsize


def make(shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype, guess: Guess | None) -> Tensor:
    size = bytes_spanned(shape, stride, dtype)
    if size < _SMALLEST_MAPPING:
        tensor = torch.empty_strided(shape, stride, dtype=dtype, device=HOST)
        if guess is not None and guess.fill is not None:
            _fill(tensor, guess.fill)
    else:
        tensor = torch.empty(0, dtype=dtype, device=HOST).set_(untouched(size), 0, shape, stride)
    if size:
        mark(tensor, guess)
    return tensor


def make_contiguous(shape: Sequence[int], dtype: torch.dtype, guess: Guess | None) -> Tensor:
    return make(
        shape, [math.prod(max(size, 1) for size in shape[dim + 1 :]) for dim in range(len(shape))], dtype, guess
    )


def overwrite(tensor: Tensor, guess: Guess) -> None:
    """Notes that an op has written what it could not compute."""
    size, before = tensor.untyped_storage().nbytes(), guess_of(tensor)
    if not tensor.numel():
        return
    assert guess.fill is not None
    if is_whole(tensor):
        if size < _SMALLEST_MAPPING and before != guess:
            _fill(_alias(tensor), guess.fill)
        mark(tensor, guess)
    elif before is not None and before.fill is not None:
        mark(tensor, before if before == guess or before.is_open else unknown(tensor.dtype))
    elif size <= SMALL * tensor.element_size():
        # The rest stays true, such as the count that is kept beside a sum of losses.
        _fill(_alias(tensor), guess.fill)
        mark(tensor, Guess(None, guess.is_open))
    else:
        mark(tensor, unknown(tensor.dtype))


def is_whole(tensor: Tensor) -> bool:
    return tensor.numel() * tensor.element_size() >= tensor.untyped_storage().nbytes()


def write_stand_ins(tensor: Tensor) -> None:
    """Before something reads the memory. Past a point the zeros that are there have to do."""
    guess = guess_of(tensor)
    if guess is not None and guess.fill is not None and tensor.numel() <= _LARGEST_INTEGERS:
        _fill(_alias(tensor), guess.fill)


def _alias(tensor: Tensor) -> Tensor:
    """The same elements, unknown to autograd."""
    alias = torch.empty(0, dtype=tensor.dtype, device=HOST)
    return alias.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def _fill(tensor: Tensor, value: float) -> None:
    try:
        tensor.fill_(value)
    except RuntimeError:  # A packed type has no such kernel, and a narrow one may not hold the value.
        torch.empty(0, dtype=torch.uint8, device=HOST).set_(tensor.untyped_storage()).zero_()


def most_computed() -> int:
    return SMALL if _spent[True] < _BUDGET_FOR_SMALL else _TINY


def can_hold(shape: Sequence[int], dtype: torch.dtype) -> bool:
    """Whether there is room for the values of such a tensor."""
    count = math.prod(shape)
    if count <= (most_computed() if is_float(dtype) else SMALL):
        return True
    largest = _LARGEST_FLOATS if is_float(dtype) else _LARGEST_INTEGERS
    return SMALL < count <= largest and _spent[False] + count * dtype.itemsize <= _BUDGET


def charge(tensor: Tensor) -> None:
    """Counts a tensor that was computed against the budget, for as long as it lives."""
    if tensor.numel() > _TINY and "is_charged" not in vars(storage := tensor.untyped_storage()):
        vars(storage)["is_charged"] = True
        is_small = tensor.numel() <= SMALL
        _spend(is_small, tensor.nbytes)
        weakref.finalize(storage, _spend, is_small, -tensor.nbytes).atexit = False


def _spend(is_small: bool, size: int) -> None:
    _spent[is_small] += size
