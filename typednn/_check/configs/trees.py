"""Configurations as trees: merging them, and wrapping them in a library's classes.

A *tree* is made of plain dicts and lists, and belongs to nobody else. A *node* is what the program holds: an object
that keeps one level of a tree, either as the dict that it derives from or in `_content`, with nodes for its branches.
The work is done here and not in the stand-ins, where a loop over unknown values would lead to guesses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Final

from typednn._check.configs import signatures
from typednn._check.configs.formats import MAX_DEPTH, MAX_VALUES, open_entry
from typednn._check.machine import Machine
from typednn._check.python.classes import blank
from typednn._check.python.containers import contents
from typednn._check.search import dependence
from typednn._check.values.hidden import Hidden, visible
from typednn._check.values.objects import CONSTANTS, MISSING, Class, Gap, Instance, Map, Opaque, Seq, has_gap

# OmegaConf's mark for a value that the user must give.
REQUIRED: Final = "???"
# In a dict, the dataclass that gives the types of its values.
SCHEMA: Final = Hidden.BUILT


def unknown() -> Opaque:
    return Opaque(free=True, harmless=True)


def is_node(value: object) -> bool:
    return type(value) is Instance and value.cls.find("_is_config_node") is True


def level(m: Machine, value: object) -> object:
    """The dict or list that a node keeps. Any other value is as it was."""
    value = m.resolved(value)
    if type(value) is Instance and is_node(value) and Hidden.CONTENTS not in value.attributes:
        dependence.read_attribute(m, value, "_content")
        value = value.attributes.get("_content", value.secret)
    value = contents(value)
    m.run.rests |= dependence.of_object(m.run, value)
    return value


def entries(tree: Map) -> list[tuple[object, object]]:
    return [(key, value) for key, value in visible(tree) if type(key) in CONSTANTS]


def tree_of(m: Machine, value: object, child: Callable[[object, object, object], object] | None = None) -> object:
    """A copy of the value as a tree. `child` gives what to take for an item, from its node, key and value.

    Without `child`, it is as OmegaConf takes it in: dataclasses are dicts too, and tuples are lists.
    """
    room = iter(range(MAX_VALUES))

    def copied(value: object, depth: int) -> object:
        if next(room, None) is None or depth > MAX_DEPTH:
            return unknown()
        held = level(m, value)
        if child is None and (declared := signatures.fields(m, held)) is not None:
            held = _structured(m, held, declared)

        def item(key: object, raw: object) -> object:
            if type(raw) is Gap:
                return Gap((unknown(),))
            return copied(child(value, key, raw) if child else raw, depth + 1)

        if type(held) is Map:
            m.step(len(held) // 16)
            tree = Map((key, item(key, raw)) for key, raw in visible(held))
            return _typed(m, tree, held.get(SCHEMA)) if child is None else tree
        if (type(held) is Seq and held.kind == "list") or (type(held) is tuple and child is None):
            return Seq(tuple(item(at, raw) for at, raw in enumerate(m.items(held))))
        return held

    return copied(value, 0)


def _structured(m: Machine, value: object, declared: list[signatures.Parameter]) -> Map:
    tree = Map([(SCHEMA, value.cls if type(value) is Instance else value)])
    for name, hint, default, factory, _ in declared:
        if type(value) is Instance:
            default = m.attribute(value, name)
        elif factory is not MISSING:
            default = m.call(factory)
        elif default is MISSING and hint.cls and hint.cls.fields is not None:
            default = hint.cls
        tree[name] = REQUIRED if default is MISSING else default
    return tree


def _typed(m: Machine, tree: Map, schema: object) -> Map:
    """Gives the values the types that the schema's fields have."""
    if schema is not None:
        tree[SCHEMA] = schema
        for name, hint, *_ in signatures.fields(m, schema) or ():
            if name in tree:
                tree[name] = _converted(m, tree[name], hint.kind, hint)
    return tree


def _converted(m: Machine, value: object, kind: str, hint: signatures.Hint) -> object:
    if type(value) is Seq and kind in ("list", "tuple"):
        return Seq(tuple(_converted(m, item, hint.item, signatures.Hint()) for item in value.items))
    if type(value) is Map and SCHEMA not in value and hint.cls and hint.cls.fields is not None:
        m.step(16)
        return merged(m, tree_of(m, hint.cls), value)
    if value is None or type(value) not in CONSTANTS or is_deferred(value) or kind in ("", type(value).__name__):
        return value
    return float(value) if kind == "float" and type(value) is int else unknown()


def is_deferred(value: object) -> bool:
    return type(value) is str and (value == REQUIRED or "${" in value)


def merged(m: Machine, old: object, new: object) -> object:
    """OmegaConf's merge of two trees."""
    if type(new) is str and new == REQUIRED and old is not MISSING:
        return old
    if type(new) is not Map:
        return new
    if type(old) is Opaque or (type(old) is str and "${" in old):
        old = Map([open_entry()])
    if type(old) is not Map:
        return new
    tree = Map(blurred(old).items() if new.is_open else old.items())
    absent = unknown() if old.is_open else MISSING
    for key, value in entries(new):
        tree[key] = merged(m, old.get(key, absent), value)
    return _typed(m, tree, new.get(SCHEMA, old.get(SCHEMA)))


def blurred(tree: Map) -> Map:
    """What is left of a tree once any settings may have been merged into it."""
    return Map([*((key, blurred(x) if type(x) is Map else unknown()) for key, x in entries(tree)), open_entry()])


def nested(keys: list[str], value: object) -> object:
    for key in reversed(keys):
        value = Map([(key, value)])
    return value


def node_for(m: Machine, tree: object, parent: object, mapping: Class, listing: Class | None) -> object:
    """Wraps each dict of a tree, and with a class for them, each list."""
    cls = mapping if type(tree) is Map else listing if type(tree) is Seq else None
    if cls is None:
        return tree
    node = blank(m, cls)
    assert type(node) is Instance
    if listing:
        node.attributes["_parent"] = parent
    fill(m, node, tree, mapping, listing)
    return node


def fill(m: Machine, node: Instance, tree: object, mapping: Class, listing: Class | None) -> None:
    """Makes the node hold the tree in place of what it held."""
    if type(tree) is Map:
        tree = Map((key, node_for(m, item, node, mapping, listing)) for key, item in tree.items())
    elif type(tree) is Seq:
        tree = Seq(tuple(node_for(m, item, node, mapping, listing) for item in tree.items))
    m.write(node.attributes, Hidden.CONTENTS if Hidden.CONTENTS in node.attributes else "_content", tree)


def raw_child(m: Machine, node: Instance, key: object) -> object:
    """`MISSING` if there surely is none."""
    held = level(m, node)
    if type(key) in CONSTANTS:
        if type(held) is Map and (key in held or not held.is_open):
            return held.get(key, MISSING)
        if type(held) is Seq and not has_gap(held.items):
            return held.items[key] if type(key) is int and -len(held.items) <= key < len(held.items) else MISSING
    return input_at(node, key)


def input_at(node: Instance, key: object) -> Opaque:
    """The unknown setting at that place, the same each time."""
    value = node.secret.derive("any", "setting", key)
    value.free, value.harmless = type(key) in CONSTANTS, True
    return value


def keys_in(path: str) -> Iterator[str]:
    """The steps of a path such as `layers[0].width`."""
    return (key for key in path.replace("[", ".").replace("]", "").split(".") if key)
