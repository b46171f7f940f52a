"""Which tensors are views of the same memory, as tied weights are."""

import operator
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch.nn.parameter import is_lazy

from typednn._torch_private import storage_address

K = TypeVar("K")


class Span(NamedTuple):
    """The elements `start:stop` of a block of memory."""

    block: Hashable
    start: int
    stop: int


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """The tensor's storage, if it is of a kind that has one."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        return None


def extent(views: Sequence[torch.Tensor]) -> tuple[int, int]:
    """The elements `start:stop` of their storage within which these views lie."""
    starts = [int(view.storage_offset()) for view in views]
    reaches = (sum((size - 1) * step for size, step in zip(view.shape, view.stride(), strict=True)) for view in views)
    return min(starts), max(map(operator.add, starts, reaches)) + 1


def span_of(tensor: torch.Tensor) -> Span:
    storage = None if is_lazy(tensor) or tensor.numel() == 0 else storage_of(tensor)
    if storage is None:
        return Span(id(tensor), 0, 1)
    return Span((storage_address(storage), tensor.dtype), *extent([tensor]))


def view_of(tensor: torch.Tensor) -> Hashable:
    """Equal for two tensors that hold the same elements in the same order."""
    span = span_of(tensor)
    return span if span.block == id(tensor) else (span, tensor.shape, tensor.stride())


def overlapping_groups(tensors: Mapping[K, torch.Tensor]) -> list[list[K]]:
    """The keys in groups, so that tensors in different groups share no memory. A group keeps the keys' order."""
    blocks: dict[Hashable, list[tuple[int, int, int]]] = defaultdict(list)
    keys = list(tensors)
    for index, key in enumerate(keys):
        block, start, stop = span_of(tensors[key])
        blocks[block].append((start, stop, index))
    groups: list[list[int]] = []
    for spans in blocks.values():
        reached = 0
        for start, stop, index in sorted(spans):
            if start >= reached:
                groups.append([])
            groups[-1].append(index)
            reached = max(reached, stop)
    return [[keys[index] for index in sorted(group)] for group in groups]


def stand_ins(tensors: Sequence[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
    """Zeros on the CPU that overlap one another as these views of one block do."""
    start, stop = extent(tensors)
    block = torch.zeros(stop - start, dtype=dtype, device="cpu")
    return [block.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset() - start) for tensor in tensors]


def is_covered(tensor: torch.Tensor, written: Sequence[torch.Tensor]) -> bool:
    """Whether writing some tensors of its group sets every element of `tensor`."""
    if not written or view_of(tensor) in map(view_of, written):
        return bool(written)
    mine, *theirs = stand_ins([tensor, *written], torch.bool)
    for marks in theirs:
        without_repeats(marks, marks).fill_(True)
    return bool(mine.all())


def repeated_axes(tensor: torch.Tensor) -> list[int]:
    """The axes along which an expanded tensor shows one element many times."""
    if is_lazy(tensor) or tensor.layout != torch.strided:
        return []
    return [axis for axis, stride in enumerate(tensor.stride()) if stride == 0 and tensor.shape[axis] > 1]


def without_repeats(value: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """`value`, cut to one element along the axes that `like` repeats, since torch will not write to those."""
    for axis in repeated_axes(like):
        value = value.narrow(axis, 0, 1)
    return value
