"""`copy`."""

from typing import Any

from typednn._check.libraries.primitives import deep_copy, is_users, part_of, shallow_copy


def copy(x: Any) -> Any:
    return x.__copy__() if is_users(x) and _has(x, "__copy__") else shallow_copy(x)


def deepcopy(x: Any, memo: object = None) -> Any:
    return deep_copy(x, _by_itself)


def _by_itself(x: Any) -> Any:
    if _has(x, "__deepcopy__"):
        return x.__deepcopy__({})
    if not _has(x, "__getstate__"):
        return part_of(x)
    made, state = shallow_copy(x), deep_copy(x.__getstate__())
    if _has(x, "__setstate__"):
        made.__setstate__(state)
    else:
        vars(made).update(state)
    return made


def _has(x: object, method: str) -> Any:
    return is_users(getattr(type(x), method, None))
