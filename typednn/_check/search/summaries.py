"""Remembers constructors and calls, so that they are not followed again.

**Parts.** The first trial of a library's module, with its defaults, builds and calls all its parts. Its other trials
are there for its own options, and the parts have trials of their own. So in those, a part whose class was dear to build
stands as an unknown layer that moves with the module. A switch that the module both tests and hands to such a part gets
a path with the parts built, since the two have to agree on it.

**Calls.** A script calls its model in each round of its loops. A call that has changed nothing and guessed nothing new
is kept with its result. It serves again for equal arguments, unless the journal shows that since then something has
changed which the model holds, or under a name that its code reads.

    for x in loader:
        loss = net(x.cuda())        # Followed in the first round, and remembered in the others,
        net.half()                  # but for the one after this has changed the weights.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from typednn._check.machine import Machine
from typednn._check.python import classes
from typednn._check.python.generators import names_read
from typednn._check.search.limits import DEAR_PART, MAX_REMEMBERED
from typednn._check.values.joining import like, reachable
from typednn._check.values.journal import changes_since
from typednn._check.values.objects import CONSTANTS, Class, Instance, Keywords, Map, Opaque, Seq, Tensor, now


def instantiate(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> object:
    if m.script or not cls.is_module or not cls.place or cls.place.source in m.models:
        return classes.instantiate(m, cls, arguments, keywords)
    run = m.run
    if run.search.is_shallow and m.costs.get(cls, 0) > DEAR_PART and m.running_modules:
        return Opaque(free=True, harmless=True, why="this part is followed only with its module's defaults")
    start = run.steps
    instance = classes.instantiate(m, cls, arguments, keywords)
    if not run.search.is_shallow and not m.loading:
        m.costs[cls] = max(m.costs.get(cls, 0), run.steps - start)
        if m.costs[cls] > DEAR_PART and m.running_modules:
            run.handed.update(value for value in (*arguments, *keywords.values()) if type(value) is Opaque)
    return instance


class Remembered(NamedTuple):
    result: object
    # The journal's length and the moment after the call, the stores that the module held, and the names that it read.
    written: int
    moment: int
    stores: set[int]
    names: set[str]
    steps: int
    rests: int


def call_module(m: Machine, module: Instance, given: Sequence[object], follow: Callable[[], object]) -> object:
    """`given` are the arguments and the names of the keywords. `follow` makes the call."""
    run = m.run
    if m.is_observing or not all(map(_is_plain, given)) or m.running_modules:
        return follow()
    calls = tuple(frame.node for frame in run.frames)
    key = (module, calls, _described(tuple(given)), run.default_device, run.default_dtype, run.autocast)
    for known in run.remembered.get(key, ()):
        if _still_holds(m, known):
            # The steps count as before, so that loops are cut and paths end where they would have.
            m.step(known.steps)
            run.rests |= known.rests
            return _anew(known.result)
    written, moment, steps, called = len(run.journal), now(), run.steps, run.called
    before, run.called = (len(run.path.guesses), len(run.suspects), len(run.stops)), set()
    try:
        result = follow()
    finally:
        functions, run.called = run.called, called | run.called
    is_quiet = before == (len(run.path.guesses), len(run.suspects), len(run.stops)) and run.steps - steps > DEAR_PART
    if is_quiet and _is_plain(result, moment) and len(run.remembered.get(key, ())) < MAX_REMEMBERED:
        if not changes_since(m, written, moment):
            steps = run.steps - steps
            names = {name for function in functions for name in names_read(function)}
            known = Remembered(_anew(result), len(run.journal), now(), _stores(m, module), names, steps, run.rests)
            run.remembered.setdefault(key, []).append(known)
    return result


def _is_plain(value: object, made_after: int = -1) -> bool:
    if isinstance(value, tuple):
        return all(_is_plain(item, made_after) for item in value)
    return type(value) in CONSTANTS or (type(value) is Tensor and value.born > made_after)


def _described(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_described, value))
    return (value.value, value.has_axes) if type(value) is Tensor else (type(value), value)


def _anew(value: object) -> object:
    if isinstance(value, tuple):
        return like(value, map(_anew, value))
    return replace(value, born=now(), secret=None) if type(value) is Tensor else value


def _stores(m: Machine, module: Instance) -> set[int]:
    steps, stores = m.run.steps, set()
    for held in reachable(m, (module,)):
        if type(held) is Instance or type(held) is Map:
            stores.add(id(held.attributes if type(held) is Instance else held))
        elif type(held) is Tensor or type(held) is Seq:
            stores.add(id(vars(held)))
    m.run.steps = steps
    return stores


def _still_holds(m: Machine, known: Remembered) -> bool:
    for store, key, _, _ in changes_since(m, known.written, known.moment):
        if id(store) in known.stores or key in known.names:
            return False
    return True
