"""torch's caching allocator for CUDA, without the memory: it keeps the same books, and runs out when the real one does.

A request is served from a block, the smallest free one that fits. Blocks are cut from segments, which are what the
driver hands out and what counts as reserved. A segment goes back only when it is wholly free and memory is short.
Small and large requests have separate pools. Streams, which have pools of their own on a GPU, share these.
"""

import bisect
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

import torch

from typednn._byte_sizes import format_bytes

MIB = 1 << 20
_UNIT = 512
_LARGEST_SMALL = MIB
_PAGE = 2 * MIB
# Large requests under half of this share a segment of this size.
_SHARED_SEGMENT = 20 * MIB
_TOTAL_IF_UNLIMITED = 80 << 30


class Count:
    __slots__ = ("current", "peak", "total")

    def __init__(self) -> None:
        self.current = self.peak = self.total = 0

    def add(self, amount: int) -> None:
        self.total += amount
        self.current += amount
        if self.current > self.peak:
            self.peak = self.current

    def figures(self) -> dict[str, int]:
        return {"current": self.current, "peak": self.peak, "allocated": self.total, "freed": self.total - self.current}


class _Counts:
    def __init__(self) -> None:
        self.blocks, self.allocated, self.requested = Count(), Count(), Count()
        self.segments, self.reserved = Count(), Count()


class _Pool(_Counts):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        self.is_small = is_small
        # By size, and then by address.
        self.free: list[tuple[int, int, Block]] = []

    def put(self, block: "Block") -> None:
        bisect.insort(self.free, (block.size, block.address, block))

    def take(self, block: "Block") -> None:
        del self.free[bisect.bisect_left(self.free, (block.size, block.address))]


class Block:
    """A piece of a segment. `requested` is 0 while it is free, and `record` is for the allocator's watcher."""

    __slots__ = ("address", "after", "before", "pool", "record", "requested", "size")

    def __init__(self, pool: _Pool, address: int, size: int) -> None:
        self.pool, self.address, self.size, self.requested = pool, address, size, 0
        self.before: Block | None = None
        self.after: Block | None = None
        self.record: Any = None

    @property
    def is_whole_segment(self) -> bool:
        return self.before is None and self.after is None


class Watcher(Protocol):
    def allocated(self, allocator: "Allocator", block: Block, is_workspace: bool) -> None: ...
    def freed(self, allocator: "Allocator", block: Block) -> None: ...
    def ran_out(self, allocator: "Allocator", size: int) -> None: ...


class Allocator(_Counts):
    """The memory of one device."""

    # For every device of the process.
    capacity: int | None = None
    watcher: Watcher | None = None

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index
        self.fraction: float | None = None
        self.retries = self.failures = 0
        self._small, self._large = _Pool(is_small=True), _Pool(is_small=False)
        self._next_address = 1 << 62
        self._lock = threading.RLock()
        # The collector can free a tensor in the middle of any line here, so freeing only leaves a note.
        self._released: deque[Block] = deque()
        self.release = self._released.append
        options = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF", "")
        self._is_expandable = bool(re.search(r"expandable_segments\s*:\s*True", options))

    @property
    def total(self) -> int:
        return self.capacity or _TOTAL_IF_UNLIMITED

    def allocate(self, requested: int, *, is_workspace: bool = False) -> Block:
        size = _round_up(requested, _UNIT)
        pool = self._small if size <= _LARGEST_SMALL else self._large
        with self._lock:
            while self._released:
                self._free(self._released.popleft())
            position = bisect.bisect_left(pool.free, (size,))
            block = pool.free.pop(position)[2] if position < len(pool.free) else self._reserve(pool, size)
            spare = block.size - size
            if spare > _LARGEST_SMALL or (spare and (pool.is_small or self._is_expandable)):
                _split(block, size)
            block.requested = requested
            for counts in (self, pool):
                counts.blocks.add(1)
                counts.allocated.add(block.size)
                counts.requested.add(requested)
            if self.watcher is not None:
                self.watcher.allocated(self, block, is_workspace)
        return block

    def settled(self) -> "Allocator":
        """Itself, with counts that are up to date."""
        with self._lock:
            while self._released:
                self._free(self._released.popleft())
        return self

    def _free(self, block: Block) -> None:
        pool = block.pool
        for counts in (self, pool):
            counts.blocks.current -= 1
            counts.allocated.current -= block.size
            counts.requested.current -= block.requested
        if self.watcher is not None:
            self.watcher.freed(self, block)
        block.requested = 0
        if block.after is not None and not block.after.requested:
            pool.take(block.after)
            _join(block, block.after)
        if (before := block.before) is not None and not before.requested:
            pool.take(before)
            _join(before, block)
            block = before
        pool.put(block)

    def _reserve(self, pool: _Pool, size: int) -> Block:
        if pool.is_small:
            needed = _PAGE
        elif size < _SHARED_SEGMENT // 2 or self._is_expandable:
            needed = _round_up(size, _SHARED_SEGMENT)
        else:
            needed = _round_up(size, _PAGE)
        if not self._has_room(needed):
            self.retries += 1
            self.empty_cache()
            if not self._has_room(needed):
                raise self.out_of_memory(needed)
        for counts in (self, pool):
            counts.segments.add(1)
            counts.reserved.add(needed)
        # The driver's addresses fall, so of two equal blocks the newer is used first.
        self._next_address -= needed
        return Block(pool, self._next_address, needed)

    def _has_room(self, size: int) -> bool:
        limit = self.capacity if self.fraction is None else self.fraction * self.total
        # An expandable segment gives back its free pages wherever they lie.
        taken = self.allocated if self._is_expandable else self.reserved
        return limit is None or taken.current + size <= limit

    def out_of_memory(self, size: int) -> torch.OutOfMemoryError:
        self.failures += 1
        if self.watcher is not None:
            self.watcher.ran_out(self, size)
        allocated, reserved = self.allocated.current, self.reserved.current
        allowed = "" if self.fraction is None else f"{format_bytes(int(self.fraction * self.total))} allowed; "
        return torch.OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {format_bytes(size)}. GPU {self.index} has a total capacity of "
            f"{format_bytes(self.total)} of which {format_bytes(max(0, self.total - reserved))} is free. {allowed}"
            f"Of the allocated memory {format_bytes(allocated)} is allocated by PyTorch, and "
            f"{format_bytes(reserved - allocated)} is reserved by PyTorch but unallocated."
        )

    def empty_cache(self) -> None:
        with self._lock:
            self.settled()
            for pool in (self._small, self._large):
                for block in [block for _, _, block in pool.free if block.is_whole_segment]:
                    pool.take(block)
                    for counts in (self, pool):
                        counts.segments.current -= 1
                        counts.reserved.current -= block.size

    def reset_peaks(self) -> None:
        for count in self.settled()._every_count():
            count.peak = count.current

    def reset_totals(self) -> None:
        self.retries = self.failures = 0
        for count in self.settled()._every_count():
            count.total = count.current

    def _every_count(self) -> Iterator[Count]:
        for counts in (self, self._small, self._large):
            yield from (counts.blocks, counts.allocated, counts.requested, counts.segments, counts.reserved)

    def statistics(self) -> dict[str, Any]:
        """What `torch.cuda.memory_stats_as_nested_dict` gives."""
        self.settled()
        found: dict[str, Any] = {}
        for name, pools, counts in (
            ("all", (self._small, self._large), self),
            ("small_pool", (self._small,), self._small),
            ("large_pool", (self._large,), self._large),
        ):
            # Only the present state of these is known.
            pieces, piece_bytes = Count(), Count()
            for size in [size for pool in pools for size, _, block in pool.free if not block.is_whole_segment]:
                pieces.add(1)
                piece_bytes.add(size)
            for key, count in {
                "allocation": counts.blocks,
                "active": counts.blocks,
                "segment": counts.segments,
                "inactive_split": pieces,
                "allocated_bytes": counts.allocated,
                "active_bytes": counts.allocated,
                "requested_bytes": counts.requested,
                "reserved_bytes": counts.reserved,
                "inactive_split_bytes": piece_bytes,
            }.items():
                found.setdefault(key, {})[name] = count.figures()
        return found | {
            "oversize_allocations": Count().figures(),
            "oversize_segments": Count().figures(),
            "reserved_bytes_by_private_pools": {},
            "max_split_size": -1,
            "num_alloc_retries": self.retries,
            "num_ooms": self.failures,
            "num_oom_rejections": 0,
            "num_sync_all_streams": 0,
            "num_device_alloc": self.segments.total,
            "num_device_free": self.segments.total - self.segments.current,
        }


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _split(block: Block, size: int) -> None:
    rest = Block(block.pool, block.address + size, block.size - size)
    rest.before, rest.after = block, block.after
    if block.after is not None:
        block.after.before = rest
    block.size, block.after = size, rest
    block.pool.put(rest)


def _join(block: Block, after: Block) -> None:
    block.size += after.size
    block.after = after.after
    if after.after is not None:
        after.after.before = block


class _Allocators(dict[torch.device, Allocator]):
    def __missing__(self, device: torch.device) -> Allocator:
        return self.setdefault(device, Allocator(max(device.index - 1, 0)))


# By the back end's own devices, of which the first GPU is `sim:1`.
allocators = _Allocators()
