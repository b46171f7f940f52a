"""Sizes as symbols that remember where they came from, and the equations that a function's operations put on them.

Two sizes are made one only if an operation compares them, and never because they happened to be the same number. The
number that each had in the program only rules equations out: a broadcast compares sizes that need not be equal.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Final, NamedTuple, TypeAlias

from typednn._annotate.hints import Definition
from typednn._rules.sizes import (
    Formula,
    Quotient,
    Size,
    Symbol,
    Unknown,
    differ_as_written,
    divide,
    evaluate,
    lone_symbol,
    symbol,
    symbols_in,
)
from typednn._rules.values import Run

# The tests of flags whose arms are being followed, each with its answer.
Flags: TypeAlias = frozenset[tuple[object, bool]]

_serial: Final = itertools.count()


class Role(Enum):
    # An `int` parameter of the constructor, a field of a config, and an `int` parameter of the function itself.
    CONSTRUCTOR = auto()
    FIELD = auto()
    PARAMETER = auto()
    # An axis of a tensor that is passed in.
    AXIS = auto()
    # Any other `int` from outside, such as a global or an option, which no annotation can name.
    OUTSIDE = auto()


class Origin(NamedTuple):
    role: Role
    name: str
    # For a field, its class.
    record: Definition | None = None
    # For an axis, its number from the start and the rank.
    axis: tuple[int, int] = (0, 0)


def origin_of(item: Symbol) -> Origin:
    assert isinstance(item.origin, tuple)
    origin: Origin = item.origin[0]
    return origin


def lasting(origin: Origin) -> Formula:
    """The symbol by which an origin is known outside a rehearsal."""
    return symbol(origin.name, repr(origin._replace(axis=origin.axis[:1] * 2)), (origin, None))


def number_of(size: object) -> int | None:
    """What the size was in the program, if that is known."""
    if isinstance(size, Formula):
        numbers = {item: number for item in symbols_in(size) if (number := _number(item)) is not None}
        size = evaluate(size, numbers)
    return size if type(size) is int else None


class Equations:
    """Those of one function, over several tries. Each try starts from what the ones before it have solved."""

    def __init__(self, flags: Callable[[], Flags]) -> None:
        self._flags = flags
        self._symbols: dict[Origin, Formula] = {}
        self._given: dict[Origin, object] = {}
        self._solved: dict[Symbol, Size] = {}
        self._compared: dict[tuple[Size, Size, Flags], None] = {}
        # The axes that were 1 in the program, and have met another size.
        self._stretched: set[Symbol] = set()

    def size(self, origin: Origin, given: object) -> Size:
        """The symbol for a size that the caller has `given`."""
        if origin not in self._symbols:
            self._symbols[origin] = symbol(origin.name, f"annotate {next(_serial):09}", (origin, number_of(given)))
            self._given[origin] = given
        return self.solved(self._symbols[origin])

    def solved(self, size: Size) -> Size:
        return evaluate(size, self._solved)

    def outside(self, size: Size) -> Size:
        """In the symbols that last, or unknown if it has one of an enclosing rehearsal or of an annotation."""
        size, own = self.solved(size), self._own()
        if not symbols_in(size) <= own:
            return Unknown("int")
        return evaluate(size, {item: lasting(origin_of(item)) for item in symbols_in(size)})

    def differ(self, left: Size, right: Size) -> bool:
        """Takes the place of the rules' own comparison."""
        if not differ_as_written(left, right):
            return False
        if not isinstance(left - right, Formula):
            return True
        first, second = number_of(left), number_of(right)
        # Whether a size is 0 or 1 is mostly a question, and no demand.
        if left in (0, 1) or right in (0, 1):
            if first != second or any(map(_is_first_axis, symbols_in(left - right))):
                return True
        elif stretched := _stretched(left, right) or _stretched(right, left):
            self._stretched.add(stretched)
            return True
        elif first is not None and second is not None and first != second:
            return True
        self._compared[left, right, self._flags()] = None
        return False

    def solve(self) -> bool:
        """Whether the comparisons since the last time have told anything new."""
        before = len(self._solved)
        for left, right in self._demanded():
            gap = self.solved(left) - self.solved(right)
            if isinstance(gap, Formula) and symbols_in(gap) <= self._own():
                for values in self._solutions(gap):
                    if not differ_as_written(evaluate(gap, values), 0):
                        self._set(values)
                        break
        self._compared.clear()
        return len(self._solved) > before

    def _demanded(self) -> list[tuple[Size, Size]]:
        """What only one arm of a flag compares does not bind a caller who chooses the other."""
        gaps = {pair: self.solved(pair[0] - pair[1]) for pair in {each[:2] for each in self._compared}}
        met: dict[Size, set[tuple[object, bool]]] = {}
        for left, right, flags in self._compared:
            for gap in (gaps[left, right], -gaps[left, right]):
                met.setdefault(gap, set()).update(flags)
        demanded = (
            (left, right)
            for left, right, flags in self._compared
            if all((test, not answer) in met[gaps[left, right]] for test, answer in flags)
        )
        return list(dict.fromkeys(demanded))

    def pin(self, size: Size) -> bool:
        """Sets the axes in it, but for a batch, to the numbers that they had."""
        numbers = _as_numbers([item for item in symbols_in(size) & self._own() if _is_axis(item)])
        self._set(numbers)
        return bool(numbers)

    def pin_stretched(self) -> bool:
        """Sets to 1 the axes that could not broadcast as symbols, such as a mask's, and the same tensors' other 1s."""
        free = self._own() - self._solved.keys()
        stretched = self._stretched & free
        tensors = {origin_of(item).name for item in stretched}
        others = _as_numbers([item for item in free if _is_axis(item) and origin_of(item).name in tensors])
        self._set(dict.fromkeys([*stretched, *(item for item, number in others.items() if number == 1)], 1))
        return bool(stretched)

    def is_stretched(self, parameter: str) -> bool:
        pinned = (item for item in self._stretched if self._solved.get(item) == 1)
        return any(origin_of(item).name.partition(".")[0] == parameter for item in pinned)

    def _solutions(self, gap: Formula) -> Iterator[dict[Symbol, Size]]:
        """Values for its axes that may close the gap, the most general first."""
        yield {}  # `T * H * (W // H) - T * W` is closed already, and says nothing of `T`.
        # The latest first, so that an axis is named after the first parameter that has it.
        axes = sorted(filter(_is_axis, symbols_in(gap)), key=lambda item: item.key, reverse=True)
        yield from _solved_for_one(gap, axes)
        # Axes for which the caller passed one and the same size of its own.
        same = self._matched(axes, axes, lambda a, b: isinstance(x := self._given[a], Formula) and x == self._given[b])
        yield same
        yield from (same | values for values in _solved_for_one(evaluate(gap, same), axes))
        # Two tensors that are flattened alike, as logits and their targets are.
        yield self._matched(axes, axes, lambda a, b: a.axis[0] == b.axis[0] and a.name != b.name)
        # An image that is cut into as many patches as the constructor counted.
        yield self._matched(axes, sorted(symbols_in(gap).difference(axes), key=str), lambda a, _: a.axis[0] > 0)
        # A `flatten` before a `Linear`, where nothing but the numbers is known to work.
        yield _as_numbers(axes)

    def _matched(
        self, axes: Sequence[Symbol], others: Sequence[Symbol], fits: Callable[[Origin, Origin], bool]
    ) -> dict[Symbol, Size]:
        values: dict[Symbol, Size] = {}
        for item, other in itertools.product(axes, others):
            numbers = {_number(item), _number(other)} - {None}
            is_known = _is_axis(other) or None not in (_number(item), _number(other))
            if other.key < item.key and len(numbers) < 2 and is_known and fits(origin_of(item), origin_of(other)):
                values.setdefault(item, self._symbols[origin_of(other)])
        return values

    def _set(self, values: dict[Symbol, Size]) -> None:
        self._solved = {item: evaluate(size, values) for item, size in self._solved.items()} | values

    def _own(self) -> set[Symbol]:
        return {item for size in self._symbols.values() if (item := lone_symbol(size))}


def _solved_for_one(gap: Size, axes: Sequence[Symbol]) -> Iterator[dict[Symbol, Size]]:
    """Only for an axis that the gap is linear in. That 0 or 1 closes a gap says nothing of the axis."""
    divisions = [factor for factor in gap.factors() if isinstance(factor, Quotient)] if isinstance(gap, Formula) else []
    divided = {item for division in divisions for item in symbols_in(division.numerator)}
    for item in (item for item in axes if item not in divided):
        rest = evaluate(gap, {item: 0})
        scale = evaluate(gap, {item: 1}) - rest
        is_negative = scale < 0 if isinstance(scale, int) else isinstance(scale, Formula) and scale.terms[0][1] < 0
        value = divide(rest, -scale) if is_negative else divide(-rest, scale)
        is_trivial = isinstance(value, int) and value <= 1 and value != _number(item) and scale not in (1, -1)
        if not isinstance(value, Unknown) and not is_trivial and evaluate(gap, {item: value}) == 0:
            yield {item: value}


def _stretched(size: Size, other: Size) -> Symbol | None:
    """The size's axis, if it was 1 and the other was not. An unknown batch or width of a layer may well be 1 too."""
    item, number = lone_symbol(size), number_of(other)
    if item is None or not _is_axis(item) or _number(item) != 1 or number == 1:
        return None
    is_of_tensors = not _is_first_axis(item) and all(map(_is_axis, symbols_in(other)))
    return item if number is not None or is_of_tensors else None


def _is_axis(item: Symbol) -> bool:
    return isinstance(item.origin, tuple) and origin_of(item).role is Role.AXIS


def _is_first_axis(item: Symbol) -> bool:
    return _is_axis(item) and origin_of(item).axis[0] == 0


def _number(item: Symbol) -> int | None:
    return item.origin[1] if isinstance(item.origin, tuple) else None


def _as_numbers(axes: Sequence[Symbol]) -> dict[Symbol, Size]:
    return {item: number for item in axes if (number := _number(item)) is not None and not _is_first_axis(item)}


def is_free_axis(size: Size | Run) -> bool:
    """Whether nothing was found that the axis must equal."""
    item = None if isinstance(size, Run) else lone_symbol(size)
    return item is not None and _is_axis(item)
