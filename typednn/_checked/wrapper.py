"""Writes the wrapper of a checked function.

It has the function's own parameters rather than `*args`, and a method's globals, since `torch.fx` reads both.
Its code object is its own, since `torch.compile` keeps its cache there.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import torch

from typednn._checked.plan import Plan
from typednn._torch_private import is_jit_tracing
from typednn._types.matching import PENDING, BrokenHint, settle

_PREFIX = "_checked_"
_FILE = "<typednn.checked>"

# `$` becomes a prefix that no parameter has. While torch traces, checks would only add guards to the graph.
_ARGUMENTS = """\
$on = not ($compiling() or $tracing())
if $on:
    $match = $plan.matchers or $plan.prepare()
    $bound = {start}
    try:
{matches}
        if {pending!r} in $bound:
            $settle($bound)
    except $BrokenHint as $mismatch:
        $plan.refuse($mismatch, ({values}), False)
        $on = False
    {remember}
"""
_RESULT = """\
$result = {call}
if $on:
    try:
        $match[-1]($result, $bound, "the result")
        if {pending!r} in $bound:
            $settle($bound)
    except $BrokenHint as $mismatch:
        $plan.refuse($mismatch, $result, True)
return $result
"""
_GENERATOR = "return (yield from ($plan.stream({call}, $bound) if $on else {call}))\n"
_ASYNC_GENERATOR = """\
$items = {call}
$resume, $message = $items.asend, None
try:
    while True:
        try:
            $item = await $resume($message)
        except StopAsyncIteration:
            return
        if $on:
            $plan.check_result($item, $bound)
        try:
            $resume, $message = $items.asend, (yield $item)
        except GeneratorExit:
            raise
        except BaseException as $error:
            $resume, $message = $items.athrow, $error
finally:
    await $items.aclose()
"""


def is_wrapper(function: Callable[..., Any]) -> bool:
    return function.__code__.co_filename == _FILE


def wrap(plan: Plan) -> Callable[..., Any]:
    function = plan.function
    same_parameters = [*inspect.signature(function, follow_wrapped=False).parameters] == [*plan.signature.parameters]
    passes_them_on = function.__globals__.get("__name__", "").startswith(("torch.", "contextlib"))
    passes_them_on = passes_them_on or hasattr(function, "__beartype_wrapper")
    if same_parameters or passes_them_on or plan.is_stream or inspect.iscoroutinefunction(function):
        return _generated(plan)

    # Another decorator lies between, and it may supply arguments or take some of its own.
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if torch.compiler.is_compiling() else plan.call(args, kwargs)

    return wrapper


def _generated(plan: Plan) -> Callable[..., Any]:
    function = plan.function
    parameters = list(plan.signature.parameters.values())
    names = [parameter.name for parameter in parameters]
    call = f"$function({', '.join(map(_passed, parameters))})"
    if inspect.isasyncgenfunction(function):
        keyword, ending = "async def", _ASYNC_GENERATOR
    elif inspect.iscoroutinefunction(function):
        keyword, ending, call = "async def", _RESULT, f"await {call}"
    else:
        keyword, ending = "def", _GENERATOR if plan.is_stream else _RESULT
    matches = [
        f"""        $match[{index}]({parameter.name}, $bound, '"{parameter.name}"')"""
        for index, parameter in enumerate(parameters)
        if parameter.annotation is not Parameter.empty
    ]
    given = ", ".join(f"{name!r}: {name}" for name in names)
    body = (_ARGUMENTS + ending).format(
        start=f"$plan.bind_self({names[0]})" if plan.is_method else "{}",
        matches="\n".join(matches),
        pending=PENDING,
        values="".join(f"{name}, " for name in names),
        remember=f"$plan.remember({names[0]}, $bound, {{{given}}})" if plan.is_init else "",
        call=call,
    )
    tools = {
        "function": function,
        "plan": plan,
        "settle": settle,
        "BrokenHint": BrokenHint,
        "compiling": torch.compiler.is_compiling,
        "tracing": is_jit_tracing,
    }
    bare = inspect.Signature([Parameter(parameter.name, parameter.kind) for parameter in parameters])
    source = (
        f"def make({', '.join(f'${name}' for name in tools)}):\n"
        f"    {keyword} $wrapper{bare}:\n{textwrap.indent(body, ' ' * 8)}    return $wrapper\n"
    )
    wrapper: Callable[..., Any]
    if "." in function.__qualname__:
        made = _run(source, getattr(inspect.unwrap(function), "__globals__", {}))
        wrapper = made["make"](*tools.values())
    else:
        # beartype refuses a closure that has the name of a top-level function, so these get their tools as globals.
        source = f"{keyword} $wrapper{bare}:\n{textwrap.indent(body, ' ' * 4)}"
        wrapper = _run(source, {_PREFIX + name: tool for name, tool in tools.items()})[f"{_PREFIX}wrapper"]
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__, co_qualname=function.__qualname__)
    optional = [parameter for parameter in parameters if parameter.default is not Parameter.empty]
    wrapper.__defaults__ = tuple(p.default for p in optional if p.kind is not Parameter.KEYWORD_ONLY) or None
    wrapper.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is Parameter.KEYWORD_ONLY} or None
    return functools.wraps(function)(wrapper)


def _run(source: str, scope: dict[str, Any]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    exec(compile(source.replace("$", _PREFIX), _FILE, "exec", dont_inherit=True), scope, made)
    return made


def _passed(parameter: Parameter) -> str:
    if parameter.kind is Parameter.KEYWORD_ONLY:
        return f"{parameter.name}={parameter.name}"
    stars = "*" * (parameter.kind is Parameter.VAR_POSITIONAL) + "**" * (parameter.kind is Parameter.VAR_KEYWORD)
    return stars + parameter.name
