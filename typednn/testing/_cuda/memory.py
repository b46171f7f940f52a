"""What `torch.cuda` and `torch.accelerator` say of memory. The rest of their functions are built on these."""

from typing import Any

from typednn import _torch_private as private
from typednn.testing._allocator import Allocator, allocators
from typednn.testing._cuda import gpus
from typednn.testing._names import behind_gpu
from typednn.testing._patching import replace


def allocator_of(device: Any = None) -> Allocator:
    return allocators[behind_gpu(gpus.index_of(device))].settled()


def _statistics(device: Any = None) -> dict[str, Any]:
    return allocator_of(device).statistics()


def _reset_peaks(device: Any = None) -> None:
    allocator_of(device).reset_peaks()


def _reset_totals(device: Any = None) -> None:
    allocator_of(device).reset_totals()


def _empty_cache() -> None:
    for allocator in list(allocators.values()):
        allocator.empty_cache()


def _free_and_total(device: Any = None) -> tuple[int, int]:
    allocator = allocator_of(device)
    return max(0, allocator.total - allocator.reserved.current), allocator.total


def _set_fraction(fraction: float, device: Any = None) -> None:
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    allocator_of(device).fraction = None if fraction == 1 else fraction


def _get_fraction(device: Any = None) -> float:
    fraction = allocator_of(device).fraction
    return 1.0 if fraction is None else fraction


def install() -> None:
    for name, value in {
        "memory_stats_as_nested_dict": _statistics,
        "reset_peak_memory_stats": _reset_peaks,
        "reset_accumulated_memory_stats": _reset_totals,
        "empty_cache": _empty_cache,
        "mem_get_info": _free_and_total,
        "set_per_process_memory_fraction": _set_fraction,
        "get_per_process_memory_fraction": _get_fraction,
        "device_memory_used": lambda device=None: allocator_of(device).reserved.current,
        "memory_snapshot": lambda *args, **options: [],
        "get_allocator_backend": lambda: "native",
    }.items():
        replace(f"torch.cuda.{name}", value)
    for name, value in {
        "isAllocatorInitialized": lambda: True,
        "getDeviceStats": _statistics,
        "resetPeakStats": _reset_peaks,
        "resetAccumulatedStats": _reset_totals,
        "emptyCache": _empty_cache,
        "getMemoryInfo": _free_and_total,
    }.items():
        replace(private.ACCELERATOR_CALL.format(name), value)
