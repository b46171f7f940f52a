"""Loops. The first rounds are followed one by one, and a last one stands for all the others."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from typednn._check.machine import Machine
from typednn._check.python import generators
from typednn._check.python.conditions import test
from typednn._check.search.dependence import MADE_UP
from typednn._check.search.limits import COUNTING_LOOP_STEPS, DEAR_ROUND, MAX_ROUNDS, PLAIN_LOOP
from typednn._check.search.paths import Constraint, Guess
from typednn._check.tensors import unknown_modules
from typednn._check.values.joining import any_of, blur_counters, copied, widen
from typednn._check.values.journal import changes_since
from typednn._check.values.objects import MISSING, Gap, Instance, Items, Map, Opaque, Seq, Tensor, has_gap, now, samples
from typednn._check.values.views import view_of
from typednn._rules.values import TensorValue


def counter(m: Machine, least: object) -> Opaque:
    """An unknown integer that is no smaller than `least`."""
    value = Opaque("int", is_count=True)
    if type(least) is int:
        m.run.path.assume(value, Constraint("<", least, False))
    return value


def loop(
    m: Machine, items: Items, body: Callable[[object], str | None], only_counts: bool = False, source: object = None
) -> str | None:
    """Runs the body for the items. Gives "break" or "return" if that ended it.

    A loop that `only_counts` its rounds, as over epochs, learns nothing from going through them all. The body may
    change the list or iterator that is the `source` of the items.
    """
    run = m.run
    start, built, operations, previous = run.steps, run.modules_built, run.operations, None
    view = view_of(source)
    is_live = type(source) is Seq and source.kind != "set" and not has_gap(items)
    live = (
        source
        if type(source) is Seq and is_live and (not source.pending or (view and source.kind == "iterator"))
        else None
    )
    at = -1
    while (at := at + 1) < len(items):
        item = items[at]
        if live and live.kind == "iterator":
            m.write(vars(live), "items", items[at + 1 :])
        if type(item) is Gap and _is_taken_as_empty(m, item):
            continue
        spent = run.steps - start
        room = COUNTING_LOOP_STEPS if only_counts and not _builds(run.modules_built - built, spent) else run.loop_steps
        cut = 0 < at < len(items) - 1 and spent > room
        is_plain = at > 1 and run.operations == operations and run.modules_built == built
        if is_plain and spent > min(room // 10, COUNTING_LOOP_STEPS):
            # Sums on plain numbers that cannot be followed to their end are as well given up at once.
            cut |= spent * len(items) > min(2 * room, PLAIN_LOOP) * at and at < len(items) - 1 and _is_numeric(item)
        if cut:
            rising = type(item) is int and type(items[-1]) is int and item < items[-1]
            item = Gap((counter(m, item) if rising else any_of(m, items[at:]),))
            if type(items[at]) is Instance:
                unknown_modules.stand_for(m, item.group[0], items[at:])
        this, answers = _now(m), len(run.path.answers)
        m.step()
        ended = _repeat(m, item.group, body, previous) if type(item) is Gap else body(item)
        if ended in ("break", "return"):
            return ended
        if cut:
            if run.modules_built > built and len(run.path.answers) > answers:
                # One round has stood for others that may build other layers.
                for change in changes_since(m, this.written, this.moment):
                    run.mark(change.store, change.key, MADE_UP)
            break
        if live and not has_gap(live.items):
            items = items[: at + 1] + live.items if live.kind == "iterator" else live.items
        if view and at + 1 < len(items) and view.watch.is_written(run.journal[this.written :]):
            if (renewed := view.renewed(m)) is not view:
                items, view = items[: at + 1] + renewed.rest(view, len(items) - at - 1), renewed
        previous = this
    return None


def _is_numeric(item: object) -> bool:
    return all(map(_is_numeric, item)) if type(item) is tuple else type(item) in (int, float)


def _is_taken_as_empty(m: Machine, gap: Gap) -> bool:
    """Whether a test has found a list to be empty that holds only this gap."""
    for length in (gap.length, gap.length.derived.get((1,))):
        if length in m.run.path.constraints and length is not None:
            if not m.run.path.allows(length, Constraint("true", None, True)):
                m.run.rests |= m.run.path.decided.get(length, 0)
                m.run.steering |= m.run.rests
                return True
    return False


def loop_over(m: Machine, iterable: object, body: Callable[[object], str | None]) -> str | None:
    iterable = generators.iterator_of(m, iterable)
    if type(iterable) is Seq and generators.is_pending(iterable):
        return generators.feed(m, iterable, body)
    return loop(m, m.items(iterable), body, source=iterable)


class _Round(NamedTuple):
    """Where the journal, the clock, the steps and the count of modules stood before a round."""

    written: int
    moment: int
    steps: int
    built: int


def _now(m: Machine) -> _Round:
    return _Round(len(m.run.journal), now(), m.run.steps, m.run.modules_built)


def _repeat(m: Machine, group: Items, body: Callable[[object], str | None], previous: _Round | None) -> str | None:
    """Any number of rounds, after the `previous` one if there was one."""
    run, ended = m.run, None
    if previous is None:
        # Widening against the state before the loop would lose what only the first round sets up.
        previous = _now(m)
        for item in group:
            if (ended := body(copied(m, item, {}, modules=False))) in ("break", "return"):
                return ended
        _forget_entries_at(m, samples(group), previous)
        if any(_picks_item(guess, group, previous.moment) for guess in run.kept[-4:]):
            run.rests |= MADE_UP
    if _stands_for_the_rest(m, previous):
        widen(m, previous.written, previous.moment)
        return None
    blur_counters(m, previous.written)
    last, is_summing, run.is_summing = _now(m), run.is_summing, True
    suspects = len(run.suspects)
    try:
        for item in group:
            if (ended := body(item)) in ("break", "return"):
                break
    finally:
        run.is_summing = is_summing
        if len(run.suspects) > suspects:
            _doubt_growing_sizes(m, suspects, previous.written)
    _forget_entries_at(m, samples(group), last)
    widen(m, last.written, last.moment)
    return ended


def _forget_entries_at(m: Machine, keys: Items, since: _Round) -> None:
    """The next round has other items. Nothing has been written into those, or into a dict under them."""
    path, unknowns = m.run.path, [key for key in keys if type(key) is Opaque]
    for store, entry, old in reversed(m.run.journal[since.written :]):
        if type(entry) is not Opaque:
            continue
        if store is path.values and (part := entry.parent) and (whole := part.parent):
            if any(whole is key or whole.derived.get(("item", key)) is part for key in unknowns):
                m.write(store, entry, MISSING if type(old) is Tensor else old)
        elif type(store) is Map and entry in unknowns and entry in store and old is MISSING:
            m.write(store, Opaque(entry.kind, varies=True), store[entry])
            m.write(store, entry, MISSING)


def _doubt_growing_sizes(m: Machine, first: int, since: int) -> None:
    """A test of the count has picked some later round, in which what grows has other sizes than in this one."""
    run, grown, later = m.run, set[object](), dict[tuple[int, object], object]()
    for store, key, old in reversed(run.journal[since:]):
        new = later.get((id(store), key), store.get(key))
        later[id(store), key] = old
        if type(old) is Tensor and type(new) is Tensor:
            # The mismatch has made its operand's shape unknown.
            value = later.get((id(vars(new)), "value"), new.value)
            if type(value) is TensorValue and len(old.value.shape) == len(value.shape):
                grown |= {b for a, b in zip(old.value.shape, value.shape, strict=True) if a != b}
        elif key == "items" and type(old) is tuple and type(new) is tuple and len(new) > len(old):
            grown.add(len(new))
    for at, suspect in enumerate(run.suspects[first:], first):
        is_picked = any(guess.about.is_count for guess in suspect.candidates)
        if (
            is_picked
            and suspect.finding.code == "shape-mismatch"
            and any(map(grown.intersection, suspect.finding.shapes))
        ):
            run.suspects[at] = suspect._replace(is_made_up=True)


def _stands_for_the_rest(m: Machine, previous: _Round) -> bool:
    """A dear round of training is followed twice on a script's first path, and from then on once is enough."""
    run = m.run
    if run.steps - previous.steps < DEAR_ROUND or not (run.is_summing or run.search.is_brief):
        return False
    # A round that builds layers is followed again, with its counters unknown.
    return not _builds(run.modules_built - previous.built, run.steps - previous.steps) and not m.running_modules


def _builds(modules: int, steps: int) -> bool:
    """Whether rounds are there to build layers. One of training may still build a loss."""
    return modules * DEAR_ROUND > steps


def _picks_item(guess: Guess, group: Items, began: int) -> bool:
    """Whether it tested the item of the first round. That the second goes the same way is then made up."""
    unknowns = [item for item in group if type(item) is Opaque and not (item.on_cpu or item.on_gpu)]
    return guess.moment > began and any(guess.subject in (item, *item.derived.values()) for item in unknowns)


def while_loop(m: Machine, node: ast.While) -> str | None:
    run = m.run
    start, previous = run.steps, None

    def one_round(_: object) -> str | None:
        return m.execute(node.body) if test(m, node.test, forced=True) else "break"

    for count in range(MAX_ROUNDS):
        this, guesses = _now(m), (run.last_bit, len(run.path.answers))
        if not test(m, node.test, forced=True):
            return m.execute(node.orelse)
        if ended := _leaving(m.execute(node.body)):
            return None if ended == "break" else ended
        previous = this
        if (run.last_bit, len(run.path.answers)) != guesses or (count and run.steps - start > run.loop_steps // 10):
            break
    return "return" if _repeat(m, (None,), one_round, previous) == "return" else None


def _leaving(ended: str | None) -> str | None:
    return None if ended == "continue" else ended


def comprehend(
    m: Machine,
    clauses: Sequence[ast.comprehension],
    assign: Callable[[ast.expr, object], None],
    emit: Callable[[], None],
    iterable: object,
) -> None:
    """`iterable` is that of the first clause."""
    loop_over(m, iterable, partial(_clause_round, m, clauses, assign, emit))


def _clause_round(
    m: Machine,
    clauses: Sequence[ast.comprehension],
    assign: Callable[[ast.expr, object], None],
    emit: Callable[[], None],
    item: object,
) -> None:
    assign(clauses[0].target, item)
    if all(test(m, condition) for condition in clauses[0].ifs):
        if len(clauses) == 1:
            emit()
        else:
            comprehend(m, clauses[1:], assign, emit, m.evaluate(clauses[1].iter))
