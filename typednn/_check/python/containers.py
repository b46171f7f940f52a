"""Reading, writing and going through tuples, lists, sets and dicts, whose length may be unknown."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from typednn._check.machine import Machine
from typednn._check.project import registries
from typednn._check.python import aliases, generators
from typednn._check.python.conditions import equal, truth, unknown_for
from typednn._check.python.constants import compute
from typednn._check.python.loops import counter
from typednn._check.search.dependence import MADE_UP
from typednn._check.search.limits import MAX_NESTING, MAX_ROUNDS
from typednn._check.tensors import ops
from typednn._check.values import stored, views
from typednn._check.values.hidden import Hidden, visible
from typednn._check.values.joining import any_of, bounded, forget_placement, join, open_up, spread
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Class,
    Descriptor,
    External,
    Function,
    Gap,
    Instance,
    Items,
    Map,
    Native,
    Opaque,
    Seq,
    Sizes,
    Tensor,
    has_gap,
    is_module,
    kind_of,
    now,
    samples,
    unknown_items,
)
from typednn._rules.sizes import Formula
from typednn._rules.structs import replace
from typednn._rules.values import DeviceValue, DTypeValue, has_rank


def part_of(whole: Opaque, *how: object) -> Opaque:
    """An item of something unknown."""
    part = whole.derive("str" if whole.kind == "str" else "any", "item", *how)
    # What a model gives as a record for each sample has mostly been through its last steps, on the CPU.
    is_of_record = not whole.free and whole.parent and whole.parent.on_gpu and how and type(how[0]) is str
    if whole.on_gpu and not (is_of_record and not whole.lineage[-1].free and not whole.lineage[-1].harmless):
        part.on_gpu = "if a tensor"
    part.on_cpu = whole.on_cpu
    return part


def forget_batch(m: Machine, batch: Opaque) -> None:
    """Any item of a loader's batch may have been replaced, as by its copy on a GPU."""
    if batch.on_cpu:
        batch.on_cpu = False  # No detour undoes this, which only leaves less known.
        for part in batch.derived.values():
            if part.on_cpu:
                stored.store(m, part, Opaque())


def contents(value: object, unless: str = "") -> object:
    """What an object holds as the `dict` or `list` that it derives from, unless its class defines that method.

    Any other value is as it was.
    """
    if type(value) is Instance and Hidden.CONTENTS in value.attributes and value.cls.find(unless) is MISSING:
        return value.attributes[Hidden.CONTENTS]
    return value


def items_of(m: Machine, value: object, /) -> Items:
    if type(value) is tuple:
        return value
    value = ops.if_surely_tensor(m, m.resolved(value))
    match value:
        case tuple():
            return value
        case Seq(items, "iterator"):
            if generators.is_pending(value):
                generators.finish(m, value)
            generators.prepare(m, value)
            items = value.items
            m.write(vars(value), "items", tuple(item for item in items if type(item) is Gap))
            return items
        case Seq(items):
            return views.refresh(m, value) if value.pending else items
        case Map():
            return tuple(key for key in value if type(key) is not Hidden)
        case range() | str():
            return (value[0], Gap((counter(m, value[1]),))) if value[MAX_ROUNDS:] else tuple(value)
        case Opaque():
            return (Gap((part_of(value),), value),)
        case Instance():
            return items_of(m, generators.iterator_of(m, value))
        case Class() if type(members := value.attributes.get("__members__")) is Map:
            return tuple(members.values())
    return ops.rows(m, value) if ops.has_rules(value) else unknown_items()


def some_items_of(m: Machine, value: object) -> Items:
    """For a consumer that may stop early, after which it is not known what an iterator has left."""
    generators.prepare(m, value)
    items = m.items(value)
    if type(value) is Seq and value.kind == "iterator" and len(value.items) < len(items):
        m.write(vars(value), "items", (Gap(_vague(items)),))
        m.write(vars(value), "pending", None)
    return items


def iterator_over(m: Machine, iterables: Items, arrange: Callable[..., Items] = tuple) -> Seq:
    """One that gives the items of each as `arrange` puts them together, and sees later changes to them."""
    readers: list[Callable[[], Items]] = []
    watched: list[Seq | Map] = []
    for iterable in iterables:
        if type(iterable) is Seq:
            views.refresh(m, iterable)
        view = views.view_of(iterable)
        if type(iterable) is Seq and iterable.kind == "iterator":
            items = some_items_of(m, iterable)
            readers.append(partial(_items_left, m, view, items))
        elif isinstance(iterable, Seq | Map):
            readers.append(partial(m.items, iterable))
            watched += [] if view else [iterable]
        else:
            readers.append(partial(tuple, m.items(iterable)))
        watched += view.watch.containers if view else ()
    return views.viewing(tuple(watched), lambda: arrange(*[read() for read in readers]))


def _items_left(m: Machine, view: views.View | None, items: Items) -> Items:
    return view.renewed(m).rest(view, len(items)) if view and view.watch.is_stale else items


def as_key(key: object) -> object:
    """A key whose equality is not decided by hashing it here is unknown."""
    if type(key) is Instance and type(key.cls.find("__eq__")) in (Function, Native):
        return key.secret.derive("any", "key")
    if isinstance(key, tuple) and not _is_hashed_here(key):
        return Opaque()
    return Opaque() if type(key) is slice else key


def _is_hashed_here(key: object, depth: int = 0) -> bool:
    if isinstance(key, tuple):
        return depth < MAX_NESTING and len(key) < MAX_ROUNDS and all(_is_hashed_here(part, depth + 1) for part in key)
    return type(key) in CONSTANTS or isinstance(key, DeviceValue | DTypeValue | Class | Function | Opaque | Formula)


def set_of(items: Iterable[object]) -> Seq:
    members = tuple(dict.fromkeys(map(as_key, items)))
    # The order of whole numbers is the same in every run. That of other things may be any, and so may be this one.
    return Seq(tuple(set(members)) if all(type(member) is int for member in members) else members, "set")


def entries_of(m: Machine, value: object) -> Map:
    """What `dict(value)` holds."""
    if type(value := contents(value)) is Map:
        return Map(visible(value)) if Hidden in map(type, value) else value
    if type(value) is Instance and value.cls.find("items") is not MISSING:
        value = m.call_method(value, "items")
    entries = Map()
    for pair in m.items(value) if isinstance(value, tuple | Seq) else unknown_items():
        pairs = [m.items(each) for each in samples((pair,))]
        if any(len(each) != 2 or has_gap(each) for each in pairs):
            open_up(m, entries)
        elif type(pair) is Gap:
            entries[Gap(tuple(key for key, _ in pairs))] = Gap(tuple(item for _, item in pairs))
        else:
            entries[as_key(pairs[0][0])] = pairs[0][1]
    return entries


def update(m: Machine, entries: Map, other: object) -> None:
    added = entries_of(m, other)
    m.step(len(added) // 8)
    if added.is_open:
        _blur(m, entries)
    if Hidden.BUILT in entries:
        # They are the attributes of a stock layer, and may be its settings.
        m.write(entries, Hidden.BUILT, MISSING)
    for key, value in list(added.items()):
        m.write(entries, key, value)


def _blur(m: Machine, entries: Map) -> None:
    """Any entry may have been replaced."""
    for key, value in list(entries.items()):
        if type(key) not in (Gap, Opaque, Hidden):
            m.write(entries, key, Opaque(aliases=(value,)))


def extend(m: Machine, seq: Seq, items: Items) -> None:
    m.write(vars(seq), "items", bounded(m, seq.items + items))


def position(items: Items, index: int) -> int | None:
    """Where the item at this index is, unless a gap hides that."""
    passed = items[: index + 1] if index >= 0 else items[index:]
    return None if has_gap(passed) else index


def sliced(items: Items, cut: slice) -> Items:
    start, stop, step = bounds = (cut.start, cut.stop, cut.step)
    if all(bound is None or isinstance(bound, int) for bound in bounds) and step != 0:
        if not has_gap(items) or bounds == (None, None, -1):
            return items[cut]
        # A bound is certain if no gap lies between it and the end from which it is counted.
        sure = [bound in (None, 0) or position(items, bound - (bound > 0)) is not None for bound in (start, stop)]
        if all(sure) and step is None:
            return items[cut]
        if sure[0] and step is None and stop == -1 and type(items[-1]) is Gap and all(map(is_module, samples(items))):
            return items[start:]  # Any number of layers, less one.
        if step is None and (length := _span(start, stop)) is not None:
            indices = range(start or 0, (start or 0) + length)
            places = [position(items, index) for index in indices]
            return tuple(Opaque(_kind_among(items)) if at is None else items[at] for at in places)
    return (Gap(_vague(items)),)


def _span(start: int | None, stop: int | None) -> int | None:
    """The length of a slice whose bounds are counted from one end, if the sequence is long enough."""
    if stop is not None and stop >= 0 and (start or 0) >= 0:
        return min(max(stop - (start or 0), 0), MAX_ROUNDS) if stop < MAX_ROUNDS else None
    if start is not None and -MAX_ROUNDS < start < 0 and (stop is None or stop < 0):
        return max((stop or 0) - start, 0)
    return None


def _kind_among(items: Items) -> Any:
    kinds = set(map(kind_of, samples(items)))
    return kinds.pop() if len(kinds) == 1 else "any"


def _vague(items: Items) -> Items:
    return (Opaque(_kind_among(items), aliases=samples(items)),)


def get_item(m: Machine, owner: object, index: object) -> object:
    owner = ops.if_surely_tensor(m, owner, evidence=isinstance(index, tuple) and slice in map(type, index))
    match owner:
        case tuple() | Seq():
            return _from_sequence(m, owner, index)
        case Map():
            return from_map(m, owner, index)
        case Instance() if type(held := contents(owner, unless="__getitem__")) is Map:
            if owner.cls.find("__missing__") is not MISSING and as_key(index) not in held:
                return m.call_method(owner, "__missing__", index)
            return from_map(m, held, index)
        case Instance():
            return value if (value := m.call_method(owner, "__getitem__", index)) is not MISSING else Opaque()
        case Opaque():
            return stored.current(m, _item_of(owner, index))
        case str():
            if type(index) is slice:
                return compute(m, lambda *bounds: owner[slice(*bounds)], (index.start, index.stop, index.step), "str")
            return compute(m, operator.getitem, (owner, index), "str")
        case range():
            return _from_sequence(m, m.items(owner), index)
        case Class() if type(member := owner.attributes.get(as_key(index))) is Instance:
            return member
        case Class() if type(meta := owner.find(Hidden.METACLASS)) is Class and meta.find("__getitem__") is not MISSING:
            return m.call(meta.find("__getitem__"), (owner, index))
        case Class() if type(hook := owner.find("__class_getitem__")) is not Opaque and hook is not MISSING:
            return m.call(hook.function if type(hook) is Descriptor else hook, (owner, index))
        case Native() if owner.class_name:
            alias = replace(owner)
            m.set_member(alias, Hidden.CONTENTS, index)
            return alias
        case Class() if type(index) in (str, Opaque):
            return Opaque()
        case External(name) if name.endswith(".__dict__") and type(index) is str:
            return m.external(name.removesuffix("__dict__") + index)
        case External() if not owner.name.startswith(("typing", "typednn")):
            return part_of(unknown_for(m, owner), index)
        case Class() | External():
            return owner
    return ops.call_method(m, owner, "__getitem__", (index,), {}) if ops.has_rules(owner) else Opaque()


def _from_sequence(m: Machine, owner: Items | Seq, index: object) -> object:
    items = owner.items if isinstance(owner, Seq) else owner
    if type(index) is slice:
        part = sliced(items, index)
        return Seq(part) if type(owner) is Seq else Sizes(part) if type(owner) is Sizes else part
    if isinstance(index, int) and position(items, index) is not None:
        if -len(items) <= index < len(items):
            return items[index]
        unknown = m.fail("IndexError")
        if not items:
            m.run.rests |= MADE_UP  # A hook or a callback has most likely filled it.
        if type(owner) is Sizes:
            ops.call_op(m, "Size.__getitem__", (owner, index), {})
            m.run.rests |= MADE_UP  # What the statement makes of the other sizes comes of the same mistake.
        return unknown
    gap = next((item for item in items if type(item) is Gap), None)
    if type(owner) is Sizes:
        return gap.length.derive("int", "size", index) if gap else Opaque("int")
    if gap and isinstance(index, int) and len(gap.group) == 1 and (len(items) == 1 or items[index and -1] is gap):
        item = gap.group[0]
        if type(item) is Opaque and not (item.on_gpu or item.on_cpu):
            return item.derive(item.kind, "at", index)
        return single(item)
    item = any_of(m, items)
    return single(item) if gap else item


def single(item: object) -> object:
    """One of the items that a gap repeats. What is then learnt of a tensor's axes does not hold for the others."""
    if type(item) is not Tensor or item.is_parameter or has_rank(item.value.shape):
        return item
    return replace(item, secret=None, born=now(), sources=(item,))


def from_map(m: Machine, entries: Map, key: object, default: object = MISSING) -> object:
    key = as_key(key)
    registries.fill(m, entries, key)
    if key in entries:
        return entries[key]
    if type(key) is Opaque and (name := _picked_name(m, entries, key)) is not None:
        return entries[name]
    makes = default is MISSING and entries.factory is not None
    if isinstance(key, tuple) and not entries.is_open:
        # Its unknown parts may equal those of another key.
        if like := [item for known, item in entries.items() if equal(m, known, key) is not False]:
            made = m.call(entries.factory) if makes else default
            return any_of(m, like if made is MISSING else [*like, made])
    if type(key) in (Opaque, External) or entries.is_open:
        made = m.call(entries.factory) if makes else default
        hidden = [item for known, item in entries.items() if type(key) is Opaque or type(known) not in CONSTANTS]
        value = any_of(m, hidden if made is MISSING else [*hidden, made])
        if makes:
            m.write(entries, key, value)
        return key.derive(kind_of(value), "in", entries) if type(key) is Opaque and _is_blank(value) else value
    if makes:
        m.write(entries, key, m.call(entries.factory))
        return entries[key]
    return m.fail("KeyError") if default is MISSING else default


def _picked_name(m: Machine, entries: Map, key: Opaque) -> object:
    """An input that picks code from a table is guessed to be its first name, as in a chain of `elif`."""
    if not key.free or key.varies or len(entries) < 2 or not m.frame.is_users:
        return None
    if not all(type(name) is str and (type(x) in (Class, Function) or is_module(x)) for name, x in entries.items()):
        return None
    first = next(iter(entries))
    if not truth(m, equal(m, key, first)):
        return None
    m.run.rests |= MADE_UP  # Its sizes need not go with the other settings.
    return first


def _is_blank(value: Any) -> bool:
    return type(value) is Opaque and not (value.aliases or value.on_gpu or value.on_cpu)


def set_item(m: Machine, owner: object, index: object, value: object) -> None:
    """Writes an item, or deletes it if the value is `MISSING`."""
    owner = ops.if_surely_tensor(m, owner)
    match owner:
        case Map():
            if type(key := as_key(index)) is Opaque and key not in owner:
                _blur(m, owner)
                if value is MISSING and owner and not owner.is_open:
                    open_up(m, owner)
            if Hidden.BUILT in owner:
                m.write(owner, Hidden.BUILT, MISSING)
            m.write(owner, key, value)
            spread(m, owner)
        case Seq(items):
            m.write(vars(owner), "items", _with_item(m, items, index, value))
            spread(m, owner)
        case Instance():
            m.call_method(owner, *(("__delitem__", index) if value is MISSING else ("__setitem__", index, value)))
        case Opaque():
            _set_in_unknown(m, owner, index, value)
        case _ if ops.has_rules(owner) and value is not MISSING:
            ops.call_method(m, owner, "__setitem__", (index, value), {})


def _set_in_unknown(m: Machine, owner: Opaque, index: object, value: object) -> None:
    aliases.item_set(m, owner)
    if type(index) is str:
        stored.forget_length(owner)
    if type(value) is Instance:
        forget_placement(m, (value,))  # It may move with what holds it.
    if type(index) is not str and (type(index) is not int or value is MISSING):
        stored.forget(m, owner)
    elif type(index) is str and (attribute := owner.derived.get((index,))):
        stored.forget(m, owner, only=attribute)  # Settings often have each entry as both.
    if value is MISSING:
        stored.store(m, part_of(owner, index), Opaque(), is_named=type(index) is str)
        return
    if type(index) in (Opaque, slice) and type(value) not in CONSTANTS:
        forget_batch(m, owner)
    is_keyed = kind_of(index) == "str" or (type(index) is Opaque and index.kind == "any")
    if not (is_keyed or type(value) is Instance or (owner.on_cpu and type(index) is int)):
        # It may be a tensor or an array, which only takes the numbers.
        is_there = type(value) in CONSTANTS or (type(value) is Tensor and ops.is_on_gpu(value))
        value = Opaque(on_gpu="if a tensor" if owner.on_gpu and is_there else "", made=owner.made)
    stored.store(m, _item_of(owner, index), value, is_named=type(index) is str)


def _item_of(owner: Opaque, index: object) -> Opaque:
    return part_of(owner, *((index.start, index.stop, index.step) if type(index) is slice else (index,)))


def _with_item(m: Machine, items: Items, index: object, value: object) -> Items:
    changed = list(items)
    if isinstance(index, int) and position(items, index) is not None and -len(items) <= index < len(items):
        at = index % len(items)
        changed[at : at + 1] = [] if value is MISSING else [value]
        return tuple(changed)
    if type(index) is slice and not has_gap(items) and index.step is None:
        if all(bound is None or type(bound) is int for bound in (index.start, index.stop)):
            changed[index] = () if value is MISSING else m.items(value)
            return bounded(m, tuple(changed))
    if type(index) is slice or value is MISSING:
        return (Gap(_vague(items)),) if value is MISSING else unknown_items()
    return tuple(Gap((any_of(m, (item, value)),)) if type(item) is Gap else join(m, item, value) for item in items)
