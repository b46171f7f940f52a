"""`dataclasses`."""

from typing import Any

from typednn._check.libraries.primitives import deep_copy, fields_of, is_known, make_dataclass, make_field, unknown

dataclass, field, fields = make_dataclass, make_field, fields_of


def is_dataclass(obj: object) -> Any:
    return is_known(fields_of(obj)) if is_known(obj) else unknown("bool")


def asdict(obj: Any, **settings: object) -> Any:
    if settings or not is_known(fields_of(obj)):
        return unknown()
    return {each.name: _plain(getattr(obj, each.name)) for each in fields_of(obj)}


def astuple(obj: Any) -> Any:
    return tuple(asdict(obj).values())


def _plain(value: Any) -> Any:
    return asdict(value) if is_known(fields_of(value)) else deep_copy(value)


def replace(obj: Any, /, **changes: object) -> Any:
    if not is_known(fields_of(obj)):
        return unknown()
    return type(obj)(**{**{each.name: getattr(obj, each.name) for each in fields_of(obj) if each.init}, **changes})
