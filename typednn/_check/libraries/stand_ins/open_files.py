"""The files that a program opens. Only those of settings and code are read, and not once it has written to them."""

from typing import Any

from typednn._check.configs.primitives import fspath, is_readable, parsed, text_of, without_comments, worked_out
from typednn._check.libraries.primitives import input_call, is_known, really, surely, unknown

MODULES = ()

_written: dict[str, bool] = {}
# The folders that the program has changed to, in order.
_folders: list[object] = []
_last_opened: list[str] = []
_joined = really("posixpath.join", "str")


class File:
    _changeable = ()

    def __init__(self, name: str) -> None:
        self.name = name
        _last_opened[:] = [name]

    def read(self, *size: object) -> Any:
        return unknown("str") if size else text_of(self.name)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return unknown()


def change_folder(path: object) -> None:
    _folders.append(fspath(path))


def from_here(name: Any) -> Any:
    if not _folders or not is_known(name) or not surely(name, str) or name.startswith("/"):
        return name
    return _joined(*_folders, name)


def is_as_saved(name: Any) -> Any:
    return is_readable(name) and name not in _written


def opened(file: object, mode: Any = "r", *others: object, **settings: object) -> Any:
    name = from_here(fspath(file))
    if is_as_saved(name):
        if is_known(mode) and mode in ("r", "rt", "rb"):
            return File(name)
        _written[name] = True
    return input_call("builtins.open", name, mode) if is_known(name) else worked_out(name, "open", mode)


def loaded(source: Any, form: Any) -> Any:
    """What an open file or a text holds."""
    if surely(source, File):
        return parsed(source.read(), form)
    if form == "json" and not is_known(source) and _last_opened:
        # Programs take the comments out of such a file line by line, which is not followed.
        if is_known(settings := without_comments(_last_opened.pop())):
            return settings
    return parsed(source, form)
