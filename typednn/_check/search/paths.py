"""One path through a program: the guesses made at tests that cannot be decided, and what follows from them.

A guess belongs to a *site*, which is a test and the call through which it was reached, and holds each time that the
path comes by there. Its answer becomes a *constraint* on the unknown that was tested, so `n > 4` and a later `n < 2`
are not both true.
"""

from __future__ import annotations

import ast
import operator
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import lru_cache
from typing import Any, Final, Literal, NamedTuple, TypeAlias, TypeVar

from typednn._check.project.sources import Source
from typednn._check.values.comparing import Difference
from typednn._check.values.objects import CONSTANTS, MISSING, Kind, Opaque, Tensor, now
from typednn._rules.structs import dataclass, field, replace

K = TypeVar("K")
V = TypeVar("V")
Log: TypeAlias = list[tuple[dict[Any, Any], object, object, int]]
Site: TypeAlias = tuple[ast.AST, ast.AST | None]

_HOLDS: Final[dict[str, Callable[[Any, Any], object]]] = {
    "==": operator.eq,
    "is": operator.is_,
    "<": operator.lt,
    ">": operator.gt,
    "in": lambda value, options: value in options,
    "true": lambda value, _: bool(value),
}


@dataclass(eq=False, slots=True)
class Guess:
    site: Site
    source: Source
    answer: bool
    likely: bool
    # The result of the test, and the unknown that it tests.
    about: Opaque
    subject: Opaque
    # Whether the other answer only leads to an error.
    forced: bool
    # Whether it was made inside a part of the module that a library is tried with.
    nested: bool
    bit: int
    moment: int
    # Whether a detour is trying this answer.
    is_turning: bool
    difference: Difference = Difference.CODE
    # While it is open, what one of its answers leaves, and in which frame.
    waits: Literal["", "return", "loop"] = ""
    frame: object = None
    # Whether it is the test of an `if`, and whether one of its answers has been seen to leave a function or a loop.
    is_statement: bool = False
    leaves: bool = False
    # Whether its other answer leads to code that no detour has followed to its end.
    hides_code: bool = False
    # Whether it has led to a wrapper, such as `DataParallel`, that was then given tensors on the CPU.
    brings_inputs: bool = False
    # Whether it has also answered for another unknown, as in the next round of a loop.
    is_tied: bool = False


class Outcome(NamedTuple):
    """What a detour has shown."""

    is_idle: bool
    waits: Literal["", "return", "loop"]
    difference: Difference
    steps: int


@dataclass
class Search:
    """What the paths of one entry point learn for each other."""

    # The steps that are left for detours.
    room: int = 0
    # Whether a failure is stepped over. It is not in an import, which goes on with its next statement.
    goes_on: bool = True
    # Whether dear parts are left out (see `summaries`).
    is_shallow: bool = False
    # Whether a dear round of a loop stands for the others at once.
    is_brief: bool = False
    # Whether the file's trials have used up their spare steps (see `openings` and `summaries`).
    is_thrifty: bool = False
    # See `chores`.
    skips_chores: bool = False
    # By site, by the number of times that it was merged before on the path, and by the statement that was run again.
    outcomes: dict[tuple[Site, int, ast.stmt], Outcome] = field(default_factory=dict)
    turned: set[Site] = field(default_factory=set)
    # For a guess that may go both ways in one loop, what its other answer adds to the lists with these names.
    other_rounds: dict[Site, dict[object, Tensor]] = field(default_factory=dict)
    # The failures that no guess avoids.
    passed: set[ast.AST] = field(default_factory=set)

    def remember(self, key: tuple[Site, int, ast.stmt], is_idle: bool, guess: Guess, steps: int) -> None:
        self.outcomes.setdefault(key, Outcome(is_idle, guess.waits, guess.difference, steps))

    def replayed(self) -> Search:
        """For a path that is to merge what the others did, and try nothing new."""
        return replace(self, room=0, skips_chores=False)


class Facts(dict[K, V]):
    """A dict that logs what is assigned in it, with the old value and the moment."""

    __slots__ = ("log",)

    def __init__(self, log: Log) -> None:
        self.log = log

    def __setitem__(self, key: K, value: V) -> None:
        self.log.append((self, key, self.get(key, MISSING), now()))
        dict.__setitem__(self, key, value)


class Constraint(NamedTuple):
    """That a comparison of an unknown with a constant came out as `answer`."""

    operator: str
    constant: Any
    answer: bool

    def allows(self, value: object) -> bool:
        try:
            return bool(_HOLDS[self.operator](value, self.constant)) == self.answer
        except TypeError:
            return False


class Path:
    """`plan` fixes some guesses. The others take an answer that is not in `tried` yet, or else the likely one."""

    def __init__(self, plan: Mapping[Site, bool] | None = None, tried: Set[tuple[Site, bool]] = frozenset()) -> None:
        self.plan, self.tried = plan or {}, tried
        # The sites whose other answer has made the program fail.
        self.forced: set[Site] = set()
        self.log: Log = []
        self.guesses = Facts[Site, Guess](self.log)
        self.answers = Facts[Opaque, bool](self.log)
        # The unknowns whose value, class or range a test has told, and the bits of the guesses that told it.
        self.values = Facts[Opaque, object](self.log)
        self.classes = Facts[Opaque, object](self.log)
        self.constraints = Facts[Opaque, tuple[Constraint, ...]](self.log)
        self.decided: dict[Opaque, int] = {}
        # torch's global settings.
        self.settings = Facts[str, Any](self.log)

    def answer_at(self, site: Site, likely: bool, forced: bool) -> bool:
        other_is_new = not forced and (site, likely) in self.tried and (site, not likely) not in self.tried
        return self.plan.get(site, likely != other_is_new)

    def logged_before(self, moment: int) -> int:
        return bisect_left(self.log, moment, key=operator.itemgetter(3))

    def retract(self, guess: Guess) -> None:
        """Forgets a guess, and what it has told of its unknown."""
        start = self.logged_before(guess.moment)
        self.decided[guess.subject] &= ~guess.bit
        others = []
        for entry in reversed(self.log[start:]):
            facts, key, old, _ = entry
            if facts is self.guesses:
                is_its = key == guess.site
            elif facts is self.answers:
                is_its = type(key) is Opaque and (key.test[1] if key.test else key) is guess.subject
            else:
                # What the program itself has stored there stays.
                is_its = key is guess.subject and (facts is not self.values or type(facts.get(key)) in CONSTANTS)
            if not is_its:
                others.append(entry)
            elif old is MISSING:
                facts.pop(key, None)
            else:
                dict.__setitem__(facts, key, old)
        self.log[start:] = reversed(others)

    def allows(self, unknown: Opaque, constraint: Constraint) -> bool:
        """Whether some value satisfies this and all that the path has assumed of the unknown."""
        return constraint.answer in self.possible(unknown, constraint.operator, constraint.constant)

    def possible(self, unknown: Opaque, operator: str, constant: object) -> tuple[bool, ...]:
        """The answers to a test that go with all that the path has assumed of the unknown."""
        return _possible(unknown.kind, unknown.is_true, self.constraints.get(unknown, ()), operator, constant)

    def assume(self, unknown: Opaque, constraint: Constraint) -> None:
        self.constraints[unknown] = (*self.constraints.get(unknown, ())[-16:], constraint)
        if constraint.operator == "==" and constraint.answer and (unknown.kind != "any" or _is_name(constraint)):
            self.values[unknown] = constraint.constant

    def about(self, held: Iterable[object]) -> Path:
        """What it has assumed of the unknowns that other paths can meet: these, and the lasting ones."""
        unknowns = [value for value in held if type(value) is Opaque and not value.is_lasting]
        for unknown in unknowns:
            unknowns += unknown.derived.values()
        kept = set(unknowns)

        shared = Path()
        for ours, theirs in zip(self._facts(), shared._facts(), strict=True):
            theirs.update({unknown: fact for unknown, fact in ours.items() if unknown.is_lasting or unknown in kept})
        return shared

    def _facts(self) -> tuple[dict[Opaque, Any], ...]:
        return self.answers, self.values, self.classes, self.constraints

    def learn(self, other: Path) -> None:
        """Takes over what another path has assumed."""
        for ours, theirs in zip(self._facts(), other._facts(), strict=True):
            ours.update(theirs)
        self.settings.update(other.settings)


def turned(guesses: Mapping[Site, Guess], sites: Collection[Site], and_later: bool) -> dict[Site, bool]:
    """The plan with the same guesses, but for those at `sites`."""
    plan: dict[Site, bool] = {}
    for site, guess in guesses.items():
        plan[site] = guess.answer != (site in sites)
        if site in sites and not and_later:
            break
    return plan


def _is_name(constraint: Constraint) -> bool:
    # What equals a number may still be a tensor.
    return constraint.constant is None or isinstance(constraint.constant, str)


@lru_cache(maxsize=4096, typed=True)
def _possible(
    kind: Kind, is_true: bool, assumed: tuple[Constraint, ...], operator: str, constant: object
) -> tuple[bool, ...]:
    if is_true:
        assumed += (Constraint("true", None, True),)
    asked = [Constraint(operator, constant, answer) for answer in (True, False)]
    values = [x for x in _witnesses(kind, (*assumed, asked[0])) if all(each.allows(x) for each in assumed)]
    return tuple(each.answer for each in asked if any(map(each.allows, values)))


def _witnesses(kind: Kind, constraints: tuple[Constraint, ...]) -> Iterator[object]:
    """A value from each of the ranges into which the constraints cut all values."""
    if kind == "bool":
        yield from (True, False)
        return
    yield from (1, 0) if kind in ("int", "float") else ("\0", 1, 0, "", None)
    for _, constant, _ in constraints:
        for value in constant if isinstance(constant, tuple) else (constant,):
            yield value
            if isinstance(value, int | float):
                step = 1 if kind == "int" else 1e-6
                yield from (value - step, value + step)
