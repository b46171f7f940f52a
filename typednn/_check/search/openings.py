"""Whether the other answer to a kept guess could show anything that its detour has not.

It could if it leaves other tensors or code for operations to meet, or if it *opens* a later test: it has decided that
test, whose other side no path has taken, and one of the sides does work.

    self.norm = nn.LayerNorm(8) if norm else nn.Identity()      # A layer either way, and it moves with the module.
    self.gate = nn.Linear(8, 8) if gated else None              # So is this one, but it opens the test below.
    self.table = nn.Parameter(t) if learned else t              # A tensor that no move takes along.
    ...
    if self.gate is not None: x = x * self.gate(x)
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Final

from typednn._check.libraries import index
from typednn._check.machine import Machine, Run
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.coverage import tensor_methods
from typednn._check.search.limits import CHEAP_PATH
from typednn._check.search.paths import Guess
from typednn._check.values.comparing import Difference
from typednn._rules import table
from typednn._rules.layers import find_layer

# What is loaded is often left on the wrong device.
_RESUMING: Final = 10
_DEFINITION: Final = re.compile(r"(?:def|class) (\w+)|\.(\w+) = ")


def is_promising(m: Machine, run: Run, guess: Guess) -> bool:
    if guess.difference is Difference.PLACEMENT:
        return True
    if guess.bit & run.felt:
        if guess.difference >= (Difference.PART if m.script else Difference.CODE):
            return True
        # Other sizes count only where they are the caller's to choose (see `judging`).
        if guess.difference >= Difference.SHAPE and guess.about.free and (m.script or run.steps < CHEAP_PATH):
            return True
    return opens_code(m, run, guess)


def opens_code(m: Machine, run: Run, guess: Guess) -> bool:
    if guess.hides_code:
        return True
    for (source, test, side), bits in run.openings.items():
        # A library's other files have trials of their own.
        if bits & guess.bit and (m.script or source is m.library) and not m.sides[test][side] and _does_work(m, test):
            return True
    return False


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


@lru_cache(maxsize=1024)
def _is_torchs(name: str) -> bool:
    """Whether an op, a layer or a class of a library that is followed has this name."""
    is_op = name in tensor_methods() or any(f"{home}.{name}" in table.all_ops() for home in ("torch", "F"))
    is_class = any(f"\nclass {name}{end}" in text for text in index.texts().values() for end in "(:")
    return is_op or is_class or find_layer(f"torch.nn.{name}") is not None


@lru_cache(maxsize=256)
def _defined_in(text: str) -> frozenset[str]:
    return frozenset(name for names in _DEFINITION.findall(text) for name in names)
