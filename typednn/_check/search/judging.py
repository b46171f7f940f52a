"""Whether a suspect can happen, or only shows that two guesses were tied in a way that is not seen.

A suspect comes with *candidates*: the guesses that its operands are marked with, and those that were open or steering.
With none, it is a finding. Otherwise its path is replayed with candidates turned, many at once and then by halves.
One whose turn makes the operation pass is a *cause*; one whose turn leads elsewhere is a *gate*.

    if fast: net.cuda()             # A cause: turned, the call passes.
    if verbose: level = 2           # No candidate: `level` never reaches the call.
    if evaluate: net(x)             # A gate: turned, the call is not reached.

One cause can hold by itself if it is sound (see `doubts`). Two deciding guesses can only if both are about *free*
unknowns, which are inputs of the program.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from typednn._check.machine import Machine, Run, Suspect, Witness
from typednn._check.report.findings import EXACT
from typednn._check.search import doubts
from typednn._check.search.following import Entry, follow
from typednn._check.search.limits import MAX_GUESSES_AT_ONCE, MAX_STEPS
from typednn._check.search.paths import Guess, Path, Search, turned
from typednn._check.search.questions import fixes_a_size
from typednn._check.values.comparing import Difference
from typednn._rules.structs import dataclass, field


class Verdict(Enum):
    FINDING = auto()
    # It needs guesses that may not hold together.
    HELD_BACK = auto()
    # It rests on a value that the program was never given.
    MADE_UP = auto()


def replay(m: Machine, entry: Entry, search: Search, suspect: Suspect, turning: Sequence[Guess] = ()) -> Run:
    """Follows a suspect's path again, until it comes. The guesses to turn may also be those of another replay."""
    guesses = {**suspect.guesses, **{guess.site: guess for guess in turning}}
    plan = turned(guesses, [guess.site for guess in turning], and_later=True)
    most_steps = min(MAX_STEPS, 2 * suspect.steps + 2_000)
    # Its other suspects are not judged, so what only it reaches does not count as checked.
    checked = m.ops, m.sides, m.reached
    m.ops, m.sides, m.reached = {}, {}, dict(m.reached)
    try:
        return follow(m, entry, Path(plan), search.replayed(), suspect.finding, most_steps)
    finally:
        m.ops, m.sides, m.reached = checked


@dataclass
class _Trial:
    m: Machine
    entry: Entry
    search: Search
    suspect: Suspect
    steps: int = 0
    causes: list[Guess] = field(default_factory=list)
    gates: list[Guess] = field(default_factory=list)
    # Those for which the budget left no replay.
    unsorted: list[Guess] = field(default_factory=list)
    # Whether a guess that it needs makes the program fail sooner, so that nobody runs it that way.
    fails_sooner: bool = False

    def replay(self, guesses: Sequence[Guess], entry: Entry | None = None) -> Run:
        run = replay(self.m, entry or self.entry, self.search, self.suspect, guesses)
        self.steps += run.steps + run.detour_steps
        if run.confirmed and self.suspect.finding.code in EXACT and (later := self._next_in_chain(run, guesses)):
            return self.replay([*guesses, *later], entry) if len(guesses) < len(self.suspect.guesses) + 3 else run
        return run

    def _next_in_chain(self, run: Run, guesses: Sequence[Guess]) -> list[Guess]:
        """A turn may only lead to another test of the same unknown, as in a chain of `elif`, that fails alike."""
        sites = {guess.site for guess in guesses}
        subjects = {guess.subject for site, guess in run.path.guesses.items() if site in sites}
        new = [x for site, x in run.path.guesses.items() if site not in self.suspect.guesses and site not in sites]
        return [guess for guess in new if guess.subject in subjects and not guess.forced]

    def sort_out(self, guesses: Sequence[Guess]) -> None:
        if not guesses or self.is_refuted():
            return
        if self.steps > self.entry.budget.confirming:
            self.unsorted += guesses
            # Past the budget, the marks on the operands decide, of the guesses that were seen to change that part.
            part = Difference.SHAPE if self.suspect.finding.code == "shape-mismatch" else Difference.PLACEMENT
            felt = [x for x in guesses if x.bit & self.suspect.rests]
            self.causes += [x for x in felt if x.difference is part or doubts.ties_sizes(x, self.suspect)]
            if not self.m.script and self.suspect.finding.code in EXACT:
                # Nothing has shown that the trial's sizes were not made up by these.
                any_may = len(self.suspect.candidates) > MAX_GUESSES_AT_ONCE or doubts.has_no_data(self.suspect)
                self.causes += [guess for guess in guesses if any_may or fixes_a_size(guess)]
            return
        run = self.replay(guesses)
        is_resized = run.confirmed is not None and run.confirmed.shapes != self.suspect.finding.shapes
        if is_resized and len(guesses) == 1 and doubts.ties_sizes(guesses[0], self.suspect):
            # It fails if all rounds go one way and if all go the other, but they need not.
            self.causes.append(guesses[0])
        # With two causes turned, the same line may fail the other way round.
        is_same = run.confirmed is not None and run.confirmed.message == self.suspect.finding.message
        # And the turns of two tests of one unknown may undo each other, unless a script's operands rest on no guess.
        is_marked = bool(self.suspect.rests | self.suspect.open) or not self.m.script
        has_pair = len({guess.subject for guess in guesses}) < len(guesses)
        may_cancel = self.suspect.finding.code in EXACT and is_marked and has_pair
        if run.confirmed and (len(guesses) == 1 or (is_same and not may_cancel)):
            # `a and b` fails as well with both turned as with `b` alone false.
            for first, second in pairwise(guesses):
                if _are_one_test(first, second) and second.difference is Difference.PLACEMENT:
                    self.sort_out([second])
            # One turn may have decided the test of another in the same old way, and so have kept that from being tried.
            spared = [guess for guess in guesses if guess.site not in run.path.guesses and self._has_changed(guess)]
            if len(spared) < len(guesses):
                self.sort_out(spared)
            return
        if len(guesses) > 1:
            decisive = len(self.causes + self.gates)
            self.sort_out(guesses[len(guesses) // 2 :])
            self.sort_out(guesses[: len(guesses) // 2])
            is_joint = run.watched_passed and not run.confirmed and len(self.causes + self.gates) == decisive
            if is_joint and self.suspect.finding.code in EXACT:
                # It passes only if guesses of both halves are turned.
                self.causes += [guess for guess in guesses if guess.bit & self.suspect.rests]
        elif run.watched_passed or doubts.is_unlikely_gap(guesses[0], self.suspect):
            self.causes.append(guesses[0])
        else:
            self.gates.append(guesses[0])
        if len(guesses) == 1 and (run.watched_passed or doubts.has_placed(guesses[0], self.suspect)):
            self.fails_sooner |= any(node not in run.faults for node in self.suspect.faults)

    def _has_changed(self, guess: Guess) -> bool:
        """Whether its other answer was seen to leave other operands."""
        least = Difference.SHAPE if self.suspect.finding.code == "shape-mismatch" else Difference.CODE
        return bool(guess.bit & self.suspect.rests) and guess.difference >= least

    def may_rest_on_our_gaps(self) -> bool:
        """One more replay, past the budget, turns all that would refute it by being a cause."""
        gaps = [x for x in self.unsorted if x.subject.is_gap and x.difference >= Difference.CODE]
        if self.suspect.finding.code in EXACT:
            gaps += [x for x in self.unsorted if self._may_be_felt(x) and not x.about.free and x not in gaps]
        if not gaps or (run := self.replay(gaps)).confirmed:
            return False
        return run.watched_passed or (any(map(self._may_be_felt, gaps)) and self.suspect.finding.code in EXACT)

    def _may_be_felt(self, guess: Guess) -> bool:
        """An arm that was left out has put no marks on what it would have written, and a layer's weights have none."""
        is_unmarked = guess.answer != guess.likely or guess.difference is Difference.PART
        return bool(guess.bit & self.suspect.rests) or (guess.subject.is_lost and is_unmarked)

    def is_refuted(self) -> bool:
        return self.fails_sooner or doubts.is_refuted(self.m, self.suspect, self.causes, self.gates)


def judge(m: Machine, entry: Entry, found_on: Run, suspect: Suspect) -> tuple[Verdict, int]:
    """The verdict, and the steps that it took."""
    if suspect.is_made_up or (m.chosen and suspect.has_default_size and suspect.finding.code == "shape-mismatch"):
        return Verdict.MADE_UP, 0
    if doubts.is_hopeless(m, suspect) or _was_refuted(m, suspect):
        return Verdict.HELD_BACK, 0
    trial = _Trial(m, entry, found_on.search, suspect)
    if found_on.has_skipped and not trial.replay(()).confirmed:
        return Verdict.MADE_UP, trial.steps
    for start in entry.vaguer(suspect):
        run = trial.replay((), entry._replace(start=start))
        if not run.confirmed and (run.watched_passed or suspect.finding.code in EXACT):
            return Verdict.MADE_UP, trial.steps
    gates = [x for x in suspect.candidates if x.leaves or (x.is_statement and x.bit & suspect.open)]
    others = [guess for guess in suspect.candidates if guess not in gates]
    trial.sort_out([guess for guess in others if guess.bit & (suspect.rests | suspect.open)])
    trial.sort_out([guess for guess in others if not guess.bit & (suspect.rests | suspect.open)])
    # A gate would spoil any group that it was turned with, and most make no difference to the verdict.
    for gate in reversed(gates):
        is_doubtful = doubts.is_doubtful(m, gate, suspect)
        # One that has left a function may have decided what that returned.
        may_cause = gate.bit & suspect.rests and not gate.bit & suspect.open
        deciding = trial.causes if m.script else trial.causes + [x for x in trial.gates if x.bit & suspect.rests]
        if is_doubtful or may_cause or any(guess.moment < gate.moment for guess in deciding):
            trial.sort_out([gate])
    if trial.is_refuted() or trial.may_rest_on_our_gaps():
        if m.script and trial.causes + trial.gates:
            answers = {(guess.site[0], guess.answer) for guess in trial.causes + trial.gates}
            m.refuted.setdefault((suspect.finding.span, suspect.finding.message), []).append(answers)
        return Verdict.HELD_BACK, trial.steps
    if m.script:
        m.witnesses[suspect.finding.span] = Witness(suspect, found_on.search, m.chosen)
    return Verdict.FINDING, trial.steps


def _was_refuted(m: Machine, suspect: Suspect) -> bool:
    """Whether another path has had it with the same answers to the tests that decided against it."""
    answers = {(guess.site[0], guess.answer) for guess in suspect.candidates}
    return any(each <= answers for each in m.refuted.get((suspect.finding.span, suspect.finding.message), ()))


def _are_one_test(first: Guess, second: Guess) -> bool:
    (node, caller), (other, other_caller) = first.site, second.site
    is_on_one_line = getattr(node, "end_lineno", 0) == getattr(other, "lineno", None)
    return is_on_one_line and caller is other_caller
