"""A module that moves in place moves under its other names too, and with its parts. Their devices become unknown."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Final

from mypy import nodes
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, NameExpr

from typednn._rules.moves import Change
from typednn._rules.values import FLOATING
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._site import Site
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
    value = syntax.root(syntax.unprobed(value))
    if isinstance(value, NameExpr | MemberExpr) and not syntax.is_self(value):
        yield value, relation
    if isinstance(value, MemberExpr) and relation is not _Relation.HOLDER:
        yield from _references(value.expr, _Relation.PART)
    elif isinstance(value, IndexExpr):
        # It may be any of the items, so it stands for them all.
        yield from _references(value.base, relation)
    elif isinstance(value, CallExpr) and syntax.called_name(value) in _LISTING:
        for part in [value.callee.expr] if isinstance(value.callee, MemberExpr) else value.args:
            yield from _references(part, relation)
    elif syntax.called_name(value) not in _COPYING:
        for part in value.args if isinstance(value, CallExpr) else syntax.items_of(value):
            yield from _references(part, _Relation.HOLDER)


def _links(site: Site) -> Iterator[tuple[Expression, Expression]]:
    """Each name of the function that may hold another, with that other."""
    index, function = site.index, site.index.function(site.node)
    for part in index.inside(function or index.tree):
        given = syntax.paired_values(part) if isinstance(part, nodes.AssignmentStmt) else {}
        if isinstance(part, nodes.ForStmt):
            given = dict.fromkeys(syntax.bound_by(part), part.expr)
        for target in (target for target in given if index.function(target) is function and _has_weights(site, target)):
            # Two models that were built from one config have nothing else in common.
            for other, relation in (found for found in _references(given[target]) if _has_weights(site, found[0])):
                if relation is not _Relation.PART:
                    yield target, other
                if relation is not _Relation.HOLDER or isinstance(part, nodes.ForStmt):
                    yield other, target


def _moving_with(site: Site, moved: list[Expression]) -> list[Expression]:
    """The parts of what moves, and then all that holds any of those."""
    links = list(_links(site))
    keys = [(literal_hash(holder), literal_hash(part)) for holder, part in links]
    parts = syntax.closure(map(literal_hash, moved), lambda key: (part for holder, part in keys if holder == key))
    found = syntax.closure(parts, lambda key: (holder for holder, part in keys if part == key))
    named = {literal_hash(expr): expr for expr in [*(expr for link in links for expr in link), *moved]}
    return [expr for key, expr in named.items() if key in found and key is not None]


def _has_weights(site: Site, expr: Expression) -> bool:
    typ = site.current_type(expr) if isinstance(expr, NameExpr | MemberExpr) and literal_hash(expr) else None
    return typ is not None and any(names.is_a(part, base) for part in nested(typ) for base in _WEIGHTS)


def forget_others(site: Site, receiver: Expression, change: Change) -> None:
    """After `receiver.to(...)`, forgets the place of all else in the function that shares weights with it."""
    moved = syntax.root(receiver)
    is_named = isinstance(moved, NameExpr | MemberExpr)
    start = [moved] if is_named else [expr for expr, _ in _references(moved)]
    for other in _moving_with(site, start):
        typ = site.current_type(other)
        if typ is None or (is_named and literal_hash(other) == literal_hash(moved)):
            continue
        homes = [home for part, home in moving_parts(typ) if any(names.is_a(part, base) for base in _WEIGHTS)]
        new = on_device(typ, names.ANY) if change.moves and any(home != change.device for home in homes) else typ
        new = with_dtype(new, FLOATING) if change.converts and homes else new
        if new is not typ:
            changed_in_place(site, other, new)
