"""Listens to every optimizer's steps, once something has been copied, to stop those that a move has made pointless."""

import weakref
from collections.abc import Iterable, Mapping
from functools import cache, wraps
from itertools import count
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from typednn._moves.lineage import Copy, Holder, note_copy, weights_of
from typednn._moves.stale_optimizer import Watch
from typednn._moves.stranded_scheduler import Predecessor


class _History:
    """What concerns one optimizer. For most that is nothing, however many copies there are."""

    def __init__(self, optimizer: Optimizer) -> None:
        key, forget = id(optimizer), _histories.pop
        self._lasts_with = weakref.ref(optimizer, lambda _: forget(key, None))
        self.steps = self.groups = self.newest_copy = 0
        self.watches: weakref.WeakKeyDictionary[Copy, Watch] = weakref.WeakKeyDictionary()
        self.predecessors: list[Predecessor] = []
        self.is_concerned = False
        # A watch that answers for all, while they have one witness and none was idle.
        self._leader: weakref.ref[Watch] | None = None

    def idle_copies(self) -> list[weakref.ref[Copy]]:
        """The copies for which the step that is about to be taken has no new gradients."""
        if self._leader is not None and (leader := self._leader()) is not None and leader.witness_has_new_gradient():
            return []
        watches = dict(self.watches)
        idle = [weakref.ref(copy) for copy, watch in watches.items() if watch.begins_idle()]
        leaders = {id(watch.witness): watch for watch in watches.values()}
        self._leader = weakref.ref(leaders.popitem()[1]) if len(leaders) == 1 and not idle else None
        self.is_concerned = bool(watches or self.predecessors)
        return idle

    def catch_up(self, optimizer: Optimizer) -> None:
        """Looks at each copy once, and again if the optimizer gains weights."""
        seen = self.newest_copy if self.groups == len(optimizer.param_groups) else 0
        self.groups, self.newest_copy = len(optimizer.param_groups), _newest_copy
        weights = {id(weight): weight for weight in weights_of(optimizer)}
        for number, ref in reversed(_copies.copy().items()):
            if number <= seen:
                break
            if (copy := ref()) is None:
                continue
            copy.claimed.update(key for twin in copy.twins if (key := id(twin.weight())) in weights)
            pairs = [(weights[twin.origin.key], twin) for twin in copy.twins if twin.origin.key in weights]
            if pairs := [(weight, twin) for weight, twin in pairs if twin.origin.is_(weight)]:
                self.watches[copy] = Watch(pairs)
                self.is_concerned, self._leader = True, None


_histories: dict[int, _History] = {}
_copies: dict[int, weakref.ref[Copy]] = {}
# By the id of each optimizer whose step is under way and began idle.
_idle: dict[int, list[weakref.ref[Copy]]] = {}
_numbers = count(1)
_newest_copy = 0


def watch_copy(name: str, holders: Iterable[Holder], copies: Mapping[int, Any]) -> None:
    """Watches the optimizers of these modules or loose weights, for as long as their copies live."""
    global _newest_copy
    copy = note_copy(name, holders, copies)
    if copy.twins:
        _listen()
        number, forget = next(_numbers), _copies.pop
        _copies[number] = weakref.ref(copy, lambda _: forget(number, None))
        _newest_copy = number


def watch_move(source: Optimizer, moved: Optimizer) -> None:
    """Watches for a scheduler that stayed with `source`, or with any optimizer that it was moved from."""
    _listen()
    sources = [source, *(predecessor.source() for predecessor in _history(source).predecessors)]
    history = _history(moved)
    history.predecessors = [Predecessor(optimizer) for optimizer in sources if optimizer is not None]
    history.is_concerned = True


def _history(optimizer: Optimizer) -> _History:
    if id(optimizer) not in _histories:
        _histories[id(optimizer)] = _History(optimizer)
    return _histories[id(optimizer)]


@cache
def _listen() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    # A GradScaler stops short of a step without gradients, with an error that names no cause. It has no hooks.
    scaler: Any = torch.amp.GradScaler
    unscale = scaler.unscale_

    @wraps(unscale)
    def unscale_and_check(self: torch.amp.GradScaler, optimizer: Optimizer) -> None:
        unscale(self, optimizer)
        if self.is_enabled() and not is_compiling() and _has_no_gradients(optimizer):
            _check_whole_step(optimizer)

    scaler.unscale_ = unscale_and_check


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if is_compiling():
        # Only a step that has nothing to do leaves the graph to be checked.
        if len(args) == 1 and not kwargs and _has_no_gradients(optimizer):
            torch.compiler.disable(_check_whole_step)(optimizer)  # type: ignore[no-untyped-call]
        return
    history = _histories.get(id(optimizer)) or _history(optimizer)
    history.steps += 1
    if history.newest_copy != _newest_copy or history.groups != len(optimizer.param_groups):
        history.catch_up(optimizer)
    if history.is_concerned:
        for predecessor in history.predecessors:
            if (source := predecessor.source()) is not None:
                predecessor.check(source, _history(source).steps)
        _idle.pop(id(optimizer), None)  # Left by a step that raised.
        if idle := history.idle_copies():
            _idle[id(optimizer)] = idle


def _after_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if _idle and not is_compiling():
        for ref in _idle.pop(id(optimizer), ()):
            if (copy := ref()) is not None and (watch := _history(optimizer).watches.get(copy)) is not None:
                watch.check(optimizer, copy)


def _check_whole_step(optimizer: Optimizer) -> None:
    _before_step(optimizer, (), {})
    _after_step(optimizer, (), {})


def _has_no_gradients(optimizer: Optimizer) -> bool:
    for group in optimizer.param_groups:
        for weight in group["params"]:
            if weight.grad is not None:
                return False
    return True
