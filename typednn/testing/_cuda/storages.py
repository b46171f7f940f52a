"""Storages pass for CUDA's too, so checkpoints are written and read exactly as on a GPU."""

from collections.abc import Callable
from typing import Any

import torch

from typednn.testing._cuda import disguise, gpus
from typednn.testing._memory import storage_on
from typednn.testing._names import as_shown, is_gpu
from typednn.testing._patching import replace, wrap

_true_device: Callable[[Any], torch.device] = torch.UntypedStorage.device.__get__


def install() -> None:
    # Ahead of the entries of Sim (19) and of CUDA (20).
    torch.serialization.register_package(18, _location, _restore)
    replace("torch.UntypedStorage.device", property(_device))
    for question in ("resizable", "is_shared"):
        wrap(f"torch.UntypedStorage.{question}", lambda ask, storage: is_gpu(_true_device(storage)) or ask(storage))
    wrap("torch.UntypedStorage.__new__", disguise.with_devices_behind)


def _device(storage: torch.UntypedStorage) -> torch.device:
    device = _true_device(storage)
    return as_shown(device) if is_gpu(device) and disguise.is_worn() else device


def _location(storage: Any) -> str | None:
    device = _true_device(storage)
    return str(as_shown(device)) if is_gpu(device) else None


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    index = torch.device(location).index or 0
    if index >= gpus.count():
        raise RuntimeError(
            f"Attempting to deserialize object on CUDA device {index} but torch.cuda.device_count() is "
            f"{gpus.count()}. Please use torch.load with map_location to map your storages to an existing device."
        )
    return storage_on(gpus.behind(location), storage)
