"""Turns masks in the form `torch.nn.MultiheadAttention` takes into one term to add to the scores.

TorchScript compiles this too, so it keeps to the Python that TorchScript knows.
"""

import torch

from typednn._errors import DTypeError, ShapeError
from typednn._torch_private import are_ops_watched, is_scripting


def score_offsets(
    query: torch.Tensor,
    key: torch.Tensor,
    attn_mask: torch.Tensor | None,
    key_padding_mask: torch.Tensor | None,
    is_causal: bool,
) -> torch.Tensor | None:
    """All the masks as one that broadcasts to `([batch,] heads, targets, sources)`.

    `query` and `key` are already split into heads. The result is None when neither mask is given,
    since the attention kernels are faster at causal masking alone.
    """
    if not is_scripting():
        _require_masks(query, key, attn_mask, key_padding_mask)
    offsets: torch.Tensor | None = None
    if attn_mask is not None:
        mask = _additive(attn_mask, query.dtype)
        offsets = torch.unflatten(mask, 0, query.shape[:-2]) if mask.dim() == 3 else mask
    if key_padding_mask is not None:
        padding = _additive(key_padding_mask, query.dtype).unsqueeze(-2).unsqueeze(-2)
        offsets = padding if offsets is None else offsets + padding
    if is_causal and offsets is not None:
        offsets = offsets + query.new_full((query.shape[-2], key.shape[-2]), -torch.inf).triu(1)
    return offsets


def _additive(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if mask.dtype == torch.bool:
        return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -torch.inf)
    return mask.to(dtype)


def may_sink_a_row(offsets: torch.Tensor) -> bool:
    """Whether all of some row may be far from zero, as under a mask of -1e9.

    The attention kernels keep each row's log-sum for the backward pass. Beside so large a number the sum is lost
    in rounding, and the row's gradients come out as many times too large as it has sources.
    """
    if not is_scripting():
        if _is_unreadable(offsets):
            return True
    return offsets.numel() > 0 and bool((offsets.amax(-1).nan_to_num(0.0, 0.0, 0.0).abs() > 1e3).any())


def _is_unreadable(tensor: torch.Tensor) -> bool:
    if torch.compiler.is_compiling() or are_ops_watched() or tensor.is_meta:
        return True
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _require_masks(query: torch.Tensor, key: torch.Tensor, attn_mask: object, key_padding_mask: object) -> None:
    *batch, heads, targets, _ = query.shape
    sources = key.shape[-2]
    if attn_mask is not None:
        per_head = (batch[0] * heads if batch else heads, targets, sources)
        _require_mask("the attention mask", attn_mask, (targets, sources), per_head)
    if key_padding_mask is not None:
        _require_mask("the key padding mask", key_padding_mask, (*batch, sources))


def _require_mask(name: str, mask: object, *shapes: tuple[int, ...]) -> None:
    if not isinstance(mask, torch.Tensor):
        raise TypeError(f"{name} must be a tensor or None, got {mask!r}")
    if not any(mask.shape == shape for shape in shapes):
        raise ShapeError(f"{name} must have shape {' or '.join(map(str, shapes))}, got {tuple(mask.shape)}")
    if not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise DTypeError(f"{name} must be bool (True is masked out) or floating (added), got {mask.dtype}")
