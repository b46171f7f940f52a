"""`torch.distributed`. Whether a run has several processes is one of its inputs."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    forget,
    given,
    has_gpu,
    is_known,
    is_mentioned,
    is_placed,
    mismatch,
    surely,
    unknown,
)

MODULES = ("torch.distributed", "torch.distributed.distributed_c10d")

_state: dict[str, Any] = {"started": False, "backend": "nccl"}


def is_available() -> bool:
    return True


def init_process_group(backend: object = None, *others: object, **settings: object) -> None:
    _state.update(started=True, backend=unknown("str") if surely(backend, None) else backend)


def is_initialized() -> Any:
    return _state["started"] or given("several processes", "bool")


def get_backend(group: object = None) -> Any:
    if not _state["started"]:
        _state["backend"] = unknown("str")  # Code that asks is ready for more than one.
    return _state["backend"]


def get_rank(group: object = None) -> Any:
    return given("rank", "int")


def get_world_size(group: object = None) -> Any:
    return given("world size", "int")


def _is_misplaced(x: Any) -> bool:
    if not surely(x, torch.Tensor) or not is_known(x.is_cpu) or not x.is_cpu:
        return False
    # Where no back end was named, code that chose the CPU, or uses nothing else, has one in mind that takes it.
    return bool(_state["started"]) or (not is_placed(x) and has_gpu() and not is_mentioned('"gloo"'))


def _collective(name: str, group_position: int) -> Any:
    def call(*arguments: Any, group: object = None, **keywords: Any) -> Any:
        # A group of its own may have another back end.
        is_default = surely(group, None) and is_known(arguments) and len(arguments) <= group_position
        if is_default and is_known(_state["backend"]) and _state["backend"] == "nccl":
            for argument in (*arguments, *keywords.values()):
                for x in argument if surely(argument, list) else [argument]:
                    if _is_misplaced(x):
                        problem = name + " with the nccl back end wants tensors on a GPU but {} is on cpu"
                        mismatch("device", problem, x, fix="move it with .to(device)")
        return unknown()

    return call


all_reduce, broadcast, all_gather, all_gather_into_tensor, all_to_all, send, recv = (
    _collective(name, 2)
    for name in ("all_reduce", "broadcast", "all_gather", "all_gather_into_tensor", "all_to_all", "send", "recv")
)
reduce, gather, scatter, reduce_scatter, reduce_scatter_tensor = (
    _collective(name, 3) for name in ("reduce", "gather", "scatter", "reduce_scatter", "reduce_scatter_tensor")
)


def all_gather_object(objects: Any = None, *others: object, **keywords: object) -> None:
    """It fills a list with what other processes hold."""
    forget(objects, *others, *keywords.values())


broadcast_object_list = gather_object = scatter_object_list = recv_object_list = all_gather_object
