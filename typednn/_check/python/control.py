"""`try`, `with` and `match`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from typednn._check.machine import Machine, Raised
from typednn._check.python import containers, generators
from typednn._check.python.assignment import assign
from typednn._check.python.classes import library_bases
from typednn._check.python.conditions import equal, identical, test, truth
from typednn._check.python.functions import run_generator
from typednn._check.python.instances import is_instance, is_subclass
from typednn._check.tensors import ops
from typednn._check.values.joining import length_of
from typednn._check.values.objects import (
    MISSING,
    Class,
    External,
    Instance,
    Managed,
    Map,
    Native,
    Opaque,
    Seq,
    Tensor,
    kind_of,
)

_EXPECTING: Final = (External("pytest.raises"), External("pytest.RaisesGroup"), External("numpy.testing.assert_raises"))


def attempt(m: Machine, node: ast.Try | ast.TryStar) -> str | None:
    try:
        ended = _handled(m, node)
    except Raised:
        if ended := m.execute(node.finalbody):
            return ended
        raise
    return m.execute(node.finalbody) or ended


def _handled(m: Machine, node: ast.Try | ast.TryStar) -> str | None:
    m.run.attempts.append((node, m.frame))
    opened = len(m.run.open)
    try:
        try:
            ended = m.execute(node.body)
        finally:
            m.run.attempts.pop()
    except Raised as raised:
        for handler in node.handlers:
            if handler.type is None or is_subclass(m, raised.value, m.evaluate(handler.type)) is not False:
                if handler.name:
                    m.write(m.frame.scope.names, handler.name, Opaque(harmless=True))
                # What the handler raises comes of the guess that something has failed.
                m.frame.test, m.frame.tested = None, sum(guess.bit for guess in m.run.open[opened:])
                return m.execute(handler.body)
        raise
    return ended or m.execute(node.orelse)


def within(m: Machine, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> str | None:
    if not items:
        return m.execute(body)
    frame, manager = m.frame, m.evaluate(items[0].context_expr)
    outcomes: list[str | None] = []

    def inside(value: object) -> None:
        if target := items[0].optional_vars:
            assign(m, target, Opaque() if value is MISSING else value)
        outcomes.append(within(m, items[1:], body))

    if type(manager) is Managed:
        depth = len(m.run.frames)

        def on_yield(value: object) -> None:
            """Runs the body in the middle of the generator, with the generator's frames set aside."""
            suspended, m.run.frames[depth:], m.frame = m.run.frames[depth:], [], frame
            try:
                if not outcomes:
                    inside(value)
            finally:
                m.run.frames += suspended
                m.frame = suspended[-1]

        run_generator(m, manager, on_yield)
        if not outcomes:
            inside(Opaque())
    elif (
        type(manager) is Instance
        and manager.cls.find("__enter__") is MISSING
        and manager.cls.find("__aenter__") is not MISSING
    ):
        inside(generators.awaited(m, m.call_method(manager, "__aenter__")))
        generators.awaited(m, m.call_method(manager, "__aexit__", None, None, None))
    elif type(manager) is Instance and manager.cls.find("__enter__") is not MISSING:
        entered = m.call_method(manager, "__enter__")
        try:
            with _managing(m, manager):
                inside(entered)
        except Raised as raised:
            if m.call_method(manager, "__exit__", raised.value, Opaque(), Opaque()) is True:
                return None
            raise
        m.call_method(manager, "__exit__", None, None, None)
    elif _expects_error(m, items[0].context_expr):
        try:
            with _managing(m, manager):
                inside(Opaque(harmless=True))
        except Raised:
            return None
    else:
        before = m.run.default_device, m.run.autocast
        if kind_of(manager) == "device":
            m.run.default_device = ops.device_named(m, manager)
        elif type(manager) is Instance and any(name.startswith("torch.") for name in library_bases(manager.cls)):
            # One of torch's modes, which may change what any op gives.
            m.run.default_device, m.run.autocast = None, ops.MAYBE_AUTOCAST
        elif type(manager) is Opaque and not manager.harmless:
            m.run.autocast = ops.MAYBE_AUTOCAST
        try:
            inside(manager if type(manager) is Opaque else Opaque())
        finally:
            m.run.default_device, m.run.autocast = before
    return outcomes[0]


@contextmanager
def _managing(m: Machine, manager: object) -> Iterator[None]:
    before, m.run.managers = m.run.managers, [*m.run.managers, manager]
    try:
        yield
    finally:
        m.run.managers = before


def _expects_error(m: Machine, node: ast.expr) -> bool:
    """Whether it is `pytest.raises(...)`, or one of the like methods of a `unittest.TestCase`."""
    match node:
        case ast.Call(ast.Attribute(attr="assertRaises" | "assertRaisesRegex")):
            return True
        case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as function):
            return m.evaluate(function) in _EXPECTING
    return False


def match(m: Machine, node: ast.Match) -> str | None:
    subject = m.evaluate(node.subject)
    for case in node.cases:
        if _matches(m, case.pattern, subject) and (case.guard is None or test(m, case.guard)):
            return m.execute(case.body)
    return None


def _matches(m: Machine, pattern: ast.pattern, subject: object) -> bool:
    parts: list[tuple[ast.pattern, object]] = []
    fits: object = True
    match pattern:
        case ast.MatchValue(value):
            fits = Opaque() if type(subject) is Tensor else equal(m, subject, m.evaluate(value))
        case ast.MatchSingleton(constant):
            fits = identical(m, subject, constant)
        case ast.MatchOr(options):
            return any(_matches(m, option, subject) for option in options)
        case ast.MatchAs(inner, name):
            parts = [(inner, subject)] if inner else []
            m.write(m.frame.scope.names, name, subject)
        case ast.MatchStar(name):
            m.write(m.frame.scope.names, name, subject)
        case ast.MatchSequence(patterns):
            if not isinstance(subject, tuple | Seq | Opaque):
                return False
            star = next((at for at, part in enumerate(patterns) if type(part) is ast.MatchStar), None)
            if star is not None and type(length := length_of(items := m.items(subject))) is int:
                end = length - (len(patterns) - star - 1)
                fits = star <= end
                parts = list(zip(patterns, (*items[:star], Seq(items[star:end]), *items[end:]), strict=False))
            elif star is not None:
                fits, parts = Opaque(), [(part, Opaque()) for part in patterns]
            else:
                fits = equal(m, length_of(m.items(subject)), len(patterns))
                parts = [(part, containers.get_item(m, subject, at)) for at, part in enumerate(patterns) if fits]
        case ast.MatchMapping(keys, patterns, None) if type(subject) is Map and not subject.is_open:
            values = [subject.get(containers.as_key(m.evaluate(key)), MISSING) for key in keys]
            fits, parts = MISSING not in values, list(zip(patterns, values, strict=True))
        case ast.MatchMapping(_, patterns):
            fits, parts = isinstance(subject, Map | Opaque) and Opaque(), [(part, Opaque()) for part in patterns]
        case ast.MatchClass(cls, patterns, names, named):
            fits = is_instance(m, subject, kind := m.evaluate(cls))
            if type(kind) is Class and kind.fields and kind.find("__match_args__") is MISSING:
                names, named = [*list(kind.fields)[: len(patterns)], *names], [*patterns[: len(kind.fields)], *named]
            else:
                # A built-in class, as in `int(size)`, matches the subject itself.
                parts = [(part, subject if type(kind) is Native else Opaque()) for part in patterns]
            parts += [(part, m.attribute(subject, name)) for name, part in zip(names, named, strict=True) if fits]
    return truth(m, fits, pattern) and all(_matches(m, part, value) for part, value in parts)
