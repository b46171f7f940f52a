"""Forgetting: a type without its devices and sizes, and what two types have in common."""

from mypy import types
from mypy.erasetype import erase_type
from mypy.subtypes import is_subtype
from mypy.typeops import make_simplified_union
from mypy.types import Instance, ProperType, TupleType, Type, TypeVarType, UnionType, get_proper_type

from typednn._rules.values import FLOATING, shared_device, shared_tensor
from typednn.mypy._state import remembered
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import CONVERTED, MOVED_TO, device_positions, is_ours, rewrite


def is_detail(typ: Type) -> bool:
    """Whether a type argument of a module is a device, element type, size or setting rather than a part."""
    proper = get_proper_type(typ)
    if isinstance(proper, (UnionType, TupleType)):
        return all(map(is_detail, proper.items))
    if isinstance(proper, Instance):
        vague = proper.type.fullname in ("builtins.int", "builtins.object")
        size = proper.type.fullname in names.ARITHMETIC or proper.type.fullname == names.RUN_TIME_SIZE
        return vague or size or bool(read.size_name(proper)) or read.is_device(proper) or read.is_dtype(proper)
    return isinstance(proper, (types.LiteralType, TypeVarType))


def loosen(typ: Type, *, parts: bool = False) -> Type:
    """The type with no device, element type or size left in it: what plain torch code would say.

    With `parts`, combinators also forget what they are made of.
    """

    def change(item: Instance | TypeVarType) -> Type | None:
        if read.is_device(item):
            return ANY
        if isinstance(item, TypeVarType):
            return None
        fullname = item.type.fullname
        if fullname in names.PLAIN:
            return instance(names.PLAIN[fullname])
        if fullname in names.ARITHMETIC or fullname in names.ON_DEVICE or fullname == names.RUN_TIME_SIZE:
            return ANY
        ours = is_a(item, names.MODULE) or bool(device_positions(item.type))
        if item.type.has_type_var_tuple_type and ours:
            return erase_type(item)
        if ours:
            return item.copy_modified(args=[ANY if parts or is_detail(arg) else loosen(arg) for arg in item.args])
        return None

    items = read.union_items(typ)
    if not any(map(read.is_device, items)):
        return rewrite(typ, change)
    others = [rewrite(item, change) for item in items if not read.is_device(item)]
    return make_simplified_union([instance("builtins.str"), instance(names.TORCH_DEVICE), *others])


def without_legacy_classes(typ: Type) -> Type:
    """`torch.LongTensor` and its kin as plain tensors. Annotations name them, but to mypy no op returns one."""
    plain = instance(names.TORCH_TENSOR)
    return rewrite(typ, lambda t: plain if is_a(t, names.TORCH_TENSOR) and t.type.module_name == "torch._C" else None)


def forgotten(typ: Type) -> Type:
    """The type with nothing known of the tensors, modules and sizes in it. Unlike `loosen`, it admits the type."""
    return rewrite(typ, lambda t: t if read.is_device(t) else loosen(t) if is_ours(t) or has_device(t) else None)


def unsolved_as_unknown(made: Type) -> Type:
    """A class that is called through a variable gets no signature hook, and mypy would ask for an annotation."""
    proper = get_proper_type(made)
    if not is_a(proper, names.MODULE) or types.UninhabitedType not in map(type, proper.args):
        return made
    return proper.copy_modified(args=[ANY if type(arg) is types.UninhabitedType else arg for arg in proper.args])


def has_device(typ: ProperType) -> bool:
    return isinstance(typ, Instance) and bool(device_positions(typ.type))


def shared(left: Type, right: Type) -> Type:
    """The type that keeps only what both have in common, given that plain torch code would give both one type."""
    items: list[ProperType] = []
    for item in read.union_items(left) + read.union_items(right):
        for position, earlier in enumerate(items):
            if (both := _shared(earlier, item)) is not None:
                items[position] = get_proper_type(both)
                break
        else:
            items.append(item)
    return make_simplified_union(items)


@remembered
def merged(typ: Type) -> Type:
    """A union with its typed alternatives of one kind folded into one."""
    return shared(typ, typ) if isinstance(get_proper_type(typ), UnionType) else typ


def _shared(left: ProperType, right: ProperType) -> Type | None:
    if left == right:
        return left
    if is_a(left, names.TENSOR) and is_a(right, names.TENSOR):
        first, second = read.tensor_of(left), read.tensor_of(right)
        assert first and second
        kind = left.type.fullname if left.type == right.type and left.type.fullname in names.PLAIN else names.TENSOR
        return write.tensor_type(shared_tensor(first, second), kind)
    if all(is_a(read.instance_of(item), names.TORCH_SIZE) for item in (left, right)):
        return instance(names.TORCH_SIZE)
    if isinstance(left, TupleType) and isinstance(right, TupleType):
        is_alike = left.partial_fallback.type == right.partial_fallback.type and len(left.items) == len(right.items)
        if not is_alike or None in (read.fixed_items(left), read.fixed_items(right)):
            return None
        return left.copy_modified(items=[shared(a, b) for a, b in zip(left.items, right.items, strict=True)])
    if not isinstance(left, Instance) or not isinstance(right, Instance):
        return None
    for typed, other in ((left, right), (right, left)):
        plain = names.PLAIN.get(typed.type.fullname)
        if plain is not None and other.type.has_base(plain):
            return instance(plain)
    if left.type != right.type or len(left.args) != len(right.args):
        return None
    both = left.copy_modified(args=[_shared_argument(a, b) for a, b in zip(left.args, right.args, strict=True)])
    for name, vague in ((CONVERTED, write.dtype_type(FLOATING)), (MOVED_TO, ANY)):
        both = both if read.hidden(left, name) == read.hidden(right, name) else both.copy_with_extra_attr(name, vague)
    theirs = notes.of(right)
    kept = {name: _shared_note(note, theirs[name]) for name, note in notes.of(left).items() if name in theirs}
    return notes.replaced(both, kept) if notes.of(left) else both


def _shared_note(left: Type, right: Type) -> Type:
    both = get_proper_type(shared(left, right))
    return left if left == right else both if is_a(both, names.TENSOR) else ANY


def _shared_argument(left: Type, right: Type) -> Type:
    if left == right:
        return left
    if read.is_device(left) and read.is_device(right):
        return write.device_type(shared_device(read.device_of(left), read.device_of(right)))
    if is_detail(left) or is_detail(right) or ANY in (get_proper_type(left), get_proper_type(right)):
        return ANY
    both = get_proper_type(shared(left, right))
    kept = not isinstance(both, UnionType) or is_subtype(both, loosen(left))
    return both if kept and is_subtype(right, loosen(left, parts=True)) else ANY
