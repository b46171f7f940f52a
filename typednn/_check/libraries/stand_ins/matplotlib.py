"""matplotlib, which turns what it draws into arrays."""

from functools import partial
from typing import Any

from typednn._check.libraries.primitives import harmless_call, many, read_on_host, unknown

_DRAWING = ("plot", "imshow", "matshow", "scatter", "hist", "bar", "contour", "contourf", "pcolormesh")
_GIVING_AXES = ("figure", "gca", "gcf", "subplot", "add_subplot", "add_axes", "twinx", "ravel", "flatten")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    short = name.rpartition(".")[2]
    if short in _DRAWING:
        read_on_host(name, arguments[:2])
    if name == "matplotlib.pyplot.subplots":
        return _Axes(), _Axes()
    return _Axes() if short in _GIVING_AXES else harmless_call(name, *arguments, **keywords)


class _Axes:
    """A figure, its axes, or an array of those."""

    def __getattr__(self, name: str) -> Any:
        if name in _DRAWING or name in _GIVING_AXES:
            return partial(call_other, f"Axes.{name}")
        return self if name == "flat" else unknown()

    def __getitem__(self, index: object) -> Any:
        return self

    def __iter__(self) -> Any:
        return iter(many(self))

    def __len__(self) -> Any:
        return unknown("int")
