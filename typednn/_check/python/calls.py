"""Calling any value."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial

from typednn._check.libraries.registry import call_external
from typednn._check.machine import Machine, Raised
from typednn._check.python.conditions import truth
from typednn._check.python.containers import forget_batch
from typednn._check.python.escapes import hand_over
from typednn._check.python.functions import call_function
from typednn._check.python.generators import is_run_ahead
from typednn._check.report.counting import count_unknown
from typednn._check.search import chores, launched, summaries
from typednn._check.search.limits import DEAR_CALL
from typednn._check.tensors import ops, unknown_modules
from typednn._check.values import stored
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import forget
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Keywords,
    Managed,
    Native,
    Opaque,
    Tensor,
    has_gap,
)
from typednn._rules import libraries
from typednn._rules.values import DTypeValue


def call(m: Machine, callee: object, arguments: Sequence[object] = (), keywords: Keywords | None = None) -> object:
    keywords, run = keywords or {}, m.run
    steps = run.steps = run.steps + 1
    while type(callee) is Bound:
        arguments, callee = (callee.receiver, *arguments), callee.function
    if type(callee) is Native:
        if not callee.takes_gaps and has_gap(arguments):
            return Opaque()
        try:
            return callee.run(m, *arguments, **keywords) if keywords else callee.run(m, *arguments)
        except TypeError as error:
            # If the function was never entered, the program calls it in a way that is not followed.
            if (error.__traceback__ and error.__traceback__.tb_next) or _is_our_own_call(m, callee):
                raise
        return _call_unknown(m, Opaque(), arguments, keywords)
    if type(callee) is Function:
        if callee.node in m.dear:
            return chores.call(m, callee, arguments, keywords)
        result = call_function(m, callee, arguments, keywords)
        if run.steps - steps > DEAR_CALL and not m.loading:
            m.dear.add(callee.node)
        return result
    if type(callee) is External:
        result = call_external(m, callee, arguments, keywords)
        return _call_unknown(m, m.lasting(callee, Opaque()), arguments, keywords) if result is MISSING else result
    if type(callee) is Class:
        return summaries.instantiate(m, callee, arguments, keywords)
    if type(callee) is Instance:
        if (method := callee.cls.find("__call__")) is not MISSING and type(method) is not Instance:
            return call(m, method, (callee, *arguments), keywords)
    elif type(callee) is Opaque:
        if device := unknown_modules.gpu_of(m, callee):
            return unknown_modules.call(m, callee, device, arguments, keywords)
        return _call_unknown(m, callee, arguments, keywords)
    match callee:
        case Descriptor("contextmanager"):
            return Managed(callee.function, tuple(arguments), keywords)
        case Managed() if arguments:
            return call(m, m.external("contextlib._decorating"), (callee, arguments[0]))
        case DTypeValue(name):
            # Only NumPy's can be called.
            return ops.call_library(m, partial(libraries.call, f"numpy.{name}"), arguments, keywords)
        case Descriptor("staticmethod"):
            return call(m, callee.function, arguments, keywords)
    # What was taken for a tensor by its `to` and is called must be a module.
    if ops.has_rules(callee) and type(callee) is not Tensor:
        return ops.call_method(m, callee, "__call__", arguments, keywords)
    return _call_unknown(m, Opaque(), arguments, keywords)


def _is_our_own_call(m: Machine, native: Native) -> bool:
    """Whether a stand-in calls a primitive with arguments that it has spelt out itself."""
    node = m.frame.node
    if m.frame.is_users or type(node) is not ast.Call or type(node.func) is not ast.Name:
        return False
    is_spelt_out = ast.Starred not in map(type, node.args) and all(keyword.arg for keyword in node.keywords)
    return is_spelt_out and m.frame.scope.top.names.get(node.func.id) is native


def _call_unknown(m: Machine, callee: Opaque, arguments: Sequence[object], keywords: Keywords) -> object:
    given = [*arguments, *keywords.values()]
    hand_over(m, given)
    launched.note(m, given, keywords)
    if m.run.left_out:
        summaries.note_call(m, callee, given)
    if m.run.attempts and m.run.attempts[-1][1] is m.frame and (attempt := m.run.attempts[-1][0]).handlers:
        if truth(m, Opaque("bool"), attempt, likely=False):
            raise Raised(Opaque())
    on_gpu = any(type(value) is Tensor and ops.is_on_gpu(value) for value in given)
    if on_gpu and m.frame.is_users:
        count_unknown(m)
    on_gpu = on_gpu or (callee.free and any(type(value) is Opaque and value.on_gpu for value in given))
    # A layer that a module was given goes along with it, and changes nothing that it is called with.
    if not callee.harmless and not (callee.free and on_gpu):
        forget(m, given)
        unknown_modules.forget(m, given)
        for value in given:
            if type(value) is Opaque and m.members(value).get(Hidden.COLLATED) == "batch":
                forget_batch(m, value)
    # Two variables that are given the results of equal calls may well hold two objects.
    is_kept = type(m.frame.statement) is ast.Assign and m.frame.statement.value is m.frame.node and not callee.free
    result = callee.derive("any", "call", *given, *keywords, *[m.frame.node.lineno] * is_kept)
    stored.forget(m, result)  # The same call may have given another object before.
    if not callee.harmless:
        result.callbacks = tuple(value for value in given if type(value) in (Function, Bound) or is_run_ahead(value))
    if (on_gpu and unknown_modules.is_given_layer(m, callee, given)) or unknown_modules.is_layer(m, callee, given):
        result.on_gpu, result.made = "if a tensor", m.place
    return result
