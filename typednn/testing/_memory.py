"""A simulated tensor is a plain tensor whose storage is host memory under another device's name.

So a host tensor and a simulated one can be two views of the same bytes, and views, tied weights and
in-place updates need no bookkeeping.
"""

import functools
from typing import Any

import torch

from typednn import _torch_private as private
from typednn.testing import _host
from typednn.testing._allocator import Block, allocators
from typednn.testing._names import is_simulated

aten = torch.ops.aten

HOST = torch.device("cpu")
HOST_KERNEL = private.dispatch_key("CPU")
_VIEWS_KEPT = 4
_set_storage = private.kernel_for(aten.set_.source_Storage_storage_offset, HOST_KERNEL)


class _Allocation:
    """Keeps the host's memory alive, and counted, for as long as the storage that it hangs on."""

    block: Block | None = None

    def __init__(self, host: torch.UntypedStorage, device: torch.device) -> None:
        self.host, self.device, self.size, self.allocator = host, device, host.nbytes(), allocators[device]
        self.views: dict[object, torch.Tensor] = {}
        if self.size:
            self.block = self.allocator.allocate(self.size)

    def __del__(self) -> None:
        if self.block is not None:
            self.allocator.release(self.block)

    def clone(self) -> torch.UntypedStorage:
        with private.without_torch_function():
            copy = _host.call(aten.clone.default, _as_bytes(self.host))
            return storage_on(self.device, copy.untyped_storage())


def _as_bytes(host: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=HOST).set_(host)


def storage_on(device: torch.device, host: torch.UntypedStorage) -> torch.UntypedStorage:
    """The same bytes as a storage of `device`."""
    allocation = _Allocation(host, device)
    storage: torch.UntypedStorage = private.storage_at_address(host.data_ptr(), device, allocation.size)
    # torch's own `clone`, which `deepcopy` calls, needs an allocator that only C++ can supply.
    storage.__dict__.update(allocation=allocation, clone=allocation.clone)
    return storage


def host_ran_out(size: int, args: Any, kwargs: dict[str, Any]) -> torch.OutOfMemoryError:
    """The error for a kernel that the host has no memory for. Programs catch a GPU's, to try a smaller batch."""
    tensors = [leaf for leaf in private.tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    devices = [device for device in (kwargs.get("device"), *(t.device for t in tensors)) if device is not None]
    index = next((device.index or 0 for device in devices if is_simulated(device)), 0)
    error = allocators[torch.device("sim", index)].out_of_memory(size)
    error.add_note("It is this machine's memory that ran out. `typednn run --dry` needs none for large tensors.")
    return error


def resize_storage(storage: torch.UntypedStorage, size: int) -> None:
    """In place, so that every view follows. This is how FSDP frees a gathered weight, and brings it back."""
    device, old = vars(storage)["allocation"].device, storage_on_host(storage)
    if size == old.nbytes():
        return
    if size == 0:
        host = private.storage_at_address(0, HOST, 0)  # It cannot grow, so reading a freed tensor is an error.
    else:
        host = storage_on_host(torch.empty(size, dtype=torch.uint8, device=device).untyped_storage())
        if kept := min(size, old.nbytes()):
            _host.call(aten.copy_.default, _as_bytes(host)[:kept], _as_bytes(old)[:kept])
    _repoint(storage, device, host)


def share_storage(storage: torch.UntypedStorage) -> None:
    """Moves the bytes to where another process can reach them."""
    host = storage_on_host(storage)
    if not host.is_shared():
        host.share_memory_()
        if private.swap_storage_bytes is not None:
            _point_to(storage, vars(storage)["allocation"].device, host)


def _point_to(storage: torch.UntypedStorage, device: torch.device, host: torch.UntypedStorage) -> None:
    for size in (0, host.nbytes()):  # torch swaps only with an empty storage, or one of the same size.
        private.swap_storage_bytes(storage, private.storage_at_address(host.data_ptr(), device, size))


def _repoint(storage: torch.UntypedStorage, device: torch.device, host: torch.UntypedStorage) -> None:
    resized = storage_on(device, host)
    if private.swap_storage_bytes is None:
        # Kernels find the bytes through the allocation, so only Python has to be told the size.
        vars(storage).update(nbytes=host.nbytes, size=host.nbytes)
    else:
        _point_to(storage, device, host)
    vars(storage).update(vars(resized))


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


def kept_view_on_host(tensor: torch.Tensor) -> torch.Tensor:
    """`view_on_host` for an op that leaves its sizes alone. Making a view costs more than a small op does."""
    allocation: _Allocation | None = getattr(tensor.untyped_storage(), "allocation", None)
    if allocation is None or tensor.is_conj() or tensor.is_neg():
        return view_on_host(tensor)
    kind = tensor.dtype, torch.is_inference_mode_enabled()
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    if (host := allocation.views.get((kind, layout))) is None:
        if len(allocation.views) >= _VIEWS_KEPT:
            allocation.views.clear()
        host = allocation.views[kind, layout] = _blank(HOST, *kind).data.set_(allocation.host, *layout)
    return host


def new_result_on(device: torch.device, host: torch.Tensor) -> torch.Tensor:
    """`view_on` for what an op has just made, which then serves as the view that is kept."""
    if host.is_conj() or host.is_neg():
        return view_on(device, host)
    kind = host.dtype, torch.is_inference_mode_enabled()
    layout = host.storage_offset(), host.shape, host.stride()
    tensor, storage = _blank(device, *kind).data, storage_on(device, host.untyped_storage())
    _set_storage(tensor, storage, *layout)
    storage.__dict__["allocation"].views[kind, layout] = host
    return tensor


def point_at(tensor: torch.Tensor, host: torch.Tensor) -> None:
    """Makes a simulated tensor a view of `host`'s elements."""
    storage, wanted = tensor.untyped_storage(), host.untyped_storage()
    allocation = vars(storage).get("allocation")
    if allocation is None or allocation.host is not wanted:
        storage = storage_on(tensor.device, wanted)
    elif allocation.size != wanted.nbytes():
        if private.swap_storage_bytes is None:
            storage = storage_on(tensor.device, wanted)
        else:
            _repoint(storage, tensor.device, wanted)
    _set_storage(tensor, storage, host.storage_offset(), host.shape, host.stride())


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
    return mark_pinned(_host.call(aten.clone.default, tensor))


def mark_pinned(tensor: torch.Tensor) -> torch.Tensor:
    vars(tensor.untyped_storage())["pinned"] = True
    return tensor


def is_pinned(tensor: torch.Tensor, device: object = None) -> bool:
    return "pinned" in vars(tensor.untyped_storage())
