"""A GPU's tensor that is sent to another process stays one tensor there, as with CUDA's IPC."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_tensor

from typednn import _torch_private as private
from typednn.testing._cuda import gpus
from typednn.testing._host import host
from typednn.testing._memory import share_storage, view_on, view_on_host


def install() -> None:
    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _reduce)


def _reduce(tensor: torch.Tensor) -> Any:
    is_sendable = tensor.is_leaf or not tensor.requires_grad
    if not (tensor.is_cuda and tensor.layout == torch.strided and is_sendable) or host.instead is not None:
        return reduce_tensor(tensor)  # type: ignore[no-untyped-call]
    device = tensor.device
    with private.without_torch_function():
        share_storage(tensor.untyped_storage())
        return _rebuild, (type(tensor), view_on_host(tensor), device, tensor.requires_grad)


def _rebuild(kind: type, on_host: torch.Tensor, device: torch.device, requires_grad: bool) -> torch.Tensor:
    with private.without_torch_function():
        tensor = view_on(gpus.behind(device), on_host)
    if kind is torch.nn.Parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
