"""Autocast and the scaling of gradients."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, setting, surely, swap, unknown
from typednn._check.libraries.stand_ins.contextlib import ContextDecorator

MODULES = ("torch.amp.*",)

# What an autocast that names no element type takes: that of the one around it.
_inherited = {"dtype": torch.float16}


class autocast(ContextDecorator):
    def __init__(self, device_type: Any = "cuda", dtype: Any = None, enabled: Any = True, *_: Any, **__: Any) -> None:
        self._for_cuda = is_known(device_type) and device_type == "cuda"
        self._for_other = is_known(device_type) and not self._for_cuda
        self._dtype = _inherited["dtype"] if surely(dtype, None) else dtype
        self._enabled = enabled
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        state = setting("autocast")
        if not is_known(self._enabled) or (self._enabled and not self._for_cuda):
            state = unknown()
        elif self._enabled:
            state = self._dtype
        elif self._for_cuda:
            state = None
        elif not self._for_other and not surely(state, None):
            state = unknown()
        self._outer.append((swap("autocast", state), _inherited["dtype"]))
        if not self._for_other:
            _inherited["dtype"] = self._dtype

    def __exit__(self, *error: object) -> None:
        state, _inherited["dtype"] = self._outer.pop()
        swap("autocast", state)


def custom_fwd(fwd: Any = None, *, cast_inputs: object = None, **settings: object) -> Any:
    if cast_inputs is not None:
        return lambda function: lambda *arguments, **keywords: unknown()
    return (lambda function: function) if fwd is None else fwd


class GradScaler:
    def __init__(self, *others: object, **settings: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def scale(self, outputs: Any) -> Any:
        return outputs

    def step(self, optimizer: Any, *arguments: object, **keywords: object) -> Any:
        return optimizer.step(*arguments, **keywords)
