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
    folders, room = [top], _MOST_NAMES
    for folder in folders:
        names = project.names_in(folder)
        if "pyvenv.cfg" in names or len(names) > _MOST_IN_A_FOLDER:
            continue
        for name in names:
            path = folder / name
            if name.endswith(suffixes):
                if _is_no_link(project, path):
                    yield path
            elif "." in name or name in _NOT_THE_PROJECTS:
                continue
            elif project.is_dir(path) and _is_no_link(project, path):
                folders.append(path)
            if (room := room - 1) < 0:
                return


def _is_no_link(project: Project, path: Path) -> bool:
    return project.real_path(path) == project.real_path(path.parent) / path.name
