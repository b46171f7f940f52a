"""Runs an encoder block as the one kernel that torch has for inference, where only the speed can differ."""

from typing import Any

import torch
from torch.nn import functional

from typednn._layers.activations import Dropout
from typednn._layers.attention import MultiHeadAttention
from typednn._layers.linear import Linear
from typednn._layers.normalisation import LayerNorm
from typednn._torch_private import are_ops_watched, fused_encoder_layer, is_intercepted

_MEMBERS: dict[str, Any] = {
    "self_attn": MultiHeadAttention,
    **dict.fromkeys(("linear1", "linear2"), Linear),
    **dict.fromkeys(("norm1", "norm2"), LayerNorm),
    **dict.fromkeys(("dropout", "dropout1", "dropout2"), Dropout),
}
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


def encode_fused(block: Any, src: torch.Tensor) -> torch.Tensor | None:
    """The block's output for unmasked input, or None if it has to run layer by layer."""
    if fused_encoder_layer is None or _is_observed() or not _is_plain_batch(src):
        return None
    members = block._modules
    if not all(_is_as_built(members.get(name), kind) for name, kind in _MEMBERS.items()):
        return None
    attention, norm1, norm2 = members["self_attn"], members["norm1"], members["norm2"]
    projection, activation = attention._modules.get("out_proj"), block.activation
    if not _is_as_built(projection, Linear) or activation not in (functional.relu, functional.gelu):
        return None

    weights = [attention._parameters.get("in_proj_weight"), attention._parameters.get("in_proj_bias")]
    for layer in (projection, norm1, norm2, members["linear1"], members["linear2"]):
        weights += layer._parameters.get("weight"), layer._parameters.get("bias")
    device, dtype = src.device, src.dtype
    if not all(type(w) in _PLAIN_TENSORS and w.dtype is dtype and w.device == device for w in weights):
        return None
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (src, *weights)):
        return None

    _, length, width = src.shape
    heads, hidden = attention.heads, weights[8].shape[0]
    if width != attention.width or heads % 2 or norm1.eps != norm2.eps or hidden == 0:
        return None
    # On the CPU the kernel holds all the scores at once, so a long sequence is better off without it.
    if src.is_cpu and heads * length > 2 * hidden:
        return None
    is_gelu = activation is functional.gelu
    if is_gelu and src.is_cuda:  # There the kernel uses the tanh approximation.
        return None
    arguments: list[Any] = [src, width, heads, *weights[:4], is_gelu, block.norm_first, norm1.eps, *weights[4:]]
    output: torch.Tensor = fused_encoder_layer(*arguments)
    return output


def _is_observed() -> bool:
    """Whether something traces, transforms or hooks the layers that the kernel would replace."""
    return bool(torch.compiler.is_compiling() or not torch.backends.mha.get_fastpath_enabled() or are_ops_watched())


def _is_plain_batch(src: torch.Tensor) -> bool:
    return (
        type(src) is torch.Tensor
        and not torch.overrides.has_torch_function((src,))
        and (src.is_cpu or src.is_cuda)
        and not torch.is_autocast_enabled("cuda" if src.is_cuda else "cpu")
        and src.layout is torch.strided
        and not src.is_nested
        and src.dim() == 3
        and src.numel() > 0
    )


def _is_as_built(layer: Any, kind: Any) -> bool:
    if type(layer) is not kind or kind.forward is not kind._call_plan.forward:
        return False
    return not (layer.training or is_intercepted(layer.__dict__))
