"""Ops that reorder axes, or the elements along them, and those that take or build a diagonal."""

from __future__ import annotations

from typing import Final

from typednn._rules.checks import require_axes, require_shape
from typednn._rules.op import Op, entries, functions_and_methods, renamed
from typednn._rules.ops.factories import sizes_given
from typednn._rules.rearranging import (
    exceeds,
    inserted,
    listed,
    located,
    may_be_scalar,
    needing,
    rank_only,
    rearranges,
    replaced,
    size_along,
)
from typednn._rules.shapes import with_rank
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable, as_size, product_of
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, Many, Run, Shape, TensorValue, has_rank, misshapen, shared_shape, show


def _transpose(input: TensorValue, dim0: object, dim1: object) -> Shape:
    if type(dim0) is not int or type(dim1) is not int:
        return rank_only(input.shape)
    shape, (first, second) = located(input, [dim0, dim1])
    if first == second:
        return input.shape
    sizes = list(shape)
    sizes[first], sizes[second] = sizes[second], sizes[first]
    return tuple(sizes)


def _reversed(input: TensorValue) -> Shape:
    return tuple(ANY_RUN if isinstance(size, Run) else size for size in reversed(input.shape))


def _t(input: TensorValue) -> Shape:
    if sum(not isinstance(size, Run) for size in input.shape) > 2:
        raise misshapen(input, "which is no matrix", "name the two axes with transpose")
    return _reversed(input)


def _matrices_transposed(input: TensorValue) -> Shape:
    return rank_only(input.shape) if may_be_scalar(input) else _transpose(input, -2, -1)


def _hermitian(input: TensorValue) -> Shape:
    if len(input.shape) == 1 and has_rank(input.shape):
        require_axes("this op", input, 2)
    return _t(input)


def _permute(input: TensorValue, dims: object) -> Shape:
    order = sizes_given(dims)
    if not has_rank(order):
        return rank_only(input.shape)
    sizes = with_rank(input.shape, len(order))
    if sizes is None:
        raise misshapen(input, f"but the order {show(order)} is for {len(order)} axes", "name each axis once")
    known = [dim for dim in order if isinstance(dim, int)]
    located(replace(input, shape=sizes), known, distinct=True)
    return tuple(sizes[dim] if isinstance(dim, int) else ANY_SIZE for dim in order)


def _movedim(input: TensorValue, source: object, destination: object) -> Shape:
    sources, targets = listed(source), listed(destination)
    if not all(type(dim) is int for dim in sources + targets):
        return rank_only(input.shape)
    if len(sources) != len(targets):
        raise misshapen(input, f"and {len(sources)} axes cannot go to {len(targets)} places", "give each one place")
    if not has_rank(input.shape):
        if len(sources) != 1 or may_be_scalar(input):
            raise Undecidable
        return inserted(replace(input, shape=replaced(input, sources[0])), targets[0], size_along(input, sources[0]))
    origins, places = (located(input, dims, distinct=True)[1] for dims in (sources, targets))
    if not input.shape:
        return ()
    sizes = [size for at, size in enumerate(input.shape) if at not in origins]
    for place, origin in sorted(zip(places, origins, strict=True)):
        sizes.insert(place, input.shape[origin])
    return tuple(sizes)


def _flip(input: TensorValue, dims: object) -> Shape:
    if has_rank(input.shape):
        located(input, [dim for dim in listed(dims) if type(dim) is int], distinct=True)
    return input.shape


def _roll(input: TensorValue, shifts: object, dims: object) -> Shape:
    axes = () if dims is None else listed(dims)
    for dim in axes:
        if type(dim) is int:
            size_along(input, dim)
    counted = not any(isinstance(item, Run | Many) or item == UNKNOWN for item in axes + listed(shifts))
    if counted and len(listed(shifts)) != max(len(axes), 1):
        raise misshapen(input, f"with {len(listed(shifts))} shifts for {len(axes)} axes", "give one for each axis")
    return input.shape


def _rot90(input: TensorValue, k: object, dims: object) -> Shape:
    if len(axes := listed(dims)) != 2 or not all(type(dim) is int for dim in axes):
        return rank_only(input.shape)
    require_axes("this op", input, 2)
    located(input, axes, distinct=True)
    turned = _transpose(input, *axes)
    return shared_shape(input.shape, turned) if not isinstance(k, int) else turned if k % 2 else input.shape


def _diagonal_length(rows: Size, columns: Size, offset: object) -> Size:
    if not isinstance(offset, int):
        return ANY_SIZE
    rows, columns = rows + min(offset, 0), columns - max(offset, 0)
    if isinstance(rows, int) and isinstance(columns, int):
        return max(min(rows, columns), 0)
    if abs(offset) > 1 or not isinstance(rows - columns, int):
        return ANY_SIZE
    return columns if exceeds(rows, columns) else rows


def _diagonal(input: TensorValue, offset: object, dim1: object, dim2: object) -> Shape:
    require_axes("this op", input, 2)
    if type(dim1) is not int or type(dim2) is not int:
        return rank_only(input.shape, -1)
    shape, positions = located(input, [dim1, dim2], distinct=True)
    rows, columns = (as_size(shape[at]) for at in positions)
    return (*(size for at, size in enumerate(shape) if at not in positions), _diagonal_length(rows, columns, offset))


def _side(length: Size, offset: object) -> Size:
    return length + abs(offset) if isinstance(offset, int) else ANY_SIZE


def _diag(input: TensorValue, diagonal: object) -> Shape:
    require_shape("diag", input, (ANY_SIZE,), (ANY_SIZE, ANY_SIZE), fix="use diagonal or diag_embed for a batch")
    return (_side(input.sizes[0], diagonal),) * 2 if input.rank == 1 else _diagonal(input, diagonal, 0, 1)


def _diagflat(input: TensorValue, offset: object) -> Shape:
    return (_side(product_of(input.sizes) if has_rank(input.shape) else ANY_SIZE, offset),) * 2


def _diag_embed(input: TensorValue, offset: object, dim1: object, dim2: object) -> Shape:
    side = _side(size_along(input, -1), offset)
    square = replace(input, shape=replaced(input, -1, side, side))
    return square.shape if (dim1, dim2) == (-2, -1) else _movedim(square, (-2, -1), (dim1, dim2))


_TRANSPOSE: Final = rearranges("dim0, dim1", _transpose)
_SWAPAXES: Final = rearranges("axis0, axis1", renamed(_transpose, dim0="axis0", dim1="axis1"))
_TRIANGLE: Final = rearranges("diagonal=0", needing(2))

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **functions_and_methods("transpose swapdims", _TRANSPOSE),
    **entries("Tensor", "transpose_ swapdims_", _TRANSPOSE),
    **functions_and_methods("swapaxes", _SWAPAXES),
    "Tensor.swapaxes_": (_SWAPAXES,),
    **functions_and_methods("t", rearranges("", _t)),
    "Tensor.t_": (rearranges("", _t),),
    "Tensor.T": (rearranges("", _reversed),),
    "Tensor.H": (rearranges("", _hermitian),),
    **entries("Tensor", "mT mH", rearranges("", _matrices_transposed)),
    **functions_and_methods("adjoint", rearranges("", _matrices_transposed)),
    "Tensor.real": (rearranges("", needing(0)),),
    **functions_and_methods("permute", rearranges("*dims", _permute)),
    **functions_and_methods("movedim moveaxis", rearranges("source, destination", _movedim)),
    **functions_and_methods("flip", rearranges("*dims", _flip)),
    **functions_and_methods("flipud", rearranges("", needing(1))),
    **functions_and_methods("fliplr", rearranges("", needing(2))),
    **functions_and_methods("roll", rearranges("shifts, dims=None", _roll)),
    **functions_and_methods("rot90", rearranges("k=1, dims=(0, 1)", _rot90)),
    **functions_and_methods("tril triu", _TRIANGLE),
    **entries("Tensor", "tril_ triu_", _TRIANGLE),
    **functions_and_methods("diagonal", rearranges("offset=0, dim1=0, dim2=1", _diagonal)),
    **functions_and_methods("diag", rearranges("diagonal=0", _diag)),
    **functions_and_methods("diagflat", rearranges("offset=0", _diagflat)),
    **functions_and_methods("diag_embed", rearranges("offset=0, dim1=-2, dim2=-1", _diag_embed)),
}
