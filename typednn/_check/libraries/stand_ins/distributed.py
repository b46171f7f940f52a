"""`torch.distributed`. Whether a run has several processes is one of its inputs."""

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import given, setting, swap, unknown


def is_available() -> bool:
    return True


def init_process_group(backend: object = None, *others: object, **settings: object) -> None:
    swap("backend", unknown("str") if backend is None else backend)
    _state["started"] = True


def is_initialized() -> Any:
    return _state["started"] or given("several processes", "bool")


def get_backend(group: object = None) -> Any:
    if not _state["started"]:
        swap("backend", unknown("str"))  # Code that asks is ready for more than one.
    return setting("backend")


def get_rank(group: object = None) -> Any:
    return given("rank", "int")


def get_world_size(group: object = None) -> Any:
    return given("world size", "int")


_state = {"started": False}
