"""Generators, coroutines and lazy iterators, which do their work only when they are consumed.

The interpreter cannot suspend a function, so such an iterator is a `Seq` with a `pending` producer, which runs once.
Until then its items are unknown. How it is run depends on what consumes it:

    for y in outputs(net):    the producer runs the loop's body at each `yield`, which is exact
    list(outputs(net))        it runs to its end, which is exact too
    next(outputs(net))        it runs to its end, and what it changed after its first `yield` becomes unknown;
                              so do its other items, once the program changes something that it reads
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from typednn._check.machine import Machine, Raised
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import bounded, widen
from typednn._check.values.objects import MISSING, Gap, Instance, Items, Map, Opaque, Seq, now, unknown_items

OnYield: TypeAlias = Callable[[object], None]


class Producer(NamedTuple):
    """`run` is told what to do with each item, and gives the return value. `code` is what it runs, if that is known."""

    run: Callable[[OnYield], object]
    code: ast.AST | None


class _RunAhead(NamedTuple):
    """The producer has run before its time, when the journal had this length."""

    journal: int
    code: ast.AST


class _Moment(NamedTuple):
    journal: int
    time: int
    suspects: int

    @classmethod
    def of(cls, m: Machine) -> _Moment:
        return cls(len(m.run.journal), now(), len(m.run.suspects))

    def doubt_what_followed(self, m: Machine) -> None:
        """The producer could not be stopped here, but the program may never ask for the rest of its work."""
        widen(m, self.journal, self.time)
        del m.run.suspects[self.suspects :]


def lazily(run: Callable[[OnYield], object], code: ast.AST | None = None) -> Seq:
    return Seq(unknown_items(), "iterator", pending=Producer(run, code))


def is_pending(value: object) -> bool:
    return type(value) is Seq and type(value.pending) is Producer


def _taken(m: Machine, iterator: Seq) -> Producer:
    producer = iterator.pending
    assert type(producer) is Producer
    m.write(vars(iterator), "pending", None)
    return producer


def finish(m: Machine, iterator: Seq, on_first: Callable[[], None] | None = None) -> object:
    """Runs a pending iterator to its end, and gives its return value."""
    made = Seq(())

    def keep(item: object) -> None:
        if on_first and not made.items:
            on_first()
        m.write(vars(made), "items", bounded(m, (*made.items, item)))

    result = _taken(m, iterator).run(keep)
    m.write(vars(iterator), "items", made.items)
    return result


def awaited(m: Machine, value: object) -> object:
    return finish(m, value) if type(value) is Seq and is_pending(value) else Opaque()


def prepare(m: Machine, iterator: object) -> None:
    """Readies an iterator of which only the next item is wanted."""
    if type(iterator) is not Seq:
        return
    if type(state := iterator.pending) is Producer:
        first: list[_Moment] = []

        def on_first() -> None:
            first.append(_Moment.of(m))

        made = Seq((), "iterator", pending=state)
        m.write(vars(iterator), "pending", None)
        finish(m, made, on_first)
        items = made.items
        if first:
            first[0].doubt_what_followed(m)
        m.write(vars(iterator), "items", items)
        if state.code:
            m.write(vars(iterator), "pending", _RunAhead(len(m.run.journal), state.code))
    elif type(state) is _RunAhead:
        read = names_read(state.code)
        if any(type(key) is str and key in read for _, key, _ in m.run.journal[state.journal :]):
            m.write(vars(iterator), "items", tuple(map(_unknown_like, iterator.items)))
            m.write(vars(iterator), "pending", None)


def _unknown_like(item: object) -> object:
    return Gap((Opaque(),)) if type(item) is Gap else Opaque()


@lru_cache(maxsize=256)
def names_read(code: ast.AST) -> frozenset[str]:
    """The keys under which the journal would show a change to what the code reads. A move writes a "value"."""
    read, own = {"value"}, set()
    for node in ast.walk(code):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                own.add(name)
            case ast.Name(name) | ast.Constant(str(name)):
                read.add(name)
    attributes = {node.attr for node in ast.walk(code) if type(node) is ast.Attribute}
    return frozenset((read - own) | attributes) - {"items", "pending"}


def feed(m: Machine, iterator: Seq, body: Callable[[object], str | None]) -> str | None:
    """Runs a loop's body at each `yield` of a pending iterator. Gives "break" or "return" if that ended the loop."""
    run, frame = m.run, m.frame
    depth, attempts = len(run.frames), len(run.attempts)
    state = Map()
    ends: list[_Moment] = []

    def on_yield(item: object) -> None:
        if state:
            return
        suspended = run.frames[depth:], run.attempts[attempts:], m.frame
        del run.frames[depth:], run.attempts[attempts:]
        m.frame = frame
        ended: object
        try:
            ended = body(item)
        except Raised as raised:
            ended = raised
        finally:
            run.frames += suspended[0]
            run.attempts += suspended[1]
            m.frame = suspended[2]
        if ended is not None and ended != "continue":
            m.write(state, "ended", ended)
            ends.append(_Moment.of(m))

    _taken(m, iterator).run(on_yield)
    if (ended := state.get("ended")) is None:
        m.write(vars(iterator), "items", ())
        return None
    ends[-1].doubt_what_followed(m)
    if type(ended) is Raised:
        raise ended
    return "return" if ended == "return" else "break"


def iterator_of(m: Machine, value: object) -> object:
    """For an object of a class, what its `__iter__` or `__getitem__` gives a loop. Any other value is as it was."""
    if type(value) is not Instance:
        return value
    items: Items = unknown_items()
    if Hidden.CONTENTS in value.attributes and value.cls.find("__iter__") is MISSING:
        return value.attributes[Hidden.CONTENTS]
    if value.cls.find("__iter__") is not MISSING:
        if type(iterator := m.call_method(value, "__iter__")) is not Instance:
            return iterator
        if iterator.cls.find("__next__") is not MISSING:
            return m.call(m.external("itertools._drained"), (iterator,))
    elif value.cls.find("__getitem__") is not MISSING:
        items = (Gap((m.call_method(value, "__getitem__", Opaque("int")),)),)
    return Seq(items, "iterator")
