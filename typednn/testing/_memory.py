"""Sim's memory: a Sim tensor is a plain tensor whose storage is host memory under another device's name.

So a host tensor and a Sim tensor can be two views of the same bytes, and views, tied weights and
in-place updates need no bookkeeping.
"""

from typing import Any

import torch

aten = torch.ops.aten

HOST_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def is_on_sim(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "sim"


def storage_on_sim(host: torch.UntypedStorage) -> torch.UntypedStorage:
    """The same bytes as a Sim storage."""
    storage = _relabelled(host, torch.device("sim", 0))
    # torch's own `clone`, which `deepcopy` calls, needs an allocator that only C++ can supply.
    vars(storage)["clone"] = lambda: storage_on_sim(host.clone())  # type: ignore[no-untyped-call]
    return storage


def view_on_sim(host: torch.Tensor) -> torch.Tensor:
    """The same elements as a Sim tensor."""
    if host.layout != torch.strided:
        raise NotImplementedError(f"Sim holds dense tensors only, not {host.layout}")
    tensor: torch.Tensor = torch._C._acc.create_empty_tensor((0,), host.dtype)
    point_at(tensor, host)
    _copy_sign_bits(host, tensor)
    return tensor


def view_on_host(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements as a CPU tensor."""
    host = torch.empty(0, dtype=tensor.dtype, device="cpu")
    # An empty tensor keeps storage of its own, which a kernel can grow when it is an `out=` argument.
    if tensor.numel():
        storage = _relabelled(tensor.untyped_storage(), torch.device("cpu"))
        _set_storage(host, storage, tensor)
    else:
        host.resize_(tensor.shape)
    _copy_sign_bits(tensor, host)
    return host


def point_at(tensor: torch.Tensor, host: torch.Tensor) -> None:
    """Makes a Sim tensor a view of `host`'s elements."""
    _set_storage(tensor, storage_on_sim(host.untyped_storage()), host)


def _relabelled(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    from_pointer: Any = torch._C._construct_storage_from_data_pointer
    alias: torch.UntypedStorage = from_pointer(storage.data_ptr(), device, storage.nbytes())
    vars(alias)["_owner"] = storage
    return alias


def _set_storage(tensor: torch.Tensor, storage: torch.UntypedStorage, like: torch.Tensor) -> None:
    aten.set_.source_Storage_storage_offset.redispatch(
        HOST_KERNEL, tensor, storage, like.storage_offset(), like.shape, like.stride()
    )


def _copy_sign_bits(source: torch.Tensor, target: torch.Tensor) -> None:
    torch._C._set_conj(target, source.is_conj())
    torch._C._set_neg(target, source.is_neg())
