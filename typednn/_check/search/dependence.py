"""Which guesses decided a value.

Each guess of a path has one bit. Numbers and strings cannot carry bits, so the places that hold values do: a variable,
an attribute, a container or a tensor is *marked*. `Run.rests` gathers the marks of all that the current statement has
read, and whatever it writes gets them. A call takes in those of its arguments and gives those of its result.

    width = 8 if wide else 4        # The guess about `wide` is kept, and `width` gets its bit.
    fc = nn.Linear(width, 2)        # So does `fc`.
    fc(torch.ones(4))               # This mismatch rests on the guess, which is now *felt*: worth turning.
    torch.ones(2) + torch.ones(3)   # This one rests on none.

A guess *steers* once a statement that could have been skipped depends on it. What the skipped code would have written
is not known, so from then on any finding may rest on that guess. Marks therefore name too many guesses and never too
few, and `judging` replays the path to sort them out.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Final

from typednn._check.machine import Machine, Run
from typednn._check.values.objects import Class, Imported, Instance, Map, Scope, Seq, Tensor

# The bit of what was made up, such as the order of layers that a loop was too long to build. It is no guess's.
MADE_UP: Final = 1
_MODULE_TABLES: Final = ("_modules", "_parameters", "_buffers")


def of_object(run: Run, value: object) -> int:
    """The marks of what was changed inside a tensor or a container."""
    if type(value) is Tensor or type(value) is Seq:
        return run.marks.get(id(value.__dict__), 0)
    return run.marks.get(id(value), 0) if type(value) is Map else 0


def read_name(run: Run, scope: Scope, name: str) -> None:
    marks = run.slot_marks[name]
    while True:
        if (address := id(scope.names)) in marks:
            run.rests |= marks[address]
        # It may be unbound only on this path, so the marks of each scope on the way count.
        if scope.parent is None or name in scope.names:
            return
        scope = scope.parent


def read_attribute(m: Machine, owner: object, name: str) -> None:
    run = m.run
    marks = run.slot_marks.get(name, {})
    if type(owner) is Instance:
        run.rests |= marks.get(id(owner.attributes), 0)
        for table in _MODULE_TABLES if owner.cls.is_module else ():
            run.rests |= marks.get(id(owner.attributes.get(table)), 0)
    elif type(owner) is Class:
        run.rests |= marks.get(id(owner.attributes), 0)
    elif type(owner) is Imported and (scope := m.modules.get(owner.source)):
        run.rests |= marks.get(id(scope.names), 0)


def read_operands(run: Run, tensors: Iterable[Tensor], arguments: Iterable[object]) -> None:
    """An operation is about to use these."""
    if run.marks:
        for tensor in tensors:
            run.rests |= run.marks.get(id(tensor.__dict__), 0)
    for value in arguments:
        # A guess in a loop holds for all its rounds, so a list that is still empty after one may not really be.
        if type(value) is Seq and not value.items and (value.born < run.last_guess or _is_unfilled(run)):
            run.rests |= MADE_UP
    run.felt |= run.rests


def _is_unfilled(run: Run) -> bool:
    """Whether an empty list that is not written out here may be so because a guess has left another one empty."""
    return bool(run.kept) and not any(type(node) is ast.List for node in ast.walk(run.frames[-1].node))
