"""`random`."""

from typing import Any

from typednn._check.libraries.primitives import chance, many, surely, unknown


def random() -> Any:
    return chance()


def uniform(*bounds: object) -> Any:
    return unknown("float")


gauss = uniform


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
