"""One check, as the command and the language server both make it: first the scripts, then each file as a library."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final, TypeAlias

from typednn._check.project.cache import Cache, Done
from typednn._check.project.sources import Project
from typednn._check.report.findings import Notice, Report, merged, reached_in
from typednn._cli.settings import Settings
from typednn._cli.silencing import Silencer
from typednn._cli.tasks import Performer, Task
from typednn._rules.structs import dataclass, field, replace

# Told the stage, how many of its files are done, and how many it has.
Progress: TypeAlias = Callable[[str, int, int], None]

_MOST_WORKERS: Final = 8
# A process is worth starting for so many files, or for one of this size.
_TASKS_PER_WORKER: Final = 6
_BYTES_PER_WORKER: Final = 4_000
# In a project up to this size, every worker comes to read most files.
_MOST_BYTES_IN_COMMON: Final = 500_000


@dataclass
class Result(Report):
    """A report, with what was left out of it. `in_baseline` counts findings."""

    silenced: list[Notice] = field(default_factory=list)
    skipped: list[Notice] = field(default_factory=list)
    in_baseline: int = 0


# Checks again, with these texts in place of those files.
CheckWith: TypeAlias = Callable[[Mapping[Path, str]], tuple[Result, Project]]


class Runner:
    """Takes tasks from the cache, or has them done. With `in_parallel` it may start processes, until it is closed."""

    def __init__(
        self, project: Project, cache: Cache, in_parallel: bool = False, progress: Progress | None = None
    ) -> None:
        self._project, self._cache, self._progress = project, cache, progress
        # The values that are shown cannot leave their process.
        self._in_parallel = in_parallel and not project.shown
        self._here = Performer(project.afresh())
        self._elsewhere: Callable[[Sequence[Task]], Iterator[tuple[Task, Done]]] | None = None
        self._cleanup = ExitStack()

    def kept(self, task: Task) -> Done | None:
        return self._cache.get(task.slot, task.key, self._project.disk, self._project.shown)

    def run(self, tasks: Sequence[Task], stage: str = "") -> list[Done]:
        results = {task: done for task in tasks if (done := self.kept(task))}
        finished = self._performed([task for task in tasks if task not in results])
        while len(results) < len(tasks):
            if self._progress:
                self._progress(stage, len(results), len(tasks))
            task, done = next(finished)
            results[task] = done
            self._cache.put(task.slot, task.key, done, self._project.disk)
        return [results[task] for task in tasks]

    def close(self) -> None:
        self._cleanup.close()

    def _performed(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Done]]:
        if self._in_parallel and not self._elsewhere and len(tasks) > 1:
            self._start_workers([task.path for task in tasks])
        if self._elsewhere and tasks[0].reached is None:
            # A long script that starts last keeps all the others waiting. Libraries share more in their own order.
            tasks = sorted(tasks, key=lambda task: _size(task.path), reverse=True)
        yield from self._elsewhere(tasks) if self._elsewhere else ((task, self._here(task)) for task in tasks)

    def _start_workers(self, files: Sequence[Path]) -> None:
        """If they will pay."""
        processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        sizes = list(map(_size, files))
        worth = max(len(files) // _TASKS_PER_WORKER, sum(size > _BYTES_PER_WORKER for size in sizes))
        if (count := min(processors, _MOST_WORKERS, worth)) > 1:
            from typednn._cli.workers import Workers

            workers = self._cleanup.enter_context(closing(Workers()))
            workers.start(count, self._project, files if sum(sizes) <= _MOST_BYTES_IN_COMMON else ())
            self._elsewhere = workers.perform


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except (OSError, ValueError):
        return 0


def check(
    project: Project,
    files: Sequence[Path],
    arguments: Sequence[str],
    settings: Settings,
    cache: Cache | None = None,
    in_parallel: bool = False,
    progress: Progress | None = None,
) -> Result:
    """The report on `files`, in order, without the findings that the user has silenced."""
    cache = cache or Cache()
    scripts = [task for file in files for task in script_tasks(project, file, arguments, settings)]
    # The whole is kept too, so that a project that has not changed costs one look-up.
    slot = repr((files[:1], project.roots, arguments))
    key = " ".join(task.slot + task.key for task in scripts)
    if project.shown or not (whole := cache.get(slot, key, project.disk)):
        with closing(Runner(project, cache, in_parallel, progress)) as runner:
            parts = runner.run(scripts, "Following scripts")
            parts += runner.run(library_tasks(project, files, settings, parts), "Trying modules")
        whole = Done(combined(parts), {question: answer for part in parts for question, answer in part.reads.items()})
        if _read_one_disk(parts, whole):
            cache.put(slot, key, whole._replace(report=replace(whole.report, ops={})), project.disk)
    return judged(whole.report, project, files, settings)


def script_tasks(project: Project, file: Path, arguments: Sequence[str], settings: Settings) -> list[Task]:
    """Arguments from the command line take the place of those of the settings."""
    roots, runs = _roots(project, file, settings), settings.runs_of(file)
    ways = [tuple(arguments)] if arguments or not runs else runs
    return [Task(file, roots, project.installed, words, is_run=bool(runs)) for words in ways]


def library_tasks(project: Project, files: Sequence[Path], settings: Settings, scripts: Sequence[Done]) -> list[Task]:
    reaching = defaultdict(list)
    for done in scripts:
        for path in done.report.ops:
            reaching[path].append(done.report)
    return [
        Task(file, _roots(project, file, settings), project.installed, reached=reached_in(file, reaching[file]))
        for file in files
    ]


def combined(parts: Sequence[Done]) -> Report:
    return replace(merged(part.report for part in parts), files=sum(part.report.files for part in parts))


def judged(report: Report, project: Project, files: Sequence[Path], settings: Settings) -> Result:
    result, silencer = Result(**vars(report)), Silencer(project, files, settings)
    result.findings = []
    for finding in sorted(report.findings, key=lambda finding: (finding.span, finding.code)):
        if reason := silencer.reason(finding):
            result.silenced.append(Notice(*finding.span[:2], f"a {finding.code} is silenced by {reason}"))
        else:
            result.findings.append(finding)
    # An installed package may be written for a newer Python. That is no fault of the project's, and it is then unknown.
    theirs = [x for x in report.unreadable if project.is_installed(x.path) and x.path not in files]
    result.unreadable = [x for x in report.unreadable if x not in theirs and not silencer.excludes(x.path)]
    result.limits = report.limits + theirs
    return result


def _roots(project: Project, file: Path, settings: Settings) -> tuple[Path, ...]:
    return tuple(dict.fromkeys([*settings.of(file).search_path, *project.roots]))


def _read_one_disk(parts: Sequence[Done], whole: Done) -> bool:
    """False if a file changed while the tasks ran."""
    return all(part.reads.items() <= whole.reads.items() for part in parts)
