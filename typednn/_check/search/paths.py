"""One path through a program: the guesses made at tests that cannot be decided, and what follows from them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple, TypeAlias

from typednn._check.values.objects import Opaque

# A test, and the call through which it was reached.
Site: TypeAlias = tuple[ast.AST, ast.AST | None]

_HOLDS: Final[dict[str, Callable[[Any, Any], object]]] = {
    "==": operator.eq,
    "is": operator.is_,
    "<": operator.lt,
    ">": operator.gt,
    "in": lambda value, options: value in options,
    "true": lambda value, _: bool(value),
}


class Guess(NamedTuple):
    answer: bool
    about: Opaque
    # Whether the other answer only leads to an error.
    forced: bool
    # Whether it was made inside a part of the module that is being tried.
    nested: bool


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


@dataclass
class Path:
    """`plan` fixes some guesses. The others take an answer that is not in `tried` yet, or else the likely one."""

    plan: Mapping[Site, bool] = field(default_factory=dict)
    tried: Set[tuple[Site, bool]] = frozenset()
    guesses: dict[Site, Guess] = field(default_factory=dict)
    answers: dict[Opaque, bool] = field(default_factory=dict)
    # The unknowns whose value, class or range a test has told.
    values: dict[Opaque, object] = field(default_factory=dict)
    classes: dict[Opaque, object] = field(default_factory=dict)
    constraints: dict[Opaque, tuple[Constraint, ...]] = field(default_factory=dict)

    def guess(self, site: Site, about: Opaque, likely: bool, forced: bool, nested: bool) -> bool:
        if site not in self.guesses:
            other_is_new = not forced and (site, likely) in self.tried and (site, not likely) not in self.tried
            self.guesses[site] = Guess(self.plan.get(site, likely != other_is_new), about, forced, nested)
        return self.guesses[site].answer

    def allows(self, unknown: Opaque, constraint: Constraint) -> bool:
        """Whether some value satisfies this and all that the path has assumed of the unknown."""
        constraints = (*self.constraints.get(unknown, ()), constraint)
        return any(all(each.allows(value) for each in constraints) for value in _witnesses(unknown, constraints))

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

        def of_kept(facts: dict[Opaque, Any]) -> dict[Opaque, Any]:
            return {unknown: fact for unknown, fact in facts.items() if unknown.is_lasting or unknown in kept}

        known = of_kept(self.answers), of_kept(self.values), of_kept(self.classes), of_kept(self.constraints)
        return Path({}, frozenset(), {}, *known)

    def learn(self, other: Path) -> None:
        """Takes over what another path has assumed."""
        self.answers |= other.answers
        self.values |= other.values
        self.classes |= other.classes
        self.constraints |= other.constraints


def _is_name(constraint: Constraint) -> bool:
    # What equals a number may still be a tensor.
    return constraint.constant is None or isinstance(constraint.constant, str)


def _witnesses(unknown: Opaque, constraints: tuple[Constraint, ...]) -> Iterator[object]:
    """A value from each of the ranges into which the constraints cut all values."""
    if unknown.kind == "bool":
        yield from (True, False)
        return
    yield from (1, 0) if unknown.kind in ("int", "float") else ("\0", 1, 0, "", None)
    for _, constant, _ in constraints:
        for value in constant if isinstance(constant, tuple) else (constant,):
            yield value
            if isinstance(value, int | float):
                step = 1 if unknown.kind == "int" else 1e-6
                yield from (value - step, value + step)
