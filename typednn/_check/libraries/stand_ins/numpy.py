"""NumPy, whose arrays are in the rules."""

from typing import Any

from typednn._check.libraries.primitives import host_call, host_data, read_on_host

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
    return host_call(name, *arguments, **keywords)


def vectorize(*function: object, **settings: object) -> Any:
    """It hands its function single numbers."""
    return lambda *arrays, **keywords: host_data()
