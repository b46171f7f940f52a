"""The `[tool.typednn]` table of `pyproject.toml`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

if TYPE_CHECKING:
    from typednn._cli.patterns import Patterns

_LISTS: Final = ("exclude", "ignore", "search-path")


class Refused(Exception):
    """The command cannot do what it was asked. The message says why."""


class Run(NamedTuple):
    script: Path
    arguments: tuple[str, ...]


class Settings:
    """The settings of the project in `folder`. A project inside it may have its own."""

    def __init__(
        self,
        folder: Path,
        exclude: Sequence[str] = (),
        ignore: Sequence[str] = (),
        search_path: Sequence[Path] = (),
        runs: Sequence[Run] = (),
    ) -> None:
        self.folder, self.exclude, self.ignore, self.search_path, self.runs = folder, exclude, ignore, search_path, runs
        self._inner: dict[Path, tuple[Settings, ...]] = {folder: (self,)}

    def of(self, path: Path) -> Settings:
        """The nearest settings above a file."""
        return self._above(path.parent)[0]

    def runs_of(self, script: Path) -> list[tuple[str, ...]]:
        runs = (run for settings in self._above(script.parent) for run in settings.runs)
        return list(dict.fromkeys(run.arguments for run in runs if run.script == script))

    def excludes(self, path: Path, named: Path | None = None) -> bool:
        """Settings that exclude the folder that was `named` have no say inside it."""
        return any(each.cover(path) and not (named and each.cover(named)) for each in self._patterns_above(path))

    @cached_property
    def _patterns(self) -> Patterns:
        from typednn._cli.patterns import Patterns

        return Patterns(self.folder, self.exclude)

    def _patterns_above(self, path: Path) -> Iterator[Patterns]:
        return (settings._patterns for settings in self._above(path.parent) if settings.exclude)

    def _above(self, folder: Path) -> tuple[Settings, ...]:
        """The settings that hold in a folder, the nearest first."""
        if folder not in self._inner:
            if not folder.is_relative_to(self.folder):
                return (self,)
            own = _in(folder)
            self._inner[folder] = (own, *self._above(folder.parent)) if own else self._above(folder.parent)
        return self._inner[folder]


def common_folder(paths: Sequence[Path]) -> Path:
    try:
        return Path(os.path.commonpath(paths))
    except ValueError:
        raise Refused("the paths are on different drives; check each drive by itself") from None


def nearest(path: Path) -> Settings:
    """The settings of the first `pyproject.toml`, from `path` up, that has any."""
    return next(filter(None, map(_in, (path, *path.parents))), Settings(path))


def _in(folder: Path) -> Settings | None:
    file = folder / "pyproject.toml"
    try:
        # Another tool's file is not ours to find fault with.
        return _read(file) if os.path.isfile(file) and b"typednn" in file.read_bytes() else None
    except (OSError, ValueError) as error:
        raise Refused(f"{file}: {error}") from error


def _read(file: Path) -> Settings | None:
    import tomllib

    from typednn._check.report.findings import CODES

    tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool")
    if not isinstance(tools, dict) or "typednn" not in tools:
        return None
    table = _table(tools["typednn"], "[tool.typednn]", (*_LISTS, "runs"))
    exclude, ignore, search_path = (_strings(table, key, "[tool.typednn]") for key in _LISTS)
    for code in ignore:
        if code not in CODES:
            raise ValueError(f"there is no code {code!r} to ignore; the codes are {', '.join(CODES)}")
    folders = tuple(Path(os.path.abspath(file.parent / name)) for name in search_path)
    for folder in folders:
        if not folder.is_dir():
            raise ValueError(f"search-path names {folder}, which is not a folder")
    if not isinstance(runs := table.get("runs", []), list):
        raise ValueError("write each run under [[tool.typednn.runs]], with double brackets")
    return Settings(file.parent, exclude, ignore, folders, [_run(file.parent, run) for run in runs])


def _run(folder: Path, value: object) -> Run:
    title = "[[tool.typednn.runs]]"
    table = _table(value, title, ("script", "args"))
    if not isinstance(name := table.get("script"), str):
        raise ValueError(f'each {title} needs the path of a script, as in script = "train.py"')
    if not os.path.isfile(script := Path(os.path.abspath(folder / name))):
        raise ValueError(f"{title} names the script {script}, which is not a file")
    if not script.is_relative_to(folder):
        raise ValueError(f"{title} names the script {script}, which is outside this project's folder")
    return Run(script, _strings(table, "args", title))


def _table(value: object, title: str, keys: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{title} must be a table, got {value!r}")
    for key in value:
        if key not in keys:
            raise ValueError(f"{title} has no setting {key!r}; the settings are {', '.join(keys)}")
    return value


def _strings(table: dict[str, Any], key: str, title: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{key} in {title} must be a list of strings, got {value!r}")
    return tuple(value)


def installed_packages(top: Path | None) -> list[Path]:
    """Where the active virtual environment keeps its packages; or else the project's `.venv`, or this Python."""
    for environment in filter(None, (os.environ.get("VIRTUAL_ENV"), str(top / ".venv") if top else None)):
        folder = Path(environment).absolute()
        found = [*sorted(folder.glob("lib/python*/site-packages")), folder / "Lib/site-packages"]
        if found := list(filter(os.path.isdir, found)):
            return found
    return [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]


def version() -> str:
    from importlib import metadata

    return metadata.version("typednn")
