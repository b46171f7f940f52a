"""Fills a registry when a name is missed in it.

A module is run only once a name of it is used, so one that is imported just for its `@register` lines never is. When
a script misses a name in what looks like a registry, the project's files are searched for a definition of that name,
and those that some file imports are run.

    MODELS = {}                     # registry.py: made by an import, and holds only classes and functions.
    @register                       # resnet.py: defines "ResNet", and models/__init__.py imports it.
    class ResNet(nn.Module): ...
    MODELS["ResNet"]                # train.py: a miss, so resnet.py is run first.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

from typednn._check.machine import Machine
from typednn._check.project.listing import files_under
from typednn._check.project.loading import loaded
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Project
from typednn._check.values.objects import Class, External, Function, Gap, Instance, Map
from typednn._rules.patterns import pattern

_MOST_RUN: Final = 8
_IMPORTS_BY_NAME: Final = pattern(r"import_module|__import__|import_submodules|walk_packages")
_CALLABLES: Final = frozenset({Class, Function, External, Instance, Gap})


def fill(m: Machine, entries: Map, key: object) -> None:
    """Call it before a key is looked for."""
    if type(key) is str and key not in entries and m.script and m.frame.is_users and not m.loading:
        if any(entries.born in span for span in m.import_times) and _CALLABLES.issuperset(map(type, entries.values())):
            run_definitions(m, key, lambda: key in entries)


def run_definitions(m: Machine, name: str, is_found: Callable[[], bool]) -> None:
    # What is registering itself looks for its name too, to see that it is free.
    is_defining = any(isinstance(frame.statement, ast.ClassDef | ast.FunctionDef) for frame in m.run.frames)
    if is_defining or not m.script or m.loading or not _folded(name) or ("searched for", name) in m.externals:
        return
    m.externals["searched for", name] = True
    texts = _texts(m.project, m.project.top(m.script))
    room = _MOST_RUN
    for path, (_, folded) in texts.items():
        if _folded(name) not in folded or not (source := m.project.load(path)):
            continue
        if source is m.script or source in m.modules or _folded(name) not in map(_folded, _defined(source.tree)):
            continue
        if _is_imported(path, texts):
            loaded(m, source)
            room -= 1
        if is_found() or not room:
            return


def is_mentioned(m: Machine, word: str) -> bool:
    """Whether any Python file of the project holds the word."""
    return any(files_mentioning(m, word))


def files_mentioning(m: Machine, word: str) -> Iterator[Path]:
    return (path for path, (text, _) in _texts(m.project, m.project.top(m.place.source)).items() if word in text)


def _folded(text: str) -> str:
    """A registry may make its key from a class's name, in lower case or with underscores."""
    return text.lower().replace("_", "").replace("-", "")


def _defined(tree: ast.Module) -> Iterator[str]:
    """The names under which a file's top level may register something."""
    for node in tree.body:
        parts: list[ast.AST] = []
        if isinstance(node, ast.ClassDef):
            if node.decorator_list or node.bases or node.keywords:
                yield node.name
                parts = [*node.decorator_list, *node.keywords, *(x for x in node.body if type(x) is ast.Assign)]
        elif isinstance(node, ast.FunctionDef):
            if node.decorator_list:
                yield node.name
                parts = [*node.decorator_list]
        elif isinstance(node, ast.Expr | ast.Assign) and type(node.value) is ast.Call:
            parts = [node]
        elif type(node) is ast.Assign:
            parts = [*node.targets]
        for part in (inner for outer in parts for inner in walk(outer)):
            if type(part) is ast.Constant and type(part.value) is str:
                yield part.value


def _is_imported(path: Path, texts: dict[Path, tuple[str, str]]) -> bool:
    name = path.parent.name if path.stem == "__init__" else path.stem
    statement = re.compile(rf"(?m)^\s*(from|import)\s.*\b{re.escape(name)}\b|^\s+{re.escape(name)},")
    for other, (text, _) in texts.items():
        if name in text and other != path and statement.search(text):
            return True
        if (other.parent in path.parents or path.parent.name in text) and _IMPORTS_BY_NAME.search(text):
            return True
    return False


def _texts(project: Project, top: Path) -> dict[Path, tuple[str, str]]:
    """The text of each Python file, as it is and folded. All scripts of a check share them."""

    def read() -> dict[Path, tuple[str, str]]:
        found = {path: project.read_text(path) or "" for path in files_under(project, top, (".py",))}
        return {path: (text, _folded(text)) for path, text in found.items()}

    return project.shared_result(("texts", top), read)
