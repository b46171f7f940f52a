"""Ops that give the same elements another shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from typednn._rules.broadcasting import broadcast
from typednn._rules.checks import require_shape
from typednn._rules.op import Op, Rule, entries, functions_and_methods, input_device, input_dtype
from typednn._rules.ops.factories import sizes_given
from typednn._rules.ops.nn_parts import all_alike
from typednn._rules.rearranging import (
    inserted,
    listed,
    located,
    may_be_scalar,
    one_run,
    rank_only,
    rearranges,
    replaced,
    size_along,
)
from typednn._rules.resizing import rejoined, reshaped
from typednn._rules.shapes import flattened
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable, divide, product_of
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    DTypeValue,
    Each,
    Many,
    Shape,
    TensorValue,
    has_rank,
    misshapen,
)

_BYTES: Final = {BOOL: 1, UINT8: 1, FLOAT16: 2, BFLOAT16: 2, FLOAT32: 4, INT32: 4, FLOAT64: 8, INT64: 8}


def _reinterpreted(input: TensorValue, dtype: object) -> Shape:
    old = _BYTES.get(input.dtype) if input.dtype else None
    new = _BYTES.get(dtype) if isinstance(dtype, DTypeValue) else None
    if old and old == new:
        return input.shape
    if may_be_scalar(input):
        return rank_only(input.shape)
    return replaced(input, -1, divide(size_along(input, -1) * old, new) if old and new else ANY_SIZE)


def _viewed(input: TensorValue, size: tuple[object, ...]) -> Shape:
    if len(size) == 1 and isinstance(size[0], DTypeValue):
        return _reinterpreted(input, size[0])
    return reshaped(input, sizes_given(size))


def _viewed_dtype(input: TensorValue, size: tuple[object, ...]) -> DTypeValue | None:
    if len(size) == 1 and isinstance(size[0], DTypeValue):
        return size[0]
    return None if size == (UNKNOWN,) else input.dtype


def _reshape(input: TensorValue, shape: object) -> Shape:
    return reshaped(input, sizes_given(shape))


def _shaped_as(input: TensorValue, other: TensorValue) -> Shape:
    return reshaped(input, other.shape)


def _flatten(input: TensorValue, start_dim: int = 0, end_dim: int = -1) -> Shape:
    if start_dim < 0 and end_dim < 0 and not may_be_scalar(input) and not has_rank(input.shape):
        input = replace(input, shape=located(input, [start_dim, end_dim])[0])
    return rejoined(input.shape, flattened(input, start_dim, end_dim))


def _unflatten(input: TensorValue, dim: object, sizes: object) -> Shape:
    parts = sizes_given(sizes) if isinstance(sizes, tuple) else ANY_SHAPE
    if not parts:
        raise misshapen(input, "and an axis cannot be cut into no sizes", "give at least one")
    whole = TensorValue(shape=(size_along(input, dim),), title=f"axis {dim} of {input.label}")
    return replaced(input, dim, *reshaped(whole, parts))


def _squeeze(input: TensorValue, dim: object) -> Shape:
    """A symbolic size may turn out to be 1 and then goes, so only the sizes around it are certain."""
    if dim == ():
        shape, positions = input.shape, list(range(len(input.shape)))
    elif input.shape and may_be_scalar(input):
        raise Undecidable
    else:
        shape, positions = located(input, listed(dim), distinct=True)
    marked = [
        size if at not in positions or (isinstance(size, int) and size != 1) else ANY_RUN
        for at, size in enumerate(shape)
        if at not in positions or size != 1
    ]
    return one_run(marked) if input.shape else ()


def _unsqueeze(input: TensorValue, dim: object) -> Shape:
    return inserted(input, dim, 1)


def at_least(rank: int, shape: Shape) -> Shape:
    """The shape after `atleast_1d`, `atleast_2d` or `atleast_3d`."""
    if not has_rank(shape):
        return shape if len(shape) > rank else ANY_SHAPE
    if len(shape) >= rank:
        return shape
    return (*at_least(2, shape), 1) if rank == 3 else (*[1] * (rank - len(shape)), *shape)


def _for_each(part: Callable[[TensorValue], object]) -> Rule:
    """A rule with a result for each of `tensors`, which may also be a single tensor."""

    def rule(tensors: object) -> object:
        if isinstance(tensors, TensorValue):
            return part(tensors)
        given = [x for x in listed(tensors) if isinstance(x, TensorValue)]
        if len(given) < len(listed(tensors)):
            raise Undecidable
        return Each(tuple(map(part, given)))

    return rule


def _at_least(rank: int) -> tuple[Op, ...]:
    each = _for_each(lambda x: at_least(rank, x.shape))

    def shape(tensors: object) -> object:
        return Many(ANY_SHAPE) if isinstance(tensors, Many) else each(tensors)

    rules = (shape, _for_each(input_dtype), _for_each(input_device))
    return Op("tensors", *rules), Op("*tensors", *rules, several=True)


def _broadcast_all(tensors: tuple[TensorValue, ...]) -> Each:
    return Each((broadcast(*tensors),) * len(tensors) if tensors else ())


def _grid(tensors: tuple[object, ...], indexing: object) -> Each:
    sizes: list[Size] = []
    for x in listed(tensors):
        if not isinstance(x, TensorValue):
            raise Undecidable
        require_shape("meshgrid", x, (), (ANY_SIZE,), fix="flatten it")
        sizes.append(product_of(x.sizes) if has_rank(x.shape) else ANY_SIZE)
    if indexing not in (None, "ij") and len(sizes) > 1:
        sizes[:2] = sizes[1::-1] if indexing == "xy" else [ANY_SIZE, ANY_SIZE]
    return Each((tuple(sizes),) * len(sizes))


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "Tensor.view": (
        Op("input, *size", _viewed, _viewed_dtype, input_device),
        Op("input, *, dtype", _reinterpreted, lambda dtype: dtype if isinstance(dtype, DTypeValue) else None),
    ),
    **functions_and_methods("reshape", rearranges("*shape", _reshape)),
    **entries("Tensor", "view_as reshape_as", rearranges("other", _shaped_as)),
    **functions_and_methods("flatten", rearranges("start_dim=0, end_dim=-1", _flatten)),
    **functions_and_methods("ravel", rearranges("", _flatten)),
    **functions_and_methods("unflatten", rearranges("dim, sizes", _unflatten)),
    **functions_and_methods("squeeze", rearranges("*dim", _squeeze)),
    "Tensor.squeeze_": (rearranges("*dim", _squeeze),),
    **functions_and_methods("unsqueeze", rearranges("dim", _unsqueeze)),
    "Tensor.unsqueeze_": (rearranges("dim", _unsqueeze),),
    **{f"torch.atleast_{rank}d": _at_least(rank) for rank in (1, 2, 3)},
    "torch.broadcast_tensors": (
        Op("*tensors", _broadcast_all, _for_each(input_dtype), _for_each(input_device), several=True),
    ),
    "torch.meshgrid": (Op("*tensors, indexing=None", _grid, all_alike, several=True),),
}
