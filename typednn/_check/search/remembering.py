"""Remembers constructors and calls, so that a path does not follow the same one again.

A call is *quiet* if it has left no guess, suspect or stop behind, and has changed nothing but what it made itself. Its
result then serves for the next call with equal arguments, as a copy. The journal tells whether it
still may: since then nothing that the call could read, and nothing in its result, must have changed.

    for x in loader:
        loss = net(x.cuda())        # Followed in the first round, and remembered in the others,
        net.half()                  # but for the one after this has changed the weights.

Most calls are never repeated. So noting one costs little, and all questions about it wait for its first repeat.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Final, TypeVar

from typednn._check.machine import Machine, Run, Store
from typednn._check.python.generators import names_read
from typednn._check.search.limits import DEAR_CALL, LOOKS_PER_STEP
from typednn._check.values.joining import like
from typednn._check.values.objects import (
    CONSTANTS,
    Bound,
    Cause,
    Class,
    Descriptor,
    External,
    Function,
    Gap,
    Imported,
    Instance,
    Keywords,
    Map,
    Names,
    Opaque,
    Scope,
    Seq,
    Tensor,
    now,
)
from typednn._rules.layers import Built
from typednn._rules.sizes import Formula
from typednn._rules.structs import dataclass, replace
from typednn._rules.values import DeviceValue, DTypeValue

Callee = TypeVar("Callee", Function, Class)

_UNCHANGING: Final = CONSTANTS | {DeviceValue, DTypeValue, External, Formula, range}
_HISTORY: Final = ("made", "cause", "seen", "secret", "born", "sources")
_qualities: Final = attrgetter(*(name for name in Tensor.__match_args__ if name not in _HISTORY))


class _NotRepeatable(Exception):
    pass


@dataclass(eq=False, repr=False, slots=True)
class Remembered:
    # The tensors among the arguments, and all the arguments.
    tensors: list[Tensor]
    given: tuple[object, ...]
    result: object
    # The moments at which it began and ended, and its stretches of the journal and of `Run.calls`.
    began: int
    ended: int
    written: slice
    calls: slice
    steps: int
    modules_built: int
    operations: int
    rests: int
    # How many frames were running, and if it matters, where.
    depth: int
    trace: list[ast.expr | ast.stmt | ast.arg] | None
    # Found at the first repeat: the functions that it called, the names that they read, and the stores within reach.
    functions: set[Function] | None = None
    names: frozenset[str] = frozenset()
    stores: set[int] | None = None


def call(
    m: Machine,
    follow: Callable[[Machine, Callee, Sequence[object], Keywords], object],
    callee: Callee,
    arguments: Sequence[object],
    keywords: Keywords,
) -> object:
    """What `follow` gives for a call of something that has been dear before."""
    run: Run = m.run
    steps, code = run.steps, callee.node if isinstance(callee, Function) else callee.place
    tensors: list[Tensor] = []
    given: tuple[object, ...] = (*arguments, *keywords.values())
    state = _state(m)
    key = (callee, _described(given, tensors), *keywords, run.rests, state[0], *[node for node, _ in run.attempts])
    if known := run.remembered.get(key) or run.remembered.get((key, m.frame.node)):
        try:
            return _again(m, known, tensors)
        except _NotRepeatable:
            run.remembered.pop(key, None)
            run.remembered.pop((key, m.frame.node), None)
    began, written, calls, site = now(), len(run.journal), len(run.calls), m.frame.node
    built, operations, consulted = run.modules_built, run.operations, run.consulted
    result = follow(m, callee, arguments, keywords)
    steps, built, operations = run.steps - steps, run.modules_built - built, run.operations - operations
    if steps > DEAR_CALL and _state(m) == state and not m.loading and code not in run.running:
        stretches = slice(written, len(run.journal)), slice(calls, len(run.calls))
        # A replay looks for an operation under certain calls.
        trace = [frame.node for frame in run.frames] if operations and run.watched else None
        counts = steps, built, operations, run.rests, len(run.frames)
        known = Remembered(tensors, (callee, *given), result, began, now(), *stretches, *counts, trace)
        # A layer knows where it was built, and a guess holds for the call through which it was reached.
        run.remembered[(key, site) if trace or built or run.consulted > consulted else key] = known
    return result


def _state(m: Machine) -> tuple[object, object]:
    """What a call must leave as it was. A module that it imports would look like something that it made."""
    run = m.run
    counts = len(run.path.guesses), len(run.suspects), len(run.stops), len(m.import_times), run.has_moved
    return (*run.path.settings.items(), len(run.managers)), counts


def _described(value: Any, tensors: list[Tensor]) -> object:
    """Equal for arguments that no call can tell apart. Tensors are added to the list."""
    kind = type(value)
    if kind is Tensor:
        if value not in tensors:
            tensors.append(value)
        return _qualities(value), tensors.index(value)
    if kind is tuple:
        return tuple([_described(item, tensors) for item in value])
    # A record keeps its arguments, so no other object takes the `id` of one.
    return (kind, value) if kind in _UNCHANGING else id(value)


def _again(m: Machine, known: Remembered, tensors: list[Tensor]) -> object:
    run = m.run
    if len(run.journal) - known.written.stop > LOOKS_PER_STEP * known.steps:
        raise _NotRepeatable
    if known.trace and known.trace != [frame.node for frame in run.frames]:
        raise _NotRepeatable
    if known.functions is None:
        if any(_born(store) < known.began for store, _, _ in run.journal[known.written]):
            raise _NotRepeatable
        known.functions = set(run.calls[known.calls])
        texts = frozenset(value for value in known.given if type(value) is str)  # As for `getattr`.
        known.names = texts.union(*(names_read(function.node) for function in known.functions))
    _require_no_change(m, known)
    result = _Copier(m, known, tensors).copy(known.result)
    # The steps count as before, so that loops are cut and paths end where they would have.
    m.step(known.steps)
    run.calls += known.functions
    run.called.update(function.node for function in known.functions)
    run.modules_built += known.modules_built
    run.operations += known.operations
    run.consulted += 1
    run.felt |= run.rests if known.operations else 0
    run.rests |= known.rests
    known.written = slice(known.written.start, len(run.journal))
    return result


def _store(value: object) -> Store:
    return value if type(value) is Map else vars(value)


def _born(store: Store) -> int:
    """-1 for what is not the program's own object, such as the names of a library."""
    born = store.born if type(store) is Names or type(store) is Map else store.get("born")
    return born if type(born) is int else -1


def _require_no_change(m: Machine, known: Remembered) -> None:
    for store, key, _ in m.run.journal[known.written.stop :]:
        if type(store) is Names and key not in known.names:
            continue
        if (born := _born(store)) < known.ended:
            if known.stores is None and born >= 0:
                known.stores = _stores_in_reach(m, known)
            if born < 0 or id(store) in (known.stores or ()):
                raise _NotRepeatable


def _stores_in_reach(m: Machine, known: Remembered) -> set[int]:
    """Of all that the arguments and the result hold, and the names that its functions read outside themselves."""
    seen, room = set[int](), LOOKS_PER_STEP * known.steps
    pending: list[Any] = [*known.given, known.result, *(known.functions or ())]

    def read(names: Store) -> None:
        seen.add(id(names))
        pending.extend(map(names.get, known.names & names.keys()))

    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in _UNCHANGING or id(value) in seen:
            continue
        seen.add(id(value))
        if len(seen) > room or (kind is Seq and value.pending):
            raise _NotRepeatable
        if kind is Map:
            pending += value.values()
        elif kind is Instance:
            pending += (value.attributes, value.cls)
        elif kind is Tensor or kind is Seq:
            seen.add(id(vars(value)))
            pending += value.items if kind is Seq else ()
        elif isinstance(value, tuple):
            pending += value
        elif kind is Opaque:
            pending += (*value.aliases, *m.members(value).values())
        elif kind is Gap:
            pending += value.group
        elif kind is Bound:
            pending.append(value.receiver)
        elif kind is Function and value in (known.functions or ()):
            pending += (value.scope, *value.defaults.values(), *value.attributes.values())
        elif kind is Scope:
            read(value.names)
            pending.append(value.parent)
        elif kind is Class:
            read(value.attributes)
            pending += value.ancestors
        elif kind is Imported:
            pending.append(m.modules.get(value.source))
    return seen


class _Copier:
    """Copies what a call made. The tensors that it was given become those of the repeat, and older objects stay."""

    def __init__(self, m: Machine, known: Remembered, tensors: list[Tensor]) -> None:
        self._m, self._known = m, known
        self._copies: dict[int, Any] = {}
        for old, new in zip(reversed(known.tensors), reversed(tensors), strict=True):
            self._copies |= {id(old): new, id(old.cause): new.cause}

    def copy(self, value: Any) -> Any:
        if type(value) in _UNCHANGING or type(value) is Built:
            return value
        if id(value) not in self._copies:
            copy = self._copies[id(value)] = self._made(value)
            if copy is not value and type(value) in (Tensor, Seq, Map):
                self._marked(value, copy)
            if type(value) in (Tensor, Opaque, Instance) and value in self._m.reasons:
                self._m.reasons.setdefault(copy, self._m.reasons[value])
        return self._copies[id(value)]

    def _made(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, tuple):
            return like(value, self._each(value))
        if kind is Tensor and self._is_new(vars(value)):
            sources, cause = self._each(value.sources), self._cause(value.cause)
            return Tensor(**vars(value) | {"born": now(), "secret": None, "sources": sources, "cause": cause})
        if kind is Instance and self._is_new(value.attributes):
            instance = self._copies[id(value)] = Instance(value.cls, value.attributes, value.made)
            instance.attributes = self.copy(value.attributes)
            return instance
        if kind is Map and self._is_new(value):
            entries = self._copies[id(value)] = Map((), self.copy(value.factory))
            entries.update({self.copy(key) if type(key) is not str else key: self.copy(x) for key, x in value.items()})
            entries.sources = self._each(value.sources)
            return entries
        if kind is Seq and self._is_new(vars(value)):
            if value.pending:
                raise _NotRepeatable
            seq = self._copies[id(value)] = Seq((), value.kind)
            seq.items, seq.sources = self._each(value.items), self._each(value.sources)
            return seq
        if kind is Opaque:
            return self._unknown(value)
        if kind is Gap:
            return Gap(self._each(value.group), self.copy(value.length))
        if kind is Bound:
            return Bound(self.copy(value.function), self.copy(value.receiver))
        if kind in (Tensor, Instance, Map, Seq, Imported, Descriptor) or isinstance(value, str):
            return value
        if kind in (Function, Class) and not self._is_new(value.scope.names if kind is Function else value.attributes):
            return value
        raise _NotRepeatable

    def _each(self, values: Iterable[object]) -> tuple[object, ...]:
        return tuple(map(self.copy, values))

    def _is_new(self, store: Store) -> bool:
        return _born(store) >= self._known.began

    def _marked(self, value: object, copy: object) -> None:
        run, old, new = self._m.run, _store(value), _store(copy)
        for key in old if id(old) in run.marks else ():
            if bits := run.slot_marks.get(key, {}).get(id(old)):
                run.mark(new, key if type(key) is str else self.copy(key), bits)

    def _cause(self, cause: Cause) -> Cause:
        """Advice is added to that of weights as their module moves, so each layer has its own."""
        if id(cause) not in self._copies:
            own = self._copies[id(cause)] = replace(cause) if self._known.modules_built else cause
            if own is not cause and len(cause.frames) > self._known.depth:
                own.frames = (*self._m.run.frames, *cause.frames[self._known.depth :])
        copy: Cause = self._copies[id(cause)]
        return copy

    def _unknown(self, unknown: Opaque) -> Opaque:
        """One that the call came by is another each time. One that it worked out from an older one is the same."""
        root = unknown
        while root.born > self._known.began and root.parent:
            root = root.parent
        if unknown.is_lasting or (root.born < self._known.began and (root is unknown or not root.of_tensor)):
            return unknown
        path = self._m.run.path
        if unknown.test or unknown.worked_out or unknown in path.values or unknown in path.answers:
            raise _NotRepeatable
        if root.of_tensor or self._m.members(unknown) or unknown in self._m.run.sizes:
            raise _NotRepeatable
        aliases, callbacks = self._each(unknown.aliases), self._each(unknown.callbacks)
        copy = replace(unknown, aliases=aliases, callbacks=callbacks, derived={}, born=now())
        if unknown in path.constraints:
            path.constraints[copy] = path.constraints[unknown]
        return copy
