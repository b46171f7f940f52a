"""Whether two values that two answers to a guess have left in one place differ in anything that a check can see."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, Final

from typednn._check.values.objects import CONSTANTS, Bound, Class, Function, Gap, Instance, Map, Opaque, Seq, Tensor
from typednn._rules.values import DeviceValue, DTypeValue, TensorValue

_DEEPEST: Final = 4


class Difference(IntEnum):
    """The higher, the likelier it is that following the other value finds something."""

    NONE = 0
    OTHER = 1
    SHAPE = 2
    # Another layer or parameter, which a move of its module takes along, or another name.
    PART = 3
    # Not known, or one of them is a loose tensor or leads to other code: another object, class or function.
    CODE = 4
    # A device or an element type.
    PLACEMENT = 5


def difference(left: Any, right: Any, moment: int, depth: int = 0) -> Difference:
    """Objects older than `moment` are the same only if they are one, but for tensors, which nothing tells apart."""
    if left is right:
        return Difference.NONE
    if type(left) is not type(right) or depth > _DEEPEST:
        return max(_weight(left), _weight(right))
    match left:
        case Tensor() if left.is_parameter == right.is_parameter:
            return difference(left.value, right.value, moment)
        case TensorValue():
            if (left.device, left.dtype) != (right.device, right.dtype):
                return Difference.PLACEMENT
            return Difference.NONE if left.shape == right.shape else Difference.SHAPE
        case tuple() if len(left) == len(right):
            return _worst(zip(left, right, strict=True), moment, depth)
        case Gap():
            return difference(left.group, right.group, moment, depth)
        case Opaque() if _is_blank(left) and _is_blank(right):
            if (left.kind, left.on_gpu, left.on_cpu) == (right.kind, right.on_gpu, right.on_cpu):
                return Difference.NONE
        case Seq() if min(left.born, right.born) > moment and left.kind == right.kind:
            return difference(left.items, right.items, moment, depth)
        case Map() if min(left.born, right.born) > moment and list(left) == list(right):
            return _worst(zip(left.values(), right.values(), strict=True), moment, depth)
        case Instance() if left.cls is right.cls and not left.cls.is_module:
            return difference(left.attributes, right.attributes, moment, depth)
        case _ if type(left) in CONSTANTS or isinstance(left, DeviceValue | DTypeValue):
            if left == right:
                return Difference.NONE
            if type(left) is str:
                return max(Difference.PART, _weight(left), _weight(right))
    return max(_weight(left), _weight(right))


def _worst(pairs: Iterable[tuple[object, object]], moment: int, depth: int) -> Difference:
    return max((difference(left, right, moment, depth + 1) for left, right in pairs), default=Difference.NONE)


def _is_blank(unknown: Opaque) -> bool:
    is_size = unknown.worked_out and unknown.name and not (unknown.varies or unknown.is_count)
    return not (unknown.aliases or unknown.test or unknown.prefix or unknown.is_lasting or is_size)


def _weight(value: Any, depth: int = 0) -> Difference:
    kind = type(value)
    if kind is DeviceValue or kind is DTypeValue or (kind is str and value.startswith(("cpu", "cuda"))):
        return Difference.CODE if depth else Difference.PLACEMENT
    if kind is Tensor:
        return Difference.PART if value.is_parameter else Difference.CODE
    if kind is Instance or kind is Class:
        return Difference.PART if (value if kind is Class else value.cls).is_module else Difference.CODE
    if kind is Function or kind is Bound or (depth and kind is Opaque and (value.on_cpu or value.aliases)):
        return Difference.CODE
    if kind is Seq or kind is Map or kind is Gap or isinstance(value, tuple):
        if depth > _DEEPEST or (kind is Seq and value.pending):
            return Difference.CODE
        items = value.items if kind is Seq else value.values() if kind is Map else value.group if kind is Gap else value
        return max([Difference.SHAPE, *(_weight(item, depth + 1) for item in items)])
    return Difference.SHAPE if kind is int or kind is bool else Difference.OTHER
