"""Autocast on the simulated devices, by CUDA's lists."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from typednn import _torch_private as private
from typednn._rules import cuda
from typednn.testing._kernels import Kernel, find_op, floats_as
from typednn.testing._memory import HOST_KERNEL
from typednn.testing._names import is_simulated
from typednn.testing._own_kernels import RECURRENT

Choice = Callable[[list[torch.Tensor]], torch.dtype]

_AUTOCAST = private.dispatch_key("AutocastPrivateUse1")


class _Weights(threading.local):
    def __init__(self) -> None:
        # The weight is held too, so that its id stays its own.
        self.copies: dict[tuple[int, torch.dtype], tuple[torch.Tensor, torch.Tensor]] = {}


_weights = _Weights()


def kernels() -> dict[str, Kernel]:
    policies: dict[str, Kernel] = {
        **dict.fromkeys(cuda.AUTOCAST_TO_16_BITS, functools.partial(_cast_arguments, _narrow)),
        **dict.fromkeys(cuda.AUTOCAST_TO_32_BITS, functools.partial(_cast_arguments, lambda tensors: torch.float32)),
        **dict.fromkeys(cuda.AUTOCAST_TO_WIDEST, functools.partial(_cast_arguments, _widest)),
        **dict.fromkeys(cuda.AUTOCAST_RESULT_32_BITS, _ask_for_float32),
        **dict.fromkeys(cuda.AUTOCAST_REFUSES, _refuse),
    }
    # Which forms of an op are covered changes from one release of torch to the next.
    covered = [*private.ops_with_kernel("AutocastCUDA"), *(op.name() for op in RECURRENT)]
    found: dict[str, Kernel] = {
        name: functools.partial(_run, policy, name)
        for name in covered
        if (policy := policies.get(name.removeprefix("aten::").partition(".")[0]))
    }
    layers = [op for op in RECURRENT if private.schema_of(op).overload_name]
    return found | {op.name(): functools.partial(_run_layer, op, found[op.name()]) for op in layers}


def _run_layer(op: private.OpOverload, whole: Kernel, /, *args: Any) -> Any:
    """cuDNN takes a recurrent layer whole. Without it, each op of each step is cast on its own."""
    return whole(*args) if torch.backends.cudnn.enabled else op.redispatch(HOST_KERNEL, *args)


def vision_kernels() -> dict[str, Kernel]:
    """torchvision's ops compute in float32, and give the element type of their input."""

    def policy(op: Kernel, given: torch.Tensor, *args: Any) -> Any:
        return floats_as(given.dtype, _cast_arguments(lambda tensors: torch.float32, op, given, *args))

    covered = [name for name in private.ops_with_kernel("AutocastCUDA") if name.startswith("torchvision::")]
    return {name: functools.partial(_run, policy, name) for name in covered}


def _run(policy: Kernel, name: str, /, *args: Any, **kwargs: Any) -> Any:
    with private.without_dispatch_keys(_AUTOCAST):
        return policy(find_op(name), *args, **kwargs)


def _is_eligible(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype != torch.float64
        and is_simulated(value.device)
    )


def _narrow(tensors: list[torch.Tensor]) -> torch.dtype:
    return torch.get_autocast_dtype("sim")


def _widest(tensors: list[torch.Tensor]) -> torch.dtype:
    return torch.float32 if any(tensor.dtype == torch.float32 for tensor in tensors) else _narrow(tensors)


def _cast_arguments(choose: Choice, op: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    dtype = choose([value for value in args if _is_eligible(value)])

    def cast(value: Any) -> Any:
        if isinstance(value, list):
            return [cast(item) for item in value]
        return _cast(value, dtype) if _is_eligible(value) else value

    return op(*map(cast, args), **kwargs)


def _cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A weight is cast once, and its copy is held until the outermost `autocast` block ends."""
    is_weight = tensor.requires_grad and tensor.is_leaf and tensor.dtype == torch.float32 != dtype
    is_kept = is_weight and torch.is_autocast_cache_enabled() and not torch.is_inference_mode_enabled()
    if not is_kept or private.is_view(tensor):
        return tensor.to(dtype)
    if (key := (id(tensor), dtype)) not in _weights.copies:
        with torch.enable_grad():
            _weights.copies[key] = tensor, tensor.to(dtype)
    return _weights.copies[key][1]


def forget_weights(forget: Callable[[], None]) -> None:
    """`torch.clear_autocast_cache`"""
    _weights.copies.clear()
    forget()


def _ask_for_float32(op: private.OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    if _is_eligible(args[0]) and not any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):
        kwargs["dtype"] = torch.float32
    return op(*args, **kwargs)


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError(
        "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
        "Drop the sigmoid before the loss, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss"
    )
