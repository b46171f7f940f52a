"""The table in which models that are written like Hugging Face's look up their activation by its name."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, surely, unknown

MODULES = ("transformers.activations",)

# The others have weights.
_PLAIN = ("gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "quick_gelu", "relu", "silu", "swish", "mish", "tanh")


def get_activation(name: Any) -> Any:
    if is_known(name) and surely(name, str):
        return torch.nn.GELU() if name in _PLAIN else unknown()
    return _of_each_element


def _of_each_element(x: Any) -> Any:
    return x.clone() if surely(x, torch.Tensor) else unknown()


class _Table:
    def __getitem__(self, name: Any) -> Any:
        return get_activation(name)

    def __contains__(self, name: Any) -> Any:
        return name in _PLAIN or unknown("bool")

    def __getattr__(self, name: str) -> Any:
        return unknown()


ACT2FN = _Table()
