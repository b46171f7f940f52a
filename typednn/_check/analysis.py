"""Checks files: first the scripts among them from the top, and then what those left untried, as a library."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from typednn._check import attributes, calls, containers, expressions, externals, imports, probing, statements
from typednn._check.exploration import Entry, explore
from typednn._check.findings import Notice, Report
from typednn._check.limits import LIBRARY, SCRIPT
from typednn._check.machine import Frame, Machine, Run
from typednn._check.objects import Place, Scope
from typednn._check.sources import Project, Source


class Interpreter(Machine):
    evaluate = expressions.evaluate
    execute = statements.execute
    call = calls.call
    attribute = attributes.get_attribute
    set_attribute = attributes.set_attribute
    items = containers.items_of
    external = externals.resolve


def analyse(project: Project, files: Sequence[Path], arguments: Sequence[str]) -> Report:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 6_000))
    m = Interpreter(project, arguments)
    sources = [source for path in files if (source := project.load(path)) and source.tree.body]
    for source in filter(_is_script, sources):
        m.script = source
        place = Place(source, source.tree.body[0])
        # A package's module may have a loop at the top only to fill a registry.
        is_part = any(type(node) is ast.ImportFrom and node.level for node in source.tree.body)
        budget = LIBRARY if is_part and "__main__" not in source.text else SCRIPT
        _guarded(m, place, partial(explore, m, Entry(place, partial(_run_script, m, source), budget)))
    m.script = None
    used = m.built | m.reached
    for source in sources:
        _guarded(m, Place(source, source.tree.body[0]), partial(_probe, m, source, used))
    m.report.ops_checked = sum(m.ops.values())
    m.report.ops_unknown = len(m.ops) - m.report.ops_checked
    return m.report


def _in_package(source: Source) -> bool:
    return source.path.with_name("__init__.py").is_file()


def _is_script(source: Source) -> bool:
    guarded = any(type(node) is ast.If and "__main__" in ast.unparse(node.test) for node in source.tree.body)
    works = any(isinstance(node, ast.For | ast.While | ast.With) for node in source.tree.body)
    return guarded or works or bool(source.cells) or source.path.stem == "__main__" or not _in_package(source)


def _run_script(m: Machine, source: Source) -> None:
    m.frame.scope = imports.new_scope(source, "__main__")
    m.execute(source.tree.body)


def _probe(m: Machine, source: Source, used: set[ast.AST]) -> None:
    with m.running(Run(), Frame(Scope({}, None, source), source.tree.body[0], True)):
        for entry in probing.entries(m, source, set() if _in_package(source) else used):
            _guarded(m, entry.place, partial(explore, m, entry))


def _guarded(m: Machine, place: Place, work: Callable[[], None]) -> None:
    """A fault of the checker's own is reported as that, and the other entry points are still checked."""
    try:
        work()
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
        m.report.internal_errors.append(Notice(place.source.path, place.node.lineno, message))
