"""`operator`."""

from typing import Any

from typednn._check.libraries.primitives import is_known, part_of

call_other = None


def add(left: Any, right: Any) -> Any:
    return left + right


def sub(left: Any, right: Any) -> Any:
    return left - right


def mul(left: Any, right: Any) -> Any:
    return left * right


def truediv(left: Any, right: Any) -> Any:
    return left / right


def matmul(left: Any, right: Any) -> Any:
    return left @ right


def iadd(left: Any, right: Any) -> Any:
    left += right
    return left


def getitem(owner: Any, key: object) -> Any:
    return owner[key]


def setitem(owner: Any, key: object, value: object) -> None:
    owner[key] = value


def delitem(owner: Any, key: object) -> None:
    del owner[key]


def itemgetter(*keys: object) -> Any:
    return lambda owner: owner[keys[0]] if len(keys) == 1 else tuple([owner[key] for key in keys])


def attrgetter(*paths: str) -> Any:
    return lambda owner: _at(owner, paths[0]) if len(paths) == 1 else tuple([_at(owner, path) for path in paths])


def _at(owner: Any, path: str) -> Any:
    if not is_known(path):
        return part_of(owner)
    for name in path.split("."):
        owner = getattr(owner, name)
    return owner


def methodcaller(name: str, /, *arguments: object, **keywords: object) -> Any:
    return lambda owner: getattr(owner, name)(*arguments, **keywords)
