"""Full names of the library's classes, and ways to find symbols and recognise types by them."""

from typing import Final, TypeGuard

from mypy.lookup import lookup_fully_qualified
from mypy.nodes import MypyFile, SymbolNode, TypeAlias, TypeInfo
from mypy.types import AnyType, Instance, Type, TypeOfAny, get_proper_type

from typednn.mypy._state import build

# Every project reads these, they are most of what it reads, and nothing in them is built on typednn.
FOREIGN: Final = ("builtins.", "typing.", "torch.", "numpy.", "sympy.")
LIBRARIES: Final = (*FOREIGN, "typednn.")

TENSOR: Final = "typednn._types.tensor.Tensor"
PARAMETER: Final = "typednn._types.tensor.Parameter"
BUFFER: Final = "typednn._types.tensor.Buffer"
DIM: Final = "typednn._types.sizes.Dim"
DEVICE: Final = "typednn._devices.Device"
MODULE: Final = "typednn._module.Module"
PINNED: Final = "typednn._moves.pinned.Pinned"
TO_DEVICE: Final = "typednn._moves.values.ToDevice"
DEVICE_OF: Final = "typednn._types.static.DeviceOf"
DEVICE_NAME: Final = "typednn._types.static.DeviceName"
DTYPE_OF: Final = "typednn._types.static.DTypeOf"
SIZES: Final = "typednn._types.static.Size"
RUN_TIME_SIZE: Final = "typednn._types.static.RunTimeSize"
RUN_TIME_DEVICE: Final = "typednn._types.static.RunTimeDevice"
TORCH_TENSOR: Final = "torch._tensor.Tensor"
TORCH_PARAMETER: Final = "torch.nn.parameter.Parameter"
TORCH_MODULE: Final = "torch.nn.modules.module.Module"
TORCH_DEVICE: Final = "torch._C.device"
TORCH_DTYPE: Final = "torch._C.dtype"
TORCH_SIZE: Final = "torch._C.Size"
GENERATOR: Final = "torch._C.Generator"
LAYERS_PACKAGE: Final = "typednn._layers."
DTYPES_MODULE: Final = "typednn._dtypes"

# The plain type that each typed one stands for at run time.
PLAIN: Final = {
    TENSOR: TORCH_TENSOR,
    PARAMETER: TORCH_PARAMETER,
    BUFFER: "torch.nn.parameter.Buffer",
    DIM: "builtins.int",
    SIZES: TORCH_SIZE,
    DEVICE_OF: TORCH_DEVICE,
    DEVICE_NAME: "builtins.str",
    DTYPE_OF: TORCH_DTYPE,
}
OPERATIONS: Final = ("Add", "Sub", "Mul", "Div")
# Users write the classes in `sizes`; the plugin answers with those in `static`.
ARITHMETIC: Final = frozenset(f"typednn._types.{file}.{name}" for file in ("sizes", "static") for name in OPERATIONS)
# `OnDevice[T, D]` stays as it is written while `T` is a type variable.
MOVED: Final = "typednn._types.on_device.OnDevice"
ON_DEVICE: Final = frozenset(f"typednn._types.on_device.{name}" for name in ("OnDevice", "OnCpu", "OnCuda"))
# Hidden notes on a type are extra attributes whose names no code can spell.
NOTE: Final = "note: "

ANY: Final = AnyType(TypeOfAny.special_form)


def library_loaded() -> bool:
    """Whether mypy has got as far as typednn. What it checks before, such as all of torch, cannot be built on it."""
    return (module := build().modules.get("typednn._types.tensor")) is not None and "Tensor" in module.names


def find(fullname: str) -> SymbolNode | None:
    """What a full name means. An alias of a class means the class."""
    (parent, _, name), modules = fullname.rpartition("."), build().modules
    # Nearly every name is at the top of a module, and this is asked several times for each call.
    symbol = modules[parent].names.get(name) if parent in modules else lookup_fully_qualified(fullname, modules)
    node = symbol.node if symbol else None
    target = get_proper_type(node.target) if isinstance(node, TypeAlias) else None
    return target.type if isinstance(target, Instance) else node


def file_of(fullname: str) -> MypyFile:
    """The module that defines a name."""
    return build().modules.get(fullname) or file_of(fullname.rpartition(".")[0] or "builtins")


def instance(fullname: str, *args: Type) -> Instance:
    """An instance of a class that must exist. Omitted type arguments are Any."""
    blank: Instance = build().by_name(_blank, fullname)
    return Instance(blank.type, args + blank.args[len(args) :]) if args else blank


def _blank(fullname: str) -> Instance:
    info = find(fullname)
    assert isinstance(info, TypeInfo), fullname
    return Instance(info, [ANY] * len(info.type_vars))


def is_a(typ: Type, fullname: str) -> TypeGuard[Instance]:
    """Whether a proper type is an instance of the class or of a subclass."""
    return isinstance(typ, Instance) and typ.type.has_base(fullname)


def class_name(typ: Type) -> str:
    """The full name of the class of an instance, or "" for any other type."""
    proper = get_proper_type(typ)
    return proper.type.fullname if isinstance(proper, Instance) else ""


def library_layer(info: TypeInfo, inheriting: str | None = None) -> TypeInfo | None:
    """The public layer that a class is or derives from, unless it overrides the method `inheriting` on the way."""
    for base in info.mro:
        if base.fullname.startswith(LAYERS_PACKAGE):
            return None if base.name.startswith("_") else base
        if inheriting in base.names:
            return None
    return None
