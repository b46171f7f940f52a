"""`pathlib`. A path of which any part is unknown is an unknown."""

from typing import Any

from typednn._check.configs.primitives import fspath, on_paths, worked_out
from typednn._check.libraries.primitives import harmless_call, is_known, really, unknown
from typednn._check.libraries.stand_ins import os
from typednn._check.libraries.stand_ins.open_files import opened


@really
def _worked_out(parts: list[str], member: str, *arguments: str) -> object:
    from pathlib import PurePosixPath

    found = getattr(PurePosixPath(*parts), member)
    if member == "parents":
        return [str(parent) for parent in found]
    found = found(*arguments) if callable(found) else found
    return str(found) if isinstance(found, PurePosixPath) else found


_joined = on_paths(lambda *parts: _worked_out(list(parts), "as_posix"))


def _part(member: str) -> Any:
    return property(lambda self: _worked_out([self._text], member))


def _changed(member: str) -> Any:
    return lambda self, other: Path(_worked_out([self._text], member, fspath(other)))


class Path:
    _changeable = ()
    _text: str

    def __new__(cls, *parts: object) -> Any:
        if not is_known(text := _joined(*parts)):
            return worked_out(parts[0], "Path") if len(parts) == 1 else harmless_call("pathlib.Path", text)
        path = object.__new__(cls)
        path._text = text
        return path

    def __init__(self, *parts: object) -> None:
        pass

    name, stem, suffix, suffixes, parts = (_part(name) for name in ("name", "stem", "suffix", "suffixes", "parts"))
    with_name, with_stem, with_suffix = _changed("with_name"), _changed("with_stem"), _changed("with_suffix")
    relative_to = _changed("relative_to")

    @property
    def parent(self) -> Any:
        return Path(_worked_out([self._text], "parent"))

    @property
    def parents(self) -> Any:
        return [Path(text) for text in _worked_out([self._text], "parents")]

    @classmethod
    def cwd(cls) -> Any:
        return Path(os.getcwd())

    @classmethod
    def home(cls) -> Any:
        return unknown()

    def __str__(self) -> str:
        return self._text

    __fspath__ = as_posix = __str__

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, Path) and self._text == str(other) if is_known(other) else unknown("bool")

    def joinpath(self, *others: object) -> Any:
        return Path(self._text, *others)

    __truediv__ = joinpath

    def __rtruediv__(self, other: object) -> Any:
        return Path(other, self._text)

    def resolve(self, strict: object = False) -> Any:
        return Path(os.abspath(self._text))

    absolute = resolve

    def expanduser(self) -> Any:
        return Path(os.expanduser(self._text))

    def is_absolute(self) -> Any:
        return os.isabs(self._text)

    def exists(self) -> Any:
        return os.exists(self._text)

    is_file = exists

    def is_dir(self) -> Any:
        return os.isdir(self._text)

    def open(self, mode: object = "r", *others: object, **settings: object) -> Any:
        return opened(self._text, mode)

    def read_text(self, *others: object, **settings: object) -> Any:
        return opened(self._text).read()

    read_bytes = read_text

    def write_text(self, *others: object, **settings: object) -> None:
        opened(self._text, "w")

    write_bytes = write_text

    def __getattr__(self, name: str) -> Any:
        return unknown()


PurePath = PosixPath = PurePosixPath = Path
