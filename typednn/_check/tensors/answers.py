"""The rules' earlier answers. Each path through a model asks nearly the same questions as the one before."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import EllipsisType, NoneType
from typing import Any, Final, TypeVar, TypeVarTuple

from typednn._rules.sizes import Formula, Unknown
from typednn._rules.values import DeviceValue, DTypeValue, Listed, Run, TensorValue, autocast_dtype

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_MOST_KEPT: Final = 50_000
_OWN_KEYS: Final = frozenset({str, int, NoneType, EllipsisType})
_VALUES: Final = frozenset({TensorValue, DeviceValue, DTypeValue, Formula, Run})
# Each answer is kept with its arguments, so that no other object takes the `id` of one.
_answers: Final[dict[object, tuple[Any, object]]] = {}
# Equal values of the rules have one token, which is far quicker to hash. It is kept by value, and with each by `id`.
_tokens: Final[dict[object, object]] = {}
_known_tokens: Final[dict[int, tuple[object, object]]] = {}


def remembered(rule: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`rule(*arguments)`, for a rule whose answer is never changed. A mismatch is raised anew each time."""
    parts: list[object] = [rule]
    _add_keys(parts, (autocast_dtype.get(), *arguments))
    if (known := _answers.get(key := tuple(parts))) is None:
        known = _answers[key] = rule(*arguments), arguments
        if len(_answers) + len(_known_tokens) > 2 * _MOST_KEPT:
            for kept in (_answers, _tokens, _known_tokens):
                kept.clear()
    answer: T = known[0]
    return answer


def _add_keys(parts: list[object], values: Iterable[Any]) -> None:
    """Python holds `1`, `1.0` and `True` to be equal, and torch does not."""
    for value in values:
        kind = type(value)
        if kind in _OWN_KEYS:
            parts.append(value)
        elif kind in _VALUES:
            if (address := id(value)) not in _known_tokens:
                _known_tokens[address] = _tokens.setdefault(value, object()), value
            parts.append(_known_tokens[address][0])
        elif kind is list or kind is tuple or kind is Listed:
            parts += kind, len(value)
            _add_keys(parts, value)
        elif kind is dict:
            parts += kind, len(value), *value
            if value:
                _add_keys(parts, value.values())
        elif kind is Unknown or kind is slice:
            parts.append(kind)
            _add_keys(parts, (value.kind, value.size) if kind is Unknown else (value.start, value.stop, value.step))
        else:
            parts += kind, value if kind is bool or kind is float else id(value)
