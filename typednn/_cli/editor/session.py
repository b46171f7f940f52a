"""Checks the open files. All of it runs in one thread beside the server's, which gets only finished `Snapshot`s.

An open file is checked as if it had been named on the command line together with the scripts that use it. Every task's
result is kept with what it read, so a round after an edit does only the tasks that the edit bears on.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

from typednn._check.project.cache import Cache, Done
from typednn._check.project.disk import Disk
from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Finding, Notice, Span, Why
from typednn._cli import checking, settings
from typednn._cli.checking import Result, Runner
from typednn._cli.editor.documents import Document
from typednn._cli.editor.scripts import Importers
from typednn._cli.fixes import Fix, applied, is_confirmed, proposals
from typednn._cli.formats import notes
from typednn._cli.settings import Refused, Settings
from typednn._cli.tasks import Task
from typednn._rules.values import TensorValue

_SLOW_SECONDS: Final = 0.7


class Moment(NamedTuple):
    """What the editor held when a round began. `disk` gets the documents' contents, and is told when it is stale."""

    documents: Mapping[Path, Document]
    folders: Sequence[Path]
    disk: Disk


@dataclass
class Checked:
    """`late` are the findings that a first, quick stage does not look for."""

    result: Result
    late: set[Finding] = field(default_factory=set)


class Snapshot(NamedTuple):
    moment: Moment
    files: dict[Path, Checked]
    sources: dict[Path, Source]


class Session:
    def __init__(self) -> None:
        self._project = Project()
        self._cache = Cache()
        self._importers: dict[Path, Importers] = {}
        # What each script's last whole check took.
        self._seconds: dict[Path, float] = {}

    def forget_the_layout(self) -> None:
        self._importers = {}

    def has_looked_at(self, path: Path) -> bool:
        return self._project.disk.was_asked_about(path)

    def check(self, moment: Moment, edited: Path | None, on_early: Callable[[Snapshot], None]) -> Snapshot:
        """Scripts may take seconds, so `on_early` is given what the edited file shows by itself.

        If they were slow the last time, it then gets what their first paths show.
        """
        moment.disk.lay_over({path: document.content for path, document in moment.documents.items()})
        project = self._project = self._project.afresh(disk=moment.disk)
        project.shown = set(moment.documents)
        if edited and edited in moment.documents:
            for stage in ("alone", "first paths") if self._is_slow else ("alone",):
                checked = self._checked(edited, moment, project, self._cache, stage)
                on_early(_snapshot(moment, {edited: checked}, project))
        files = {path: self._checked(path, moment, project, self._cache) for path in moment.documents}
        return _snapshot(moment, files, project)

    def fixes(self, snapshot: Snapshot, path: Path, finding: Finding) -> list[Fix]:
        """The fixes that a second check confirms."""
        moment, confirmed = snapshot.moment, []
        project = self._project.afresh(disk=moment.disk)
        for source, fix in proposals(finding, project):
            text = moment.disk.overlays.get(source.path) or source.text
            if not _project_of(path, moment, project).is_installed(source.path) and (
                edited := applied(fix, text, source)
            ):
                trial = project.afresh(disk=moment.disk.with_text(source.path, edited))
                after = self._checked(path, moment, trial, self._cache.copy()).result
                if is_confirmed(finding, fix, snapshot.files[path].result, after):
                    confirmed.append(fix)
                    snapshot.sources.setdefault(source.path, source)
        return confirmed

    def _checked(self, path: Path, moment: Moment, project: Project, cache: Cache, stage: str = "whole") -> Checked:
        project = _project_of(path, moment, project)
        runner = Runner(project, cache)
        try:
            chosen = settings.nearest(path)
            if chosen.excludes(path):
                return Checked(Result())
            is_quick = self._is_slow and stage != "whole"
            run = partial(_first_paths, project, cache) if is_quick else partial(self._run, runner)
            own = run(checking.script_tasks(project, path, (), chosen))
            tasks = [] if stage == "alone" else self._other_scripts(path, moment, project, chosen)
            others = [done for done in run(tasks) if done.has_read(path)]
            # The trial of a slow script's functions is as slow, so it waits for the last stage.
            is_late = self._seconds.get(path, 0) > _SLOW_SECONDS
            tasks = checking.library_tasks(project, [path], chosen, own if is_quick else own + others)
            trial = [] if is_quick and is_late else runner.run(tasks)
        except Refused as error:
            return Checked(Result(unreadable=[Notice(path, 1, str(error))]))

        def judged(parts: list[Done]) -> Result:
            return checking.judged(checking.combined(parts), project, [path], chosen)

        result, whole = judged(own + trial), judged(others + own + trial)
        mine = set(result.findings)
        result.findings = [finding for finding in whole.findings if finding in mine or finding.span.path == path]
        result.unreached = [] if stage != "whole" else whole.unreached
        result.ops_checked, result.devices_checked = whole.ops_checked, whole.devices_checked
        _take_values(result, path, others + own)
        return Checked(result, set(result.findings) - (set(judged(own).findings) if is_late else mine))

    def _run(self, runner: Runner, scripts: list[Task]) -> list[Done]:
        results = []
        for task in scripts:
            start, is_new = time.thread_time(), not runner.kept(task)
            results += runner.run([task])
            if is_new:
                self._seconds[task.path] = time.thread_time() - start
        return results

    @property
    def _is_slow(self) -> bool:
        return max(self._seconds.values(), default=0) > _SLOW_SECONDS

    def _other_scripts(self, path: Path, moment: Moment, project: Project, chosen: Settings) -> list[Task]:
        """The project's runs, or else the scripts that seem to use the file; and the other open files."""
        scripts = [run.script for run in chosen.runs]
        top = max(filter(None, (project.top_above(path.parent), *project.roots)), default=None)
        if top and not scripts:
            if top not in self._importers:
                self._importers[top] = Importers(top, settings.nearest(top), project)
            scripts = self._importers[top].scripts_using(path)
        # Each is checked as it would be for itself, so that one result serves all the files that it reads.
        tasks = []
        for script in dict.fromkeys([*scripts, *moment.documents]):
            if script != path:
                rooted = _project_of(script, moment, project)
                try:
                    tasks += checking.script_tasks(rooted, script, (), settings.nearest(script))
                except Refused:
                    continue  # Its own check says what is wrong with its settings.
        return tasks


def _first_paths(project: Project, cache: Cache, scripts: list[Task]) -> list[Done]:
    """For the findings alone. Keeping each value for a hover would take half as long again."""
    project = project.afresh()
    project.shown = ()
    runner = Runner(project, cache)
    return runner.run([task if runner.kept(task) else task._replace(is_quick=True) for task in scripts])


def _project_of(path: Path, moment: Moment, project: Project) -> Project:
    project = project.afresh(roots=[folder for folder in moment.folders if path.is_relative_to(folder)])
    project.installed = tuple(settings.installed_packages(project.top_above(path.parent)))
    return project


def _take_values(result: Result, path: Path, scripts: Sequence[Done]) -> None:
    """What scripts pass into a file says more than its own trial could, and takes that trial's place."""
    values: dict[Span, list[TensorValue]] = {}
    unknowns: dict[Span, list[Why]] = {}
    for done in scripts:
        for span, tensors in done.report.values.items():
            values.setdefault(span, []).extend(tensors)
        for span, reasons in done.report.unknowns.items():
            unknowns.setdefault(span, []).extend(reasons)
    unknowns = {span: reasons for span, reasons in result.unknowns.items() if span not in values} | unknowns
    result.values = {span: tensors for span, tensors in (result.values | values).items() if span.path == path}
    result.unknowns = {span: reasons for span, reasons in unknowns.items() if span.path == path}


def _snapshot(moment: Moment, files: dict[Path, Checked], project: Project) -> Snapshot:
    paths = set(moment.documents)
    for checked in files.values():
        for finding in checked.result.findings:
            paths |= {finding.span.path, *(span.path for span, _ in notes(finding))}
    return Snapshot(moment, files, {path: source for path in paths if (source := project.load(path))})
