"""Whether a suspect can happen, or only shows that two guesses were tied in a way that is not seen.

A suspect comes with *candidates*: the guesses that its operands are marked with, and those that were open or steering.
With none, it is a finding. Otherwise its path is replayed with candidates turned, many at once and then by halves.
One whose turn makes the operation pass is a *cause*; one whose turn leads elsewhere is a *gate*.

    if fast: net.cuda()             # A cause: turned, the call passes.
    if verbose: level = 2           # No candidate: `level` never reaches the call.
    if evaluate: net(x)             # A gate: turned, the call is not reached.

One cause can hold by itself, unless it is about something that the program fixes and we have failed to work out. Two
deciding guesses can only if both are about *free* unknowns, which are inputs of the program. Sizes and element types
are judged more strictly, since the unknown ones often go with the tests of them.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Final

from typednn._check.machine import Machine, Run, Suspect, Witness
from typednn._check.report.findings import EXACT
from typednn._check.search.following import Entry, follow
from typednn._check.search.limits import MAX_GUESSES_AT_ONCE, MAX_STEPS
from typednn._check.search.paths import Guess, Path, Search, turned
from typednn._check.values.comparing import Difference
from typednn._check.values.objects import Opaque
from typednn._rules.sizes import Formula
from typednn._rules.structs import dataclass, field

_HIGHEST_SCORE: Final = 1_000
_RANK: Final = re.compile(r"\.n?dim\b|len\([\w.]+\.(shape|size\(\))\)")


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
            self.causes += [x for x in felt if x.difference is part or _ties_sizes(x, self.suspect)]
            if not self.m.script and self.suspect.finding.code in EXACT:
                # Nothing has shown that the trial's sizes were not made up by these.
                is_tangled = len(self.suspect.candidates) > MAX_GUESSES_AT_ONCE
                self.causes += [x for x in guesses if is_tangled or _has_no_data(self.suspect) or _fixes_a_size(x)]
            return
        run = self.replay(guesses)
        is_resized = run.confirmed is not None and run.confirmed.shapes != self.suspect.finding.shapes
        if is_resized and len(guesses) == 1 and _ties_sizes(guesses[0], self.suspect):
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
            return
        if len(guesses) > 1:
            decisive = len(self.causes + self.gates)
            self.sort_out(guesses[len(guesses) // 2 :])
            self.sort_out(guesses[: len(guesses) // 2])
            is_joint = run.watched_passed and not run.confirmed and len(self.causes + self.gates) == decisive
            if is_joint and self.suspect.finding.code in EXACT:
                # It passes only if guesses of both halves are turned.
                self.causes += [guess for guess in guesses if guess.bit & self.suspect.rests]
        else:
            (self.causes if run.watched_passed else self.gates).append(guesses[0])

    def may_rest_on_our_gaps(self) -> bool:
        """One more replay, past the budget, turns all that would refute it by being a cause."""
        gaps = [x for x in self.unsorted if _is_our_gap(x.subject) and x.difference >= Difference.CODE]
        if self.suspect.finding.code in EXACT:
            gaps += [x for x in self.unsorted if x.bit & self.suspect.rests and not x.about.free and x not in gaps]
        if not gaps or (run := self.replay(gaps)).confirmed:
            return False
        is_felt = any(guess.bit & self.suspect.rests for guess in gaps)
        return run.watched_passed or (is_felt and self.suspect.finding.code in EXACT)

    def is_refuted(self) -> bool:
        """More causes and gates never make it likelier."""
        suspect, code = self.suspect, self.suspect.finding.code
        is_exact = code in EXACT
        if is_exact and any(_is_doubtful(self.m, guess, suspect) for guess in self.causes + self.gates):
            return True
        first = min((guess.moment for guess in self.causes), default=None)
        causes = _choices(self.causes)
        deciding = _choices(causes + [gate for gate in self.gates if first is not None and gate.moment > first])
        if any(isinstance(guess.site[0], ast.Try) for guess in self.causes if guess.answer):
            return True  # What is not followed may never raise.
        if code == "device-mismatch" and any(_takes_lost_device_for_cpu(self.m, x) for x in suspect.candidates):
            return True  # It is most likely the GPU that the rest of the program is on.
        if any(_asks_lost_device(guess) for guess in self.causes):
            return True  # It may well be asking where the very weights are that the tensor then meets.
        # A guess whose turn only makes the operands unknown has passed for a gate.
        is_strict = is_exact or code == "discarded-move"
        felt = [x for x in self.gates if (is_strict and x.bit & suspect.rests) or _has_placed(x, suspect)]
        if any(guess.about.is_count and not guess.answer for guess in self.causes + felt):
            return True  # Some round of the loop may well be the one that it waits for.
        if any(_is_our_gap(guess.subject) for guess in self.causes + felt):
            return True
        for guess in self.causes + felt:
            if _picks_unknown_key(guess) or _is_out_of_range(guess) or _skips_on_constants(guess, suspect):
                return True
        if any(one.subject in _forebears(other.subject)[1:] for one in deciding for other in deciding):
            return True  # One is worked out from the other, as `name.lower()` is.
        if sum(map(_tests_a_number, deciding)) > 1:
            return True  # One number may be worked out from the other, as `depth - i` is.
        if is_exact and any(not guess.about.free or _compares_numbers(guess) for guess in self.causes):
            return True
        if code == "shape-mismatch":
            # An option that is picked by name comes with sizes of its own, which another option's default is not.
            is_paired = suspect.has_default_size and any(map(_picks_by_name, self.causes))
            first = min((guess.moment for guess in self.causes + felt), default=None)
            later = [gate for gate in self.gates if first is not None and gate.moment >= first]
            return is_paired or len(causes if self.m.script else _choices(causes + later)) > 1
        deciding = [guess for guess in deciding if guess.about not in self.m.of_launch]
        return len(deciding) > 1 and not all(guess.about.free for guess in deciding)


def judge(m: Machine, entry: Entry, found_on: Run, suspect: Suspect) -> tuple[Verdict, int]:
    """The verdict, and the steps that it took."""
    if suspect.is_made_up or (m.chosen and suspect.has_default_size and suspect.finding.code == "shape-mismatch"):
        return Verdict.MADE_UP, 0
    if suspect.finding.code in EXACT and any(_has_picked_a_class(x, suspect) for x in suspect.candidates):
        return Verdict.HELD_BACK, 0
    if _is_tangled(suspect) or _rests_on_a_layout(suspect) or _was_refuted(m, suspect):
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
        is_doubtful = suspect.finding.code in EXACT and _is_doubtful(m, gate, suspect)
        # One that has left a function may have decided what that returned.
        may_cause = gate.bit & suspect.rests and not gate.bit & suspect.open
        felt = [x for x in trial.gates if x.bit & suspect.rests and not m.script]
        if is_doubtful or may_cause or any(guess.moment < gate.moment for guess in trial.causes + felt):
            trial.sort_out([gate])
    if trial.is_refuted() or trial.may_rest_on_our_gaps():
        if m.script and trial.causes + trial.gates:
            answers = {(guess.site, guess.answer) for guess in trial.causes + trial.gates}
            m.refuted.setdefault((suspect.finding.span, suspect.finding.message), []).append(answers)
        return Verdict.HELD_BACK, trial.steps
    if m.script:
        m.witnesses[suspect.finding.span] = Witness(suspect, found_on.search, m.chosen)
    return Verdict.FINDING, trial.steps


def _was_refuted(m: Machine, suspect: Suspect) -> bool:
    """Whether another path has had it with the same answers to the guesses that decided against it."""
    answers = {(guess.site, guess.answer) for guess in suspect.candidates}
    return any(each <= answers for each in m.refuted.get((suspect.finding.span, suspect.finding.message), ()))


def _is_tangled(suspect: Suspect) -> bool:
    """Whether its sizes are unknown, and have come through many tests that were taken to go alike in all rounds."""
    tied = sum(_ties_sizes(guess, suspect) for guess in suspect.candidates)
    return tied > 2 * MAX_GUESSES_AT_ONCE and Formula in map(type, suspect.sizes)


def _rests_on_a_layout(suspect: Suspect) -> bool:
    """Whether its sizes come of a guess at a rank, or of one test of sizes that has answered for several tensors."""
    if suspect.finding.code != "shape-mismatch":
        return False
    # While a library's part is built, its guesses leave no marks.
    felt = [x for x in suspect.candidates if x.bit & suspect.rests or (x.nested and suspect.is_building)]
    return any(_RANK.search(ast.unparse(x.site[0])) or (x.is_tied and _reads_sizes(x.site[0])) for x in felt)


def _is_doubtful(m: Machine, guess: Guess, suspect: Suspect) -> bool:
    """Whether a finding about sizes or types that needs this guess may only show that the guess cannot be."""
    if not guess.answer and guess.about.is_count:
        return True  # A loop may always be left on some count before its last, shorter batch.
    if guess.about.aliases:
        return True  # The value that was tested was known once, and the rest of the state goes with it.
    if _has_no_data(suspect):
        return True  # The branch is likely not meant for so little data.
    if guess.answer and _assumes_a_form(guess.about):
        return True  # That branch is for other data, with other sizes all round.
    if guess.subject.of_tensor and guess.subject.why and _reads_sizes(guess.site[0]):
        return True  # The sizes that it tests may be known, and only lost on the way, as through `np.prod`.
    if guess.is_statement and guess.bit & suspect.open and not guess.leaves and _picks_a_layout(guess):
        return True  # The other operands are laid out for the arm that is really taken.
    # Not every option of a library goes with the default sizes, or suits every part that it is handed on to. Nor is
    # every model that a config can name meant for each class that reads configs.
    # What is worked out from an argument need not be able to have any class.
    is_class_test = guess.about.test is not None and guess.about.test[0] == "isinstance"
    is_setting = (is_class_test or _picks_by_name(guess)) and guess.subject.parent is not None
    # Nor need two arguments that one test has met have the same class.
    is_setting |= is_class_test and guess.is_tied
    return m.script is None and (
        is_setting or suspect.is_building or guess.nested or not guess.about.free or _compares_numbers(guess)
    )


def _picks_a_layout(guess: Guess) -> bool:
    """Whether it tests a tensor's rank, or a flag that the program has set and we have lost."""
    root = _forebears(guess.subject)[-1]
    if root.of_tensor:
        return _RANK.search(ast.unparse(guess.site[0])) is not None
    is_lost = root.kind == "any" and not (root.free or root.on_gpu or root.on_cpu or root.is_host_data or root.varies)
    return is_lost and guess.about is guess.subject


def _reads_sizes(test: ast.AST) -> bool:
    return any(type(node) is ast.Attribute and node.attr in ("shape", "size") for node in ast.walk(test))


def _ties_sizes(guess: Guess, suspect: Suspect) -> bool:
    return guess.is_tied and not guess.about.free and suspect.finding.code == "shape-mismatch"


def _has_placed(guess: Guess, suspect: Suspect) -> bool:
    """Whether its statement is over, and has left another device or element type than its other answer would."""
    return guess.difference is Difference.PLACEMENT and not (guess.leaves or guess.bit & suspect.open)


def _are_one_test(first: Guess, second: Guess) -> bool:
    (node, caller), (other, other_caller) = first.site, second.site
    is_on_one_line = getattr(node, "end_lineno", 0) == getattr(other, "lineno", None)
    return is_on_one_line and caller is other_caller


def _has_no_data(suspect: Suspect) -> bool:
    return any(0 in shape for shape in suspect.finding.shapes)


def _fixes_a_size(guess: Guess) -> bool:
    test = guess.about.test
    return guess.answer and guess.about.free and test is not None and test[0] == "==" and type(test[2]) is int


def _forebears(unknown: Opaque) -> list[Opaque]:
    line = [unknown]
    while line[-1].parent:
        line.append(line[-1].parent)
    return line


def _is_our_gap(unknown: Opaque) -> bool:
    """Whether it is unknown only because Python or a library is not followed, so that one answer may never come."""
    *derived, root = _forebears(unknown)
    if root.of_tensor:
        # Its sizes and values are data, and its flags are not.
        return bool(derived) and derived[-1].kind not in ("int", "float")
    if root.free or root.is_host_data or root.varies or root.on_gpu or root.on_cpu or root.why:
        return False
    return root.kind in ("bool", "str") or (root.harmless and root.kind == "any")


def _picks_unknown_key(guess: Guess) -> bool:
    """As in `for key in batch: if key != "meta":`. Nothing says which of the entries that key goes with."""
    return guess.subject.varies and not guess.subject.free and _picks_by_name(guess)


def _is_out_of_range(guess: Guess) -> bool:
    """Whether it has a score no better than the number with which a search for the best one starts."""
    if guess.subject.kind != "float" or not guess.about.test or not _tests_a_number(guess):
        return False
    operator, _, limit = guess.about.test
    assert isinstance(limit, int | float)
    is_low = guess.answer == (operator == "<")
    return operator in ("<", ">") and not guess.subject.free and (limit <= 0 if is_low else limit >= _HIGHEST_SCORE)


def _skips_on_constants(guess: Guess, suspect: Suspect) -> bool:
    """Whether it leaves a tensor as it was, by a test of values that may well be the same in every run."""
    root, origin = _forebears(guess.subject)[-1], suspect.finding.origin
    is_older = origin is not None and origin.line < getattr(guess.site[0], "lineno", 0)
    return root.of_tensor and bool(root.why) and is_older


def _asks_is_cuda(guess: Guess) -> bool:
    owner = guess.subject.parent
    return owner is not None and not guess.about.test and owner.derived.get(("is_cuda",)) is guess.subject


def _asks_lost_device(guess: Guess) -> bool:
    return _asks_is_cuda(guess) and not guess.subject.free


def _takes_lost_device_for_cpu(m: Machine, guess: Guess) -> bool:
    test = guess.about.test
    if _asks_is_cuda(guess) and not (guess.subject.free and m.script):
        return not guess.answer
    if test is None or test[0] != "==" or test[2] != ("cpu" if guess.answer else "cuda") or guess.subject.free:
        return False
    return any(unknown.kind == "device" for unknown in _forebears(guess.subject))


def _assumes_a_form(about: Opaque) -> bool:
    """Whether it tests the class of something that the program has made, or for one size or rank of a tensor."""
    if about.free or about.test is None:
        return False
    operator, subject, _ = about.test
    return operator == "isinstance" or (operator == "==" and subject.parent is not None and subject.parent.of_tensor)


def _has_picked_a_class(guess: Guess, suspect: Suspect) -> bool:
    """Whether an operand has its type from `type(x) is int` or the like, said of one item for all the others."""
    match guess.site[0]:
        case ast.Compare(ast.Call(ast.Name("type"))) if guess.subject.varies and guess.bit & suspect.rests:
            return guess.difference is Difference.PLACEMENT
    return False


def _choices(guesses: Sequence[Guess]) -> list[Guess]:
    """The tests of one unknown against several names, as in a chain of `elif`, are one choice."""
    return list({guess.subject if _picks_by_name(guess) else guess: guess for guess in guesses}.values())


def _tests_a_number(guess: Guess) -> bool:
    test = guess.about.test
    return test is not None and type(test[2]) in (int, float)


def _compares_numbers(guess: Guess) -> bool:
    return guess.about.kind != "bool" and _tests_a_number(guess)


def _picks_by_name(guess: Guess) -> bool:
    test = guess.about.test
    return test is not None and isinstance(test[2], str | tuple)
