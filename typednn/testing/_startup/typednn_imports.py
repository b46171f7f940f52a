"""Acting once a module has been imported. Every child process loads this, so it imports next to nothing."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def once_imported(name: str, change: Callable[[], object]) -> None:
    """Changes a module that is slow to import, or may be absent, without importing it."""
    if name not in sys.modules:
        sys.meta_path.insert(0, _Watcher(name, change))
    elif is_loading(name):
        _once_loaded(sys.modules[name].__spec__, change)
    else:
        change()


def is_loading(name: str) -> bool:
    """Whether the module's own code is still running."""
    return bool(getattr(getattr(sys.modules[name], "__spec__", None), "_initializing", False))


def _once_loaded(spec: Any, change: Callable[[], object]) -> None:
    """importlib clears a flag on the spec when it has run the module. Nothing else tells of an import under way."""

    class Watched(type(spec)):  # type: ignore[misc]
        def __setattr__(self, name: str, value: object) -> None:
            super().__setattr__(name, value)
            if name == "_initializing" and not value and sys.modules.get(self.name) is not None:
                change()

    spec.__class__ = Watched


class _Watcher:
    def __init__(self, name: str, change: Callable[[], object]) -> None:
        self.name, self.change, self.is_searching = name, change, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        from importlib.util import find_spec

        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            _once_loaded(spec, self.change)
        return spec
