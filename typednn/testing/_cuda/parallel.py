"""Work on several GPUs: the copies that `nn.DataParallel` is made of, and collectives over gloo."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn import _torch_private as private
from typednn.testing._backend import add_kernel
from typednn.testing._kernels import find_op, run_on_host
from typednn.testing._limits import cannot_simulate
from typednn.testing._patching import replace, wrap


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


def _start_group(start: Callable[..., Any], backend: str | None = None, *args: Any, **options: Any) -> Any:
    if "nccl" in str(backend).lower():
        raise cannot_simulate("NCCL", "backend='gloo' can")
    _serve_collectives()
    return start(backend or "gloo", *args, **options | {"device_id": None})


@functools.cache
def _serve_collectives() -> None:
    for name in private.ops_with_kernel("PrivateUse1"):
        if name.startswith("c10d::"):
            # torch has a kernel of its own below this one, which looks for a process group on the device.
            add_kernel(name, functools.partial(_collective, find_op(name)), "AutogradPrivateUse1")


def _collective(op: private.OpOverload, *args: Any) -> Any:
    with torch.no_grad():
        return run_on_host(op, *args)


def install() -> None:
    calls = {"broadcast": _broadcast, "broadcast_coalesced": _broadcast_all, "scatter": _scatter, "gather": _gather}
    for name, call in calls.items():
        replace(f"torch.nn.parallel.comm.{name}", call)
    replace("torch.cuda.nccl.is_available", lambda tensors: False)
    if torch.distributed.is_available():
        wrap("torch.distributed.init_process_group", _start_group)
