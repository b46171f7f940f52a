"""torch's global modes: gradients, autocast and the defaults of factories."""

from typing import Any

import torch

from typednn._check.libraries.stand_ins._interpreter import is_known, setting, swap, unknown
from typednn._check.libraries.stand_ins.contexts import ContextDecorator


class no_grad(ContextDecorator):
    def __new__(cls, mode: Any = None, **settings: object) -> Any:
        """Without brackets it is given the function to decorate."""
        return mode if is_known(mode) and callable(mode) else super().__new__(cls)

    def __init__(self, mode: object = None, **settings: object) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


class autocast(ContextDecorator):
    def __init__(self, device_type: Any = "cuda", dtype: Any = None, enabled: Any = True, **settings: object) -> None:
        self._for_cuda = is_known(device_type) and device_type == "cuda"
        self._dtype, self._enabled = dtype, enabled

    def __enter__(self) -> None:
        state = setting("autocast")
        if not is_known(self._enabled) or (self._enabled and not self._for_cuda):
            state = unknown()
        elif self._enabled:
            state = torch.float16 if is_known(self._dtype) and self._dtype is None else self._dtype
        elif self._for_cuda:
            state = None
        self._outer = swap("autocast", state)

    def __exit__(self, *error: object) -> None:
        swap("autocast", self._outer)


def custom_fwd(fwd: Any = None, *, cast_inputs: object = None, **settings: object) -> Any:
    if cast_inputs is not None:
        return lambda function: unknown()
    return (lambda function: function) if fwd is None else fwd


def is_autocast_enabled(device_type: object = None) -> Any:
    return setting("autocast") is not None


class GradScaler:
    def __init__(self, *others: object, **settings: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def scale(self, outputs: Any) -> Any:
        return outputs

    def step(self, optimizer: Any, *arguments: object, **keywords: object) -> Any:
        return optimizer.step(*arguments, **keywords)


def set_default_device(device: object) -> None:
    swap("default_device", "cpu" if is_known(device) and device is None else device)


def set_default_dtype(d: object) -> None:
    swap("default_dtype", d)


def set_default_tensor_type(t: object) -> None:
    swap("default_device", unknown())
    swap("default_dtype", unknown())


def get_default_dtype() -> Any:
    return torch.empty(()).dtype


def get_default_device() -> Any:
    return torch.empty(()).device
