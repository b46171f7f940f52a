"""A module that moves in place moves under its other names too, and with its parts. Their devices become unknown."""

from collections.abc import Iterator
from typing import Final, Literal

from mypy import nodes
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, NameExpr
from mypy.types import Type

from typednn._rules.moves import MODULE_MOVES, Change
from typednn._rules.values import FLOATING
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._flow.origins import changes, only_origin
from typednn.mypy._site import Site
from typednn.mypy._types import names
from typednn.mypy._types.transform import converted_to, holds, moving_parts, on_device, with_dtype

_WEIGHTS: Final = (names.TORCH_MODULE, names.TORCH_PARAMETER)
_COPYING: Final = ("deepcopy", "to_device", "to_dtype", "load_copy")
# These go through the items of what they are given, or are called on.
_LISTING: Final = ("enumerate", "zip", "reversed", "values", "items", "children", "modules")


# What a value is to a name that it is made from.
_Relation = Literal["same", "part", "holder"]


def _references(value: Expression, relation: _Relation = "same") -> Iterator[tuple[Expression, _Relation]]:
    value = syntax.root(syntax.unprobed(value))
    if isinstance(value, (NameExpr, MemberExpr)) and not syntax.is_self(value):
        yield value, relation
    if isinstance(value, MemberExpr) and relation != "holder":
        yield from _references(value.expr, "part")
    elif isinstance(value, IndexExpr):
        # It may be any of the items, so it stands for them all.
        yield from _references(value.base, relation)
    elif isinstance(value, CallExpr) and syntax.called_name(value) in _LISTING:
        for part in [value.callee.expr] if isinstance(value.callee, MemberExpr) else value.args:
            yield from _references(part, relation)
    elif syntax.called_name(value) not in _COPYING:
        for part in value.args if isinstance(value, CallExpr) else syntax.items_of(value):
            yield from _references(part, "holder")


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
                if relation != "part":
                    yield target, other
                if relation != "holder" or isinstance(part, nodes.ForStmt):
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
    typ = site.current_type(expr) if isinstance(expr, (NameExpr, MemberExpr)) and literal_hash(expr) else None
    return typ is not None and any(holds(typ, base) for base in _WEIGHTS)


def forget_others(site: Site, receiver: Expression, change: Change) -> None:
    """After `receiver.to(...)`, forgets the place of all else in the function that shares weights with it."""
    moved = syntax.root(receiver)
    is_named = isinstance(moved, (NameExpr, MemberExpr))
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


def as_converted(site: Site, expr: Expression | None, module: Type) -> Type:
    """A module's type, with no element type claimed unless it is the same on every path.

    mypy takes two types that differ only in the note of a conversion for one, and keeps either.
    """
    if not expr or not names.is_a(module, names.MODULE) or module.type.fullname.startswith(names.LAYERS_PACKAGE):
        return module
    source = last_converted(site, expr)
    typ = site.checker.lookup_type_or_none(source) if isinstance(source, CallExpr) else None
    is_declared = isinstance(source, nodes.Argument) and converted_to(module)
    is_certain = source and not is_declared and converted_to(typ or module) == converted_to(module)
    return module if is_certain else with_dtype(module, FLOATING)


def last_converted(site: Site, expr: Expression | None, depth: int = 8) -> nodes.Node | None:
    """The call that built a module or last converted it, or the parameter or member that it is, if that is certain."""
    if isinstance(expr, NameExpr) and not syntax.is_self(expr):
        is_constant = len(changes(site.index, variable := site.index.symbol(expr))) == 1
        value = only_origin(site.index, expr) or (variable.only_value if is_constant else None)
        return last_converted(site, value, depth - 1) if isinstance(value, Expression) and depth else value
    if not isinstance(expr, CallExpr):
        return expr if isinstance(expr, (NameExpr, MemberExpr, IndexExpr)) else None
    is_move = syntax.called_name(expr) in (*MODULE_MOVES, "to_device", "to_dtype")
    if (is_move and converted_to(site.type_of(expr))) or isinstance(getattr(expr.callee, "node", None), nodes.TypeInfo):
        return expr
    inner = syntax.receiver_of(expr) or next(iter(expr.args), None)
    return last_converted(site, inner, depth) if is_move or syntax.root(expr) is not expr else None
