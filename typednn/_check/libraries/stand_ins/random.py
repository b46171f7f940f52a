"""`random`."""

from typing import Any

from typednn._check.libraries.primitives import many, surely, unknown


def random(*bounds: object) -> Any:
    return unknown("float")


uniform = gauss = random


def randint(*bounds: object) -> Any:
    return unknown("int")


randrange = randint


def choice(seq: Any) -> Any:
    return seq[unknown("int")]


def sample(population: Any, k: object) -> Any:
    return many(choice(population))


def shuffle(x: Any) -> None:
    if surely(x, list):
        x.sort(key=id)


def Random(seed: object = None) -> Any:
    import random

    return random
