"""Quick tests, run on every call, for the wrong input that torch lets through.

A quick check says only whether a call deserves a full check. They read `_parameters` directly,
because `Module.__getattr__` alone would take longer than all the rest.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._diagnosis.known_layers import description_of
from typednn._rules.layers import Built
from typednn._rules.layers.layout import Layout

QuickCheck: TypeAlias = Callable[[dict[str, Any], tuple[Any, ...]], bool]

_MIXABLE = frozenset((torch.float32, torch.float16, torch.bfloat16))


def quick_check_for(layer_class: type) -> QuickCheck | None:
    description = description_of(layer_class)
    if description is None:
        return None
    blank = Built(description, {})
    if blank.layout is not None and description.unchecked in ("shape", "shape and dtype"):
        misshapen = _misshapen(blank.layout)
        return misshapen if description.unchecked == "shape" else _promotes("bias", misshapen)
    if description.unchecked:
        return _packed if description.takes_packed else _promotes("weight", _touches_meta)
    # A weight with a path is a member's, and is checked when that is called.
    return _touches_meta if description.parameters and not any("." in name for name in blank.parameters()) else None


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


def _misshapen(layout: Layout) -> QuickCheck:
    """Without a `weight`, torch has nothing to compare the input with."""
    setting, axis, (fewest, most) = layout.setting, layout.axis, layout.ranks

    def quick_check(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
        x, weights = inputs[0], state["_parameters"]
        if (weight := weights.get("weight")) is not None:
            return weight.is_meta is True or x.is_meta is True
        if not isinstance(x, torch.Tensor) or not fewest <= x.dim() <= most:
            return True
        return setting is not None and (x.shape[axis] != state[setting] or _touches_meta(state, inputs))

    return quick_check


def _promotes(name: str, rest: QuickCheck) -> QuickCheck:
    """Plain arithmetic takes any element type. Half precision is meant to mix with the weights."""

    def quick_check(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
        weight, dtype = state["_parameters"].get(name), inputs[0].dtype
        if weight is not None and dtype is not weight.dtype and not (dtype in _MIXABLE and weight.dtype in _MIXABLE):
            return True
        return rest(state, inputs)

    return quick_check


def _packed(state: dict[str, Any], inputs: tuple[Any, ...]) -> bool:
    """An LSTM does not look at the width of a packed sequence."""
    for value in inputs:
        if type(value) is PackedSequence and (value.data.is_meta or value.data.shape[-1] != state["input_size"]):
            return True
    return _touches_meta(state, inputs)
