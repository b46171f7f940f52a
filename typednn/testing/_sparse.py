"""Sparse tensors in the COO layout, which are a pair of dense ones. The gradient of a sparse embedding is one."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from typednn._torch_private import OpOverload, dispatch_key
from typednn.testing import _memory
from typednn.testing._limits import refuse_layout
from typednn.testing._memory import HOST, aten

_HOST_KERNEL = dispatch_key("SparseCPU")
_ASSEMBLE = aten._sparse_coo_tensor_with_dims_and_tensors.default


class _Assembling(threading.local):
    """torch starts a sparse tensor from empty parts on the current device, and names no index for it."""

    index = 0


assembling = _Assembling()


def view_on_host(tensor: torch.Tensor) -> torch.Tensor:
    return _rebuilt(tensor, HOST, _memory.view_on_host)


def view_on(device: torch.device, host: torch.Tensor) -> torch.Tensor:
    if not host.is_sparse:
        refuse_layout(str(host.layout))
    return _rebuilt(host, device, functools.partial(_memory.view_on, device))


def point_at(tensor: torch.Tensor, host: torch.Tensor) -> None:
    aten.copy_sparse_to_sparse_.default.redispatch(_HOST_KERNEL, tensor, view_on(tensor.device, host))


def _rebuilt(tensor: Any, device: torch.device, view: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    indices, values = view(tensor._indices()), view(tensor._values())
    sizes = tensor.sparse_dim(), tensor.dense_dim(), tensor.shape
    options = {"dtype": tensor.dtype, "layout": torch.sparse_coo, "is_coalesced": tensor.is_coalesced()}
    return _assemble(*sizes, indices, values, device=device, **options)


def _assemble(*args: Any, device: torch.device, **options: Any) -> torch.Tensor:
    assembling.index = args[-1].device.index or 0
    try:
        tensor: torch.Tensor = _ASSEMBLE.redispatch(_HOST_KERNEL, *args, device=device, **options)
    finally:
        assembling.index = 0
    return tensor


def kernels() -> dict[OpOverload, Callable[..., Any]]:
    """The ops that only put the parts together or hand them out."""
    names = "_indices _values indices values sparse_dim dense_dim _nnz is_coalesced _coalesced_ copy_sparse_to_sparse_"
    parts = [getattr(aten, name).default for name in names.split()]
    return {_ASSEMBLE: _assemble, **{op: functools.partial(op.redispatch, _HOST_KERNEL) for op in parts}}
