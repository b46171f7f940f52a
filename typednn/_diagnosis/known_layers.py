"""Puts live layers and tensors into the terms of the rules."""

import torch

from typednn._rules.layers import Built, Layer, find_layer
from typednn._rules.sizes import UNKNOWN, as_size
from typednn._rules.values import ANY_SHAPE, CASTS, DTypeValue, Listed, TensorValue


def is_layer_code(module_name: object) -> bool:
    return str(module_name).startswith(("typednn._", "torch.nn.modules."))


def description_of(layer_class: type) -> Layer | None:
    """That of the nearest of our or torch's classes among the ancestors."""
    known = next(base for base in layer_class.__mro__ if is_layer_code(base.__module__))
    return find_layer(f"{known.__module__}.{known.__name__}")


def as_built(layer: torch.nn.Module, description: Layer, dtype: torch.dtype | None) -> Built:
    """Without its device, since the rules do not know every kind that torch has."""
    settings = {name: value_of(vars(layer).get(name, UNKNOWN), name) for name in description.settings}
    return Built(description, settings, dtype=None if dtype is None else _dtype_value(dtype))


def value_of(value: object, source: str) -> object:
    if isinstance(value, torch.Tensor):
        shape = ANY_SHAPE if value.is_nested else tuple(map(as_size, value.shape))
        return TensorValue(None, _dtype_value(value.dtype), shape, source)
    if isinstance(value, tuple | list):
        items = (value_of(item, f"{source}[{index}]") for index, item in enumerate(value))
        return Listed(items) if isinstance(value, list) else tuple(items)
    if isinstance(value, torch.dtype):
        return _dtype_value(value)
    return value if isinstance(value, int | float | str | None) else UNKNOWN


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _dtype_value(dtype: torch.dtype) -> DTypeValue | None:
    return next((known for known in CASTS if known.name == dtype_name(dtype)), None)
