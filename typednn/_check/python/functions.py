"""Defining a function, and following a call into it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from typednn._check.machine import Frame, Machine, Raised
from typednn._check.project.sources import Source
from typednn._check.python.generators import lazily
from typednn._check.python.methods import keyword_map
from typednn._check.report.reasons import observe
from typednn._check.search.limits import DECORATOR_STEPS, MAX_CALL_DEPTH, MAX_RECURSION
from typednn._check.tensors.hints import check_arguments, check_result
from typednn._check.values.joining import any_of, forget
from typednn._check.values.objects import (
    Bound,
    Class,
    Function,
    FunctionNode,
    Gap,
    Keywords,
    Managed,
    Opaque,
    Scope,
    Tensor,
    new_names,
)
from typednn._rules.op import ANY_KEYWORD


def define(m: Machine, node: FunctionNode) -> Function:
    spec, scope = node.args, m.frame.scope
    last = zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False)
    written = [*last, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    defaults = {parameter.arg: m.evaluate(default) for parameter, default in written if default}
    owner = scope.defines or (m.frame.function.owner if m.frame.function else None)
    return Function(node, scope.parent if scope.defines and scope.parent else scope, defaults, owner)


def decorated(m: Machine, decorators: Sequence[ast.expr], value: object) -> object:
    """A decorator that cannot be followed to its end is taken to leave what it decorates as it is."""
    for node in reversed(decorators):
        head = m.evaluate(node.func if type(node) is ast.Call else node)
        if type(head) is Function and head.node in m.run.slow_decorators:
            continue
        start = m.run.steps
        try:
            decorator = m.evaluate(node) if type(node) is ast.Call else head
            m.frame.node = node
            result = m.call(decorator, (value,))
        except Raised:
            result = None
        if type(head) is Function and m.run.steps - start > DECORATOR_STEPS:
            m.run.slow_decorators.add(head.node)
        if (
            result is not None
            and type(result) is not Opaque
            and (type(value) is not Class or type(result) in (Class, Function))
        ):
            value = result
    return value


@lru_cache(maxsize=4096)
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


def _bound(m: Machine, function: Function, arguments: Sequence[object], keywords: Keywords) -> dict[object, object]:
    """The value of each parameter. One that is missing is unknown: such mistakes are not this checker's concern."""
    spec = function.node.args
    names = new_names()
    rest, others = list(arguments), dict(keywords)
    hidden = ANY_KEYWORD in keywords
    for at, parameter in enumerate(spec.posonlyargs + spec.args):
        name = parameter.arg
        if rest and type(rest[0]) is not Gap:
            names[name] = rest.pop(0)
        elif name in others and at >= len(spec.posonlyargs):
            names[name] = others.pop(name)
        elif rest:
            item = any_of(m, rest)
            names[name] = Opaque() if name in function.defaults or type(item) is not Tensor else item
        else:
            names[name] = function.defaults[name] if name in function.defaults and not hidden else Opaque()
    for parameter in spec.kwonlyargs:
        name = parameter.arg
        names[name] = others.pop(name) if name in others else Opaque() if hidden else function.defaults.get(name)
    if spec.vararg:
        names[spec.vararg.arg] = tuple(rest)
    if spec.kwarg:
        names[spec.kwarg.arg] = keyword_map(others)
    return names


def _too_deep(m: Machine, node: FunctionNode, arguments: Sequence[object], is_stand_in: bool) -> bool:
    frames = m.run.frames
    depth = [frame.function and frame.function.node for frame in frames].count(node)
    # A stand-in that walks down a batch or a config also has something to say of its unknown leaves.
    if depth > (3 if is_stand_in else 0) and any(
        type(value) in (Opaque, Gap) for value in (arguments[:1] if depth < 3 else arguments)
    ):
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
    node, source = function.node, function.scope.source
    if on_yield is None and (_is_generator(node, source) or type(node) is ast.AsyncFunctionDef):
        return lazily(partial(call_function, m, function, arguments, keywords), node)
    if _too_deep(m, node, [*arguments, *keywords.values()], source in m.models):
        forget(m, [*arguments, *keywords.values()])
        return Opaque()
    names = _bound(m, function, arguments, keywords)
    is_users = source not in m.models and source not in m.installed
    sizes = check_arguments(m, function, names) if is_users else None
    frame = Frame(Scope(names, function.scope, source), m.frame.node, is_users, function)
    frame.receiver = arguments[0] if arguments else None
    frame.on_yield, frame.call = on_yield, m.frame.node
    m.run.called.add(node)
    m.reached[node] = source
    m.project.stop_if_stale()
    m.enter(frame)
    try:
        for parameter in node.args.args + node.args.kwonlyargs if m.is_observing and frame.is_users else ():
            observe(m, parameter, names[parameter.arg])
        if isinstance(node, ast.Lambda):
            frame.node = node
            return m.evaluate(node.body)
        m.execute(node.body)
        if sizes is not None and node.returns:
            check_result(m, function, frame.result, sizes)
        return frame.result
    finally:
        m.leave()


def run_generator(m: Machine, call: Managed, on_yield: Callable[[object], None]) -> None:
    function, arguments = call.function, call.arguments
    if type(function) is Bound:
        arguments, function = (function.receiver, *arguments), function.function
    if type(function) is Function:
        call_function(m, function, arguments, call.keywords, on_yield)
