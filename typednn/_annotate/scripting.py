"""The code that TorchScript may compile. It cannot read typednn's annotations, so a port would break the program."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

from typednn._annotate.hints import Definition
from typednn._annotate.outline import Outline
from typednn._check.project.sources import Project, Source

_COMPILERS: Final = ("torch.jit.script", "torch.jit.script_if_tracing", "torch.jit._script_if_tracing")


def scripted(
    project: Project, sources: Sequence[Source], outlines: Mapping[Path, Outline]
) -> tuple[dict[Path, Definition], set[Definition]]:
    """The files that may hold part of a scripted model, each with the place that scripts it; and scripted functions."""
    files: dict[Path, Definition] = {}
    names: set[str] = set()
    for source in (source for source in sources if "jit" in source.text):
        outline = outlines.get(source.path) or Outline(source)
        functions = {node.name: node for key, node in outline.functions.items() if key not in outline.owners}
        for node in ast.walk(source.tree):
            is_compiled = False
            if isinstance(node, ast.FunctionDef) and any(outline.meaning(x) in _COMPILERS for x in node.decorator_list):
                names |= _names_in(node)
            elif isinstance(node, ast.Call) and outline.meaning(node.func) in _COMPILERS and node.args:
                if (name := ast.unparse(node.args[0])) in functions:
                    names |= {name, *_names_in(functions[name])}
                else:
                    is_compiled = True
            elif isinstance(node, ast.ClassDef):
                is_compiled = "torch.jit.ScriptModule" in map(outline.meaning, node.bases)
            if is_compiled and isinstance(node, ast.Call | ast.ClassDef):
                files |= dict.fromkeys(_with_imports(project, source), Definition(source.path, node.lineno))
    helpers = {
        key: node for each in outlines.values() for key, node in each.functions.items() if key not in each.owners
    }
    reached: set[Definition] = set()
    while more := {key for key, node in helpers.items() if node.name in names and key not in reached}:
        reached |= more
        names = names.union(*(_names_in(helpers[key]) for key in more))
    return files, reached


def _names_in(function: ast.FunctionDef) -> set[str]:
    calls = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    return {ast.unparse(callee).rpartition(".")[2] for callee in calls}


def _with_imports(project: Project, start: Source) -> list[Path]:
    found = [start]
    for source in found:
        found += [other for other in dict.fromkeys(_imports(project, source)) if other and other not in found]
    return [source.path for source in found]


def _imports(project: Project, source: Source) -> Iterator[Source | None]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import):
            yield from (project.find(alias.name, source) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module := project.find(node.module or "", source, node.level)):
            yield from (module, *(project.submodule(module, alias.name) for alias in node.names))
