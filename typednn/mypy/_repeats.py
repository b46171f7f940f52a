"""Spares the work when mypy checks a call again only because it now expects another type of the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from mypy.nodes import Context
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type

from typednn.mypy._flow.source import Source
from typednn.mypy._site import Site

C = TypeVar("C", FunctionContext, MethodContext)


def _last_answers(source: Source) -> dict[Context, tuple[object, Type]]:
    return {}


def once(hook: Callable[[C], Type], ctx: C) -> Type:
    """The hook's result. Like mypy's own cache, it holds until a variable is assigned or narrowed."""
    site = Site(ctx.api, ctx.context)
    checker, answers = site.checker, site.source.derived(_last_answers)
    # The parameters of a lambda get their types from what is expected.
    if checker.expr_checker.in_lambda_expr or checker.current_node_deferred:
        return hook(ctx)
    receiver = ctx.type if isinstance(ctx, MethodContext) else None
    question = hook, checker.binder, checker.binder.version, receiver, ctx.arg_types, ctx.default_return_type
    if (last := answers.get(site.node)) is not None and last[0] == question:
        return last[1]
    with checker.msg.filter_errors(filter_errors=False) as errors:
        result = hook(ctx)
    # mypy may throw an error away with the attempt that it came from, so it must be found again.
    answers[site.node] = None if errors.has_new_errors() else question, result
    return result
