"""matplotlib, which turns what it draws into arrays."""

from typing import Any

from typednn._check.libraries.primitives import harmless_call, read_on_host

_DRAWING = ("plot", "imshow", "matshow", "scatter", "hist", "contour", "contourf", "pcolormesh")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if name.rpartition(".")[2] in _DRAWING:
        read_on_host(name, arguments[:2])
    return harmless_call(name, *arguments, **keywords)
