"""`ModuleList` and `ModuleDict`: the device and item type come from what is put in. Reading needs only generics."""

from __future__ import annotations

from functools import partial, reduce
from typing import Final

from mypy import nodes, types
from mypy.nodes import CallExpr, Expression, MemberExpr, TypeInfo
from mypy.subtypes import is_subtype
from mypy.types import AnyType, Instance, NoneType, TupleType, Type, TypeOfAny, TypeVarType, get_proper_type

from typednn._rules.values import DeviceValue, Mismatch
from typednn.mypy._features import members
from typednn.mypy._features.layers import as_constructed
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.sharing import Fate, fate_of_new, is_filled
from typednn.mypy._flow.syntax import ADDING_SEVERAL, called_name, entries, is_on_self, library_call, receiver_of
from typednn.mypy._site import Call
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import as_layer, moving_parts, nested, normalize
from typednn.mypy._types.unify import Given, Unifier
from typednn.mypy._types.widening import loosen, shared

# The item type of a collection that is still empty. It is told from other Anys by identity, so wherever
# it is lost the items are simply unknown.
_NOTHING_YET: Final = AnyType(TypeOfAny.special_form)


def construct(layer: TypeInfo, site: Call) -> Type:
    items: list[Type] = []
    for argument in site.arguments:
        items += [ANY] if argument.kind.is_star() else contents(site, argument.expr, layer.name == "ModuleDict")
    device = site.attempt(lambda: _one_device(layer, items))
    item = ANY if _is_filled_elsewhere(site) else common(items) if items else _NOTHING_YET
    made = Instance(layer, [write.device_type(device), item])
    if layer.name == "ModuleDict" and len(site.arguments) == 1 and Fate.LOST not in fate_of_new(site.index, site.node):
        by_key = keyed(site, site.arguments[0].expr) or {}
        made = notes.replaced(made, {notes.KEY + name: member for name, member in by_key.items()})
    return as_constructed(site.default, made)


def keyed(site: Call, expr: Expression) -> dict[str, Type] | None:
    """The layers of a dict whose keys are written out, in order."""
    whole = site.type_of(expr)
    if isinstance(whole, types.TypedDictType):
        return {key: item for key, item in whole.items.items() if key in whole.required_keys}
    is_dict = not isinstance(expr, CallExpr) or library_call(expr) in ("dict", "OrderedDict")
    layers = entries(expr) if is_dict else None
    return None if layers is None else {key: as_layer(site.type_of(layer)) for key, layer in layers.items()}


def add(layer: TypeInfo, call: Call) -> Type:
    whole = get_proper_type(call.owner)
    if not isinstance(whole, Instance) or not call.arguments:
        return call.default
    argument = call.argument("module") or call.arguments[-1]
    if argument.kind.is_star():
        items: list[Type] = [ANY]
    elif call.method in ADDING_SEVERAL:
        items = contents(call, argument.expr, layer.name == "ModuleDict")
    else:
        items = [as_layer(argument.type)]
    receiver = receiver_of(call.node)
    variable = variable_of(call.checker, receiver)
    if isinstance(receiver, MemberExpr) and variable is not None and is_on_self(receiver):
        items = [members.as_member(call, receiver, variable.info, item) for item in items]
    home, held = read.as_base(whole, layer.fullname).args
    found = call.attempt(lambda: [_one_device(layer, items, read.device_of(home))])
    device = found[0] if found else None
    if whole.type != layer or (variable is not None and not members.is_unannotated(variable)):
        _require_declared(call, layer, held, items if found else [])
        return call.default
    if not items:
        return call.default
    declared = get_proper_type(variable.type) if variable is not None else None
    empty = isinstance(declared, Instance) and declared.type == layer and declared.args[1] is _NOTHING_YET
    filled = Instance(layer, [write.device_type(device) if empty else home, common(items if empty else [held, *items])])
    if receiver is not None and variable is not None and call.owns(variable):
        if empty:
            members.replace_type(call, receiver, variable, filled)
        else:
            members.changed_in_place(call, receiver, filled)
    return filled if get_proper_type(call.default) == whole else call.default


def _require_declared(site: Call, layer: TypeInfo, held: Type, items: list[Type]) -> None:
    for item in items:
        if is_subtype(item, loosen(held)):
            given = Given(item, "the new layer", "the new layer")
            site.attempt(partial(Unifier(f'"{layer.name}"', []).match, [(held, given)]))
        elif names.class_name(item) != names.TORCH_MODULE and not isinstance(get_proper_type(item), NoneType):
            site.checker.check_subtype(
                item, held, site.node, f'Incompatible layer for "{layer.name}"', "got", "expected"
            )


def contents(site: Call, expr: Expression, named: bool) -> list[Type]:
    """The types of the layers in a collection. mypy has widened those of a display, so its items are read singly."""

    def type_of(item: Expression) -> Type:
        return site.type_of(item)

    def entry(item: Expression) -> list[Type]:
        if isinstance(item, nodes.StarExpr):
            return inner(item.expr)
        if isinstance(item, nodes.ConditionalExpr):
            return entry(item.if_expr) + entry(item.else_expr)
        if named and isinstance(item, nodes.TupleExpr) and len(item.items) == 2:
            return value(item.items[1])
        return [_value_of_pair(type_of(item))] if named else value(item)

    def value(item: Expression) -> list[Type]:
        if isinstance(item, nodes.ConditionalExpr):
            return value(item.if_expr) + value(item.else_expr)
        return [as_layer(type_of(item))]

    def inner(item: Expression) -> list[Type]:
        return contents(site, item, named)

    expr = expr.generator if isinstance(expr, nodes.ListComprehension) else expr
    if isinstance(expr, nodes.ListExpr | nodes.TupleExpr):
        return [typ for item in expr.items for typ in entry(item)]
    if isinstance(expr, nodes.GeneratorExpr):
        return entry(expr.left_expr)
    if isinstance(expr, nodes.DictExpr):
        return [typ for key, item in expr.items for typ in (inner(item) if key is None else value(item))]
    if isinstance(expr, nodes.DictionaryComprehension):
        return value(expr.value)
    if isinstance(expr, nodes.OpExpr) and expr.op in ("+", "*"):
        sides = [side for side in (expr.left, expr.right) if expr.op == "+" or not _is_count(type_of(side))]
        return [typ for side in sides for typ in inner(side)] or [ANY]
    if isinstance(expr, CallExpr) and called_name(expr) in ("dict", "OrderedDict", "list", "tuple"):
        if isinstance(expr.callee, nodes.RefExpr) and expr.callee.fullname.startswith(("builtins.", "collections.")):
            passed = zip(expr.arg_kinds, expr.args, strict=True)
            found = [
                value(a) if k == nodes.ARG_NAMED else [ANY] if k == nodes.ARG_STAR else inner(a) for k, a in passed
            ]
            return [typ for group in found for typ in group]
    return [typ for option in read.union_items(type_of(expr)) for typ in _items_of(option, named)]


def _is_count(typ: Type) -> bool:
    return is_subtype(typ, names.instance("builtins.int"))


def _items_of(typ: Type, named: bool) -> list[Type]:
    proper = get_proper_type(typ)
    if isinstance(proper, NoneType):
        return []
    for base in ("typing.Mapping", f"{names.LAYERS_PACKAGE}containers.ModuleDict"):
        if is_a(proper, base):
            return [as_layer(read.as_base(proper, base).args[1])]
    if is_a(proper, f"{names.LAYERS_PACKAGE}containers.ModuleList"):
        item = read.as_base(proper, f"{names.LAYERS_PACKAGE}containers.ModuleList").args[1]
        return [ANY if item is _NOTHING_YET else item]
    if isinstance(proper, TupleType):
        items = proper.items
    else:
        items = [read.as_base(proper, "typing.Iterable").args[0] if is_a(proper, "typing.Iterable") else ANY]
    return [_value_of_pair(item) if named else as_layer(item) for item in items]


def _value_of_pair(typ: Type) -> Type:
    pair = get_proper_type(typ)
    return as_layer(pair.items[1]) if isinstance(pair, TupleType) and len(pair.items) == 2 else ANY


def common(items: list[Type]) -> Type:
    """What all the layers share. Of layers of several classes, any attribute may be the right one."""
    options = [option for item in items for option in read.union_items(item)]
    if not all(_is_telling(option) for option in options):
        return ANY
    one = get_proper_type(reduce(shared, map(normalize, options)))
    # A base class is what mypy or `shared` makes of several, and lacks their attributes.
    return one if _is_telling(one) and len(set(map(names.class_name, options))) == 1 else ANY


def _is_telling(typ: Type) -> bool:
    proper = get_proper_type(typ)
    if isinstance(proper, TypeVarType):
        return True
    pinned = any(is_a(item, names.PINNED) for item in nested(proper))
    bare = names.class_name(proper) in (names.MODULE, names.TORCH_MODULE)
    return is_a(proper, names.TORCH_MODULE) and not bare and not pinned


def _one_device(layer: TypeInfo, items: list[Type], home: DeviceValue | None = None) -> DeviceValue | None:
    settled = [item for item in items if len(read.union_items(item)) == 1]
    for part, device in (part for item in settled for part in moving_parts(item)):
        if home is not None and device.differs_from(home):
            raise Mismatch(
                "device",
                f'"{layer.name}" holds layers on {home} and a "{part.type.name}" on {device}; '
                "pass the same device= to each",
            )
        home = home or device
    return home


def _is_filled_elsewhere(site: Call) -> bool:
    """Whether the new collection is given a name under which another function adds to it.

    That function may be checked after those that read the collection, so its items must be unknown from the start.
    """
    index = site.index
    target = index.target_of(site.node)
    uses = index.symbol(target).references if isinstance(target, MemberExpr) else []
    return any(is_filled(index, use) and index.function(use) is not index.function(site.node) for use in uses)
