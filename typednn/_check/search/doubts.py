"""What speaks against the guesses that a suspect needs. `judging` finds which those are.

A guess is *sound* if a run can really answer it either way: it is about an input, about data or about a round of a
loop. Any other is about a *gap*, which the program fixes and we have failed to work out, so one answer may never come.

    if args.fast: net.cuda()        # Sound, as the user chooses.
    if x.sum() > 0: x = x.cpu()     # Sound, as the data do.
    if helper(net): net.cuda()      # A gap, where `helper` is not followed.

Sizes and element types are judged more strictly, since the unknown ones often go with the tests of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import Final

from typednn._check.machine import Machine, Suspect
from typednn._check.project.nodes import walk
from typednn._check.report.findings import EXACT
from typednn._check.search.limits import MAX_GUESSES_AT_ONCE
from typednn._check.search.paths import Guess
from typednn._check.search.questions import (
    asks_for,
    assumes_a_form,
    assumes_a_size,
    compares_numbers,
    guesses_a_class,
    passes_over_an_item,
    picks_by_name,
    reads_form,
    reads_rank,
    reads_sizes,
    tests_a_class,
    tests_a_number,
)
from typednn._check.values.comparing import Difference
from typednn._check.values.objects import MISSING, Opaque
from typednn._rules.sizes import Formula, Unknown
from typednn._rules.values import Run

_HIGHEST_SCORE: Final = 1_000


def is_hopeless(m: Machine, suspect: Suspect) -> bool:
    """Whether its candidates speak against it, whatever replays would show of them."""
    code, candidates = suspect.finding.code, suspect.candidates
    # It is in the arm for another class of data. Turned, the guess might only let another call fail there.
    entered = [guess for guess in candidates if guess.answer and guess.site[0] in suspect.around]
    if any(guesses_a_class(guess) and not asks_for(guess, "torch.Tensor") for guess in entered):
        return True
    # One answer has also denied that something else is a tensor, which it has since proved to be.
    if any(x.is_tied and x.bit & suspect.open and not x.answer and asks_for(x, "torch.Tensor") for x in candidates):
        return True
    # A test passes for its author, so it has more likely been followed wrongly into the code that it tests.
    if m.library and m.library.holds_tests and suspect.finding.span.path != m.library.path and candidates:
        return True
    # With the likely answer it has a suspect of its own, if it fails there too.
    if any(guess.bit & suspect.rests and is_unlikely_gap(guess, suspect) for guess in candidates):
        return True
    if code == "device-mismatch":
        return any(_takes_lost_device_for_cpu(m, x) or _places_by_lost_device(x, suspect) for x in candidates)
    if code != "shape-mismatch":
        return False
    if _has_strayed(suspect):
        return True
    # It is in an arm for data of another size. Turned, the guess might only lead to the arm for a third.
    assumed = {guess.subject for guess in suspect.guesses.values() if guess.answer and assumes_a_size(guess)}
    if any(guess.subject in assumed and guess.bit & suspect.open for guess in candidates):
        return True
    # It is in an arm for a number that was lost, which may well be the rank that it has the wrong one of.
    numbers = [x for x in candidates if x.answer and x.bit & suspect.open and x.subject.is_lost and tests_a_number(x)]
    if numbers and suspect.is_about_rank:
        return True
    # It is in an arm for some rank or size of its operand, and the rules have not heard of that.
    guards = [guess for guess in candidates if guess.bit & suspect.guards and reads_form(guess.site[0])]
    if any(guess.subject.lineage[-1].of_tensor or guess.subject.is_lost for guess in guards):
        return True
    # A gap picks the items that the operation suits, and has had one answer for them all.
    if any(guess.is_tied and guess.bit & suspect.rests and guess.subject.is_gap for guess in entered):
        return True
    # Its sizes are unknown, and have come through many tests that were taken to go alike in all rounds.
    tied = sum(ties_sizes(guess, suspect) for guess in candidates)
    if tied > 2 * MAX_GUESSES_AT_ONCE and Formula in map(type, suspect.sizes):
        return True
    # Or they come of a guess at a rank, or of one test of sizes that has answered for several tensors.
    # While a library's part is built, its guesses leave no marks.
    felt = [x for x in candidates if x.bit & suspect.rests or (x.nested and suspect.is_building)]
    return any(reads_rank(x.site[0]) or (x.is_tied and reads_sizes(x.site[0])) for x in felt)


def _has_strayed(suspect: Suspect) -> bool:
    """Whether it depends on guesses, on a path that shows other signs of having been followed wrongly."""
    if suspect.candidates and suspect.follows_failure:
        return True
    gaps = sum(bool(x.bit & (suspect.rests | suspect.open)) and x.subject.is_lost for x in suspect.candidates)
    if gaps > MAX_GUESSES_AT_ONCE:
        return True
    return gaps > 1 and suspect.is_about_rank and any(isinstance(size, Unknown | Run) for size in suspect.sizes)


def is_refuted(m: Machine, suspect: Suspect, causes: list[Guess], gates: list[Guess]) -> bool:
    """More causes and gates never make it likelier."""
    code = suspect.finding.code
    is_exact = code in EXACT
    if any(is_doubtful(m, guess, suspect) for guess in causes + gates):
        return True
    if is_exact and any(not guess.about.free or compares_numbers(guess) for guess in causes):
        return True
    # A guess whose turn only makes the operands unknown has passed for a gate.
    placing = [guess for guess in gates if has_placed(guess, suspect)]
    felt = [x for x in gates if x in placing or ((is_exact or code == "discarded-move") and x.bit & suspect.rests)]
    if any(map(_is_about_a_gap, causes + placing)) or any(_is_unlikely(guess, suspect) for guess in causes + felt):
        return True
    choices = _choices(causes)
    deciding = _choices(choices + _since_first(causes, gates))
    if any(_are_related(one.subject, other.subject) for one, other in permutations(deciding, 2)):
        return True
    if sum(map(tests_a_number, deciding)) > 1:
        return True  # One number may be worked out from the other, as `depth - i` is.
    if code == "shape-mismatch":
        # An option that is picked by name comes with sizes of its own, which another option's default is not.
        if suspect.has_default_size and any(map(picks_by_name, causes + felt)):
            return True
        others = [*filter(picks_by_name, felt)] if m.script else _since_first(causes + felt, gates)
        return len(_choices(choices + others)) > 1 if choices or not m.script else False
    deciding = [guess for guess in deciding if guess.about not in m.of_launch]
    return len(deciding) > 1 and not all(guess.about.free for guess in deciding)


def _are_related(one: Opaque, other: Opaque) -> bool:
    """Whether one is worked out from the other, as `name.lower()` is, or both from one text."""
    return any(source is one or (source.kind == "str" and source in one.lineage) for source in other.lineage[1:])


def _since_first(guesses: Sequence[Guess], gates: Sequence[Guess]) -> list[Guess]:
    return [gate for gate in gates if any(guess.moment <= gate.moment for guess in guesses)]


def _choices(guesses: Sequence[Guess]) -> list[Guess]:
    """The tests of one unknown against several names, as in a chain of `elif`, are one choice."""
    return list({guess.subject if picks_by_name(guess) else guess: guess for guess in guesses}.values())


def is_unlikely_gap(guess: Guess, suspect: Suspect) -> bool:
    """Whether the operands come of a gap's less likely answer. It is a cause even if the other leaves them unknown."""
    # An arm that was left untried has put no marks on what it would have written.
    may_have_written = guess.bit & suspect.rests or not guess.leaves
    # Any value may decide a size, as None does where a placeholder is then made.
    least = Difference.OTHER if suspect.finding.code == "shape-mismatch" else Difference.CODE
    is_over = may_have_written and not guess.bit & suspect.open and guess.difference >= least
    return bool(is_over) and guess.answer != guess.likely and guess.subject.is_lost


def _is_about_a_gap(guess: Guess) -> bool:
    """The program fixes the ranks of its tensors, but not those of the data that an unread package describes."""
    if reads_rank(guess.site[0]):
        return guess.subject.lineage[-1].of_tensor
    return guess.subject.is_gap


def _is_unlikely(guess: Guess, suspect: Suspect) -> bool:
    """Whether its answer is more likely ours than the program's."""
    root = guess.subject.lineage[-1]
    if guess.subject.is_gap and (root.harmless or root.of_tensor or root.kind in ("bool", "str")) and not root.why:
        return True  # It is a plain value of Python's that was not worked out.
    if guess.about.is_count and not guess.answer:
        return True  # Some round of the loop may well be the one that it waits for.
    if guess.subject.varies and not guess.subject.free and picks_by_name(guess):
        return True  # As in `for key in batch: if key != "meta":`. Nothing says which entry that key goes with.
    return _is_out_of_range(guess) or _skips_on_constants(guess, suspect)


def is_doubtful(m: Machine, guess: Guess, suspect: Suspect) -> bool:
    """Whether a suspect that needs this guess, if only to be reached, may just show that the guess cannot be."""
    if guess.subject.was is not MISSING and guess.answer != guess.likely:
        return True  # The code that was handed the setting has most likely left it, and the rest goes with that.
    if guess.bit & suspect.guards and guess.subject.is_gap:
        return True  # It may well be there to keep such an operand out.
    if guess.bit & suspect.open and _skips_on_constants(guess, suspect):
        return True  # So may a test for a placeholder, such as one of zeros.
    if m.library and m.library.holds_tests and guess.bit & suspect.rests and picks_by_name(guess):
        return True  # A test's tables say which of its cases there are.
    if _finds_an_argument_missing(guess):
        return True
    if guesses_a_class(guess) and passes_over_an_item(guess) and not guess.bit & suspect.open:
        return True  # A helper that moves a batch would not have, if the item is the tensor that it is later used as.
    if guess.answer and (guess.bit & suspect.rests or not guess.bit & suspect.open) and assumes_a_size(guess):
        return True  # That branch is for other data, which may come from elsewhere too.
    if guess.answer and guess.bit & suspect.rests and guesses_a_class(guess) and asks_for(guess, "builtins.list"):
        return True  # So is one for data that come in several parts.
    if suspect.finding.code not in EXACT:
        return False
    if not guess.answer and guess.about.is_count:
        return True  # A loop may always be left on some count before its last, shorter batch.
    if guess.about.aliases:
        return True  # The value that was tested was known once, and the rest of the state goes with it.
    if has_no_data(suspect):
        return True  # The branch is likely not meant for so little data.
    if guess.answer and assumes_a_form(guess.about):
        return True  # That branch is for other data, with other sizes all round.
    if guess.subject.of_tensor and guess.subject.why and reads_sizes(guess.site[0]):
        return True  # The sizes that it tests may be known, and only lost on the way, as through `np.prod`.
    if guess.is_statement and guess.bit & suspect.open and not guess.leaves and _picks_a_layout(guess):
        return True  # The other operands are laid out for the arm that is really taken.
    if m.script:
        # A name that was lost may never be the one that this arm is for.
        return guess.answer and bool(guess.bit & suspect.open) and picks_by_name(guess) and guess.subject.is_gap
    # Not every option of a library goes with the default sizes, or suits every part that it is handed on to. Nor is
    # every model that a config can name meant for each class that reads configs.
    # What is worked out from an argument need not be able to have any class or size.
    is_setting = tests_a_class(guess) or picks_by_name(guess) or tests_a_number(guess)
    is_setting &= guess.subject.parent is not None
    # Nor need two arguments that one test has met have the same class.
    is_setting |= guesses_a_class(guess)
    return is_setting or suspect.is_building or guess.nested or not guess.about.free or compares_numbers(guess)


def _finds_an_argument_missing(guess: Guess) -> bool:
    """Whether a helper in another file, which allows None, takes for None what a trial's callers must give."""
    made, test = guess.subject.made, guess.about.test
    is_none = guess.answer and test is not None and test[0] == "==" and test[2] is None
    return is_none and guess.subject.is_required and made is not None and made.source is not guess.source


def ties_sizes(guess: Guess, suspect: Suspect) -> bool:
    return guess.is_tied and not guess.about.free and suspect.finding.code == "shape-mismatch"


def has_no_data(suspect: Suspect) -> bool:
    return any(0 in shape for shape in suspect.finding.shapes)


def has_placed(guess: Guess, suspect: Suspect) -> bool:
    """Whether its statement is over, and has left another device or element type than its other answer would."""
    return guess.difference is Difference.PLACEMENT and not (guess.leaves or guess.bit & suspect.open)


def _picks_a_layout(guess: Guess) -> bool:
    """Whether it tests a tensor's rank, or a flag that the program has set and we have lost."""
    root = guess.subject.lineage[-1]
    if root.of_tensor:
        return reads_rank(guess.site[0])
    return root.kind == "any" and guess.about is guess.subject and guess.subject.is_gap


def _is_out_of_range(guess: Guess) -> bool:
    """Whether it has a score no better than the number with which a search for the best one starts."""
    match guess.about.test:
        case ("<" | ">" as operator, subject, int() | float() as limit) if subject.kind == "float" and not subject.free:
            is_low = guess.answer == (operator == "<")
            return limit <= 0 if is_low else limit >= _HIGHEST_SCORE
    return False


def _skips_on_constants(guess: Guess, suspect: Suspect) -> bool:
    """Whether it leaves a tensor as it was, by a test of values that may well be the same in every run."""
    root, origin = guess.subject.lineage[-1], suspect.finding.origin
    is_older = origin is not None and origin.line < getattr(guess.site[0], "lineno", 0)
    return root.of_tensor and bool(root.why) and is_older


def _takes_lost_device_for_cpu(m: Machine, guess: Guess) -> bool:
    """That device is most likely the GPU that the rest of the program is on."""
    test, owner = guess.about.test, guess.subject.parent
    if test is None:
        asks_is_cuda = owner is not None and owner.derived.get(("is_cuda",)) is guess.subject
        return asks_is_cuda and not guess.answer and not (guess.subject.free and m.script)
    if test[0] != "==" or test[2] != ("cpu" if guess.answer else "cuda") or guess.subject.free:
        return False
    return any(unknown.kind == "device" for unknown in guess.subject.lineage)


def _places_by_lost_device(guess: Guess, suspect: Suspect) -> bool:
    """Whether an operand was moved after a test of where something else is, which is not known."""
    reads_device = any(getattr(node, "attr", "") in ("device", "is_cuda") for node in walk(guess.site[0]))
    is_felt = bool(guess.bit & suspect.rests) and not guess.bit & suspect.open
    return reads_device and is_felt and guess.subject.is_lost and guess.difference >= Difference.CODE
