"""Ops that read or write the elements that an index tensor or a mask picks, and those that find indices."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import broadcast, same_dtype, written_from
from typednn._rules.checks import one_device, require_axes, require_dtype, require_index, require_shape, tensors_in
from typednn._rules.op import Op, Rule, common_device, entries, functions_and_methods, input_shape, renamed
from typednn._rules.ops.elementwise import positions, require_mask
from typednn._rules.pointwise import as_tensors, broadcast_of
from typednn._rules.rearranging import exceeds, may_be_scalar, rank_only, rearranges, replaced, size_along
from typednn._rules.shapes import axis, flattened, meet, with_rank
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    BOOL,
    FLOATING,
    INT32,
    INT64,
    DeviceValue,
    DTypeValue,
    Each,
    Many,
    Shape,
    TensorValue,
    has_rank,
    misshapen,
    show,
)


def _sizes(x: TensorValue) -> tuple[Size, ...]:
    """These ops take a scalar for a tensor of one element."""
    return x.sizes or (1,)


def _require_within(index: TensorValue, x: TensorValue, dim: object = None) -> None:
    """`index` needs the rank of `x`, and no larger sizes except along `dim`."""
    if not has_rank(x.shape):
        return
    along = axis(x, dim) if type(dim) is int else None
    if not has_rank(index.shape) or 0 in index.shape:
        return
    problem = f"but {x.label} has shape {show(x.shape)}"
    if len(_sizes(index)) != len(_sizes(x)):
        raise misshapen(index, problem, "give the index as many axes, for example with unsqueeze")
    pairs = enumerate(zip(_sizes(index), _sizes(x), strict=True))
    if (dim is None or along is not None) and any(at != along and exceeds(*pair) for at, pair in pairs):
        raise misshapen(index, problem, "use an index that is no larger")


def _gather(input: TensorValue, dim: object, index: TensorValue) -> Shape:
    _require_within(index, input, dim)
    if ANY_RUN in index.shape and has_rank(input.shape) and input.rank > 1:
        return with_rank(index.shape, input.rank) or index.shape
    return index.shape


def _scatter(input: TensorValue, dim: object, index: object, src: object = None) -> Shape:
    if isinstance(index, TensorValue):
        _require_within(index, input, dim)
        if isinstance(src, TensorValue):
            _require_within(index, src)
    return input.shape


def _picked_dtype(who: str, int32: bool = True) -> Rule:
    """The element type of `input`, which a source must share. The index holds integers."""

    def rule(input: TensorValue, **given: object) -> DTypeValue | None:
        for index in tensors_in([given["index"]]):
            require_index(who, index, int32)
        same_dtype(input, *tensors_in([given.get("src"), given.get("source")]))
        return input.dtype

    return rule


def _count(index: TensorValue) -> Size:
    if not may_be_scalar(index) and with_rank(index.shape, 1) is None:
        raise misshapen(index, "but an index along one axis must be a vector", "flatten it, or use gather")
    return _sizes(index)[0] if has_rank(index.shape) else ANY_SIZE


def _index_select(input: TensorValue, dim: object, index: TensorValue) -> Shape:
    if may_be_scalar(input):
        return rank_only(input.shape)
    return replaced(input, dim, _count(index))


def _index_write(input: TensorValue, dim: object, index: TensorValue, source: object = None) -> Shape:
    wanted = _index_select(input, dim, index) if has_rank(input.shape) else ANY_SHAPE
    if isinstance(source, TensorValue) and source.shape and wanted:
        require_shape(f"writing to {input.label} along axis {dim}", source, wanted)
    return input.shape


def _index_fill_device(input: TensorValue, index: TensorValue) -> DeviceValue | None:
    return one_device([input, index])


def _take_along_dim(input: TensorValue, indices: TensorValue, dim: object) -> Shape:
    if dim is None:
        return flattened(indices, 0, -1)
    if type(dim) is not int:
        raise Undecidable
    if input.rank != indices.rank:
        raise misshapen(indices, f"but {input.label} has shape {show(input.shape)}", "give the index as many axes")
    return broadcast(replace(input, shape=replaced(input, dim, 1)), indices)


def _take_along_dtype(input: TensorValue, indices: TensorValue, dim: object) -> DTypeValue | None:
    require_index("take_along_dim", indices, int32=dim in (None, UNKNOWN))
    return input.dtype


def _masked_dtype(input: TensorValue, mask: TensorValue, source: object = None) -> DTypeValue | None:
    require_mask(mask, BOOL)
    same_dtype(input, *tensors_in([source]))
    return input.dtype


def _masked_select(input: TensorValue, mask: TensorValue) -> Shape:
    broadcast(input, mask)
    return (ANY_SIZE,)


def _argwhere(input: TensorValue) -> Shape:
    return (ANY_SIZE, input.rank if has_rank(input.shape) else ANY_SIZE)


def _nonzero(input: TensorValue, as_tuple: bool) -> Shape | Each | Many:
    return positions(input) if as_tuple else _argwhere(input)


def _bincount(input: TensorValue, weights: object) -> Shape:
    shape = require_shape("bincount", input, (ANY_SIZE,), fix="flatten it") if has_rank(input.shape) else ANY_SHAPE
    if isinstance(weights, TensorValue):
        require_shape("bincount", weights, shape, fix="give one weight for each element")
    return (ANY_SIZE,)


def _bincount_dtype(input: TensorValue, weights: object) -> DTypeValue | None:
    if input.dtype is not None and input.dtype.kind in ("float", "bool"):
        require_dtype("bincount", input, INT64)
    return INT64 if weights is None else FLOATING if isinstance(weights, TensorValue) else None


def _searchsorted(sorted_sequence: TensorValue, input: object) -> Shape:
    shape = broadcast(*as_tensors([input]))
    rows = require_axes("this op", sorted_sequence, trailing=1)[:-1]
    if rows and has_rank(rows) and ANY_RUN not in shape and meet((*rows, ANY_SIZE), shape) is None:
        problem = f"but the values have shape {show(shape)}"
        raise misshapen(sorted_sequence, problem, "make the axes before the last agree")
    return shape


def _bucketize(input: object, boundaries: TensorValue) -> Shape:
    require_shape("bucketize", boundaries, (ANY_SIZE,), fix="flatten it")
    return broadcast(*as_tensors([input]))


def _positions(out_int32: bool) -> DTypeValue:
    return INT32 if out_int32 else INT64


def _asked(values: object, inverse: object, counts: object, return_inverse: bool, return_counts: bool) -> object:
    extras = [inverse] * return_inverse + [counts] * return_counts
    return Each((values, *extras)) if extras else values


def _unique_values(input: TensorValue, dim: int | None) -> Shape:
    return (ANY_SIZE,) if dim is None else replaced(input, dim, ANY_SIZE)


def _unique(input: TensorValue, return_inverse: bool, return_counts: bool, dim: int | None) -> object:
    inverse = input.shape if dim is None else (size_along(input, dim),)
    return _asked(_unique_values(input, dim), inverse, (ANY_SIZE,), return_inverse, return_counts)


def _unique_dtype(input: TensorValue, return_inverse: bool, return_counts: bool) -> object:
    return _asked(input.dtype, INT64, INT64, return_inverse, return_counts)


def _writes(name: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    return functions_and_methods(name, *forms) | entries("Tensor", f"{name}_", *forms)


def _scattering(name: str, parameters: str) -> Op:
    return Op(f"input, dim, index, {parameters}", _scatter, _picked_dtype(name))


def _writing(name: str, parameters: str, int32: bool = True, device: Rule = common_device) -> Op:
    return Op(f"input, dim, index, {parameters}", _index_write, _picked_dtype(name, int32), device)


_UNIQUE: Final = "return_inverse=False, return_counts=False, dim=None"
_ARGWHERE: Final = Op("input", _argwhere, lambda: INT64)
_ONLY_VALUES: Final = rearranges("sorted=True, *, dim=None", _unique_values)
_SEARCH: Final = "*, out_int32=False, right=False"

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **functions_and_methods("gather", Op("input, dim, index, *, sparse_grad=False", _gather, _picked_dtype("gather"))),
    **_writes(
        "scatter", _scattering("scatter", "src, *, reduce=None"), _scattering("scatter", "value, *, reduce=None")
    ),
    **_writes("scatter_add", _scattering("scatter_add", "src")),
    **_writes("scatter_reduce", _scattering("scatter_reduce", "src, reduce, *, include_self=True")),
    **functions_and_methods("index_select", Op("input, dim, index", _index_select, _picked_dtype("index_select"))),
    **_writes("index_add", _writing("index_add", "source, *, alpha=1")),
    **_writes("index_reduce", _writing("index_reduce", "source, reduce, *, include_self=True")),
    **_writes("index_copy", _writing("index_copy", "source", int32=False)),
    **_writes("index_fill", _writing("index_fill", "value", int32=False, device=_index_fill_device)),
    **functions_and_methods(
        "take", Op("input, index", renamed(input_shape, input="index"), _picked_dtype("take", int32=False))
    ),
    **functions_and_methods("take_along_dim", Op("input, indices, dim=None", _take_along_dim, _take_along_dtype)),
    **functions_and_methods("masked_select", Op("input, mask", _masked_select, _masked_dtype)),
    **functions_and_methods("masked_scatter", Op("input, mask, source", broadcast_of("input mask"), _masked_dtype)),
    "Tensor.masked_scatter_": (Op("input, mask, source", renamed(written_from, other="mask"), _masked_dtype),),
    **functions_and_methods("nonzero", _ARGWHERE, Op("input, *, as_tuple", _nonzero, lambda: INT64, several=True)),
    **functions_and_methods("argwhere", _ARGWHERE),
    **functions_and_methods("bincount", Op("input, weights=None, minlength=0", _bincount, _bincount_dtype)),
    "torch.searchsorted": (
        Op(f"sorted_sequence, input, {_SEARCH}, side=None, sorter=None", _searchsorted, _positions),
    ),
    "torch.bucketize": (Op(f"input, boundaries, {_SEARCH}", _bucketize, _positions),),
    **functions_and_methods(
        "unique", _ONLY_VALUES, Op(f"input, sorted=True, {_UNIQUE}", _unique, _unique_dtype, several=True)
    ),
    **functions_and_methods(
        "unique_consecutive",
        rearranges("*, dim=None", _unique_values),
        Op(f"input, {_UNIQUE}", _unique, _unique_dtype, several=True),
    ),
}
