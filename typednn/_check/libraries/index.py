"""Which stand-in answers for a module.

A stand-in answers for the module of its own name and all below it, unless it lists its `MODULES`: "tqdm" is that
module alone, and "tqdm.*" those below it too. It offers the names that it defines, or imports with `as`. With
`IS_NEVER_THE_PROJECTS = True` it is used even where the project holds a package of that name.

A script uses few of a stand-in's classes and functions, so each is parsed and defined only when it is first asked for.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Final

from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source

_FOLDER: Final = Path(__file__).with_name("stand_ins")
_DEFINITION: Final = re.compile(r"^(?:@.*\n)*(?:class|def) (\w+).*\n(?:[ )].*\n|\n)*", re.MULTILINE)
_INSTALL_FOLDERS: Final = frozenset({"site-packages", "dist-packages"})


@cache
def texts() -> dict[str, str]:
    found = {}
    # Without `Path` and text files, which take three times as long.
    for entry in os.scandir(_FOLDER):
        if entry.name.endswith(".py"):
            with open(entry, "rb", buffering=0) as file:
                found[entry.name.removesuffix(".py")] = file.read().decode()
    return found


def claimed(file: str) -> list[str]:
    """Read from the text, so that only a library that is used has its file parsed."""
    listed = texts()[file].partition("\nMODULES = (")[2].partition(")")[0]
    return listed.split('"')[1::2] or [f"{file}.*"]


@cache
def stand_ins() -> dict[str, str]:
    """The file for each pattern of modules."""
    return {pattern: file for file in texts() for pattern in claimed(file)}


@cache
def source_of(file: str) -> Source:
    """Its tree lacks the `definitions`."""
    rest = _DEFINITION.sub(lambda found: "\n" * found[0].count("\n"), texts()[file])
    return Source(_FOLDER / f"{file}.py", texts()[file], ast.parse(rest))


@cache
def definitions(file: str) -> dict[str, re.Match[str]]:
    return {found[1]: found for found in _DEFINITION.finditer(texts()[file])}


@cache
def definition(file: str, name: str) -> ast.stmt:
    found = definitions(file)[name]
    return ast.parse("\n" * found.string.count("\n", 0, found.start()) + found[0]).body[0]


@cache
def class_names() -> frozenset[str]:
    """Of all the stand-ins."""
    return frozenset(re.findall(r"\nclass (\w+)", "".join(texts().values())))


def is_stand_in(source: Source) -> bool:
    return source.path.parent == _FOLDER


@cache
def offered_names(file: str) -> frozenset[str]:
    names = list(definitions(file))
    for node in source_of(file).tree.body:
        match node:
            case ast.AnnAssign(ast.Name(name)):
                names.append(name)
            case ast.Assign(targets):
                names += [part.id for target in targets for part in walk(target) if type(part) is ast.Name]
            case ast.ImportFrom(_, aliases):
                names += [alias.asname for alias in aliases if alias.asname]
    return frozenset(names)


def _prefixes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


@cache
def file_for(module: str) -> str | None:
    """The stand-in whose names this module has."""
    return next(filter(None, map(stand_ins().get, [module, *(f"{each}.*" for each in _prefixes(module))])), None)


@cache
def nearest_file(name: str) -> str | None:
    """The stand-in of the innermost package that has one."""
    return next(filter(None, (stand_ins().get(each + end) for each in _prefixes(name) for end in ("", ".*"))), None)


@cache
def declares(name: str, setting: str) -> bool:
    return (file := nearest_file(name)) is not None and f"\n{setting} = " in texts()[file]


def _is_installed(source: Source) -> bool:
    return not _INSTALL_FOLDERS.isdisjoint(source.path.parts)


def replaces(name: str, found: Source, importer: Source) -> bool:
    """Whether an import goes through the registry, although it has found source."""
    top = name.partition(".")[0]
    if found is importer and nearest_file(top):
        # A script that is named after a library means the library.
        return True
    if declares(top, "IS_NEVER_THE_PROJECTS") and (found.folder or top != name):
        return True
    return nearest_file(name) is not None and _is_installed(found) and top not in importer.path.parts
