"""Reading annotations at run time: those written as strings, and the arguments of generic classes."""

import inspect
import sys
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints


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


def evaluated_in(cls: type, hint: Any) -> Any:
    """A hint written in the body of `cls`."""
    global_names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return evaluated(hint, global_names, {cls.__name__: cls, **type_parameters(cls)})


def class_hints(cls: type) -> dict[str, Any]:
    """The annotations in the class's own body."""
    return {name: evaluated_in(cls, hint) for name, hint in inspect.get_annotations(cls).items()}


def paired(cls: Any, arguments: tuple[Any, ...]) -> dict[Any, Any]:
    """The class's type variables, each with its argument."""
    parameters = getattr(cls, "__parameters__", ())
    run = next((i for i, parameter in enumerate(parameters) if not isinstance(parameter, TypeVar)), len(parameters))
    after = zip(parameters[:run:-1], arguments[::-1], strict=False)
    return dict((*zip(parameters[:run], arguments, strict=False), *after))
