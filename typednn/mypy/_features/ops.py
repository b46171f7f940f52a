"""torch's own functions and tensor methods, typed by the table of rules."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy.nodes import TypeInfo
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type

from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._features.devices import default_device, default_dtype
from typednn.mypy._rules.factories import OPS
from typednn.mypy._site import Call

_WRAPPERS = {names.TORCH_PARAMETER: names.PARAMETER, "torch.nn.parameter.Buffer": names.TENSOR}


def _wrapped(fullname: str, ctx: FunctionContext) -> Type:
    call = Call(ctx)
    data = call.argument("data")
    tensor = read.tensor_of(data.type) if data else None
    return write.tensor_type(tensor, fullname) if tensor and call.is_active else call.default


def function_hook(fullname: str) -> Callable[[FunctionContext], Type] | None:
    if fullname in _WRAPPERS:
        return partial(_wrapped, _WRAPPERS[fullname])
    name = "torch." + fullname.removeprefix("torch._C._VariableFunctions.")
    return partial(_function, name) if name in OPS else None


def method_hook(info: TypeInfo, method: str) -> Callable[[MethodContext], Type] | None:
    return partial(_method, method) if f"Tensor.{method}" in OPS and info.has_base(names.TORCH_TENSOR) else None


def _function(name: str, ctx: FunctionContext) -> Type:
    call = Call(ctx)
    return _typed(call, name, lambda: []) if call.is_active else call.default


def _method(method: str, ctx: MethodContext) -> Type:
    call = Call(ctx)
    x = call.receiver(method)[0]
    if not call.is_active:
        return call.default
    return _typed(call, f"Tensor.{method}", lambda: [read.named(read.value_of(x.type), x.source)])


def _typed(call: Call, name: str, receiver: Callable[[], list[object]]) -> Type:
    def compute() -> Type | None:
        positional, keywords = call.values()
        for op in OPS[name]:
            if (arguments := op.bind([*receiver(), *positional], keywords)) is not None:
                defaults = {"default_device": default_device(call), "default_dtype": default_dtype(call)}
                return write.result_type(op.apply({**arguments, **defaults}))
        return None

    return call.attempt(compute) or write.unknown_like(call.default)
