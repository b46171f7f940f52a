"""Keeps the private paths that released pickles name resolving, after the code behind them has moved."""

import importlib
import sys
from functools import partial
from types import ModuleType

# For each module that is gone: the names that pickles take from it, and the module that has each now.
_MOVED: dict[str, dict[str, str]] = {
    "_hints": {"Parameter": "_types.hints"},
    "_in_place": {"apply_to_stock_module": "_moves.in_place"},
    "_moving": {"ToDevice": "_api", "to_device": "_api"},
    "_on_device": {"OnDevice": "_api", "OnCpu": "_api", "OnCuda": "_api", "Deferred": "_types.on_device"},
    "_pinned": {"Pinned": "_api"},
}


def keep_resolving() -> None:
    for old, homes in _MOVED.items():
        stand_in = sys.modules[f"typednn.{old}"] = ModuleType(f"typednn.{old}")
        vars(stand_in)["__getattr__"] = partial(_find, homes)


def _find(homes: dict[str, str], name: str) -> object:
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"typednn.{homes[name]}"), name)
