"""The part of `dataclasses` that the checkers use, for a fraction of its cost.

Importing that module and having it compile up to six methods for each class takes an eighth of the time of checking
a script. Here only `__init__` is compiled, and `frozen` is left for mypy to enforce, which makes `__init__` quick too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, TypeVar, dataclass_transform, overload

T = TypeVar("T")

_REQUIRED: Final = object()


class _Field:
    def __init__(self, default: object, factory: Callable[[], object] | None, compare: bool, repr: bool) -> None:
        self.default, self.factory, self.compare, self.repr = default, factory, compare, repr


def field(
    *,
    default: object = _REQUIRED,
    default_factory: Callable[[], object] | None = None,
    compare: bool = True,
    repr: bool = True,
) -> Any:
    return _Field(default, default_factory, compare, repr)


@overload
def dataclass(cls: type[T], /) -> type[T]: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, repr: bool = True, slots: bool = False
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field,))
def dataclass(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, repr: bool = True, slots: bool = False
) -> Any:
    def finished(cls: Any) -> Any:
        own, fields = vars(cls), dict(getattr(cls, "_declared", {}))
        for name in cls.__annotations__:
            default = own.get(name, _REQUIRED)
            fields[name] = default if type(default) is _Field else field(default=default)
            if fields[name].default is not _REQUIRED:
                setattr(cls, name, fields[name].default)
        added: dict[str, object] = {"_declared": fields, "__match_args__": tuple(fields)}
        added["__dataclass_fields__"] = _StandardFields()
        if "__init__" not in own:
            added["__init__"] = _initializer(cls, fields)
        if repr and "__repr__" not in own:
            added["__repr__"] = _repr
        if eq:
            compared = attrgetter(*(name for name, each in fields.items() if each.compare))
            added["__eq__"] = own.get("__eq__") or _equality(compared)
            added["__hash__"] = own.get("__hash__") or ((lambda self: hash(compared(self))) if frozen else None)
        for name, value in added.items():
            setattr(cls, name, value)
        return _with_slots(cls) if slots else cls

    return finished(cls) if cls else finished


def _initializer(cls: type, fields: dict[str, _Field]) -> object:
    lines, scope = [f"def __init__(self, {', '.join(fields)}):"], dict[str, Any](_REQUIRED=_REQUIRED)
    for name, each in fields.items():
        if each.factory:
            scope[f"_new_{name}"] = each.factory
            lines.append(f"self.{name} = _new_{name}() if {name} is _REQUIRED else {name}")
        else:
            lines.append(f"self.{name} = {name}")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")
    exec("\n ".join(lines), scope)
    function = scope["__init__"]
    function.__qualname__ = f"{cls.__qualname__}.__init__"
    function.__defaults__ = tuple(x.default for x in fields.values() if x.factory or x.default is not _REQUIRED)
    return function


def _equality(compared: Callable[[object], object]) -> Callable[[object, object], object]:
    def equal(self: object, other: object) -> object:
        if self is other:
            return True
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    return equal


def _repr(self: Any) -> str:
    shown = [f"{name}={getattr(self, name)!r}" for name, each in self._declared.items() if each.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _with_slots(cls: Any) -> type:
    """Slots cannot be added to a class, so it is made again."""
    dropped = {*cls.__match_args__, "__dict__", "__weakref__"}
    body = {name: value for name, value in vars(cls).items() if name not in dropped}
    body |= {"__slots__": tuple(cls.__annotations__), "__qualname__": cls.__qualname__}
    return type(cls.__name__, cls.__bases__, body)


class _StandardFields:
    """Lets the functions of `dataclasses` take these classes too."""

    def __get__(self, instance: object, cls: Any) -> object:
        return _standard_fields(cls.__match_args__)


@cache
def _standard_fields(names: tuple[str, ...]) -> object:
    from dataclasses import make_dataclass

    return vars(make_dataclass("Twin", names))["__dataclass_fields__"]


if TYPE_CHECKING:  # mypy checks the keywords of this one.
    from dataclasses import replace as replace
else:

    def replace(value, /, **changes):
        parts = [changes[name] if name in changes else getattr(value, name) for name in value.__match_args__]
        return type(value)(*parts)
