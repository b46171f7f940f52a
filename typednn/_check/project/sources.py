"""Reads and parses a project's files, and finds the ones that its imports name. Nothing is imported or run."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeVar

from typednn._check.project.disk import MAX_CODE_BYTES, Disk, Reads, Topic, digest, too_large
from typednn._check.report.findings import Notice
from typednn._rules.patterns import pattern

T = TypeVar("T")
_PROJECT_MARKS: Final = ("pyproject.toml", "setup.py", ".git")
# Syntax trees take about 90 times the memory of their text.
_MOST_TEXT_KEPT: Final = 2_000_000
# Python or torch has imported these before a script's own imports, or would fail on a file that hid one.
_ALWAYS_STANDARD: Final = (
    "abc argparse array ast asyncio base64 bisect calendar codecs collections concurrent contextlib copy csv ctypes "
    "dataclasses datetime dis email enum fnmatch functools glob gzip hashlib heapq http importlib inspect io itertools "
    "json keyword locale logging math multiprocessing numbers operator os pathlib pickle platform pprint queue random "
    "re select shutil signal site socket stat string struct subprocess sys tarfile tempfile textwrap threading time "
    "timeit token tokenize traceback types typing unittest urllib uuid warnings weakref zipfile"
)
_ALL: Final = pattern(r"""^__all__ = \[([\w\s,"']*)\]$""", re.MULTILINE)
_NEWER_SYNTAX: Final = pattern(r"""\b(def|class) +\w+\[|^\s*type +\w+.*=|\b[ft]["']|^\s*except [\w.]+, [A-Z]""")


class Source:
    """A parsed file. A package without `__init__.py` has its folder as `path`, and no text.

    For a notebook, `cells` has the first line and the number of each code cell.
    """

    def __init__(
        self, path: Path, text: str, tree: ast.Module, cells: tuple[tuple[int, int], ...] = (), is_folder: bool = False
    ) -> None:
        self.path = path
        self.text = text
        self.tree = tree
        self.cells = cells
        # Where its submodules are, if it is a package.
        self.folder = path if is_folder else path.parent if path.name == "__init__.py" else None

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def holds_tests(self) -> bool:
        """Whether pytest would collect it, or read its fixtures."""
        return self.path.name.startswith("test_") or self.path.name.endswith(("_test.py", "conftest.py"))

    def before(self, line: int, column: int) -> str:
        """The text of a line up to a column that `ast` gave."""
        return self.lines[line - 1].encode()[:column].decode()


class Stale(BaseException):
    """The files have changed since the check began. Nothing that guards against faults may catch this."""


class _Parsed(NamedTuple):
    digest: str
    source: Source | None
    faults: list[Notice]


class Project:
    """The files of one check. All paths are absolute.

    Imports are also looked for in `roots`. `overlays` holds text that is not saved yet, and `shown` names the files
    whose values the report should hold. Every look at the disk goes through here, and is recorded in `reads`.
    """

    def __init__(
        self,
        roots: Iterable[Path] = (),
        overlays: Mapping[Path, str] | None = None,
        shown: Collection[Path] = (),
        installed: Iterable[Path] = (),
    ) -> None:
        self.roots = tuple(roots)
        # The environment's folders of packages. `find` does not look there.
        self.installed = tuple(installed)
        self.disk = Disk(overlays)
        self.shown = shown
        self.sources: dict[Path, Source | None] = {}
        self.unreadable: list[Notice] = []
        self.reads: Reads = {}
        self._parsed: dict[Path, _Parsed] = {}
        # For what the tasks of a check may share, such as imported modules. It goes when the project does.
        self.shared: dict[object, object] = {}
        self._results: dict[object, tuple[Any, Reads]] = {}
        self._contents: dict[Path, Reads] = {}
        self._found: dict[tuple[str, Source, int, Source | None], tuple[Source | None, Reads]] = {}
        self._offers: dict[tuple[Path, str, str], tuple[bool, Reads]] = {}
        self._submodules: dict[tuple[object, ...], tuple[Source | None, Reads]] = {}
        self._imports: dict[tuple[str, Path, Path | None], tuple[Source | None, Reads]] = {}
        # All the folders of a package without `__init__.py`, by the first of them.
        self._portions: dict[Path, list[Path]] = {}

    def afresh(self, roots: Iterable[Path] | None = None, disk: Disk | None = None) -> Project:
        """A project that has read nothing yet, and need not parse again what this one has parsed."""
        other = Project(self.roots if roots is None else roots, shown=self.shown, installed=self.installed)
        other.disk, other._parsed = disk or self.disk, self._parsed
        kept = 0
        for path, (_, source, _) in reversed(list(self._parsed.items())):
            kept += len(source.text) if source else 0
            if kept > _MOST_TEXT_KEPT:
                del self._parsed[path]
        return other

    @contextmanager
    def recording(self) -> Iterator[Reads]:
        """Gives what is read meanwhile. A recording round this one gets it too."""
        outer, self.reads = self.reads, {}
        try:
            yield self.reads
        finally:
            outer.update(self.reads)
            self.reads = outer

    def shared_result(self, key: object, work: Callable[[], T]) -> T:
        """Worked out once for all scripts of a check, each of which then depends on what that read."""
        if key not in self._results:
            with self.recording() as reads:
                result = work()
            self._results[key] = result, reads
        kept: tuple[T, Reads] = self._results[key]
        self.replay(kept[1])
        return kept[0]

    def replay(self, reads: Reads) -> None:
        """For work that is used again in place of being done again."""
        self.reads.update(reads)

    def stop_if_stale(self) -> None:
        if self.disk.is_stale:
            raise Stale

    def is_installed(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.installed))

    def is_file(self, path: Path) -> bool:
        return self._ask("kind", path) == "file"

    def is_dir(self, path: Path) -> bool:
        return self._ask("kind", path) == "folder"

    def real_path(self, path: Path) -> Path:
        """Without links and `..`. A relative path starts from the folder in which the check was started."""
        return Path(self._ask("real", path))

    def names_in(self, folder: Path) -> list[str]:
        """In order, without the hidden ones."""
        names = self.disk.names(str(folder))
        self.reads.setdefault(f"names {folder}", digest("/".join(names)))
        return names

    def read_text(self, path: Path) -> str | None:
        """The text of a file such as a configuration, or None if it is missing, too large or not UTF-8."""
        content, answer = self.disk.content(str(path))
        self.reads.setdefault(f"content {path}", answer)
        if isinstance(content, bytes):
            with suppress(UnicodeDecodeError):
                return content.decode("utf-8-sig")
        return content if isinstance(content, str) else None

    def top(self, source: Source) -> Path:
        """The top of the project that holds a file, or else the file's own folder."""
        return self.top_above(source.path.parent) or source.path.parent

    def load(self, path: Path) -> Source | None:
        """The parsed file, or None, with the reason added to `unreadable`."""
        if path not in self.sources:
            if self.disk.answer(f"kind {path}") == "folder":
                self.sources[path] = Source(path, "", ast.Module([], []), is_folder=True)
                self._contents[path] = {f"kind {path}": "folder"}
            else:
                parsed = self._parsed.pop(path, None)
                if not parsed or parsed.digest != self.disk.answer(f"content {path}"):
                    parsed = _parsed(path, *self.disk.content(str(path)))
                self._parsed[path] = parsed
                self.sources[path] = parsed.source
                self._contents[path] = {f"content {path}": parsed.digest}
                self.unreadable += parsed.faults
        self.replay(self._contents[path])
        return self.sources[path]

    def find(self, name: str, importer: Source, level: int = 0, script: Source | None = None) -> Source | None:
        """The project's module that `importer` means by `name` after `level` dots, in a run started from `script`."""
        if (asked := (name, importer, level, script)) not in self._found:
            with self.recording() as reads:
                self._found[asked] = self._find(*asked), reads
        module, reads = self._found[asked]
        self.replay(reads)
        return module

    def _find(self, name: str, importer: Source, level: int, script: Source | None) -> Source | None:
        parts = name.split(".") if name else []
        if level > len(importer.path.parents):
            return None
        if level:
            folder = importer.path.parents[level - 1]
            module = self._module([folder.parent], folder.name)
        else:
            key = (parts.pop(0), importer.path.parent, script.path.parent if script else None)
            if key not in self._imports:
                with self.recording() as reads:
                    self._imports[key] = self._top_level(*key), reads
            module, reads = self._imports[key]
            self.replay(reads)
        for part in parts:
            module = module and self.submodule(module, part)
        return module

    def find_in(self, folders: list[Path], name: str) -> Source | None:
        """The module of that dotted name below one of the folders."""
        top, *parts = name.split(".")
        module = None if top in sys.stdlib_module_names else self._module(folders, top)
        for part in parts:
            module = module and self.submodule(module, part)
        return module

    def submodule(self, package: Source, name: str) -> Source | None:
        if package.folder is None:
            return None
        key = (name, package, *self._portions.get(package.path, ()))
        if key not in self._submodules:
            with self.recording() as reads:
                self._submodules[key] = self._module(self._portions.get(package.path, [package.folder]), name), reads
        module, reads = self._submodules[key]
        self.replay(reads)
        return module

    def may_offer(self, folder: Path, module: str, name: str) -> bool:
        """Whether `from .module import *` may bind the name, as far as text tells. Nothing is parsed."""
        if (asked := (folder, module, name)) not in self._offers:
            # A circle of such imports ends here.
            self._offers[asked] = True, {}
            with self.recording() as reads:
                self._offers[asked] = self._may_offer(*asked), reads
        answer, reads = self._offers[asked]
        self.replay(reads)
        return answer

    def _may_offer(self, folder: Path, module: str, name: str) -> bool:
        *above, last = module.split(".")
        file = self._file(folder.joinpath(*above), last)
        if file is None or (text := self.read_text(file)) is None:
            return True
        if text.count("__all__") == 1 and (listed := _ALL.search(text)):
            return name in listed[1]
        if name in text or "exec(" in text:
            return True
        if "globals()[" in text or "globals().update" in text:
            return True
        if file.name == "__init__.py" and (self._file(file.parent, name) or self.is_dir(file.parent / name)):
            return True
        stars = re.findall(r"from \.(\w[\w.]*) import \*", text) if "import *" in text else []
        return text.count("import *") > len(stars) or any(self.may_offer(file.parent, star, name) for star in stars)

    def _ask(self, topic: Topic, path: Path) -> str:
        question = f"{topic} {path}"
        answer = self.reads[question] = self.disk.answer(question)
        return answer

    def _top_level(self, name: str, importer: Path, script: Path | None) -> Source | None:
        # Python puts a script's folder first. One that is also a package is more often imported than run.
        is_package = script is not None and self.is_file(script / "__init__.py")
        if name in sys.stdlib_module_names:
            if name in _ALWAYS_STANDARD.split() or name in sys.builtin_module_names or not script or is_package:
                return None
            return self.load(file) if (file := self._file(script, name)) else None
        first, last = (None, script) if is_package else (script, None)
        folders = [folder for folder in (first, *self._folders_above(importer), *self.roots, last) if folder]
        if script and importer != script and importer.name == name:
            # From `utils/a.py`, `utils` is that folder and not `utils/utils.py`.
            folders = [folder for folder in folders if folder != importer]
        return self._module(list(dict.fromkeys(folders)), name)

    def _module(self, folders: list[Path], name: str) -> Source | None:
        for folder in folders:
            if file := self._file(folder, name):
                return self.load(file)
        portions = [folder / name for folder in folders if self.is_dir(folder / name)]
        if len(portions) > 1:
            self._portions[portions[0]] = portions
        return self.load(portions[0]) if portions else None

    def _file(self, folder: Path, name: str) -> Path | None:
        if self.is_dir(folder / name) and self.is_file(package := folder / name / "__init__.py"):
            return package
        return module if self.is_file(module := folder / f"{name}.py") else None

    def top_above(self, folder: Path) -> Path | None:
        tops = (folder, *folder.parents)
        return next((top for top in tops if any(self._ask("kind", top / mark) for mark in _PROJECT_MARKS)), None)

    def _folders_above(self, folder: Path) -> Iterator[Path]:
        """The folders that may be on `sys.path` for a file in this one, the likeliest first."""
        top = self.top_above(folder)
        for above in (folder, *folder.parents):
            if not self.is_file(above / "__init__.py"):
                yield above
                if top is None or top.is_relative_to(above):
                    break
        if top:
            yield from (top, top / "src")


def syntax_tree(text: str) -> ast.Module:
    if len(text) > MAX_CODE_BYTES:
        raise ValueError(too_large(MAX_CODE_BYTES))
    # How deep a tree may be depends on this limit, so it is raised before the first is made.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 6_000))
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _parsed(path: Path, content: str | bytes | OSError, content_digest: str) -> _Parsed:
    faults: list[Notice] = []
    try:
        if isinstance(content, OSError):
            raise content
        if path.suffix.lower() == ".ipynb":
            source = _notebook(path, content if isinstance(content, str) else content.decode("utf-8-sig"), faults)
        else:
            source = _module(path, content if isinstance(content, str) else decode_source(content))
    except (OSError, SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
        return _Parsed(content_digest, None, [Notice(path, getattr(error, "lineno", None) or 1, _reason(error))])
    return _Parsed(content_digest, source, faults)


def _module(path: Path, text: str) -> Source:
    try:
        return Source(path, text, syntax_tree(text))
    except SyntaxError as error:
        # A notebook that was exported, or is kept as a script, still has its shell commands.
        if not (error.text or "").lstrip().startswith(("!", "%")):
            raise
    from typednn._check.project.notebooks import without_magics

    text = without_magics(text, syntax_tree)
    return Source(path, text, syntax_tree(text))


def _notebook(path: Path, notebook: str, faults: list[Notice]) -> Source:
    from typednn._check.project.notebooks import as_python, code_cells

    texts, cells, line = [], [], 1
    for cell in code_cells(notebook):
        cells.append((line, cell.number))
        length = cell.text.count("\n")
        try:
            texts.append(as_python(cell.text, syntax_tree))
        except SyntaxError as error:
            # Jupyter runs none of such a cell, and goes on with the next.
            faults.append(Notice(path, line + min(error.lineno or 1, length) - 1, _reason(error)))
            texts.append("\n" * length)
        line += length
    return Source(path, "".join(texts), syntax_tree("".join(texts)), tuple(cells))


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError | MemoryError):
        return "nested too deeply for Python's parser"
    if not isinstance(error, SyntaxError):
        return getattr(error, "strerror", None) or str(error)
    if sys.version_info < (3, 14) and (_NEWER_SYNTAX.search(error.text or "") or error.msg.startswith("f-string")):
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"syntax error: {error.msg}; if the file needs a newer Python than {version}, run typednn with that one"
    return f"syntax error: {error.msg}"
