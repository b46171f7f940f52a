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
from typednn._check.project.nodes import walk
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import bounded, join, widen
from typednn._check.values.journal import Change, changes_since
from typednn._check.values.objects import MISSING, Gap, Instance, Items, Map, Opaque, Scope, Seq, now, unknown_items
from typednn._check.values.views import Containers, Watch, refresh
from typednn._rules.structs import dataclass

OnYield: TypeAlias = Callable[[object], None]


class Producer(NamedTuple):
    """`run` is told what to do with each item, and gives the return value. `code` is what it runs, if that is known."""

    run: Callable[[OnYield], object]
    code: ast.AST | None


@dataclass(eq=False, repr=False, slots=True)
class _RunAhead:
    """The producer has run before its time, when the journal had this length."""

    journal: int
    # The names and the containers that it reads, and what it did after its first item.
    names: frozenset[str]
    watch: Watch
    later: list[Change]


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


def is_run_ahead(value: object) -> bool:
    return type(value) is Seq and type(value.pending) is _RunAhead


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
    for task in value.callbacks if type(value) is Opaque else ():
        prepare(m, task)
    return finish(m, value) if type(value) is Seq and is_pending(value) else Opaque()


def prepare(m: Machine, iterator: object) -> None:
    """Readies an iterator of which only the next item is wanted."""
    if type(iterator) is not Seq:
        return
    if type(state := iterator.pending) is Producer:
        _run_ahead(m, iterator, state)
    elif type(state) is _RunAhead:
        written = m.run.journal[state.journal :]
        if state.watch.is_stale or any(type(key) is str and key in state.names for _, key, _ in written):
            m.write(vars(iterator), "items", tuple(map(_unknown_like, iterator.items)))
            m.write(vars(iterator), "pending", None)
            for store, key, _, new in state.later:
                if key in store and new is not MISSING and key != "items":
                    m.write(store, key, join(m, store[key], new))
    else:
        refresh(m, iterator)


def _run_ahead(m: Machine, iterator: Seq, producer: Producer) -> None:
    run, depth, start = m.run, len(m.run.frames), _Moment.of(m)
    first: list[_Moment] = []
    scopes: list[Scope] = []

    def on_first() -> None:
        first.append(_Moment.of(m))
        scopes.extend(frame.scope for frame in run.frames[depth:] if frame.is_users)

    made = Seq((), "iterator", pending=producer)
    m.write(vars(iterator), "pending", None)
    called, run.called = run.called, set()
    try:
        finish(m, made, on_first)
    finally:
        functions, run.called = run.called, called | run.called
    items, later = made.items, []
    if first:
        later = changes_since(m, first[0].journal, first[0].time)
        first[0].doubt_what_followed(m)
    elif type(producer.code) is ast.AsyncFunctionDef:
        # Others may run before it, and at each `await` in it.
        later = changes_since(m, start.journal, start.time)
        start.doubt_what_followed(m)
    m.write(vars(iterator), "items", items)
    if producer.code:
        own = [node for node in functions if m.reached.get(node) not in m.models]
        names = names_read(producer.code).union(*map(names_read, own))
        state = _RunAhead(len(run.journal), names, Watch(_containers_read(scopes, names)), later)
        m.write(vars(iterator), "pending", state)


def _containers_read(scopes: list[Scope], names: frozenset[str]) -> Containers:
    """The lists and dicts in a generator's own variables, and those further out or in objects that it names."""
    held = [value for scope in scopes for value in scope.names.values()]
    for scope in scopes:
        while scope.parent:
            scope = scope.parent
            held += [scope.names[name] for name in names & scope.names.keys()]
    for owner in [value for value in held if type(value) is Instance]:
        held += [owner.attributes[name] for name in names & owner.attributes.keys()]
    return tuple(value for value in held if type(value) is Map or (type(value) is Seq and value.kind != "iterator"))


def _unknown_like(item: object) -> object:
    return Gap((Opaque(),)) if type(item) is Gap else Opaque()


@lru_cache(maxsize=2048)
def names_read(code: ast.AST) -> frozenset[str]:
    """The keys under which the journal would show a change to what the code reads. A move writes a "value"."""
    read, own, others = {"value"}, set[str](), set[str]()
    for node in walk(code):
        if type(node) is ast.Name:
            (own if type(node.ctx) is ast.Store else read).add(node.id)
        elif type(node) is ast.Attribute:
            others.add(node.attr)
        elif type(node) is ast.arg:
            own.add(node.arg)
        elif type(node) is ast.Constant and type(node.value) is str:
            read.add(node.value)
        elif type(node) is ast.Global or type(node) is ast.Nonlocal:
            others.update(node.names)
    return frozenset((read - own) | others) - {"items", "pending"}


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
        start = _Moment.of(m)
        items = (Gap((m.call_method(value, "__getitem__", Opaque("int")),)),)
        widen(m, start.journal, start.time)
    return Seq(items, "iterator")
