"""Replacing names in torch and in other packages, by their dotted paths."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from typednn.testing._startup.typednn_imports import once_imported as once_imported


def replace(path: str, value: object) -> None:
    """Sets the name, also in the package's public modules that hold the same object under it."""
    parent, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(parent)
    old = vars(owner).get(name, value)
    if isinstance(value, FunctionType):
        value = _copy_of(value)  # Dynamo tells torch's functions apart by identity, and one stand-in may serve several.
    if isinstance(inspect.getattr_static(owner, name, None), staticmethod):
        value = staticmethod(value)  # type: ignore[arg-type]
    setattr(owner, name, value)
    for other, module in list(sys.modules.items()):
        if other.startswith(f"{parent}.") and "._" not in other and getattr(module, "__dict__", {}).get(name) is old:
            setattr(module, name, value)


def _copy_of(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
        setattr(copy, name, getattr(function, name))
    return copy


def take_over(path: str, make: Callable[..., object]) -> None:
    """Has `make` serve the calls of a class written in C++, or return None to leave one to it.

    To `isinstance`, `issubclass` and subclasses, what takes the class's place is still the class.
    """
    original = pkgutil.resolve_name(path)

    class Substitute(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not substitute:
                return super().__call__(*args, **kwargs)
            return make(*args, **kwargs) or original(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return issubclass(type(instance), cls)

        def __subclasscheck__(cls, other: type) -> bool:
            return bool(issubclass(other, original) if cls is substitute else super().__subclasscheck__(other))

    parent, _, name = path.rpartition(".")
    substitute = Substitute(name, (original,), {"__module__": parent, "__doc__": original.__doc__})
    setattr(pkgutil.resolve_name(parent), name, substitute)


def wrap(path: str, wrapper: Callable[..., Any]) -> None:
    """Has calls go to `wrapper`, with what they went to before as its first argument."""
    parent, _, name = path.rpartition(".")
    original = getattr(pkgutil.resolve_name(parent), name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    replace(path, wrapped)
