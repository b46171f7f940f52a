"""NumPy, whose arrays are in the rules."""

from typing import Any

from typednn._check.libraries.primitives import (
    host_call,
    host_data,
    is_known,
    is_users,
    many,
    read_on_host,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins.random import shuffle

IS_NEVER_THE_PROJECTS = True

# These turn their first argument into an array, where others ask a tensor for its own method. The rules know of more.
_READING = (
    *("numpy.unique", "numpy.percentile", "numpy.quantile", "numpy.linalg.norm", "numpy.histogram", "numpy.corrcoef"),
    *("numpy.cov", "numpy.isnan", "numpy.count_nonzero", "numpy.allclose", "numpy.square"),
)


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if name in _READING:
        read_on_host(name, arguments[:1])
    elif name in ("numpy.save", "numpy.savetxt"):
        read_on_host(name, arguments[1:2])
    elif name == "numpy.random.choice" and _holds_objects([*arguments, None][0]):
        population: Any = arguments[0]
        is_one = is_known(arguments) and len(arguments) == 1 and "size" not in keywords
        return population[unknown("int")] if is_one else many(population[unknown("int")])
    elif name == "numpy.random.shuffle" and is_known(arguments) and arguments:
        shuffle(arguments[0])
    return host_call(name, *arguments, **keywords)


def _holds_objects(population: Any) -> Any:
    return surely(population, list) and is_users(population[unknown("int")])


def vectorize(*function: object, **settings: object) -> Any:
    """It hands its function single numbers."""
    return lambda *arrays, **keywords: host_data()
