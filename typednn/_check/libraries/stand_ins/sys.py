"""`sys`."""

from collections import namedtuple
from typing import Any

from typednn._check.configs.primitives import add_import_folder, callers_names
from typednn._check.configs.primitives import fspath as as_text
from typednn._check.libraries.primitives import given, is_known, many, script_arguments, unknown

# With no arguments given, a script that reads them may have any.
argv = [unknown("str"), *(script_arguments() or many(given("an argument", "str")))]

# That of the oldest Python that is supported, so that code for older ones is left alone.
_Version = namedtuple("_Version", "major minor micro releaselevel serial")
version_info = _Version(3, 11, 0, "final", 0)


def exit(status: object = None) -> None:
    raise SystemExit


class _ImportPath:
    """A folder of the project that is added here is searched after the usual ones."""

    def append(self, folder: object) -> None:
        add_import_folder(as_text(folder))

    def insert(self, index: object, folder: object) -> None:
        self.append(folder)

    def extend(self, folders: Any) -> None:
        for folder in folders:
            self.append(folder)

    def __contains__(self, folder: object) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return unknown()


path = _ImportPath()


class _OwnModule:
    def __init__(self, names: Any) -> None:
        self._names = names

    def __getattr__(self, name: str) -> Any:
        return self._names[name]

    def __setattr__(self, name: str, value: object) -> None:
        (self._names if "_names" in vars(self) else vars(self))[name] = value


class _Modules:
    """Only `sys.modules[__name__]` is known."""

    def __getitem__(self, name: object) -> Any:
        names = callers_names()
        return _OwnModule(names) if is_known(name) and name == names["__name__"] else unknown()

    def __contains__(self, name: object) -> Any:
        return given(f"{name} is imported", "bool") if is_known(name) else unknown("bool")

    def __getattr__(self, name: str) -> Any:
        return unknown()


modules = _Modules()
