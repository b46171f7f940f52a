"""A module that moves in place moves under its other names too, and with its parts. Their devices become unknown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import Final

from mypy import nodes
from mypy.literals import Key, literal_hash
from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, NameExpr

from typednn._rules.moves import Change
from typednn._rules.values import FLOATING
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow.index import Index, query
from typednn.mypy._flow.syntax import called_name, closure, is_self, items_of, paired_values, root, targets, unprobed
from typednn.mypy._site import Call
from typednn.mypy._types import names
from typednn.mypy._types.transform import moving_parts, nested, on_device, with_dtype

_WEIGHTS: Final = (names.TORCH_MODULE, names.TORCH_PARAMETER)
_COPYING: Final = ("deepcopy", "to_device", "to_dtype", "load_copy")
# These go through the items of what they are given, or are called on.
_LISTING: Final = ("enumerate", "zip", "reversed", "values", "items", "children", "modules")


class _Relation(Enum):
    """What a value is to a name that it is made from."""

    SAME = auto()
    PART = auto()
    HOLDER = auto()


def _references(value: Expression, relation: _Relation = _Relation.SAME) -> Iterator[tuple[Expression, _Relation]]:
    value = root(unprobed(value))
    if isinstance(value, NameExpr | MemberExpr) and not is_self(value):
        yield value, relation
    if isinstance(value, MemberExpr) and relation is not _Relation.HOLDER:
        yield from _references(value.expr, _Relation.PART)
    elif isinstance(value, IndexExpr):
        # It may be any of the items, so it stands for them all.
        yield from _references(value.base, relation)
    elif isinstance(value, CallExpr) and called_name(value) in _LISTING:
        for part in [value.callee.expr] if isinstance(value.callee, MemberExpr) else value.args:
            yield from _references(part, relation)
    elif called_name(value) not in _COPYING:
        for part in value.args if isinstance(value, CallExpr) else items_of(value):
            yield from _references(part, _Relation.HOLDER)


@query
def _sources(index: Index, function: nodes.FuncItem | None) -> list[tuple[Expression, Expression, bool]]:
    """Each target in the function, what it is taken from, and whether it is only one item of that."""
    parts = index.inside(function or index.tree)
    found = [(t, v, False) for s in parts if isinstance(s, nodes.AssignmentStmt) for t, v in paired_values(s).items()]
    found += [(target, s.expr, True) for s in parts if isinstance(s, nodes.ForStmt) for target in targets(s.index)]
    return [source for source in found if index.function(source[0]) is function]


class _Links:
    """Which names of one function may hold which."""

    def __init__(self, call: Call) -> None:
        self.names: dict[Key | None, Expression] = {}
        self.parts: dict[Key | None, set[Key | None]] = defaultdict(set)
        self.holders: dict[Key | None, set[Key | None]] = defaultdict(set)
        for target, value, is_item in _sources(call.index, call.index.function(call.node)):
            for other, relation in _references(value) if _has_weights(call, target) else ():
                # Two models that were built from one config have nothing else in common.
                if _has_weights(call, other):
                    if relation is not _Relation.PART:
                        self._link(target, other)
                    if relation is not _Relation.HOLDER or is_item:
                        self._link(other, target)

    def _link(self, holder: Expression, part: Expression) -> None:
        outer, inner = literal_hash(holder), literal_hash(part)
        if outer is not None and inner is not None:
            self.names.setdefault(outer, holder)
            self.names.setdefault(inner, part)
            self.parts[outer].add(inner)
            self.holders[inner].add(outer)

    def moving_with(self, moved: list[Expression]) -> list[Expression]:
        self.names |= {literal_hash(expr): expr for expr in moved}
        found = closure(closure(map(literal_hash, moved), self.parts.__getitem__), self.holders.__getitem__)
        return [expr for key, expr in self.names.items() if key in found and key is not None]


def _has_weights(call: Call, expr: Expression) -> bool:
    typ = call.current_type(expr) if isinstance(expr, NameExpr | MemberExpr) else None
    return typ is not None and any(names.is_a(part, base) for part in nested(typ) for base in _WEIGHTS)


def forget_others(call: Call, receiver: Expression, change: Change) -> None:
    """After `receiver.to(...)`, forgets the place of all else in the function that shares weights with it."""
    moved = root(receiver)
    is_named = isinstance(moved, NameExpr | MemberExpr)
    start = [moved] if is_named else [expr for expr, _ in _references(moved)]
    for other in _Links(call).moving_with(start):
        typ = call.current_type(other)
        if typ is None or (is_named and literal_hash(other) == literal_hash(moved)):
            continue
        homes = [home for part, home in moving_parts(typ) if any(names.is_a(part, base) for base in _WEIGHTS)]
        new = on_device(typ, names.ANY) if change.moves and any(home != change.device for home in homes) else typ
        new = with_dtype(new, FLOATING) if change.converts and homes else new
        if new is not typ:
            changed_in_place(call, other, new)
