"""`x[index]` and `x[index] = value`.

Slices assume two things of sizes that are not literal: an axis is not empty, and a symbolic bound counted
from the start is in range, as when a table of positions is cut to the length of a sequence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from typednn._rules.broadcasting import broadcast, same_dtype
from typednn._rules.checks import one_device, require_dtype, tensors_in
from typednn._rules.op import Op
from typednn._rules.rearranging import exceeds, last_sizes, may_be_scalar, one_run, require_in_range
from typednn._rules.shapes import meet, with_ends
from typednn._rules.sizes import (
    ANY_SIZE,
    UNKNOWN,
    Formula,
    Quotient,
    Size,
    Undecidable,
    Unknown,
    as_size,
    differ,
    divide,
)
from typednn._rules.structs import dataclass, replace
from typednn._rules.values import (
    ANY_SHAPE,
    BOOL,
    CPU,
    INT32,
    INT64,
    UINT8,
    DeviceValue,
    DTypeValue,
    Listed,
    Run,
    Shape,
    TensorValue,
    has_rank,
    misshapen,
    show,
)


def _least(size: Size) -> int | None:
    """The size when every symbol is 1, if it cannot be less."""
    if not isinstance(size, Formula):
        return size if isinstance(size, int) else None
    if any(product and coefficient < 0 for product, coefficient in size.terms):
        return None
    return sum(scale for product, scale in size.terms if not any(isinstance(f, Quotient) for f in product))


def _position(length: Size, bound: object) -> tuple[bool, Size]:
    """Whether a bound is counted from the end, and its offset from there."""
    if isinstance(bound, int):
        if isinstance(length, int):
            return False, slice(bound, None).indices(max(length, 0))[0]
        return bound < 0, bound if abs(bound) <= max(_least(length) or 1, 1) else ANY_SIZE
    if not isinstance(bound, Formula):
        return False, ANY_SIZE
    if any(product and coefficient > 0 for product, coefficient in bound.terms):
        return False, length if exceeds(bound, length) else bound
    # `x[-N:]` usually crops what may be shorter than N already.
    room = _least(length + bound)
    negative = all(coefficient < 0 for _, coefficient in bound.terms)
    return True, bound if negative and room is not None and room >= 0 else ANY_SIZE


def sliced_length(length: Size, index: slice) -> Size:
    start_at_end, start = (False, 0) if index.start is None else _position(length, index.start)
    stop_at_end, stop = (True, 0) if index.stop is None else _position(length, index.stop)
    span = stop - start + length * (stop_at_end - start_at_end)
    if isinstance(span, Formula) and all(coefficient < 0 for product, coefficient in span.terms if product):
        span = span if index.start is None or isinstance(index.start, Formula) else ANY_SIZE
    step = 1 if index.step is None else as_size(index.step)
    return 0 if exceeds(0, span) else divide(span + step - 1, step)


@dataclass(frozen=True)
class _Picker:
    """An index tensor or a list, which takes `axes` axes. A mask must have their sizes."""

    index: TensorValue
    axes: int = 1
    mask: TensorValue | None = None


def _is_integer(item: object) -> bool:
    return type(item) is int or isinstance(item, Formula) or item == ANY_SIZE


def _is_flag(item: object) -> bool:
    return isinstance(item, bool) or item == Unknown("bool")


def _items(index: object) -> tuple[object, ...]:
    if not isinstance(index, tuple):
        return (index,)
    # A list of anything but numbers is read by torch as a tuple, or not, depending on its length.
    if isinstance(index, Listed):
        return (index,) if all(_is_integer(i) or _is_flag(i) or isinstance(i, Run) for i in index) else (UNKNOWN,)
    return index


def _understood(item: object) -> object:
    """The item as None, an ellipsis, a slice, an integer or a `_Picker`."""
    if item is None or item is ... or isinstance(item, slice) or _is_integer(item):
        return item
    if _is_flag(item):
        item = TensorValue(dtype=BOOL, shape=())
    elif isinstance(item, tuple):
        flags = bool(item) and all(map(_is_flag, item))
        if not flags and item != ANY_SHAPE and not all(map(_is_integer, item)):
            raise Undecidable
        length = ANY_SIZE if item == ANY_SHAPE else len(item)
        item = TensorValue(dtype=BOOL if flags else INT64, shape=(length,), title="the list")
    if not isinstance(item, TensorValue):
        raise Undecidable
    if item.dtype in (INT32, INT64):
        return _Picker(item) if item.shape else ANY_SIZE
    picked = replace(item, shape=(ANY_SIZE,))
    if item.dtype in (BOOL, UINT8):
        return _Picker(picked, item.rank, item)
    # With one axis, a mask and a tensor of positions differ only in the length of the result.
    if item.rank != 1:
        raise Undecidable
    return _Picker(picked)


def _axes_taken(items: Sequence[object]) -> int:
    return sum(item.axes if isinstance(item, _Picker) else item is not None for item in items)


def _subscript(input: TensorValue, index: object) -> Shape:
    items = [_understood(item) for item in _items(index)]
    if items.count(...) > 1:
        raise Undecidable
    if ... not in items:
        items.append(...)
    gap = items.index(...)
    leading, trailing = _axes_taken(items[:gap]), _axes_taken(items[gap + 1 :])
    explicit = with_ends(input.shape, leading, trailing)
    if explicit is None:
        raise misshapen(input, f"but the index is for {leading + trailing} axes", "use fewer indices")
    result: list[Size | Run | _Picker] = []
    rest = list(explicit)
    for item in items:
        count = len(explicit) - leading - trailing if item is ... else _axes_taken([item])
        taken, rest = tuple(rest[:count]), rest[count:]
        if item is ... or item is None:
            result.extend(taken if item is ... else [1])
        elif isinstance(item, slice):
            if exceeds(1, as_size(item.step)):
                raise misshapen(input, f"and a slice of it cannot have step {item.step}", "use flip to reverse it")
            result.append(sliced_length(as_size(taken[0]), item))
        elif isinstance(item, _Picker):
            if item.mask is not None and meet(taken, item.mask.shape) is None:
                problem = f"but the axes of {input.label} that it masks are {show(taken)}"
                raise misshapen(item.mask, problem, "give the mask those sizes")
            result.append(item)
        else:
            require_in_range(input, as_size(taken[0]), item)
    return _with_picked(result)


def _with_picked(result: list[Size | Run | _Picker]) -> Shape:
    """Index tensors broadcast together. Their axes stand where they did if they are neighbours, or else first."""
    pickers = {at: item.index for at, item in enumerate(result) if isinstance(item, _Picker)}
    others = [item for item in result if not isinstance(item, _Picker)]
    if not pickers:
        return tuple(others)
    first = min(pickers)
    between = others[first : max(pickers) + 1 - len(pickers)]
    if between and (all(isinstance(size, Run) for size in between) or any(map(may_be_scalar, pickers.values()))):
        raise Undecidable
    at = 0 if between else first
    return one_run([*others[:at], *broadcast(*pickers.values()), *others[at:]])


def _read_device(input: TensorValue, index: object) -> DeviceValue | None:
    for x in _items(index):
        # A scalar index is read as a number, wherever it is.
        if isinstance(x, TensorValue) and x.device != CPU and x.shape != ():
            one_device([input, x])
    return input.device


def _read_dtype(input: TensorValue, index: object) -> DTypeValue | None:
    for x in _items(index):
        if isinstance(x, TensorValue) and x.dtype is not None and x.dtype.kind == "float":
            require_dtype("an index", x, INT64)
    return input.dtype


def _picks_several(index: TensorValue) -> bool:
    # A mask of unknown rank is no scalar in practice.
    return not may_be_scalar(index) or (index.dtype == BOOL and index.shape != ())


def _is_put(index: object, value: object) -> bool:
    """Whether several elements are written through index tensors. Any other write converts and moves its value."""
    picks = any(isinstance(x, tuple) or (isinstance(x, TensorValue) and _picks_several(x)) for x in _items(index))
    return picks and isinstance(value, TensorValue) and any(differ(as_size(size), 1) for size in value.shape)


def _written_device(input: TensorValue, index: object, value: object) -> DeviceValue | None:
    if _is_put(index, value):
        one_device(tensors_in([input, value]))
    # Unlike a read, a write brings its indices from any device.
    return input.device


def _written_dtype(input: TensorValue, index: object, value: object) -> DTypeValue | None:
    if _is_put(index, value):
        same_dtype(*tensors_in([input, value]))
    return _read_dtype(input, index)


def _written(input: TensorValue, index: object, value: object) -> Shape:
    target = _subscript(input, index)
    if isinstance(value, TensorValue):
        # Leading axes of size 1 are dropped, and the rest must broadcast.
        sizes = last_sizes(value.shape)
        room = (*[1 if has_rank(target) else ANY_SIZE] * len(sizes), *last_sizes(target))
        if any(size != 1 and differ(size, want) for size, want in zip(reversed(sizes), reversed(room), strict=False)):
            problem = f"but the part of {input.label} that it is written to has shape {show(target)}"
            raise misshapen(value, problem, "change one to match the other")
    return input.shape


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "Tensor.__getitem__": (Op("input, index", _subscript, _read_dtype, _read_device),),
    "Tensor.__setitem__": (Op("input, index, value", _written, _written_dtype, _written_device),),
}
