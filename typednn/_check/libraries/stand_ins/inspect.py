"""`inspect` and `gc`: what kind of thing an object is, and parts of the program which may then be changed."""

import types
from typing import Any

from typednn._check.configs.primitives import callers_names
from typednn._check.libraries.primitives import part_of

MODULES = ("inspect", "gc")


def isclass(object: object) -> bool:
    return isinstance(object, type)


def isfunction(object: object) -> bool:
    return isinstance(object, types.FunctionType)


def ismethod(object: object) -> bool:
    return isinstance(object, types.MethodType)


def getmembers(object: object, predicate: object = None) -> Any:
    return part_of(object)


def get_objects(generation: object = None) -> Any:
    return part_of(list(callers_names().values()))
