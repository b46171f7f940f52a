"""The built-in functions that reach outside the program. The others are in `python/builtin_functions.py`."""

from typing import Any

from typednn._check.libraries.primitives import input_call

MODULES = ("builtins",)


def input(prompt: object = "") -> Any:
    return input_call("builtins.input", prompt)


def open(file: object, *others: object, **settings: object) -> Any:
    return input_call("builtins.open", file, *others)
