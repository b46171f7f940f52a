"""`torch.autograd`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import as_class, is_known, same_device, swap_no_grad, unknown
from typednn._check.libraries.stand_ins.contextlib import ContextDecorator

MODULES = ("torch.autograd", "torch.autograd.function", "torch.autograd.grad_mode", "torch.autograd.variable")

Variable = as_class("torch.Tensor", lambda data, *others, **settings: data)


class no_grad(ContextDecorator):
    def __new__(cls, mode: Any = None, **settings: object) -> Any:
        """Without brackets it is given the function to decorate."""
        return mode if is_known(mode) and callable(mode) else super().__new__(cls)

    def __init__(self, mode: object = None, **settings: object) -> None:
        pass

    def __enter__(self) -> None:
        self._before = swap_no_grad(True)

    def __exit__(self, *error: object) -> None:
        swap_no_grad(self._before)


enable_grad = inference_mode = set_grad_enabled = no_grad


class _Context:
    def __getattr__(self, name: str) -> Any:
        return unknown()


class Function:
    """Only its `forward` is followed."""

    @classmethod
    def apply(cls: Any, *arguments: object, **keywords: object) -> Any:
        context = () if hasattr(cls, "setup_context") else (_Context(),)
        with no_grad():
            return cls.forward(*context, *arguments, **keywords)


def grad(outputs: Any, inputs: Any, grad_outputs: Any = None, *others: object, **settings: object) -> Any:
    if is_known(grad_outputs) and grad_outputs is not None:
        for output, weight in zip(_listed(outputs), _listed(grad_outputs), strict=False):
            fix = "make grad_outputs with torch.ones_like(outputs)"
            same_device(output, weight, ("the output", "grad_outputs"), fix)
    if settings.get("allow_unused") or settings.get("is_grads_batched") or not is_known(inputs):
        return unknown()
    return tuple([torch.zeros_like(x) for x in _listed(inputs)])


def _listed(tensors: Any) -> Any:
    return [tensors] if not is_known(tensors) or isinstance(tensors, torch.Tensor) else list(tensors)
