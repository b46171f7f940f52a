"""Reading attributes: a tensor's `device`, `dtype` and `shape`, and members whose types need evaluating."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from mypy.nodes import MemberExpr, TypeInfo
from mypy.plugin import AttributeContext
from mypy.types import Instance, NoneType, TupleType, Type, TypeVarType, UnionType

from typednn._rules.layers import TYPED
from typednn._rules.values import TensorValue
from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._expressions import source_text
from typednn.mypy._features import layers
from typednn.mypy._features.ops import typed_result
from typednn.mypy._features.outside_changes import forget_sizes_of_owners
from typednn.mypy._features.size_reads import shape_attribute
from typednn.mypy._run_time import of_member
from typednn.mypy._site import Site
from typednn.mypy._transform import converted_to, mentions_ours, moved_to, normalize, on_device, rewrite, with_dtype

_VIEWS: Final = ("T", "mT", "H", "mH", "real", "imag")
_SETTINGS: Final = {name for layer in TYPED.values() for name in layer.type_arguments} - {"device", "dtype"}


def hook(info: TypeInfo, name: str) -> Callable[[AttributeContext], Type] | None:
    if info.fullname in (names.TORCH_TENSOR, "torch._C.TensorBase"):
        return partial(_of_tensor, name) if name in ("device", "dtype", "shape", "data", "grad", *_VIEWS) else None
    if name in ("weight", "bias") and info.fullname.startswith(names.LAYERS_PACKAGE):
        return partial(_weights, name)
    if name in _SETTINGS and info.fullname.startswith(("torch.nn.", names.LAYERS_PACKAGE)):
        return partial(_setting, name)
    if info.module_name == "torch.return_types":
        return partial(_field, name)
    symbol = info.names.get(name)
    return _member if symbol is not None and (info.has_base(names.MODULE) or mentions_ours(symbol.type)) else None


def _of_tensor(name: str, ctx: AttributeContext) -> Type:
    node, default = ctx.context, ctx.default_attr_type
    # mypy also reads attributes to match protocols, and there they must stay as declared.
    if not isinstance(node, MemberExpr) or node.name != name or ctx.is_lvalue:
        return default
    if not names.is_a(ctx.type, names.TENSOR):
        return default
    site = Site(ctx.api, node)
    whole = site.checker.lookup_type_or_none(node.expr) or ctx.type

    def read_tensor() -> TensorValue:
        return (read.tensor_of(whole) or read.tensor_of(ctx.type) or TensorValue()).named(source_text(node.expr))

    x = read_tensor()
    if name == "device":
        return names.instance(names.DEVICE_OF, write.device_type(x.device)) if x.device else default
    if name == "dtype":
        return names.instance(names.DTYPE_OF, write.dtype_type(x.dtype)) if x.dtype else default
    if name == "shape":
        return shape_attribute(site, x)
    if name in _VIEWS:
        return typed_result(site, f"Tensor.{name}", lambda: ([read_tensor()], {}), default)
    return write.tensor_type(x) if name == "data" else UnionType([write.tensor_type(x), NoneType()])


def _field(name: str, ctx: AttributeContext) -> Type:
    """A field of a named tuple such as the one from `x.max(1)`."""
    notes = ctx.type.partial_fallback.extra_attrs if isinstance(ctx.type, TupleType) else None
    return notes.attrs.get(name, ctx.default_attr_type) if notes else ctx.default_attr_type


def _weights(name: str, ctx: AttributeContext) -> Type:
    return _member(ctx) if ctx.is_lvalue else layers.attribute(ctx.type, name, _member(ctx))


def _setting(name: str, ctx: AttributeContext) -> Type:
    layer = names.library_layer(ctx.type.type) if isinstance(ctx.type, Instance) else None
    is_recorded = layer is not None and layer.name in TYPED and name in TYPED[layer.name].type_arguments
    if ctx.is_lvalue and is_recorded and isinstance(ctx.context, MemberExpr):
        forget_sizes_of_owners(Site(ctx.api, ctx.context), ctx.context)
    return _member(ctx)


def _member(ctx: AttributeContext) -> Type:
    if not mentions_ours(ctx.default_attr_type):
        return ctx.default_attr_type
    if ctx.is_lvalue and isinstance(ctx.context, MemberExpr) and names.class_name(ctx.default_attr_type) == names.DIM:
        forget_sizes_of_owners(Site(ctx.api, ctx.context), ctx.context)
    member, dtype = normalize(_unpinned(ctx.default_attr_type)), converted_to(ctx.type)
    member = of_member(member, ctx.type, ctx.context)
    if (device := moved_to(ctx.type)) is not None:
        member = on_device(member, device)
    return member if dtype is None else with_dtype(member, read.dtype_of(dtype))


def _unpinned(typ: Type) -> Type:
    """At run time `Pinned(member)` is the member itself. Only a combinator's type must remember the pin."""

    def change(item: Instance | TypeVarType) -> Type | None:
        return item.args[0] if names.is_a(item, names.PINNED) else item if names.is_a(item, names.MODULE) else None

    return rewrite(typ, change)
