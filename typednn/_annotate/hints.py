"""What is known of a parameter or a result, before it is spelt as an annotation. None is a value that is not known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from typednn._rules.sizes import ANY_SIZE, Size, lone_symbol
from typednn._rules.values import FLOATING, DTypeValue, Run, Shape


class Definition(NamedTuple):
    """A function or a class, by the line of its `def` or `class`."""

    path: Path
    line: int


@dataclass(frozen=True)
class TensorHint:
    # "own" is the device of the module, or of the function's other tensors.
    device: Literal["own", "cpu"] | None
    dtype: DTypeValue | None
    shape: Shape | None


@dataclass(frozen=True)
class IntHint:
    size: Size


@dataclass(frozen=True)
class TupleHint:
    items: tuple[Hint, ...]


@dataclass(frozen=True)
class ListHint:
    item: Hint


@dataclass(frozen=True)
class OptionalHint:
    inner: Hint


@dataclass(frozen=True)
class RecordHint:
    """A dataclass or a named tuple of the project's."""

    of: Definition
    fields: tuple[tuple[str, Hint], ...]


@dataclass(frozen=True)
class NoneHint:
    pass


Hint: TypeAlias = TensorHint | IntHint | TupleHint | ListHint | OptionalHint | RecordHint | NoneHint | None


def parts(hint: Hint) -> Iterator[Hint]:
    """The hint and all that it holds."""
    yield hint
    inner: Sequence[Hint] = ()
    match hint:
        case TupleHint(items):
            inner = items
        case ListHint(item) | OptionalHint(item):
            inner = (item,)
        case RecordHint(_, fields):
            inner = [field for _, field in fields]
    for part in inner:
        yield from parts(part)


def tensors_in(hint: Hint) -> list[TensorHint]:
    return [part for part in parts(hint) if isinstance(part, TensorHint)]


def mapped(hint: Hint, change: Callable[[Hint], Hint]) -> Hint:
    """With `change` applied to each tensor and int."""
    match hint:
        case TupleHint(items):
            return TupleHint(tuple(mapped(item, change) for item in items))
        case ListHint(item):
            return ListHint(mapped(item, change))
        case OptionalHint(inner):
            return OptionalHint(mapped(inner, change))
        case RecordHint(of, fields):
            return RecordHint(of, tuple((name, mapped(field, change)) for name, field in fields))
        case TensorHint() | IntHint():
            return change(hint)
    return hint


def with_shapes(hint: Hint, change: Callable[[Shape], Shape | None]) -> Hint:
    def changed(part: Hint) -> Hint:
        if isinstance(part, TensorHint) and part.shape is not None:
            return replace(part, shape=change(part.shape))
        return part

    return mapped(hint, changed)


def with_sizes(hint: Hint, change: Callable[[Size], Size]) -> Hint:
    hint = mapped(hint, lambda part: IntHint(change(part.size)) if isinstance(part, IntHint) else part)
    return with_shapes(hint, lambda shape: tuple(size if isinstance(size, Run) else change(size) for size in shape))


def joined(first: Hint, second: Hint) -> Hint:
    """What holds of both."""
    if first == second:
        return first
    if first is None or second is None:
        return None
    if isinstance(first, NoneHint | OptionalHint) or isinstance(second, NoneHint | OptionalHint):
        present = [without_none(hint) for hint in (first, second) if not isinstance(hint, NoneHint)]
        inner = joined(present[0], present[-1])
        return inner and OptionalHint(inner)
    match first, second:
        case TensorHint(), TensorHint():
            device = first.device if first.device == second.device else None
            return TensorHint(
                device, _joined_dtype(first.dtype, second.dtype), _joined_shape(first.shape, second.shape)
            )
        case IntHint(), IntHint():
            return IntHint(ANY_SIZE)
        case TupleHint(ours), TupleHint(theirs) if len(ours) == len(theirs):
            return TupleHint(tuple(map(joined, ours, theirs)))
        case ListHint(our_item), ListHint(their_item):
            return ListHint(joined(our_item, their_item))
        case RecordHint(of, fields), RecordHint() if of == second.of:
            others = dict(second.fields)
            return RecordHint(of, tuple((name, joined(field, others.get(name))) for name, field in fields))
    return None


def without_none(hint: Hint) -> Hint:
    return hint.inner if isinstance(hint, OptionalHint) else hint


def _joined_dtype(first: DTypeValue | None, second: DTypeValue | None) -> DTypeValue | None:
    if first == second:
        return first
    return FLOATING if first and second and first.kind == second.kind == "float" else None


def _joined_shape(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    if any(a != b and Run in (type(a), type(b)) for a, b in zip(first, second, strict=True)):
        return None
    return tuple(a if a == b else ANY_SIZE for a, b in zip(first, second, strict=True))


def lone_sizes(hint: Hint) -> list[Size]:
    """The symbols that are the whole of an axis or of an int, in order."""
    sizes = [size for tensor in tensors_in(hint) for size in tensor.shape or () if not isinstance(size, Run)]
    sizes += [part.size for part in parts(hint) if isinstance(part, IntHint)]
    return [size for size in sizes if lone_symbol(size)]
