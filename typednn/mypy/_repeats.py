"""Spares the work when mypy checks a call again only because it now expects another type of the result."""

from __future__ import annotations

from mypy.types import Type

from typednn.mypy import _internals as internals
from typednn.mypy._site import Call, Hook


def once(hook: Hook, call: Call) -> Type:
    """The hook's result. Like mypy's own cache, it holds until a variable is assigned or narrowed."""
    if (moment := internals.moment(call.checker)) is None:
        return hook(call)
    answers: dict[object, tuple[object, Type]] = call.index.cache[once]
    question = hook, moment, call.owner, call.ctx.arg_types, call.default
    if (last := answers.get(call.node)) is not None and last[0] == question:
        return last[1]
    with call.checker.msg.filter_errors(filter_errors=False) as errors:
        result = hook(call)
    # mypy may throw an error away with the attempt that it came from, so it must be found again.
    answers[call.node] = None if errors.has_new_errors() else question, result
    return result
