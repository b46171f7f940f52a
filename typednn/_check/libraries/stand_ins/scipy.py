"""SciPy, which turns its arguments into arrays."""

from typing import Any

from typednn._check.libraries.primitives import host_call, read_on_host


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if not name.startswith("scipy.sparse.iss"):  # These only ask for the class.
        read_on_host(name, arguments)
    return host_call(name, *arguments, **keywords)
