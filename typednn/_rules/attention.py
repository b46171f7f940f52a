"""Rules for the attention family of layers, which are all batch-first."""

from __future__ import annotations

from typednn._rules.checks import require_divides, require_dtype, require_shape
from typednn._rules.sizes import ANY_SIZE, Size
from typednn._rules.values import (
    ANY_RUN,
    FLOATING,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    has_rank,
)


def wants(width: Size) -> Shape:
    return (ANY_RUN, ANY_SIZE, width)


def valid(layer: TensorValue, width: Size, heads: Size) -> None:
    require_divides(layer.label, "heads", heads, width=width)


def dtype(layer: TensorValue, **arguments: object) -> DTypeValue | None:
    for name, x in arguments.items():
        if not isinstance(x, TensorValue):
            continue
        if not name.endswith("mask"):
            require_dtype(layer.label, x, layer.dtype or FLOATING)
        elif x.dtype is not None and x.dtype.kind == "int":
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
        return require_shape(layer.label, x, wants(width))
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


def multi_head(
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


def encoder(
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


def decoder(
    layer: TensorValue, width: Size, heads: Size, tgt: TensorValue, memory: TensorValue, **masks: object
) -> Shape:
    targets = _sequence(layer, tgt, width)
    sources = _sequence(layer, memory, width, targets)
    _check_masks(layer, heads, targets, targets, masks["tgt_mask"], masks["tgt_key_padding_mask"])
    _check_masks(layer, heads, targets, sources, masks["memory_mask"], masks["memory_key_padding_mask"])
    return targets


def transformer(
    layer: TensorValue, width: Size, heads: Size, src: TensorValue, tgt: TensorValue, **masks: object
) -> Shape:
    encoder(layer, width, heads, src, masks["src_key_padding_mask"], masks["src_mask"])
    return decoder(layer, width, heads, tgt, src, **masks)
