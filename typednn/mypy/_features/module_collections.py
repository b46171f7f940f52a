"""`ModuleList` and `ModuleDict`: the device and item type come from what is put in. Reading needs only generics."""

from functools import partial, reduce
from typing import Final

from mypy import nodes, types
from mypy.nodes import CallExpr, Expression, MemberExpr, TypeInfo
from mypy.subtypes import is_subtype
from mypy.types import AnyType, Instance, NoneType, ProperType, TupleType, Type, TypeOfAny, TypeVarType, get_proper_type

from typednn._rules.values import DeviceValue, Mismatch
from typednn.mypy._features import members
from typednn.mypy._features.flow import COLLECTIONS
from typednn.mypy._features.layers import as_constructed
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.sharing import Fate, fate_of_new, is_filled
from typednn.mypy._flow.syntax import ADDING_SEVERAL, entries, is_on_self, items_of, library_call, receiver_of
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
    device = site.attempt(lambda: one_device(layer, items))
    item = ANY if _is_filled_elsewhere(site) else common(items) if items else _NOTHING_YET
    made = Instance(layer, [write.device_type(device), item])
    if len(site.arguments) == 1 and Fate.LOST not in (fate := fate_of_new(site.index, site.node)):
        by_key = keyed(site, site.arguments[0].expr) or {}
        found = {notes.KEY + name: member for name, member in by_key.items()}
        made = notes.replaced(made, found | (one_by_one(site) if fate is Fate.KEPT else {}))
    return as_constructed(site.default, made)


def one_by_one(site: Call) -> dict[str, Type]:
    """The note for a list whose layers are written out and differ."""
    display = site.arguments[0].expr
    layers = [as_layer(site.type_of(item)) for item in display.items] if isinstance(display, nodes.ListExpr) else []
    is_plain = all(map(_is_telling, layers)) and nodes.StarExpr not in map(type, items_of(display))
    return {notes.LAYERS: write.tuple_type(layers)} if is_plain and any(layer != layers[0] for layer in layers) else {}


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
    found = call.attempt(lambda: [one_device(layer, items, read.device_of(home))])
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
            message = f'Incompatible layer for "{layer.name}"'
            site.checker.check_subtype(item, held, site.node, message, "got", "expected")


def contents(site: Call, expr: Expression, named: bool) -> list[Type]:
    """The types of the layers in a collection. mypy has widened those of a display, so its items are read singly."""
    match expr:
        case nodes.ListComprehension(generator=whole) | nodes.StarExpr(expr=whole):
            return contents(site, whole, named)
        case nodes.ListExpr() | nodes.TupleExpr() | nodes.GeneratorExpr() | nodes.DictionaryComprehension():
            is_pair = named and not isinstance(expr, nodes.DictionaryComprehension)
            found = [_entry(site, item, is_pair) for item in items_of(expr)]
        case nodes.DictExpr():
            found = [_entry(site, item, False) if key else contents(site, item, named) for key, item in expr.items]
        case nodes.OpExpr(op="+" | "*"):
            sides = (side for side in (expr.left, expr.right) if not is_a(site.type_of(side), "builtins.int"))
            found = [contents(site, side, named) for side in sides] or [[ANY]]
        case CallExpr() if library_call(expr) in ("dict", "OrderedDict", "list", "tuple"):
            passed = zip(expr.arg_names, expr.args, strict=True)
            found = [_entry(site, item, False) if key else contents(site, item, named) for key, item in passed]
        case _:
            found = [_items_of(option, named) for option in read.union_items(site.type_of(expr))]
    return [typ for group in found for typ in group]


def _entry(site: Call, item: Expression, is_pair: bool) -> list[Type]:
    if isinstance(item, nodes.StarExpr):
        return contents(site, item, is_pair)
    if isinstance(item, nodes.ConditionalExpr):
        return _entry(site, item.if_expr, is_pair) + _entry(site, item.else_expr, is_pair)
    if is_pair and isinstance(item, nodes.TupleExpr) and len(item.items) == 2:
        return _entry(site, item.items[1], False)
    return [_layer_in(site.type_of(item), is_pair)]


def _items_of(typ: ProperType, named: bool) -> list[Type]:
    if held := read.arguments(typ, "typing.Mapping", *(f"{names.LAYERS_PACKAGE}containers.{c}" for c in COLLECTIONS)):
        return [ANY if held[1] is _NOTHING_YET else as_layer(held[1])]
    items = typ.items if isinstance(typ, TupleType) else read.arguments(typ, "typing.Iterable") or [ANY]
    return [] if isinstance(typ, NoneType) else [_layer_in(item, named) for item in items]


def _layer_in(typ: Type, is_pair: bool) -> Type:
    pair = read.fixed_items(typ) or []
    return as_layer(typ) if not is_pair else as_layer(pair[1]) if len(pair) == 2 else ANY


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


def one_device(layer: TypeInfo, items: list[Type], home: DeviceValue | None = None) -> DeviceValue | None:
    parts = [part for item in items if len(read.union_items(item)) == 1 for part in moving_parts(item)]
    home = home or next((device for _, device in parts), None)
    for part, device in parts:
        if home is not None and device.differs_from(home):
            first = "layers" if layer.name in COLLECTIONS else f'a "{parts[0][0].type.name}"'
            problem = f'"{layer.name}" holds {first} on {home} and a "{part.type.name}" on {device}'
            raise Mismatch("device", problem, fix="pass the same device= to each")
    return home


def _is_filled_elsewhere(site: Call) -> bool:
    """Whether the new collection is given a name under which another function adds to it.

    That function may be checked after those that read the collection, so its items must be unknown from the start.
    """
    index = site.index
    target = index.target_of(site.node)
    uses = index.symbol(target).references if isinstance(target, MemberExpr) else []
    return any(is_filled(index, use) and index.function(use) is not index.function(site.node) for use in uses)
