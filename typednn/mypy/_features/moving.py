"""Moves and conversions: `to_device`, `build`, `.to`, `.cuda`, `.cpu`, `to_dtype` and `.half()` with its kin."""

from typing import Final

from mypy.nodes import CallExpr, Expression, TypeInfo
from mypy.types import AnyType, CallableType, Instance, Overloaded, Type, TypeType, TypeVarType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules import values
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.on_gpu import as_on_gpu
from typednn.mypy._expressions import source_text
from typednn.mypy._features.aliases import as_converted, forget_others
from typednn.mypy._features.combinators import check_parts
from typednn.mypy._features.devices import change_made
from typednn.mypy._features.iteration import LOADER
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow.lookup import method_owner
from typednn.mypy._flow.syntax import MOVES, root
from typednn.mypy._site import DISCARDED_MOVE, Call, Hook, Site
from typednn.mypy._types import names, notes, read, transform, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import as_bound, as_layer, device_positions, is_ours, nested, normalize, on_device
from typednn.mypy._types.unify import Unifier, module_device, require_copying

_LAZY: Final = ("typing.Generator", "typing.Iterator", "builtins.map", "builtins.zip", LOADER)
_MODULE_METHODS: Final = (*MODULE_MOVES, "to_device", "to_dtype")


def _moved(call: Call, typ: Type, device: values.DeviceValue | None) -> Type:
    for item in nested(typ, lambda item: not is_a(item, names.PINNED)):
        home = module_device(item) if is_a(item, names.MODULE) and not device_positions(item.type) else None
        if home is not None and isinstance(item, Instance) and (device is None or device.differs_from(home)):
            if device not in (None, values.RUN_TIME):
                problem = f'"{item.type.name}" is declared for {home} only and cannot move to {device}'
                call.report(values.Mismatch("device", problem, fix="make it generic, as a Module[D]"))
            return ANY
    return normalize(on_device(notes.without(typ, notes.STRAY, notes.BEHIND), write.device_type(device), lazily=True))


def _report_dropped(call: Call, source: str, moved: Expression | None) -> None:
    if call.is_discarded:
        written = source_text(call.node) if isinstance(call.node, CallExpr) else "..."
        fix = f"assign the result to {source}" if "..." in written else f"write {source} = {written}"
        fix = "use the result" if source.endswith(")") or "..." in source else fix
        message = f'{call.method or "to_device"}() returns a copy and leaves "{source}" as it was; {fix}'
        call.checker.fail(message, call.node, code=DISCARDED_MOVE)
        if moved is not None and (typ := call.checker.lookup_type_or_none(moved)) is not None:
            # The code that follows counts on the move, and would repeat this error at each use.
            call.retype(moved, normalize(on_device(typ, ANY, lazily=True)))


def _module_method(call: Call) -> Type:
    module, change = call.receiver, change_made(call)
    receiver = call.receiver_expression
    result = as_converted(call, receiver, module.type)
    if change.moves:
        result = _moved(call, result, change.device)
    if change.converts:
        result = transform.with_dtype(result, change.dtype)
    if call.method in ("to_device", "to_dtype"):
        _report_dropped(call, module.source, receiver)
    elif receiver is not None:
        if result != module.type:
            call.retype(root(receiver), result)
        forget_others(call, receiver, change)
    return result


def promised_by_method(site: Site) -> Type | None:
    """What a class's own `to_device` must return, whatever it declares, if that is the method being checked."""
    function, info = site.checker.scope.current_function(), method_owner(site.checker)
    if function is None or function.name != "to_device" or info is None or not device_positions(info):
        return None
    formals = function.type.arg_types[1:] if isinstance(function.type, CallableType) else []
    return on_device(fill_typevars(info), write.device_type(read.device_of(formals[0]))) if formals else None


def _loaded(call: Call) -> Type:
    """With `assign=True` a module takes the tensors that it is given, wherever they are."""
    assign, receiver = call.argument("assign"), call.receiver_expression
    if assign is not None and call.value(assign) is not False and receiver is not None:
        changed_in_place(call, receiver, on_device(call.owner, ANY))
    return call.default


def _tensor_method(call: Call) -> Type:
    x, change = call.receiver, change_made(call)
    tensor = read.tensor_of(x.type)
    if tensor is None or not (call.is_active or is_a(call.owner, names.TENSOR)):
        return call.default
    _report_dropped(call, x.source, call.receiver_expression)
    moved = change.of_tensor(tensor)
    call.attempt(lambda: as_on_gpu(call.method, {}, moved))
    return write.tensor_type(moved)


def _target(call: Call) -> values.DeviceValue | None:
    device = call.argument("device")
    return values.named_device(call.value(device)) if device else None


def _to_device(call: Call) -> Type:
    value = call.argument("value")
    if value is None:
        return call.default
    _report_dropped(call, value.given.source, value.expr)
    call.attempt(lambda: require_copying(value.given))
    device = _target(call)
    if any(names.class_name(item) in _LAZY for item in nested(value.type)):
        device = None  # Their items are not made yet, and so do not move.
    moved = _moved(call, as_converted(call, value.expr, value.type), device)
    return transform.with_records_moved(moved, write.device_type(device))


def _load_copy(call: Call) -> Type:
    model = call.argument("model")
    return _moved(call, model.type, _target(call)) if model else call.default


def _build(call: Call) -> Type:
    argument = call.argument("model_type")
    form = get_proper_type(argument.type) if argument else None
    if isinstance(form, Overloaded):
        form = form.items[0]
    if isinstance(form, CallableType) and form.is_type_obj():
        model = Unifier("", form.variables).substitute(form.ret_type)
    elif isinstance(form, TypeType):
        model = form.item
    else:
        return call.default
    built = _moved(call, as_layer(normalize(model)), _target(call))
    return call.attempt(lambda: check_parts(call, built)) or ANY


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if method in MOVES and info.has_base(names.TORCH_TENSOR):
        return _tensor_method
    if method == "load_state_dict" and info.has_base(names.MODULE):
        return _loaded
    owner = info.get_containing_type_info(method) if method in _MODULE_METHODS else None
    is_movable = info.has_base(names.MODULE) or info.fullname == names.MOVED
    if owner is None or not (is_movable or (method == "to_device" and device_positions(info))):
        return None
    # A class's own `to_device` that says no more than `Self` or `Any` is taken to keep the protocol.
    own = get_proper_type(owner.names[method].type) if method == "to_device" else None
    is_vague = isinstance(own, CallableType) and isinstance(get_proper_type(own.ret_type), (AnyType, TypeVarType))
    is_known = owner.fullname.startswith(("typednn._", "torch."))
    return _module_method if (is_known or is_vague) and owner.fullname != names.TO_DEVICE else None


def variable_hook(method: str) -> Hook | None:
    return _of_variable if method in _MODULE_METHODS else None


def _of_variable(call: Call) -> Type:
    """A move of a value of the type `T` gives an `OnDevice[T, D]`. Plain torch code is left its `T`."""
    bound, function = as_bound(call.owner), call.checker.scope.top_level_function()
    if not isinstance(call.owner, TypeVarType) or not isinstance(bound, Instance):
        return call.default
    if is_a(bound, names.TORCH_TENSOR):
        return _tensor_method(call) if call.method in MOVES and is_a(bound, names.TENSOR) else call.default
    is_asked_for = function and function.type and names.MOVED in map(names.class_name, nested(function.type))
    is_move = call.method == "to_device" or is_a(bound, names.TORCH_MODULE)
    return _module_method(call) if is_move and (is_ours(bound) or is_asked_for) else call.default


FUNCTIONS: Final[dict[str, Hook]] = {
    "typednn._moves.values.to_device": _to_device,
    "typednn._build.build": _build,
    "typednn._weights.loading.load_copy": _load_copy,
}
