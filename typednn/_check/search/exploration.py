"""Follows the paths of one entry point: a script, or a library's method with arguments that suit it.

A *path* runs from the top, with a *plan* that fixes some of its guesses, and is undone before the next. The first has
no plan. Its detours (see `branches`) have checked both arms of each test, so another path is followed only for a kept
guess that promises something (see `openings`), and those that change most come first. A mismatch on a path is a
*suspect* until `judging` has found that the path can happen.

    net = Net()
    if resume:                      # Merged: both answers leave the same state.
        print("resuming")
    if fast:                        # Kept, since the weights' device differs.
        net.cuda()
    net(x.cuda())                   # Passes, and feels the guess. Path 2 turns it, and has a suspect here.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from typednn._check.machine import Machine, Run, Suspect, span_of
from typednn._check.report.findings import Finding, Notice
from typednn._check.search.following import Entry, follow
from typednn._check.search.limits import MAX_JUDGED, MAX_PATHS, MAX_RESTARTS, WHOLE_JOB
from typednn._check.search.openings import is_promising, is_thrifty, opens_code
from typednn._check.search.paths import Guess, Path, Search, Site, turned
from typednn._check.values.comparing import Difference
from typednn._rules.structs import replace


def explore(m: Machine, entry: Entry) -> int:
    """Gives the steps of the first path."""
    is_brief = not m.script or bool(m.chosen) or m.is_documented
    search = Search(room=entry.budget.detours, is_shallow=entry.is_shallow, is_brief=is_brief)
    search.skips_chores, search.is_thrifty = m.library is not None, is_thrifty(m)
    judged: dict[object, int] = {}
    known_ops = len(m.ops)
    first = _first_path(m, entry, search, judged)
    runs, tried = [first], {(site, guess.answer) for site, guess in first.path.guesses.items()}
    spent, search.is_shallow, search.is_brief = 0, m.script is None, True
    idle = 0

    def go_down(path: Path) -> int:
        runs.append(run := follow(m, entry, path, search))
        _judge_all(m, entry, run, judged)
        tried.update((site, guess.answer) for site, guess in run.path.guesses.items())
        return run.steps

    # Most people run it on one GPU, so the path without a parallel wrapper is followed whatever the budget.
    wrapping = [site for site, guess in first.path.guesses.items() if guess.brings_inputs]
    if wrapping and m.script and entry.budget.detours:
        spent += go_down(Path(turned(first.path.guesses, wrapping, and_later=True)))
    for before, guess, plan in _plans(m, runs, tried, entry.budget.is_thorough):
        # A detour has shown that its other answer comes to the same.
        if guess.difference is Difference.NONE:
            continue
        if entry.within is not None and (entry.within.isdisjoint(guess.site) or len(m.ops) == known_ops):
            continue
        # The options of another file's code are tried with that file.
        if search.is_thrifty and guess.source is not m.library and guess.difference is not Difference.PLACEMENT:
            continue
        # Once paths reach nothing new, only another device or element type is worth one, or a script's unseen code.
        if idle >= entry.budget.patience and guess.difference is not Difference.PLACEMENT:
            if not m.script or idle >= 3 * entry.budget.patience or not opens_code(m, before, guess):
                continue
        # A path that would far overrun the budget is worth it only for another device or element type.
        is_dear = first.steps > 2 * entry.budget.paths and guess.difference is not Difference.PLACEMENT
        if is_dear and (m.script or first.steps > 20 * entry.budget.paths):
            continue
        if len(runs) >= MAX_PATHS or spent > entry.budget.paths:
            break
        reached = len(m.ops)
        spent += go_down(Path(plan, tried))
        tried.update(plan.items())
        idle = idle + 1 if len(m.ops) == reached else 0
    _turn_handed_switch(m, entry, first, judged)
    _follow_into_parts(m, entry, runs, judged)
    if spent > entry.budget.paths or len(runs) >= MAX_PATHS or first.steps > 2 * entry.budget.paths:
        _note_untried(m, entry, runs, tried)
    return first.steps


def _turn_handed_switch(m: Machine, entry: Entry, first: Run, judged: dict[object, int]) -> None:
    """A library's other paths leave out dear parts, so they do not show what its switches do in those."""
    switches = [x for x in _worth_turning(first) if x.subject in first.handed and x.about is x.subject]
    if switches and 0 < first.steps <= 20 * entry.budget.paths:
        plan = turned(first.path.guesses, [switches[0].site], and_later=False)
        search = replace(first.search, is_shallow=False)
        _judge_all(m, entry, follow(m, entry, Path(plan), search), judged)


def _follow_into_parts(m: Machine, entry: Entry, runs: Sequence[Run], judged: dict[object, int]) -> None:
    """The first path that has given a tensor on the CPU to a part that was left out, again with its parts."""
    if run := next((run for run in runs if run.needs_parts), None):
        whole = entry._replace(budget=entry.budget._replace(steps=max(entry.budget.steps, WHOLE_JOB.steps)))
        plan = turned(run.path.guesses, (), and_later=True)
        _judge_all(m, whole, follow(m, whole, Path(plan), replace(run.search, is_shallow=False)), judged)


def _first_path(m: Machine, entry: Entry, search: Search, judged: dict[object, int]) -> Run:
    """A path that gets to the end. Where it fails, a guess is turned; where that does not help, it goes on past."""
    # A try of an option would otherwise come to each of the same failures.
    plan, passed = m.way_through
    search.passed |= passed
    before: dict[ast.AST, Mapping[Site, bool]] = {}
    spent = 0
    for restarts in range(MAX_RESTARTS + 1):
        run = follow(m, entry, Path(plan), search)
        spent += run.steps
        _judge_all(m, entry, run, judged)
        if run.stopped is None or restarts == MAX_RESTARTS or (m.chosen and restarts > 1):
            break
        node, guesses = run.stopped.place.node, run.path.guesses
        blamed = [site for site, guess in guesses.items() if guess.bit & run.stopped.rests and not guess.forced]
        blamed = [site for site in blamed if site not in plan or plan[site] == guesses[site].likely]
        before.setdefault(node, plan)
        if blamed and restarts < MAX_RESTARTS // 2 and spent < max(entry.budget.paths, 1_000):
            plan = turned(guesses, blamed[-1:], and_later=False)
        else:
            search.passed.add(node)
            plan = before[node]
    if m.script and not m.chosen:
        _note_stops(m, run)
        m.way_through = plan, set(search.passed)
    return run


def _note_stops(m: Machine, run: Run) -> None:
    for stop in run.stops:
        # An exit is worth a word only if it leaves something out.
        if stop.reason and (not stop.is_exit or run.steps > stop.steps):
            m.report.stopped.append(Notice(*span_of(stop.place)[:2], f"{stop.reason}; what follows was still checked"))
    if run.stopped:
        m.report.stopped.append(
            Notice(*span_of(run.stopped.place)[:2], "the script fails here; the rest is not checked")
        )


def _worth_turning(run: Run) -> list[Guess]:
    matter = run.felt | run.steering | sum(guess.bit for guess in run.open)
    guesses = [x for x in run.path.guesses.values() if x.bit & matter and not x.forced and not x.nested]
    return sorted(guesses, key=lambda guess: -guess.difference)


def _plans(
    m: Machine, runs: Sequence[Run], tried: set[tuple[Site, bool]], is_thorough: bool
) -> Iterator[tuple[Run, Guess, dict[Site, bool]]]:
    """First a way to each answer that no path has had, and then each single change to the first path."""
    for run in runs:
        for guess in _worth_turning(run):
            if (guess.site, not guess.answer) not in tried and (is_thorough or is_promising(m, run, guess)):
                yield run, guess, turned(run.path.guesses, [guess.site], and_later=False)
    if len(first := _worth_turning(runs[0])) > 1:
        least = Difference.PLACEMENT if runs[0].search.is_thrifty else Difference.CODE
        for guess in first:
            is_felt = guess.difference >= least and guess.bit & runs[0].felt and not guess.subject.is_lost
            if is_felt or (is_thorough and guess.difference >= Difference.SHAPE):
                yield runs[0], guess, turned(runs[0].path.guesses, [guess.site], and_later=True)


def _note_untried(m: Machine, entry: Entry, runs: Sequence[Run], tried: set[tuple[Site, bool]]) -> None:
    guesses = [guess for run in runs for guess in _worth_turning(run) if is_promising(m, run, guess)]
    left = {guess.site for guess in guesses if (guess.site, not guess.answer) not in tried}
    if left and m.script and not m.chosen:
        message = f"the other side of {len(left)} of its tests was not followed to the end"
        m.report.untried.append(Notice(*span_of(entry.place)[:2], message))


def _judge_all(m: Machine, entry: Entry, run: Run, judged: dict[object, int]) -> None:
    """One mismatch may be met many times. It is judged a few of them, and always where it rests on no guess."""
    for suspect in run.suspects:
        finding = suspect.finding
        if _is_known(m, finding) or not _is_due(suspect, judged):
            continue
        from typednn._check.search.judging import Verdict, judge  # Most checks never need it.

        verdict, steps = judge(m, entry, run, suspect)
        judged[finding.span] += steps * MAX_JUDGED // entry.budget.confirming
        if verdict is Verdict.FINDING:
            m.report.findings.append(finding)
        elif verdict is Verdict.HELD_BACK and all(x[:2] != finding.span[:2] for x in m.report.held_back):
            m.report.held_back.append(Notice(*finding.span[:2], finding.message))


def _is_due(suspect: Suspect, judged: dict[object, int]) -> bool:
    span, guesses = suspect.finding.span, suspect.candidates
    case = (span, suspect.is_made_up, frozenset((guess.site, guess.answer) for guess in guesses))
    if case in judged or (guesses and judged.get(span, 0) >= MAX_JUDGED):
        return False
    judged[case] = judged[span] = judged.get(span, 0) + 1
    return True


def _is_known(m: Machine, finding: Finding) -> bool:
    return any(not finding.marks.isdisjoint(other.marks) for other in m.report.findings)
