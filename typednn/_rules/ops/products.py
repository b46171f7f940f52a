"""Matrix products and their kin."""

from __future__ import annotations

import itertools
from typing import Final

from typednn._rules.broadcasting import broadcast, promoted, require_broadcasts_to, same_dtype
from typednn._rules.checks import elementwise_device, one_device, require_axes, require_dtype, require_shape
from typednn._rules.op import Op, Rule, functions_and_methods, renamed
from typednn._rules.ops.nn_parts import all_alike
from typednn._rules.ops.reductions import summed_dtype
from typednn._rules.rearranging import located, may_be_scalar, one_run, replaced, size_along
from typednn._rules.shapes import with_rank
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size, differ, simpler
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    FLOATING,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    has_rank,
    misshapen,
    show,
)


def _require_inner(left: TensorValue, right: TensorValue, first: Size, second: Size) -> None:
    if differ(first, second):
        problem = f"but {right.label} has shape {show(right.shape)}, and {first} is not {second}"
        raise misshapen(left, problem, "transpose one, or make the sizes that are summed over agree")


def _matmul(input: TensorValue, other: TensorValue) -> Shape:
    left, right = (require_axes("this op", x, trailing=1) for x in (input, other))
    if len(right) == 1:
        _require_inner(input, other, as_size(left[-1]), as_size(right[0]))
        return left[:-1]
    # With one size written out beside its run, a tensor may be a vector.
    if len(right) == 2 and not has_rank(right):
        raise Undecidable
    right = require_axes("this op", other, trailing=2)
    _require_inner(input, other, as_size(left[-1]), as_size(right[-2]))
    if len(right) == 2:
        return (*left[:-1], right[-1])
    if len(left) == 1:
        return (*right[:-2], right[-1])
    if len(left) == 2 and not has_rank(left):
        return (ANY_RUN, right[-1])
    left = require_axes("this op", input, trailing=2)
    try:
        batch = broadcast(replace(input, shape=left[:-2]), replace(other, shape=right[:-2]))
    except Mismatch:
        problem = f"but {other.label} has shape {show(other.shape)}"
        raise misshapen(input, problem, "make the axes before the last two agree") from None
    return (*batch, left[-2], right[-1])


def _of_rank(who: str, x: TensorValue, rank: int) -> TensorValue:
    sizes = with_rank(x.shape, rank)
    if sizes is None:
        raise misshapen(x, f"but {who} wants {rank} {'axis' if rank == 1 else 'axes'}", "reshape it, or use matmul")
    return replace(x, shape=sizes)


def _product(who: str, left: object, right: object) -> Shape:
    """The shape of the product `who`, which takes fixed ranks and does not broadcast."""
    ranks = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1), "outer": (1, 1)}[who]
    a, b = (
        _of_rank(who, x if isinstance(x, TensorValue) else TensorValue(), rank)
        for x, rank in zip((left, right), ranks, strict=True)
    )
    if who == "outer":
        return (*a.shape, *b.shape)
    if who != "bmm":
        return _matmul(a, b)
    if differ(a.sizes[0], b.sizes[0]):
        raise misshapen(a, f"but {b.label} has shape {show(b.shape)}", "make the batch sizes agree, or use matmul")
    return (simpler(a.sizes[0], b.sizes[0]), *_matmul(a, b)[1:])


def _mixed(input: TensorValue, other: TensorValue) -> DTypeValue | None:
    return promoted(*(replace(x, shape=(ANY_SIZE,)) for x in (input, other)))


def _plain(who: str, second: str, dtype: Rule = all_alike) -> Op:
    return Op(f"input, {second}", lambda **given: _product(who, given["input"], given[second]), dtype)


def _adding(who: str, first: str, second: str, summed: bool = False, in_place: bool = False) -> Op:
    """`input` plus a product, which with `summed` is added up over the batch."""

    def rule(input: TensorValue, **given: object) -> Shape:
        shape = _product(who, given[first], given[second])[summed:]
        if in_place:
            return require_shape(f"adding {who} in place", input, shape) if has_rank(input.shape) else input.shape
        require_broadcasts_to(input, TensorValue(shape=shape, title="the product"))
        return shape

    return Op(f"input, {first}, {second}, *, beta=1, alpha=1", rule, all_alike)


def _sums(name: str, who: str, first: str, second: str) -> dict[str, tuple[Op, ...]]:
    in_place = {f"Tensor.{name}_": (_adding(who, first, second, in_place=True),)}
    return functions_and_methods(name, _adding(who, first, second)) | in_place


def _inner(input: TensorValue, other: TensorValue) -> Shape:
    if not input.shape or not other.shape:
        return (*input.shape, *other.shape)
    if may_be_scalar(input) or may_be_scalar(other):
        raise Undecidable
    _require_inner(input, other, size_along(input, -1), size_along(other, -1))
    return one_run([*replaced(input, -1), *replaced(other, -1)])


def _inner_dtype(input: TensorValue, other: TensorValue) -> DTypeValue | None:
    if may_be_scalar(input) or may_be_scalar(other):
        return promoted(input, other) if has_rank(input.shape) and has_rank(other.shape) else None
    return same_dtype(input, other)


def _tensordot(a: TensorValue, b: TensorValue, dims: object) -> Shape:
    if type(dims) is int and 0 <= dims <= 64:
        dims = (tuple(range(-dims, 0)), tuple(range(dims)))
    if not isinstance(dims, tuple) or len(dims) != 2 or not all(isinstance(axes, tuple) for axes in dims):
        raise Undecidable
    kept: list[Size | Run] = []
    summed = []
    for x, axes in zip((a, b), dims, strict=True):
        shape, positions = located(x, axes, distinct=True)
        require_axes("this op", x, len(axes))
        kept += [size for at, size in enumerate(shape if x.shape else ()) if at not in positions]
        summed.append([as_size(shape[at]) for at in positions])
    for first, second in zip(*summed, strict=False):
        if 1 not in (first, second):
            _require_inner(a, b, first, second)
    return one_run(kept)


def _kron(input: TensorValue, other: TensorValue) -> Shape:
    pairs = itertools.zip_longest(reversed(input.sizes), reversed(other.sizes), fillvalue=1)
    return tuple(first * second for first, second in pairs)[::-1]


def _kron_device(input: TensorValue, other: TensorValue) -> DeviceValue | None:
    return (elementwise_device if may_be_scalar(input) and may_be_scalar(other) else one_device)([input, other])


def _cross(input: TensorValue, other: TensorValue, dim: object) -> Shape:
    if has_rank(input.shape) and has_rank(other.shape) and input.rank != other.rank:
        raise misshapen(input, f"but {other.label} has shape {show(other.shape)}", "give them the same number of axes")
    if dim is None and has_rank(input.shape) and all(isinstance(size, int) for size in input.shape):
        dim = input.shape.index(3) if 3 in input.shape else -1
    for x in (input, other):
        if differ(size_along(x, dim), 3):
            raise misshapen(x, f"but a cross product wants size 3 on axis {dim}", "name the axis of the vectors")
    return broadcast(input, other)


def _cdist(x1: TensorValue, x2: TensorValue) -> Shape:
    left, right = (require_axes("this op", x, trailing=2) for x in (x1, x2))
    if differ(as_size(left[-1]), as_size(right[-1])):
        raise misshapen(x1, f"but {x2.label} has shape {show(x2.shape)}", "give the points the same width")
    return _matmul(replace(x1, shape=left), replace(x2, shape=(*right[:-2], right[-1], right[-2])))


def _cdist_dtype(x1: TensorValue, x2: TensorValue) -> DTypeValue | None:
    for x in (x1, x2):
        require_dtype("cdist", x, FLOATING)
    return same_dtype(x1, x2)


def _trace(input: TensorValue) -> Shape:
    require_shape("trace", input, (ANY_SIZE, ANY_SIZE), fix="for a batch, sum its diagonal")
    return ()


OPS: Final[dict[str, tuple[Op, ...]]] = {
    **functions_and_methods("matmul", Op("input, other", _matmul, all_alike)),
    **functions_and_methods("mm", _plain("mm", "mat2")),
    **functions_and_methods("bmm", _plain("bmm", "mat2")),
    **functions_and_methods("mv", _plain("mv", "vec")),
    **functions_and_methods("dot", _plain("dot", "tensor")),
    **functions_and_methods("vdot", _plain("dot", "other")),
    **functions_and_methods("outer ger", _plain("outer", "vec2", renamed(_mixed, other="vec2"))),
    **_sums("addmm", "mm", "mat1", "mat2"),
    **_sums("addmv", "mv", "mat", "vec"),
    **_sums("baddbmm", "bmm", "batch1", "batch2"),
    **functions_and_methods("addbmm", _adding("bmm", "batch1", "batch2", summed=True)),
    **functions_and_methods("inner", Op("input, other", _inner, _inner_dtype)),
    "torch.tensordot": (Op("a, b, dims=2", _tensordot, all_alike),),
    **functions_and_methods("kron", Op("input, other", _kron, _mixed, _kron_device)),
    **functions_and_methods("cross", Op("input, other, dim=None", _cross, all_alike)),
    "torch.cdist": (Op("x1, x2, p=2, compute_mode=None", _cdist, _cdist_dtype),),
    **functions_and_methods("trace", Op("input", _trace, summed_dtype)),
}
