"""`copy`."""

from typing import Any

from typednn._check.libraries.primitives import deep_copy, is_users, shallow_copy, surely


def copy(x: Any) -> Any:
    return x.__copy__() if is_users(x) and _has(x, "__copy__") else shallow_copy(x)


def deepcopy(x: Any, memo: object = None) -> Any:
    return x.__deepcopy__({}) if is_users(x) and _has(x, "__deepcopy__") else deep_copy(x)


def replace(obj: Any, /, **changes: object) -> Any:
    import dataclasses

    return obj._replace(**changes) if surely(obj, tuple) else dataclasses.replace(obj, **changes)


def _has(x: object, method: str) -> Any:
    return is_users(getattr(type(x), method, None))
