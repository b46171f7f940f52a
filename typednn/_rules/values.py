"""What rules take and give: devices, element types and tensors, each of which may be partly unknown."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Final, Literal, TypeAlias

from typednn._rules.fixes import Fix
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable, Unknown, differ
from typednn._rules.structs import dataclass, field, replace


class Mismatch(Exception):
    """The program is wrong. The message is one line: the `problem`, with both sides, and then the `fix`.

    `operands` are the tensors that clash, and the first is the one that the fix would change.
    """

    def __init__(
        self, part: Literal["device", "shape", "dtype"], problem: str, *operands: TensorValue, fix: Fix = ""
    ) -> None:
        super().__init__()
        self.part, self.problem, self.operands, self.fix = part, problem, operands, fix

    def __str__(self) -> str:
        return f"{self.problem}; {self.fix}" if self.fix else self.problem


@dataclass(frozen=True)
class DeviceValue:
    """A device type or type variable. `origin` is whatever the caller needs to turn it back into a type."""

    name: str
    key: str
    index: Size = ANY_SIZE
    ancestors: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    origin: object = field(default=None, compare=False, repr=False)
    # A GPU that was named without an index, by a program that chooses none. Nothing says that it is a later one.
    is_current: bool = field(default=False, compare=False, repr=False)

    def differs_from(self, other: DeviceValue) -> bool:
        if self is other:
            return False
        for current, numbered in ((self, other), (other, self)):
            if current.is_current and isinstance(numbered.index, int) and numbered.index > 0:
                return True
        if RUN_TIME.key in (self.key, other.key):
            return CPU.key in (self.key, other.key)
        related = self.key == other.key or self.key in other.ancestors or other.key in self.ancestors
        return not related or differ(self.index, other.index)

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return self.name if isinstance(self.index, Unknown) else f"{self.name}:{self.index}"


CPU: Final = DeviceValue("cpu", "cpu")
CUDA: Final = DeviceValue("cuda", "cuda")
CHOSEN: Final = DeviceValue("the chosen device", "chosen")
# A device named by a setting. It may be any device, and code that needs it to be the CPU has forgotten a move.
RUN_TIME: Final = DeviceValue("a device set at run time", "run time")


def parse_device(name: str) -> DeviceValue | None:
    """The device that a string such as "cuda:1" names, if we have a type for it."""
    match = re.fullmatch(r"(cpu|cuda|mps|meta|sim)(?::([0-9]+))?", name)
    if match is None:
        return None
    kind, index = match.groups()
    return DeviceValue(kind, kind, int(index) if kind == "cuda" and index else ANY_SIZE)


def named_device(value: object) -> DeviceValue | None:
    """The device that an argument names. A bare index may be on any accelerator."""
    return parse_device(value) if isinstance(value, str) else value if isinstance(value, DeviceValue) else None


@dataclass(frozen=True)
class DTypeValue:
    """An element type, or a type variable that stands for one (then `kind` is None)."""

    name: str
    kind: Literal["float", "int", "bool"] | None
    key: str = ""
    origin: object = field(default=None, compare=False, repr=False)

    def accepts(self, other: DTypeValue) -> bool:
        if FLOATING in (self, other):
            return {self.kind, other.kind} <= {"float", None}
        return self == other or (autocast_mixes(self, other) and (self == FLOAT32 or autocast_dtype.get() != UNKNOWN))

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


FLOATING: Final = DTypeValue("floating point", "float")
FLOAT16: Final = DTypeValue("float16", "float")
BFLOAT16: Final = DTypeValue("bfloat16", "float")
FLOAT32: Final = DTypeValue("float32", "float")
FLOAT64: Final = DTypeValue("float64", "float")
UINT8: Final = DTypeValue("uint8", "int")
INT32: Final = DTypeValue("int32", "int")
INT64: Final = DTypeValue("int64", "int")
BOOL: Final = DTypeValue("bool", "bool")

NARROW: Final = (FLOAT16, BFLOAT16, FLOAT32)
# Set by `exact_dtypes`. Where it is unknown, a float32 may really be either of the other narrow types.
autocast_dtype: Final[ContextVar[DTypeValue | Unknown | None]] = ContextVar("autocast_dtype", default=UNKNOWN)


def autocast_mixes(left: DTypeValue, right: DTypeValue) -> bool:
    return left in NARROW and right in NARROW and autocast_dtype.get() is not None


# Each element type with the name of the tensor method that converts to it.
CASTS: Final = {
    FLOAT16: "half",
    BFLOAT16: "bfloat16",
    FLOAT32: "float",
    FLOAT64: "double",
    UINT8: "byte",
    INT32: "int",
    INT64: "long",
    BOOL: "bool",
}
# Each element type by its names in `torch`.
DTYPES: Final = {name: dtype for dtype, method in CASTS.items() for name in (dtype.name, method) if name != "byte"}


@dataclass(frozen=True)
class Run:
    """Any number of axes: a `TypeVarTuple`, or an unknown stretch when it has no name."""

    name: str = ""
    key: str = ""
    origin: object = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"*{self.name}" if self.name else "..."


ANY_RUN: Final = Run()

# A shape holds at most one run.
Shape: TypeAlias = tuple[Size | Run, ...]
ANY_SHAPE: Final[Shape] = (ANY_RUN,)


def show(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))}{',' if len(shape) == 1 and not isinstance(shape[0], Run) else ''})"


def fixed(shape: Shape) -> tuple[Size, ...]:
    """The sizes of a shape whose rank is known."""
    for size in shape:
        if type(size) is Run:
            raise Undecidable
    sizes: tuple[Any, ...] = shape
    return sizes


def has_rank(shape: tuple[object, ...]) -> bool:
    for size in shape:  # noqa: SIM110 (`all` takes three times as long for a few sizes.)
        if type(size) is Run:
            return False
    return True


@dataclass(frozen=True)
class TensorValue:
    """A tensor; None is an unknown device or element type.

    For messages, `source` is the code that gave it, and `title` what to call it when that code will not do.
    """

    device: DeviceValue | None = None
    dtype: DTypeValue | None = None
    shape: Shape = ANY_SHAPE
    source: str = field(default="input", compare=False)
    title: str = field(default="", compare=False)

    def __hash__(self) -> int:
        # Without a call for each part: every question to the rules is looked up by its tensors.
        return hash((self.device and self.device.key, self.dtype and self.dtype.name, self.shape))

    @property
    def label(self) -> str:
        return self.title or f'"{self.source}"'

    @property
    def sizes(self) -> tuple[Size, ...]:
        return fixed(self.shape)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def named(self, source: str, title: str = "") -> TensorValue:
        return TensorValue(self.device, self.dtype, self.shape, source, title)


def misshapen(x: TensorValue, problem: str, fix: str) -> Mismatch:
    return Mismatch("shape", f"{x.label} has shape {show(x.shape)}, {problem}", x, fix=fix)


@dataclass(frozen=True)
class Many:
    """A list or tuple of unknown length."""

    item: object


@dataclass(frozen=True)
class Each:
    """A rule's answer for an op with several results: one shape, element type or device for each."""

    parts: tuple[object, ...]
    # For a named tuple, the names of its fields.
    fields: tuple[str, ...] = ()


class Listed(tuple[object, ...]):
    """The items of a list, which as an index means something else than a tuple."""


class Named(tuple[object, ...]):
    """A named tuple of results."""

    fields: tuple[str, ...]

    def __new__(cls, items: Iterable[object], fields: tuple[str, ...]) -> Named:
        named = super().__new__(cls, items)
        named.fields = fields
        return named


def shared_device(left: DeviceValue | None, right: DeviceValue | None) -> DeviceValue | None:
    """What is true of both."""
    if left is None or right is None or left.key != right.key:
        return None
    return left if left == right and left.is_current == right.is_current else CUDA if left.key == CUDA.key else None


def shared_dtype(left: DTypeValue | None, right: DTypeValue | None) -> DTypeValue | None:
    if left is None or right is None:
        return None
    return left if left == right else FLOATING if left.kind == right.kind == "float" else None


def shared_shape(left: Shape, right: Shape) -> Shape:
    if [isinstance(size, Run) for size in left] != [isinstance(size, Run) for size in right]:
        return ANY_SHAPE
    pairs = zip(left, right, strict=True)
    return tuple(a if a == b else ANY_RUN if isinstance(a, Run) else ANY_SIZE for a, b in pairs)


def shared_tensor(left: TensorValue, right: TensorValue) -> TensorValue:
    return replace(
        left,
        device=shared_device(left.device, right.device),
        dtype=shared_dtype(left.dtype, right.dtype),
        shape=shared_shape(left.shape, right.shape),
    )


def _kind(value: object) -> Unknown:
    if isinstance(value, bool | float | str):
        return Unknown("bool" if isinstance(value, bool) else "float" if isinstance(value, float) else "str")
    return value if isinstance(value, Unknown) else ANY_SIZE if isinstance(value, Size) else UNKNOWN


def shared_value(left: object, right: object) -> object:
    """What is true of both"""
    if isinstance(left, TensorValue) and isinstance(right, TensorValue):
        return shared_tensor(left, right)
    if type(left) is type(right) and left == right:
        return left
    if isinstance(left, DeviceValue) and isinstance(right, DeviceValue):
        return shared_device(left, right) or UNKNOWN
    if isinstance(left, tuple) and isinstance(right, tuple) and type(left) is type(right) and len(left) == len(right):
        pairs = list(zip(left, right, strict=True))
        if all(a == b or not (isinstance(a, Run) or isinstance(b, Run)) for a, b in pairs):
            return type(left)(shared_value(a, b) for a, b in pairs)
    return _kind(left) if _kind(left) == _kind(right) else UNKNOWN


def named(value: object, source: str, title: str = "") -> object:
    """The value with its tensors told what to call themselves in messages."""
    if isinstance(value, TensorValue):
        return value.named(source, title)
    if isinstance(value, Many):
        return replace(value, item=named(value.item, f"{source}[i]"))
    if isinstance(value, tuple):
        return type(value)(named(item, f"{source}[{position}]") for position, item in enumerate(value))
    return value
