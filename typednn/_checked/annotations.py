"""Evaluating annotations that were written as strings."""

import inspect
import sys
from types import SimpleNamespace
from typing import Any, get_type_hints


def evaluated(hint: Any, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
    """The hint without strings. A name that exists only for static checkers is unknown, and fits all."""
    holder = SimpleNamespace(__annotations__={"hint": hint})
    names = dict(local_names)
    while True:
        try:
            return get_type_hints(holder, global_names, names, include_extras=True)["hint"]
        except NameError as error:
            if error.name is None or error.name in names:
                return Any
            names[error.name] = Any
        except (TypeError, AttributeError):
            # An unknown name was subscripted, or a class that is generic only in its stub.
            return Any


def type_parameters(owner: object) -> dict[str, Any]:
    found = (*getattr(owner, "__parameters__", ()), *getattr(owner, "__type_params__", ()))
    return {parameter.__name__: parameter for parameter in found}


def class_hints(cls: type) -> dict[str, Any]:
    """The annotations in the class's own body."""
    global_names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    names = {cls.__name__: cls, **type_parameters(cls)}
    return {name: evaluated(hint, global_names, names) for name, hint in inspect.get_annotations(cls).items()}
