"""`@checked`: run-time agreement of type variables across arguments, `self` and the result."""

import functools
import inspect
import os
from typing import Any, TypeVar

T = TypeVar("T")


def checked(target: T) -> T:
    """Checks each call of a function, a method or every method of a class against its annotations.

    Beyond what `beartype` checks, a type variable must have one value across the arguments, `self` and the
    result. With `TYPEDNN_CHECKED=0` in the environment, `target` comes back untouched.
    """
    if os.environ.get("TYPEDNN_CHECKED", "").strip().lower() in ("0", "false", "no", "off"):
        return target
    decorated: Any = _checked_class(target) if isinstance(target, type) else _checked_member(target, None)
    if decorated is None:
        raise TypeError(
            f"@checked takes a function, a method or a class, but got a {type(target).__name__}; "
            "put it directly above the def or the class"
        )
    result: T = decorated
    return result


def _checked_class(cls: type) -> type:
    for name, member in list(vars(cls).items()):
        if isinstance(member, type):
            if member.__qualname__ == f"{cls.__qualname__}.{name}":
                _checked_class(member)
        elif (decorated := _checked_member(member, cls)) is not None and decorated is not member:
            setattr(cls, name, decorated)
    return cls


def _checked_member(member: Any, owner: type | None) -> Any:
    """The member with checks, or None if it is nothing that can be checked."""
    from typednn._checked.plan import Plan, local_names
    from typednn._checked.wrapper import is_wrapper, wrap

    if isinstance(member, staticmethod | classmethod):
        inner = _checked_member(member.__func__, owner)
        return member if inner in (None, member.__func__) else type(member)(inner)
    if isinstance(member, property):
        for attach, accessor in (("getter", member.fget), ("setter", member.fset), ("deleter", member.fdel)):
            member = getattr(member, attach)(_checked_member(accessor, owner) or accessor)
        return member
    if isinstance(member, functools.cached_property):
        member.func = _checked_member(member.func, owner) or member.func
        return member
    if inspect.ismethod(member):
        inner = _checked_member(member.__func__, owner)
        return inner and inner.__get__(member.__self__)
    if not inspect.isfunction(member):
        return None
    if is_wrapper(member) or not member.__annotations__ or getattr(member, "__no_type_check__", False):
        return member
    return wrap(Plan(member, local_names(member, owner)))
