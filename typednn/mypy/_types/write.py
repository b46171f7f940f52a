"""From the values that rules give back to mypy's types."""

from collections.abc import Iterable, Sequence
from functools import reduce

from mypy.types import Instance, LiteralType, NoneType, TupleType, Type, UnpackType

from typednn._rules.sizes import Formula, Product, Quotient, Size, Symbol, is_inferred, lone_symbol
from typednn._rules.values import ANY_SHAPE, DeviceValue, DTypeValue, Many, Run, Shape, TensorValue
from typednn.mypy._state import remembered
from typednn.mypy._types import names
from typednn.mypy._types.names import ANY, instance
from typednn.mypy._types.read import CURRENT, DEVICE_CLASSES, DTYPE_CLASSES, KEY, UNLIKE

_DEVICE_NAMES = {key: fullname for fullname, key in DEVICE_CLASSES.items()}
_DTYPE_NAMES = {dtype: f"{names.DTYPES_MODULE}.{name}" for name, dtype in DTYPE_CLASSES.items()}
# torch's own limit. mypy could not even print some numbers past it.
_LARGEST_SIZE = 2**63 - 1
# A longer formula over run-time sizes could hardly ever be told from another, and only costs time.
_LONGEST_RUN_TIME_FORMULA = 6


def literal(value: int | str) -> LiteralType:
    return LiteralType(value, instance(f"builtins.{type(value).__name__}"))


def _operation(name: str, left: Type, right: Type) -> Type:
    return instance(f"typednn._types.static.{name}", left, right)


def _origin(origin: object) -> Type:
    assert isinstance(origin, Type)
    return origin


def _factor(factor: Symbol | Quotient) -> Type:
    if isinstance(factor, Symbol):
        return _origin(factor.origin)
    return _operation("Div", size_type(factor.numerator), size_type(factor.denominator))


def _term(product: Product, coefficient: int) -> Type:
    scale = [] if product and coefficient == 1 else [literal(coefficient)]
    return reduce(lambda a, b: _operation("Mul", a, b), [*scale, *map(_factor, product)])


@remembered
def size_type(size: Size) -> Type:
    if not isinstance(size, Formula):
        return literal(size) if isinstance(size, int) and abs(size) <= _LARGEST_SIZE else ANY
    if any(abs(coefficient) > _LARGEST_SIZE for _, coefficient in size.terms):
        return ANY
    if is_inferred(size) and sum(1 for _ in size.factors()) > _LONGEST_RUN_TIME_FORMULA:
        return ANY
    if (lone := lone_symbol(size)) is not None:
        return _origin(lone.origin)
    first, *others = sorted(size.terms, key=lambda term: term[1] < 0)
    total = _term(*first)
    for product, coefficient in others:
        total = _operation("Sub" if coefficient < 0 else "Add", total, _term(product, abs(coefficient)))
    return total


def run_time_size(name: str, key: str, unlike: str) -> Type:
    size = instance(names.RUN_TIME_SIZE, literal(name))
    return size.copy_with_extra_attr(KEY, literal(key)).copy_with_extra_attr(UNLIKE, literal(unlike))


def dim_type(size: Size) -> Type:
    """The type of an `int` that holds this size."""
    return instance(names.DIM, size_type(size)) if isinstance(size, (int, Formula)) else instance("builtins.int")


def device_type(device: DeviceValue | None) -> Type:
    if device is None:
        return ANY
    if device.origin is not None:
        return _origin(device.origin)
    typ = instance(_DEVICE_NAMES[device.key], *([size_type(device.index)] if device.key == "cuda" else []))
    return typ.copy_with_extra_attr(CURRENT, ANY) if device.is_current else typ


def dtype_type(dtype: DTypeValue | None) -> Type:
    if dtype is None:
        return ANY
    return _origin(dtype.origin) if dtype.origin is not None else instance(_DTYPE_NAMES[dtype])


def tuple_type(items: Sequence[Type], fallback: Instance | None = None) -> TupleType:
    return TupleType(list(items), fallback or instance("builtins.tuple"))


def run_type(run: Run) -> Type:
    if run.origin is not None:
        return UnpackType(_origin(run.origin))
    # Not Any: mypy would take `(..., ?)` for a kind of `(?, ?)`, and drop it from a union of the two.
    return UnpackType(instance("builtins.tuple", instance("builtins.int")))


def shape_type(shape: Shape) -> Type:
    if shape == ANY_SHAPE:
        return instance("builtins.tuple")
    return tuple_type([run_type(size) if isinstance(size, Run) else size_type(size) for size in shape])


def tensor_type(tensor: TensorValue, fullname: str = names.TENSOR) -> Instance:
    return instance(fullname, device_type(tensor.device), dtype_type(tensor.dtype), shape_type(tensor.shape))


def setting_type(setting: object) -> Type:
    """The type argument that records a layer's constructor argument."""
    if setting is None:
        return NoneType()
    if isinstance(setting, (int, str)):
        return literal(setting)
    if isinstance(setting, tuple) and not any(isinstance(item, Run) for item in setting):
        return tuple_type(list(map(setting_type, setting)))
    return size_type(setting) if isinstance(setting, Formula) else ANY


def result_type(result: object) -> Type:
    """The type of what `Op.apply` gave."""
    if isinstance(result, TensorValue):
        return tensor_type(result)
    if isinstance(result, Many):
        return instance("builtins.tuple", result_type(result.item))
    return tuple_type(list(map(result_type, result))) if isinstance(result, Iterable) else ANY
