"""Keeps the private paths that released pickles name resolving, after the code behind them has moved."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# For each module that is gone: the names that pickles take from it, and the module that has each now.
_MOVED: dict[str, dict[str, str]] = {
    "_hints": {"Parameter": "_types.hints"},
    "_in_place": {"apply_to_stock_module": "_released_paths"},
    "_moving": {"ToDevice": "_api", "to_device": "_api"},
    "_on_device": {"OnDevice": "_api", "OnCpu": "_api", "OnCuda": "_api", "Deferred": "_types.on_device"},
    "_pinned": {"Pinned": "_api"},
    "_summary.dry_run": {"summary": "_api"},
}


def keep_resolving() -> None:
    for old, homes in _MOVED.items():
        stand_in = sys.modules[f"typednn.{old}"] = ModuleType(f"typednn.{old}")
        vars(stand_in)["__getattr__"] = partial(_find, homes)


def _find(homes: dict[str, str], name: str) -> object:
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"typednn.{homes[name]}"), name)


def apply_to_stock_module(module: Any, *args: Any, **kwargs: Any) -> Any:
    """A stock module pinned by 3394eea has nothing else of ours, so only the caller tells if it was asked itself."""
    moves = importlib.import_module("typednn._moves.in_place")
    apply = partial(moves.apply_to_stock_module, module, *args, **kwargs)
    return apply() if sys._getframe(1).f_code.co_name == "_apply" else moves.asking(module, apply)
