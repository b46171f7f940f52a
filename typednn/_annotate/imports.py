"""What a file imports, and which files reach one another in that way."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from typednn._check.project.sources import Project, Source


class Import(NamedTuple):
    """`name` is a module as written, with its leading dots. `files` are those of the project that it offers."""

    name: str
    files: tuple[Path, ...]
    is_star: bool = False


class Imports:
    def __init__(self, project: Project, sources: Iterable[Source]) -> None:
        self.of: Mapping[Path, Sequence[Import]] = {source.path: list(_read(project, source)) for source in sources}

    def reached_from(self, start: Path) -> list[Path]:
        """The file and all that it imports, at any remove."""
        return _closure([start], {path: [x for each in found for x in each.files] for path, found in self.of.items()})

    def users_of(self, used: Sequence[Path]) -> list[Path]:
        """The files and all that may import them, at any remove."""
        named = defaultdict(list)
        for path in self.of:
            named[path.parent.name if path.stem == "__init__" else path.stem].append(path)
        importers = defaultdict(list)
        for path, found in sorted(self.of.items()):
            for each in found:
                # One that is not found may be once a script has changed `sys.path`.
                for imported in each.files or named[each.name.partition(".")[0]]:
                    importers[imported].append(path)
        return _closure(used, importers)


def _read(project: Project, source: Source) -> Iterator[Import]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                yield Import(alias.name, _paths(project.find(alias.name, source), project.find(bound, source)))
        elif isinstance(node, ast.ImportFrom):
            module = project.find(node.module or "", source, node.level)
            # A name that is no submodule is one of the module's own.
            files = _paths(*(module and (project.submodule(module, x.name) or module) for x in node.names))
            yield Import("." * node.level + (node.module or ""), files, node.names[0].name == "*")


def _paths(*sources: Source | None) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(source.path for source in sources if source))


def _closure(start: Sequence[Path], neighbours: Mapping[Path, Sequence[Path]]) -> list[Path]:
    found, seen = list(start), set(start)
    for path in found:
        for other in neighbours.get(path, ()):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
