"""Ops that join several tensors into one, or cut one into several."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from typednn._rules.broadcasting import promoted, same_dtype
from typednn._rules.checks import require_axes, require_shape
from typednn._rules.op import Op, entries, functions_and_methods, renamed
from typednn._rules.ops.reshapes import at_least
from typednn._rules.ops.subscripts import sliced_length
from typednn._rules.rearranging import exceeds, inserted, rank_only, rearranges, replaced, size_along
from typednn._rules.shapes import meet
from typednn._rules.sizes import (
    ANY_SIZE,
    UNKNOWN,
    Formula,
    Size,
    as_size,
    differ,
    divide,
    is_inferred,
    lone_symbol,
    product_of,
)
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    DTypeValue,
    Each,
    Many,
    Mismatch,
    Shape,
    TensorValue,
    fixed,
    has_rank,
    misshapen,
    show,
)

# More parts than this are typed as a tuple of unknown length.
_MOST_PARTS: Final = 16


def _members(tensors: object) -> tuple[list[TensorValue], bool]:
    """What is known of the tensors of a sequence, and whether there is exactly one for each."""
    items = tensors if isinstance(tensors, tuple) else (tensors.item,) if isinstance(tensors, Many) else (UNKNOWN,)
    if not items:
        raise Mismatch("shape", "there is nothing to join", fix="pass at least one tensor")
    counted = isinstance(tensors, tuple) and has_rank(items)
    return [item if isinstance(item, TensorValue) else TensorValue() for item in items], counted


def _joined_dtype(tensors: object) -> DTypeValue | None:
    members = [replace(x, shape=(ANY_SIZE,)) for x in _members(tensors)[0]]
    return members[0].dtype if len({x.dtype for x in members}) == 1 else promoted(*members)


def _common(members: list[TensorValue], shapes: list[Shape], fix: str) -> Shape:
    common = shapes[0]
    for at, shape in enumerate(shapes):
        met = meet(common, shape) if has_rank(common) or not has_rank(shape) else meet(shape, common)
        if met is None:
            first = next(
                (x for x, other in zip(members, shapes, strict=True) if meet(other, shape) is None), members[0]
            )
            raise misshapen(first, f"but {members[at].label} has shape {show(members[at].shape)}", fix)
        common = met
    return common


def _concatenated(members: list[TensorValue], counted: bool, dim: object) -> Shape:
    # torch passes over a tensor of shape (0,), whatever the shapes of the others.
    kept = [x for x in members if ANY_RUN not in x.shape and x.shape not in ((0,), (ANY_SIZE,))]
    kept += [x for x in members if ANY_RUN in x.shape and meet((0,), x.shape) is None]
    if not kept:
        return (
            (0,)
            if counted and all(x.shape == (0,) for x in members)
            else (ANY_SIZE,)
            if all(has_rank(x.shape) for x in members)
            else ANY_SHAPE
        )
    if type(dim) is not int:
        return next((rank_only(x.shape) for x in kept if has_rank(x.shape)), ANY_SHAPE)
    shapes = [replaced(x, dim, ANY_SIZE) for x in kept]
    common = _common(kept, shapes, f"to join them along axis {dim}, make the other axes agree")
    counted = counted and len(kept) == sum(x.shape != (0,) for x in members)
    return replaced(TensorValue(shape=common), dim, sum(size_along(x, dim) for x in kept) if counted else ANY_SIZE)


def _cat(tensors: object, dim: object) -> Shape:
    return _concatenated(*_members(tensors), dim)


def _stack(tensors: object, dim: object) -> Shape:
    members, counted = _members(tensors)
    common = _common(members, [x.shape for x in members], "to stack them, give them the same shape")
    return inserted(replace(members[0], shape=common), dim, len(members) if counted else ANY_SIZE)


def _stacking(lift: Callable[[Shape], Shape], dim: int | None) -> Op:
    """One of the NumPy stacks, which first give every tensor enough axes."""

    def rule(tensors: object) -> Shape:
        members, counted = _members(tensors)
        members = [replace(x, shape=lift(x.shape)) for x in members]
        return _concatenated(members, counted, min(members[0].rank - 1, 1) if dim is None else dim)

    return Op("tensors", rule, _joined_dtype)


def _as_column(shape: Shape) -> Shape:
    return (product_of(fixed(shape)), 1) if len(shape) < 2 and has_rank(shape) else at_least(2, shape)


def _parts(input: TensorValue, dim: object, sizes: Sequence[Size]) -> Each:
    return Each(tuple(replaced(input, dim, size) for size in sizes))


def _equal_parts(input: TensorValue, dim: object, size: Size, unpacked: int | None = None) -> Each | Many:
    """Parts of this size, of which the last may be shorter."""
    length = size_along(input, dim)
    count = divide(length + size - 1, size) if isinstance(length, int) else divide(length, size)
    even = size == 1 or (isinstance(count, int | Formula) and count * size == length)
    if isinstance(count, int) and 0 < count <= _MOST_PARTS and (even or isinstance(length, int)):
        return _parts(input, dim, [*[size] * (count - 1), length - size * (count - 1)])
    if unpacked and not even:
        # Unpacking fails unless there are this many, and then only the last can be short.
        last = length - size * (unpacked - 1)
        return _parts(input, dim, [*[size] * (unpacked - 1), last if isinstance(last - size, int) else ANY_SIZE])
    return Many(replaced(input, dim, size if even and length != 0 else ANY_SIZE))


def _split(input: TensorValue, split_size: object, dim: object, unpacked: int | None = None) -> Each | Many:
    length = size_along(input, dim)
    if not isinstance(split_size, tuple):
        if exceeds(0, as_size(split_size)) or (split_size == 0 and differ(length, 0)):
            raise misshapen(input, f"which has no parts of size {split_size}", "use a positive size")
        return _equal_parts(input, dim, as_size(split_size), unpacked)
    if not has_rank(split_size):
        return Many(replaced(input, dim, ANY_SIZE))
    sizes = tuple(map(as_size, split_size))
    if differ(sum(sizes), length) or any(exceeds(0, size) for size in sizes):
        raise misshapen(input, f"where axis {dim} is not made of {show(sizes)}", f"use sizes that add up to {length}")
    return _parts(input, dim, sizes)


def _require_some(input: TensorValue, count: Size) -> None:
    if exceeds(1, count):
        raise misshapen(input, f"which cannot be cut into {count} parts", "ask for at least one")


def _is_general(size: Size) -> bool:
    """Whether the code must work for many values of this size, as it comes from annotations alone."""
    return isinstance(size, Formula) and not is_inferred(size)


def _chunk(input: TensorValue, chunks: object, dim: object, unpacked: int | None = None) -> Each | Many:
    length, count = size_along(input, dim), as_size(chunks)
    _require_some(input, count)
    if isinstance(length, int) and isinstance(count, int):
        return _equal_parts(input, dim, divide(length + count - 1, count))
    if isinstance(length, Formula) and (size := divide(length, count)) * count == length:
        return _equal_parts(input, dim, size)
    # Where the length does not divide, torch may give fewer parts than were asked for, but only of a short axis.
    if unpacked and isinstance(count, int):
        if count < unpacked or (count > unpacked and _is_general(length)):
            raise misshapen(input, f"and its {count} chunks go to {unpacked} names", f"ask for {unpacked}")
        if count == unpacked and isinstance(length - (size := divide(length + count - 1, count)) * count, int):
            return _equal_parts(input, dim, size, unpacked)
    return Many(replaced(input, dim, ANY_SIZE))


def _unbind(input: TensorValue, dim: object, unpacked: int | None = None) -> Each | Many:
    count, shape = size_along(input, dim), replaced(input, dim)
    # A lone symbol may be a loose name for a fixed number, such as the four sides of a box.
    if unpacked and _is_general(count) and lone_symbol(count) is None and differ(count, unpacked):
        raise misshapen(input, f"and the {count} parts of axis {dim} go to {unpacked} names", "unbind another axis")
    return Each((shape,) * count) if isinstance(count, int) and count <= _MOST_PARTS else Many(shape)


def _tensor_split(input: TensorValue, sections: object, dim: object) -> Each | Many:
    length = size_along(input, dim)
    if isinstance(sections, int) and sections <= _MOST_PARTS:
        _require_some(input, sections)
        return _parts(input, dim, [divide(length + sections - 1 - at, sections) for at in range(sections)])
    if isinstance(sections, tuple) and has_rank(sections):
        cuts = itertools.pairwise([None, *map(as_size, sections), None])
        return _parts(input, dim, [sliced_length(length, slice(*cut)) for cut in cuts])
    return Many(replaced(input, dim, ANY_SIZE))


def _splitting(axes: int, dim: int | None) -> Op:
    """One of the NumPy splits, whose parts must be equal."""

    def rule(input: TensorValue, sections: object) -> Each | Many:
        require_axes("this op", input, axes)
        along = min(input.rank - 1, 1) if dim is None else dim
        length = size_along(input, along)
        if isinstance(length, int) and isinstance(sections, int) and sections > 0 and length % sections:
            raise misshapen(input, f"where axis {along} has no {sections} equal parts", "use tensor_split")
        return _tensor_split(input, sections, along)

    return rearranges("sections", rule, several=True)


def _combinations(tensors: tuple[TensorValue, ...]) -> Shape:
    lengths = [as_size(require_shape("cartesian_prod", x, (ANY_SIZE,), fix="flatten it")[0]) for x in tensors]
    return (product_of(tuple(lengths)), *[len(lengths)] * (len(lengths) > 1))


def _combined_dtype(tensors: tuple[TensorValue, ...]) -> object:
    return same_dtype(*tensors)


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "torch.cartesian_prod": (Op("*tensors", _combinations, _combined_dtype),),
    **entries("torch", "cat concat concatenate", Op("tensors, dim=0", _cat, _joined_dtype)),
    "torch.stack": (Op("tensors, dim=0", _stack, _joined_dtype),),
    "torch.hstack": (_stacking(partial(at_least, 1), None),),
    **entries("torch", "vstack row_stack", _stacking(partial(at_least, 2), 0)),
    "torch.dstack": (_stacking(partial(at_least, 3), 2),),
    "torch.column_stack": (_stacking(_as_column, 1),),
    "torch.split": (
        rearranges("split_size_or_sections, dim=0", renamed(_split, split_size="split_size_or_sections"), several=True),
    ),
    "Tensor.split": (rearranges("split_size, dim=0", _split, several=True),),
    **functions_and_methods(
        "split_with_sizes", rearranges("split_sizes, dim=0", renamed(_split, split_size="split_sizes"), several=True)
    ),
    **functions_and_methods("chunk", rearranges("chunks, dim=0", _chunk, several=True)),
    **functions_and_methods("unbind", rearranges("dim=0", _unbind, several=True)),
    **functions_and_methods("tensor_split", rearranges("sections, dim=0", _tensor_split, several=True)),
    **functions_and_methods("hsplit", _splitting(1, None)),
    **functions_and_methods("vsplit", _splitting(2, 0)),
    **functions_and_methods("dsplit", _splitting(3, 2)),
}
