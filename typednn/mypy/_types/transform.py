"""Questions about whole types, and rewrites of them."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Final

from mypy import types
from mypy.expandtype import expand_type_by_instance
from mypy.nodes import Block, ClassDef, SymbolTable, TypeInfo, Var
from mypy.type_visitor import TypeTranslator
from mypy.typeops import bind_self
from mypy.types import CallableType, Instance, ProperType, TupleType, Type, TypeVarType, UnionType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.values import ANY_RUN, DeviceValue, DTypeValue, TensorValue
from typednn.mypy._state import remembered
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, instance, is_a

SEQUENTIAL: Final = "typednn._layers.sequential.Sequential"
# The combinators whose second type argument is a tuple of parts, and those with a part in each of some.
LISTING: Final = ("Sequential", "AddInto", "SplitInto")
HOLDING: Final = {"Residual": (1,), "GeneralizedResidual": (1, 2), "Repeated": (1,)}
CONVERTED: Final = f"{names.NOTE}converted to"
MOVED_TO: Final = f"{names.NOTE}moved to"
_INSIDE: Final[dict[type, Callable[[Any], Sequence[Type]]]] = {
    Instance: attrgetter("args"),
    **dict.fromkeys([TupleType, UnionType, types.Overloaded], attrgetter("items")),
    CallableType: lambda typ: [*typ.arg_types, typ.ret_type],
    types.TypedDictType: lambda typ: list(typ.items.values()),
    types.UnpackType: lambda typ: [typ.type],
    types.TypeType: lambda typ: [typ.item],
}
# Types with nothing in them to evaluate.
_ATOMS: Final = frozenset({types.AnyType, types.LiteralType, types.NoneType, TypeVarType})


def nested(typ: Type, enter: Callable[[ProperType], bool] | None = None) -> list[ProperType]:
    """The type and all the types inside it, skipping the insides of those that `enter` turns down."""
    found: list[ProperType] = []
    pending, aliases = [typ], set()
    while pending:
        item = pending.pop()
        if type(item) is types.TypeAliasType and item.is_recursive:
            # Its target is walked once, and its arguments each time.
            pending += item.args
            if item.alias is not None and item.alias not in aliases:
                aliases.add(item.alias)
                pending.append(item.alias.target)
            continue
        proper = get_proper_type(item)
        found.append(proper)
        if (inside := _INSIDE.get(type(proper))) and (enter is None or enter(proper)):
            pending += inside(proper)[::-1]
    return found


def is_ours(typ: ProperType) -> bool:
    """Whether this type itself carries a device, element type or size."""
    if type(typ) is Instance:
        info = typ.type
        if info.is_protocol and not info.fullname.startswith(names.FOREIGN) and (call := info.get_method("__call__")):
            if any(names.class_name(part).startswith("typednn.") for part in nested(call.type or ANY)):
                return True
        return info.fullname.startswith("typednn.") or info.has_base(names.MODULE) or info.has_base(names.DEVICE)
    return type(typ) is TypeVarType and read.is_device(typ)


@remembered
def mentions_ours(typ: Type | None) -> bool:
    if typ is None:
        return False
    # Most types settle it at the top, and this is asked of every call.
    return is_ours(get_proper_type(typ)) or any(map(is_ours, nested(typ, lambda item: not is_ours(item))))


def variables_in(typ: Type) -> list[types.TypeVarLikeType]:
    return [item for item in nested(typ) if isinstance(item, (TypeVarType, types.TypeVarTupleType))]


class _Rewriter(TypeTranslator):
    """Applies `change` from the outside in. Where it returns None, the type is kept and its insides are done."""

    def __init__(self, change: Callable[[Instance | TypeVarType], Type | None]) -> None:
        super().__init__()
        self.change = change

    def visit_instance(self, t: Instance) -> Type:
        changed = self.change(t) or super().visit_instance(t)
        if t.extra_attrs and changed is not t and type(changed) is Instance and changed.extra_attrs is t.extra_attrs:
            return notes.mapped(changed, lambda note: note.accept(self))
        return changed

    def visit_type_var(self, t: TypeVarType) -> Type:
        return self.change(t) or t

    def visit_literal_type(self, t: types.LiteralType) -> Type:
        return t

    def visit_tuple_type(self, t: TupleType) -> Type:
        fallback = get_proper_type(t.partial_fallback.accept(self))
        if t.partial_fallback.type.fullname == names.SIZES and names.class_name(fallback) == names.TORCH_SIZE:
            return fallback
        items = [item.accept(self) for item in t.items]
        return t.copy_modified(items=items, fallback=fallback if isinstance(fallback, Instance) else None)

    def visit_typeddict_type(self, t: types.TypedDictType) -> Type:
        items = [item.accept(self) for item in t.items.values()]
        # Under its old name, mypy would go back to the items as they were declared.
        is_same = items == list(map(get_proper_type, t.items.values()))
        return t if is_same else t.copy_modified(fallback=t.create_anonymous_fallback(), item_types=items)

    def visit_type_alias_type(self, t: types.TypeAliasType) -> Type:
        if t.alias is None or t.is_recursive:
            return t.copy_modified(args=[argument.accept(self) for argument in t.args])
        return get_proper_type(t).accept(self)


def rewrite(typ: Type, change: Callable[[Instance | TypeVarType], Type | None]) -> Type:
    return typ.accept(_Rewriter(change))


def each_tensor(declared: Type, tensor: object) -> Type:
    """A declared result, with what is known of each plain tensor in it."""
    assert isinstance(tensor, TensorValue)
    return rewrite(declared, lambda t: write.tensor_type(tensor) if names.class_name(t) == names.TORCH_TENSOR else None)


def with_public_names(typ: Type) -> Type:
    """A type that is only for showing, with `typednn.Linear` for `typednn._layers.linear.Linear`."""

    def change(item: Instance | TypeVarType) -> Type | None:
        if not isinstance(item, Instance) or not item.type.fullname.startswith("typednn."):
            return None
        twin = Instance(_public_twin(item.type), list(map(with_public_names, item.args)))
        return instance("builtins.str") if item.type.name == "_PlainString" else twin

    if isinstance(typ := get_proper_type(typ), types.Overloaded):
        return types.Overloaded([t for t in map(with_public_names, typ.items) if type(t) is CallableType])
    if isinstance(typ, CallableType):
        variables = [v.copy_modified(id=v.id, upper_bound=rewrite(v.upper_bound, change)) for v in typ.variables]
        typ = typ.copy_modified(variables=variables)
    return rewrite(typ, change)


@remembered
def _public_twin(info: TypeInfo) -> TypeInfo:
    definition = ClassDef(info.name, Block([]), info.defn.type_vars)
    definition.fullname = f"{info.module_name.partition('._')[0]}.{info.name}"
    twin = TypeInfo(SymbolTable(), definition, "typednn")
    twin.mro = [twin, info.mro[-1]]
    return twin


def device_positions(info: TypeInfo) -> list[int]:
    """Which type parameters of a class are devices."""
    return [position for position, variable in enumerate(info.defn.type_vars) if read.is_device(variable)]


def _is_of_pinned(info: TypeInfo, position: int) -> bool:
    """Whether a device parameter is that of pinned members. Every other member of a module is on its own device."""
    variable, own = info.defn.type_vars[position], fill_typevars(info)
    if is_a(own, names.MODULE) and isinstance(home := read.as_base(own, names.MODULE).args[0], TypeVarType):
        return variable != home
    members = (part for symbol in info.names.values() if symbol.type for part in nested(symbol.type))
    return any(is_a(part, names.PINNED) and variable in variables_in(part) for part in members)


def on_device(typ: Type, device: Type, *, lazily: bool = False) -> Type:
    """The type with every device in it replaced. `lazily` leaves a type variable wrapped, to be done later."""

    def change(item: Instance | TypeVarType) -> Type | None:
        if read.is_device(item):
            return device
        if isinstance(item, TypeVarType):
            return instance(names.MOVED, item, device) if lazily and item is whole else None
        if item.type.fullname == names.PINNED:
            return item
        if item.type.fullname in names.ON_DEVICE:
            return on_device(item.args[0], device, lazily=True)
        if item.type.fullname == names.TORCH_TENSOR and read.device_of(device):
            return instance(names.TENSOR, device)
        if item.type.fullname == names.TO_DEVICE:
            return item  # Its parameter is where it may go, and not where it is.
        positions = device_positions(item.type)
        if item.type.has_type_var_tuple_type and is_a(item, names.MODULE):
            positions = [p for p in positions if p < (item.type.type_var_tuple_prefix or 0)]
        # A pinned member may itself have been moved, so where a device is forgotten its own is too.
        staying = [] if device is ANY else [p for p in positions if _is_of_pinned(item.type, p)]
        parts = [device if p in positions else on_device(arg, device) for p, arg in enumerate(item.args)]
        return item.copy_modified(args=[item.args[p] if p in staying else part for p, part in enumerate(parts)])

    whole = get_proper_type(typ)
    if lazily and isinstance(whole, TupleType):
        fallback = read.instance_of(on_device(whole.partial_fallback, device))
        items = [on_device(item, device, lazily=True) for item in whole.items]
        return whole.copy_modified(items=items, fallback=fallback)
    if lazily and isinstance(whole, Instance) and not is_ours(whole) and not device_positions(whole.type):
        container = whole.type.fullname.startswith(("builtins.", "typing.", "collections."))
        if container and whole.args:
            return whole.copy_modified(args=[on_device(arg, device, lazily=True) for arg in whole.args])
    return rewrite(whole, change)


def as_bound(typ: Type) -> ProperType:
    """What is known of a type variable, or of one that has been moved."""
    proper = get_proper_type(typ)
    if is_a(proper, names.MOVED):
        return get_proper_type(on_device(as_bound(proper.args[0]), proper.args[1]))
    return as_bound(proper.upper_bound) if isinstance(proper, TypeVarType) else proper


def call_signature(typ: ProperType) -> CallableType | None:
    """That of a function, or of the `__call__` of a protocol."""
    method = typ.type.get_method("__call__") if isinstance(typ, Instance) and typ.type.is_protocol else None
    if isinstance(typ, Instance) and method is not None and isinstance(method.type, CallableType):
        return expand_type_by_instance(bind_self(method.type), read.as_base(typ, method.info.fullname))
    return typ if isinstance(typ, CallableType) else None


def with_dtype(typ: Type, dtype: DTypeValue | None) -> Type:
    """The type with every floating element type in it replaced.

    A user's module has no parameter for that, so its type carries a hidden note for `converted_to` to find.
    """
    new = write.dtype_type(dtype)

    def change(item: Instance | TypeVarType) -> Type | None:
        if not isinstance(item, Instance):
            return None
        if item.type.fullname.startswith(names.LAYERS_PACKAGE) and "E" in item.type.type_vars:
            position = item.type.type_vars.index("E")
            return item.copy_modified(args=[*item.args[:position], new, *item.args[position + 1 :]])
        if is_a(item, names.MODULE) and not item.type.fullname.startswith(names.LAYERS_PACKAGE):
            noted = item.copy_modified(args=[with_dtype(argument, dtype) for argument in item.args])
            return noted.copy_with_extra_attr(CONVERTED, new)
        known = read.dtype_of(item) if read.is_dtype(item) else None
        return new if known is not None and known.kind == "float" else None

    return rewrite(typ, change)


def converted_to(module: Type) -> Type | None:
    """The element type that a user's module was last converted to."""
    return read.hidden(module, CONVERTED)


def with_records_moved(typ: Type, device: Type) -> Type:
    """Notes the move on dataclasses and named tuples that have no parameter for a device."""

    def change(item: Instance | TypeVarType) -> Type | None:
        if not isinstance(item, Instance) or is_a(item, names.TORCH_MODULE) or is_a(item, names.PINNED):
            return item
        is_record = item.type.is_named_tuple or any("dataclass" in base.metadata for base in item.type.mro)
        return item.copy_with_extra_attr(MOVED_TO, device) if is_record and not device_positions(item.type) else None

    return rewrite(typ, change)


def without_place(typ: Type) -> Type:
    """A stock module, and all that it holds, with no device or element type claimed."""
    return with_dtype(on_device(typ, ANY), None)


def holds(typ: Type, base: str, depth: int = 2) -> bool:
    """Whether a value is an instance of the class, or has one among its items or in the fields of a user's class."""
    for part in nested(as_bound(typ), lambda item: type(item) is not CallableType and not is_ours(item)):
        if is_a(part, base):
            return True
        if depth and type(part) is Instance and not part.type.fullname.startswith(names.LIBRARIES):
            if any(field and holds(field, base, depth - 1) for field in own_fields(part.type)):
                return True
    return False


def own_fields(info: TypeInfo) -> list[Type | None]:
    """The types of the attributes that the user's classes give an object. Some may not be inferred yet."""
    own = (base for base in info.mro if not base.fullname.startswith(names.LIBRARIES))
    return [symbol.type for base in own for symbol in base.names.values() if type(symbol.node) is Var]


def moving_parts(typ: Type) -> list[tuple[Instance, DeviceValue]]:
    """The tensors and modules in a type that move with their owner, each with its device, where that is known."""

    def enter(item: ProperType) -> bool:
        opaque = isinstance(item, (CallableType, types.Overloaded, types.TypeType)) or is_a(item, names.PINNED)
        return not opaque and not is_a(item, names.MODULE)

    parts = (item for item in nested(typ, enter) if isinstance(item, Instance))
    placed = ((item, on[0]) for item in parts if (on := read.arguments(item, names.TENSOR, names.MODULE)))
    return [(item, device) for item, on in placed if (device := read.device_of(on))]


def unpinned(typ: Type) -> Type:
    """At run time `Pinned(member)` is the member itself. Only a combinator's type must remember the pin."""
    return rewrite(typ, lambda t: t.args[0] if is_a(t, names.PINNED) else t if is_ours(t) else None)


def as_layer(part: Type) -> Type:
    """A combinator's part as it is stored: a tuple of layers becomes a `Sequential`."""
    proper = get_proper_type(part)
    if isinstance(proper, TupleType):
        proper = write.tuple_type([as_layer(item) for item in proper.items])
    elif isinstance(proper, UnionType):
        return UnionType([as_layer(item) for item in proper.items])
    elif not is_a(proper, "builtins.tuple"):
        return part
    device = next((device for _, device in moving_parts(proper)), None)
    return instance(SEQUENTIAL, write.device_type(device), proper)


def normalize(typ: Type) -> Type:
    """Evaluates size arithmetic and `OnDevice`, reads `int` as an unknown size, and tuples of layers as layers."""
    if type(typ) is Instance and not typ.extra_attrs and (normal := _normalized(typ)) is not None:
        return normal
    return typ if type(typ) in _ATOMS else rewrite(typ, _normalized)


@remembered
def _normalized(typ: Instance | TypeVarType) -> Type | None:
    if isinstance(typ, TypeVarType) or not typ.args:
        return typ
    if len(typ.args) < len(typ.type.type_vars):
        return None
    fullname, name, args = typ.type.fullname, typ.type.name, typ.args
    if fullname in names.ARITHMETIC:
        return write.size_type(read.size_of(typ))
    if fullname in names.ON_DEVICE:
        device = args[1] if name == "OnDevice" else instance(f"typednn._devices.{name.removeprefix('On')}")
        return on_device(normalize(args[0]), device, lazily=True)
    if fullname in (names.TENSOR, names.PARAMETER, names.BUFFER):
        shape = get_proper_type(args[2])
        if isinstance(shape, TupleType):
            shape = shape.copy_modified(items=[_size(item) for item in shape.items])
            shape = instance("builtins.tuple") if len(shape.items) == 1 and _is_any_run(shape.items[0]) else shape
        elif is_a(shape, "builtins.tuple"):
            shape = instance("builtins.tuple")
        return _with_args(typ, ANY if names.class_name(args[0]) == names.DEVICE else args[0], args[1], shape)
    if fullname.startswith(names.LAYERS_PACKAGE):
        parts = [_size(argument) for argument in args]
        if name in LISTING and isinstance(listed := get_proper_type(parts[1]), TupleType):
            parts[1] = listed.copy_modified(items=[as_layer(item) for item in listed.items])
        for position in HOLDING.get(name, ()):
            parts[position] = as_layer(parts[position])
        return _with_args(typ, *parts)
    return None


def _with_args(typ: Instance, *args: Type) -> Instance:
    """Keeps the object if nothing changes, as answers about types are remembered by identity."""
    return typ if args == typ.args and not typ.extra_attrs else typ.copy_modified(args=args)


def _size(typ: Type) -> Type:
    if type(typ) in _ATOMS:
        return typ
    proper = get_proper_type(typ)
    if _is_any_run(proper):
        return write.run_type(ANY_RUN)
    return ANY if names.class_name(proper) == "builtins.int" else normalize(typ)


def _is_any_run(typ: Type) -> bool:
    return isinstance(typ, types.UnpackType) and names.class_name(typ.type) == "builtins.tuple"
