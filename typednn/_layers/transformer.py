"""Stacks of transformer blocks, and the encoder-decoder made of two stacks."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.attention import require_heads
from typednn._layers.normalisation import LayerNorm
from typednn._layers.sequential import Repeated
from typednn._layers.transformer_blocks import Activation, TransformerDecoderBlock, TransformerEncoderBlock
from typednn._layers.variables import D, DecoderLayers, E, Heads, Hidden, Layers, To, Untyped, Width
from typednn._module import Module
from typednn._torch_private import is_scripting


class _Stack(Module[D], Generic[D, Width, Heads, Hidden, Layers, E]):
    """What the encoder and the decoder have in common."""

    if TYPE_CHECKING:
        layers: Repeated[D, Any, Layers]
        norm: LayerNorm[D, Width, E] | Any

    _block: ClassVar[Callable[..., torch.nn.Module]]

    def __init__(
        self,
        width: int,
        heads: int,
        hidden: int,
        layers: int,
        *,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        final_norm: bool = False,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_heads(self, width, heads)
        require_sizes(self, hidden=hidden, layers=layers)
        target = target_device(device)
        super().__init__(target)

        def make_block() -> torch.nn.Module:
            return type(self)._block(
                width,
                heads,
                hidden,
                dropout=dropout,
                # An activation may have weights, and as in torch each block gets its own.
                activation=copy.deepcopy(activation) if isinstance(activation, torch.nn.Module) else activation,
                layer_norm_eps=layer_norm_eps,
                norm_first=norm_first,
                bias=bias,
                device=target,
                dtype=dtype,
            )

        self.layers = Repeated(make_block, layers)
        self.norm = LayerNorm(width, layer_norm_eps, bias=bias, device=target, dtype=dtype) if final_norm else None

    def __prepare_scriptable__(self) -> Self:
        # TorchScript would compile the unused `forward` of `layers`, which gives a block too few arguments.
        vars(self.layers)["__overloads__"] = {"forward": []}
        return self

    def _finish(self, x: torch.Tensor) -> torch.Tensor:
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack[D, Width, Heads, Hidden, Layers, E]):
    """`layers` encoder blocks in sequence, then a layer norm if `final_norm` is set.

    Has the `state_dict` keys of `torch.nn.TransformerEncoder`, but is batch-first, and each block
    starts with weights of its own.

    Shapes: `(batch, length, Width)` to the same, with or without the batch.

    >>> TransformerEncoder(16, 4, 32, 2)(torch.zeros(2, 5, 16)).shape
    torch.Size([2, 5, 16])
    """

    _block = TransformerEncoderBlock

    if TYPE_CHECKING:
        layers: Repeated[D, TransformerEncoderBlock[D, Width, Heads, Hidden, E], Layers]

        @overload
        def to_device(self, device: To) -> "TransformerEncoder[To, Width, Heads, Hidden, Layers, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "TransformerEncoder[Any, Width, Heads, Hidden, Layers, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def forward(
        self,
        src: torch.Tensor,
        mask: torch.Tensor | None = None,
        src_key_padding_mask: torch.Tensor | None = None,
        is_causal: bool | None = False,
    ) -> torch.Tensor:
        """Encodes `src`. The masks mean what they do in `MultiHeadAttention`."""
        masks = mask, src_key_padding_mask, is_causal
        if is_scripting():
            for child in self.layers.children():
                src = child(src, *masks)
        else:
            for block in self.layers:
                src = block(src, *masks)
        return self._finish(src)


class TransformerDecoder(_Stack[D, Width, Heads, Hidden, Layers, E]):
    """`layers` decoder blocks in sequence, then a layer norm if `final_norm` is set.

    Has the `state_dict` keys of `torch.nn.TransformerDecoder`, but is batch-first, and each block
    starts with weights of its own.

    Shapes: `tgt` `(batch, targets, Width)` and `memory` `(batch, sources, Width)` to the shape of `tgt`,
    with or without the batch.

    >>> TransformerDecoder(16, 4, 32, 2)(torch.zeros(2, 5, 16), torch.zeros(2, 9, 16)).shape
    torch.Size([2, 5, 16])
    """

    _block = TransformerDecoderBlock

    if TYPE_CHECKING:
        layers: Repeated[D, TransformerDecoderBlock[D, Width, Heads, Hidden, E], Layers]

        @overload
        def to_device(self, device: To) -> "TransformerDecoder[To, Width, Heads, Hidden, Layers, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "TransformerDecoder[Any, Width, Heads, Hidden, Layers, E]": ...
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
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask, tgt_is_causal, memory_is_causal
        if is_scripting():
            for child in self.layers.children():
                tgt = child(tgt, memory, *masks)
        else:
            for block in self.layers:
                tgt = block(tgt, memory, *masks)
        return self._finish(tgt)


class Transformer(Module[D], Generic[D, Width, Heads, Hidden, Layers, E, DecoderLayers]):
    """An encoder, and a decoder that attends to its output. Both end in a layer norm.

    Each has `layers` blocks, unless `decoder_layers` gives the decoder another number. Has the
    `state_dict` keys of `torch.nn.Transformer` and its Xavier-uniform matrices, but is batch-first.

    Shapes: `src` `(batch, sources, Width)` and `tgt` `(batch, targets, Width)` to the shape of `tgt`,
    with or without the batch.

    >>> model = Transformer(16, 4, 32, 2)
    >>> model(torch.zeros(2, 9, 16), torch.zeros(2, 5, 16), tgt_is_causal=True).shape
    torch.Size([2, 5, 16])
    """

    if TYPE_CHECKING:
        encoder: TransformerEncoder[D, Width, Heads, Hidden, Layers, E]
        decoder: TransformerDecoder[D, Width, Heads, Hidden, Any, E]

        @overload
        def to_device(self, device: To) -> "Transformer[To, Width, Heads, Hidden, Layers, E, DecoderLayers]": ...
        @overload
        def to_device(self, device: Untyped) -> "Transformer[Any, Width, Heads, Hidden, Layers, E, DecoderLayers]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        width: int,
        heads: int,
        hidden: int,
        layers: int,
        decoder_layers: int | None = None,
        *,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        decoder_layers = layers if decoder_layers is None else decoder_layers
        require_heads(self, width, heads)
        require_sizes(self, hidden=hidden, layers=layers, decoder_layers=decoder_layers)
        target = target_device(device)
        super().__init__(target)
        options: dict[str, Any] = {
            "dropout": dropout,
            "activation": activation,
            "layer_norm_eps": layer_norm_eps,
            "norm_first": norm_first,
            "bias": bias,
            "final_norm": True,
            "device": target,
            "dtype": dtype,
        }
        self.encoder = TransformerEncoder(width, heads, hidden, layers, **options)
        self.decoder = TransformerDecoder(width, heads, hidden, decoder_layers, **options)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                torch.nn.init.xavier_uniform_(parameter)

    def forward(
        self,
        src: torch.Tensor,
        tgt: torch.Tensor,
        src_mask: torch.Tensor | None = None,
        tgt_mask: torch.Tensor | None = None,
        memory_mask: torch.Tensor | None = None,
        src_key_padding_mask: torch.Tensor | None = None,
        tgt_key_padding_mask: torch.Tensor | None = None,
        memory_key_padding_mask: torch.Tensor | None = None,
        src_is_causal: bool | None = False,
        tgt_is_causal: bool | None = False,
        memory_is_causal: bool | None = False,
    ) -> torch.Tensor:
        """Encodes `src` and decodes `tgt` against it. The masks mean what they do in `MultiHeadAttention`."""
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        output: torch.Tensor = self.decoder(
            tgt,
            memory,
            tgt_mask,
            memory_mask,
            tgt_key_padding_mask,
            memory_key_padding_mask,
            tgt_is_causal,
            memory_is_causal,
        )
        return output
