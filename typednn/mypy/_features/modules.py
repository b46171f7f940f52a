"""Classes derived from `Module`: calling one is calling its `forward`, and what it registers is a member."""

from __future__ import annotations

from typing import Final

from mypy.nodes import ARG_POS, Argument, MypyFile, TypeAlias, TypeInfo, Var
from mypy.plugin import ClassDefContext, MethodContext, MethodSigContext
from mypy.plugins.common import add_attribute_to_class, add_method_to_class
from mypy.server.trigger import make_trigger
from mypy.types import CallableType, FunctionLike, Instance, Overloaded, Type, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.values import FLOAT64, TensorValue
from typednn.mypy._features import combinators, layers, placement, signatures
from typednn.mypy._features.flow import Flow, Part, note_wanted_sizes
from typednn.mypy._features.forward import forward_of
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.inserted_hooks import declare_registered
from typednn.mypy._flow.syntax import imports_typednn
from typednn.mypy._site import Call, Site
from typednn.mypy._types import names, read, write
from typednn.mypy._types.memory import remembered
from typednn.mypy._types.transform import mentions_ours
from typednn.mypy._types.unify import Given
from typednn.mypy._types.widening import without_legacy_classes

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
    index = Index(MypyFile([ctx.cls], []))
    placement.record(index, ctx.cls)
    if (
        typed
        and "device" not in info.names
        and any("device" in b.names for b in info.mro[1:] if not b.has_base(names.MODULE))
    ):
        # Such as a `LightningModule`. A `Device` does for its `torch.device`, but mypy would compare the two.
        add_attribute_to_class(ctx.api, ctx.cls, "device", read.as_base(_own_type(info), names.MODULE).args[0])
    if typed and not ctx.api.options.mypyc and declare_registered(index) and "__getattr__" not in info.names:
        name = Argument(Var("name"), ctx.api.named_type("builtins.str"), None, ARG_POS)
        add_method_to_class(ctx.api, ctx.cls, "__getattr__", [name], names.ANY)


def _own_type(info: TypeInfo) -> Instance:
    own = fill_typevars(info)
    assert isinstance(own, Instance)
    return own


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
    if names.library_layer(ctx.type.type, "forward"):
        return forward.with_name(ctx.type.type.name)
    return signatures.loosened(site, _with_plain_tensors(forward), ctx.type.type.name)


@remembered
def _with_plain_tensors(forward: CallableType) -> CallableType:
    return forward.copy_modified(arg_types=list(map(without_legacy_classes, forward.arg_types)))


def call(method: str, ctx: MethodContext) -> Type:
    site = Call(ctx)
    module, uncertain = site.receiver(method)
    if not uncertain:
        note_wanted_sizes(site, module)
    receiver = get_proper_type(module.type)
    layer = names.library_layer(receiver.type, "forward") if isinstance(receiver, Instance) else None
    if layer is None:
        site.attempt(lambda: _check_use(site, module), quiet=uncertain)
        return signatures.solved(site, module)
    run = combinators.call if combinators.is_combinator(layer) else layers.call
    return run(site, module, quiet=uncertain)


def _check_use(site: Call, module: Given) -> None:
    """What the signature of `forward` cannot say: that every member has moved, and that `Float` is not float64."""
    placement.require_whole(module)
    given, first = site.positional(), placement.first_layer(module.type)
    if given and first and (tensor := read.tensor_of(given[0].type)) and tensor.dtype == FLOAT64:
        x = given[0]._replace(type=write.tensor_type(TensorValue(dtype=FLOAT64)))
        Flow(site).run(Part(first[1], module.source, first[0]), x)
