"""Goes down one path from an entry point, and undoes it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from typing import NamedTuple

from typednn._check.machine import Confirmed, Frame, Machine, OutOfSteps, Raised, Run, Stopped, Suspect
from typednn._check.report.findings import Finding
from typednn._check.search.limits import BRIEF_LOOP, MAX_STEPS, Budget
from typednn._check.search.paths import Path, Search
from typednn._check.values.joining import reachable
from typednn._check.values.journal import to_older, undo_all
from typednn._check.values.objects import Place, Scope, now


class Entry(NamedTuple):
    """Where a path starts, and what it does."""

    place: Place
    start: Callable[[], object]
    budget: Budget
    # For a suspect, the same start with other values in place of those that may be only placeholders.
    vaguer: Callable[[Suspect], Iterable[Callable[[], object]]] = lambda suspect: ()
    # Whether even its first path leaves out the parts that are dear to build.
    is_shallow: bool = False
    # If set, further paths turn only the guesses that are made at these nodes, or in a call there.
    within: Set[ast.AST | None] | None = None


def follow(
    m: Machine, entry: Entry, path: Path, search: Search, watched: Finding | None = None, most_steps: int = MAX_STEPS
) -> Run:
    """With a `watched` finding, this is a replay, which ends when that comes again."""
    source, node = entry.place
    loop_steps = BRIEF_LOOP if search.is_shallow and search.is_thrifty else entry.budget.loop
    run = Run(path, search, watched=watched, loop_steps=loop_steps, most_steps=min(most_steps, entry.budget.steps))
    m.project.stop_if_stale()
    with m.running(run, Frame(Scope({}, None, source), node, True)):
        try:
            entry.start()
        except (Raised, Confirmed):
            pass
        except Stopped as stopped:
            run.stopped = stopped
        except OutOfSteps as stop:
            if watched is None and entry.budget.steps == MAX_STEPS:
                m.note_limit(f"a path takes more than {MAX_STEPS:,} steps; the rest of it is not checked", *stop.args)
        except RecursionError:
            m.note_limit("the code or its data is nested too deeply; the rest of the path is not checked", entry.place)
        finally:
            undo_all(run.journal)
    m.spent += 0 if watched else run.steps
    m.has_suspect |= bool(run.suspects)
    run.drop_state()
    return run


def made_once(m: Machine, key: object, make: Callable[[], object]) -> object:
    """An object that all paths of a task share, as they do what an import has made. None if making it fails."""
    if key not in m.made_once:
        run, began, value = Run(search=Search()), now(), None
        with m.running(run, Frame(m.frame.scope, m.frame.node, True)):
            with suppress(Raised, Stopped, OutOfSteps):
                value = make()
            undo_all(to_older(m, run.journal, began))
            m.made_once[key] = value, run.path.about(reachable(m, (value,)))
    value, assumed = m.made_once[key]
    m.run.path.learn(assumed)
    return value
