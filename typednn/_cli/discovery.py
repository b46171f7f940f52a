"""Which files a check of some paths covers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from typednn._cli.settings import Refused, Settings

_SUFFIXES: Final = (".py", ".ipynb")
_SKIPPED_NAMES: Final = ("__pycache__", "node_modules", "site-packages")
_ENVIRONMENT_MARKS: Final = ("pyvenv.cfg", "conda-meta")


class Patterns:
    """Lines in the syntax of `.gitignore`, about what lies under `folder`."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec

        self.folder = folder
        self._spec = GitIgnoreSpec([])
        for line in lines:
            with suppress(ValueError):  # git passes over a line that is no pattern.
                self._spec += GitIgnoreSpec.from_lines([line])

    def verdict(self, path: Path) -> bool | None:
        """True to leave the path out, False to keep it, and None if no line is about it."""
        if not path.is_relative_to(self.folder) or path == self.folder:
            return None
        return self._spec.check_file(path.relative_to(self.folder).as_posix() + "/" * os.path.isdir(path)).include


def files_at(paths: Sequence[Path], settings: Settings) -> list[Path]:
    """The files named, and the code in the folders named. What is named is checked even if a pattern leaves it out."""
    files: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            raise Refused(f"no such file or folder: {str(path)!r}")
        if path.is_dir():
            own = [] if is_excluded(path, settings) else _excluding(settings)
            inherited = _inherited(path)
            files += _walk(path, own, [] if _left_out(path, inherited) else inherited)
        else:
            files.append(path)
    if not files:
        raise Refused(f"no Python file or notebook to check in {', '.join(repr(str(path)) for path in paths)}")
    return list(dict.fromkeys(files))


def is_excluded(path: Path, settings: Settings) -> bool:
    return _left_out(path, _excluding(settings))


def _excluding(settings: Settings) -> list[Patterns]:
    return [Patterns(settings.folder, settings.exclude)] if settings.exclude else []


def _walk(folder: Path, own: list[Patterns], gits: list[Patterns]) -> Iterator[Path]:
    try:
        gits = gits + _ignored_in(folder)
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise Refused(f"cannot read {error.filename!r}: {error.strerror}; add it to exclude") from error
    for path in paths:
        wanted = _may_hold_own_code(path) if os.path.isdir(path) else path.suffix in _SUFFIXES
        if wanted and not path.name.startswith(".") and not _left_out(path, gits + own):
            yield from _walk(path, own, gits) if os.path.isdir(path) else [path]


def _may_hold_own_code(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return not (is_environment or folder.name in _SKIPPED_NAMES or folder.is_symlink())


def _inherited(folder: Path) -> list[Patterns]:
    """What git ignores by the files above a folder, up to the top of its repository."""
    chain = [folder, *folder.parents]
    top = next((place for place, above in enumerate(chain) if os.path.exists(above / ".git")), 0)
    return [patterns for above in chain[top:0:-1] for patterns in _ignored_in(above)]


def _ignored_in(folder: Path) -> list[Patterns]:
    files = filter(os.path.isfile, (folder / ".git/info/exclude", folder / ".gitignore"))
    return [Patterns(folder, file.read_text("utf-8-sig", "surrogateescape").splitlines()) for file in files]


def _left_out(path: Path, patterns: Sequence[Patterns]) -> bool:
    """The last patterns that speak of the path decide."""
    return next((verdict for each in reversed(patterns) if (verdict := each.verdict(path)) is not None), False)
