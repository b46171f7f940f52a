"""What the host computes for the ops that only CUDA has a kernel for, or has one for more element types."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typednn._rules.cuda import CONTIGUOUS_ON_CUDA, WHOLE_ON_CUDA, WIDE_NUMBERS_ON_CUDA, WIDER_ON_CUDA
from typednn._torch_private import OpOverload, tree_map_only
from typednn.testing._fused_attention import ATTENTION_KERNELS
from typednn.testing._fused_layers import LAYER_KERNELS
from typednn.testing._memory import HOST_KERNEL, aten

_FFT_TAKES_BFLOAT16 = torch.__version__ >= "2.14"
_SOFTMAXES = ("_softmax", "_log_softmax")
_WHOLE = (torch.bool, torch.uint8, torch.int32, torch.int64)
_HALVES = (torch.float16, torch.complex32)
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
        raise RuntimeError("input dtypes must be the same")
    if dtype != left.dtype and not (dtype == torch.float32 and left.dtype in _NARROW):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    result = product(*map(_wide, tensors), **options).to(dtype)
    return result if out is None else out.resize_(result.shape).copy_(result)


class _Transform(threading.local):
    """torch refuses a transform in 16 bits before it reaches a back end's kernel, so the kernel gets float32."""

    is_half = False


_transform = _Transform()


def fourier_function(op: OpOverload, x: Tensor, *args: Any, **options: Any) -> Any:
    """A function of `torch.fft`."""
    if x.dtype == torch.bfloat16 and _FFT_TAKES_BFLOAT16:
        x = x.float()
    if x.dtype not in _HALVES:
        return op.redispatch(HOST_KERNEL, x, *args, **options)
    _transform.is_half = True
    try:
        return _halved(op.redispatch(HOST_KERNEL, _doubled(x), *args, **options))
    finally:
        _transform.is_half = False


def _doubled(x: Tensor) -> Tensor:
    return x.to(torch.complex64 if x.is_complex() else torch.float32)


def _halved(x: Tensor) -> Tensor:
    return x.to(torch.complex32 if x.is_complex() else torch.float16)


def _fourier(op: OpOverload, x: Tensor, axes: list[int], *args: Any) -> Any:
    if x.dtype not in _HALVES and not _transform.is_half:
        return op(x.float() if x.dtype == torch.bfloat16 and _FFT_TAKES_BFLOAT16 else x, axes, *args)
    sizes = [x.shape[axis] for axis in axes]
    if op is aten._fft_c2r.default:
        sizes[-1] = args[-1]
    if any(size & (size - 1) for size in sizes):
        raise RuntimeError(
            "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, "
            f"but got a signal size of{sizes}"
        )
    result = op(_doubled(x), axes, *args)
    return _halved(result) if x.dtype in _HALVES else result


def _softmax(op: OpOverload, x: Tensor, axis: int, half_to_float: bool) -> Any:
    return op(x.float() if half_to_float and x.dtype == torch.float16 else x, axis, False)


def _softmax_gradient(op: OpOverload, gradient: Tensor, result: Tensor, axis: int, dtype: torch.dtype) -> Any:
    return op(gradient, result, axis, gradient.dtype).to(dtype)


def _batch_norm(x: Tensor, weight: Any, bias: Any, running_mean: Any, *args: Any) -> Any:
    """CUDA takes 16-bit weights beside float32 statistics, as FSDP's mixed precision leaves them."""
    if _is_narrower(weight, running_mean):
        weight, bias = weight.float(), None if bias is None else bias.float()
    return aten.native_batch_norm.default(x, weight, bias, running_mean, *args)


def _batch_norm_gradients(gradient: Tensor, x: Tensor, weight: Any, running_mean: Any, *args: Any) -> Any:
    op = aten.native_batch_norm_backward.default
    if not _is_narrower(weight, running_mean):
        return op(gradient, x, weight, running_mean, *args)
    return tree_map_only(
        Tensor, lambda each: each.to(weight.dtype), op(gradient, x, weight.float(), running_mean, *args)
    )


def _is_narrower(weight: Tensor | None, running_mean: Tensor | None) -> bool:
    return weight is not None and weight.dtype in _NARROW and getattr(running_mean, "dtype", None) == torch.float32


def takes_wider(name: str, error: RuntimeError, first: object) -> bool:
    """Whether CUDA takes a call that the host refused, as it would if it computed in a wider type."""
    if not isinstance(first, Tensor) or not (first.dtype in _NARROW or first.dtype in _WHOLE):
        return False
    if "without overflow" in str(error):
        return name.rstrip("_") in WIDE_NUMBERS_ON_CUDA and first.dtype in _NARROW
    return "not implemented for" in str(error) and name in (WHOLE_ON_CUDA if first.dtype in _WHOLE else WIDER_ON_CUDA)


def widened(op: Callable[..., Any], first: Tensor, *args: Any, **options: Any) -> Any:
    wide_type, pairs = torch.float32 if first.is_floating_point() else torch.float64, []

    def widen(x: Tensor) -> Tensor:
        if x.dtype == torch.complex32:
            pairs.append((x, _doubled(x)))
            return pairs[-1][1]
        if x is not first and (x.dtype != first.dtype or x.dtype == torch.int64):
            return x
        pairs.append((x, x.to(wide_type)))
        return pairs[-1][1]

    def narrow(x: Tensor) -> Tensor:
        for given, wide in pairs:
            if x is wide:
                return given.resize_(x.shape).copy_(x)
        if x.is_complex() and first.dtype == torch.float16:
            return _halved(x)
        return x.to(first.dtype) if x.dtype == wide_type else x

    wide_args, wide_options = tree_map_only(Tensor, widen, ((first, *args), options))
    result = tree_map_only(Tensor, narrow, op(*wide_args, **wide_options))
    if op is aten.rrelu_with_noise.default:
        narrow(wide_args[1])
    return result


def _contiguous(op: OpOverload, x: Tensor, *args: Any) -> Any:
    return op(x.contiguous(), *args)


def substitute(op: OpOverload) -> Callable[..., Any] | None:
    """What the host computes in place of the op, if its own kernel will not do."""
    name = op.overloadpacket.__name__ if op.namespace == "aten" else ""
    if name in CONTIGUOUS_ON_CUDA and op.name() == f"aten::{name}":
        return functools.partial(_contiguous, op)
    return SUBSTITUTES.get(op.name())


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
    **{f"aten::{name}": functools.partial(_softmax, getattr(aten, name).default) for name in _SOFTMAXES},
    **{
        f"aten::{name}_backward_data": functools.partial(
            _softmax_gradient, getattr(aten, f"{name}_backward_data").default
        )
        for name in _SOFTMAXES
    },
    "aten::native_batch_norm": _batch_norm,
    "aten::native_batch_norm_backward": _batch_norm_gradients,
    "aten::_fused_dropout": _dropout,
    "aten::trace": lambda x: x.diagonal().sum() if x.dim() == 2 else x.trace(),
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
