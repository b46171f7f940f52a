"""Whether a file is written to be run or to be imported, as far as its text tells."""

from __future__ import annotations

import ast
from collections.abc import Collection

from typednn._check.project.commands import commands_in
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Position


def is_script(project: Project, source: Source) -> bool:
    """Whether the file may be run. One that is only imported is checked from its top as a library."""
    if not source.tree.body:
        return False
    if not is_in_package(project, source) or source.cells:
        return True
    is_part = imports_siblings(source)
    if any(_is_work(node, is_part) for node in source.tree.body):
        return True
    return has_main_guard(source) or bool(commands_in(project, source))


def is_in_package(project: Project, source: Source) -> bool:
    return project.is_file(source.path.with_name("__init__.py"))


def has_main_guard(source: Source) -> bool:
    guarded = any(type(node) is ast.If and "__main__" in ast.unparse(node.test) for node in source.tree.body)
    return guarded or source.path.stem == "__main__"


def imports_siblings(source: Source) -> bool:
    return any(type(node) is ast.ImportFrom and node.level for node in source.tree.body)


def _is_work(node: ast.stmt, is_part: bool) -> bool:
    """Whether a statement does more than define: it loops, reads options, moves something or trains."""
    is_block = isinstance(node, ast.For | ast.While | ast.With)
    # A package's module may have a loop at the top only to fill a registry.
    if is_block and not is_part:
        return True
    is_call = isinstance(node, ast.Assign | ast.Expr) and type(node.value) is ast.Call
    return (is_block or is_call) and any(map(_is_scripts_call, walk(node)))


def _is_scripts_call(node: ast.AST) -> bool:
    return type(node) is ast.Attribute and node.attr in ("to", "cuda", "backward", "parse_args")


def runs_at_import(node: ast.stmt, reached: Collection[tuple[Position, bool]]) -> bool:
    """Whether a statement at the top of a file calls a function for its effect, or works on tensors."""
    if type(node) is ast.Expr and type(node.value) is ast.Call and type(node.value.func) is ast.Name:
        return True
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return False
    return any(node.lineno <= position[0] <= (node.end_lineno or 0) for position, _ in reached)


def trains(source: Source) -> bool:
    """Whether it makes both a backward pass and an optimizer's step, which is more than a demo does."""
    if ".backward(" not in source.text:
        return False
    return {"backward", "step"} <= {node.attr for node in walk(source.tree) if type(node) is ast.Attribute}
