"""NumPy arrays and scalars as values."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from typednn._rules.broadcasting import is_higher_kind, number_dtype
from typednn._rules.libraries.objects import Function, LibraryValue
from typednn._rules.rearranging import one_run
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown, product_of
from typednn._rules.structs import dataclass
from typednn._rules.values import (
    ANY_SHAPE,
    BFLOAT16,
    CPU,
    FLOAT32,
    FLOAT64,
    FLOATING,
    UINT8,
    DTypeValue,
    Many,
    Shape,
    TensorValue,
    fixed,
    has_rank,
    shared_dtype,
    shared_shape,
    show,
)


@dataclass(frozen=True)
class ArrayValue(LibraryValue):
    """An array, or with no axes a scalar. `number` is the value of a scalar, which may go on to be a size."""

    dtype: DTypeValue | None = None
    shape: Shape = ANY_SHAPE
    number: int | float | None = None

    @property
    def tensor(self) -> TensorValue:
        return TensorValue(CPU, self.dtype, self.shape)

    def as_number(self) -> object:
        if self.number is not None:
            return self.number
        kind = self.dtype.kind if self.dtype else None
        return Unknown(kind) if kind in ("int", "float", "bool") else UNKNOWN

    def methods(self) -> Mapping[str, Function]:
        # Most programs never reach an array, and need not pay for the rules.
        from typednn._rules.libraries.numpy import METHODS

        return METHODS

    def attribute(self, name: str) -> object:
        ranked = has_rank(self.shape)
        return {
            "shape": self.shape,
            "dtype": self.dtype or UNKNOWN,
            "ndim": len(self.shape) if ranked else ANY_SIZE,
            "size": product_of(fixed(self.shape)) if ranked else ANY_SIZE,
            "T": ArrayValue(self.dtype, self.shape[::-1] if ranked else ANY_SHAPE),
        }.get(name, UNKNOWN)

    def shared(self, other: object) -> object:
        if self == other or not isinstance(other, ArrayValue):
            return super().shared(other)
        return ArrayValue(shared_dtype(self.dtype, other.dtype), shared_shape(self.shape, other.shape))

    def is_a(self, class_name: str) -> bool | None:
        if class_name == "numpy.ndarray" and self.shape not in ((), ANY_SHAPE):
            return True
        return super().is_a(class_name)

    def __str__(self) -> str:
        return f"numpy {self.dtype or '?'} {show(self.shape)}"


def array_of(x: TensorValue) -> ArrayValue:
    return ArrayValue(x.dtype, x.shape)


def holds_array(data: object) -> bool:
    if isinstance(data, tuple):
        return any(map(holds_array, data))
    return holds_array(data.item) if isinstance(data, Many) else isinstance(data, ArrayValue)


def to_array(data: object, python_float: DTypeValue | None = FLOAT64) -> ArrayValue:
    """The array that nested lists, numbers or a tensor make."""
    if isinstance(data, ArrayValue):
        return data
    if isinstance(data, TensorValue):
        return array_of(data)
    if isinstance(data, Many):
        item = to_array(data.item, python_float)
        return ArrayValue(item.dtype, (ANY_SIZE, *item.shape))
    if isinstance(data, tuple):
        items = [to_array(item, python_float) for item in data] or [ArrayValue(python_float, ())]
        shape = reduce(shared_shape, (item.shape for item in items))
        dtype = reduce(wider, (item.dtype for item in items))
        return ArrayValue(dtype, one_run((len(data) if has_rank(data) else ANY_SIZE, *shape)))
    number = number_dtype(data, FLOAT64)
    return ArrayValue(python_float if number == FLOAT64 else number, ()) if number else ArrayValue()


def wider(left: DTypeValue | None, right: DTypeValue | None) -> DTypeValue | None:
    """The element type in which two arrays meet, as NumPy 2 has it."""
    if left == right:
        return left
    if left is None or right is None or "complex" in (left.kind, right.kind):
        return None
    high, low = (right, left) if right == FLOAT64 or is_higher_kind(right, left) else (left, right)
    if high.kind == low.kind == "float":
        return (
            None if BFLOAT16 in (left, right) or FLOATING in (left, right) else FLOAT64 if high == FLOAT64 else FLOAT32
        )
    if high.kind == "float" and low.kind == "int" and high != FLOATING:
        return high if low == UINT8 else FLOAT64
    return high if high == FLOAT64 or low.kind == "bool" else None
