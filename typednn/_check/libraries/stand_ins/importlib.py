"""`importlib`. A module is found as an `import` of it would be."""

import sys
from typing import Any

from typednn._check.configs.primitives import fspath, module_at, module_named
from typednn._check.libraries.primitives import is_known, really, surely, unknown

MODULES = ("importlib", "importlib.util")

resolve_name = really("importlib.util.resolve_name", "str")


def import_module(name: Any, package: Any = None) -> Any:
    if is_known(name) and name.startswith("."):
        name = resolve_name(name, package) if is_known(package) and package else unknown()
    return sys.modules[name] if is_known(name) and name == "__main__" else module_named(name)


def reload(module: Any) -> Any:
    return module


class _Spec:
    def __init__(self, name: object, origin: object) -> None:
        self.name, self.origin, self.loader = name, origin, unknown()


def spec_from_file_location(name: object, location: object = None, **settings: object) -> Any:
    return _Spec(name, fspath(location))


def module_from_spec(spec: Any) -> Any:
    return module_at(spec.origin) if surely(spec, _Spec) else unknown()
