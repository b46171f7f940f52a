"""Reading attributes: a tensor's `device`, `dtype` and `shape`, and members whose types need evaluating."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from mypy.nodes import MemberExpr, TypeInfo
from mypy.plugin import AttributeContext
from mypy.types import Instance, Type, TypeVarType

from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._features import layers
from typednn.mypy._rules.values import ANY_SHAPE, Run, TensorValue
from typednn.mypy._site import Site
from typednn.mypy._transform import converted_to, mentions_ours, normalize, rewrite, with_dtype


def size_tuple(tensor: TensorValue) -> Type:
    """The type of `tensor.shape`."""
    if tensor.shape == ANY_SHAPE:
        return names.instance(names.TORCH_SIZE)
    any_int = names.instance("builtins.int")
    items = [write.run_type(Run(), any_int) if isinstance(s, Run) else write.dim_type(s) for s in tensor.shape]
    return write.tuple_type(items, names.instance(names.TORCH_SIZE))


_OF_TENSOR: Final[dict[str, Callable[[TensorValue], Type | None]]] = {
    "device": lambda x: names.instance(names.DEVICE_OF, write.device_type(x.device)) if x.device else None,
    "dtype": lambda x: names.instance(names.DTYPE_OF, write.dtype_type(x.dtype)) if x.dtype else None,
    "shape": size_tuple,
}


def hook(info: TypeInfo, name: str) -> Callable[[AttributeContext], Type] | None:
    if info.fullname in (names.TORCH_TENSOR, "torch._C.TensorBase"):
        return partial(_of_tensor, name) if name in _OF_TENSOR else None
    if name in ("weight", "bias") and info.fullname.startswith(names.LAYERS_PACKAGE):
        return partial(_weights, name)
    symbol = info.names.get(name)
    return _member if symbol is not None and (info.has_base(names.MODULE) or mentions_ours(symbol.type)) else None


def _of_tensor(name: str, ctx: AttributeContext) -> Type:
    # mypy also reads attributes to match protocols, and there they must stay as declared.
    if not isinstance(ctx.context, MemberExpr) or ctx.context.name != name or ctx.is_lvalue:
        return ctx.default_attr_type
    whole = Site(ctx.api, ctx.context).checker.lookup_type_or_none(ctx.context.expr)
    tensor = read.tensor_of(whole or ctx.type) or read.tensor_of(ctx.type)
    return (_OF_TENSOR[name](tensor) if tensor else None) or ctx.default_attr_type


def _weights(name: str, ctx: AttributeContext) -> Type:
    return _member(ctx) if ctx.is_lvalue else layers.attribute(ctx.type, name, _member(ctx))


def _member(ctx: AttributeContext) -> Type:
    if not mentions_ours(ctx.default_attr_type):
        return ctx.default_attr_type
    member, dtype = normalize(_unpinned(ctx.default_attr_type)), converted_to(ctx.type)
    return member if dtype is None else with_dtype(member, read.dtype_of(dtype))


def _unpinned(typ: Type) -> Type:
    """At run time `Pinned(member)` is the member itself. Only a combinator's type must remember the pin."""

    def change(item: Instance | TypeVarType) -> Type | None:
        return item.args[0] if names.is_a(item, names.PINNED) else item if names.is_a(item, names.MODULE) else None

    return rewrite(typ, change)
