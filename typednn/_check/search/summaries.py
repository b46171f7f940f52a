"""Leaves out the dear parts of a library's module in all trials but one.

The first trial of a library's module, with its defaults, builds and calls all its parts. Its other trials are there
for its own options, and the parts have trials of their own. So in those, a part whose class was dear to build stands
as an unknown layer that moves with the module. A switch that the module both tests and hands to such a part gets a
path with the parts built, since the two have to agree on it.
"""

from __future__ import annotations

from collections.abc import Sequence

from typednn._check.machine import Machine
from typednn._check.python import classes
from typednn._check.search import remembering
from typednn._check.search.limits import DEAR_PART
from typednn._check.values.objects import Class, Keywords, Opaque


def instantiate(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> object:
    if m.script or not cls.is_module or not cls.place or cls.place.source in m.models:
        return remembering.call(m, classes.instantiate, cls, arguments, keywords)
    run = m.run
    if run.search.is_shallow and m.costs.get(cls, 0) > DEAR_PART and m.running_modules:
        return Opaque(free=True, harmless=True, why="this part is followed only with its module's defaults")
    start = run.steps
    instance = remembering.call(m, classes.instantiate, cls, arguments, keywords)
    if not run.search.is_shallow and not m.loading:
        m.costs[cls] = max(m.costs.get(cls, 0), run.steps - start)
        if m.costs[cls] > DEAR_PART and m.running_modules:
            run.handed.update(value for value in (*arguments, *keywords.values()) if type(value) is Opaque)
    return instance
