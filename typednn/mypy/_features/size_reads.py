"""Reading sizes off a tensor: `x.shape`, `x.size(i)`, `x.numel()` and `len(x)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, TypeInfo
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type

from typednn._rules.shapes import axis, split_at_run
from typednn._rules.sizes import Size, Undecidable, product_of
from typednn._rules.values import Run, Shape, TensorValue, fixed, has_rank
from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._expressions import source_text
from typednn.mypy._guards import guarded_at
from typednn.mypy._site import Call, Site


def size_tuple(shape: Shape) -> Type:
    """The type of a `torch.Size`. mypy is strict about tuples of partly known length, so those stay plain."""
    if not has_rank(shape):
        return names.instance(names.TORCH_SIZE)
    return write.tuple_type([write.dim_type(size) for size in fixed(shape)], names.instance(names.SIZES))


def shape_attribute(site: Site, tensor: TensorValue) -> Type:
    """The type of `x.shape` or `x.size()`, which is the node of the site."""
    # A plain size goes through our hook when indexed; mypy would index a tuple by itself.
    tested = site.source.tests_rank and guarded_at(site.checker, site.source, site.node).ranks
    return names.instance(names.TORCH_SIZE) if site.node in site.source.indexed or tested else size_tuple(tensor.shape)


def _size_along(x: TensorValue, dim: object) -> Type | None:
    if type(dim) is not int or x.shape == ():
        return None
    try:
        size = x.shape[axis(x, dim)]
    except Undecidable:
        return None
    return None if isinstance(size, Run) else write.dim_type(size)


def _sliced(shape: Shape, index: slice) -> Shape | None:
    bounds = (index.start, index.stop, index.step)
    if not all(bound is None or type(bound) is int for bound in bounds) or index.step == 0:
        return None
    head, run, tail = split_at_run(shape)
    if run is None:
        return shape[index]
    # Only a slice that stays on one side of the run is certain.
    if index.step is None and (index.start or 0) >= 0 and index.stop is not None and 0 <= index.stop <= len(head):
        return head[index]
    return (
        tail[index] if index.step is None and -len(tail) <= (index.start or 0) < 0 and (index.stop or -1) < 0 else None
    )


def _owner(call: Call, expr: Expression) -> TensorValue | None:
    """The tensor in `x.shape` or `x.size()`."""
    member = expr.callee if isinstance(expr, CallExpr) and not expr.args else expr
    if not isinstance(member, MemberExpr) or member.name not in ("shape", "size"):
        return None
    tensor = read.tensor_of(call.checker.lookup_type_or_none(member.expr) or names.ANY)
    return tensor.named(source_text(member.expr)) if tensor else None


def _index(ctx: MethodContext) -> Type:
    call = Call(ctx)

    def compute() -> Type | None:
        x = _owner(call, call.node.base) if isinstance(call.node, IndexExpr) else None
        if x is None or not call.arguments:
            return None
        index = call.value(call.arguments[0])
        if not isinstance(index, slice):
            return _size_along(x, index)
        return None if (shape := _sliced(x.shape, index)) is None else size_tuple(shape)

    return call.attempt(compute) or call.default


def _joined(swapped: bool, ctx: MethodContext) -> Type:
    call = Call(ctx)
    left = read.value_of(call.receiver("__add__")[0].type)
    right = call.value(call.arguments[0]) if call.arguments else None
    if (
        not isinstance(left, tuple)
        or not isinstance(right, tuple)
        or not all(isinstance(s, Size) for s in left + right)
    ):
        return call.default
    return size_tuple(right + left if swapped else left + right)


def _count(shape: Shape) -> Type | None:
    return write.dim_type(product_of(fixed(shape))) if has_rank(shape) else None


def _size_count(ctx: MethodContext) -> Type:
    sizes = read.value_of(Call(ctx).receiver("numel")[0].type)
    return (_count(sizes) if isinstance(sizes, tuple) else None) or ctx.default_return_type


def _measure(method: str, ctx: MethodContext) -> Type:
    call = Call(ctx)
    given = call.receiver(method)[0]

    def compute() -> Type | None:
        x = (read.tensor_of(given.type) or TensorValue()).named(given.source)
        if method != "size":
            return _count(x.shape)
        return _size_along(x, call.value(call.arguments[0])) if call.arguments else shape_attribute(call, x)

    return call.attempt(compute) or call.default


def length(ctx: FunctionContext) -> Type:
    typ = ctx.arg_types[0][0] if ctx.arg_types and ctx.arg_types[0] else names.ANY
    x = read.tensor_of(typ)
    return (_size_along(x, 0) if x else None) or ctx.default_return_type


_OF_SIZE: Final[dict[str, Callable[[MethodContext], Type]]] = {
    "__getitem__": _index,
    "__add__": partial(_joined, False),
    "__radd__": partial(_joined, True),
    "numel": _size_count,
}


def method_hook(info: TypeInfo, method: str) -> Callable[[MethodContext], Type] | None:
    if info.has_base(names.TORCH_SIZE):
        return _OF_SIZE.get(method)
    return (
        partial(_measure, method) if method in ("size", "numel", "nelement") and info.has_base(names.TENSOR) else None
    )
