"""Quick tests, run on every call, for the wrong input that torch lets through.

A quick check says only whether a call deserves a full check. They read `_parameters` directly,
because `Module.__getattr__` alone would take longer than all the rest.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence

QuickCheck: TypeAlias = Callable[[dict[str, Any], tuple[Any, ...]], bool]

_MIXABLE = frozenset((torch.float32, torch.float16, torch.bfloat16))


def _touches_meta(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
    """Meta kernels compare neither devices nor, for the most part, element types."""
    for value in inputs:
        if getattr(value, "is_meta", False) is True:
            return True
    if (weight := state["_parameters"].get("weight")) is not None:
        return weight.is_meta is True
    for weight in state["_parameters"].values():
        if weight is not None:
            return weight.is_meta is True
    for weight in state["_buffers"].values():
        if weight is not None:
            return weight.is_meta is True
    # A parametrization keeps the weight in a child.
    return any(weight.is_meta for child in state["_modules"].values() for weight in child.parameters())


def _channels_unchecked(size: str) -> QuickCheck:
    """With no weights or statistics, torch has nothing to compare the channels with."""

    def quick_check(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
        if (weight := state["_parameters"].get("weight")) is not None:
            return weight.is_meta is True or inputs[0].is_meta is True
        if inputs[0].shape[1] != state[size]:
            return True
        return _touches_meta(state, inputs)

    return quick_check


def _promotes(name: str) -> QuickCheck:
    """Plain arithmetic takes any element type. Half precision is meant to mix with the weights."""

    def quick_check(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
        weight, dtype = state["_parameters"].get(name), inputs[0].dtype
        if weight is None:
            return _touches_meta(state, inputs)
        if dtype is not weight.dtype and not (dtype in _MIXABLE and weight.dtype in _MIXABLE):
            return True
        return weight.is_meta is True or inputs[0].is_meta is True

    return quick_check


def _recurrent(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
    """An LSTM does not look at the width of a packed sequence."""
    for value in inputs:
        if type(value) is PackedSequence and (value.data.is_meta or value.data.shape[-1] != state["input_size"]):
            return True
    return _touches_meta(state, inputs)


def _not_a_tensor(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
    """A NumPy array has many of a tensor's methods."""
    return not isinstance(inputs[0], torch.Tensor)


QUICK_CHECKS: dict[str, QuickCheck] = {
    **dict.fromkeys(("Linear", "Embedding", "_ConvNd", "LayerNorm", "PReLU", "MultiHeadAttention"), _touches_meta),
    "_BatchNorm": _channels_unchecked("num_features"),
    "GroupNorm": _channels_unchecked("num_channels"),
    "RNNBase": _recurrent,
    "RMSNorm": _promotes("weight"),
    "_Bias": _promotes("bias"),
    "Reshape": _not_a_tensor,
}
