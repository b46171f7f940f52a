"""Attention and transformers."""

from __future__ import annotations

from typing import Final

from typednn._rules.checks import require_divides, require_shape
from typednn._rules.layers.description import PLACED, Layer, by_rules
from typednn._rules.op import Rule
from typednn._rules.sizes import ANY_SIZE, Size, as_size
from typednn._rules.values import ANY_RUN, FLOATING, DTypeValue, Mismatch, Run, Shape, TensorValue, has_rank


def _heads_divide(layer: TensorValue, width: Size, heads: Size) -> None:
    require_divides(layer.label, "heads", heads, width=width)


def _dtype(layer: TensorValue, **arguments: object) -> DTypeValue | None:
    for name, x in arguments.items():
        if name.endswith("mask") and isinstance(x, TensorValue) and x.dtype is not None and x.dtype.kind == "int":
            raise Mismatch(
                "dtype",
                f"{layer.label} wants a bool or floating mask but {x.label} is {x.dtype}; pass {x.source}.bool()",
            )
    return layer.dtype or FLOATING


def _sequence(layer: TensorValue, x: TensorValue, width: Size, like: Shape | None = None) -> Shape:
    """The shape of a sequence, whose batch axis is that of `like`."""
    if like is not None:
        return require_shape(layer.label, x, (*like[:-2], ANY_SIZE, width))
    if not has_rank(x.shape):
        return require_shape(layer.label, x, (ANY_RUN, ANY_SIZE, width))
    return require_shape(layer.label, x, (ANY_SIZE, width) if x.rank == 2 else (ANY_SIZE, ANY_SIZE, width))


def _check_masks(
    layer: TensorValue, heads: Size, targets: Shape, sources: Shape, mask: object, padding: object
) -> None:
    batch = targets[:-2]
    if isinstance(padding, TensorValue):
        require_shape(layer.label, padding, (*batch, sources[-2]), fix="a padding mask is (batch, sources)")
    if isinstance(mask, TensorValue):
        stacked = heads if not batch else ANY_SIZE if isinstance(batch[0], Run) else batch[0] * heads
        scores = (targets[-2], sources[-2])
        require_shape(layer.label, mask, scores, (stacked, *scores), fix="an attention mask is (targets, sources)")


def _multi_head(
    layer: TensorValue,
    width: Size,
    heads: Size,
    query: TensorValue,
    key: TensorValue,
    value: TensorValue,
    attn_mask: object,
    key_padding_mask: object,
) -> Shape:
    targets = _sequence(layer, query, width)
    sources = require_shape(layer.label, value, _sequence(layer, key, width, targets))
    _check_masks(layer, heads, targets, sources, attn_mask, key_padding_mask)
    return targets


def _encoder(
    layer: TensorValue,
    width: Size,
    heads: Size,
    src: TensorValue,
    src_key_padding_mask: object,
    src_mask: object = None,
    mask: object = None,
) -> Shape:
    shape = _sequence(layer, src, width)
    _check_masks(layer, heads, shape, shape, src_mask or mask, src_key_padding_mask)
    return shape


def _decoder(
    layer: TensorValue, width: Size, heads: Size, tgt: TensorValue, memory: TensorValue, **masks: object
) -> Shape:
    targets = _sequence(layer, tgt, width)
    sources = _sequence(layer, memory, width, targets)
    _check_masks(layer, heads, targets, targets, masks["tgt_mask"], masks["tgt_key_padding_mask"])
    _check_masks(layer, heads, targets, sources, masks["memory_mask"], masks["memory_key_padding_mask"])
    return targets


def _transformer(
    layer: TensorValue, width: Size, heads: Size, src: TensorValue, tgt: TensorValue, **masks: object
) -> Shape:
    _encoder(layer, width, heads, src, masks["src_key_padding_mask"], masks["src_mask"])
    return _decoder(layer, width, heads, tgt, src, **masks)


def _attending(constructor: str, shape: Rule, operands: str, masks: str, typed: str, within: str) -> Layer:
    """`within` is the path to the first attention, whose weight stands for all."""
    return Layer(
        f"width, heads, {constructor}, {PLACED}",
        by_rules(shape, _dtype),
        forward=", ".join([*operands.split(), *(f"{name}=None" for name in masks.split())]),
        takes="[batch,] length, width",
        parameters=lambda width: {f"{within}in_proj_weight": (3 * as_size(width), width)},
        operands=operands,
        valid=_heads_divide,
        typed=f"device width heads {typed}",
    )


_OPTIONS: Final = "*, dropout=0.1, activation='relu', layer_norm_eps=1e-05, norm_first=False, bias=True"
_BLOCK: Final = f"hidden, {_OPTIONS}"
_STACK: Final = f"hidden, layers, {_OPTIONS}, final_norm=False"
_SOURCE_MASKS: Final = "src_key_padding_mask is_causal"
_PADDING_MASKS: Final = "tgt_key_padding_mask memory_key_padding_mask"
_TARGET_MASKS: Final = f"tgt_mask memory_mask {_PADDING_MASKS} tgt_is_causal memory_is_causal"
_ALL_MASKS: Final = (
    f"src_mask tgt_mask memory_mask src_key_padding_mask {_PADDING_MASKS} src_is_causal tgt_is_causal memory_is_causal"
)

STOCK: Final[dict[str, Layer]] = {}
# These are all batch-first.
OWN: Final = {
    "MultiHeadAttention": _attending(
        "dropout=0.0, bias=True, *", _multi_head, "query key value", "key_padding_mask attn_mask is_causal", "dtype", ""
    ),
    "TransformerEncoderBlock": _attending(
        _BLOCK, _encoder, "src", f"src_mask {_SOURCE_MASKS}", "hidden dtype", "self_attn."
    ),
    "TransformerDecoderBlock": _attending(_BLOCK, _decoder, "tgt memory", _TARGET_MASKS, "hidden dtype", "self_attn."),
    "TransformerEncoder": _attending(
        _STACK, _encoder, "src", f"mask {_SOURCE_MASKS}", "hidden layers dtype", "layers.0.self_attn."
    ),
    "TransformerDecoder": _attending(
        _STACK, _decoder, "tgt memory", _TARGET_MASKS, "hidden layers dtype", "layers.0.self_attn."
    ),
    "Transformer": _attending(
        f"hidden, layers, decoder_layers=None, {_OPTIONS}",
        _transformer,
        "src tgt",
        _ALL_MASKS,
        "hidden layers dtype decoder_layers",
        "encoder.layers.0.self_attn.",
    ),
}
