"""Statically typed, device-generic neural network layers for PyTorch."""

import sys as _sys
import typing as _typing

from typednn import _released_paths

_WITHOUT_TORCH = (
    "typednn.mypy",
    "typednn._rules",
    "typednn._check.",
    "typednn._cli",
    "typednn._running",
    "typednn._byte_sizes",
    "typednn.__main__",
    "typednn._pytest_plugin",
)


def _only_passing_through() -> bool:
    """Whether Python is on its way to a checker or a command, which must not pay for torch."""
    # importlib keeps the name of what it is after in `name`, and `python -m` in `mod_name`.
    frame = _sys._getframe().f_back
    while frame:
        if frame.f_code.co_name in ("_find_and_load", "_get_module_details"):
            if f"{frame.f_locals.get('name') or frame.f_locals.get('mod_name')}.".startswith(_WITHOUT_TORCH):
                return True
        frame = frame.f_back
    return False


_released_paths.keep_resolving()

if _typing.TYPE_CHECKING or not _only_passing_through():
    from typednn._api import *  # noqa: F403
    from typednn._api import __all__ as __all__
else:

    def __getattr__(name):
        import importlib

        # A private name is a submodule being looked for, and the checkers import a few of those.
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("typednn._api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'typednn' has no attribute {name!r}")
