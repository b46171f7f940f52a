"""Iterators and a dict's views, which give what their container holds when they are read and not when they were made.

Their items are worked out at once, and again if one of the containers has changed since.

    pairs = enumerate(rows)         # Its items are ((0, first), (1, second)), and it has a `View` of `rows`.
    next(pairs)
    rows[1] = other
    next(pairs)                     # The view is stale. Of the new items, those after the one taken are kept.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Literal, TypeAlias

from typednn._check.machine import Machine, Store
from typednn._check.values.objects import Gap, Items, Map, Seq, has_gap, unknown_items
from typednn._rules.structs import dataclass

Containers: TypeAlias = tuple[Seq | Map, ...]


class Watch:
    """Tells whether any of some containers has changed."""

    __slots__ = ("_held", "containers")

    def __init__(self, containers: Containers) -> None:
        self.containers = containers
        self._held = [_held(container) for container in containers]

    @property
    def is_stale(self) -> bool:
        for old, new in zip(self._held, map(_held, self.containers), strict=True):
            if old is not new and (len(old) != len(new) or not all(map(operator.is_, old, new))):
                return True
        return False

    def is_written(self, journal: list[tuple[Store, object, object]]) -> bool:
        """Quicker than `is_stale` for a long dict and a short stretch of the journal."""
        stores = {id(each if type(each) is Map else vars(each)) for each in self.containers}
        return not stores.isdisjoint(map(id, map(operator.itemgetter(0), journal)))


def _held(container: Seq | Map) -> Items:
    return container.items if isinstance(container, Seq) else tuple(container.values())


@dataclass(eq=False, repr=False, slots=True)
class View:
    produce: Callable[[], Items]
    # All the items, also those that have been taken.
    items: Items
    watch: Watch

    def renewed(self, m: Machine) -> View:
        if not self.watch.is_stale:
            return self
        m.step(len(self.items) // 8)
        return View(self.produce, self.produce(), Watch(self.watch.containers))

    def rest(self, older: View, left: int) -> Items:
        """What is still to come, where so many of an older view's items were."""
        taken = len(older.items) - left
        gaps = [[type(item) is Gap for item in view.items] for view in (self, older)]
        if taken >= 0 and (gaps[0] == gaps[1] or not has_gap(self.items + older.items)):
            return self.items[taken:]
        return unknown_items()


def viewing(
    containers: Containers, produce: Callable[[], Items], kind: Literal["list", "set", "iterator"] = "iterator"
) -> Seq:
    items = produce()
    return Seq(items, kind, pending=View(produce, items, Watch(containers)) if containers else None)


def view_of(value: object) -> View | None:
    return value.pending if type(value) is Seq and type(value.pending) is View else None


def refresh(m: Machine, seq: Seq) -> Items:
    """Its items as they are now."""
    if type(old := seq.pending) is View and (new := old.renewed(m)) is not old:
        m.write(vars(seq), "items", new.rest(old, len(seq.items)) if seq.kind == "iterator" else new.items)
        m.write(vars(seq), "pending", new)
    return seq.items
