"""Which file a path in the program means. Only the project's own files, and those that its arguments name, are read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Final

from typednn._check.machine import Machine
from typednn._check.project.sources import Source

SUFFIXES: Final = (".yaml", ".yml", ".json", ".toml", ".conf")


def _starter(m: Machine) -> Source:
    return m.script or m.place.source


def working_folders(m: Machine) -> list[Path]:
    """Those from which the program may be started: the script's own, and each above it up to the project's top."""
    source = _starter(m)
    top = m.project.top(source)
    return [folder for folder in source.path.parents if folder.is_relative_to(top)]


def _is_named(m: Machine, name: str) -> bool:
    """Whether one of the user's arguments is this path, or a folder that holds it."""
    if m.is_documented:
        return False
    path = Path(os.path.normpath(name))
    named = {os.path.normpath(part) for word in m.arguments for part in (word, word.partition("=")[2]) if part}
    folders = [folder for folder in path.parents if folder.name not in ("", "..")]
    return not named.isdisjoint(map(str, (path, *folders)))


def locate(m: Machine, name: str) -> Path | None:
    """The file or folder, if it exists, may be read, and is the same wherever the program is started."""
    project = m.project
    if not name or "\0" in name:
        return None
    is_named = _is_named(m, name)
    if is_named and _exists(m, path := project.real_path(Path(name))):
        return path
    top = project.top(_starter(m))
    real_top = project.real_path(top)
    found = set()
    for path in {folder / name for folder in working_folders(m)}:
        real = project.real_path(path)
        if real.is_relative_to(real_top) and _exists(m, real):
            # The editor knows its unsaved files under the path by which it opened the project.
            found.add(top / real.relative_to(real_top))
        elif is_named and _exists(m, real):
            found.add(real)
    return found.pop() if len(found) == 1 else None


def _exists(m: Machine, path: Path) -> bool:
    return m.project.is_file(path) or m.project.is_dir(path)


def readable(m: Machine, name: str) -> Path | None:
    """The file, if it holds settings or code."""
    path = locate(m, name) if name.lower().endswith((*SUFFIXES, ".py")) else None
    return path if path and m.project.is_file(path) else None


def is_missing(m: Machine, name: object) -> bool:
    """Whether it is the name of a YAML file that the project lacks. JSON is as often a program's output."""
    return type(name) is str and name.endswith((".yaml", ".yml")) and readable(m, name) is None
