"""Turns masks in the form `torch.nn.MultiheadAttention` takes into one term to add to the scores."""

import torch

from typednn._errors import DTypeError, ShapeError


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
    *batch, heads, targets, _ = query.shape
    sources = key.shape[-2]
    offsets = None
    if attn_mask is not None:
        per_head = (batch[0] * heads if batch else heads, targets, sources)
        offsets = _additive("the attention mask", attn_mask, query.dtype, (targets, sources), per_head)
        if offsets.dim() == 3:
            offsets = offsets.reshape(*batch, heads, targets, sources)
    if key_padding_mask is not None:
        padding = _additive("the key padding mask", key_padding_mask, query.dtype, (*batch, sources))
        padding = padding[..., None, None, :]
        offsets = padding if offsets is None else offsets + padding
    if is_causal and offsets is not None:
        offsets = offsets + query.new_full((targets, sources), -torch.inf).triu(1)
    return offsets


def _additive(name: str, mask: torch.Tensor, dtype: torch.dtype, *shapes: tuple[int, ...]) -> torch.Tensor:
    if not isinstance(mask, torch.Tensor):
        raise TypeError(f"{name} must be a tensor or None, got {mask!r}")
    if not any(mask.shape == shape for shape in shapes):
        raise ShapeError(f"{name} must have shape {' or '.join(map(str, shapes))}, got {tuple(mask.shape)}")
    if mask.dtype == torch.bool:
        return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -torch.inf)
    if not mask.is_floating_point():
        raise DTypeError(f"{name} must be bool (True is masked out) or floating (added), got {mask.dtype}")
    return mask.to(dtype)
