"""The rules' earlier answers. Each path through a model asks nearly the same questions as the one before."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType, NoneType
from typing import Any, Final, TypeVar, TypeVarTuple

from typednn._rules.sizes import Formula, Unknown
from typednn._rules.values import DeviceValue, DTypeValue, Listed, Run, TensorValue, autocast_dtype

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_MOST_KEPT: Final = 50_000
_OWN_KEYS: Final = frozenset({TensorValue, DeviceValue, DTypeValue, Formula, Run, str, int, NoneType, EllipsisType})
# Each answer is kept with its arguments, so that no other object takes the `id` of one.
_answers: Final[dict[object, tuple[Any, object]]] = {}


def remembered(rule: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`rule(*arguments)`, for a rule whose answer is never changed. A mismatch is raised anew each time."""
    key = rule, autocast_dtype.get(), _key(arguments)
    if (known := _answers.get(key)) is None:
        if len(_answers) >= _MOST_KEPT:
            _answers.clear()
        known = _answers[key] = rule(*arguments), arguments
    answer: T = known[0]
    return answer


def _key(value: Any) -> object:
    """Python holds `1`, `1.0` and `True` to be equal, and torch does not."""
    kind = type(value)
    if kind in _OWN_KEYS:
        return value
    if kind is Unknown:
        return value.kind, value.size
    if kind in (tuple, list, Listed):
        return kind, *[item if type(item) in _OWN_KEYS else _key(item) for item in value]
    if kind is dict:
        return kind, *value, *map(_key, value.values())
    if kind is slice:
        return kind, _key((value.start, value.stop, value.step))
    return kind, value if kind in (bool, float) else id(value)
