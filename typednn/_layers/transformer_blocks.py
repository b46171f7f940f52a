"""The blocks that transformers are stacked from."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, overload

import torch

from typednn._layers.activations import Dropout
from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.attention import MultiHeadAttention, require_heads
from typednn._layers.fused_encoder import encode_fused
from typednn._layers.linear import Linear
from typednn._layers.normalisation import LayerNorm
from typednn._layers.variables import D, E, Heads, Hidden, To, Untyped, Width
from typednn._module import Module
from typednn._torch_private import is_scripting

TensorFunction: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
# Any, so that a function annotated with typed tensors fits as well.
Activation: TypeAlias = str | Callable[[Any], torch.Tensor]

_ACTIVATIONS: dict[str, TensorFunction] = {"relu": torch.nn.functional.relu, "gelu": torch.nn.functional.gelu}


def _as_function(block: object, activation: Activation) -> TensorFunction:
    function = _ACTIVATIONS.get(activation) if isinstance(activation, str) else activation
    if not callable(function) or isinstance(function, type):
        raise ValueError(
            f'{type(block).__name__}: activation must be "relu", "gelu", a function or a layer, got {activation!r}'
        )
    return function


class _Block(Module[D], Generic[D, Width, Heads, Hidden, E]):
    """What the encoder and decoder blocks have in common."""

    if TYPE_CHECKING:
        self_attn: MultiHeadAttention[D, Width, Heads, E]
        linear1: Linear[D, Width, Hidden, E]
        dropout: Dropout
        linear2: Linear[D, Hidden, Width, E]
        norm1: LayerNorm[D, Width, E]
        norm2: LayerNorm[D, Width, E]
        dropout1: Dropout
        dropout2: Dropout
        activation: TensorFunction
        norm_first: bool

    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        width: int,
        heads: int,
        hidden: int,
        *,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_heads(self, width, heads)
        require_sizes(self, hidden=hidden)
        function = _as_function(self, activation)
        target = target_device(device)
        super().__init__(target)
        # In torch's order, which decides the order of the state_dict and the weights that a seed gives.
        for name in self._attentions:
            self.add_module(name, MultiHeadAttention(width, heads, dropout, bias, device=target, dtype=dtype))
        self.linear1 = Linear(width, hidden, bias, target, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(hidden, width, bias, target, dtype)
        steps = range(1, len(self._attentions) + 2)
        for step in steps:
            self.add_module(f"norm{step}", LayerNorm(width, layer_norm_eps, bias=bias, device=target, dtype=dtype))
        for step in steps:
            self.add_module(f"dropout{step}", Dropout(dropout))
        self.activation = function
        self.norm_first = norm_first

    def _attend_to_itself(
        self, x: torch.Tensor, mask: torch.Tensor | None, padding: torch.Tensor | None, is_causal: bool | None
    ) -> torch.Tensor:
        """Each step has a skip connection, and is normalised before its branch or after the sum."""
        seen = self.norm1(x) if self.norm_first else x
        x = x + self.dropout1(self.self_attn(seen, seen, seen, padding, mask, is_causal))
        return x if self.norm_first else self.norm1(x)

    def _feed_forward(self, x: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.linear2(self.dropout(self.activation(self.linear1(x))))
        return output

    def extra_repr(self) -> str:
        return f"norm_first={self.norm_first}"


class TransformerEncoderBlock(_Block[D, Width, Heads, Hidden, E]):
    """Self-attention, then a feed-forward network, each with a skip connection and a layer norm.

    Has the initial weights and `state_dict` keys of `torch.nn.TransformerEncoderLayer`, but is batch-first.

    Shapes: `(batch, length, Width)` to the same, with or without the batch.

    >>> TransformerEncoderBlock(16, 4, 32)(torch.zeros(2, 5, 16), is_causal=True).shape
    torch.Size([2, 5, 16])
    """

    _attentions = ("self_attn",)

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "TransformerEncoderBlock[To, Width, Heads, Hidden, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "TransformerEncoderBlock[Any, Width, Heads, Hidden, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def forward(
        self,
        src: torch.Tensor,
        src_mask: torch.Tensor | None = None,
        src_key_padding_mask: torch.Tensor | None = None,
        is_causal: bool | None = False,
    ) -> torch.Tensor:
        """Encodes `src`. The masks mean what they do in `MultiHeadAttention`."""
        if not is_scripting():
            # With masks the fused kernel differs: it ignores `is_causal`, and gives NaN for a row that sees nothing.
            if src_mask is None and src_key_padding_mask is None and not is_causal and not self.training:
                encoded = encode_fused(self, src)
                if encoded is not None:
                    return encoded
        x = self._attend_to_itself(src, src_mask, src_key_padding_mask, is_causal)
        x = x + self.dropout2(self._feed_forward(self.norm2(x) if self.norm_first else x))
        return x if self.norm_first else self.norm2(x)


class TransformerDecoderBlock(_Block[D, Width, Heads, Hidden, E]):
    """Self-attention, attention to the encoder's output, then a feed-forward network.

    Has the initial weights and `state_dict` keys of `torch.nn.TransformerDecoderLayer`, but is batch-first.

    Shapes: `tgt` `(batch, targets, Width)` and `memory` `(batch, sources, Width)` to the shape of `tgt`,
    with or without the batch.

    >>> TransformerDecoderBlock(16, 4, 32)(torch.zeros(2, 5, 16), torch.zeros(2, 9, 16)).shape
    torch.Size([2, 5, 16])
    """

    _attentions = ("self_attn", "multihead_attn")

    if TYPE_CHECKING:
        multihead_attn: MultiHeadAttention[D, Width, Heads, E]
        norm3: LayerNorm[D, Width, E]
        dropout3: Dropout

        @overload
        def to_device(self, device: To) -> "TransformerDecoderBlock[To, Width, Heads, Hidden, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "TransformerDecoderBlock[Any, Width, Heads, Hidden, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def forward(
        self,
        tgt: torch.Tensor,
        memory: torch.Tensor,
        tgt_mask: torch.Tensor | None = None,
        memory_mask: torch.Tensor | None = None,
        tgt_key_padding_mask: torch.Tensor | None = None,
        memory_key_padding_mask: torch.Tensor | None = None,
        tgt_is_causal: bool | None = False,
        memory_is_causal: bool | None = False,
    ) -> torch.Tensor:
        """Decodes `tgt` against `memory`. The masks mean what they do in `MultiHeadAttention`."""
        x = self._attend_to_itself(tgt, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        query = self.norm2(x) if self.norm_first else x
        recalled = self.multihead_attn(query, memory, memory, memory_key_padding_mask, memory_mask, memory_is_causal)
        x = x + self.dropout2(recalled)
        x = x if self.norm_first else self.norm2(x)
        x = x + self.dropout3(self._feed_forward(self.norm3(x) if self.norm_first else x))
        return x if self.norm_first else self.norm3(x)
