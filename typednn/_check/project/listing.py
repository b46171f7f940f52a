"""A bounded look through a project, for files that a program finds by itself when it runs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from typednn._check.project.sources import Project

_MOST_NAMES: Final = 3_000
# A folder with more holds data.
_MOST_IN_A_FOLDER: Final = 500
_NOT_THE_PROJECTS: Final = ("site-packages", "dist-packages", "node_modules", "build")


def files_under(project: Project, top: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The nearest first. Links, hidden folders and virtual environments are left out."""
    for folder, names in _folders_under(project, top):
        paths = (folder / name for name in names if name.endswith(suffixes))
        yield from (path for path in paths if _is_no_link(project, path))


def folders_holding(project: Project, top: Path, module: str) -> list[Path]:
    """Those with a file or a folder that an import of this name could mean."""

    def by_name() -> dict[str, list[Path]]:
        holders: dict[str, list[Path]] = {}
        for folder, names in _folders_under(project, top):
            for name in {name.removesuffix(".py") for name in names}:
                holders.setdefault(name, []).append(folder)
        return holders

    return list(project.shared_result(("holders", top), by_name).get(module, ()))


def _folders_under(project: Project, top: Path) -> Iterator[tuple[Path, list[str]]]:
    folders, room = [top], _MOST_NAMES
    for folder in folders:
        names = project.names_in(folder)
        if "pyvenv.cfg" in names or len(names) > _MOST_IN_A_FOLDER:
            continue
        yield folder, names
        if (room := room - len(names)) < 0:
            return
        paths = (folder / name for name in names if "." not in name and name not in _NOT_THE_PROJECTS)
        folders += (path for path in paths if project.is_dir(path) and _is_no_link(project, path))


def _is_no_link(project: Project, path: Path) -> bool:
    return project.real_path(path) == project.real_path(path.parent) / path.name
