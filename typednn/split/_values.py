"""Plain values as JSON, with their tensors set aside in a list."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from typednn._diagnosis.known_layers import dtype_name
from typednn.split._errors import PeerError
from typednn.split._wire import DTYPE_NAMES, DTYPES


def _not_plain(value: object) -> object:
    raise TypeError(
        f"a {type(value).__name__} cannot be sent: only numbers, strings, None, element types, tensors, "
        "and lists, tuples and dicts of them"
    )


def _unknown(value: object) -> Any:
    raise PeerError("refused a malformed message: it holds a value of an unknown kind")


def encode(value: Any, tensors: list[torch.Tensor], other: Callable[[Any], object] = _not_plain) -> object:
    """Appends the value's tensors to `tensors`. `other` encodes what is not plain, as a dict with keys of its own."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, tensors, other) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), tensors, other)}
    if isinstance(value, dict):
        return {"dict": encode([list(pair) for pair in value.items()], tensors, other)}
    if isinstance(value, torch.dtype) and value in DTYPE_NAMES:
        return {"dtype": DTYPE_NAMES[value]}
    return other(value)


def decode(value: Any, tensors: Sequence[torch.Tensor], other: Callable[[Any], Any] = _unknown) -> Any:
    if isinstance(value, list):
        return [decode(item, tensors, other) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    if "tuple" in value:
        return tuple(decode(value["tuple"], tensors, other))
    if "dict" in value:
        return dict(decode(value["dict"], tensors, other))
    return DTYPES[value["dtype"]] if "dtype" in value else other(value)


def shown(dtype: torch.dtype, shape: Sequence[int]) -> str:
    return f"{dtype_name(dtype)} of shape {tuple(shape)}"
