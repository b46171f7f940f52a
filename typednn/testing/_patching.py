"""Replacing names in torch and in other packages, by their dotted paths."""

import functools
import importlib.abc
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def replace(path: str, value: object) -> None:
    """Sets the name, and with it the one in the module that it was imported from."""
    parent, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(parent)
    old = getattr(owner, name, None)
    setattr(owner, name, value)
    home = getattr(old, "__module__", None) or ""
    if home.startswith(f"{parent}.") and not home.startswith("torch._C") and hasattr(sys.modules.get(home), name):
        setattr(sys.modules[home], name, value)


def wrap(path: str, wrapper: Callable[..., Any]) -> None:
    """Has calls go to `wrapper`, with what they went to before as its first argument."""
    parent, _, name = path.rpartition(".")
    original = getattr(pkgutil.resolve_name(parent), name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    replace(path, wrapped)


def once_imported(name: str, change: Callable[[], object]) -> None:
    """Changes a module that is slow to import, or may be absent, without importing it."""
    if name in sys.modules:
        change()
    else:
        sys.meta_path.insert(0, _AfterImport(name, change))


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, change: Callable[[], object]) -> None:
        self.name, self.change, self.is_searching = name, change, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            spec.loader.exec_module = functools.partial(self._run_and_change, spec.loader.exec_module)
        found: ModuleSpec | None = spec
        return found

    def _run_and_change(self, run: Callable[[ModuleType], None], module: ModuleType) -> None:
        run(module)
        self.change()
