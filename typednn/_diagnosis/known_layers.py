"""Tells the layers whose needs are known, ours and torch's, from those that users write."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def is_layer_code(module_name: object) -> bool:
    return str(module_name).startswith(("typednn._", "torch.nn.modules."))


def entry_for(table: Mapping[str, T], layer_class: type) -> T | None:
    """The entry for the nearest of our or torch's classes among the ancestors.

    Tables go by name because the layers import `Module`, which imports this package.
    """
    for base in layer_class.__mro__:
        if base.__name__ in table and is_layer_code(base.__module__):
            return table[base.__name__]
    return None
