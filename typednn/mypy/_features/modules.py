"""Classes derived from `Module`: calling one is calling its `forward`, and what it registers is a member."""

from __future__ import annotations

from typing import Final

from mypy.nodes import ARG_POS, Argument, TypeAlias, TypeInfo, Var
from mypy.plugin import ClassDefContext, MethodContext, MethodSigContext
from mypy.plugins.common import add_method_to_class
from mypy.server.trigger import make_trigger
from mypy.types import CallableType, FunctionLike, Instance, Overloaded, Type, get_proper_type

from typednn.mypy import _names as names
from typednn.mypy._features import combinators, construction, layers, signatures
from typednn.mypy._features.forward import forward_of
from typednn.mypy._inserted_hooks import declare_registered
from typednn.mypy._site import Call, Site
from typednn.mypy._source import imports_typednn
from typednn.mypy._transform import mentions_ours

_BASES: Final = (names.MODULE, names.TORCH_MODULE)


def is_base(fullname: str) -> bool:
    node = names.find(fullname)
    if isinstance(node, TypeAlias) and isinstance(target := get_proper_type(node.target), Instance):
        node = target.type
    return isinstance(node, TypeInfo) and node.has_base(names.TORCH_MODULE)


def define(ctx: ClassDefContext) -> None:
    info = ctx.cls.info
    if info.fullname.startswith(("typednn._", "torch.")):
        return
    typed = info.has_base(names.MODULE)
    if not typed and not imports_typednn(ctx.api.modules[ctx.api.cur_mod_id]):
        return
    # The daemon knows that a caller depends on `__call__`, but not that this stands for `forward`.
    ctx.api.add_plugin_dependency(make_trigger(f"{info.fullname}.forward"), make_trigger(f"{info.fullname}.__call__"))
    construction.record_members(ctx.cls)
    if typed and declare_registered(ctx.cls) and "__getattr__" not in info.names:
        name = Argument(Var("name"), ctx.api.named_type("builtins.str"), None, ARG_POS)
        add_method_to_class(ctx.api, ctx.cls, "__getattr__", [name], names.ANY)


def runs_forward(info: TypeInfo, method: str) -> bool:
    if method not in ("__call__", "forward") or not info.has_base(names.TORCH_MODULE):
        return False
    caller = info.get_containing_type_info("__call__")
    if method == "__call__" and (caller is None or caller.fullname not in _BASES):
        return False
    forward = info.get("forward")
    return info.has_base(names.MODULE) or (forward is not None and mentions_ours(forward.type))


def forward_signature(method: str, ctx: MethodSigContext) -> FunctionLike:
    site = Site(ctx.api, ctx.context)
    forward = forward_of(site, ctx.type)
    if isinstance(forward, Overloaded):
        # A direct call of an overloaded `forward` comes here once for each item.
        return ctx.default_signature if method == "forward" else forward
    if not isinstance(forward, CallableType) or not isinstance(ctx.type, Instance):
        return ctx.default_signature
    forward = forward.with_name(ctx.type.type.name)
    return forward if names.library_layer(ctx.type.type, "forward") else signatures.loosened(site, forward)


def call(method: str, ctx: MethodContext) -> Type:
    site = Call(ctx)
    module, uncertain = site.receiver(method)
    receiver = get_proper_type(module.type)
    layer = names.library_layer(receiver.type, "forward") if isinstance(receiver, Instance) else None
    if layer is None:
        return signatures.solved(site, module)
    run = combinators.call if combinators.is_combinator(layer) else layers.call
    return run(site, module, quiet=uncertain)
