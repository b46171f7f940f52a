"""NumPy, whose arrays are in the rules."""

from typing import Any

from typednn._check.libraries.primitives import host_call, host_data

IS_NEVER_THE_PROJECTS = True

call_other = host_call


def vectorize(*function: object, **settings: object) -> Any:
    """It hands its function single numbers."""
    return lambda *arrays, **keywords: host_data()
