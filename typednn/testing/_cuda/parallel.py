"""Several GPUs in one process: the copies that `nn.DataParallel` is made of."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from typednn.testing._patching import replace


def _broadcast(tensor: Tensor, devices: Sequence[Any]) -> tuple[Tensor, ...]:
    return tuple(tensor.cuda(device) for device in devices)


def _broadcast_all(tensors: Sequence[Tensor], devices: Sequence[Any], buffer_size: int = 0) -> list[list[Tensor]]:
    return [[tensor.cuda(device) for tensor in tensors] for device in devices]


def _scatter(
    tensor: Tensor, devices: Sequence[Any], chunk_sizes: Any = None, dim: int = 0, streams: object = None
) -> tuple[Tensor, ...]:
    chunks = tensor.chunk(len(devices), dim) if chunk_sizes is None else torch.split(tensor, list(chunk_sizes), dim)
    return tuple(chunk.cuda(device) for chunk, device in zip(chunks, devices, strict=False))


def _gather(tensors: Sequence[Tensor], dim: int = 0, destination: Any = None) -> Tensor:
    device = "cuda" if destination is None else "cpu" if destination == -1 else destination
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def install() -> None:
    calls = {"broadcast": _broadcast, "broadcast_coalesced": _broadcast_all, "scatter": _scatter, "gather": _gather}
    for name, call in calls.items():
        replace(f"torch.nn.parallel.comm.{name}", call)
    replace("torch.cuda.nccl.is_available", lambda tensors: False)
