"""Leaves out the dear parts of a library's module in all trials but one.

The first trial of a library's module, with its defaults, builds and calls all its parts. Its other trials are there
for its own options, and the parts have trials of their own. So in those, a part whose class was dear to build stands
as an unknown layer that moves with the module. A switch that the module both tests and hands to such a part gets a
path with the parts built, since the two have to agree on it. So does a path that gives such a part a tensor on the CPU.

In a thrifty file (see `openings`), so are those with unknown sizes in the round that stands for the rest of a loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from typednn._check.machine import Machine
from typednn._check.python import classes
from typednn._check.search import remembering
from typednn._check.search.limits import DEAR_CALL, DEAR_PART
from typednn._check.values.objects import Class, Keywords, Opaque, Tensor
from typednn._rules.values import CPU


def instantiate(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> object:
    if not cls.place:
        return classes.instantiate(m, cls, arguments, keywords)
    run, start = m.run, m.run.steps
    is_tried = not m.script and cls.is_module and cls.place.source not in m.models
    if is_tried and m.costs.get(cls, 0) > DEAR_PART and m.running_modules:
        if run.search.is_shallow:
            part = Opaque(free=True, harmless=True, why="this part is followed only with its module's defaults")
            run.left_out.add(part)
            return part
        if run.search.is_thrifty and run.is_summing and any(map(_is_any_size, (*arguments, *keywords.values()))):
            return Opaque(
                free=True, harmless=True, why="only the first of the parts that this loop builds are followed"
            )
    if cls.place in m.dear:
        instance = remembering.call(m, classes.instantiate, cls, arguments, keywords)
    else:
        instance = classes.instantiate(m, cls, arguments, keywords)
        if run.steps - start > DEAR_CALL and not m.loading:
            m.dear.add(cls.place)
    if is_tried and not run.search.is_shallow and not m.loading:
        m.costs[cls] = max(m.costs.get(cls, 0), run.steps - start)
        if m.costs[cls] > DEAR_PART and m.running_modules:
            run.handed.update(value for value in (*arguments, *keywords.values()) if type(value) is Opaque)
    return instance


def note_call(m: Machine, callee: Opaque, given: Sequence[object]) -> None:
    """Only a part's own code shows whether it can take a tensor on the CPU."""
    if any(type(x) is Tensor and x.value.device == CPU and x.value.shape != () for x in given):
        m.run.needs_parts |= not m.run.left_out.isdisjoint(callee.lineage)


def _is_any_size(value: object) -> bool:
    """Whether it may be a size that differs from round to round."""
    return type(value) is Opaque and value.kind in ("int", "any") and (value.is_count or value.varies or not value.free)
