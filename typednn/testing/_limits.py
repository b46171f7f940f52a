"""What CUDA refuses although every tensor is on it, and the CPU would compute."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from typednn._errors import DeviceError
from typednn._rules.cuda import FLOATING_PRODUCTS
from typednn._torch_private import OpOverload, has_kernel
from typednn.testing._declarations import declaration
from typednn.testing._gpu_only import SUBSTITUTES
from typednn.testing._mixing import convolution_words

_POOLS = ("avg_pool2d", "avg_pool3d", "max_pool2d_with_indices", "max_pool3d_with_indices")
# The names that CUDA's kernels go by in its messages.
_KERNEL_NAMES = {
    **dict.fromkeys(("mm", "addmm", "addbmm"), "addmm_cuda"),
    **dict.fromkeys(("bmm", "baddbmm"), "baddbmm_cuda"),
    **dict.fromkeys(("mv", "addmv"), "addmv_impl_cuda"),
}
_NOT_DETERMINISTIC = {
    "_adaptive_avg_pool2d_backward": "adaptive_avg_pool2d_backward_cuda",
    "_adaptive_avg_pool3d_backward": "adaptive_avg_pool3d_backward_cuda",
    "adaptive_max_pool2d_backward": "adaptive_max_pool2d_backward_cuda",
    "avg_pool3d_backward": "avg_pool3d_backward_cuda",
    "fractional_max_pool2d_backward": "fractional_max_pool2d_backward_cuda",
    "fractional_max_pool3d_backward": "fractional_max_pool3d_backward_cuda",
    "grid_sampler_2d_backward": "grid_sampler_2d_backward_cuda",
    "grid_sampler_3d_backward": "grid_sampler_3d_backward_cuda",
    "_ctc_loss_backward": "ctc_loss_backward_gpu",
}


def cannot_simulate(what: str, instead: str = "") -> DeviceError:
    return DeviceError(f"{what} cannot be simulated without a GPU" + (f"; {instead}" if instead else ""))


def refuse_layout(layout: str, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise cannot_simulate(f"a {layout} tensor", "dense and sparse COO tensors can")


def limit_of(op: OpOverload) -> Callable[..., None] | None:
    """A check to call with the op's arguments, if it needs one."""
    name = op.overloadpacket.__name__.rstrip("_")
    if op.name() not in SUBSTITUTES and not has_kernel(op.name(), "CPU") and not has_kernel(op.name(), "SparseCPU"):
        return functools.partial(_refuse_gpu_only, op)
    if op.namespace != "aten":
        return None
    if declaration(op).is_host_only:
        return functools.partial(_refuse_host_only, op)
    if name in FLOATING_PRODUCTS or name in _POOLS:
        return functools.partial(_refuse_integers, _KERNEL_NAMES.get(name, name))
    if name in ("igamma", "igammac"):
        return functools.partial(_refuse_16_bits, f"{name}_cuda")
    if name in _NOT_DETERMINISTIC:
        return functools.partial(_refuse_if_deterministic, _NOT_DETERMINISTIC[name])
    if name in ("native_layer_norm", "native_group_norm"):
        return _check_norm
    return _check_convolution if name == "convolution" else None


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


def _refuse_16_bits(kernel: str, first: torch.Tensor, second: torch.Tensor, **kwargs: Any) -> None:
    if torch.result_type(first, second) in (torch.float16, torch.bfloat16):
        raise NotImplementedError(f"\"{kernel}\" not implemented for '{type_word(first)}'")


def _refuse_if_deterministic(kernel: str, *args: Any, **kwargs: Any) -> None:
    if torch.are_deterministic_algorithms_enabled():
        words = (
            f"{kernel} does not have a deterministic implementation, "
            "but you set 'torch.use_deterministic_algorithms(True)'."
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(words)
        warnings.warn(words, stacklevel=1)


def _check_convolution(given: torch.Tensor, weight: torch.Tensor, *args: Any) -> None:
    if given.dtype != weight.dtype:
        raise RuntimeError(convolution_words(given, "weight", weight))
    _refuse_integers("convolution", given)


def _check_norm(given: torch.Tensor, *args: Any) -> None:
    """The CPU takes 16-bit input beside float32 weights."""
    for weight in args:
        if isinstance(weight, torch.Tensor) and weight.dtype != given.dtype:
            raise RuntimeError(f"expected scalar type {type_word(given)} but found {type_word(weight)}")


def type_word(tensor: torch.Tensor) -> str:
    return tensor.type().rpartition(".")[2].removesuffix("Tensor")
