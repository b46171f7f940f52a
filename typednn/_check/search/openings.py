"""Whether the other answer to a kept guess could show anything that its detour has not.

It could if it leaves other tensors or code for operations to meet, or if it *opens* a later test: it has decided that
test, whose other side no path has taken, and one of the sides does work.

    self.norm = nn.LayerNorm(8) if norm else nn.Identity()      # A layer either way, and it moves with the module.
    self.gate = nn.Linear(8, 8) if gated else None              # So is this one, but it opens the test below.
    self.table = nn.Parameter(t) if learned else t              # A tensor that no move takes along.
    ...
    if self.gate is not None: x = x * self.gate(x)

A file whose trials have used up their spare steps with no suspect is *thrifty*. There a side counts only if it holds
unchecked work.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain
from typing import Final

from typednn._check.libraries import index
from typednn._check.machine import Machine, Run
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.coverage import tensor_methods
from typednn._check.report.findings import DEVICES, NO_OP, REACHED, SHAPES
from typednn._check.search.limits import CHEAP_PATH
from typednn._check.search.paths import Guess
from typednn._check.values.comparing import Difference
from typednn._check.values.objects import Place
from typednn._rules import table
from typednn._rules.layers import find_layer
from typednn._rules.patterns import pattern

# What is loaded is often left on the wrong device.
_RESUMING: Final = 10
_DEFINITION: Final = pattern(r"(?:def|class) (\w+)|\.(\w+) = ")


def is_thrifty(m: Machine) -> bool:
    return m.library is not None and m.spent > m.spare_steps and not m.has_suspect


def is_promising(m: Machine, run: Run, guess: Guess) -> bool:
    if guess.subject.is_lost and guess.difference is not Difference.PART:
        # No finding may have it for a cause (see `doubts`), so only other code could show one.
        return opens_code(m, run, guess)
    if guess.difference is Difference.PLACEMENT:
        return True
    if guess.bit & run.felt:
        if guess.difference >= (Difference.PART if m.script else Difference.CODE):
            return True
        # Other sizes count only where they are the caller's to choose (see `judging`).
        is_cheap = run.steps < CHEAP_PATH and not run.search.is_thrifty
        if guess.difference >= Difference.SHAPE and guess.about.free and (m.script or is_cheap):
            return True
    return opens_code(m, run, guess)


def opens_code(m: Machine, run: Run, guess: Guess) -> bool:
    if guess.hides_code:
        return True
    for (source, test, side), bits in run.openings.items():
        # A library's other files have trials of their own.
        if bits & guess.bit and (m.script or source is m.library) and not m.sides[test][side]:
            if run.search.is_thrifty:
                is_worth_it = _holds_unchecked(m, test, side)
            elif m.script and not guess.about.free:
                is_worth_it = _holds_operations(m, test, side)
            else:
                is_worth_it = _does_work(m, test)
            if is_worth_it:
                return True
    return False


def is_checked(m: Machine, function: Place) -> bool:
    """Whether other trials have been through the function, and knew its devices and shapes."""
    if function.node not in m.reached:
        return False
    bits = [m.ops.get(Place(function.source, node), 0) for node in m.written.intersection(walk(function.node))]
    # Those that were not reached are left to `hides_work`.
    return all(x & DEVICES and x & SHAPES for x in bits if x & REACHED) and (any(bits) or not bits)


def hides_work(m: Machine, code: Iterable[ast.AST]) -> bool:
    """Whether a test in these parts of a library's file has a side with unchecked work that no path has taken."""
    tests = m.sides.keys() & chain.from_iterable(map(walk, code))
    return any(_holds_unchecked(m, test, side) for test in tests for side in (False, True) if not m.sides[test][side])


def _holds_unchecked(m: Machine, test: ast.If | ast.IfExp | ast.For, side: bool) -> bool:
    assert m.library is not None
    if not side and type(test) is ast.If and isinstance(test.body[-1], ast.Return | ast.Continue):
        return True  # What follows is the other arm.
    arm = test.body if side else test.orelse
    for node in chain.from_iterable(map(walk, arm if isinstance(arm, list) else [arm])):
        if isinstance(node, ast.expr | ast.stmt) and node in m.written:
            if not m.ops.get(Place(m.library, node), 0) & (DEVICES | NO_OP):
                return True
        # It may keep a plain tensor, which no move takes along.
        if type(node) is ast.Assign and type(node.targets[0]) is ast.Attribute and type(node.value) is ast.Name:
            return True
        # It may be the call of a part, which does not look like an operation.
        if type(node) is ast.Call and type(callee := node.func) is ast.Attribute and type(callee.value) is ast.Name:
            if callee.attr in _defined_in(m.library.text):
                return True
    return False


def _holds_operations(m: Machine, test: ast.If | ast.IfExp | ast.For, side: bool) -> bool:
    if not side and type(test) is ast.If and isinstance(test.body[-1], ast.Return | ast.Continue | ast.Break):
        return True  # What follows is the other arm.
    arm, sources = test.body if side else test.orelse, users_sources(m)
    return any(worth_of(node, sources) for part in (arm if isinstance(arm, list) else [arm]) for node in walk(part))


def _does_work(m: Machine, test: ast.If | ast.IfExp | ast.For) -> bool:
    if isinstance(test, ast.IfExp):
        return True
    nodes = [node for part in test.body + test.orelse for node in walk(part)]
    if any(isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Continue | ast.Yield) for node in nodes):
        return True
    sources = users_sources(m)
    return any(worth_of(node, sources) for node in nodes)


def users_sources(m: Machine) -> list[Source]:
    return [source for source in (m.script, *m.modules) if source and source not in m.models]


def worth_of(node: ast.AST, sources: Collection[Source]) -> int:
    """A call counts if it may do tensor work."""
    if type(node) is not ast.Call:
        return 0
    match node.func:
        case ast.Name(name):
            return not hasattr(builtins, name)
        case ast.Attribute(attr="load_state_dict"):
            return _RESUMING
        case ast.Attribute(attr=method):
            return _is_torchs(method) or any(method in _defined_in(source.text) for source in sources)
    return 0


def _is_torchs(name: str) -> bool:
    """Whether an op, a layer or a class of a library that is followed has this name."""
    is_op = name in tensor_methods() or any(f"{home}.{name}" in table.all_ops() for home in ("torch", "F"))
    return is_op or name in index.class_names() or find_layer(f"torch.nn.{name}") is not None


@lru_cache(maxsize=256)
def _defined_in(text: str) -> frozenset[str]:
    return frozenset(name for names in _DEFINITION.findall(text) for name in names)
