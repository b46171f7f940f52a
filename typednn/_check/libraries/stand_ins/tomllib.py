"""`tomllib`, and the packages that came before it."""

from typing import Any

from typednn._check.configs.primitives import fspath
from typednn._check.libraries.primitives import input_call, surely
from typednn._check.libraries.stand_ins.open_files import loaded, opened

MODULES = ("tomllib", "tomli", "toml")

call_other = input_call


def loads(s: object, **settings: object) -> Any:
    return input_call("tomllib.load", s) if settings else loaded(s, "toml")


def load(f: object, **settings: object) -> Any:
    """The package `toml` also takes a path."""
    return loads(opened(f) if surely(fspath(f), str) else f, **settings)
