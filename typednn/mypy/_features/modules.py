"""Classes derived from `Module`: calling one is calling its `forward`, and what it registers is a member."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Final

from mypy import nodes
from mypy.nodes import ARG_POS, Argument, MypyFile, TypeInfo, Var
from mypy.plugin import ClassDefContext, MethodSigContext
from mypy.plugins.common import add_attribute_to_class, add_method_to_class
from mypy.server.trigger import make_trigger
from mypy.types import CallableType, FunctionLike, Instance, Overloaded, Type, TypeVarId, TypeVarType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.layers import TYPED
from typednn._rules.values import FLOAT64, DeviceValue, TensorValue
from typednn.mypy._features import combinators, flow, layers, placement, signatures
from typednn.mypy._features.aliases import as_converted, last_converted
from typednn.mypy._features.flow import forward_of
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.inserted_hooks import REGISTERING, declare_registered
from typednn.mypy._flow.lookup import method_owner
from typednn.mypy._flow.syntax import called_name, imports_typednn, items_of
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._state import build, remembered
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.transform import as_bound, converted_to, mentions_ours, nested, own_fields, rewrite
from typednn.mypy._types.unify import Given
from typednn.mypy._types.widening import unsolved_as_unknown, without_legacy_classes

_HOLDERS: Final = (nodes.CallExpr, nodes.StarExpr, nodes.ListExpr, nodes.DictExpr)
_BASES: Final = (names.MODULE, names.TORCH_MODULE)
# A class may hold itself with ever different sizes.
_DEEPEST: Final = 6


def is_base(fullname: str) -> bool:
    return isinstance(node := names.find(fullname), TypeInfo) and node.has_base(names.TORCH_MODULE)


def define(ctx: ClassDefContext) -> None:
    info = ctx.cls.info
    if info.fullname.startswith(("typednn._", "torch.")):
        return
    typed = info.has_base(names.MODULE)
    if not typed and not imports_typednn(ctx.api.modules[ctx.api.cur_mod_id]):
        return
    # The daemon knows that a caller depends on `__call__`, but not that this stands for `forward`.
    ctx.api.add_plugin_dependency(make_trigger(f"{info.fullname}.forward"), make_trigger(f"{info.fullname}.__call__"))
    # The file's index will do, unless this class is to be rewritten or has been.
    if (index := build().analysed) is None or ctx.cls not in index.parent or index.calls("setattr", *REGISTERING):
        index = Index(MypyFile([ctx.cls], []))
    placement.record(index, ctx.cls)
    has_other_device = any("device" in base.names for base in info.mro[1:] if not base.has_base(names.MODULE))
    if typed and has_other_device and "device" not in info.names:
        # Such as a `LightningModule`. A `Device` does for its `torch.device`, but mypy would compare the two.
        add_attribute_to_class(ctx.api, ctx.cls, "device", read.arguments(fill_typevars(info), names.MODULE)[0])
    if typed and not ctx.api.options.mypyc and declare_registered(index) and "__getattr__" not in info.names:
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
    if names.library_layer(ctx.type.type, "forward"):
        return forward.with_name(ctx.type.type.name)
    return signatures.loosened(site, _with_plain_tensors(forward), ctx.type.type.name)


@remembered
def _with_plain_tensors(forward: CallableType) -> CallableType:
    return forward.copy_modified(arg_types=list(map(without_legacy_classes, forward.arg_types)))


def call(call: Call) -> Type:
    if (result := flow.of_either(call)) is not None:
        return result
    module = call.receiver
    flow.note_wanted_sizes(call)
    layer = names.library_layer(module.type.type, "forward") if names.is_a(module.type, names.MODULE) else None
    if layer is not None:
        return (combinators.call if flow.is_combinator(layer) else layers.call)(call, module)

    def check_use() -> None:
        """What the signature of `forward` cannot say: that every member has moved, and which `Float` it takes."""
        placement.require_whole(module)
        x = read.tensor_of(call.arguments[0].type) if call.arguments else None
        if x is not None and (x.dtype == FLOAT64 or converted_to(module.type)) and (given := call.positional()):
            is_as_built = isinstance(last_converted(call, call.receiver_expression), nodes.CallExpr)
            part = flow.Part(as_converted(call, call.receiver_expression, module.type), module.source)
            flow.Flow(call).require_precision(part, given[0], is_as_built)

    call.attempt(check_use)
    return signatures.solved(call, module)


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if method == "__call__" and info.fullname == names.MOVED:
        return lambda call: flow.applied(call, call.receiver, call.positional())
    return variable_hook(method) if info.has_base(names.TORCH_MODULE) or info.fullname == names.MOVED else None


def variable_hook(method: str) -> Hook | None:
    return _weights if method.removeprefix("named_") in ("parameters", "buffers") else None


def checkpoint(call: Call) -> Type:
    """`checkpoint(f, x)` is `f(x)`, and so is `checkpoint_sequential(f, segments, x)`."""
    callee, *given = call.positional() or [Given(names.ANY, "")]
    inputs = given[1:] if "segments" in call.ctx.callee_arg_names else given
    options = [*call.ctx.callee_arg_names, "preserve_rng_state"]
    result = flow.applied(call, callee, inputs, options) if call.is_active and inputs else call.default
    # Code may be leaning on torch's `Any`, so it gives way only to what says more than plain torch would.
    return result if mentions_ours(result) else call.default


def _weights(call: Call) -> Type:
    """`parameters()` and its kin are where the module is, unless it holds one that is elsewhere."""
    place = layers.place_of(as_bound(call.owner))
    if place.device is None and isinstance(call.owner, TypeVarType):
        place = TensorValue(_own_device(call, call.owner))
    # mypy finds nothing but `object` in common between the weights of two devices, as an optimizer may be given.
    holders = takewhile(lambda holder: isinstance(holder, _HOLDERS), call.index.around(call.node))
    is_gathered = any(items_of(holder) or called_name(holder) == "chain" for holder in holders)
    if place.device is None or is_gathered or not _is_in_one_place(as_bound(call.owner), set()):
        return call.default

    def change(item: Instance | TypeVarType) -> Type | None:
        if names.is_a(item, names.TORCH_PARAMETER):
            return write.tensor_type(place, names.PARAMETER)
        return write.tensor_type(TensorValue(place.device)) if names.is_a(item, names.TORCH_TENSOR) else None

    return rewrite(call.default, change)


def _own_device(call: Call, variable: TypeVarType) -> DeviceValue | None:
    """Code that has both an `M` and an `OnDevice[M, D]` must work wherever the first is."""
    function, owner = call.checker.scope.current_function(), method_owner(call.checker)
    held = own_fields(owner) if owner else []
    local = map(call.checker.lookup_type_or_none, call.index.calls("to_device"))
    parts = (part for typ in (function and function.type, *held, *local) if typ for part in nested(typ))
    if not any(names.is_a(part, names.MOVED) and part.args[0] == variable for part in parts):
        return None
    name, key = f"the device of {variable.name}", TypeVarId(variable.id.raw_id, namespace=f"{variable.id.namespace}:")
    return read.device_of(TypeVarType(name, name, key, [], names.instance(names.DEVICE), names.ANY))


def _is_in_one_place(typ: Type, seen: set[TypeInfo]) -> bool:
    for part in nested(typ):
        if names.is_a(part, names.PINNED) or notes.BEHIND in notes.of(part):
            return False
        if names.is_a(part, names.TORCH_MODULE) and part.type not in seen:
            seen.add(part.type)
            if not all(member and _is_in_one_place(member, seen) for member in own_fields(part.type)):
                return False
    return True


def _layers(module: Instance, path: tuple[str, ...]) -> Iterator[Given]:
    """The library's layers that a module is sure to build."""
    layer = names.library_layer(module.type, "__init__")
    if layer is not None and layer.name in TYPED:
        if TYPED[layer.name].valid is not None:
            yield Given(module, "", f'"{".".join(path)}"')
    elif len(path) < _DEEPEST:
        listed = ((read.fixed_items(part), part) for part in module.args)
        parts = [named for items, part in listed for named in (enumerate(items) if items else [("i", part)])]
        for name, typ in parts if layer else placement.members(module):
            if names.is_a(member := get_proper_type(typ), names.MODULE):
                yield from _layers(member, (*path, str(name)))


def construct(call: Call) -> Type:
    """A new module of the user's, whose layers are checked again with the sizes that it was given."""
    result = unsolved_as_unknown(signatures.solved(call))

    def check(module: Type) -> bool:
        if names.is_a(proper := get_proper_type(module), names.MODULE):
            for layer in _layers(proper, (proper.type.name,)):
                layers.described(layer).check()
        return True

    made = get_proper_type(result)
    has_numbers = any(read.literal_of(item) is not None for item in nested(made))
    if isinstance(made, Instance) and has_numbers and not call.attempt(lambda: check(made), quiet=True):
        # What is wrong with any sizes has been reported inside the class.
        if call.attempt(lambda: check(fill_typevars(made.type)), quiet=True):
            call.attempt(lambda: check(made), quiet=call.has_union_callee)
    return placement.constructed(call, made) if names.is_a(made, names.MODULE) and call.is_active else result


FUNCTIONS: Final = {f"torch.utils.checkpoint.{name}": checkpoint for name in ("checkpoint", "checkpoint_sequential")}
