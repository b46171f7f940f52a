"""What a loop leaves in its variables. mypy goes round a few times, whatever the count, and may stop too soon.

So after a loop that has changed a typed variable, the body is gone through again: exactly as often as it runs, if
that is known, and otherwise until what the rounds have in common stays the same.
"""

from collections.abc import Iterator
from typing import Final

from mypy import nodes
from mypy.types import Type

from typednn._rules.combinators import MAX_REPEATS
from typednn.mypy import _internals as internals
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.inserted_hooks import Step
from typednn.mypy._flow.origins import carried
from typednn.mypy._flow.sharing import Fate, fate, is_filled
from typednn.mypy._flow.sizes import Sizes
from typednn.mypy._flow.syntax import Loop, library_call, unprobed
from typednn.mypy._site import CODES, Site
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.transform import SEQUENTIAL, mentions_ours
from typednn.mypy._types.widening import forgotten, merged

LOOP: Final = "loop"
_MOST_ROUNDS_TO_SETTLE: Final = 8
_DEEPEST: Final = 8
_LISTING: Final = ("enumerate", "reversed", "zip", "list", "tuple", "ModuleList")

_State = dict[nodes.NameExpr, Type]


def plan(index: Index) -> Iterator[Step]:
    for loop in index.of_kind(nodes.ForStmt) + index.of_kind(nodes.WhileStmt):
        if not loop.else_body and carried(index, loop):
            yield from (Step(LOOP, "before", loop), Step(LOOP, "after", loop))


def _state(site: Site, loop: Loop) -> _State:
    uses = (variable.references[0] for variable in carried(site.index, loop))
    return {use: merged(typ) for use in uses if isinstance(use, nodes.NameExpr) and (typ := site.current_type(use))}


def follow(site: Site, step: Step) -> None:
    loop, entries = step.statement, site.index.cache[LOOP]
    if not isinstance(loop, Loop) or not site.is_active:
        return
    if step.where == "before":
        entries[loop] = {name: site.current_type(name) for name in _state(site, loop)}
        return
    entry, state = entries.pop(loop, {}), _state(site, loop)
    if not any(mentions_ours(typ) and merged(typ) != state.get(name) for name, typ in entry.items()):
        return
    # Loops that are followed one inside another share the limit.
    limit = entries.get(MAX_REPEATS, MAX_REPEATS)
    items = rounds(site, loop, limit)
    entries[MAX_REPEATS] = limit // max(len(items or ()), 2)
    if items is not None:
        _repeat(site, loop, entry, items)
    else:
        for name, typ in _settled(site, loop, state).items():
            if mentions_ours(typ):
                site.put(name, typ)
    entries[MAX_REPEATS] = limit


def _has_seen(site: Site, loop: Loop, name: nodes.NameExpr, typ: Type) -> bool:
    """Whether mypy's last round began with all that the variable may hold, or had no use for it."""
    index, variable = site.index, site.index.symbol(name)
    uses = [use for use in variable.references if index.contains(loop, use) and not is_filled(index, use)]
    first = min(uses, key=index.position, default=None)
    return not set(uses) & set(variable.reads) or (first in variable.reads and merged(site.type_of(first)) == typ)


def _repeat(site: Site, loop: Loop, state: _State, items: list[Type]) -> None:
    for name, typ in state.items():
        site.put(name, typ)
    with internals.reporting_only(site.checker, CODES.values()):
        for position, item in enumerate(items):
            internals.check_round(site.checker, loop, item, may_skip=False)
            before, state = state, _state(site, loop)
            if state == before and all(other == item for other in items[position:]):
                break


def _settled(site: Site, loop: Loop, state: _State) -> _State:
    """What the variables hold after any number of rounds."""
    if all(_has_seen(site, loop, name, typ) for name, typ in state.items()):
        return state
    with internals.reporting_only(site.checker, ()):
        for _ in range(_MOST_ROUNDS_TO_SETTLE):
            internals.check_round(site.checker, loop, getattr(loop, "inferred_item_type", None), may_skip=True)
            before, state = state, _state(site, loop)
            if state == before:
                return state
    return {name: forgotten(typ) for name, typ in state.items()}


def rounds(site: Site, loop: object, limit: int = MAX_REPEATS) -> list[Type] | None:
    """The item that a loop gets in each round, if their number is known."""
    if not isinstance(loop, nodes.ForStmt) or loop.inferred_item_type is None:
        return None
    breaks = (part for part in site.index.inside(loop) if isinstance(part, nodes.BreakStmt))
    if any(next(outer for outer in site.index.ancestors(part) if isinstance(outer, Loop)) is loop for part in breaks):
        return None
    over = unprobed(loop.expr)
    if (count := _count(site, over)) is None or count > limit:
        return None
    if isinstance(over, nodes.ListExpr):
        return list(map(site.type_of, over.items))
    return _parts(site, over) or [loop.inferred_item_type] * count


def _parts(site: Site, expr: nodes.Expression) -> list[Type] | None:
    """The items of a tuple, a `Sequential`, or a `ModuleList` that was written out."""
    if isinstance(expr, nodes.CallExpr) and library_call(expr) in ("enumerate", "reversed") and expr.args:
        if (parts := _parts(site, expr.args[0])) is None:
            return None
        numbered: list[Type] = [write.tuple_type([names.instance("builtins.int"), part]) for part in parts]
        return parts[::-1] if library_call(expr) == "reversed" else numbered
    typ = site.type_of(expr)
    listed = read.instance_of(typ).args[1] if names.class_name(typ) == SEQUENTIAL else typ
    return read.fixed_items(notes.of(typ).get(notes.LAYERS, listed))


def _count(site: Site, expr: nodes.Expression | None, depth: int = 0) -> int | None:
    if expr is None or depth > _DEEPEST:
        return None
    if isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)):
        return None if nodes.StarExpr in map(type, expr.items) else len(expr.items)
    if isinstance(expr, nodes.ListComprehension):
        expr = expr.generator
    if isinstance(expr, nodes.GeneratorExpr):
        return _count(site, expr.sequences[0], depth + 1) if expr.condlists == [[]] else None
    if (parts := _parts(site, expr)) is not None:
        return len(parts)
    if not isinstance(expr, nodes.CallExpr):
        # An iterator, which has no length, may have been used up.
        symbol, has_length = site.index.symbol(expr), read.instance_of(site.type_of(expr)).type.get("__len__")
        is_whole = has_length and Fate.LOST not in fate(site.index, symbol)
        return _count(site, symbol.only_value, depth + 1) if is_whole else None
    name = library_call(expr) if nodes.ARG_STAR not in expr.arg_kinds else ""
    given = [argument for argument, kind in zip(expr.args, expr.arg_kinds, strict=True) if kind == nodes.ARG_POS]
    if name == "range":
        bounds = [bound for part in given if (bound := _number(site, part, depth)) is not None]
        is_valid = 0 < len(bounds) == len(given) <= 3 and bounds[2:] != [0]
        return len(range(*bounds)[: MAX_REPEATS + 1]) if is_valid else None
    counts = [_count(site, part, depth + 1) for part in (given if name == "zip" else given[:1]) if name in _LISTING]
    return None if None in counts else min((count or 0 for count in counts), default=None)


def _number(site: Site, expr: nodes.Expression, depth: int) -> int | None:
    if isinstance(expr, nodes.CallExpr) and library_call(expr) == "len" and expr.args:
        if (count := _count(site, expr.args[0], depth + 1)) is not None:
            return count if count <= MAX_REPEATS else None
    return size if type(size := Sizes(site.checker).size(expr)) is int else None
