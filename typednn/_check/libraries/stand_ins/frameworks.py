"""What the stand-ins of the training frameworks share."""

import contextlib
import dataclasses
from typing import Any

import torch

from typednn._check.libraries.primitives import (
    given,
    gpu_of_process,
    is_known,
    is_users,
    on_gpu,
    rebuilt,
    shallow_copy,
    surely,
    unknown,
)

MODULES = ()

_DEEPEST = 6
_MIXED = {
    **dict.fromkeys(("16", "16-mixed", "fp16"), torch.float16),
    **dict.fromkeys(("bf16", "bf16-mixed"), torch.bfloat16),
}
_FULL = ("None", "no", "32", "32-true")
_OF_PROCESS = {
    **dict.fromkeys(("global_rank", "local_rank", "process_index", "local_process_index"), "rank"),
    **dict.fromkeys(("world_size", "num_processes"), "world size"),
    **dict.fromkeys(("is_global_zero", "is_main_process", "is_local_main_process"), "the main process"),
}


def mapped(value: Any, change: Any, depth: int = 0) -> Any:
    """The same dicts, lists, tuples and dataclasses, with all else in them changed."""
    if depth > _DEEPEST:
        return unknown()
    if surely(value, dict):
        entries = {key: mapped(item, change, depth + 1) for key, item in value.items()}
        if type(value) is dict:
            return entries
        copy = shallow_copy(value)
        dict.update(copy, entries)
        return copy
    if surely(value, (tuple, list)):
        items = rebuilt(value, [mapped(item, change, depth + 1) for item in value])
        return tuple(items) if surely(value, tuple) and surely(items, list) else items
    if is_users(value) and dataclasses.is_dataclass(value) and not is_users(getattr(type(value), "to", None)):
        copy = shallow_copy(value)
        vars(copy).update(mapped(dict(vars(value)), change, depth + 1))
        return copy
    return change(value)


def moved(batch: Any, device: Any) -> Any:
    def move(value: Any) -> Any:
        if surely(value, (int, float, str, None)):
            return value
        if not is_known(value):
            return on_gpu() if is_known(device) and torch.device(device).type == "cuda" else unknown()
        if surely(value, torch.Tensor) or is_users(getattr(type(value), "to", None)):
            return value.to(device)
        return unknown()

    return mapped(batch, move)


def device_for(accelerator: Any, devices: Any) -> Any:
    """Where Lightning's settings put the work. Several GPUs have a process each."""
    if is_known(accelerator) and surely(accelerator, str) and accelerator == "cpu":
        return torch.device("cpu")
    if surely(devices, (list, tuple)) and is_known(devices) and devices and surely(devices[0], int):
        first = gpu_of_process(len(devices) > 1)
        return torch.device("cuda", devices[0]) if is_known(devices[0]) and devices[0] else first
    return gpu_of_process(surely(devices, int) and is_known(devices) and devices not in (0, 1))


def other_attribute(name: str) -> Any:
    """Of a framework's attributes that are not followed, some tell which process this is."""
    if not is_known(name) or name not in _OF_PROCESS:
        return unknown()
    return given(_OF_PROCESS[name], "bool" if name.startswith("is_") else "int")


def call_with_example(module: Any) -> Any:
    """As Lightning does for its summary."""
    example = moved(module.example_input_array, torch.device("cuda"))
    if surely(example, dict):
        return module.forward(**example)
    return module.forward(*example if surely(example, tuple) else [example])


class MovingLoader:
    def __init__(self, loader: Any, device: Any) -> None:
        self._loader, self._device = loader, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Any:
        return iter([moved(batch, self._device) for batch in self._loader])


class Precision:
    """A framework's setting. With one that converts the weights, or is unknown, no floating type is known."""

    def __init__(self, name: object, device: Any) -> None:
        text = str(name)
        self.is_full = is_known(text) and text in _FULL
        self._dtype = _MIXED.get(text) if is_known(text) else None
        self._converts = not self.is_full and self._dtype is None
        self._on_gpu = is_known(device) and device.type == "cuda"

    def context(self) -> Any:
        if self.is_full:
            return contextlib.nullcontext()
        return torch.autocast("cuda", self._dtype, enabled=True if self._on_gpu and self._dtype else unknown("bool"))

    def convert(self, module: Any) -> None:
        if self._converts:
            module.to(dtype=unknown("dtype"))

    def of_batch(self, batch: Any) -> Any:
        return mapped(batch, lambda x: _floats_to(x, unknown("dtype"))) if self._converts else batch

    def wrap(self, module: Any) -> None:
        """From now on the module runs in this precision, and gives float32."""
        if self.is_full:
            return
        self.convert(module)
        inner, given_as = module.forward, unknown("dtype") if self._converts else torch.float32

        def forward(*arguments: object, **keywords: object) -> Any:
            with self.context():
                result = inner(*self.of_batch(arguments), **self.of_batch(keywords))
            return mapped(result, lambda x: _floats_to(x, given_as))

        module.forward = forward


def _floats_to(x: Any, dtype: Any) -> Any:
    if not surely(x, torch.Tensor):
        return x
    is_floating = x.is_floating_point()
    if not is_known(is_floating):
        return x.to(dtype=unknown("dtype"))
    return x.to(dtype=dtype) if is_floating else x


class Attributes(dict[str, Any]):
    """A dict whose items are attributes too. One that it lacks is unknown."""

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __missing__(self, name: str) -> Any:
        return unknown()
