"""`json`."""

from typing import Any

from typednn._check.libraries.primitives import input_call
from typednn._check.libraries.stand_ins.open_files import loaded

MODULES = ("json",)

call_other = input_call


def load(fp: object, object_hook: Any = None, object_pairs_hook: Any = dict, **settings: object) -> Any:
    if object_hook is not None or object_pairs_hook is not dict or settings:
        return input_call("json.load", fp)
    return loaded(fp, "json")


loads = load
