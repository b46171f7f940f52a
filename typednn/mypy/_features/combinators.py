"""Combinators: their parts become type arguments, are checked against each other, and come back by index."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Final

from mypy.nodes import TypeInfo
from mypy.types import CallableType, Instance, Type, UnpackType, get_proper_type

from typednn._rules.values import ANY_SHAPE, Mismatch, TensorValue
from typednn.mypy._features import module_collections
from typednn.mypy._features.flow import COLLECTIONS, Flow, Part, is_too_large, listed, single
from typednn.mypy._features.layers import as_constructed
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._features.outside_changes import forget_sizes_of_owners
from typednn.mypy._flow.syntax import ADDING_LAYERS
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import LISTING, as_layer, moving_parts, nested, rewrite, unpinned, without_place
from typednn.mypy._types.unify import Given, Unifier
from typednn.mypy._types.widening import shared

_CHANGING: Final = (*ADDING_LAYERS, "pop", "__delitem__", "__imul__")


def call(site: Call, module: Given) -> Type:
    if len(site.arguments) != 1 or site.arguments[0].kind.is_star():
        return ANY
    part = Part(module.type, module.source)
    flow, x = Flow(site), site.arguments[0].given

    def compute() -> Type:
        if not any(is_a(item, names.PINNED) for item in nested(module.type)):
            flow.require_device(part, x)
        return flow.run(part, x)

    return site.attempt(compute) or ANY


def construct(layer: TypeInfo, call: Call) -> Type:
    if layer.name in COLLECTIONS:
        return module_collections.construct(layer, call)
    unknown = instance(layer.fullname)
    parts = _listed_parts(call) if layer.name in LISTING else _held_parts(call, layer)
    if parts is None:
        return as_constructed(call.default, unknown)

    def checked() -> Type:
        device = write.device_type(module_collections.one_device(layer, parts))
        if is_too_large(parts):
            return instance(layer.fullname, device)
        whole = Instance(layer, [device, *parts])
        # A subclass with a `forward` of its own may use its parts in any way.
        runs_them = names.library_layer(read.instance_of(call.default).type, "forward")
        return check_parts(call, whole) if runs_them else whole

    made = get_proper_type(call.attempt(checked))
    return as_constructed(call.default, made if isinstance(made, Instance) else unknown)


def check_parts(site: Call, model: Type) -> Type:
    """Runs the model on the least that its first layer demands, which is enough to show widths that do not meet."""
    # A stock part may be built on the CPU, to be moved with the whole.
    unplaced = rewrite(model, lambda item: without_place(item) if notes.PLACE in notes.of(item) else None)
    flow, whole = Flow(site), Part(unplaced, "model")
    outer = nested(model, lambda item: item is get_proper_type(model) or not is_a(item, names.MODULE))
    if notes.PARTS in notes.of(model) or any(is_a(item, names.TORCH_MODULE) for item in outer[1:]):
        shape = flow.wanted_shape(whole)
        x = write.tensor_type(TensorValue(shape=shape)) if shape != ANY_SHAPE else ANY
        flow.run(whole, Given(x, "it", "the input"))
    return model


def _listed_parts(site: Call) -> list[Type] | None:
    if site.is_partial or any(is_a(site.type_of(argument.expr), "builtins.dict") for argument in site.arguments):
        return None
    return [parts_given(site, partial(reduce, shared))]


def parts_given(call: Call, common: Callable[[list[Type]], Type]) -> Type:
    """The layers passed. From the first `*layers` to the last, only what they have in `common` is known."""
    if (given := call.positional()) is not None:
        return write.tuple_type([as_layer(item.type) for item in given])
    parts = [as_layer(argument.type) for argument in call.arguments]
    stars = [position for position, argument in enumerate(call.arguments) if argument.kind.is_star()]
    start, stop = min(stars, default=0), max(stars, default=len(parts)) + 1
    items: list[Type] = []
    for argument, part in zip(call.arguments[start:stop], parts[start:stop], strict=True):
        items += module_collections.contents(call, argument.expr, named=False) if argument.kind.is_star() else [part]
    middle = instance("builtins.tuple", common(items) if items else ANY)
    parts[start:stop] = [UnpackType(middle)]
    return write.tuple_type(parts) if len(parts) > 1 else middle


def _held_parts(site: Call, layer: TypeInfo) -> list[Type] | None:
    wanted = {"Residual": ["f"], "GeneralizedResidual": ["f", "r"], "Repeated": ["make_layer", "n"]}[layer.name]
    arguments = [argument for name in wanted if (argument := site.argument(name))]
    if len(arguments) < len(wanted):
        return None
    if layer.name != "Repeated":
        return [as_layer(argument.type) for argument in arguments]
    make = get_proper_type(arguments[0].type)
    made = Unifier("", make.variables).substitute(make.ret_type) if isinstance(make, CallableType) else ANY
    return [as_layer(made), write.setting_type(site.value(arguments[1]))]


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    layer = names.library_layer(info, method) if info.has_base(names.MODULE) else None
    if layer is not None and layer.name in COLLECTIONS and method in ADDING_LAYERS:
        return partial(module_collections.add, layer)
    if layer is None or layer.name not in LISTING:
        return None
    if method in _CHANGING:
        return partial(_change, layer)
    return partial(_look_inside, layer) if method in ("__getitem__", "__iter__") else None


def _change(layer: TypeInfo, call: Call) -> Type:
    """Once parts are added or removed, they are no longer known."""
    changed = get_proper_type(call.owner)
    if not isinstance(changed, Instance) or changed.type != layer:
        return call.default
    forgotten = changed.copy_modified(args=[changed.args[0], ANY])
    if (receiver := call.receiver_expression) is not None:
        changed_in_place(call, receiver, forgotten)
        forget_sizes_of_owners(call, receiver, parts=True)
    return forgotten if get_proper_type(call.default) == changed else call.default


def _look_inside(layer: TypeInfo, call: Call) -> Type:
    whole = get_proper_type(call.receiver.type)
    if not is_a(whole, layer.fullname) or (parts := listed(read.as_base(whole, layer.fullname).args[1])) is None:
        return call.default
    any_part, is_fixed = any_of(parts), UnpackType not in map(type, parts)
    if call.method == "__iter__":
        return instance("typing.Iterator", any_part)
    index = call.value(call.arguments[0]) if call.arguments else None
    if isinstance(index, slice):
        if whole.type != layer:
            return call.default
        if not is_fixed:
            return whole if len(parts) == 1 else call.default
        if not all(isinstance(bound, int | None) for bound in (index.start, index.stop, index.step)) or index.step == 0:
            return call.default
        kept = write.tuple_type(parts[index])
        return whole.copy_modified(args=[whole.args[0] if moving_parts(kept) else ANY, kept])
    if not isinstance(index, int) or not is_fixed:
        return any_part if names.class_name(call.default) != layer.fullname else call.default
    if not -len(parts) <= index < len(parts):
        message = f'"{layer.name}" has {len(parts)} layers, so there is no layer {index}; use a smaller index'
        call.report(Mismatch("shape", message))
        return ANY
    return unpinned(parts[index])


def any_of(parts: list[Type]) -> Type:
    return module_collections.common([unpinned(single(part)) for part in parts] or [ANY])
