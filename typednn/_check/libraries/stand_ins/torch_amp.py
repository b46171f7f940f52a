"""Autocast and the scaling of gradients."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, mismatch, setting, surely, swap, unknown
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


def _is_half_on_gpu(x: Any) -> Any:
    is_on_gpu = surely(x, torch.Tensor) and is_known(x.is_cuda) and x.is_cuda
    return is_on_gpu and is_known(is_half := x.dtype == torch.float16) and is_half


class GradScaler:
    def __init__(self, *others: object, enabled: Any = True, **settings: object) -> None:
        # A flag that is given by position may turn it off.
        self._is_on = is_known(enabled) and enabled and all(surely(each, str) for each in others)

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def scale(self, outputs: Any) -> Any:
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        groups = optimizer.param_groups if surely(optimizer, torch.optim.Optimizer) else unknown()
        if self._is_on and is_known(groups):
            weights = groups[0]["params"] if groups else []
            # Some weights in float16 may be frozen, but not all of them.
            if is_known(weights) and weights and all(map(_is_half_on_gpu, weights)):
                problem = "GradScaler cannot unscale the gradients of weights that are float16"
                mismatch("dtype", problem, weights[0], fix="keep the weights in float32, and leave 16 bits to autocast")

    def step(self, optimizer: Any, *arguments: object, **keywords: object) -> Any:
        self.unscale_(optimizer)
        return optimizer.step(*arguments, **keywords)
