"""Follows the paths of one entry point, and keeps the findings whose path can happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Set
from typing import NamedTuple

from typednn._check.machine import Confirmed, Frame, Machine, OutOfSteps, Raised, Run, Suspect
from typednn._check.report.findings import Finding
from typednn._check.search.limits import MAX_PATHS, MAX_STEPS, Budget
from typednn._check.search.paths import Guess, Path, Site
from typednn._check.values.objects import MISSING, Place, Scope


class Entry(NamedTuple):
    """Where a run starts, and what it does."""

    place: Place
    start: Callable[[], object]
    budget: Budget


def follow(m: Machine, entry: Entry, path: Path, watched: Finding | None = None) -> Run:
    """Goes down one path, and undoes all that it changed."""
    source, node = entry.place
    run = Run(path, watched=watched, loop_steps=entry.budget.loop)
    with m.running(run, Frame(Scope({}, None, source), node, True)):
        try:
            entry.start()
        except (Raised, Confirmed):
            pass
        except OutOfSteps as stop:
            m.note_limit(f"a path takes more than {MAX_STEPS:,} steps; the rest of it is not checked", *stop.args)
        except RecursionError:
            m.note_limit("the code or its data is nested too deeply; the rest of the path is not checked", entry.place)
        finally:
            for store, key, old in reversed(run.journal):
                if old is MISSING:
                    store.pop(key, None)
                else:
                    store[key] = old
            run.journal.clear()
    return run


def _plan(guesses: Mapping[Site, Guess], flipped: Site, and_later: bool) -> dict[Site, bool]:
    """The same guesses but one."""
    plan: dict[Site, bool] = {}
    for site, guess in guesses.items():
        plan[site] = guess.answer != (site == flipped)
        if site == flipped and not and_later:
            break
    return plan


def _plans(
    runs: list[Run], tried: Set[tuple[Site, bool]], is_worth_turning: Callable[[Site, Guess], bool]
) -> Iterator[dict[Site, bool]]:
    """First ways to reach each side of each test, and then each single change to the first path."""
    yield {}
    for run in runs:
        for site, guess in run.path.guesses.items():
            if (site, not guess.answer) not in tried and is_worth_turning(site, guess):
                yield _plan(run.path.guesses, site, and_later=False)
    first = runs[0].path.guesses
    if len(first) > 1:
        yield from (
            _plan(first, site, and_later=True) for site, guess in first.items() if is_worth_turning(site, guess)
        )


def explore(m: Machine, entry: Entry) -> None:
    runs: list[Run] = []
    tried: set[tuple[Site, bool]] = set()
    judged: set[object] = set()

    def is_worth_turning(site: Site, guess: Guess) -> bool:
        # The parts of a library's module are tried by themselves too.
        return not guess.forced and not (guess.nested and m.script is None)

    for plan in _plans(runs, tried, is_worth_turning):
        run = follow(m, entry, Path(plan, tried))
        runs.append(run)
        tried |= {(site, guess.answer) for site, guess in run.path.guesses.items()} | set(plan.items())
        for suspect in run.suspects:
            if suspect.finding.span not in judged and not is_known(m, suspect.finding):
                judged.add(suspect.finding.span)
                if _can_happen(m, entry, run, suspect):
                    m.report.findings.append(suspect.finding)
        if len(runs) >= MAX_PATHS or sum(run.steps for run in runs[1:]) + _head_start(m, runs[0]) > entry.budget.paths:
            break


def _head_start(m: Machine, first: Run) -> int:
    """A library's largest models are followed once. Most of their tests are in parts, which are tried by themselves."""
    return first.steps // 4 if m.script is None else 0


def is_known(m: Machine, finding: Finding) -> bool:
    return any(not finding.marks.isdisjoint(other.marks) for other in m.report.findings)


def _can_happen(m: Machine, entry: Entry, run: Run, suspect: Suspect) -> bool:
    """Whether the finding holds without two guesses that may be tied to each other in a way that is not seen.

    Each guess is turned in turn. It is a cause if the op then passes, and a gate if the op is then not reached.
    """
    finding, guesses = suspect.finding, run.path.guesses
    causes: list[Guess] = []
    later_gates: list[Guess] = []
    steps = 0
    made = list(guesses.items())[: suspect.guesses]
    if sum(not guess.forced for _, guess in made) * suspect.steps > 2 * entry.budget.confirming:
        return False
    for site, guess in made:
        if guess.forced:
            continue
        other = follow(m, entry, Path(_plan(guesses, site, and_later=True)), finding)
        if (steps := steps + other.steps) > entry.budget.confirming:
            return False
        if not any(found.finding.span == finding.span for found in other.suspects):
            if finding.code != "device-mismatch" and _is_doubtful(m, guess, suspect):
                return False
            if other.watched_passed:
                causes.append(guess)
            elif causes:
                later_gates.append(guess)
    deciding = causes + later_gates
    if sum(map(_tests_a_number, deciding)) > 1:
        return False  # One number may be worked out from the other, as `depth - i` is.
    if finding.code == "shape-mismatch":
        # Sizes that are not known here are often tied to the tests of them.
        return all(guess.about.free and not _compares_numbers(guess) for guess in causes) and len(causes) < 2
    return len(deciding) < 2 or all(guess.about.free for guess in deciding)


def _is_doubtful(m: Machine, guess: Guess, suspect: Suspect) -> bool:
    """Whether a finding about sizes or types that needs this guess may only show that the guess cannot be."""
    if not guess.answer and guess.about.is_count:
        return True  # A loop may always be left on some count before its last, shorter batch.
    if guess.about.aliases:
        return True  # The value that was tested was known once, and the rest of the state goes with it.
    # Not every option of a library goes with the default sizes, or suits every part that it is handed on to.
    return m.script is None and (
        suspect.is_building or guess.nested or not guess.about.free or _compares_numbers(guess)
    )


def _tests_a_number(guess: Guess) -> bool:
    test = guess.about.test
    return test is not None and type(test[2]) in (int, float)


def _compares_numbers(guess: Guess) -> bool:
    return guess.about.kind != "bool" and _tests_a_number(guess)
