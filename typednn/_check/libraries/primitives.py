"""The meaning of the functions in `stand_ins/_interpreter.py`."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Final

from typednn._check.machine import Machine
from typednn._check.python.constants import compute
from typednn._check.search.limits import MAX_NESTING
from typednn._check.tensors import ops
from typednn._check.tensors.translation import from_rule, to_rule
from typednn._check.values.joining import forget, like
from typednn._check.values.objects import Gap, Kind, Map, Native, Opaque, Seq, Tensor, has_gap
from typednn._rules import libraries
from typednn._rules.batches import collated
from typednn._rules.checks import one_device, tensors_in
from typednn._rules.sizes import as_size
from typednn._rules.values import CPU, DTypeValue, Mismatch, Run, TensorValue


def _given(m: Machine, name: object, kind: Kind = "any") -> object:
    return m.lasting((name, kind), Opaque(kind, free=True, harmless=True))


def _is_known(m: Machine, value: object) -> bool:
    match value:
        case Seq(items) | (tuple() as items):
            return not has_gap(items)
        case Map():
            return not value.is_open
    return type(value) is not Opaque


def _on_cpu(m: Machine) -> Opaque:
    return Opaque(on_cpu=True, made=m.place)


def _throughout(m: Machine, value: object, change: Callable[[object], object], depth: int = 0) -> object:
    """The same structure of tuples, lists and dicts, with all else changed."""
    m.step()
    match value:
        case tuple() | Seq() | Gap() | Map() if depth > MAX_NESTING:
            return Opaque()
        case tuple():
            return like(value, [_throughout(m, item, change, depth + 1) for item in value])
        case Seq(items) | Gap(items):
            return type(value)(tuple(_throughout(m, item, change, depth + 1) for item in items))
        case Map():
            return Map((key, _throughout(m, item, change, depth + 1)) for key, item in value.items())
    return change(value)


def _collate(m: Machine, item: object) -> object:
    def batch(part: object) -> object:
        result = collated(libraries.for_torch("collate", to_rule(m, part, lambda x: x.value)))
        if type(result) is not TensorValue:
            return _on_cpu(m) if type(part) is Opaque and part.kind == "any" and not part.on_gpu else Opaque()
        return from_rule(m, result, part.cause if type(part) is Tensor and part.value.device != CPU else None)

    return _throughout(m, item, batch)


def _leading(m: Machine, value: object, size: object) -> object:
    def resized(x: object) -> object:
        if type(x) is not Tensor or not x.value.shape or type(x.value.shape[0]) is Run:
            return x
        return replace(x, value=replace(x.value, shape=(as_size(size), *x.value.shape[1:])))

    return _throughout(m, value, resized)


def _same_device(m: Machine, first: object, second: object, fix: object) -> None:
    def rule(values: list[object], _: object) -> object:
        try:
            return one_device(tensors_in(values))
        except Mismatch as mismatch:
            devices = " and ".join(str(x.device) for x in tensors_in(values))
            raise Mismatch("device", f"this meets tensors on {devices}; {fix}") from mismatch

    if type(second) is Tensor:
        second.cause = replace(second.cause, advice=str(fix))
    ops.apply(m, rule, (first, second), {})


def _native(m: Machine, name: str, /, *arguments: object, **keywords: object) -> object:
    function = getattr(importlib.import_module("typednn._check.libraries.real_calls"), name)
    return compute(m, function, arguments, keywords=keywords)


def _setting(m: Machine, name: str) -> object:
    value = getattr(m.run, name)
    return Opaque() if value is ops.MAYBE_AUTOCAST or (value is None and name != "autocast") else value


def _swap(m: Machine, name: str, value: Any) -> object:
    before = _setting(m, name)
    if name == "default_device":
        value = ops.device_named(m, value)
    elif name != "backend" and value is not None and not isinstance(value, DTypeValue):
        value = ops.MAYBE_AUTOCAST
    setattr(m.run, name, value)
    return before


PRIMITIVES: Final = {
    "unknown": Native(lambda m, kind="any": Opaque(kind, harmless=True)),
    "part_of": Native(lambda m, owner: Opaque(harmless=True, aliases=(owner,))),
    "given": Native(_given),
    "many": Native(lambda m, *items: Seq((Gap(items),))),
    "is_known": Native(_is_known),
    "script_arguments": Native(lambda m: Seq(tuple(m.arguments))),
    "collate": Native(_collate),
    "leading": Native(_leading),
    "forget": Native(lambda m, value: forget(m, (value,))),
    "same_device": Native(_same_device),
    "native": Native(_native),
    "on_cpu": Native(_on_cpu),
    "setting": Native(_setting),
    "swap": Native(_swap),
}
