"""Overloads that differ in a `Dim`. To mypy any `int` fits any `Dim`, so it would always take the first."""

from __future__ import annotations

from mypy.plugin import FunctionSigContext, MethodSigContext
from mypy.types import CallableType, Type, UninhabitedType

from typednn._rules.values import Mismatch
from typednn.mypy import _internals as internals
from typednn.mypy._site import Site
from typednn.mypy._types import names, read
from typednn.mypy._types.transform import variables_in
from typednn.mypy._types.unify import Given, Unifier
from typednn.mypy._types.widening import forgotten


def _is_dim(formal: Type) -> bool:
    return names.class_name(formal) == names.DIM


def for_sizes(ctx: FunctionSigContext | MethodSigContext, signature: CallableType, unifier: Unifier) -> CallableType:
    """One item of an overloaded function, solved for the sizes passed, or made to refuse them."""
    checker = Site(ctx.api, ctx.context).checker
    with checker.msg.filter_errors(filter_revealed_type=True):
        passed = [
            (formal, Given(internals.infer(checker, expr), ""))
            for formal, exprs in zip(signature.arg_types, ctx.args, strict=True)
            for expr in exprs
        ]
    sizes = [(formal, given) for formal, given in passed if _is_dim(formal)]
    try:
        unifier.match(passed)
    except Mismatch:
        refusing = [UninhabitedType() if _is_dim(formal) else formal for formal in signature.arg_types]
        return signature.copy_modified(arg_types=refusing)
    result = unifier.substitute(signature.ret_type)
    # A size that is not known may or may not be the one that this item is for.
    if any(not variables_in(want) and read.size_of(want) != read.size_of(given.type) for want, given in sizes):
        result = forgotten(result)
    return signature.copy_modified(arg_types=list(map(unifier.substitute, signature.arg_types)), ret_type=result)


def takes_sizes(signature: CallableType) -> bool:
    return any(map(_is_dim, signature.arg_types)) and not any(kind.is_star() for kind in signature.arg_kinds)
