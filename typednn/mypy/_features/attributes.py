"""Reading attributes: a tensor's `device`, `dtype` and `shape`, and members whose types need evaluating."""

from collections.abc import Callable
from functools import partial
from typing import Final

from mypy.expandtype import expand_type_by_instance
from mypy.nodes import MemberExpr, TypeInfo, Var
from mypy.plugin import AttributeContext
from mypy.types import Instance, NoneType, Type, TypeVarType, UnionType

from typednn._rules.layers import TYPED
from typednn._rules.values import FLOATING, TensorValue
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text
from typednn.mypy._features import layers, placement, stock_containers
from typednn.mypy._features.aliases import as_converted
from typednn.mypy._features.flow import WRAPPERS
from typednn.mypy._features.ops import typed_result
from typednn.mypy._features.outside_changes import forget_sizes_of_owners
from typednn.mypy._features.size_reads import shape_attribute
from typednn.mypy._flow.sharing import Fate, fate
from typednn.mypy._flow.sizes import of_member
from typednn.mypy._flow.syntax import is_on_self
from typednn.mypy._site import Site
from typednn.mypy._types import names, notes, read, transform, write
from typednn.mypy._types.names import is_a
from typednn.mypy._types.transform import converted_to, mentions_ours, nested, normalize, rewrite, with_dtype

_VIEWS: Final = ("T", "mT", "H", "mH", "real", "imag")
_SETTINGS: Final = {name for layer in TYPED.values() for name in (layer.typed or "").split()} - {"device", "dtype"}


def hook(info: TypeInfo, name: str) -> Callable[[AttributeContext], Type] | None:
    if info.fullname in (names.TORCH_TENSOR, "torch._C.TensorBase"):
        return partial(_of_tensor, name) if name in ("device", "dtype", "shape", "data", "grad", *_VIEWS) else None
    symbol = info.names.get(name)
    if symbol is None and info.fullname == names.MOVED:
        return partial(_of_bound, name)
    if info.has_base(names.TORCH_MODULE) and (symbol is None or (name == "module" and info.fullname in WRAPPERS)):
        return partial(stock_containers.member, name)
    if name in ("weight", "bias") and info.fullname.startswith(("torch.nn.", names.LAYERS_PACKAGE)):
        return partial(_weights, name)
    if name in _SETTINGS and info.fullname.startswith(("torch.nn.", names.LAYERS_PACKAGE)):
        return partial(_setting, name)
    if info.module_name == "torch.return_types":
        return lambda ctx: read.hidden(ctx.type, name) or ctx.default_attr_type  # A field of `x.max(1)` and its kin.
    # mypy reads the members of our protocols to compare tensors, and they need no evaluating.
    if symbol is None or (info.is_protocol and info.module_name.startswith("typednn.")):
        return None
    is_followed = info.has_base(names.MODULE) or mentions_ours(symbol.type) or (symbol.type and notes.of(symbol.type))
    return partial(_noted_member, info) if is_followed else None


def _of_tensor(name: str, ctx: AttributeContext) -> Type:
    node, default = ctx.context, ctx.default_attr_type
    # mypy also reads attributes to match protocols, and there they must stay as declared.
    if not isinstance(node, MemberExpr) or node.name != name or ctx.is_lvalue or not is_a(ctx.type, names.TENSOR):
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


def _of_bound(name: str, ctx: AttributeContext) -> Type:
    """A member of `OnDevice[T, D]` is that of the bound of `T`, there. A method's `Self` would lose `T`."""
    bound = transform.as_bound(ctx.type)
    symbol = bound.type.get(name) if isinstance(bound, Instance) else None
    if ctx.is_lvalue or symbol is None or not isinstance(symbol.node, Var):
        return ctx.default_attr_type
    return internals.member_type(Site(ctx.api, ctx.context).checker, bound, name, ctx.context)


def _weights(name: str, ctx: AttributeContext) -> Type:
    return _member(ctx) if ctx.is_lvalue else layers.attribute(ctx.type, name, _member(ctx))


def _setting(name: str, ctx: AttributeContext) -> Type:
    layer = names.library_layer(ctx.type.type) if isinstance(ctx.type, Instance) else None
    is_recorded = layer is not None and layer.name in TYPED and name in TYPED[layer.name].type_arguments
    if ctx.is_lvalue and is_recorded and isinstance(ctx.context, MemberExpr):
        forget_sizes_of_owners(Site(ctx.api, ctx.context), ctx.context)
    return _member(ctx)


def _noted_member(info: TypeInfo, ctx: AttributeContext) -> Type:
    """mypy does not put the owner's type arguments into notes, and knows nothing of what other files do to a member."""
    member, owner, node = _member(ctx), transform.as_bound(ctx.type), ctx.context
    if ctx.is_lvalue or not isinstance(node, MemberExpr) or not any(map(notes.of, nested(member))):
        return member
    dtype = converted_to(_owner(ctx))

    def change(item: Instance | TypeVarType) -> Type | None:
        if not isinstance(item, Instance) or not notes.of(item):
            return None
        index = Site(ctx.api, node).index
        is_changed = index.symbol(node).bindings or Fate.LOST in fate(index, index.symbol(node))
        if not is_a(owner, info.fullname) or (info.module_name != index.tree.fullname and is_changed):
            return notes.without(item)
        base = read.as_base(owner, info.fullname)

        def settled(note: Type) -> Type:
            note = of_member(normalize(expand_type_by_instance(rewrite(note, change), base)), owner, node)
            # The owner may have been converted, and nothing in its type would say so.
            return with_dtype(note, read.dtype_of(dtype) if dtype else FLOATING) if read.tensor_of(note) else note

        return notes.mapped(notes.replaced(item, notes.of(notes.without(item, notes.BEHIND))), settled)

    return rewrite(member, change)


def _owner(ctx: AttributeContext) -> Type:
    node, owner = ctx.context, transform.as_bound(ctx.type)
    expr = node.expr if isinstance(node, MemberExpr) and not ctx.is_lvalue and not is_on_self(node) else None
    return as_converted(Site(ctx.api, node), expr, owner) if expr else owner


def _member(ctx: AttributeContext) -> Type:
    if not mentions_ours(ctx.default_attr_type):
        return ctx.default_attr_type
    if ctx.is_lvalue and isinstance(ctx.context, MemberExpr) and names.class_name(ctx.default_attr_type) == names.DIM:
        forget_sizes_of_owners(Site(ctx.api, ctx.context), ctx.context)
    member, dtype = normalize(transform.unpinned(ctx.default_attr_type)), converted_to(_owner(ctx))
    member = of_member(member, ctx.type, ctx.context)
    if (device := read.hidden(ctx.type, transform.MOVED_TO)) is not None:
        member = transform.on_device(member, device)
    if dtype is None:
        return member
    # `half()` passes over a plain attribute and `to_dtype` does not.
    weights = (names.TORCH_MODULE, names.TORCH_PARAMETER, names.BUFFER)
    is_converted = any(is_a(item, base) for item in read.union_items(member) for base in weights)
    is_buffer = placement.is_registered_in(read.instance_of(ctx.type).type, getattr(ctx.context, "name", ""))
    return with_dtype(member, read.dtype_of(dtype) if is_converted or is_buffer else FLOATING)
