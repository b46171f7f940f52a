"""Sizes: integers, unknowns, and formulas over symbols kept in a normal form."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Final, Literal, NoReturn, TypeAlias

from typednn._rules.structs import dataclass, field

# A formula longer than this, counted in symbols and divisions, becomes unknown.
MAX_FORMULA_LENGTH: Final = 64
_HIGHEST_POWER: Final = 8
_NAMED: Final = "named "
_key_of: Final = operator.attrgetter("key")
# Why something was given up as unknown, for whoever is checking to tell the user.
limits_reached: Final[list[str]] = []
# What the sizes of annotations must be, in terms of inferred ones, for the program to have got this far.
known_sizes: Final[ContextVar[Mapping[Symbol, Size] | None]] = ContextVar("known_sizes", default=None)
# Set by `typednn annotate`, to learn which sizes the rules compare.
comparison: Final[ContextVar[Callable[[Size, Size], bool] | None]] = ContextVar("comparison", default=None)


class Undecidable(Exception):
    """A rule needs something that is not known. Its part of the result is then unknown."""


class _Arithmetic:
    """Lets rules compute with any size as they would with an `int`."""

    def __add__(self: Any, other: Size) -> Size:
        return _add(self, other)

    def __sub__(self: Any, other: Size) -> Size:
        return _add(self, -other)

    def __rsub__(self, other: Size) -> Size:
        return _add(-self, other)

    def __neg__(self: Any) -> Size:
        return _multiply(self, -1)

    def __mul__(self: Any, other: Size) -> Size:
        return _multiply(self, other)

    def __floordiv__(self: Any, other: Size) -> Size:
        return divide(self, other)

    def __rfloordiv__(self: Any, other: Size) -> Size:
        return divide(other, self)

    def __lt__(self, other: Size) -> NoReturn:
        raise Undecidable

    __radd__, __rmul__ = __add__, __mul__
    __le__ = __gt__ = __ge__ = __lt__


@dataclass(frozen=True)
class Unknown(_Arithmetic):
    """A value that is not known, though its Python type may be."""

    kind: Literal["any", "int", "float", "bool", "str", "device", "dtype"]
    # What it is if it turns out to be a size.
    size: Formula | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return "?"


UNKNOWN: Final = Unknown("any")
ANY_SIZE: Final = Unknown("int")


@dataclass(frozen=True)
class Symbol:
    """A size known by name only. `origin` is whatever the caller needs to turn it back into a type."""

    name: str
    key: str
    origin: object = field(default=None, compare=False, repr=False)
    # A size from an annotation differs from every other. One that was only inferred may equal any, but for those
    # whose keys `unlike` lists.
    inferred: bool = field(default=False, compare=False, repr=False)
    unlike: str = field(default="", compare=False, repr=False)
    # Whether each call gives it anew, if that is known. Such a size is not one that a model was built with.
    per_call: bool | None = field(default=None, compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    """A floor division that cannot be carried out."""

    numerator: int | Formula
    denominator: int | Formula

    @cached_property
    def key(self) -> str:
        return f"~{self.numerator!r}/{self.denominator!r}"

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return f"{_bracketed(self.numerator)} // {_bracketed(self.denominator)}"


Product: TypeAlias = tuple[Symbol | Quotient, ...]


@dataclass(frozen=True)
class Formula(_Arithmetic):
    """A sum of products, each with its coefficient, in a fixed order that puts the constant last."""

    terms: tuple[tuple[Product, int], ...]

    def factors(self) -> list[Symbol | Quotient]:
        """Every symbol and division, at any depth."""
        found = []
        for product, _ in self.terms:
            for factor in product:
                found.append(factor)
                if isinstance(factor, Quotient):
                    for side in (factor.numerator, factor.denominator):
                        if isinstance(side, Formula):
                            found += side.factors()
        return found

    def __str__(self) -> str:
        text = ""
        for product, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            parts: list[object] = [*product] if product and abs(coefficient) == 1 else [abs(coefficient), *product]
            shown = (f"({part})" if isinstance(part, Quotient) and len(parts) > 1 else str(part) for part in parts)
            text += (" - " if coefficient < 0 else " + ") + " * ".join(shown)
        return text.removeprefix(" + ").strip()


Size: TypeAlias = int | Formula | Unknown


def symbol(
    name: str,
    key: str | None = None,
    origin: object = None,
    inferred: bool = False,
    unlike: str = "",
    per_call: bool | None = None,
) -> Formula:
    return Formula((((Symbol(name, key or name, origin, inferred, unlike, per_call),), 1),))


def named_size(name: str, origin: object = None, inferred: bool = False) -> Formula:
    """The size `L["heads"]`. It differs from every other symbol, and some number is its value."""
    return symbol(name, _NAMED + name, origin, inferred, per_call=False)


def names_in(size: Size) -> set[Symbol]:
    return {item for item in symbols_in(size) if item.key.startswith(_NAMED)}


def is_inferred(size: Size) -> bool:
    if (lone := lone_symbol(size)) is not None:
        return lone.inferred
    return isinstance(size, Formula) and any(isinstance(f, Symbol) and f.inferred for f in size.factors())


def lone_symbol(size: Size) -> Symbol | None:
    """The symbol that is the whole of this size, if there is one."""
    if type(size) is not Formula or len(size.terms) != 1:
        return None
    product, coefficient = size.terms[0]
    return product[0] if coefficient == 1 and len(product) == 1 and type(product[0]) is Symbol else None


def symbols_in(size: Size) -> set[Symbol]:
    return {f for f in size.factors() if isinstance(f, Symbol)} if isinstance(size, Formula) else set()


def product_of(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def as_size(value: object) -> Size:
    if type(value) is Unknown and value.size:
        return value.size
    return value if type(value) is int or isinstance(value, Formula) else ANY_SIZE


def _bracketed(size: int | Formula) -> str:
    return f"({size})" if " " in str(size) else str(size)


def _terms(size: int | Formula) -> dict[Product, int]:
    return dict(size.terms) if isinstance(size, Formula) else {(): size} if size else {}


def _collect(terms: Mapping[Product, int]) -> int | Formula:
    kept = [(product, coefficient) for product, coefficient in terms.items() if coefficient]
    if len(kept) < 2:
        return Formula(tuple(kept)) if kept and kept[0][0] else terms.get((), 0)
    return Formula(tuple(sorted(kept, key=lambda term: (-len(term[0]), [factor.key for factor in term[0]]))))


def _limited(size: int | Formula) -> Size:
    if isinstance(size, Formula) and len(size.factors()) > MAX_FORMULA_LENGTH:
        limits_reached.append(f"a size has more than {MAX_FORMULA_LENGTH} symbols and divisions")
        return ANY_SIZE
    return size


def _ordered(factors: Iterable[Symbol | Quotient]) -> Product:
    return tuple(sorted(factors, key=_key_of))


def _add(left: Size, right: Size) -> Size:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return ANY_SIZE
    if isinstance(left, Formula) and isinstance(right, int):
        # The constant is the last term.
        others, constant = (left.terms, 0) if left.terms[-1][0] else (left.terms[:-1], left.terms[-1][1])
        return Formula((*others, ((), constant + right)) if constant + right else others)
    terms = _terms(left)
    for product, coefficient in _terms(right).items():
        terms[product] = terms.get(product, 0) + coefficient
    return _limited(_collect(terms))


def _multiply(left: Size, right: Size) -> Size:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return 0 if 0 in (left, right) else ANY_SIZE
    if isinstance(left, Formula) and isinstance(right, int):
        if right == 1:
            return left
        # Scaling changes neither the order of the terms nor their number.
        return Formula(tuple([(product, scale * right) for product, scale in left.terms])) if right else 0
    if isinstance(left, Formula) and isinstance(right, Formula) and len(left.terms) == len(right.terms) == 1:
        (first, a), (second, b) = left.terms[0], right.terms[0]
        return _limited(Formula(((_ordered(first + second), a * b),)))
    terms: dict[Product, int] = {}
    for (first, a), (second, b) in itertools.product(_terms(left).items(), _terms(right).items()):
        product = _ordered(first + second)
        terms[product] = terms.get(product, 0) + a * b
    return _limited(_collect(terms))


def divide(numerator: Size, denominator: Size) -> Size:
    """Floor division. Every simplification here is exact; `differ` is where divisibility is assumed."""
    if isinstance(numerator, Unknown) or isinstance(denominator, Unknown) or denominator == 0:
        return ANY_SIZE
    if isinstance(numerator, int) and isinstance(denominator, int):
        return numerator // denominator
    if denominator == 1:
        return numerator
    if (exact := _divide_symbols(numerator, denominator)) is not None:
        return exact
    whole, rest = _long_division(numerator, denominator)
    if rest == 0:
        return whole
    rest, denominator = _cancel(rest, denominator)
    if isinstance(rest, int) and isinstance(denominator, int):
        return whole + rest // denominator
    if isinstance(rest, Formula) and isinstance(denominator, int) and denominator > 0:
        # (n // a + k) // b is (n + k * a) // (a * b), which keeps a chain of strides flat.
        (product, coefficient), *others = rest.terms
        inner = product[0]
        only_inner = len(product) == 1 and coefficient == 1 and not any(factors for factors, _ in others)
        if only_inner and isinstance(inner, Quotient) and isinstance(inner.denominator, int):
            offset = _terms(rest).get((), 0) * inner.denominator
            return whole + divide(inner.numerator + offset, inner.denominator * denominator)
    return whole + Formula((((Quotient(rest, denominator),), 1),))


def _divide_symbols(numerator: int | Formula, denominator: int | Formula) -> Size | None:
    """The usual case, `W // H`, has nothing to simplify."""
    top, bottom = lone_symbol(numerator), lone_symbol(denominator)
    if top is None or bottom is None:
        return None
    return 1 if top == bottom else Formula((((Quotient(numerator, denominator),), 1),))


def _long_division(numerator: int | Formula, denominator: int | Formula) -> tuple[Size, int | Formula]:
    """Takes every multiple of the denominator out of the numerator."""
    if isinstance(denominator, int):
        terms = _terms(numerator).items()
        taken = {product: scale // denominator for product, scale in terms if not product or scale % denominator == 0}
        return _collect(taken), _collect({p: scale - denominator * taken.get(p, 0) for p, scale in terms})
    (lead, lead_coefficient), *_ = divisor = list(_terms(denominator).items())
    whole: Counter[Product] = Counter()
    rest = Counter(_terms(numerator))
    for _ in range(MAX_FORMULA_LENGTH):
        for product, coefficient in _terms(_collect(rest)).items():
            times = coefficient // lead_coefficient
            exact = coefficient % lead_coefficient == 0 or not product
            if times and exact and not Counter(lead) - Counter(product):
                break
        else:
            break
        cofactors = _ordered((Counter(product) - Counter(lead)).elements())
        whole[cofactors] += times
        rest.subtract({_ordered(cofactors + factors): times * scale for factors, scale in divisor})
    remainder = _collect(rest)
    # A division by a sum that leaves something over is easier to read undivided.
    return (0, numerator) if remainder != 0 and len(divisor) > 1 else (_collect(whole), remainder)


def _cancel(numerator: int | Formula, denominator: int | Formula) -> tuple[int | Formula, int | Formula]:
    terms = [*_terms(numerator).items(), *_terms(denominator).items()]
    scale = math.gcd(*(coefficient for _, coefficient in terms))
    if scale == 1 and isinstance(denominator, int):
        return numerator, denominator
    common = Counter(terms[0][0])
    for product, _ in terms:
        common &= Counter(product)

    def reduced(size: int | Formula) -> int | Formula:
        return _collect({_ordered((Counter(p) - common).elements()): c // scale for p, c in _terms(size).items()})

    return reduced(numerator), reduced(denominator)


def evaluate(size: Size, values: Mapping[Symbol, Size]) -> Size:
    """The size with each symbol in `values` replaced."""
    if not isinstance(size, Formula):
        return size

    def value(factor: Symbol | Quotient) -> Size:
        if isinstance(factor, Quotient):
            return divide(evaluate(factor.numerator, values), evaluate(factor.denominator, values))
        return values.get(factor, Formula((((factor,), 1),)))

    total: Size = 0
    for product, coefficient in size.terms:
        total = total + coefficient * product_of(map(value, product))
    return total


def differ(left: Size, right: Size) -> bool:
    """Whether two sizes are known to be different.

    Code that divides a size expects it to divide evenly (`H * (W // H)` is `W`), or to be one over
    (`2 * (K // 2) + 1` is `K`). So formulas with divisions differ only if no such values make them equal.
    """
    if type(left) is Unknown or type(right) is Unknown or left == right:
        return False
    return (comparison.get() or differ_as_written)(left, right)


def differ_as_written(left: Size, right: Size) -> bool:
    if not known_sizes.get():
        # The commonest questions, and slow to answer in the general way.
        first, second = lone_symbol(left), lone_symbol(right)
        if first and second and first != second:
            return _are_unlike(left, right) if first.inferred or second.inferred else True
        number, lone = (left, second) if isinstance(left, int) else (right, first)
        if lone and lone.inferred and isinstance(number, int) and number > 0:
            return False
    gap = left - right
    if not isinstance(gap, Formula):
        return isinstance(gap, int) and gap != 0
    if _is_a_name_against_numbers(left, right, gap):
        return False
    if is_inferred(gap):
        known, reached = known_sizes.get(), len(limits_reached)
        pairs = [(left, right), *([(evaluate(left, known), evaluate(right, known))] if known else [])]
        # A gap that is only a number may be what a division leaves over.
        if _divisions(gap) and isinstance(_divided_evenly(gap), Formula):
            pairs.append((_divided_evenly(left), _divided_evenly(right)))
        found = _are_unlike(left, right) or any(_surely_differ(*pair) for pair in pairs)
        del limits_reached[reached:]  # A proof that grew too long has cost no type its size.
        return found
    return not any(evaluate(gap, values) == 0 for values in _divisible_values(gap))


def _is_a_name_against_numbers(left: Size, right: Size, gap: Formula) -> bool:
    """Whether one side has numbers where the other has names, as `heads * 64` has against `heads * head_dim`."""
    only_left, only_right = names_in(left) - names_in(right), names_in(right) - names_in(left)
    if bool(only_left) == bool(only_right):
        return False
    names = only_left | only_right
    signs: dict[Product, set[bool]] = {}
    for product, coefficient in gap.terms:
        rest = tuple(factor for factor in product if not names & symbols_in(Formula((((factor,), 1),))))
        signs.setdefault(rest, set()).add(coefficient > 0)
    return all(len(found) == 2 for found in signs.values())


def _divided_evenly(size: Size) -> Size:
    """The size with `W` for each `heads * (W // heads)`."""
    total: Size = 0
    for product, coefficient in size.terms if isinstance(size, Formula) else ():
        factors: list[Size] = [Formula((((factor,), 1),)) for factor in product]
        for at, factor in enumerate(product):
            if isinstance(factor, Quotient) and factor.denominator in factors and len(_terms(factor.numerator)) == 1:
                factors[factors.index(factor.denominator)], factors[at] = 1, factor.numerator
        total = total + coefficient * product_of(factors)
    return total if isinstance(size, Formula) else size


def _are_unlike(left: Size, right: Size) -> bool:
    first, second = lone_symbol(left), lone_symbol(right)
    if first is None or second is None:
        return False
    if {first.per_call, second.per_call} == {True, False}:
        return True
    return second.key in first.unlike.split() or first.key in second.unlike.split()


def _surely_differ(left: Size, right: Size) -> bool:
    """Whether no values make them equal, but for those that make both zero: `t` may be `t + n`, and is not `2 * t`."""
    gap = left - right
    if not isinstance(gap, Formula) or isinstance(left, Unknown):
        return isinstance(gap, int) and gap != 0
    products = list(_terms(left)) or [()]
    positive = {factor for factor in products[0] if all(factor in product for product in products)}
    if _sign(gap, positive):
        return True
    for quotient in {factor for product, _ in gap.terms for factor in product if isinstance(factor, Quotient)}:
        divisor = _terms(quotient.denominator)
        also_positive = positive.union(*divisor) if len(divisor) == 1 else positive
        if {_sign(bound, also_positive) for bound in _bounds(gap, quotient)} in ({1}, {-1}):
            return True
    return False


def _sign(size: Size, positive: Collection[Symbol | Quotient]) -> int:
    """1 or -1 if the size is certainly above or below zero, and otherwise 0. An inferred size may be zero."""
    if isinstance(size, Unknown) or not all(map(_is_natural, _divisions(size))):
        return 0
    signs = {1 if coefficient > 0 else -1 for coefficient in _terms(size).values()}
    certain = (all(f in positive or (isinstance(f, Symbol) and not f.inferred) for f in p) for p in _terms(size))
    return signs.pop() if len(signs) == 1 and any(certain) else 0


def _divisions(size: int | Formula) -> list[Quotient]:
    return [factor for factor in size.factors() if isinstance(factor, Quotient)] if isinstance(size, Formula) else []


def _is_natural(quotient: Quotient) -> bool:
    return all(scale > 0 for side in (quotient.numerator, quotient.denominator) for scale in _terms(side).values())


def _bounds(gap: Formula, quotient: Quotient) -> Iterator[Size]:
    """A positive multiple of the gap, as it is if the division leaves nothing over, and if it leaves the most."""
    top, bottom = quotient.numerator, quotient.denominator
    if _is_natural(quotient) and all(product.count(quotient) <= 1 for product, _ in gap.terms):
        rest = _collect({product: scale for product, scale in gap.terms if quotient not in product})
        times = _collect({tuple(f for f in p if f != quotient): scale for p, scale in gap.terms if quotient in p})
        yield from (times * (top - left_over) + rest * bottom for left_over in (0, bottom - 1))


def _divisible_values(formula: Formula) -> Iterator[dict[Symbol, Size]]:
    quotients = {factor for factor in formula.factors() if isinstance(factor, Quotient)}
    if not quotients:
        return
    unit = math.prod(math.prod(abs(c) for c in _terms(q.denominator).values()) for q in quotients)
    symbols = sorted(symbols_in(formula), key=lambda item: item.key)

    def value(item: Symbol, seen: frozenset[Symbol]) -> int:
        divisors = {d for q in quotients if item in symbols_in(q.numerator) for d in symbols_in(q.denominator)}
        # The large odd factor keeps different symbols from meeting by chance.
        own = unit * (10_007 + 1_234 * symbols.index(item) ** 3)
        return own * math.prod(value(divisor, seen | {divisor}) for divisor in divisors - seen)

    even = {item: value(item, frozenset([item])) for item in symbols}
    divided = [item for item in symbols if any(item in symbols_in(q.numerator) for q in quotients)][:5]
    for extras in itertools.product((0, 1), repeat=len(divided)):
        yield {**even, **{item: even[item] + extra for item, extra in zip(divided, extras, strict=True)}}


def simpler(left: Size, right: Size) -> Size:
    """The more telling of two sizes that do not differ."""
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return right if isinstance(left, Unknown) else left
    if left == right:
        return left
    if is_inferred(left) != is_inferred(right):
        return right if is_inferred(left) else left
    return min(left, right, key=lambda size: len(size.factors()) if isinstance(size, Formula) else 0)


def _power(base: Size, exponent: Size) -> Size:
    return product_of([base] * exponent) if isinstance(exponent, int) and 0 <= exponent <= _HIGHEST_POWER else ANY_SIZE


# Python's arithmetic on sizes, by the names of its special methods.
OPERATORS: Final[dict[str, Callable[[Size, Size], Size]]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": divide,
    "pow": _power,
}
