"""What a hint such as `Float[Cpu, B, Literal[784]]` says, and whether a value fits it.

Only what the hint fixes by itself is checked here. A type variable, or anything else unknown, fits all.
"""

import functools
import operator
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, get_args, get_origin

import torch
from typing_extensions import TypeVar, Unpack

from typednn import _dtypes
from typednn._devices import Chosen, Cuda, Device

A = TypeVar("A", covariant=True, default=Any)
B = TypeVar("B", covariant=True, default=Any)


class Add(Generic[A, B]):
    """The size `A + B`."""

    __module__ = "typednn"


class Sub(Generic[A, B]):
    """The size `A - B`."""

    __module__ = "typednn"


class Mul(Generic[A, B]):
    """The size `A * B`."""

    __module__ = "typednn"


class Div(Generic[A, B]):
    """The size `A // B`."""

    __module__ = "typednn"


ARITHMETIC: dict[object, Callable[[int, int], int]] = {
    Add: operator.add,
    Sub: operator.sub,
    Mul: operator.mul,
    Div: operator.floordiv,
}
ANY_SHAPE = (Unpack[tuple[Any, ...]],)

_DTYPES: dict[object, tuple[torch.dtype, ...]] = {
    _dtypes.F32: (torch.float32, torch.float16, torch.bfloat16),
    _dtypes.F64: (torch.float64,),
    _dtypes.F16: (torch.float16,),
    _dtypes.BF16: (torch.bfloat16,),
    _dtypes.I64: (torch.int64,),
    _dtypes.I32: (torch.int32,),
    _dtypes.U8: (torch.uint8,),
    _dtypes.Boolean: (torch.bool,),
}


@dataclass(frozen=True)
class TensorParts:
    """The arguments of a tensor hint, as written. `shape` may hold one entry that `is_variadic`."""

    base: type[torch.Tensor] = torch.Tensor
    device: Any = Any
    element: Any = Any
    shape: tuple[Any, ...] = ANY_SHAPE

    def wrong_shape(self, value: torch.Tensor) -> str:
        wanted = ", ".join(map(describe, self.shape)) + ("," if len(self.shape) == 1 else "")
        return f"has shape {tuple(value.shape)}, not ({wanted})"


@dataclass(frozen=True)
class DimParts:
    """The argument of a `Dim` hint, as written."""

    size: Any = Any


def is_variadic(size: object) -> bool:
    """Whether a size stands for any number of dimensions, like `*Batch` or `*tuple[Any, ...]`."""
    is_unpack = get_origin(size) in (Unpack, typing.Unpack)
    return size is ... or is_unpack or getattr(size, "__unpacked__", False)


def is_device_hint(hint: Any) -> bool:
    """Whether the hint is a device type, or a type variable for one."""
    if isinstance(hint, typing.TypeVar):
        return any(map(is_device_hint, (hint.__bound__, *hint.__constraints__)))
    origin = get_origin(hint) or hint
    return isinstance(origin, type) and issubclass(origin, Device)


def is_type_alias(hint: object) -> bool:
    # By name, since `typing` and `typing_extensions` each have such a class.
    return type(hint).__name__ == "TypeAliasType"


def default_of(parameter: Any) -> Any:
    """What a type parameter stands for when no argument is given for it."""
    return parameter.__default__ if hasattr(parameter, "has_default") and parameter.has_default() else Any


def sizes_in(shape: object) -> tuple[Any, ...]:
    """The sizes of a shape written as `tuple[...]`."""
    shape = _resolved(shape)
    if get_origin(shape) is not tuple or shape is typing.Tuple or ... in get_args(shape):  # noqa: UP006
        return ANY_SHAPE
    return flattened(get_args(shape))


def flattened(sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    """`sizes` with each `*tuple[A, B]` written out."""
    flat: list[Any] = []
    for size in sizes:
        packed = get_args(size)[0] if get_origin(size) in (Unpack, typing.Unpack) else size
        flat += sizes_in(packed) if is_variadic(size) and get_origin(packed) is tuple else [size]
    return tuple(flat)


def values_of(size: object) -> tuple[int, ...] | None:
    """The values that a size allows, or None if it allows any."""
    values: list[int] = []
    for option in _options(size):
        if isinstance(option, int):
            values.append(option)
            continue
        if get_origin(option) not in ARITHMETIC:
            return None
        left, right = map(values_of, get_args(option))
        if left is None or right is None or (get_origin(option) is Div and 0 in right):
            return None
        values += [ARITHMETIC[get_origin(option)](a, b) for a in left for b in right]
    return tuple(values)


def is_named(size: object) -> bool:
    """Whether a size is one such as `Literal["heads"]`, or a `NewType` of `int`."""
    if get_origin(size) is Literal:
        return [*map(type, get_args(size))] == [str]
    return getattr(size, "__supertype__", None) is int


def variable_of(size: Any) -> Any:
    """What a size is bound under: a type variable itself, or a name. None for any other size."""
    size = _resolved(size)
    if is_named(size):
        return describe(size)
    return size if isinstance(size, typing.TypeVar | typing.TypeVarTuple) else None


def describe(part: Any) -> str:
    """A part of a hint, as short as in an error message: `784`, `B`, `Cuda[1]`."""
    origin, args = get_origin(part), get_args(part)
    if origin is Literal and is_named(part):
        return str(args[0])
    if origin in (Literal, typing.Union, types.UnionType):
        return " | ".join(map(describe, args))
    if origin in (Unpack, typing.Unpack):
        return f"*{describe(args[0])}"
    if origin is not None:
        return f"{'*' * is_variadic(part)}{describe(origin)}[{', '.join(map(describe, args)) or '()'}]"
    if isinstance(part, typing.ForwardRef):
        return repr(part.__forward_arg__)
    return "..." if part is ... else str(getattr(part, "__name__", None) or repr(part))


def device_fits(device: object, actual: torch.device) -> bool:
    return any(_device_fits(option, actual) for option in _options(device))


def dtype_fits(element: object, actual: torch.dtype) -> bool:
    return any(_dtype_fits(option, actual) for option in _options(element))


def _resolved(part: Any) -> Any:
    while is_type_alias(part):
        part = part.__value__
    return part


def _options(part: object) -> list[Any]:
    part = _resolved(part)
    if get_origin(part) in (Literal, typing.Union, types.UnionType):
        return [option for member in get_args(part) for option in _options(member)]
    return [part]


def _size_fits(size: object, actual: object) -> bool:
    values = values_of(size)
    return values is None or actual in values


def _dtype_fits(element: object, dtype: torch.dtype) -> bool:
    if element is _dtypes.Floating:
        return dtype.is_floating_point
    return element not in _DTYPES or dtype in _DTYPES[element]


def _device_fits(device: Any, actual: torch.device) -> bool:
    if get_origin(device) is Cuda:
        return actual.type == "cuda" and _size_fits(get_args(device)[0], actual.index)
    return backend_of(get_origin(device) or device) in (None, actual.type)


@functools.cache
def backend_of(device: Any) -> str | None:
    if not isinstance(device, type) or not issubclass(device, Device) or device in (Device, Chosen):
        return None
    make: Callable[..., Device] = device
    # A class does not say which back end it stands for, but an instance does.
    for args in ((), (0,)):
        try:
            kind = make(*args).type
        except Exception:  # The constructor is the user's, and may take anything.
            continue
        # One that takes the whole name hands the 0 back, and may stand for any back end.
        return None if kind == "0" else kind
    return None
