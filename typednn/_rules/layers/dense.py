"""Layers over feature vectors, and those that only rearrange axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from typednn._rules.checks import require_index
from typednn._rules.layers.description import PLACED, Layer, by_rules, through
from typednn._rules.layers.layout import wanting
from typednn._rules.op import input_dtype, input_shape
from typednn._rules.resizing import reshaped
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, as_size
from typednn._rules.values import ANY_RUN, ANY_SHAPE, Run, Shape, TensorValue


def _looked_up(known: Mapping[str, Any]) -> object:
    ids = known["input"]
    with wanting("ids of type int64 or int32", f"{ids.dtype}; pass {ids.source}.long()"):
        require_index(known["layer"].label, ids)
    return through("F.embedding")(known)


def _placed_with_table(_weight: object) -> dict[str, object]:
    table = _weight if isinstance(_weight, TensorValue) else TensorValue()
    return {} if _weight is None else {"device": table.device or UNKNOWN, "dtype": table.dtype or UNKNOWN}


def _bias(takes: str) -> Layer:
    return Layer(
        f"num_features, {PLACED}",
        by_rules(input_shape, lambda layer: layer.dtype),
        takes=takes,
        parameters=lambda num_features: {"bias": (num_features,)},
        mixes_precision=True,
        typed="device num_features dtype",
        unchecked="shape and dtype",
    )


def _reshaped(input: TensorValue, shape: object) -> Shape:
    if not isinstance(shape, tuple):
        return reshaped(input, (shape,)) if isinstance(shape, int | Formula) else ANY_SHAPE
    return reshaped(input, tuple(size if isinstance(size, Run) else as_size(size) for size in shape))


def _whole_shape(shape: object, more: tuple[object, ...]) -> dict[str, object]:
    one = shape == ANY_SIZE or isinstance(shape, int | Formula)
    return {"shape": (*(shape if isinstance(shape, tuple) else [shape if one else ANY_RUN]), *more)}


STOCK: Final = {
    "Linear": Layer(
        f"in_features, out_features, bias=True, {PLACED}",
        through("F.linear"),
        takes="..., in_features",
        parameters=lambda in_features, out_features, bias: {
            "weight": (out_features, in_features),
            "bias": (out_features,) if bias else None,
        },
        typed="device in_features out_features dtype",
    ),
    "Embedding": Layer(
        "num_embeddings, embedding_dim, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
        f"sparse=False, _weight=None, _freeze=False, {PLACED}",
        _looked_up,
        parameters=lambda num_embeddings, embedding_dim: {"weight": (num_embeddings, embedding_dim)},
        operands="",
        recorded=_placed_with_table,
        typed="device num_embeddings embedding_dim dtype",
    ),
    "Flatten": Layer("start_dim=1, end_dim=-1", through("torch.flatten"), typed="start_dim end_dim"),
}
OWN: Final = {
    "Bias1D": _bias("..., num_features"),
    "Bias2D": _bias("..., num_features, height, width"),
    "Reshape": Layer("shape, *more", by_rules(_reshaped, input_dtype), recorded=_whole_shape, typed="shape"),
}
