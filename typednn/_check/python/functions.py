"""Defining a function, and following a call into it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from typednn._check.machine import Frame, Machine, OutOfSteps, Raised
from typednn._check.project.sources import Source
from typednn._check.python.containers import part_of
from typednn._check.python.generators import lazily
from typednn._check.python.methods import keyword_map
from typednn._check.report.reasons import observe
from typednn._check.search.limits import DEAR_CALL, DECORATOR_STEPS, MAX_CALL_DEPTH, MAX_RECURSION
from typednn._check.tensors.hints import check_arguments, check_result
from typednn._check.values import stored
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import any_of, forget
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Code,
    Function,
    FunctionNode,
    Gap,
    Instance,
    Keywords,
    Managed,
    Names,
    Opaque,
    Scope,
    Tensor,
    has_gap,
    new_names,
)
from typednn._rules.binding import Signature, written_defaults
from typednn._rules.op import ANY_KEYWORD


def define(m: Machine, node: FunctionNode) -> Function:
    scope = m.frame.scope
    defaults = {name: m.evaluate(default) for name, default in written_defaults(node.args)}
    owner = scope.defines or (m.frame.function.owner if m.frame.function else None)
    return Function(node, scope.parent if scope.defines and scope.parent else scope, defaults, owner)


def decorated(m: Machine, decorators: Sequence[ast.expr], value: object) -> object:
    """A decorator that cannot be followed to its end is taken to leave what it decorates as it is."""
    spent = m.run.decorator_steps
    for node in reversed(decorators):
        head = m.evaluate(node.func if type(node) is ast.Call else node)
        if type(head) is Function and spent.get(head.node, 0) > DECORATOR_STEPS:
            continue
        start, most_steps = m.run.steps, m.run.most_steps
        if m.loading and not m.script and type(head) is Function and head.scope.source not in m.models:
            m.run.most_steps = min(most_steps, start + 2 * DECORATOR_STEPS)
        try:
            decorator = m.evaluate(node) if type(node) is ast.Call else head
            m.frame.node = node
            result = m.call(decorator, (value,))
        except Raised:
            result = None
        except OutOfSteps:
            if m.run.steps > most_steps:
                raise
            result = None
        finally:
            m.run.most_steps = most_steps
        if type(head) is Function and (result is value or type(result) is not Function):
            # No trial has the name that it would take to find a function in a registry.
            only_registers = m.loading and not m.script and result is value and type(value) is Function
            steps = m.run.steps - start
            if only_registers:
                steps += DECORATOR_STEPS if steps > DEAR_CALL else spent.get(head.node, 0)
            spent[head.node] = steps
        if (
            result is not None
            and type(result) is not Opaque
            and (type(value) is not Class or type(result) in (Class, Function))
        ):
            value = result
        elif type(result) is Opaque and type(value) is Function and (type(decorator) is Opaque or not result.harmless):
            value.attributes[Hidden.WRAPPED] = True
    return value


@lru_cache(maxsize=8192)
def _code(node: FunctionNode, source: Source) -> Code:
    spec, signature = node.args, Signature.of(node.args, {})
    hinted = tuple(parameter for parameter in spec.posonlyargs + spec.args + spec.kwonlyargs if parameter.annotation)
    is_lazy = type(node) is ast.AsyncFunctionDef or _is_generator(node, source)
    return Code(signature, dict.fromkeys(signature.names, MISSING), is_lazy, hinted)


def _is_generator(node: FunctionNode, source: Source) -> bool:
    # Searching the text is far quicker than searching the tree.
    if not any("yield" in line for line in source.lines[node.lineno - 1 : node.end_lineno]):
        return False
    pending = list(ast.iter_child_nodes(node))
    while pending:
        if isinstance(part := pending.pop(), ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(part, FunctionNode | ast.ClassDef):
            pending += ast.iter_child_nodes(part)
    return False


def _has_surplus(m: Machine, function: Function, code: Code, arguments: Sequence[object]) -> bool:
    """Whether Python would refuse so many arguments. Stand-ins take fewer, and give hooks more, than they might."""
    if code.signature.rest or has_gap(arguments) or not m.frame.is_users:
        return False
    return function.scope.source not in m.models and Hidden.WRAPPED not in function.attributes


def _bound(m: Machine, function: Function, code: Code, arguments: Sequence[object], keywords: Keywords) -> Names:
    """The value of each parameter. One that is missing is unknown: such mistakes are not this checker's concern."""
    signature, defaults = code.signature, function.defaults
    if not (signature.rest or signature.others or signature.positional_only) and len(arguments) <= signature.positional:
        # Most calls are as plain as can be.
        names = new_names(code.unbound)
        if defaults or keywords:
            names.update(defaults, **keywords)
        at = 0
        for argument in arguments:
            names[signature.names[at]] = argument
            at += 1  # noqa: SIM113
        for value in names.values():
            if value is MISSING or type(value) is Gap:
                break
        else:
            if len(names) == len(code.unbound):
                return names
    names = new_names()
    missing, rest, others = signature.bind(names, arguments, keywords, Gap)
    for name in missing:
        if rest and signature.is_positional(name):
            item = any_of(m, rest)
            names[name] = Opaque() if name in defaults or type(item) is not Tensor else item
        elif name not in defaults and type(entry := keywords.get(ANY_KEYWORD)) is Opaque:
            names[name] = stored.current(m, part_of(entry, name)) if entry.on_cpu or entry.on_gpu else Opaque()
        else:
            names[name] = defaults[name] if name in defaults and ANY_KEYWORD not in keywords else Opaque()
    if signature.rest:
        names[signature.rest] = tuple(rest)
    if signature.others:
        names[signature.others] = keyword_map(others)
    return names


def _too_deep(m: Machine, node: FunctionNode, arguments: Sequence[object], is_stand_in: bool) -> bool:
    frames = m.run.frames
    depth = [frame.function and frame.function.node for frame in frames].count(node)
    # An object's parts may be of its own class, as in nested transforms, and are all worth calling with an unknown.
    receiver = arguments[0] if depth and arguments and type(arguments[0]) is Instance else None
    is_again = receiver and any(x.receiver is receiver and x.function and x.function.node is node for x in frames)
    walked = arguments if depth >= 3 else arguments[:2] if is_again else arguments[:1]
    # A stand-in that walks down a batch or a config also has something to say of its unknown leaves.
    if depth > (3 if is_stand_in else 0) and any(type(value) in (Opaque, Gap) for value in walked):
        # A walk down an unknown structure finds no end, and nothing to check.
        return True
    if depth >= MAX_RECURSION or (depth and node in m.run.endless):
        # Each level may call itself again, so following the others could take exponential time.
        m.run.endless.add(node)
        m.note_limit(f"recursion deeper than {MAX_RECURSION} calls is not followed")
    elif len(frames) >= MAX_CALL_DEPTH:
        m.note_limit(f"calls nested deeper than {MAX_CALL_DEPTH} are not followed")
    else:
        return False
    return True


def call_function(
    m: Machine,
    function: Function,
    arguments: Sequence[object],
    keywords: Keywords,
    on_yield: Callable[[object], None] | None = None,
) -> object:
    """The body of a generator or coroutine runs only once there is something to do `on_yield`."""
    node, source, run = function.node, function.scope.source, m.run
    if (code := function.code) is None:
        code = function.code = _code(node, source)
    if len(arguments) > code.signature.positional and _has_surplus(m, function, code, arguments):
        forget(m, [*arguments, *keywords.values()])  # It is likely some other function that is really called.
        return m.fail("TypeError")
    if code.is_lazy and on_yield is None:
        return lazily(partial(call_function, m, function, arguments, keywords), node)
    if node in run.running or len(run.frames) >= MAX_CALL_DEPTH:
        if _too_deep(m, node, given := [*arguments, *keywords.values()], source in m.models):
            forget(m, given)
            return Opaque()
    names = _bound(m, function, code, arguments, keywords)
    is_users = source not in m.models and source not in m.installed
    sizes = None if not is_users else check_arguments(m, function, code.hinted, names) if code.hinted else {}
    call, receiver = m.frame.node, arguments[0] if arguments else None
    frame = Frame(Scope(names, function.scope, source), call, is_users, function, receiver, on_yield, call)
    run.called.add(node)
    run.calls.append(function)
    m.reached[node] = source
    if is_users and m.frame.is_users and not m.loading:
        m.followed[call] = m.frame.scope.source
    if not len(run.calls) % 32:
        m.project.stop_if_stale()
    m.enter(frame)
    run.running.append(node)
    try:
        if m.is_observing and is_users:
            for parameter in node.args.args + node.args.kwonlyargs:
                observe(m, parameter, names[parameter.arg])
        if isinstance(node, ast.Lambda):
            frame.node = node
            return m.evaluate(node.body)
        m.execute(node.body)
        if sizes is not None and type(frame.result) is Tensor:
            check_result(m, function, frame.result, sizes)
        return frame.result
    finally:
        run.running.pop()
        m.leave()


def run_generator(m: Machine, call: Managed, on_yield: Callable[[object], None]) -> None:
    function, arguments = call.function, call.arguments
    if type(function) is Bound:
        arguments, function = (function.receiver, *arguments), function.function
    if type(function) is Function:
        call_function(m, function, arguments, call.keywords, on_yield)
