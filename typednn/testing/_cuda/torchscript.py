"""TorchScript's files, in which C++ writes and reads the device. They hold the CPU's tensors, and so open anywhere."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from typednn.testing._patching import wrap

_DEVICE_RECORD = "simulated_device"


def install() -> None:
    if hasattr(torch.jit, "save"):  # The newest torch has no TorchScript.
        wrap("torch.jit.save", _save)
        wrap("torch.jit.RecursiveScriptModule.save", _save)
        wrap("torch.jit.load", _load)


def _save(save: Callable[..., None], m: Any, f: object, _extra_files: dict[str, Any] | None = None) -> None:
    records = dict(_extra_files or {})
    weights = m.state_dict().values() if isinstance(m, torch.nn.Module) else ()
    if device := next((weight.device for weight in weights if weight.is_cuda), None):
        m, records[_DEVICE_RECORD] = copy.deepcopy(m).cpu(), str(device)
    save(m, f, _extra_files=records)


def _load(load: Callable[..., Any], f: object, map_location: Any = None, _extra_files: Any = None, **rest: Any) -> Any:
    records = {**(_extra_files or {}), _DEVICE_RECORD: b""}
    module = load(f, "cpu", records, **rest)
    saved_on = records.pop(_DEVICE_RECORD).decode()
    (_extra_files or {}).update(records)
    return module.to(map_location or saved_on or "cpu")
