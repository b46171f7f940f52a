"""Tries the other answer to a guess on the spot, and forgets the guess if both answers come to the same.

A *detour* carries out one statement again with one guess turned, and is then undone. A guess is *open* until a
statement around it has ended in the same way for both answers. It is then *merged*, if they also had the same effects,
or else *kept*: the places that differ are marked with it (see `dependence`), and only a later path from the top can
follow its other answer any further.

    if verbose:                     # Guessed true. The detour changes nothing either, so the guess is merged, and
        print(loss)                 # the next test of `verbose` is a new guess.
    y = x.cuda() if fast else x     # The detour leaves `y` on the CPU. The guess is kept, and `y` is marked.
    if cached:                      # The detour returns where the path goes on. The guess stays open, and is tried
        return y                    # again with the statement that called this function.

A finding on a detour counts like any other, so each arm is checked without starting from the top.
"""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import Final, NamedTuple

from typednn._check.machine import Machine, OutOfSteps, Raised, Stopped
from typednn._check.project.nodes import walk
from typednn._check.search.limits import CHEAP_DETOUR, MAX_GUESSES_AT_ONCE, MAX_MERGES
from typednn._check.search.paths import Guess
from typednn._check.values.comparing import Difference, difference
from typednn._check.values.hidden import Hidden
from typednn._check.values.journal import Change, changes_since, redo, undo
from typednn._check.values.objects import MISSING, Items, Names, Seq, Tensor, samples
from typednn._rules.values import CPU

_LOOPS: Final = (ast.For, ast.AsyncFor, ast.While)


class Start(NamedTuple):
    """Where things stood before a statement."""

    node: ast.stmt
    written: int
    moment: int
    steps: int
    rests: int


class _Arm(NamedTuple):
    """What a statement came to. `ended` is also "raise", "stop" if the program fails, and "cut" past the budget."""

    ended: str | None
    result: object
    changes: list[Change]
    has_kept: bool


def settle(m: Machine, start: Start, ended: str | None) -> None:
    """Merges or keeps the open guesses that were made in the statement, or leaves them for one further out."""
    run = m.run
    made = [guess for guess in run.open if guess.moment > start.moment and not guess.is_turning]
    if not made or _yields(m, start.node) or any(_waits(m, guess, start.node) for guess in made):
        return
    if all(guess.nested for guess in made):
        # The parts of a library's module are tried by themselves.
        for guess in made:
            run.open.remove(guess)
            run.kept.append(guess)
            run.steering |= guess.bit
        return
    has_kept = any(not x.forced for x in takewhile(lambda x: x.moment > start.moment, reversed(run.kept)))
    own = _Arm(ended, m.frame.result, changes_since(m, start.written, start.moment), has_kept)
    are_idle = len(made) <= MAX_GUESSES_AT_ONCE and not has_kept
    for guess in made:
        if len(made) > MAX_GUESSES_AT_ONCE:
            _keep_untried(m, guess, own)
            guess.hides_code = True
        else:
            are_idle &= _compare(m, start, guess, own)
    for guess in made:
        if not guess.waits:
            run.open.remove(guess)
            if are_idle and not guess.forced:
                _merge(m, guess)
            else:
                run.kept.append(guess)
                run.felt &= ~guess.bit


def _yields(m: Machine, node: ast.stmt) -> bool:
    """Whether it hands an item to code that is in the middle of a statement of its own."""
    return m.frame.on_yield is not None and any(isinstance(part, ast.Yield | ast.YieldFrom) for part in walk(node))


def _waits(m: Machine, guess: Guess, node: ast.stmt) -> bool:
    """Whether one of its answers leaves this statement too."""
    if guess.waits == "return":
        return any(frame is guess.frame for frame in m.run.frames)
    return guess.waits == "loop" and m.frame is guess.frame and not isinstance(node, _LOOPS)


def _compare(m: Machine, start: Start, guess: Guess, own: _Arm) -> bool:
    """Whether the other answer comes to the same."""
    run, search = m.run, m.run.search
    key = (guess.site, run.merges.get(guess.site, 0), start.node)
    is_first = not guess.waits
    guess.waits, guess.leaves = "", not is_first
    known = search.outcomes.get(key)
    if guess.site in search.other_rounds and is_first:
        _mix_in_other_rounds(m, guess)
    if known is not None and known.waits:
        guess.waits, guess.frame = known.waits, m.frame
        return False
    if known is not None and known.is_idle and known.steps > CHEAP_DETOUR:
        return True
    # The first detour reaches new code. Any other is worth only a little.
    room = search.room if is_first and guess.site not in search.turned else min(search.room, CHEAP_DETOUR)
    room = 2 * CHEAP_DETOUR if known is not None else room
    is_dear = not is_first and run.steps - start.steps > 4 * CHEAP_DETOUR
    if (known is not None and not known.is_idle) or key[1] >= MAX_MERGES or room <= 0 or is_dear or guess.nested:
        _keep_untried(m, guess, own)
        guess.hides_code |= is_first and guess.site not in search.turned
        guess.difference = Difference.NONE if key[1] else known.difference if known else guess.difference
        return False
    search.turned.add(guess.site)
    spent = run.detour_steps
    other = _detour(m, start, guess, room)
    if other.ended == "stop":
        guess.forced = True
        return True
    if other.ended in ("raise", "cut"):
        guess.leaves, guess.hides_code = True, other.ended == "cut" and is_first
        _keep_untried(m, guess, own)
    elif other.ended != own.ended:
        guess.waits, guess.frame = "return" if "return" in (own.ended, other.ended) else "loop", m.frame
        guess.hides_code = own.ended is not None
        if other.ended == "continue":
            for change in other.changes:
                if change.key == "items" and type(change.new) is tuple:
                    _note_other_round(m, start, guess, change, change.new)
    else:
        guess.leaves = guess.hides_code = False
        guess.difference = _mark_differences(m, start, guess, own, other)
    is_idle = guess.difference is Difference.NONE
    search.remember(key, is_idle, guess, run.detour_steps - spent)
    return is_idle


def _detour(m: Machine, start: Start, guess: Guess, room: int) -> _Arm:
    run, frame, path = m.run, m.frame, m.run.path
    saved = (run.steps, run.most_steps, run.open, run.kept, run.merges, run.steering, run.rests, run.last_guess)
    others = (run.watched, run.has_moved, run.modules_built, run.turning, run.faults, path.plan, len(run.stops))
    remembered, run.remembered = run.remembered, {}
    place = (frame.node, frame.result, frame.tested)
    same = {site: each.answer for site, each in path.guesses.items() if start.moment < each.moment < guess.moment}
    path.plan = {**path.plan, **same, guess.site: not guess.answer}
    run.turning = {*run.turning, *same, guess.site}
    run.open, run.kept = [each for each in run.open if each.moment < start.moment], []
    run.merges, run.watched, run.rests = dict(run.merges), None, start.rests
    run.most_steps = min(run.most_steps, run.steps + room)
    undone = undo(m, start.written, start.moment)
    written = len(run.journal)
    try:
        ended = m.execute((start.node,))
    except Raised:
        ended = "raise"
    except Stopped:
        ended = "stop"
    except OutOfSteps:
        ended = "cut"
    has_kept = any(each.moment > start.moment and not each.forced and not each.is_turning for each in run.open)
    has_kept |= any(not each.forced for each in run.kept)
    ended = "stop" if len(run.stops) > others[-1] else ended
    arm = _Arm(ended, frame.result, changes_since(m, written, start.moment), has_kept)
    redo(m, undone, written, start.moment)
    run.search.room -= run.steps - saved[0]
    run.detour_steps += run.steps - saved[0]
    run.steps, run.most_steps, run.open, run.kept, run.merges, run.steering, run.rests, run.last_guess = saved
    run.watched, run.has_moved, run.modules_built, run.turning, run.faults, path.plan, stops = others
    frame.node, frame.result, frame.tested = place
    del run.stops[stops:]
    run.remembered = remembered
    return arm


def _mark_differences(m: Machine, start: Start, guess: Guess, own: _Arm, other: _Arm) -> Difference:
    worst = Difference.NONE
    if own.has_kept or other.has_kept:
        # What the inner guesses change, this one decides too.
        m.run.steering |= guess.bit
        worst = Difference.OTHER
    if own.ended == "return" and (found := difference(own.result, other.result, start.moment)):
        m.run.rests |= guess.bit
        worst = max(worst, found)
    theirs = {(id(change.store), change.key): change for change in other.changes}
    pairs = [(change, change.new, theirs.pop((id(change.store), change.key), None)) for change in own.changes]
    pairs += [(change, change.old, change) for change in theirs.values()]
    for change, mine, their in pairs:
        alternative = their.new if their else change.old
        # A name that only this answer binds cannot be used after the other.
        if alternative is MISSING and type(change.store) is Names:
            continue
        if found := difference(mine, alternative, start.moment):
            m.run.mark(change.store, change.key, guess.bit)
            # As a write that changes nothing, so that no call which read the slot is remembered without this mark.
            m.run.journal.append((change.store, change.key, change.store.get(change.key, MISSING)))
            worst = max(worst, found)
            if found and change.key == "items" and type(mine) is type(alternative) is tuple:
                _note_other_round(m, start, guess, change, alternative)
    return worst


def _note_other_round(m: Machine, start: Start, guess: Guess, change: Change, theirs: Items) -> None:
    """A guess about a round's own data may go both ways in one loop, and then the list gets what both answers add."""
    source = guess.subject
    while source.parent and not (source.varies or source.of_tensor):
        source = source.parent
    added = [x for x in samples(theirs) if type(x) is Tensor and x.born > start.moment and x.value.device]
    if (source.varies or source.of_tensor) and added and _is_in_loop(m, start.node):
        for name, held in m.frame.scope.names.items():
            if type(held) is Seq and vars(held) is change.store:
                m.run.search.other_rounds.setdefault(guess.site, {})[name] = added[-1]
                _mix_in_other_rounds(m, guess)


def _mix_in_other_rounds(m: Machine, guess: Guess) -> None:
    for name, tensor in m.run.search.other_rounds[guess.site].items():
        if type(held := m.frame.scope.names.get(name)) is Seq:
            earlier = m.members(held).get(Hidden.OTHER_ROUND, {})
            m.set_member(held, Hidden.OTHER_ROUND, {**earlier, tensor.value.device == CPU: tensor})


def _is_in_loop(m: Machine, node: ast.stmt) -> bool:
    code = m.frame.function.node if m.frame.function else m.frame.scope.source.tree
    return any(isinstance(x, _LOOPS) and x.lineno <= node.lineno <= (x.end_lineno or 0) for x in walk(code))


def _keep_untried(m: Machine, guess: Guess, own: _Arm) -> None:
    """What the other answer changes is not known, so any later finding may need this one."""
    guess.waits = ""
    m.run.steering |= guess.bit
    m.run.rests |= guess.bit
    for change in own.changes:
        m.run.mark(change.store, change.key, guess.bit)


def _merge(m: Machine, guess: Guess) -> None:
    m.run.merges[guess.site] = m.run.merges.get(guess.site, 0) + 1
    m.run.path.retract(guess)


def avoid(m: Machine, start: Start, stop: Stopped) -> None:
    """After a guess in this statement has led the program to fail, undoes the statement and turns that guess for good.

    Raises `stop` again if no such guess was made here.
    """
    run = m.run
    made = [x for x in run.open if x.moment > start.moment and x.bit & stop.rests and not x.is_turning]
    if not made or made[-1].site in run.path.forced or _yields(m, start.node):
        raise stop
    guess = made[-1]
    same = {site: each.answer for site, each in run.path.guesses.items() if start.moment < each.moment < guess.moment}
    undo(m, start.written, start.moment)
    del run.journal[start.written :]
    run.path.plan = {**run.path.plan, **same, guess.site: not guess.answer}
    run.path.forced.add(guess.site)
    run.open = [each for each in run.open if each.moment < start.moment]
    run.kept = [each for each in run.kept if each.moment < start.moment]
    run.rests, run.remembered = start.rests, {}
