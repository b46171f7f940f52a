"""What each kind of statement does."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Final

from typednn._check.machine import Machine, OutOfSteps, Stopped
from typednn._check.project import imports
from typednn._check.project.nodes import walk
from typednn._check.python import classes, containers, control, generators, operators
from typednn._check.python.assignment import assign, scope_for
from typednn._check.python.conditions import decide
from typednn._check.python.functions import decorated, define
from typednn._check.python.loops import loop, loop_over, while_loop
from typednn._check.report.mismatches import report_discarded
from typednn._check.search import branches, stops
from typednn._check.search.branches import Start
from typednn._check.tensors import asserted
from typednn._check.values.joining import forget
from typednn._check.values.objects import MISSING, Class, External, Map, Opaque, Seq, Tensor, now


def execute(m: Machine, body: Sequence[ast.stmt]) -> str | None:
    frame, run = m.frame, m.run
    journal, rests = run.journal, run.rests
    for node in body:
        steps = run.steps = run.steps + 1
        if steps > run.most_steps:
            raise OutOfSteps(m.place)
        frame.node = frame.statement = node
        written, moment = len(journal), now()
        try:
            ended = _HANDLERS[type(node)](m, node)
        except Stopped as stop:
            branches.avoid(m, Start(node, written, moment, steps, rests), stop)
            ended = execute(m, (node,))
        else:
            if run.last_guess > moment and run.open and run.open[-1].moment > moment:
                branches.settle(m, Start(node, written, moment, steps, rests), ended)
        if ended:
            return ended
        run.rests = rests
    return None


def _expression(m: Machine, node: ast.Expr) -> None:
    if type(value := m.evaluate(node.value)) is Tensor:
        report_discarded(m, node.value, value)


def _assign(m: Machine, node: ast.Assign) -> None:
    value = m.evaluate(node.value)
    for target in node.targets:
        assign(m, target, value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        assign(m, node.target, m.evaluate(node.value))


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    old, other = m.evaluate(node.target), m.evaluate(node.value)
    m.frame.node = node
    new = operators.in_place(m, operators.NAMES[type(node.op)], old, other)
    if new is not old:
        assign(m, node.target, new)


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        assign(m, target, MISSING)


def _fails(body: Sequence[ast.stmt]) -> bool:
    last = body[-1]
    if type(last) is ast.Assert:
        return type(last.test) is ast.Constant and last.test.value is False
    return type(last) is ast.Raise


def _if(m: Machine, node: ast.If) -> str | None:
    body, orelse = node.body, node.orelse
    last = type(body[-1])
    leaves = last is ast.Return or last is ast.Break or last is ast.Continue
    fails = (last is ast.Raise or last is ast.Assert) and _fails(body)
    if fails or (orelse and _fails(orelse)):
        taken = decide(m, node.test, not fails, True)
    else:
        # The rest of the block is likelier to be the point than an early way out of it.
        taken = decide(m, node.test, not leaves or bool(orelse))
    frame = m.frame
    tested = frame.tested
    if frame.is_users:
        m.note_side(node, taken, tested)
    ended = execute(m, body) if taken else execute(m, orelse) if orelse else None
    # A `raise` after `if ...: return` depends on that test. One after any other `if` does not.
    frame.test, frame.tested = (node.test, frame.tested | tested) if leaves else (None, 0)
    return ended


def _assert(m: Machine, node: ast.Assert) -> None:
    frame = m.frame
    before = frame.test, frame.tested
    if not decide(m, node.test, forced=True):
        frame.node = node
        frame.tested |= before[1] if type(node.test) is ast.Constant else 0
        stops.fail(m, m.external("builtins.AssertionError"), "this assert fails")
    elif frame.is_users and isinstance(node.test, ast.Compare | ast.BoolOp):
        asserted.learn_from(m, node.test)
    frame.test, frame.tested = before


@lru_cache(maxsize=256)
def _picked_from(node: ast.For) -> list[ast.expr]:
    """What the body indexes with the loop's variable, as `self.layers` in `self.layers[i](x)`."""
    parts = [part for part in walk(node) if type(part) is ast.Subscript and type(part.slice) is not ast.Slice]
    count = getattr(node.target, "id", None)
    return [part.value for part in parts if any(type(x) is ast.Name and x.id == count for x in walk(part.slice))]


def _picks_by_count(m: Machine, node: ast.For) -> bool:
    """Whether its rounds may work with different things. The rows of a tensor are all alike."""
    names = m.frame.scope.names
    return not all(type(x) is ast.Name and type(names.get(x.id)) is Tensor for x in _picked_from(node))


def _for(m: Machine, node: ast.For) -> str | None:
    def one_round(item: object) -> str | None:
        assign(m, node.target, item)
        return execute(m, node.body)

    iterable = generators.iterator_of(m, m.evaluate(node.iter))
    m.run.steering |= m.run.rests
    if generators.is_pending(iterable):
        ended = loop_over(m, iterable, one_round)
    else:
        items = containers.items_of(m, iterable)
        if m.frame.is_users:
            m.note_side(node, bool(items), 0 if items else m.run.rests)
        only_counts = len(items) > 2 and all(type(item) is int for item in items) and not _picks_by_count(m, node)
        ended = loop(m, items, one_round, only_counts, iterable)
    return execute(m, node.orelse) if ended is None else None if ended == "break" else ended


def _return(m: Machine, node: ast.Return) -> str:
    m.frame.result = node.value and m.evaluate(node.value)
    return "return"


def _raise(m: Machine, node: ast.Raise) -> None:
    # Building the message would be work for nothing.
    raised = node.exc.func if type(node.exc) is ast.Call else node.exc
    error = m.evaluate(raised) if raised else Opaque()
    if m.run.attempts and m.frame.is_users and type(node.exc) is ast.Call:
        # A handler may take these from the error.
        given = [m.evaluate(part) for part in node.exc.args if type(part) in (ast.Name, ast.Call)]
        forget(m, [value for value in given if type(value) in (Seq, Map)])
    m.frame.node = node
    name = error.name.rpartition(".")[2] if isinstance(error, Class | External) else "an error"
    stops.fail(m, error, "the script exits here" if name == "SystemExit" else f"{name} is raised here")


def _function(m: Machine, node: ast.FunctionDef) -> None:
    m.write(scope_for(m, node.name).names, node.name, decorated(m, node.decorator_list, define(m, node)))


def _class(m: Machine, node: ast.ClassDef) -> None:
    m.write(scope_for(m, node.name).names, node.name, decorated(m, node.decorator_list, classes.define(m, node)))


def _declare(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scope = m.frame.scope
    scope.outer = scope.outer or {}
    for name in node.names:
        owner = scope.parent or scope
        while owner.parent and (type(node) is ast.Global or name not in owner.names):
            owner = owner.parent
        scope.outer[name] = owner


_HANDLERS: Final[dict[type, Callable[[Machine, Any], str | None]]] = {
    **dict.fromkeys(ast.stmt.__subclasses__(), lambda m, node: None),
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.Assert: _assert,
    **dict.fromkeys((ast.For, ast.AsyncFor), _for),
    ast.While: while_loop,
    ast.Break: lambda m, node: "break",
    ast.Continue: lambda m, node: "continue",
    ast.Return: _return,
    ast.Raise: _raise,
    **dict.fromkeys((ast.Try, ast.TryStar), control.attempt),
    **dict.fromkeys((ast.With, ast.AsyncWith), lambda m, node: control.within(m, node.items, node.body)),
    ast.Match: control.match,
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _function),
    ast.ClassDef: _class,
    **dict.fromkeys((ast.Global, ast.Nonlocal), _declare),
    ast.Import: imports.import_modules,
    ast.ImportFrom: imports.import_names,
}
