"""Spares the work when mypy checks a call again only because it now expects another type of the result."""

from __future__ import annotations

from collections.abc import Callable

from mypy.plugin import MethodContext
from mypy.types import Type

from typednn.mypy import _internals as internals
from typednn.mypy._site import C, Site


def once(hook: Callable[[C], Type], ctx: C) -> Type:
    """The hook's result. Like mypy's own cache, it holds until a variable is assigned or narrowed."""
    site = Site(ctx.api, ctx.context)
    if (moment := internals.moment(site.checker)) is None:
        return hook(ctx)
    answers: dict[object, tuple[object, Type]] = site.index.cache[once]
    receiver = ctx.type if isinstance(ctx, MethodContext) else None
    question = hook, moment, receiver, ctx.arg_types, ctx.default_return_type
    if (last := answers.get(site.node)) is not None and last[0] == question:
        return last[1]
    with site.checker.msg.filter_errors(filter_errors=False) as errors:
        result = hook(ctx)
    # mypy may throw an error away with the attempt that it came from, so it must be found again.
    answers[site.node] = None if errors.has_new_errors() else question, result
    return result
