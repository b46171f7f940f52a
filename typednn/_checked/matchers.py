"""Turns a hint into a matcher. Whatever holds none of our hints is left to beartype."""

import reprlib
import types
import typing
from collections import abc, deque
from dataclasses import InitVar
from typing import Annotated, Any, Final, Literal, TypeVar, get_args, get_origin

import torch
from typing_extensions import is_typeddict

from typednn._checked import instances
from typednn._devices import Device, as_device
from typednn._errors import DeviceError
from typednn._moves.pinned import Pinned
from typednn._types.annotations import class_hints, paired
from typednn._types.hint_parts import describe, is_device_hint, is_type_alias, is_variadic
from typednn._types.hints import parts_of
from typednn._types.matching import (
    Bound,
    BrokenHint,
    Matcher,
    device_matcher,
    match_device,
    match_element,
    match_size,
    matcher_of,
    settle,
    wrong_class,
)
from typednn._types.on_device import substituted, without_alias

_WRAPPERS = (Annotated, Final, Pinned, typing.Required, typing.NotRequired)
# Only these are looked into: any other iterable might be used up, or be slow to read.
_COLLECTIONS = (list, tuple, set, frozenset, deque, torch.nn.ModuleList, torch.nn.ParameterList)


def anything(value: object, bound: Bound, where: str) -> None:
    """The matcher of a hint that says nothing."""


def matcher_for(hint: Any, inside: tuple[Any, ...] = ()) -> Matcher:
    """`inside` lists the hints being expanded, which ends the expansion of a recursive one."""
    if hint is Any or hint in inside:
        return anything
    inside = (*inside, hint)
    hint = without_alias(hint.type if isinstance(hint, InitVar) else hint)
    origin, args = get_origin(hint), get_args(hint)
    if (parts := parts_of(hint)) is not None:
        return matcher_of(parts)
    if is_device_hint(hint):
        return device_matcher(hint)
    if origin in _WRAPPERS:
        inner = matcher_for(args[0], inside)
        validators = [note for note in args[1:] if type(note).__module__.startswith("beartype")]
        return _both(inner, _by_beartype(Annotated[object, *validators])) if validators else inner
    if origin in (typing.Union, types.UnionType) and _is_ours(hint):
        return _union(hint, [matcher_for(option, inside) for option in args if option is not types.NoneType])
    if is_typeddict(origin or hint):
        given = paired(origin or hint, args)
        fields = class_hints(origin or hint).items()
        return _typed_dict({key: matcher_for(substituted(field, given), inside) for key, field in fields})
    if not isinstance(origin, type) or not _is_ours(hint):
        return _by_beartype(hint)
    if getattr(origin, "__parameters__", None):
        return _generic(origin, paired(origin, args))
    if origin is tuple and ... not in args:
        return _by_beartype(tuple) if any(map(is_variadic, args)) else _tuple([matcher_for(a, inside) for a in args])
    if issubclass(origin, abc.Mapping) and len(args) == 2:
        return _mapping(origin, matcher_for(args[0], inside), matcher_for(args[1], inside))
    if issubclass(origin, abc.Iterable):
        return each(origin, matcher_for(args[0], inside))
    return _by_beartype(origin)


def _is_ours(hint: Any) -> bool:
    """Whether there may be a device, an element type or a size anywhere in the hint."""
    origin = get_origin(hint)
    if parts_of(hint) is not None or is_device_hint(hint) or is_typeddict(hint) or is_type_alias(origin or hint):
        return True
    if isinstance(origin, type) and getattr(origin, "__parameters__", None):
        return True
    return origin is not Literal and any(map(_is_ours, get_args(hint)))


def _by_beartype(hint: Any) -> Matcher:
    from beartype import BeartypeConf
    from beartype.door import is_bearable
    from beartype.roar import BeartypeException

    # As for a static checker, an int is a fine float.
    conf = BeartypeConf(is_pep484_tower=True)
    try:
        is_bearable(None, hint, conf=conf)
    except BeartypeException:
        # Such as `Self`, `P.args` or a protocol that is not runtime-checkable.
        return anything
    except Exception:
        # The hint is sound, and a validator in it did not expect None.
        pass
    exact = types.NoneType if hint is None else hint

    def match(value: Any, bound: Bound, where: str) -> None:
        if type(value) is not exact and not is_bearable(value, hint, conf=conf):
            shown = "a tensor" if isinstance(value, torch.Tensor) else reprlib.repr(value)
            raise BrokenHint(None, f"{where} is {shown}, not {hint.__name__ if isinstance(hint, type) else hint}")

    return match


def _both(first: Matcher, second: Matcher) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        first(value, bound, where)
        second(value, bound, where)

    return match


def _union(hint: Any, options: list[Matcher]) -> Matcher:
    optional = types.NoneType in get_args(hint)

    def match(value: Any, bound: Bound, where: str) -> None:
        if value is None and optional:
            return
        if len(options) == 1:
            return options[0](value, bound, where)
        failures = []
        for option in options:
            trial = dict(bound)
            try:
                option(value, trial, where)
                settle(trial)
            except BrokenHint as failure:
                failures.append(failure)
            else:
                bound.clear()
                bound.update(trial)
                return
        near = [failure for failure in failures if failure.kind is not None]
        if not near:
            raise wrong_class(value, where, describe(hint))
        raise BrokenHint(near[0].kind, "; or ".join(dict.fromkeys(map(str, near))))

    return match


def bindings(instance: Any, cls: type, where: str) -> Bound:
    """The values of the type parameters of `cls`, which is the instance's class or a base of it."""
    kind: Any = type(instance)
    return instances.read_all(instances.readers_of(kind, cls, matcher_for), instance, where)


def _generic(origin: type, given: dict[Any, Any]) -> Matcher:
    is_instance = _by_beartype(origin)

    def match(value: Any, bound: Bound, where: str) -> None:
        is_instance(value, bound, where)
        if origin not in type(value).__mro__:
            return
        for parameter, (actual, _) in bindings(value, origin, where).items():
            hint = given.get(parameter, Any)
            if isinstance(actual, str | torch.device):
                match_device(hint, actual, bound, where)
            elif isinstance(actual, torch.dtype):
                match_element(hint, actual, bound, where)
            elif isinstance(parameter, TypeVar):
                match_size(hint, actual, bound, where, f"has {parameter.__name__} = {actual}")

    return match


def _tuple(items: list[Matcher]) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, tuple):
            raise wrong_class(value, where, "a tuple")
        if len(value) != len(items):
            raise BrokenHint(None, f"{where} has {len(value)} items, not {len(items)}")
        for index, item in enumerate(items):
            item(value[index], bound, f"{where}[{index}]")

    return match


def each(origin: type, item: Matcher) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, origin):
            raise wrong_class(value, where, origin.__name__)
        if isinstance(value, _COLLECTIONS):
            _match_items(item, list(enumerate(value)), bound, where)

    return match


def _match_items(item: Matcher, members: list[tuple[Any, Any]], bound: Bound, where: str) -> None:
    """As for mypy, items on several GPUs say nothing of `D`, and nor does a list of different devices."""
    try:
        for key, member in members:
            item(member, bound, f"{where}[{key!r}]")
    except BrokenHint as broken:
        several = _on_several_devices(item, members, where) if broken.kind is DeviceError else []
        if not several:
            raise
        before = {v: bound[v] for v in several if v in bound and not bound[v][1].startswith(f"{where}[")}
        if any(as_device(device).type != "cuda" for device, _ in before.values()):
            raise
        for key, member in members:
            item(member, _without(bound, several), f"{where}[{key!r}]")
        _without(bound, several).update(before)


def _on_several_devices(item: Matcher, members: list[tuple[Any, Any]], where: str) -> list[Any]:
    devices: dict[Any, set[Device]] = {}
    for key, member in members:
        own: Bound = {}
        item(member, own, f"{where}[{key!r}]")
        for variable in filter(is_device_hint, own):
            devices.setdefault(variable, set()).add(as_device(own[variable][0]))
    are_devices = all(isinstance(member, str | torch.device) for _, member in members)
    mixed = {variable: {device.type for device in found} for variable, found in devices.items() if len(found) > 1}
    return [variable for variable, kinds in mixed.items() if are_devices or kinds == {"cuda"}]


def _without(bound: Bound, variables: list[Any]) -> Bound:
    for variable in variables:
        bound.pop(variable, None)
    return bound


def _mapping(origin: Any, keys: Matcher, values: Matcher) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, origin):
            raise wrong_class(value, where, origin.__name__)
        _match_items(keys, list(enumerate(value)), bound, f"list({where})")
        _match_items(values, list(value.items()), bound, where)

    return match


def _typed_dict(fields: dict[str, Matcher]) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, abc.Mapping):
            raise wrong_class(value, where, "a dict")
        for key, field in fields.items():
            if key in value:
                field(value[key], bound, f"{where}[{key!r}]")

    return match
