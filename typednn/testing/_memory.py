"""A simulated tensor is a plain tensor whose storage is host memory under another device's name.

So a host tensor and a simulated one can be two views of the same bytes, and views, tied weights and
in-place updates need no bookkeeping.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch

from typednn import _torch_private as private

aten = torch.ops.aten

HOST = torch.device("cpu")
HOST_KERNEL = private.dispatch_key("CPU")
_SET_STORAGE = aten.set_.source_Storage_storage_offset


@dataclass
class Usage:
    """Bytes of storage on one device."""

    current: int = 0
    peak: int = 0


usage: defaultdict[torch.device, Usage] = defaultdict(Usage)


class _Allocation:
    """Keeps the host's memory alive, and counted, for as long as the storage that it hangs on."""

    def __init__(self, host: torch.UntypedStorage, device: torch.device) -> None:
        self.host, self.device, self.size, self.usage = host, device, host.nbytes(), usage[device]
        self.usage.current += self.size
        self.usage.peak = max(self.usage.peak, self.usage.current)

    def __del__(self) -> None:
        self.usage.current -= self.size

    def clone(self) -> torch.UntypedStorage:
        return storage_on(self.device, self.host.clone())  # type: ignore[no-untyped-call]


def storage_on(device: torch.device, host: torch.UntypedStorage) -> torch.UntypedStorage:
    """The same bytes as a storage of `device`."""
    allocation = _Allocation(host, device)
    storage: torch.UntypedStorage = private.storage_at_address(host.data_ptr(), device, allocation.size)
    # torch's own `clone`, which `deepcopy` calls, needs an allocator that only C++ can supply.
    vars(storage).update(allocation=allocation, clone=allocation.clone)
    return storage


def storage_on_host(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    allocation = vars(storage).get("allocation")
    if allocation is not None:
        host: torch.UntypedStorage = allocation.host
    else:
        # torch made this one in C++, around the address of another.
        host = private.storage_at_address(storage.data_ptr(), HOST, storage.nbytes())
        vars(host)["owner"] = storage
    return host


def view_on(device: torch.device, host: torch.Tensor) -> torch.Tensor:
    """The same elements as a tensor on `device`."""
    tensor = _blank(device, host.dtype, torch.is_inference_mode_enabled()).data
    point_at(tensor, host)
    _copy_sign_bits(host, tensor)
    return tensor


def view_on_host(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements as a CPU tensor."""
    host = _blank(HOST, tensor.dtype, torch.is_inference_mode_enabled()).data
    host.set_(storage_on_host(tensor.untyped_storage()), tensor.storage_offset(), tensor.shape, tensor.stride())
    _copy_sign_bits(tensor, host)
    return host


def point_at(tensor: torch.Tensor, host: torch.Tensor) -> None:
    """Makes a simulated tensor a view of `host`'s elements."""
    storage, wanted = tensor.untyped_storage(), host.untyped_storage()
    allocation = vars(storage).get("allocation")
    if allocation is None or allocation.host is not wanted or allocation.size != wanted.nbytes():
        storage = storage_on(tensor.device, wanted)
    _SET_STORAGE.redispatch(HOST_KERNEL, tensor, storage, host.storage_offset(), host.shape, host.stride())


class _Hollow(torch.Tensor):
    """The one kind of tensor that Python can make on a device of any index."""

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


@functools.cache
def _blank(device: torch.device, dtype: torch.dtype, for_inference: bool) -> torch.Tensor:
    """An empty plain tensor to copy others from. A copy is an inference tensor if this one is."""
    hollow = private.make_wrapper_subclass(_Hollow, (0,), dtype=dtype, device=device)
    plain: torch.Tensor = aten.as_strided.default.redispatch(HOST_KERNEL, hollow, [0], [1])
    return plain


def _copy_sign_bits(source: torch.Tensor, target: torch.Tensor) -> None:
    if source.is_conj():
        private.set_conjugate_bit(target, True)
    if source.is_neg():
        private.set_negative_bit(target, True)


def pinned_copy(tensor: torch.Tensor, device: object = None) -> torch.Tensor:
    return mark_pinned(tensor.clone())


def mark_pinned(tensor: torch.Tensor) -> torch.Tensor:
    vars(tensor.untyped_storage())["pinned"] = True
    return tensor


def is_pinned(tensor: torch.Tensor, device: object = None) -> bool:
    return "pinned" in vars(tensor.untyped_storage())
