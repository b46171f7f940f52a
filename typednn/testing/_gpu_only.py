"""What the host computes for the ops that only CUDA has a kernel for, or has one for more element types."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typednn._torch_private import OpOverload
from typednn.testing._fused_attention import ATTENTION_KERNELS
from typednn.testing._fused_layers import LAYER_KERNELS
from typednn.testing._memory import aten

_NARROW = (torch.float16, torch.bfloat16)


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in _NARROW else x


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 2))


def _statistics(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(x), _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _pooled_statistics(
    x: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor | int,
) -> tuple[Tensor, Tensor]:
    """One row for each rank becomes the statistics of the whole batch."""
    weights = torch.ones_like(means) * (counts.view(-1, 1) if isinstance(counts, Tensor) else counts)
    total = weights.sum(0)
    mean = (weights * means).sum(0) / total
    squares = (weights * (inverse_deviations**-2 - eps + (means - mean) ** 2)).sum(0)
    for running, new in (running_mean, mean), (running_var, squares / (total - 1)):
        if running is not None:
            running.lerp_(new.to(running.dtype), momentum)
    return mean, (squares / total + eps).rsqrt()


def _normalized(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, inverse_deviation: Tensor, eps: float
) -> Tensor:
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    result = (x - _per_channel(mean, x)) * _per_channel(scale, x)
    return (result if bias is None else result + _per_channel(bias, x)).to(x.dtype)


def _gradient_sums(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse_deviation: Tensor, weight: Tensor | None, *wanted: bool
) -> tuple[Tensor, ...]:
    plain = _wide(gradient).sum(_other_axes(x))
    centred = (gradient * (x - _per_channel(mean, x))).sum(_other_axes(x))
    dtype = mean.dtype if weight is None else weight.dtype
    return plain, centred, (centred * inverse_deviation).to(dtype), plain.to(dtype, copy=True)


def _input_gradient(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _per_channel(centred * inverse_deviation**2 / total, x)
    scale = _per_channel(inverse_deviation if weight is None else inverse_deviation * weight, x)
    return ((gradient - _per_channel(plain / total, x) - (x - _per_channel(mean, x)) * slope) * scale).to(x.dtype)


def _product_as(product: Callable[..., Tensor], *args: Any, out: Tensor | None = None, **options: Any) -> Tensor:
    """`mm` and its kin with `out_dtype`."""
    *tensors, dtype = args
    left, right = tensors[-2:]
    if left.dtype != right.dtype:
        raise RuntimeError(f"input dtypes must be the same, got: {left.dtype} and {right.dtype}")
    if dtype != left.dtype and not (dtype == torch.float32 and left.dtype in _NARROW):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    result = product(*map(_wide, tensors), **options).to(dtype)
    return result if out is None else out.resize_(result.shape).copy_(result)


def _fourier(op: OpOverload, x: Tensor, axes: list[int], *args: Any) -> Any:
    if x.dtype not in (torch.float16, torch.complex32):
        return op(x, axes, *args)
    sizes = [x.shape[axis] for axis in axes]
    if op is aten._fft_c2r.default:
        sizes[-1] = args[-1]
    if any(size & (size - 1) for size in sizes):
        raise RuntimeError(
            "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, "
            f"but got a signal size of{sizes}"
        )
    result = op(x.to(torch.complex64 if x.is_complex() else torch.float32), axes, *args)
    return result.to(torch.complex32 if result.is_complex() else torch.float16)


def _dropout(x: Tensor, kept: float, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
    mask = torch.empty_like(x, dtype=torch.uint8).bernoulli_(kept, generator=generator)
    return x * mask / kept, mask


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    **ATTENTION_KERNELS,
    **LAYER_KERNELS,
    "aten::batch_norm_stats": _statistics,
    "aten::batch_norm_gather_stats": _pooled_statistics,
    "aten::batch_norm_gather_stats_with_counts": _pooled_statistics,
    "aten::batch_norm_elemt": _normalized,
    "aten::batch_norm_backward_reduce": _gradient_sums,
    "aten::batch_norm_backward_elemt": _input_gradient,
    "aten::_fused_dropout": _dropout,
    "aten::_masked_scale": lambda x, mask, scale: x * mask * scale,
    **{
        f"aten::{name}.{form}": functools.partial(_product_as, getattr(torch, name))
        for name in ("mm", "bmm", "addmm", "baddbmm")
        for form in ("dtype", "dtype_out")
    },
    **{
        f"aten::{name}": functools.partial(_fourier, getattr(aten, name).default)
        for name in ("_fft_r2c", "_fft_c2c", "_fft_c2r")
    },
}
