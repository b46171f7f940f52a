"""Sizes that are known only at run time are said to differ only if no values make them equal."""

import itertools
import random

from typednn._rules.sizes import OPERATORS, Formula, differ, evaluate, is_inferred, limits_reached, lone_symbol, symbol

SYMBOLS = [symbol(name, inferred=True) for name in "abc"]


def formula(generator, depth):
    if not depth:
        return generator.choice([*SYMBOLS, *SYMBOLS, 1, 2, 3])
    operation = OPERATORS[generator.choice(["add", "mul", "mul", "floordiv", "sub"])]
    return operation(formula(generator, depth - 1), formula(generator, generator.randrange(depth)))


def test_no_values_make_equal_what_is_said_to_differ():
    generator, differing = random.Random(0), []
    for _ in range(1500):
        left, right = formula(generator, 2), formula(generator, 2)
        if isinstance(left, Formula) and is_inferred(left - right) and differ(left, right):
            differing.append((left, right))
    assert sum("//" in f"{left} {right}" for left, right in differing) > 10
    for (left, right), values in itertools.product(differing, itertools.product(range(5), repeat=3)):
        given = dict(zip(map(lone_symbol, SYMBOLS), values, strict=True))
        first, second = evaluate(left, given), evaluate(right, given)
        assert not (isinstance(first, int) and first == second != 0), (str(left), str(right), values)


def test_a_division_is_off_by_less_than_its_divisor():
    width, heads, _ = SYMBOLS
    whole = heads * (width // heads)
    assert differ(width + 1, whole) and differ(width, whole + heads)
    assert not differ(width, whole) and not differ(width, whole + 1)


def test_a_proof_that_grows_too_long_is_not_reported_as_a_limit():
    top, bottom, scale = (sum(symbol(f"{name}{at}", inferred=True) for at in range(4)) for name in "abc")
    left, right = SYMBOLS[0] * (top // bottom), scale * scale
    limits_reached.clear()
    assert not differ(left, right) and not limits_reached
