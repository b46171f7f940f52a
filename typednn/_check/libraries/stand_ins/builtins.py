"""The built-in functions that reach outside the program. The others are in `python/builtin_functions.py`."""

from typing import Any

from typednn._check.configs.primitives import evaluate, execute, module_named
from typednn._check.libraries.primitives import input_call, is_known, unknown
from typednn._check.libraries.stand_ins.open_files import opened

MODULES = ("builtins",)

open, eval, exec = opened, evaluate, execute


def input(prompt: object = "") -> Any:
    return input_call("builtins.input", prompt)


def __import__(name: str, globals: object = None, locals: object = None, fromlist: Any = (), level: int = 0) -> Any:
    if not (is_known(name) and is_known(fromlist) and is_known(level)):
        return unknown()
    return module_named("." * level + (name if fromlist else name.partition(".")[0]))
