"""The units of a check's work. A task's result depends only on the task and on what it reads."""

from __future__ import annotations

import gc
import sys
from pathlib import Path
from typing import Any, Final, NamedTuple

from typednn._check.project.cache import Done
from typednn._check.project.sources import Project
from typednn._check.report.findings import Notice, Report
from typednn._rules.structs import replace

# These remember facts about the user's code by its nodes. The other parts remember only the stand-ins and the rules.
_REMEMBERING: Final = tuple(
    f"typednn._check.{part}" for part in ("python", "search", "configs", "project.imports", "project.nodes")
)
# About 400 MB. A process that has gathered so much lets go of its imports.
_MOST_BLOCKS: Final = 4_500_000


class Task(NamedTuple):
    """To follow a file as a script, if it is one; or with `reached`, which `reached_in` gives, as a library.

    `is_run` says that the settings name the file as a script, and `is_quick` that a short first path will do.
    """

    path: Path
    roots: tuple[Path, ...]
    installed: tuple[Path, ...]
    arguments: tuple[str, ...] = ()
    is_run: bool = False
    is_quick: bool = False
    reached: frozenset[Any] | None = None

    @property
    def slot(self) -> str:
        return repr((self.path, self.roots, self.arguments, self.is_quick, self.reached is None))

    @property
    def key(self) -> str:
        return repr((self.installed, self.is_run, sorted(map(repr, self.reached or ()))))


class Performer:
    """Carries out tasks in this process. Neighbours share what they import, while there is room."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._blocks = sys.getallocatedblocks()

    def __call__(self, task: Task) -> Done:
        if sys.getallocatedblocks() - self._blocks > _MOST_BLOCKS:
            self._project = self._project.afresh()
            gc.unfreeze()
            free_old_trees()
            self._blocks = sys.getallocatedblocks()
        if (self._project.roots, self._project.installed) != (task.roots, task.installed):
            self._project = self._project.afresh(task.roots)
            self._project.installed = task.installed
        project = self._project
        project.stop_if_stale()
        with project.recording() as reads:
            try:
                report = _report(task, project)
            except Exception as error:
                report = Report(internal_errors=[Notice(task.path, 1, f"{type(error).__name__}: {error}")])
        done = Done(report, reads)
        report.unreadable += [notice for notice in project.unreadable if done.has_read(notice.path)]
        return done._replace(shown=frozenset(filter(done.has_read, project.shown)))


def free_old_trees() -> None:
    """Between tasks. Syntax trees are large, and they and what was made of them hold each other."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_REMEMBERING):
            for function in vars(module).values():
                if hasattr(function, "cache_clear") and function.__module__ == name:
                    function.cache_clear()
    gc.collect()


def _report(task: Task, project: Project) -> Report:
    # Imported here, since a check that finds everything in the cache needs no interpreter.
    from typednn._check.project import roles
    from typednn._check.search import analysis, limits

    source = project.load(task.path)
    if source and task.reached is not None:
        return replace(analysis.check_library(project, source, task.reached), files=1)
    if source and ((task.is_run and source.tree.body) or roles.is_script(project, source)):
        budget = limits.LIBRARY._replace(detours=0, paths=-1, loop=0) if task.is_quick else None
        return analysis.check_script(project, source, task.arguments, budget)
    return Report()
