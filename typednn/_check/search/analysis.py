"""Checks files: first the scripts among them from the top, and then what those left untried, as a library."""

from __future__ import annotations

import ast
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Final

from typednn._check.libraries import registry
from typednn._check.machine import Frame, Machine, Ops, Run
from typednn._check.project import imports
from typednn._check.project.sources import Project, Source
from typednn._check.python import attributes, calls, containers, expressions, statements
from typednn._check.report.findings import Notice, Report
from typednn._check.search import entries
from typednn._check.search.exploration import Entry, explore, is_known
from typednn._check.search.limits import LARGE_LIBRARY, MANY_FILES, SCRIPT
from typednn._check.values.objects import Place, Scope

_MOST_WORKERS: Final = 4
_FILES_PER_WORKER: Final = 20
# What a forked worker is to do. The machine cannot be pickled, so it is inherited.
_work: Final[list[Callable[[int], tuple[Report, Ops]]]] = []


class Interpreter(Machine):
    evaluate = expressions.evaluate
    execute = statements.execute
    call = calls.call
    attribute = attributes.get_attribute
    set_attribute = attributes.set_attribute
    items = containers.items_of
    external = registry.resolve


def analyse(project: Project, files: Sequence[Path], arguments: Sequence[str]) -> Report:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 6_000))
    m = Interpreter(project, arguments)
    if len(files) > MANY_FILES:
        m.library_budget = LARGE_LIBRARY
    sources = [source for path in files if (source := project.load(path)) and source.tree.body]
    for source in filter(_is_script, sources):
        m.script = source
        place = Place(source, source.tree.body[0])
        # A package's module may have a loop at the top only to fill a registry.
        is_part = any(type(node) is ast.ImportFrom and node.level for node in source.tree.body)
        budget = m.library_budget if is_part and "__main__" not in source.text else SCRIPT
        _guarded(m, place, partial(explore, m, Entry(place, partial(_run_script, m, source), budget)))
    m.script = None
    _probe_all(m, sources)
    m.report.ops_checked = sum(m.ops.values())
    m.report.ops_unknown = len(m.ops) - m.report.ops_checked
    return m.report


def _in_package(source: Source) -> bool:
    return source.path.with_name("__init__.py").is_file()


def _is_script(source: Source) -> bool:
    guarded = any(type(node) is ast.If and "__main__" in ast.unparse(node.test) for node in source.tree.body)
    works = any(_is_work(source, node) for node in source.tree.body)
    return guarded or works or bool(source.cells) or source.path.stem == "__main__" or not _in_package(source)


def _is_work(source: Source, node: ast.stmt) -> bool:
    """Whether a statement does more than a module that is only imported would."""
    if isinstance(node, ast.Assign | ast.Expr) and type(node.value) is ast.Call:
        return re.search(r"\.(to|cuda|backward)\(", source.lines[node.lineno - 1]) is not None
    return isinstance(node, ast.For | ast.While | ast.With)


def _run_script(m: Machine, source: Source) -> None:
    m.frame.scope = imports.new_scope(source, "__main__")
    m.execute(source.tree.body)


def _probe_all(m: Machine, sources: Sequence[Source]) -> None:
    """Each file is tried by itself, so many are shared out among copies of this process."""
    probe = partial(_probe, m, m.built | m.reached, set(m.reached))
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(sources) // _FILES_PER_WORKER)
    if workers < 2 or not hasattr(os, "fork") or threading.active_count() > 1:
        for source in sources:
            probe(source)
        return
    # Imported here, so that the check of one script does not wait for them.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    _work[:] = [lambda at: _added_by(m, partial(probe, sources[at]))]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        for added, ops in pool.map(_do_work, range(len(sources)), chunksize=4):
            for finding in added.findings:
                m.report.findings += [] if is_known(m, finding) else [finding]
            m.report.limits += [notice for notice in added.limits if notice not in m.report.limits]
            m.report.internal_errors += added.internal_errors
            m.report.values = added.values | m.report.values
            m.project.unreadable += [notice for notice in added.unreadable if notice not in m.project.unreadable]
            m.ops |= {place: checked or m.ops.get(place, False) for place, checked in ops.items()}


def _do_work(at: int) -> tuple[Report, Ops]:
    return _work[0](at)


def _added_by(m: Machine, work: Callable[[], None]) -> tuple[Report, Ops]:
    m.report, m.ops, m.shown = Report(unreadable=m.project.unreadable), {}, {}
    work()
    return m.report, m.ops


def _probe(m: Machine, used: set[ast.AST], reached_by_scripts: set[ast.AST], source: Source) -> None:
    m.reached = set(reached_by_scripts)
    with m.running(Run(), Frame(Scope({}, None, source), source.tree.body[0], True)):
        for entry in entries.entries(m, source, set() if _in_package(source) else used):
            _guarded(m, entry.place, partial(explore, m, entry))


def _guarded(m: Machine, place: Place, work: Callable[[], None]) -> None:
    """A fault of the checker's own is reported as that, and the other entry points are still checked."""
    try:
        work()
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
        m.report.internal_errors.append(Notice(place.source.path, place.node.lineno, message))
