"""Giving up detail: what is true of two values, of the rounds of a loop, and of what unreadable code was handed.

To *join* two values is to keep what they share. To *widen* is to join each place that a round has changed with what it
held before, so that the state holds after any number of rounds. To *forget* is to make a value's contents unknown.

    x, rows, count = torch.ones(1, 4), [], 0
    for line in file:                   # Round 1 is followed as it is. `blur_counters` then makes `count` "1 or more".
        x = torch.cat([x, x[:1]])       # Round 2 turns (2, 4) into (3, 4), which widens to (?, 4).
        rows.append(x[0])               # `rows` becomes its first item, and a `Gap` of the second.
        count += 1
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Final

from typednn._check.machine import Machine, Store
from typednn._check.search.limits import MAX_ITEMS, MAX_NESTING
from typednn._check.search.paths import Constraint
from typednn._check.values import stored
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Bound,
    Function,
    Gap,
    Instance,
    Items,
    Map,
    Names,
    Opaque,
    Record,
    Seq,
    Sizes,
    Tensor,
    has_gap,
    kind_of,
    now,
    samples,
    unknown_items,
)
from typednn._rules.libraries import LibraryValue
from typednn._rules.sizes import UNKNOWN
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CUDA, DeviceValue, DTypeValue, TensorValue, shared_tensor

_MANY: Final = 16


def join(m: Machine, old: object, new: object, depth: int = 0) -> object:
    """A value that stands for either."""
    if old is new:
        return new
    m.step()
    if type(old) is type(new) and type(old) in CONSTANTS:
        if old == new and depth < MAX_NESTING:
            return new
    elif type(old) is type(new) and type(old) is not Opaque and depth < MAX_NESTING:
        match old, new:
            case TensorValue(), TensorValue():
                return shared_tensor(new, old)
            case Tensor(), Tensor():
                value, has_axes = shared_tensor(new.value, old.value), old.has_axes and new.has_axes
                return replace(new, value=value, has_axes=has_axes, secret=None, below=None, sources=(old, new))
            case tuple(), tuple():
                return like(new, _joined_items(m, old, new, depth))
            case Seq(), Seq():
                return Seq(_joined_items(m, old.items, new.items, depth), new.kind, sources=(old, new))
            case Map(), Map() if old.keys() == new.keys():
                entries = Map((key, join(m, old[key], new[key], depth + 1)) for key in new)
                entries.sources = (old, new)
                return entries
            case Gap(), Gap():
                return Gap(_joined_items(m, old.group, new.group, depth))
            case LibraryValue(), _ if (shared := old.shared(new)) != UNKNOWN:
                return shared
        if isinstance(old, DeviceValue | DTypeValue) and old == new:
            return new
    kinds = {kind_of(old), kind := kind_of(new)}
    joined = Opaque(kind if len(kinds) == 1 else "float" if kinds == {"int", "float"} else "any")
    for side in (old, new):
        joined.aliases += (side,) if type(side) is Instance else side.aliases[:64] if type(side) is Opaque else ()
    if type(old) is Opaque and type(new) is Opaque and old.on_gpu == new.on_gpu:
        joined.on_gpu, joined.made = new.on_gpu, new.made
        joined.on_cpu, joined.is_host_data = old.on_cpu and new.on_cpu, old.is_host_data and new.is_host_data
    elif _is_on_gpu(old) and _is_on_gpu(new):
        joined.on_gpu = "if a tensor"
    return joined


def _is_on_gpu(value: object) -> bool:
    return bool(value.on_gpu) if type(value) is Opaque else type(value) is Tensor and value.value.device == CUDA


def _joined_items(m: Machine, old: Items, new: Items, depth: int) -> Items:
    if [type(item) is Gap for item in old] == [type(item) is Gap for item in new]:
        return tuple(join(m, a, b, depth + 1) for a, b in zip(old, new, strict=True))
    return (Gap((any_of(m, old + new, depth + 1),)),)


def any_of(m: Machine, items: Iterable[object], depth: int = 0) -> object:
    found = samples(items)
    if len(found) > _MANY and depth < MAX_NESTING:
        # Long tables of numbers are common, and joining them one by one is slow.
        kinds = set(map(type, found))
        if kinds == {int} or kinds == {float}:
            return found[0] if len(set(found)) == 1 else Opaque(kind_of(found[0]))
        rows = [row for row in found if type(row) is tuple and not has_gap(row)]
        if len(rows) == len(found) and len(set(map(len, rows))) == 1:
            return tuple(any_of(m, column, depth + 1) for column in zip(*rows, strict=True))
    return reduce(lambda old, new: join(m, old, new, depth), found) if found else Opaque()


def _sources(value: Tensor | Seq | Map) -> list[Tensor | Seq | Map]:
    found, pending = {}, list(value.sources)
    while pending:
        if isinstance(source := pending.pop(), Tensor | Seq | Map) and id(source) not in found:
            found[id(source)] = source
            pending += source.sources
    return list(found.values())


def spread(m: Machine, changed: Seq | Map) -> None:
    """It has been changed in place, and so may any list or dict that it stands for have been."""
    for source in _sources(changed):
        if type(source) is Seq and type(changed) is Seq:
            m.write(vars(source), "items", _joined_items(m, source.items, changed.items, 0))
        elif type(source) is Map and type(changed) is Map and source.keys() == changed.keys():
            for key, value in changed.items():
                m.write(source, key, join(m, source[key], value))
        elif type(source) is Map:
            _forget_entries(m, source)


def change_tensor(m: Machine, tensor: Tensor, value: TensorValue) -> None:
    """Reshapes it in place or replaces its data. Any tensor that may be the same object is then either way."""
    same = {tensor, *_sources(tensor)}
    held = [each for frame in m.run.frames if frame.is_users for each in frame.scope.names.values()]
    for other in reachable(m, held, into_objects=False):
        if type(other) is Tensor and other.sources and not same.isdisjoint(_sources(other)):
            same.add(other)
    for other in same:
        if type(other) is Tensor:
            m.write(vars(other), "value", value if other is tensor else shared_tensor(other.value, value))


def like(model: Items, items: Iterable[object]) -> Items:
    """A tuple of the same class as `model`."""
    if isinstance(model, Record):
        return Record(items, model.fields, model.cls)
    return Sizes(items) if isinstance(model, Sizes) else tuple(items)


def bounded(m: Machine, items: Items) -> Items:
    return items if len(items) <= MAX_ITEMS else (Gap((any_of(m, items),)),)


def _changes(m: Machine, since: int) -> Iterator[tuple[Store, object, object]]:
    """Each slot that was written since the journal had that length, with what it held then."""
    first = {(id(entry[0]), entry[1]): entry for entry in reversed(m.run.journal[since:])}
    return reversed(first.values())


def blur_counters(m: Machine, since: int) -> None:
    """Makes the numbers that a round has changed unknown, so that the next stands for any later one."""
    for store, key, old in _changes(m, since):
        new = store.get(key)
        if old is MISSING:
            continue
        if isinstance(old, int | float) and isinstance(new, int | float) and old != new and type(new) is not bool:
            counter = Opaque(kind_of(new), is_count=True)
            m.run.path.assume(counter, Constraint("<" if new > old else ">", new, False))
            m.write(store, key, counter)
        elif type(new) is Opaque and new.worked_out and new is not old and not new.on_gpu:
            if type(old) in (int, Opaque) and not (new.on_cpu or new.varies):
                m.write(store, key, Opaque(new.kind, harmless=new.harmless, varies=True, parent=new))


def widen(m: Machine, since: int, moment: int) -> None:
    """Makes what was changed since then, in objects older than `moment`, true of any number of repeats."""
    grown: dict[Map, list[object]] = {}
    lists: list[tuple[Store, Items]] = []
    # A list that is given a variable's tensor in each round holds whatever that variable may.
    widened: dict[int, object] = {}
    for store, key, old in _changes(m, since):
        new = store.get(key, MISSING)
        born = store.born if type(store) is Names or type(store) is Map else store.get("born")
        if new is old or new is MISSING or (type(born) is int and born > moment):
            continue
        # What is read from a file again is the same unknown, and yet another key.
        if old is MISSING or (type(store) is Map and type(key) is Opaque and key.born > store.born):
            # A layer that is appended is kept under its number, and each repeat would add another.
            is_numbered = type(key) is str and key.isdecimal()
            if type(store) is Map and (type(key) in (Opaque, Gap) or is_numbered):
                grown.setdefault(store, []).append(key)
        elif key == "items" and type(store) is dict and type(born) is int and type(old) is tuple:
            lists.append((store, old))
        elif not (type(old) is type(new) and type(new) in (Instance, Function, Bound)):
            joined = join(m, old, new)
            if type(joined) is Opaque and joined is not new:
                joined.why, joined.made = "it differs from one round of this loop to the next", joined.made or m.place
            m.write(store, key, joined)
            if type(old) is Tensor and (type(new) is not Tensor or new.value.shape != old.value.shape):
                widened[id(old)] = widened[id(new)] = joined
    for store, before in lists:
        m.write(store, "items", _regrown(m, before, store["items"], widened))
    for store, keys in grown.items():
        order = [key for key in store if key in keys]
        # A number is likely to be the key's own, as in `vocabulary[word] = len(vocabulary)`.
        values = Gap(tuple(Opaque("int") if type(x) is int else x for x in samples(store[key] for key in order)))
        for key in order:
            m.write(store, key, MISSING)
        m.write(store, Gap(tuple(Opaque("str") if type(key) is str else key for key in samples(order))), values)


def _regrown(m: Machine, old: Items, new: Items, widened: dict[int, object]) -> Items:
    if len(new) > len(old) and all(a is b for a, b in zip(old, new, strict=False)):
        return (*old, Gap(tuple(widened.get(id(item), item) for item in samples(new[len(old) :]))))
    return _joined_items(m, old, new, 0)


def reachable(m: Machine, values: Iterable[object], into_objects: bool = True) -> Iterator[object]:
    """The objects that the values hold, at any depth."""
    seen: set[int] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if type(value) in CONSTANTS or id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is Opaque:
            pending += value.aliases
        elif type(value) is Map:
            pending += value.values()
        elif type(value) is Instance:
            if into_objects:
                pending += value.attributes.values()
        elif isinstance(value, tuple):
            pending += value
        elif type(value) is Seq:
            pending += value.items
        elif type(value) is Gap:
            pending += value.group
        elif type(value) is Bound and into_objects:
            pending.append(value.receiver)
        yield value
    m.step(len(seen) // 16)


def forget_placement(m: Machine, values: Iterable[object]) -> None:
    """The modules among the values may have been moved or cast."""
    for value in reachable(m, values):
        for tensor in _weights(value) if type(value) is Instance else ():
            if type(tensor) is Tensor and (tensor.value.device or tensor.value.dtype):
                m.write(vars(tensor), "value", TensorValue(shape=tensor.value.shape))
                m.note_loss(tensor, "its module is handed to code that is not followed, which may move it")


def _weights(owner: Instance) -> Items:
    if owner.cls.is_module:
        tables = (owner.attributes.get("_parameters"), owner.attributes.get("_buffers"))
        return samples(weight for table in tables if type(table) is Map for weight in table.values())
    # A base that cannot be read may be a module.
    return tuple(x for x in owner.attributes.values() if type(x) is Tensor and x.is_parameter and owner.cls.is_open)


def forget(m: Machine, values: Iterable[object]) -> None:
    """The values were handed to code that cannot be read, and may have been changed in any way.

    A stand-in's class may list in `_changeable` the only attributes that such code changes.
    """
    given = [value for value in samples(values) if type(value) not in CONSTANTS]
    forget_placement(m, [value for value in given if type(value) is not Tensor])
    for value in given:
        if isinstance(value, Seq | Map):
            for part in list(reachable(m, (value,), into_objects=False)):
                if isinstance(part, Seq | Map):
                    loosen(m, part)
        elif type(value) is Opaque:
            stored.forget(m, value)
        elif type(value) is Tensor and value.value.shape == (0,):
            # It is there to be resized and filled, as by a compiled extension.
            m.write(vars(value), "value", replace(value.value, shape=ANY_SHAPE))
        elif type(value) is Instance and type(names := value.cls.attributes.get("_changeable")) is tuple:
            for name in names:
                m.write(value.attributes, name, Opaque())
        elif type(value) is Instance and not value.cls.is_module:
            _forget_entries(m, value.attributes)


def loosen(m: Machine, container: Seq | Map) -> None:
    """Its items may have been replaced, added to or taken out."""
    for each in (container, *_sources(container)):
        if type(each) is Seq:
            m.write(vars(each), "items", unknown_items())
        elif type(each) is Map:
            _forget_entries(m, each)


def _forget_entries(m: Machine, entries: Map) -> None:
    for key, value in list(entries.items()):
        if type(value) not in (Instance, Gap):
            unknown = Opaque(made=m.place, why="what holds it is handed to code that is not followed")
            # None is mostly there to be replaced.
            if value is not None:
                unknown.was = value if type(value) in CONSTANTS else getattr(value, "was", MISSING)
            m.write(entries, key, unknown)
    if not entries.is_open:
        open_up(m, entries)


def open_up(m: Machine, entries: Map) -> None:
    m.write(entries, Gap((Opaque(),)), Gap((Opaque(),)))


def copied(m: Machine, value: object, memo: dict[int, object], modules: bool = True) -> object:
    """A deep copy. Without `modules`, those and their parameters are shared."""
    if id(value) in memo:
        return memo[id(value)]
    copy = value
    match value:
        case Tensor() if modules or not value.is_parameter:
            copy = replace(value, born=now(), sources=())
        case tuple():
            copy = like(value, [copied(m, item, memo, modules) for item in value])
        case Gap():
            copy = Gap(tuple(copied(m, item, memo, modules) for item in value.group))
        case Bound():
            copy = Bound(value.function, copied(m, value.receiver, memo, modules))
        case Seq():
            copy = memo[id(value)] = Seq((), value.kind)
            copy.items = tuple(copied(m, item, memo, modules) for item in value.items)
        case Map():
            copy = memo[id(value)] = Map(factory=value.factory)
            copy.update({key: copied(m, item, memo, modules) for key, item in value.items()})
            m.step()
        case Instance() if modules or not value.cls.is_module:
            copy = memo[id(value)] = Instance(value.cls, Map(), value.made)
            copy.attributes.update({key: copied(m, item, memo, modules) for key, item in value.attributes.items()})
    memo[id(value)] = copy
    return copy


def length_of(items: Items) -> object:
    if not has_gap(items):
        return len(items)
    gap = next(item for item in items if type(item) is Gap)
    return gap.length.derive("int", len(items))
