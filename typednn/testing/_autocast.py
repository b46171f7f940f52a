"""Autocast on Sim: the common ops follow CUDA's choice of precision."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from typednn.testing._memory import aten, is_on_sim

_IN_16_BITS = (
    "addbmm addmm addmv baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d.input "
    "conv_transpose3d.input convolution einsum gru_cell linear lstm_cell matmul mm mv prelu "
    "scaled_dot_product_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell"
)
_IN_32_BITS = (
    "binary_cross_entropy_with_logits cdist cosine_similarity cross_entropy_loss cumprod cumsum exp expm1 "
    "group_norm huber_loss kl_div l1_loss layer_norm linalg_vector_norm log log10 log1p log2 log_softmax.int "
    "logsumexp mse_loss nll_loss nll_loss2d pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor prod prod.dim_int "
    "reciprocal rsqrt smooth_l1_loss softmax.int softplus sum sum.dim_IntList"
)
_AUTOCAST = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("AutocastPrivateUse1"))


def kernels() -> dict[OpOverload, Callable[..., Any]]:
    return {
        op: functools.partial(_run_cast, op, dtype)
        for names, dtype in ((_IN_16_BITS, None), (_IN_32_BITS, torch.float32))
        for op in map(_find, names.split())
    }


def _find(name: str) -> Any:
    family, _, form = name.partition(".")
    return getattr(getattr(aten, family), form or "default")


def _run_cast(op: OpOverload, dtype: torch.dtype | None, /, *args: Any, **kwargs: Any) -> Any:
    def cast(value: Any) -> Any:
        if isinstance(value, list):
            return [cast(item) for item in value]
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        if is_float and is_on_sim(value) and value.dtype != torch.float64:
            return value.to(dtype or torch.get_autocast_dtype("sim"))
        return value

    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
        return op(*map(cast, args), **{name: cast(value) for name, value in kwargs.items()})
