"""What happens where the program fails: at a `raise`, a failed `assert`, an exit, or a mismatch.

    It is caught and dealt with         It is raised, as in Python. A mismatch is then no finding.
    A guess has led there               The guess cannot hold. `Stopped` is raised, and the guess is turned.
    It happens whatever was guessed     It is noted, what its test read becomes unknown, and the path goes on.

A handler that only logs, exits or raises again does not deal with an error.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Final

from typednn._check.machine import Frame, Machine, Raised, Stop, Stopped
from typednn._check.project.nodes import walk
from typednn._check.python.instances import is_subclass
from typednn._check.search.dependence import MADE_UP
from typednn._check.values.journal import undo
from typednn._check.values.objects import (
    CONSTANTS,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Opaque,
    Tensor,
    now,
)

_BROAD: Final = ("builtins.Exception", "builtins.BaseException")
# How these methods tell a loop that there are no more items.
_ENDS: Final = {"__next__": External("builtins.StopIteration"), "__getitem__": External("builtins.IndexError")}


def fail(m: Machine, error: object, reason: str) -> None:
    """The program raises `error`. If this returns, the path goes on past it."""
    run = m.run
    if not run.search.goes_on or _is_caught(m, error):
        raise Raised(error)
    # A function that does nothing but fail is a `raise` of its caller's.
    frame = next((frame for frame in reversed(run.frames) if frame.is_users and not _only_fails(frame)), m.frame)
    place = m.place
    if frame.tested and frame.tested & run.live:
        if place.node not in run.search.passed:
            raise Stopped(place, frame.tested)
        # A test of what was only guessed says nothing of the program.
        reason = "" if frame.has_guessed else f"{reason} on each path that was tried"
    if m.frame.function and _ENDS.get(getattr(m.frame.function.node, "name", "")) == error:
        reason = ""
    run.stops.append(Stop(place, reason, run.steps + len(run.frames), is_exit=error == External("builtins.SystemExit")))
    m.frame.result = Opaque(harmless=True)
    if frame.test is not None and frame is m.frame:
        _forget_tested(m, frame.test)
    elif frame.test is not None:
        m.enter(frame)
        try:
            _forget_tested(m, frame.test)
        finally:
            m.leave()


def use_none(m: Machine) -> None:
    """The program takes None for an object. A guess that has made an unknown None then cannot hold."""
    run, path = m.run, m.run.path
    if run.search.goes_on and not run.attempts and m.frame.is_users and m.frame.node not in run.search.passed:
        felt = [guess for guess in path.guesses.values() if guess.bit & run.rests and not guess.forced]
        if blamed := sum(guess.bit for guess in felt if path.values.get(guess.subject, guess) is None):
            raise Stopped(m.place, blamed)


def _only_fails(frame: Frame) -> bool:
    if frame.function is None or type(frame.statement) is not ast.Raise or frame.function.owner:
        return False
    body = frame.function.node.body
    return isinstance(body, list) and body[-1] is frame.statement and all(type(x) is ast.Expr for x in body[:-1])


def _forget_tested(m: Machine, test: ast.expr) -> None:
    """The code that follows was written for other values than those which failed its test."""
    for node in walk(test):
        match node:
            case ast.Name(name) if _is_plain(value := m.frame.scope.names.get(name, m)):
                m.write(m.frame.scope.names, name, Opaque(harmless=True))
                if type(value) is Tensor:
                    _doubt_arguments(m)
            case ast.Attribute(ast.Name() | ast.Attribute(ast.Name()) as path, name):
                if type(owner := m.evaluate(path)) is Instance and _is_plain(owner.attributes.get(name, m)):
                    m.write(owner.attributes, name, Opaque(harmless=True))


def _doubt_arguments(m: Machine) -> None:
    """The sizes of a function's other tensors go with those of the one that it has refused."""
    names = m.frame.scope.names
    for parameter in m.frame.function.node.args.args if m.frame.function else ():
        if type(names.get(parameter.arg)) is Tensor:
            m.run.mark(names, parameter.arg, MADE_UP)


def _is_plain(value: object) -> bool:
    return type(value) in CONSTANTS or type(value) is Tensor or type(value) is tuple


def _is_caught(m: Machine, error: object) -> bool:
    if m.run.is_asking:
        return True
    for attempt, frame in m.run.attempts:
        for handler in attempt.handlers:
            kinds = m.evaluate_in(frame.scope, handler.type) if handler.type else External(_BROAD[1])
            is_broad = any(kind in map(External, _BROAD) for kind in (kinds if type(kinds) is tuple else (kinds,)))
            if is_subclass(m, error, kinds) is not False and not (is_broad and _only_logs(m, frame, handler)):
                return True
    return _is_swallowed(m, error)


def is_expected(m: Machine) -> bool:
    """Whether the program is ready for an error of torch here, as when it tries one layout and then another."""
    error, place = m.external("builtins.RuntimeError"), m.place
    for attempt, frame in reversed(m.run.attempts):
        for handler in attempt.handlers:
            kinds = m.evaluate_in(frame.scope, handler.type) if handler.type else None
            is_named = error in (kinds if type(kinds) is tuple else (kinds,))
            # A handler of every error is meant for this one only if little else can fail, or it does that work again.
            is_alone = len(attempt.body) == 1 and frame.scope.source is place.source and frame.node is place.node
            is_meant = is_alone or _tries_again(attempt, handler)
            if is_named or (is_meant and (kinds is None or is_subclass(m, error, kinds) is True)):
                if any(type(node) is ast.Raise for node in walk(handler)):
                    return _is_swallowed(m, error)
                if _ends_program(m, frame, handler.body[-1]):
                    return False
                # An operation whose result is dropped is there only to show its error.
                is_shown = is_alone and type(only := attempt.body[0]) is ast.Expr and only.value is place.node
                return is_shown or not _only_logs(m, frame, handler)
    return _is_swallowed(m, error)


def _tries_again(attempt: ast.Try | ast.TryStar, handler: ast.ExceptHandler) -> bool:
    """Whether it has a call in place of the one that was tried: of the same thing, or for the same name."""

    def marks(node: ast.stmt) -> set[str]:
        if not isinstance(node, ast.Assign | ast.Expr | ast.Return) or type(node.value) is not ast.Call:
            return set()
        return {ast.unparse(part) for part in (node.value.func, *getattr(node, "targets", ()))}

    return len(attempt.body) == 1 and any(marks(attempt.body[0]) & marks(node) for node in _flattened(handler.body))


def _only_logs(m: Machine, frame: Frame, handler: ast.ExceptHandler) -> bool:
    """Whether it reports the error or ends the program, and does not do the work in another way."""
    if _ends_program(m, frame, handler.body[-1]):
        return True
    parts = list(_flattened(handler.body))
    calls = [node.value for node in parts if type(node) is ast.Expr and type(node.value) is ast.Call]
    if not calls or not all(type(node) is ast.Expr or _does_no_work(node) for node in parts):
        return False
    for call in calls:
        callee = m.evaluate_in(frame.scope, call.func) if _is_dotted(call.func) else None
        callee = callee.function if type(callee) is Bound else callee
        if isinstance(callee, Function) and callee.scope.source not in m.models and not _has_message(call, handler):
            return False
        if type(callee) is Class or type(callee) is Instance:
            return False
    return True


def _ends_program(m: Machine, frame: Frame, node: ast.stmt) -> bool:
    if type(node) is ast.Expr and type(node.value) is ast.Call and _is_dotted(node.value.func):
        callee = m.evaluate_in(frame.scope, node.value.func)
        return any(callee is m.external(name) for name in ("sys.exit", "builtins.exit", "builtins.quit"))
    return type(node) is ast.Raise


def _flattened(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield from _flattened(node.body + node.orelse) if type(node) is ast.If else (node,)


def _does_no_work(node: ast.stmt) -> bool:
    match node:
        case ast.Return(None | ast.Constant()) | ast.Assign(_, ast.JoinedStr()) | ast.AugAssign(value=ast.Constant()):
            return True
    return isinstance(node, ast.Raise | ast.Continue | ast.Break | ast.Pass | ast.Import)


def _is_dotted(node: ast.expr) -> bool:
    return type(node) is ast.Name or (type(node) is ast.Attribute and _is_dotted(node.value))


def _has_message(call: ast.Call, handler: ast.ExceptHandler) -> bool:
    """The user's own logger is given a text, or the error."""
    for node in (part for argument in call.args for part in walk(argument)):
        if type(node) is ast.Name and node.id == handler.name:
            return True
    first = call.args[0] if call.args else None
    return type(first) is ast.JoinedStr or (type(first) is ast.Constant and type(first.value) is str)


def _is_swallowed(m: Machine, error: object) -> bool:
    """Whether a `with` block that is running would end the error: each manager is asked, and the answer undone."""
    managers, m.run.managers = m.run.managers, []
    try:
        for manager in managers:
            if type(manager) is not Instance:
                return True
            if type(leave := manager.cls.find("__exit__")) is Function and _returns_something(leave.node):
                written, moment = len(m.run.journal), now()
                answer = m.call(leave, (manager, error, Opaque(), Opaque()))
                undo(m, written, moment)
                del m.run.journal[written:]
                if answer is True:
                    return True
        return False
    finally:
        m.run.managers = managers


@lru_cache(maxsize=64)
def _returns_something(function: ast.AST) -> bool:
    return any(type(node) is ast.Return and node.value for node in walk(function))
