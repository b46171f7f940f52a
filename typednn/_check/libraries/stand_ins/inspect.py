"""`inspect` and `gc`, where they give parts of the program which may then be changed."""

from typing import Any

from typednn._check.configs.primitives import callers_names
from typednn._check.libraries.primitives import part_of

MODULES = ("inspect", "gc")


def getmembers(object: object, predicate: object = None) -> Any:
    return part_of(object)


def get_objects(generation: object = None) -> Any:
    return part_of(list(callers_names().values()))
