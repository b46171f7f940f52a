"""What CUDA refuses although every tensor is on it, and the CPU would compute."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from typednn._errors import DeviceError
from typednn._rules.cuda import FLOATING_PRODUCTS, MISSING_KERNELS, NOT_DETERMINISTIC
from typednn._torch_private import OpOverload, has_kernel, schema_of
from typednn.testing._declarations import declaration
from typednn.testing._gpu_only import SUBSTITUTES
from typednn.testing._mixing import convolution_words
from typednn.testing._names import as_shown

_POOLS = ("avg_pool2d", "avg_pool3d", "max_pool2d_with_indices", "max_pool3d_with_indices")
# The names that CUDA's kernels go by in its messages.
_KERNEL_NAMES = {
    **dict.fromkeys(("mm", "addmm", "addbmm"), "addmm_cuda"),
    **dict.fromkeys(("bmm", "baddbmm"), "baddbmm_cuda"),
    **dict.fromkeys(("mv", "addmv"), "addmv_impl_cuda"),
}
_MAX_MODE = 2  # of an embedding bag
_NOT_DETERMINISTIC_IF: dict[str, Callable[..., object]] = {
    "nll_loss2d_forward": lambda x, target, weight, reduction, *rest: reduction,
    "_embedding_bag_backward": lambda *args: args[8] == _MAX_MODE,
    "histc": lambda x, *rest: x.is_floating_point(),
    "bincount": lambda x, *rest: rest and rest[0] is not None,
    "median": lambda x, *axis: axis,
    "nanmedian": lambda x, *axis: axis,
    "put": lambda x, index, source, *accumulate: any(accumulate),
    "scatter": lambda *args: args[4] == "multiply",
    "scatter_reduce": lambda *args: args[4] == "prod",
}


def cannot_simulate(what: str, instead: str = "") -> DeviceError:
    return DeviceError(f"{what} cannot be simulated without a GPU" + (f"; {instead}" if instead else ""))


def refuse_layout(layout: str, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise cannot_simulate(f"a {layout} tensor", "dense and sparse COO tensors can")


def limit_of(op: OpOverload) -> Callable[..., None] | None:
    """A check to call with the op's arguments, if it needs one."""
    checks = list(_checks_of(op))

    def check_all(*args: Any, **kwargs: Any) -> None:
        for check in checks:
            check(*args, **kwargs)

    return check_all if len(checks) > 1 else next(iter(checks), None)


def _checks_of(op: OpOverload) -> Iterator[Callable[..., None]]:
    name, form = op.overloadpacket.__name__.rstrip("_"), schema_of(op).overload_name
    if op.name() not in SUBSTITUTES and not has_kernel(op.name(), "CPU") and not has_kernel(op.name(), "SparseCPU"):
        yield functools.partial(_refuse_gpu_only, op)
    if op.namespace not in ("aten", "torchvision"):
        return
    if op.namespace == "aten" and declaration(op).is_host_only:
        yield functools.partial(_refuse_host_only, op)
    if name in FLOATING_PRODUCTS or name in _POOLS:
        yield functools.partial(_refuse_integers, _KERNEL_NAMES.get(name, name))
    if name in MISSING_KERNELS:
        kernel, dtypes = MISSING_KERNELS[name]
        yield functools.partial(_refuse_types, kernel, {getattr(torch, dtype) for dtype in dtypes})
    if name in NOT_DETERMINISTIC and (name != "scatter" or form.startswith("reduce")):
        yield functools.partial(_refuse_if_deterministic, name)
    if name in _OWN_CHECKS:
        yield _OWN_CHECKS[name]


def _refuse_gpu_only(op: OpOverload, *args: Any, **kwargs: Any) -> NoReturn:
    raise cannot_simulate(f"the CUDA kernel {op.name()}", "it would run here if it had a CPU kernel too")


def _refuse_host_only(op: OpOverload, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"Could not run '{op.name()}' with arguments from the 'CUDA' backend. "
        "This could be because the operator doesn't exist for this backend.\nOnly the CPU has it: call .cpu() first"
    )


def _refuse_integers(kernel: str, first: torch.Tensor, *args: Any, **kwargs: Any) -> None:
    factors = [first, *(value for value in args if isinstance(value, torch.Tensor))]
    if all(factor.numel() and not (factor.is_floating_point() or factor.is_complex()) for factor in factors):
        raise NotImplementedError(
            f"\"{kernel}\" not implemented for '{type_word(first)}'\n"
            "Only the CPU has this for integers: call .float() first"
        )


def _refuse_types(kernel: str, dtypes: set[torch.dtype], first: Any, *args: Any, **kwargs: Any) -> None:
    for given in first if isinstance(first, list) else (first,):
        dtype = getattr(given, "dtype", None)
        if kernel.startswith("igamma") or (dtype in dtypes and kernel == "mul_cuda"):
            dtype = torch.result_type(given, args[0])
        if dtype in dtypes:
            word = type_word(torch.empty(0, dtype=dtype))
            raise NotImplementedError(f"\"{kernel}\" not implemented for '{word}'\nOnly the CPU has it for {dtype}")


def _refuse_if_deterministic(name: str, *args: Any, **kwargs: Any) -> None:
    if not torch.are_deterministic_algorithms_enabled():
        return
    if "reduce" in kwargs:
        args += (kwargs["reduce"],)
    if name not in _NOT_DETERMINISTIC_IF or _NOT_DETERMINISTIC_IF[name](*args):
        words = (
            f"{NOT_DETERMINISTIC[name]} does not have a deterministic implementation, "
            "but you set 'torch.use_deterministic_algorithms(True)'."
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(words)
        warnings.warn(words, stacklevel=1)


def _check_convolution(given: torch.Tensor, weight: torch.Tensor, *args: Any) -> None:
    if given.dtype != weight.dtype:
        raise RuntimeError(convolution_words(given, "weight", weight))
    _refuse_integers("slow_conv2d_cuda", given)


def _check_norm(given: torch.Tensor, *args: Any) -> None:
    """The CPU takes 16-bit input beside float32 weights."""
    for weight in args:
        if isinstance(weight, torch.Tensor) and weight.dtype != given.dtype:
            raise RuntimeError(f"expected scalar type {type_word(given)} but found {type_word(weight)}")


def _check_integer_product(left: torch.Tensor, right: torch.Tensor, **kwargs: Any) -> None:
    if left.dim() == right.dim() == 2:
        if len(left) <= 16:
            raise RuntimeError(f"self.size(0) needs to be greater than 16, but got {len(left)}")
        for name, size in ("self", left.shape[1]), ("mat2", right.shape[1]):
            if size % 8 or not size:
                raise RuntimeError(f"{name}.size(1) needs to be greater than 0 and a multiple of 8, but got {size}")


def _check_fused_adam(*lists: list[torch.Tensor], **kwargs: Any) -> None:
    for weight, *others in zip(*lists[:4], strict=False):
        for other in others:
            steps = zip(weight.shape, weight.stride(), other.stride(), strict=False)
            if any(size > 1 and one != another for size, one, another in steps):
                raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout")


def _check_fill(tensor: torch.Tensor, value: object, **kwargs: Any) -> None:
    """The CPU lets a lone element overflow, and so a number in `torch.where`."""
    if tensor.dtype in (torch.float16, torch.bfloat16) and isinstance(value, int | float):
        if torch.finfo(tensor.dtype).max < abs(value) < math.inf:
            raise RuntimeError(f"value cannot be converted to type c10::{type_word(tensor)} without overflow")


def _check_scalars(*args: Any, **kwargs: Any) -> None:
    if isinstance(args[-1], torch.Tensor) and not args[-1].is_cpu:
        raise RuntimeError(f"Expected scalars to be on CPU, got {as_shown(args[-1].device)} instead.")


def _check_driver(*args: Any, driver: str | None = None, **kwargs: Any) -> None:
    if driver not in (None, "gels"):
        raise RuntimeError("torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA")


def _warn_of_float8(*args: Any, **kwargs: Any) -> None:
    warnings.warn("torch._scaled_mm needs a GPU of compute capability 8.9 or more, which an A100 is not", stacklevel=1)


_OWN_CHECKS: dict[str, Callable[..., None]] = {
    "convolution": _check_convolution,
    **dict.fromkeys(("native_layer_norm", "native_group_norm"), _check_norm),
    "fill": _check_fill,
    "_int_mm": _check_integer_product,
    **dict.fromkeys(("_fused_adam", "_fused_adamw"), _check_fused_adam),
    **dict.fromkeys(("_foreach_addcdiv", "_foreach_addcmul"), _check_scalars),
    "linalg_lstsq": _check_driver,
    **dict.fromkeys(("_scaled_mm", "_scaled_mm_v2"), _warn_of_float8),
}


def type_word(tensor: torch.Tensor) -> str:
    return tensor.type().rpartition(".")[2].removesuffix("Tensor")
