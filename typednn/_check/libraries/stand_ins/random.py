"""`random`."""

from typing import Any

from typednn._check.libraries.primitives import chance, is_known, is_users, many, surely, unknown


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
    if holds_objects(population):
        # Objects that are joined in one unknown are not followed, so one is kept apart.
        return many(population[0], choice(population[1:] or population))
    return many(choice(population))


def holds_objects(population: Any) -> Any:
    """Ours."""
    return surely(population, list) and (not is_known(population) or population) and is_users(population[0])


def shuffle(x: Any) -> None:
    if surely(x, list):
        x.sort(key=id)


def Random(seed: object = None) -> Any:
    import random

    return random
