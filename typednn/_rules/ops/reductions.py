"""Ops that reduce, scan or sort along axes."""

from __future__ import annotations

from typing import Final

from typednn._rules.op import (
    Op,
    Overload,
    Rule,
    entries,
    functions_and_methods,
    input_dtype,
    input_shape,
)
from typednn._rules.ops import elementwise
from typednn._rules.pointwise import floating, made_floating, require_floats, require_numbers
from typednn._rules.rearranging import located, may_be_scalar
from typednn._rules.shapes import along
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable, Unknown, as_size
from typednn._rules.values import (
    BOOL,
    INT64,
    UINT8,
    DTypeValue,
    Each,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    show,
)


def _reduced_axes(input: TensorValue, dims: list[int]) -> tuple[Shape, list[int]]:
    # A shape that is only a run may be that of a scalar, which lets axes 0 and -1 be named without having them.
    if input.shape and may_be_scalar(input) and dims in ([0], [-1]):
        raise Undecidable
    shape, positions = located(input, dims, distinct=True)
    return shape if input.shape else (), positions


def reduced(input: TensorValue, dim: object = None, keepdim: object = False) -> Shape:
    """The shape after reducing over `dim`: one axis, several, or all for None or an empty list."""
    dims = [] if dim is None else list(dim) if isinstance(dim, tuple) else [dim]
    known = [item for item in dims if isinstance(item, int)]
    shape, positions = _reduced_axes(input, known)
    if not isinstance(keepdim, int):
        raise Undecidable
    if not dims:
        return (1,) * input.rank if keepdim else ()
    if len(known) == len(dims):
        return tuple(1 if at in positions else size for at, size in enumerate(shape) if keepdim or at not in positions)
    if keepdim:
        return tuple(1 if size == 1 else ANY_SIZE for size in input.sizes)
    if dim == UNKNOWN or any(isinstance(item, Run | Many) for item in dims):
        raise Undecidable
    return (ANY_SIZE,) * (input.rank - len(dims))


def _tested(input: TensorValue, dim: object, keepdim: object) -> Shape:
    # Unlike the other reductions, `any` and `all` take an empty list for no axis.
    return input.shape if dim == () else reduced(input, dim, keepdim)


def _spread(input: TensorValue, dim: object, keepdim: object) -> Shape:
    # `x.std(False)` gives `unbiased`, in the place of `dim`.
    return reduced(input, None if isinstance(dim, bool) or dim == Unknown("bool") else dim, keepdim)


def _require_enough(input: TensorValue, k: object, dim: object, least: int) -> None:
    if isinstance(k, int) and isinstance(dim, int):
        shape, (at,) = _reduced_axes(input, [dim])
        size = shape[at] if shape else 1
        if k < least or (isinstance(size, int) and k > size):
            raise Mismatch(
                "shape",
                f"k is {k} but {input.label} has shape {show(input.shape)}",
                fix=f"use a k from {least} to {size}, the size of axis {dim}",
            )


def _top(input: TensorValue, k: object, dim: object) -> Shape:
    _require_enough(input, k, dim, 0)
    if not isinstance(dim, int):
        return (ANY_SIZE,) * input.rank
    shape, (at,) = _reduced_axes(input, [dim])
    return (*shape[:at], as_size(k), *shape[at + 1 :]) if shape else ()


def _kth(input: TensorValue, k: object, dim: object, keepdim: object) -> Shape:
    _require_enough(input, k, dim, 1)
    return reduced(input, dim, keepdim)


def _quantiles(input: TensorValue, q: TensorValue | Size | float, dim: object, keepdim: object) -> Shape:
    first = q.shape if isinstance(q, TensorValue) else TensorValue().shape if q == UNKNOWN else ()
    return (*first, *reduced(input, dim, keepdim))


def summed_dtype(input: TensorValue, dtype: DTypeValue | None = None) -> DTypeValue | None:
    return dtype or floating(input.dtype, INT64)


def _truth(input: TensorValue) -> DTypeValue | None:
    return None if input.dtype is None or input.dtype.kind is None else UINT8 if input.dtype == UINT8 else BOOL


def of_floats(name: str, results: int = 1) -> Rule:
    def rule(input: TensorValue, dtype: object = None) -> object:
        # Only these convert their input to `dtype` before they look at it.
        if dtype is None or name not in ("mean", "softmax", "log_softmax"):
            require_floats(name, input)
        result = input.dtype if dtype is None else dtype if isinstance(dtype, DTypeValue) else None
        return result if results == 1 else Each((result,) * results)

    return rule


def _for_floats(prefixes: str, names: str, signature: str, shape: Rule, results: int = 1) -> dict[str, tuple[Op, ...]]:
    """Entries for ops that refuse integers."""
    return {
        f"{prefix}.{name}": (Op(signature, shape, of_floats(name, results), several=results > 1),)
        for prefix in prefixes.split()
        for name in names.split()
    }


def _with_indices(input: TensorValue) -> Each:
    return Each((input.dtype, INT64), ("values", "indices"))


def _bounds(input: TensorValue) -> Each:
    return Each((input.dtype, input.dtype), ("min", "max"))


def _best_index(input: TensorValue) -> DTypeValue:
    require_numbers("argmax or argmin", input)
    return INT64


def _top_with_indices(input: TensorValue) -> Each:
    require_numbers("topk", input)
    return _with_indices(input)


def _is_tensor(other: object) -> bool:
    return isinstance(other, TensorValue)


def _is_axis(dim: object) -> bool:
    return isinstance(dim, Size) and dim != UNKNOWN


_OVER: Final = "input, dim=None, keepdim=False"
_SPREAD: Final = "input, dim=None, unbiased=True, keepdim=False, *, correction=None"
_NORM: Final = "input, p='fro', dim=None, keepdim=False"
_QUANTILE: Final = "input, q, dim=None, keepdim=False, *, interpolation='linear'"
_SORT: Final = "input, dim=-1, descending=False, *, stable=False"
_WHOLE: Final = Overload("input, dim=None", reduced, input_dtype, when=lambda dim: dim is None)
_PICKING: Final = "input, dim, keepdim=False"
_PICKED: Final = Overload(_PICKING, reduced, _with_indices, several=True, when=_is_axis)

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **functions_and_methods("sum nansum prod", Op(f"{_OVER}, *, dtype=None", reduced, summed_dtype)),
    **functions_and_methods("amax amin", Op(_OVER, reduced, input_dtype)),
    **functions_and_methods("argmax argmin", Op(_OVER, reduced, _best_index)),
    **functions_and_methods("any all", Op(_OVER, _tested, _truth)),
    **functions_and_methods("count_nonzero", Op("input, dim=None", reduced, lambda: INT64)),
    **functions_and_methods("aminmax", Op("input, *, dim=None, keepdim=False", reduced, _bounds, several=True)),
    **functions_and_methods("logsumexp", Op(_PICKING, reduced, made_floating)),
    **entries("special", "logsumexp", Op(_PICKING, reduced, made_floating)),
    **functions_and_methods(
        "max min",
        _WHOLE,
        Overload(**vars(elementwise.OPS["torch.maximum"][0]), when=_is_tensor),
        _PICKED,
    ),
    **functions_and_methods("median nanmedian", _WHOLE, _PICKED),
    **functions_and_methods("mode", Op("input, dim=-1, keepdim=False", reduced, _with_indices, several=True)),
    **functions_and_methods("kthvalue", Op("input, k, dim=-1, keepdim=False", _kth, _with_indices, several=True)),
    **functions_and_methods(
        "topk", Op("input, k, dim=-1, largest=True, sorted=True", _top, _top_with_indices, several=True)
    ),
    **functions_and_methods("sort", Op(_SORT, along, _with_indices, several=True)),
    **functions_and_methods("argsort", Op(_SORT, along, lambda: INT64)),
    **functions_and_methods("msort", Op("input", input_shape, input_dtype)),
    **functions_and_methods("cumsum cumprod", Op("input, dim, *, dtype=None", along, summed_dtype)),
    **entries("Tensor", "cumsum_ cumprod_", Op("input, dim, *, dtype=None", along, input_dtype)),
    **functions_and_methods("cummax cummin", Op("input, dim", along, _with_indices, several=True)),
    **functions_and_methods("logcumsumexp", Op("input, dim", along, input_dtype)),
    **_for_floats("torch Tensor", "mean nanmean", f"{_OVER}, *, dtype=None", reduced),
    **_for_floats("torch Tensor", "std var", _SPREAD, _spread),
    **_for_floats("torch", "std_mean var_mean", _SPREAD, _spread, results=2),
    **_for_floats("torch", "norm", f"{_NORM}, *, dtype=None", reduced),
    **_for_floats("Tensor", "norm", f"{_NORM}, dtype=None", reduced),
    **_for_floats("torch Tensor", "quantile nanquantile", _QUANTILE, _quantiles),
    **_for_floats("torch Tensor special", "softmax log_softmax", "input, dim, dtype=None", along),
}
