"""Statically typed, device-generic neural network layers for PyTorch."""

import sys as _sys
import traceback as _traceback
import typing as _typing


def _loading_the_plugin() -> bool:
    """Whether Python is only passing through on its way to `typednn.mypy`, which must not pay for torch."""
    return any(
        frame.f_code.co_name == "_find_and_load" and frame.f_locals.get("name", "").startswith("typednn.mypy")
        for frame, _ in _traceback.walk_stack(_sys._getframe())
    )


if _typing.TYPE_CHECKING or not _loading_the_plugin():
    from typednn._api import *  # noqa: F403
    from typednn._api import __all__ as __all__
else:

    def __getattr__(name):
        import importlib

        # A private name is a submodule being looked for, and the plugin imports a few of those.
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("typednn._api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'typednn' has no attribute {name!r}")
