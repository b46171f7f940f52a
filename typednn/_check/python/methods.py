"""The methods of strings, tuples, lists, sets and dicts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Final

from typednn._check.machine import Machine
from typednn._check.project import registries
from typednn._check.python import containers
from typednn._check.python.conditions import contains, equal
from typednn._check.python.constants import TEXT_METHODS, compute, fill_by_format, joined_text
from typednn._check.python.escapes import CHANGING_METHODS, hand_over
from typednn._check.python.operators import binary
from typednn._check.search.limits import MAX_ROUNDS
from typednn._check.values.hidden import visible
from typednn._check.values.joining import any_of, forget, spread
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Bound,
    External,
    Gap,
    Items,
    Map,
    Native,
    Opaque,
    Record,
    Seq,
    Sizes,
    has_gap,
    samples,
)
from typednn._check.values.views import viewing


def _put(m: Machine, seq: Seq, items: Items) -> None:
    m.write(vars(seq), "items", items)


def _add(m: Machine, seq: Seq, other: object) -> None:
    _put(m, seq, containers.set_of(seq.items + m.items(other)).items)


def _insert(m: Machine, seq: Seq, index: object, item: object) -> None:
    if type(index) is int and (index == 0 or containers.position(seq.items, index) is not None):
        _put(m, seq, (*seq.items[:index], item, *seq.items[index:]))
    else:
        _put(m, seq, (Gap((any_of(m, (*seq.items, item)),)),))


def _pop(m: Machine, seq: Seq, index: object = -1) -> object:
    index = 0 if seq.kind == "set" else index
    item = containers.get_item(m, seq, index)
    containers.set_item(m, seq, index, MISSING)
    return item


def _index(m: Machine, owner: object, item: object) -> object:
    for at, other in enumerate(m.items(owner)):
        same = Opaque() if type(other) is Gap else equal(m, other, item)
        if same is not False:
            return at if same is True else Opaque("int")
    return m.fail("ValueError")


def _sort(m: Machine, seq: Seq, **settings: object) -> None:
    hand_over(m, (settings.get("key"), seq.items))
    if set(settings) <= {"reverse"} and type(ordered := compute(m, sorted, (seq,), keywords=settings)) is Seq:
        _put(m, seq, ordered.items)
    elif len(seq.items) > 1:
        item = any_of(m, seq.items)
        count = len(seq.items)
        is_counted = not has_gap(seq.items) and count <= MAX_ROUNDS
        _put(m, seq, tuple(any_of(m, (item, seq.items[0])) for _ in range(count)) if is_counted else (Gap((item,)),))


def _get(m: Machine, entries: Map, key: object, default: object = None) -> object:
    registries.fill(m, entries, key)
    if containers.as_key(key) is key and not isinstance(key, Opaque | External | tuple) and key not in entries:
        if not entries.is_open:
            return default
    return containers.from_map(m, entries, key, default)


def _pop_key(m: Machine, entries: Map, key: object, default: object = MISSING) -> object:
    value = containers.from_map(m, entries, key, default)
    containers.set_item(m, entries, key, MISSING)
    return value


def _set_default(m: Machine, entries: Map, key: object, default: object = None) -> object:
    if (is_there := contains(m, entries, key)) is True:
        return containers.from_map(m, entries, key)
    value = default if is_there is False else containers.from_map(m, entries, key, default)
    m.write(entries, containers.as_key(key), value)
    return value


def pairs(entries: Map) -> Items:
    return tuple(
        Gap(tuple(zip(key.group, samples((value,)), strict=False)), key.length) if type(key) is Gap else (key, value)
        for key, value in visible(entries)
    )


def update(m: Machine, entries: Map, other: object = (), /, **keywords: object) -> None:
    containers.update(m, entries, other)
    containers.update(m, entries, keyword_map(keywords))


def keyword_map(keywords: dict[str, object]) -> Map:
    return Map(
        (Gap((Opaque("str"),)), Gap((Opaque(),))) if key == "**" else (key, item) for key, item in keywords.items()
    )


def _clear(m: Machine, entries: Map) -> None:
    for key, _ in visible(entries):
        m.write(entries, key, MISSING)


def _join(m: Machine, text: object, parts: object) -> object:
    items = m.items(parts)
    if has_gap(items):
        return Opaque("str")
    return reduce(lambda left, right: joined_text(joined_text(left, text), right), items) if items else ""


def product(m: Machine, factors: object, start: object = 1) -> object:
    items = m.items(factors)
    return Opaque("int") if has_gap(items) else reduce(partial(binary, m, "mul"), items, start)


def _replace(m: Machine, record: Record, /, **changes: object) -> object:
    items = [changes.get(name, item) for name, item in zip(record.fields, record, strict=False)]
    return Record(items, record.fields, record.cls)


def _send(m: Machine, generator: Seq, value: object) -> object:
    """What a generator makes of a value that it is sent is not followed."""
    item = m.call(m.external("builtins.next"), (generator,))
    if value is None:
        return item
    forget(m, (generator, value))
    return Opaque()


def _changing(
    method: Callable[..., object], m: Machine, container: Seq | Map, /, *given: object, **named: object
) -> object:
    result = m.call(Native(method), (container, *given), named)
    spread(m, container)
    return result


def from_keys(m: Machine, keys: object, value: object = None) -> Map:
    return Map((containers.as_key(key), Gap((value,)) if type(key) is Gap else value) for key in m.items(keys))


def _pop_item(m: Machine, entries: Map, last: object = True) -> object:
    if entries.is_open or type(last) is not bool or not (found := visible(entries)):
        return _changed_somehow(m, entries)
    key, value = found[-1 if last else 0]
    m.write(entries, key, MISSING)
    return key, value


def _move_to_end(m: Machine, entries: Map, key: object, last: object = True) -> None:
    if (key := containers.as_key(key)) not in entries or type(last) is not bool:
        return
    for other, value in visible(entries):
        if (other == key) == last:
            m.write(entries, other, MISSING)
            m.write(entries, other, value)


def _changed_somehow(m: Machine, container: object, /, *_: object, **__: object) -> object:
    forget(m, (container,))
    return Opaque()


def _shrunk(m: Machine, seq: Seq, *_: object) -> None:
    """Any of its items may have been taken out."""
    if seq.items:
        _put(m, seq, (Gap(seq.items),))


def _discard(m: Machine, seq: Seq, item: object) -> None:
    if all(type(each) in CONSTANTS for each in (item, *seq.items)):
        _put(m, seq, tuple(each for each in seq.items if each != item))
    else:
        _shrunk(m, seq)


_READING: Final[dict[str, Callable[..., object]]] = {
    "__getitem__": containers.get_item,
    "__contains__": contains,
    "__iter__": lambda m, owner: containers.iterator_over(m, (owner,)),
    "__len__": lambda m, owner: m.call(m.external("builtins.len"), (owner,)),
}
_OPERATORS: Final[dict[str, Callable[..., object]]] = {
    **_READING,
    "__setitem__": containers.set_item,
    "__delitem__": lambda m, owner, key: containers.set_item(m, owner, key, MISSING),
}
_SEQ: Final[dict[str, Callable[..., object]]] = {
    **_OPERATORS,
    **dict.fromkeys(("difference_update", "intersection_update"), _shrunk),
    **dict.fromkeys(("symmetric_difference_update", "__iadd__", "__imul__"), _changed_somehow),
    "append": lambda m, seq, item: containers.extend(m, seq, (item,)),
    "extend": lambda m, seq, other: containers.extend(m, seq, m.items(other)),
    "add": lambda m, seq, item: _add(m, seq, (item,)),
    "update": _add,
    "insert": _insert,
    "pop": _pop,
    "index": _index,
    "remove": lambda m, seq, item: containers.set_item(m, seq, _index(m, seq, item), MISSING),
    "discard": _discard,
    "clear": lambda m, seq: _put(m, seq, ()),
    "reverse": lambda m, seq: _put(m, seq, seq.items[::-1]),
    "sort": _sort,
    "copy": lambda m, seq: Seq(seq.items, seq.kind),
    **dict.fromkeys(("issubset", "issuperset", "isdisjoint"), lambda m, seq, other: Opaque("bool")),
    "__next__": lambda m, seq: _send(m, seq, None),
    "send": _send,
}
_MAP: Final[dict[str, Callable[..., object]]] = {
    **_OPERATORS,
    "get": _get,
    "pop": _pop_key,
    "setdefault": _set_default,
    "keys": lambda m, entries: viewing((entries,), lambda: m.items(entries), "set"),
    "values": lambda m, entries: viewing((entries,), lambda: tuple(value for _, value in visible(entries)), "list"),
    "items": lambda m, entries: viewing((entries,), lambda: pairs(entries), "list"),
    "update": update,
    "clear": _clear,
    "copy": lambda m, entries: Map(visible(entries), entries.factory),
    "popitem": _pop_item,
    "move_to_end": _move_to_end,
}
_TUPLE: Final[dict[str, Callable[..., object]]] = {**_READING, "index": _index}
_RECORD: Final[dict[str, Callable[..., object]]] = {
    **_TUPLE,
    "_replace": _replace,
    "_asdict": lambda m, record: Map(zip(record.fields, record, strict=False)),
}
_TEXT: Final[dict[str, Callable[..., object]]] = {**_READING, "join": _join, "format": fill_by_format}
_METHODS: Final[dict[type, dict[str, Callable[..., object]]]] = {
    Seq: _SEQ,
    Map: _MAP,
    tuple: _TUPLE,
    Sizes: {**_TUPLE, "numel": product},
    Record: _RECORD,
    str: _TEXT,
}


def _text_method(name: str, m: Machine, text: Any, *arguments: object) -> object:
    if name == "startswith" and type(text) is Opaque and type(start := arguments[0] if arguments else None) is str:
        if text.prefix and len(start) <= len(text.prefix):
            return text.prefix.startswith(start)
    return compute(m, getattr(str, name), (text, *arguments), TEXT_METHODS[name])


def method_of(value: object, name: str) -> object:
    """The bound method, an unknown if the value has one that is not followed, or `MISSING`."""
    is_text = type(value) is str or type(value) is Opaque
    if is_text and name in TEXT_METHODS:
        return Bound(Native(partial(_text_method, name)), value)
    if name == "next" and type(value) is Seq and value.kind == "iterator":
        name = "__next__"  # A loader's had that name too until torch 1.13, and what follows is still worth checking.
    if method := _METHODS.get(type(value), {}).get(name):
        if name in CHANGING_METHODS and isinstance(value, (Seq, Map)) and value.sources:
            method = partial(_changing, method)
        return Bound(Native(method), value)
    real = str if is_text else dict if type(value) is Map else type(value)
    if type(value) is Seq:
        real = set if value.kind == "set" else list
    return Opaque(harmless=True) if instances_have(real, name) else MISSING


def instances_have(cls: type, name: str) -> bool:
    """`hasattr` of a class also finds what its metaclass has, such as `__call__`."""
    return any(name in vars(base) for base in cls.__mro__)
