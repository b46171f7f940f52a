"""Attention as CUDA runs it, through the same ops, so that the same tensors are kept for the backward pass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend

from typednn.testing._memory import HOST, aten

_ALIGNMENT = 8
# The memory-efficient kernel keeps this many rows of sums together.
_ROWS = 32


def attend(
    backend: SDPBackend,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if mask is not None and mask.dtype == torch.bool:
        nothing, barred = (torch.full((), number, dtype=query.dtype, device=query.device) for number in (0, -math.inf))
        mask = torch.where(mask, nothing, barred)
    if backend == SDPBackend.MATH:
        options = {"scale": scale, "enable_gqa": enable_gqa}
        return aten._scaled_dot_product_attention_math(query, key, value, mask, dropout_p, is_causal, **options)[0]
    width = query.shape[-1]
    scale = width**-0.5 if scale is None else scale
    if backend == SDPBackend.FLASH_ATTENTION:
        if width % _ALIGNMENT:
            query, key, value = (F.pad(x, (0, -width % _ALIGNMENT)) for x in (query, key, value))
        result = aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]
        return result[..., :width] if width % _ALIGNMENT else result
    # cuDNN's kernel keeps what this one does.
    if mask is not None:
        if not mask.dim() or mask.stride(-1) != 1 or any(step % _ALIGNMENT for step in mask.stride()[:-1]):
            mask = mask.to(query.device).view(mask.shape or 1)
            length = mask.shape[-1]
            mask = F.pad(mask, (0, _ALIGNMENT - length % _ALIGNMENT))[..., :length]
        mask = mask.expand(*query.shape[:3], key.shape[2])
    is_training = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in (query, key, value, mask))
    efficient = aten._scaled_dot_product_efficient_attention
    return efficient(query, key, value, mask, is_training, dropout_p, is_causal, scale=scale)[0]


class _Weights(NamedTuple):
    whole: Tensor
    kept: Tensor | float
    dropped: Tensor
    sums: Tensor


class _Attention:
    """On the host, in float32, where every head has keys of its own."""

    def __init__(self, query: Tensor, key: Tensor, value: Tensor, bias: Any, is_causal: bool, scale: Any) -> None:
        self.groups = query.shape[1] // key.shape[1]
        if self.groups > 1:
            key, value = (x.repeat_interleave(self.groups, 1) for x in (key, value))
        self.query, self.key, self.value = (x.float() for x in (query, key, value))
        self.bias = None if bias is None else bias.float()
        self.is_causal, self.scale = is_causal, query.shape[-1] ** -0.5 if scale is None else scale

    def _suits_cpu_kernel(self, dropout_p: float) -> bool:
        return not dropout_p and self.query.shape[-1] == self.value.shape[-1] and 0 not in self.query.shape

    def _weights(self, dropout_p: float, generator: torch.Generator | None) -> _Weights:
        scores = (self.query * self.scale) @ self.key.mT
        if self.bias is not None:
            scores += self.bias
        if self.is_causal:
            scores.masked_fill_(torch.ones_like(scores[:1, :1], dtype=torch.bool).triu(1), -math.inf)
        weights, highest = scores.softmax(-1), scores.amax(-1)
        if (is_barred := highest == -math.inf).any():
            weights.masked_fill_(is_barred[..., None], 0)
        kept = _kept(weights, dropout_p, generator)
        return _Weights(weights, kept, weights * kept, highest - weights.amax(-1).log())

    def forward(self, dropout_p: float) -> tuple[Tensor, Tensor, Tensor]:
        """The result, the logarithms of the sums, and what the backward pass needs to drop the same weights."""
        state = torch.get_rng_state() if dropout_p else torch.zeros((), dtype=torch.int64, device=HOST)
        if self._suits_cpu_kernel(dropout_p):
            result, sums = aten._scaled_dot_product_flash_attention_for_cpu(
                self.query, self.key, self.value, 0.0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
            return result, sums, state
        weights = self._weights(dropout_p, None)
        # The host may keep what CUDA has to work out again, for as long as this storage stays where it is.
        vars(state.untyped_storage())["attention"] = weights
        return weights.dropped @ self.value, weights.sums, state

    def backward(
        self, gradient: Tensor, result: Tensor, sums: Tensor, dropout_p: float, state: Tensor, wants_bias: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        gradient, of_scores = gradient.float(), None
        if self._suits_cpu_kernel(dropout_p) and not wants_bias:
            saved = self.query, self.key, self.value, result.float(), sums[..., : self.query.shape[2]]
            of_query, of_key, of_value = aten._scaled_dot_product_flash_attention_for_cpu_backward(
                gradient, *saved, 0.0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
        else:
            weights = vars(state.untyped_storage()).get("attention")
            if weights is None:
                weights = self._weights(dropout_p, torch.Generator().set_state(state) if dropout_p else None)
            of_value, of_weights = weights.dropped.mT @ gradient, (gradient @ self.value.mT).mul_(weights.kept)
            of_scores = aten._softmax_backward_data(of_weights, weights.whole, -1, torch.float32)
            of_query, of_key = of_scores @ self.key * self.scale, of_scores.mT @ self.query * self.scale
        if self.groups > 1:
            of_key, of_value = (x.unflatten(1, (-1, self.groups)).sum(2) for x in (of_key, of_value))
        return of_query, of_key, of_value, of_scores


def _kept(weights: Tensor, dropout_p: float, generator: torch.Generator | None) -> Tensor | float:
    if dropout_p in (0, 1):
        return 1 - dropout_p
    return torch.empty_like(weights).bernoulli_(1 - dropout_p, generator=generator).div_(1 - dropout_p)


def _heads_inside(x: Tensor, dtype: torch.dtype) -> Tensor:
    """CUDA's kernels lay the heads of one position side by side."""
    return x.transpose(1, 2).contiguous().to(dtype).transpose(1, 2)


def _like(x: Tensor, model: Tensor) -> Tensor:
    is_alike = (x.dtype, x.stride()) == (model.dtype, model.stride())
    return x if is_alike else torch.empty_like(model).copy_(x)


def _for_flash(query: Tensor, key: Tensor, value: Tensor, is_causal: bool, scale: float | None) -> _Attention:
    rows, columns = query.shape[2], key.shape[2]
    if not is_causal or rows == columns:
        return _Attention(query, key, value, None, is_causal, scale)
    # This kernel lines up the last query with the last key.
    bias = torch.full((rows, columns), -math.inf, device=HOST).triu(columns - rows + 1)
    return _Attention(query, key, value, bias, False, scale)


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    result, sums, state = _for_flash(query, key, value, is_causal, scale).forward(dropout_p)
    lengths, unused = (query.shape[2], key.shape[2]), (query.new_empty(0), query.new_empty(0))
    return _like(result, query), sums.contiguous(), None, None, *lengths, state, *unused


def _flash_backward(gradient: Tensor, *args: Any, scale: float | None = None) -> tuple[Tensor, ...]:
    query, key, value, result, sums, _, _, _, _, dropout_p, is_causal, state, _ = args
    gradients = _for_flash(query, key, value, is_causal, scale).backward(
        gradient, result, sums, dropout_p, state, False
    )
    return tuple(map(_like, gradients[:3], (query, key, value)))


def _efficient(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    keeps_sums: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    result, sums, state = _Attention(query, key, value, bias, is_causal, scale).forward(dropout_p)
    sums = F.pad(sums, (0, -sums.shape[-1] % _ROWS)) if keeps_sums else sums.new_empty(*sums.shape[:2], 0)
    return _heads_inside(result, query.dtype), sums, state, torch.zeros((), dtype=torch.int64, device=HOST)


def _efficient_backward(gradient: Tensor, *args: Any, scale: float | None = None) -> tuple[Tensor | None, ...]:
    query, key, value, bias, result, sums, state, _, dropout_p, wanted, *is_causal = args
    wants_bias = bias is not None and wanted[3]
    attention = _Attention(query, key, value, bias, any(is_causal), scale)
    *gradients, of_bias = attention.backward(gradient, result, sums, dropout_p, state, wants_bias)
    of_bias = of_bias.to(bias.dtype) if wants_bias and of_bias is not None else None
    return *(_heads_inside(x, query.dtype) for x in gradients if x is not None), of_bias


ATTENTION_KERNELS: dict[str, Callable[..., Any]] = {
    "aten::_scaled_dot_product_flash_attention": _flash,
    "aten::_scaled_dot_product_flash_attention_backward": _flash_backward,
    "aten::_scaled_dot_product_efficient_attention": _efficient,
    "aten::_scaled_dot_product_efficient_attention_backward": _efficient_backward,
}
