"""Multi-head attention."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch
from torch.nn.functional import linear, scaled_dot_product_attention

from typednn._errors import ShapeError
from typednn._layers.arguments import require_sizes, require_valid, target_device
from typednn._layers.attention_masks import may_sink_a_row, score_offsets
from typednn._layers.linear import Linear
from typednn._layers.lora import watch_for_wrappers
from typednn._layers.variables import D, E, Heads, To, Untyped, Width
from typednn._module import Module
from typednn._torch_private import is_scripting
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


def require_heads(layer: object, width: int, heads: int) -> None:
    """Refuses a width that cannot be shared out among the heads."""
    require_sizes(layer, 1, width=width, heads=heads)
    require_valid(layer, width=width, heads=heads)


if TYPE_CHECKING:

    class _Recognised: ...

else:

    class _Recognised(torch.nn.MultiheadAttention):
        """Tools such as peft find attention by this base class, and read its sizes under torch's names."""

        batch_first = _qkv_same_embed_dim = True
        add_zero_attn = False
        bias_k = bias_v = None
        embed_dim = kdim = vdim = property(lambda self: self.width)
        num_heads = property(lambda self: self.heads)
        head_dim = property(lambda self: self.width // self.heads)
        __jit_unused_properties__ = ["device", "embed_dim", "kdim", "vdim", "num_heads", "head_dim"]  # noqa: RUF012

        def __init__(self, device):
            Module.__init__(self, device)
            watch_for_wrappers(MultiHeadAttention)

        def __setstate__(self, state):
            Module.__setstate__(self, state)
            watch_for_wrappers(MultiHeadAttention)


class MultiHeadAttention(_Recognised, Module[D], Generic[D, Width, Heads, E]):
    """Lets each query gather from the values whose keys match it, in `heads` independent parts.

    Has the initial weights and `state_dict` keys of `torch.nn.MultiheadAttention`, but is batch-first
    and returns the output alone. `dropout` applies to the attention weights.

    Shapes: a query `(batch, targets, Width)`, and a key and value `(batch, sources, Width)`, to
    `(batch, targets, Width)`. All three may leave out the batch.

    >>> words, context = torch.zeros(2, 5, 16), torch.zeros(2, 9, 16)
    >>> MultiHeadAttention(16, 4)(words, context, context).shape
    torch.Size([2, 5, 16])
    """

    if TYPE_CHECKING:
        width: Dim[Width]
        heads: Dim[Heads]
        dropout: float
        in_proj_weight: Parameter[D, E, tuple[Any, Width]]
        in_proj_bias: Parameter[D, E, tuple[Any]] | Any
        out_proj: Linear[D, Width, Width, E]

        @overload
        def to_device(self, device: To) -> "MultiHeadAttention[To, Width, Heads, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "MultiHeadAttention[Any, Width, Heads, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        width: int,
        heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_heads(self, width, heads)
        if not 0 <= dropout <= 1:
            raise ValueError(f"{type(self).__name__}: dropout must be between 0 and 1, got {dropout}")
        target = target_device(device)
        super().__init__(target)
        self.width = width
        self.heads = heads
        self.dropout = dropout
        # The query, key and value projections, stacked in that order.
        self.in_proj_weight = torch.nn.Parameter(torch.empty(3 * width, width, device=target, dtype=dtype))
        stacked_bias = torch.nn.Parameter(torch.empty(3 * width, device=target, dtype=dtype)) if bias else None
        self.register_parameter("in_proj_bias", stacked_bias)
        self.out_proj = Linear(width, width, bias, target, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws new input projections and zeroes the biases. `out_proj` resets its own weight."""
        torch.nn.init.xavier_uniform_(self.in_proj_weight)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                torch.nn.init.zeros_(bias)

    def forward(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        key_padding_mask: torch.Tensor | None = None,
        attn_mask: torch.Tensor | None = None,
        is_causal: bool | None = False,
    ) -> torch.Tensor:
        """Attends, leaving out what is True in a boolean mask. A floating mask is added to the scores.

        `key_padding_mask` is `(batch, sources)`. `attn_mask` is `(targets, sources)` or
        `(batch * heads, targets, sources)`. `is_causal` also hides from target `i` the sources after `i`.
        """
        gathered = _attend(
            query,
            key,
            value,
            self.in_proj_weight,
            self.in_proj_bias,
            self.heads,
            key_padding_mask,
            attn_mask,
            is_causal,
            self.dropout if self.training else 0.0,
        )
        output: torch.Tensor = self.out_proj(gathered)
        return output

    def extra_repr(self) -> str:
        return f"width={self.width}, heads={self.heads}, dropout={self.dropout}, device={self.device}"


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    heads: int,
    key_padding_mask: torch.Tensor | None,
    attn_mask: torch.Tensor | None,
    is_causal: bool | None,
    dropout: float,
) -> torch.Tensor:
    if not is_scripting():
        _require_sequences(query, key, value, weight.shape[1])
    q, k, v = [
        torch.unflatten(part, -1, (heads, -1)).transpose(-3, -2) for part in _project(query, key, value, weight, bias)
    ]
    causal = is_causal is not None and bool(is_causal)
    offsets = score_offsets(q, k, attn_mask, key_padding_mask, causal)
    is_added = _is_floating(attn_mask) or _is_floating(key_padding_mask)
    has_gradients = q.requires_grad or k.requires_grad or v.requires_grad
    if offsets is not None and is_added and (has_gradients or offsets.requires_grad) and may_sink_a_row(offsets):
        gathered = _attend_step_by_step(q, k, v, offsets, dropout)
    else:
        gathered = scaled_dot_product_attention(q, k, v, offsets, dropout, is_causal=causal and offsets is None)
    return gathered.transpose(-3, -2).flatten(-2)


# torch.fx cannot trace a branch on a shape or a mask, so it records this call whole.
torch.fx.wrap("_attend")


def _project(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
) -> list[torch.Tensor]:
    if query is key and key is value:
        return list(linear(query, weight, bias).chunk(3, dim=-1))
    weights = weight.chunk(3)
    return [
        linear(part, weights[index], None if bias is None else bias.chunk(3)[index])
        for index, part in enumerate([query, key, value])
    ]


def _is_floating(mask: torch.Tensor | None) -> bool:
    return mask is not None and mask.is_floating_point()


def _attend_step_by_step(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, offsets: torch.Tensor, dropout: float
) -> torch.Tensor:
    """As torch's default call does it. A row that sees nothing gathers zeros, as it does in the kernels."""
    sees_nothing = offsets.isneginf().all(-1, keepdim=True)
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-2, -1) + offsets.masked_fill(sees_nothing, 0.0)
    return (torch.nn.functional.dropout(scores.softmax(-1), dropout) @ v).masked_fill(sees_nothing, 0.0)


def _require_sequences(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, width: int) -> None:
    # The attention kernels broadcast, so they would let a wrong batch through.
    if not (
        query.dim() == key.dim()
        and query.dim() in (2, 3)
        and key.shape == value.shape
        and query.shape[:-2] == key.shape[:-2]
        and query.shape[-1] == key.shape[-1] == width
    ):
        raise ShapeError(
            f"MultiHeadAttention wants a query ([batch,] targets, {width}) and a key and value "
            f"([batch,] sources, {width}), "
            f"got {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}"
        )
