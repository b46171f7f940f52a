"""The methods of a tensor that no rule can describe, as they reach beyond it."""

from typing import Any

import torch

from typednn._check.libraries.primitives import count_from, harmless_call, is_known, same_device, surely, unknown

MODULES = ("torch.Tensor",)

# Whether a backward pass has been made since the gradients were last dropped.
gradients = {"exist": False}
_hooks: list[object] = []
_MOST_HOOKS = 8


class TensorHint:
    """Ours: an annotation of tensors. Its `_example(is_trial)` gives one, for `tensors/hints.py` to read."""

    def __or__(self, other: object) -> Any:
        return self, other

    __ror__ = __or__


def backward(self: Any, gradient: Any = None, *others: object, **settings: object) -> None:
    if surely(gradient, torch.Tensor) and is_known(gradient.ndim) and gradient.ndim:
        same_device(self, gradient, ("the output", "the gradient"), "make the gradient where the output is")
    gradients["exist"] = True
    if not is_known(_hooks) or _hooks:
        harmless_call("torch.Tensor.backward", *_hooks)


def register_hook(self: Any, hook: object) -> Any:
    if is_known(_hooks) and len(_hooks) < _MOST_HOOKS:
        _hooks.append(hook)
    return harmless_call("torch.Tensor.register_hook", hook)


register_post_accumulate_grad_hook = register_hook


def new(self: Any, *given: Any, size: Any = None, device: object = None) -> Any:
    """It reads its arguments as `torch.Tensor` does. A device must be of the kind that the tensor is on."""
    if is_known(given) and len(given) == 1 and surely(given[0], torch.Size):
        size = given[0]
    return self.new_empty(torch.Tensor(*given).shape if surely(size, None) else size)


def to_sparse(self: Any, *others: object, **settings: object) -> Any:
    return self.clone()


to_sparse_coo = to_sparse_csr = coalesce = to_sparse


def to_dense(self: Any, dtype: object = None, **settings: object) -> Any:
    return self.clone() if surely(dtype, None) else unknown()


def get_device(self: Any) -> Any:
    if not is_known(self.is_cuda):
        return unknown("int")
    if not self.is_cuda:
        return -1
    return self.device.index if is_known(self.device.index) else count_from(0)
