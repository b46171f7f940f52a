"""Taking back what a statement did, and doing it again.

Only objects that are older than the statement are touched. Those that it made can be reached through no others, and
stay whole, so that the results of two attempts can be compared.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from typednn._check.machine import Machine, Store
from typednn._check.values.objects import MISSING, Map, Names


class Change(NamedTuple):
    store: Store
    key: object
    old: object
    new: object


Entry: TypeAlias = tuple[Store, object, object]
# The writes that were taken back, the last first, and the part of the path's log that went with them.
Undone: TypeAlias = tuple[list[Entry], list[tuple[Store, object, object, int]]]


def older_than(m: Machine, moment: int) -> Callable[[Store], bool]:
    """What an import makes outlasts the statement that happened to need it first."""
    # The moments at which such imports began and ended, in order, so an odd number come before one inside an import.
    bounds: list[int] = []
    for span in reversed(m.import_times):
        if span.stop <= moment:
            break
        if not bounds or span.stop <= bounds[0]:
            bounds[:0] = span.start, span.stop

    def is_older(store: Store) -> bool:
        born = store.born if type(store) is Names or type(store) is Map else store.get("born")
        return type(born) is not int or born < moment or (bool(bounds) and bisect_right(bounds, born) % 2 == 1)

    return is_older


def to_older(m: Machine, entries: list[Entry], moment: int) -> list[Entry]:
    """Those of the journal's entries that wrote to older objects."""
    if not entries:
        return entries
    is_older, found = older_than(m, moment), []
    # Writes come in runs to one store.
    last, is_wanted = None, False
    for entry in entries:
        if entry[0] is not last:
            is_wanted = is_older(last := entry[0])
        if is_wanted:
            found.append(entry)
    return found


def _put(store: Store, key: object, value: object) -> None:
    if value is MISSING:
        store.pop(key, None)
    else:
        dict.__setitem__(store, key, value)


def changes_since(m: Machine, written: int, moment: int) -> list[Change]:
    """The slots of older objects, and torch's settings, that differ from when the journal had that length."""
    first: dict[tuple[int, object], Entry] = {}
    for entry in to_older(m, m.run.journal[written:], moment):
        first.setdefault((id(entry[0]), entry[1]), entry)
    path = m.run.path
    for store, key, old, _ in path.log[path.logged_before(moment) :]:
        if store is path.settings:
            first.setdefault((id(store), key), (store, key, old))
    changes = [Change(store, key, old, store.get(key, MISSING)) for store, key, old in first.values()]
    return [change for change in changes if change.old is not change.new]


def undo(m: Machine, written: int, moment: int) -> Undone:
    """The journal keeps its entries, since loops refer to them by number."""
    path = m.run.path
    log = path.log[(logged := path.logged_before(moment)) :]
    del path.log[logged:]
    writes = []
    for store, key, old in reversed(to_older(m, m.run.journal[written:] + [entry[:3] for entry in log], moment)):
        writes.append((store, key, store.get(key, MISSING)))
        _put(store, key, old)
    return writes, log


def redo(m: Machine, undone: Undone, written: int, moment: int) -> None:
    """Takes back all that was done after `undo`, when the journal had that length, and restores what was undone."""
    undo(m, written, moment)
    del m.run.journal[written:]
    writes, log = undone
    for store, key, value in reversed(writes):
        _put(store, key, value)
    m.run.path.log += log


def undo_all(journal: list[Entry]) -> None:
    for store, key, old in reversed(journal):
        if old is MISSING:
            store.pop(key, None)
        else:
            dict.__setitem__(store, key, old)
    journal.clear()
