"""NumPy, whose arrays are in the rules."""

from typing import Any

import numpy

from typednn._check.libraries.primitives import (
    host_call,
    host_data,
    is_known,
    read_on_host,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins.random import choice, holds_objects, sample, shuffle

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
    elif name == "numpy.random.choice" and holds_objects([*arguments, None][0]):
        is_one = is_known(arguments) and len(arguments) == 1 and "size" not in keywords
        return choice(arguments[0]) if is_one else sample(arguments[0], unknown("int"))
    elif name == "numpy.random.shuffle" and is_known(arguments) and arguments:
        shuffle(arguments[0])
    return host_call(name, *arguments, **keywords)


def isscalar(element: object) -> Any:
    if surely(element, (int, float, str)):
        return True
    return False if surely(element, (list, tuple, dict, None, numpy.ndarray)) else host_call("numpy.isscalar", element)


def vectorize(*function: object, **settings: object) -> Any:
    """It hands its function single numbers."""
    return lambda *arrays, **keywords: host_data()
