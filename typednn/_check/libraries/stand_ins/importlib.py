"""`importlib`. A module is found as an `import` of it would be."""

from typing import Any

from typednn._check.configs.primitives import fspath, module_at, module_named
from typednn._check.libraries.primitives import surely, unknown

MODULES = ("importlib", "importlib.util")

import_module = module_named


def reload(module: Any) -> Any:
    return module


class _Spec:
    def __init__(self, name: object, origin: object) -> None:
        self.name, self.origin, self.loader = name, origin, unknown()


def spec_from_file_location(name: object, location: object = None, **settings: object) -> Any:
    return _Spec(name, fspath(location))


def module_from_spec(spec: Any) -> Any:
    return module_at(spec.origin) if surely(spec, _Spec) else unknown()
