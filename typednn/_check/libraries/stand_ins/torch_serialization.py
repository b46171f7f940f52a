"""`torch.save` and `torch.load`. Of what this run has not saved, only a GPU that it is mapped to is known."""

import os
from typing import Any

import torch

from typednn._check.libraries.primitives import deep_copy, is_known, surely, unknown

MODULES = ("torch.serialization",)

_saved: dict[object, Any] = {}


def _key(f: Any) -> Any:
    return os.path.normpath(f) if surely(f, str) else f


def save(obj: object, f: object, *others: object, **settings: object) -> None:
    if not is_known(f):
        _saved.clear()
    _saved[_key(f)] = deep_copy(obj)


def load(f: object, map_location: Any = None, *others: object, **settings: object) -> Any:
    is_saved = (f := _key(f)) in _saved
    if is_known(is_saved) and is_saved:
        return _placed(deep_copy(_saved[f]), map_location)
    is_named = surely(map_location, (str, torch.device)) and is_known(map_location)
    # On the CPU its scalars would mix with any device, and they cannot be told from the rest.
    return unknown().to(map_location) if is_named and str(map_location).startswith("cuda") else unknown()


def _placed(value: Any, place: Any) -> Any:
    if surely(place, None) or not is_known(value):
        return value
    if isinstance(value, dict):
        return {key: _placed(item, place) for key, item in value.items()}
    movable = isinstance(value, (torch.Tensor, torch.nn.Module)) and surely(place, (str, torch.device))
    return value.to(place) if movable else unknown()
