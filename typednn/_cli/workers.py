"""Shares tasks out among processes, which end with this one however it ends."""

from __future__ import annotations

import gc
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from typednn._check.project.cache import Done
from typednn._check.project.sources import Project
from typednn._cli.settings import Refused
from typednn._cli.tasks import Performer, Task


class Workers:
    def __init__(self) -> None:
        self._processes: dict[Connection, BaseProcess] = {}
        # The worker that has parsed a file gets its next task too, unless another is idle.
        self._readers: dict[Path, Connection] = {}

    def start(self, count: int, project: Project, files: Iterable[Path]) -> None:
        """The workers are likely to read all of `files`."""
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        if can_fork:
            _prepare(project.afresh(), files)
        else:
            project = Project(overlays=project.disk.overlays)
            # A new Python would look for its own modules in the current folder first, and so run the user's.
            os.environ["PYTHONSAFEPATH"] = "1"
        # Ctrl-C reaches the workers too. They start deaf to it, and are ended from here.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs, project, gc.get_threshold()), daemon=True)
                process.start()
                theirs.close()
                self._processes[ours] = process
        finally:
            signal.signal(signal.SIGINT, on_interrupt)

    def perform(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Done]]:
        """Gives each task as it is finished."""
        idle, busy = list(self._processes), dict[Connection, Task]()
        waiting: dict[Connection | None, deque[Task]] = defaultdict(deque)
        for task in tasks:
            waiting[self._readers.get(task.path)].append(task)
        while any(waiting.values()) or busy:
            while any(waiting.values()) and idle:
                worker = idle.pop()
                busy[worker] = (waiting[worker] or max(waiting.values(), key=len)).popleft()
                self._readers[busy[worker].path] = worker
                with suppress(OSError):  # It is dead, which the wait for its answer will show.
                    worker.send(busy[worker])
            ready = wait(busy)
            for worker in [worker for worker in busy if worker in ready]:
                task = busy.pop(worker)
                yield task, self._answer(worker, task)
                idle.append(worker)

    def _answer(self, worker: Connection, task: Task) -> Done:
        try:
            done: Done = worker.recv()
        except (EOFError, OSError):
            self._processes[worker].join()
            status = self._processes[worker].exitcode or 0
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            hint = ", perhaps for lack of memory" if status == -9 else ""
            raise Refused(f"the process that was checking {str(task.path)!r} {how}{hint}") from None
        return done.interned()

    def close(self) -> None:
        for worker, process in self._processes.items():
            process.kill()
            process.join()
            worker.close()


def _prepare(project: Project, files: Iterable[Path]) -> None:
    """Does once what each copy of this process would do."""
    from typednn._check.libraries import index
    from typednn._rules.table import all_ops

    import_module("typednn._check.search.analysis")
    all_ops()
    text = "".join(source.text for source in map(project.load, files) if source)
    for file in {index.file_for(name) for name in re.findall(r"(?m)^(?:import|from) ([\w.]+)", text)}:
        if file:
            index.source_of(file)


def _serve(parent: Connection, project: Project, thresholds: tuple[int, int, int]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(*thresholds)
    perform = Performer(project.afresh())
    with suppress(EOFError, ConnectionError):
        while True:
            # Most of what a task leaves are syntax trees, so it is looked through only once room runs out.
            gc.freeze()
            parent.send(perform(parent.recv()))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
