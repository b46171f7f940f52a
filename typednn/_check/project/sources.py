"""Reads and parses a project's files, and finds the ones that its imports name. Nothing is imported or run."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import decode_source
from os.path import isdir, isfile, lexists
from pathlib import Path
from typing import Final

from typednn._check.project.notebooks import code_cells, without_magics
from typednn._check.report.findings import Notice

MAX_CODE_BYTES: Final = 2_000_000
# Most of a notebook is its output.
MAX_NOTEBOOK_BYTES: Final = 100_000_000
_PROJECT_MARKS: Final = ("pyproject.toml", "setup.py", ".git")


@dataclass(frozen=True, eq=False)
class Source:
    """A parsed file. A package without `__init__.py` has its folder as `path`, and no text."""

    path: Path
    text: str
    tree: ast.Module
    # For a notebook, the first line and the number of each code cell.
    cells: tuple[tuple[int, int], ...] = ()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def before(self, line: int, column: int) -> str:
        """The text of a line up to a column that `ast` gave."""
        return self.lines[line - 1].encode()[:column].decode()

    @cached_property
    def folder(self) -> Path | None:
        """Where its submodules are, if it is a package."""
        return self.path.parent if self.path.name == "__init__.py" else self.path if isdir(self.path) else None


class Project:
    """The files of one check, each read at most once. All paths are absolute.

    Imports are also looked for in `roots`. `overlays` holds text that is not saved yet, and `shown` names the files
    whose values the report should hold.
    """

    def __init__(
        self, roots: Iterable[Path] = (), overlays: Mapping[Path, str] | None = None, shown: Collection[Path] = ()
    ) -> None:
        self.roots = tuple(roots)
        self.overlays = overlays or {}
        self.shown = shown
        self.sources: dict[Path, Source | None] = {}
        self.unreadable: list[Notice] = []
        self._imports: dict[tuple[str, Path, Path | None], Source | None] = {}

    def load(self, path: Path) -> Source | None:
        """The parsed file, or None, with the reason added to `unreadable`."""
        if path not in self.sources:
            try:
                self.sources[path] = self._read(path)
            except (OSError, SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
                self.sources[path] = None
                self.unreadable.append(Notice(path, getattr(error, "lineno", None) or 1, _reason(error)))
        return self.sources[path]

    def find(self, name: str, importer: Source, level: int = 0, script: Source | None = None) -> Source | None:
        """The project's module that `importer` means by `name` after `level` dots, in a run started from `script`."""
        parts = name.split(".") if name else []
        if level > len(importer.path.parents):
            return None
        if level:
            folder = importer.path.parents[level - 1]
            module = self._module(folder.parent, folder.name)
        else:
            key = (parts.pop(0), importer.path.parent, script.path.parent if script else None)
            if key not in self._imports:
                self._imports[key] = self._top_level(*key)
            module = self._imports[key]
        for part in parts:
            module = module and self.submodule(module, part)
        return module

    def submodule(self, package: Source, name: str) -> Source | None:
        return self._module(package.folder, name) if package.folder else None

    def _top_level(self, name: str, importer: Path, script: Path | None) -> Source | None:
        if name in sys.stdlib_module_names:
            return None
        # Python puts a script's folder first. One that is also a package is more often imported than run.
        first, last = ((), (script,)) if script and isfile(script / "__init__.py") else ((script,), ())
        folders = [folder for folder in (*first, *_folders_above(importer), *self.roots, *last) if folder]
        found = next(filter(None, (self._file(folder, name) for folder in folders)), None)
        found = found or next((folder / name for folder in folders if isdir(folder / name)), None)
        return self.load(found) if found else None

    def _module(self, folder: Path, name: str) -> Source | None:
        found = self._file(folder, name) or (folder / name if isdir(folder / name) else None)
        return self.load(found) if found else None

    def _file(self, folder: Path, name: str) -> Path | None:
        paths = (folder / name / "__init__.py", folder / f"{name}.py")
        return next((path for path in paths if path in self.sources or path in self.overlays or isfile(path)), None)

    def _read(self, path: Path) -> Source:
        if path in self.overlays:
            text = self.overlays[path]
        elif isdir(path):
            text = ""
        elif path.suffix == ".ipynb":
            return self._notebook(path)
        else:
            text = decode_source(_content(path, MAX_CODE_BYTES))
        return Source(path, text, parse(text))

    def _notebook(self, path: Path) -> Source:
        texts, cells, line = [], [], 1
        for number, cell in code_cells(_content(path, MAX_NOTEBOOK_BYTES)):
            cells.append((line, number))
            for text in (cell, without_magics(cell)):
                try:
                    parse(text)
                    break
                except SyntaxError as error:
                    notice = Notice(path, line + (error.lineno or 1) - 1, _reason(error))
            else:
                # Jupyter runs none of such a cell, and goes on with the next.
                self.unreadable.append(notice)
                text = "\n" * cell.count("\n")
            texts.append(text)
            line += text.count("\n")
        return Source(path, "".join(texts), parse("".join(texts)), tuple(cells))


@lru_cache(maxsize=256)
def parse(text: str) -> ast.Module:
    """The tree of `text`. It is shared between checks, so it must not be changed."""
    if len(text) > MAX_CODE_BYTES:
        raise ValueError(_too_large(MAX_CODE_BYTES))
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def project_folder(folder: Path) -> Path | None:
    """The nearest folder, from this one up, that is the top of a project."""
    return next((top for top in (folder, *folder.parents) if any(lexists(top / m) for m in _PROJECT_MARKS)), None)


def _folders_above(folder: Path) -> Iterator[Path]:
    """The folders that may be on `sys.path` for a file in this one, the likeliest first."""
    top = project_folder(folder)
    for above in (folder, *folder.parents):
        if not isfile(above / "__init__.py"):
            yield above
            if top is None or top.is_relative_to(above):
                break
    if top:
        yield from (top, top / "src")


def _content(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError(_too_large(limit))
    if not path.is_file():
        raise ValueError("not a regular file")
    return path.read_bytes()


def _too_large(limit: int) -> str:
    return f"larger than the limit of {limit // 1_000_000} MB"


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError | MemoryError):
        return "nested too deeply for Python's parser"
    if isinstance(error, SyntaxError):
        return f"syntax error: {error.msg}"
    return getattr(error, "strerror", None) or str(error)
