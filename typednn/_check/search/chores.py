"""Leaves a library's chores out of its trials, once they have been followed.

A *chore* is a function of another file that is called as a statement, and has never stored, built or moved a tensor
or a layer. What it sets on its first argument is unknown where it is left out. A suspect that comes after that must
come again in a replay, which leaves out nothing.

    trunc_normal_(self.weight)      # Followed for the first few weights of the file, and then left out.
    self.post_init()                # So is this, unless it has been seen to tie two of them.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from typednn._check.machine import Chore, Machine
from typednn._check.python.functions import call_function
from typednn._check.search import remembering
from typednn._check.search.limits import CHORE_STEPS, DEAR_CHORE, MAX_NESTING
from typednn._check.values.joining import forget_placement
from typednn._check.values.journal import changes_since
from typednn._check.values.objects import (
    CONSTANTS,
    Function,
    Instance,
    Keywords,
    Map,
    Opaque,
    Seq,
    Tensor,
    is_module,
    now,
    samples,
)
from typednn._rules.values import DeviceValue, DTypeValue, TensorValue, shared_tensor


def call(m: Machine, function: Function, arguments: Sequence[object], keywords: Keywords) -> object:
    run, frame, source = m.run, m.frame, function.scope.source
    if function.owner and getattr(function.node, "name", "") == "__init__" and type(frame.statement) is not ast.Expr:
        return call_function(m, function, arguments, keywords)  # Its object is new, so no earlier call was the same.
    is_statement = type(frame.statement) is ast.Expr and frame.statement.value is frame.node and frame.is_users
    if not (run.search.skips_chores and is_statement) or source is m.library or source in m.models:
        return remembering.call(m, call_function, function, arguments, keywords)
    given = [*arguments, *keywords.values()]
    key = (function.node, len(arguments), *keywords, *[x.node for x in given if type(x) is Function])
    chore = m.chores.setdefault(key, Chore({}))
    if chore and chore.steps > CHORE_STEPS:
        _leave_out(m, chore, given)
        return None
    steps, written, moment, built = run.steps, len(run.journal), now(), run.modules_built
    result = remembering.call(m, call_function, function, arguments, keywords)
    if chore:
        chore.calls += 1
        chore.steps += run.steps - steps
        if run.modules_built > built or not _is_still_one(m, chore, given, written, moment):
            m.chores[key] = None
    return result


def _leave_out(m: Machine, chore: Chore, given: Sequence[object]) -> None:
    m.run.has_skipped = True
    # The steps count as before, so that a replay cuts its loops at the same rounds.
    m.step(chore.steps // chore.calls)
    if chore.loses_placement:
        forget_placement(m, given)
    if given and type(owner := given[0]) is Instance:
        for name, at in chore.attributes.items():
            m.write(owner.attributes, name, Opaque(harmless=True) if at is None else given[at])


def _is_still_one(m: Machine, chore: Chore, given: Sequence[object], written: int, moment: int) -> bool:
    """Adds what this call has changed."""
    changes = changes_since(m, written, moment)
    if changes and chore.steps < DEAR_CHORE * chore.calls:
        return False
    for store, key, old, new in changes:
        if type(old) is TensorValue and type(new) is TensorValue and shared_tensor(old, new) == new:
            chore.loses_placement |= new.device != old.device
        elif _holds_tensor_work(old) or _holds_tensor_work(new):
            return False
        elif given and type(owner := given[0]) is Instance and store is owner.attributes and type(key) is str:
            places = [at for at, value in enumerate(given) if value is new and type(new) not in CONSTANTS]
            chore.attributes[key] = places[0] if places else None
    return True


def _holds_tensor_work(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if kind is Seq or kind is Map or kind is tuple:
        items = samples(value.items if kind is Seq else value.values() if kind is Map else value)
        return depth >= MAX_NESTING or any(_holds_tensor_work(item, depth + 1) for item in items)
    return kind in (Tensor, TensorValue, DeviceValue, DTypeValue) or is_module(value)
