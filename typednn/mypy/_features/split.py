"""`typednn.split`: calls of a remote module, and keeping the peer's device off local values."""

from functools import partial
from typing import Final

from mypy.nodes import TypeInfo
from mypy.plugin import MethodSigContext
from mypy.typeops import make_simplified_union
from mypy.types import AnyType, FunctionLike, Instance, TupleType, Type, UnionType, get_proper_type

from typednn._rules.values import CPU, Mismatch, named_device
from typednn.mypy._features.flow import Flow, Part
from typednn.mypy._flow.syntax import MOVES
from typednn.mypy._site import DISCARDED_MOVE, Call, Hook
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import nested, normalize, on_device
from typednn.mypy._types.unify import Given

_PACKAGE: Final = "typednn.split."
_REMOTE: Final = f"{_PACKAGE}_remote.Remote"
_MODULE: Final = f"{_PACKAGE}_handles.RemoteModule"
_TENSOR: Final = f"{_PACKAGE}_batches.RemoteTensor"
_RUNS: Final = ("__call__", "loss")


def defines(info: TypeInfo) -> bool:
    return info.fullname.startswith(_PACKAGE)


def _connect(call: Call) -> Type:
    argument = call.argument("device")
    if argument is not None and _is_remote(argument.type):
        call.report(_not_local(argument.given))
        return instance(f"{_PACKAGE}_peer.Peer")
    value = call.value(argument) if argument else None
    hidden = argument is None and any(other.kind.is_star() for other in call.arguments)
    device = CPU if value is None and not hidden else named_device(value)
    return instance(f"{_PACKAGE}_peer.Peer", write.device_type(device))


FUNCTIONS: Final = {f"{_PACKAGE}_peer.connect": _connect}


def signature(method: str, ctx: MethodSigContext) -> FunctionLike:
    """Lets a local tensor through, for `_run` to refuse in its own words."""
    declared = ctx.default_signature
    if method not in _RUNS or not is_a(ctx.type, _MODULE):
        return declared
    wanted = [declared.arg_types[0], instance(names.TORCH_TENSOR)]
    return declared.copy_modified(arg_types=[make_simplified_union(wanted), *declared.arg_types[1:]])


def method(call: Call) -> Type:
    name = call.method
    if is_a(call.owner, _MODULE) and name in _RUNS:
        result = call.attempt(partial(_run, call, name), quiet=call.is_one_of_several) or ANY
        return result if name == "__call__" else call.default
    if name == "to_device" and call.is_discarded:
        source = call.receiver.source
        message = f'to_device() returns a copy and leaves "{source}" as it was; use the result, or call to()'
        call.checker.fail(message, call.node, code=DISCARDED_MOVE)
    if name == "send" and (value := call.argument("value")):
        return _sent(call, value.type)
    return normalize(call.default)


def _sent(call: Call, value: Type) -> Type:
    """Read from the argument, since mypy would solve it from the expected type and lose its sizes."""
    if isinstance(get_proper_type(value), AnyType):
        return ANY
    if read.tensor_of(value) is not None:
        return instance(_TENSOR, on_device(value, instance(_REMOTE)))
    return normalize(call.default)


def _run(call: Call, name: str) -> Type:
    handle = call.receiver
    local, module = read.arguments(handle.type, _MODULE)
    first = call.argument("input")
    inputs = call.positional() if name == "__call__" else [first.given] if first else None
    for x in inputs or ():
        if (tensor := read.tensor_of(x.type)) is not None:
            where = "local" if tensor.device is None else f"on {tensor.device}"
            fix = "" if "..." in x.source else f"pass peer.send({x.source})"
            raise Mismatch("device", f"{handle.label} is on the peer but {x.label} is {where}", fix=fix)
    if inputs is None or len(inputs) != 1 or not is_a(remote := get_proper_type(inputs[0].type), _TENSOR):
        return ANY
    # The owner puts an input where the module is, so only shapes and element types can differ.
    x = Given(on_device(remote.args[0], ANY), inputs[0].source)
    return on_device(_as_received(Flow(call).run(Part(module, handle.source), x)), local)


def _as_received(result: Type) -> Type:
    """A named tuple arrives as a plain one, and any kind of dict as a `dict`."""
    proper = get_proper_type(result)
    if isinstance(proper, TupleType):
        return write.tuple_type([_as_received(item) for item in proper.items])
    if isinstance(proper, UnionType):
        return UnionType([_as_received(item) for item in proper.items])
    for container in ("builtins.dict", "builtins.list", "builtins.tuple"):
        if items := read.arguments(proper, container):
            return instance(container, *map(_as_received, items))
    return result


def _is_remote(typ: Type) -> bool:
    return names.class_name(typ) == _REMOTE


def _not_local(device: Given) -> Mismatch:
    problem = f"{device.label} is the peer's device but this value is local"
    return Mismatch("device", problem, fix="use a local device, or peer.send(...) it first")


def _holds_remote_value(typ: Type) -> bool:
    """Whether a tensor or module in the type, outside any handle, claims to be on the peer."""
    local = nested(typ, lambda item: not names.class_name(item).startswith(_PACKAGE))
    values = (item for item in local if is_a(item, names.TORCH_TENSOR) or is_a(item, names.TORCH_MODULE))
    return any(_is_remote(argument) for value in values if isinstance(value, Instance) for argument in value.args)


def _guard(hook: Hook | None, places: bool, call: Call) -> Type:
    result = hook(call) if hook else call.default
    remote = next((argument for argument in call.arguments if _is_remote(argument.type)), None)
    if remote is not None and (places or _holds_remote_value(result)):
        call.report(_not_local(remote.given))
        if (receiver := call.receiver_expression) is not None and _holds_remote_value(result):
            # The code that follows would repeat this error at each use.
            call.retype(receiver, on_device(call.type_of(receiver), ANY))
        return on_device(result, ANY)
    return result


def guarded(fullname: str, hook: Hook | None) -> Hook | None:
    """Adds to a call's hook the check that it puts no local value on the peer's device."""
    if fullname.startswith(_PACKAGE) or names.find(_REMOTE) is None:
        return hook
    owner, _, member = fullname.rpartition(".")
    info = names.find(owner) if member in MOVES else None
    places = fullname.startswith("torch.") or (isinstance(info, TypeInfo) and info.has_base(names.TORCH_MODULE))
    return partial(_guard, hook, places) if hook or places else None
