"""From mypy's types to the values that rules work on."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Final, TypeVar

from mypy import types
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import TypeInfo
from mypy.types import Instance, NoneType, ProperType, TupleType, Type, TypeVarType, UnionType, get_proper_type

from typednn._rules import values
from typednn._rules.libraries.objects import Generator
from typednn._rules.sizes import ANY_SIZE, OPERATORS, UNKNOWN, Size, Unknown, named_size, symbol, symbols_in
from typednn._rules.structs import dataclass, field
from typednn._rules.values import ANY_RUN, ANY_SHAPE, DeviceValue, DTypeValue, Many, Run, Shape, TensorValue
from typednn.mypy._state import build, remembered
from typednn.mypy._types import names, notes

T = TypeVar("T")

_DEVICES: Final = {f"typednn._devices.{name}": name.lower() for name in ("Cpu", "Cuda", "Mps", "Meta", "Chosen", "Sim")}
DEVICE_CLASSES: Final = {**_DEVICES, names.RUN_TIME_DEVICE: values.RUN_TIME.key}
DTYPE_CLASSES: Final = {
    "Floating": values.FLOATING,
    "F16": values.FLOAT16,
    "BF16": values.BFLOAT16,
    "F32": values.FLOAT32,
    "F64": values.FLOAT64,
    "U8": values.UINT8,
    "I32": values.INT32,
    "I64": values.INT64,
    "Boolean": values.BOOL,
}
_OPERATIONS: Final = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "floordiv"}
# The notes on a run-time size, which hold the fields of its symbol.
KEY: Final = f"{names.NOTE}key"
UNLIKE: Final = f"{names.NOTE}unlike"
CURRENT: Final = f"{names.NOTE}current"
# On the type of `width: Dim[W] = 64`, the size for a caller who leaves it out. mypy's cache keeps no defaults.
DEFAULT: Final = f"{names.NOTE}default"
_SCALARS: Final = {f"builtins.{x.kind}": x for x in (Unknown("bool"), ANY_SIZE, Unknown("float"), Unknown("str"))}


@dataclass
class Guarded:
    """What to read as unknown, because the code has tested it or runs under autocast."""

    sizes: set[Size] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    dtypes: set[DTypeValue] = field(default_factory=set)
    ranks: bool = False
    # Whether a named run of axes, such as `*Batch`, may be of any one length.
    runs: bool = False
    precision: bool = False
    # Whether a symbol may equal other sizes after all.
    symbols: bool = False

    def size(self, size: Size) -> Size:
        tested = size in self.sizes or any(symbols_in(size) & symbols_in(other) for other in self.sizes)
        return ANY_SIZE if tested else size


@contextmanager
def hide_guarded(guarded: Guarded) -> Iterator[None]:
    state = build()
    before = state.guarded, state.answers
    state.guarded, state.answers = guarded, defaultdict(dict)  # Meanwhile the same questions have other answers.
    try:
        yield
    finally:
        state.guarded, state.answers = before


def variable_key(variable: types.TypeVarLikeType) -> str:
    return f"{variable.name}@{variable.id.namespace}:{variable.id.raw_id}"


def union_items(typ: Type) -> list[ProperType]:
    if not isinstance(proper := get_proper_type(typ), UnionType):
        return [proper]
    return [get_proper_type(item) for item in types.flatten_nested_unions([typ])]


def _shared(typ: UnionType, read: Callable[[Type], T], share: Callable[[T, T], T]) -> T:
    return reduce(share, map(read, typ.items))


def as_base(typ: Instance, fullname: str) -> Instance:
    if typ.type.fullname == fullname:
        return typ
    return map_instance_to_supertype(typ, next(base for base in typ.type.mro if base.fullname == fullname))


def arguments(typ: Type, *bases: str) -> tuple[Type, ...]:
    """The type arguments that an instance gives the first of these classes that it derives from, if any."""
    proper = get_proper_type(typ)
    return next((as_base(proper, base).args for base in bases if names.is_a(proper, base)), ())


def fixed_items(typ: Type) -> list[Type] | None:
    """Those of a tuple whose length is known."""
    proper = get_proper_type(typ)
    return proper.items if isinstance(proper, TupleType) and types.UnpackType not in map(type, proper.items) else None


def instance_of(typ: Type | None) -> Instance:
    """The instance that a class's type is. That of a named tuple is its fallback, and anything else is an `object`."""
    proper = get_proper_type(typ)
    proper = proper.partial_fallback if isinstance(proper, TupleType) else proper
    return proper if isinstance(proper, Instance) else names.instance("builtins.object")


def hidden(typ: Type, name: str) -> Type | None:
    """An extra attribute of the type."""
    extra = instance_of(typ).extra_attrs
    return extra.attrs.get(name) if extra else None


def literal_of(typ: ProperType) -> object:
    """The value of a literal type, or None."""
    literal = typ.last_known_value if isinstance(typ, Instance) else typ
    return literal.value if isinstance(literal, types.LiteralType) and not literal.is_enum_literal() else None


def size_name(typ: ProperType) -> str:
    """The name in `Literal["heads"]`, or of a `NewType` of `int`."""
    if isinstance(typ, Instance):
        return typ.type.name if typ.type.is_newtype and typ.type.has_base("builtins.int") else ""
    return name if isinstance(name := literal_of(typ), str) else ""


@remembered
def size_of(typ: Type) -> Size:
    """The size that a type argument stands for, or that an `int` or `Dim` holds."""
    proper = get_proper_type(typ)
    guarded = build().guarded
    size: Size = ANY_SIZE
    if type(literal := literal_of(proper)) is int:
        size = literal
    elif isinstance(proper, TypeVarType) and not proper.id.is_meta_var():
        is_lenient = bool(guarded and guarded.symbols)
        per_call = proper.id.raw_id < 0 if not proper.id.namespace.endswith(".__init__") else None
        size = symbol(proper.name, variable_key(proper), proper, is_lenient, per_call=per_call)
    elif name := size_name(proper):
        size = named_size(name, proper, inferred=bool(guarded and guarded.symbols))
    elif isinstance(proper, Instance) and proper.type.fullname == names.RUN_TIME_SIZE and proper.extra_attrs:
        notes = proper.extra_attrs.attrs
        name, key, unlike = (str(literal_of(get_proper_type(t))) for t in (proper.args[0], notes[KEY], notes[UNLIKE]))
        size = symbol(name, key, proper, inferred=True, unlike=unlike)
    elif isinstance(proper, UnionType):
        sizes = set(map(size_of, proper.items))
        size = sizes.pop() if len(sizes) == 1 else ANY_SIZE
    elif isinstance(proper, Instance) and proper.type.fullname == names.DIM:
        size = size_of(proper.args[0])
    elif isinstance(proper, Instance) and proper.type.fullname in names.ARITHMETIC:
        size = OPERATORS[_OPERATIONS[proper.type.name]](*map(size_of, proper.args))
    return guarded.size(size) if guarded else size


def _typed_tensor(tensor: Instance) -> TensorValue:
    device, dtype, shape = as_base(tensor, names.TENSOR).args
    return TensorValue(device_of(device), dtype_of(dtype), shape_of(shape))


def _device_keys(info: TypeInfo) -> list[str]:
    bases = (base.fullname for base in info.mro if base.has_base(names.DEVICE))
    return [DEVICE_CLASSES.get(base, base) for base in bases if base != names.DEVICE]


def is_device(typ: Type) -> bool:
    """Whether this is a `Device` type or a type variable that stands for one."""
    proper = get_proper_type(typ)
    while isinstance(proper, TypeVarType):
        proper = get_proper_type(proper.values[0] if proper.values else proper.upper_bound)
    return isinstance(proper, Instance) and proper.type.has_base(names.DEVICE)


@remembered
def device_of(typ: Type) -> DeviceValue | None:
    """The device that a type argument stands for, or that a `Device`, `torch.device` or string names."""
    device, guarded = _device_of(get_proper_type(typ)), build().guarded
    return None if device is None or (guarded and device.key in guarded.devices) else device


def _device_of(typ: ProperType) -> DeviceValue | None:
    if isinstance(typ, UnionType):
        return _shared(typ, device_of, values.shared_device)
    if isinstance(literal := literal_of(typ), str):
        return values.parse_device(literal)
    if isinstance(typ, TypeVarType) and is_device(typ) and not typ.id.is_meta_var():
        bound = get_proper_type(typ.upper_bound)
        ancestors = frozenset(_device_keys(bound.type) if isinstance(bound, Instance) else ())
        return DeviceValue(typ.name, variable_key(typ), ancestors=ancestors, origin=typ)
    if not isinstance(typ, Instance):
        return None
    if typ.type.fullname in (names.DEVICE_OF, names.DEVICE_NAME):
        return device_of(typ.args[0])
    if not typ.type.has_base(names.DEVICE) or typ.type.fullname == names.DEVICE:
        return None
    key, *ancestors = _device_keys(typ.type)
    if typ.type.is_intersection:
        return None
    if key in (values.CHOSEN.key, values.RUN_TIME.key):
        return values.CHOSEN if key == values.CHOSEN.key else values.RUN_TIME
    index = size_of(typ.args[0]) if len(typ.args) == 1 else ANY_SIZE
    builtin = typ.type.fullname in DEVICE_CLASSES
    name, is_current = key if builtin else typ.type.name, bool(typ.extra_attrs and CURRENT in typ.extra_attrs.attrs)
    return DeviceValue(name, key, index, frozenset(ancestors), None if builtin else typ, is_current)


def is_dtype(typ: Type) -> bool:
    return names.class_name(typ).startswith(names.DTYPES_MODULE + ".")


def dtype_of(typ: Type) -> DTypeValue | None:
    """The element type that a type argument stands for, or that a `torch.dtype` holds."""
    proper = get_proper_type(typ)
    dtype, guarded = None, build().guarded
    if isinstance(proper, UnionType):
        dtype = _shared(proper, dtype_of, values.shared_dtype)
    elif isinstance(proper, TypeVarType) and not proper.id.is_meta_var():
        dtype = DTypeValue(proper.name, None, variable_key(proper), proper)
    elif isinstance(proper, Instance) and proper.type.fullname == names.DTYPE_OF:
        dtype = dtype_of(proper.args[0])
    elif isinstance(proper, Instance) and is_dtype(proper):
        dtype = DTYPE_CLASSES[proper.type.name]
    if guarded and dtype in guarded.dtypes:
        return None
    return values.FLOATING if guarded and guarded.precision and dtype in values.NARROW else dtype


def _items(typ: TupleType, read: Callable[[Type], T]) -> tuple[T | Run, ...]:
    items: list[T | Run] = []
    for item in typ.items:
        packed = get_proper_type(item.type) if isinstance(item, types.UnpackType) else None
        if packed is None:
            items.append(read(item))
        elif isinstance(packed, TupleType):
            items.extend(_items(packed, read))
        elif isinstance(packed, types.TypeVarTupleType) and not packed.id.is_meta_var():
            guarded = build().guarded
            items.append(ANY_RUN if guarded and guarded.runs else Run(packed.name, variable_key(packed), packed))
        else:
            items.append(ANY_RUN)
    return tuple(items)


@remembered
def shape_of(typ: Type) -> Shape:
    proper = get_proper_type(typ)
    if isinstance(proper, UnionType):
        return _shared(proper, shape_of, values.shared_shape)
    if not isinstance(proper, TupleType) or ((guarded := build().guarded) and guarded.ranks):
        return ANY_SHAPE
    return _items(proper, size_of)


@remembered
def tensor_of(typ: Type) -> TensorValue | None:
    """What is known of a tensor, or None if the type is not certainly a tensor."""
    proper = get_proper_type(typ)
    if isinstance(proper, TypeVarType):
        return tensor_of(proper.upper_bound)
    if isinstance(proper, UnionType):
        tensors = [tensor for item in proper.items if (tensor := tensor_of(item))]
        return reduce(values.shared_tensor, tensors) if 0 < len(tensors) == len(proper.items) else None
    if names.is_a(proper, names.TENSOR):
        return _typed_tensor(proper)
    return TensorValue() if names.is_a(proper, names.TORCH_TENSOR) else None


def setting_of(typ: Type, *, words: bool = False) -> object:
    """The constructor argument that a layer's type argument stands for. A string is a named size, but for `words`."""
    proper = get_proper_type(typ)
    if isinstance(proper, TupleType):
        return _items(proper, setting_of)
    if isinstance(proper, NoneType):
        return None
    literal = literal_of(proper)
    return literal if isinstance(literal, bool) or (words and isinstance(literal, str)) else size_of(proper)


@remembered
def value_of(typ: Type) -> object:
    """What is known of an argument from its type."""
    proper = get_proper_type(typ)
    if (tensor := tensor_of(proper)) is not None:
        return tensor
    if isinstance(proper, UnionType):
        return _shared(proper, value_of, values.shared_value)
    if isinstance(proper, NoneType):
        return None
    if isinstance(literal := literal_of(proper), (bool, str)):
        return literal
    if literal is not None or names.is_a(proper, names.DIM):
        return size_of(proper)
    if isinstance(proper, TupleType):
        return _items(proper, value_of)
    if is_device(proper) or names.class_name(proper) in (names.DEVICE_OF, names.DEVICE_NAME):
        return device_of(proper) or UNKNOWN
    if not isinstance(proper, Instance):
        return UNKNOWN
    if proper.type.fullname == names.DTYPE_OF:
        return dtype_of(proper) or UNKNOWN
    if proper.type.fullname == names.GENERATOR and (place := tensor_of(notes.of(proper).get(notes.PLACE, names.ANY))):
        return Generator(place.device)
    if proper.type.has_base("typing.Sequence") and not proper.type.has_base("builtins.str"):
        item = get_proper_type(as_base(proper, "typing.Sequence").args[0])
        if names.is_a(item, "builtins.int") and not names.is_a(item, "builtins.bool"):
            return values.Listed(ANY_SHAPE) if proper.type.has_base("builtins.list") else ANY_SHAPE
        # Lists of lists are not looked into: a recursive alias would never end.
        return Many(tensor_of(item) or _SCALARS.get(names.class_name(item), UNKNOWN))
    return _SCALARS.get(proper.type.fullname, UNKNOWN)
