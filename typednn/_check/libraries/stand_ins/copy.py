"""`copy`."""

from typing import Any

from typednn._check.libraries.primitives import deep_copy, is_users, part_of, shallow_copy


def copy(x: Any) -> Any:
    if not is_users(x):
        return shallow_copy(x)
    return x.__copy__() if _has(x, "__copy__") else _rebuilt(x, shallow_copy)


def deepcopy(x: Any, memo: object = None) -> Any:
    return deep_copy(x, _by_itself)


def _by_itself(x: Any) -> Any:
    if _has(x, "__deepcopy__"):
        return x.__deepcopy__({})
    return _rebuilt(x, deep_copy)


def _rebuilt(x: Any, copied: Any) -> Any:
    if _has(x, "__reduce__") or _has(x, "__reduce_ex__"):
        return part_of(x)
    if not (_has(x, "__getstate__") or _has(x, "__setstate__")):
        return copied(x)
    made, state = shallow_copy(x), copied(x.__getstate__() if _has(x, "__getstate__") else vars(x))
    if _has(x, "__setstate__"):
        made.__setstate__(state)
    else:
        vars(made).update(state)
    return made


def _has(x: object, method: str) -> Any:
    return is_users(getattr(type(x), method, None))
