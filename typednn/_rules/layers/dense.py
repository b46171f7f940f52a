"""Layers over feature vectors, and those that only rearrange axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from typednn._rules.checks import require_index
from typednn._rules.layers.description import PLACED, Layer, by_rules, lazy, through
from typednn._rules.layers.layout import Unwanted
from typednn._rules.op import input_dtype, input_shape
from typednn._rules.resizing import reshaped
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, as_size
from typednn._rules.values import ANY_RUN, ANY_SHAPE, Mismatch, Run, Shape, TensorValue


def _placed_with_table(_weight: object) -> dict[str, object]:
    table = _weight if isinstance(_weight, TensorValue) else TensorValue()
    return {} if _weight is None else {"device": table.device or UNKNOWN, "dtype": table.dtype or UNKNOWN}


def _table(options: str, function: str, forward: str = "input") -> Layer:
    def gives(known: Mapping[str, Any]) -> object:
        ids = known["input"]
        try:
            require_index(known["layer"].label, ids)
        except Mismatch as mismatch:
            raise Unwanted(mismatch, "ids of type int64 or int32", f"{ids.dtype}; pass {ids.source}.long()") from None
        return through(function)(known)

    return Layer(
        f"num_embeddings, embedding_dim, {options}, {PLACED}",
        gives,
        forward,
        parameters=lambda num_embeddings, embedding_dim: {"weight": (num_embeddings, embedding_dim)},
        operands="",
        recorded=_placed_with_table,
        typed="device num_embeddings embedding_dim dtype",
    )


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


_LINEAR: Final = Layer(
    f"in_features, out_features, bias=True, {PLACED}",
    through("F.linear"),
    takes="..., in_features",
    parameters=lambda in_features, out_features, bias: {
        "weight": (out_features, in_features),
        "bias": (out_features,) if bias else None,
    },
    typed="device in_features out_features dtype",
)

STOCK: Final = {
    "Linear": _LINEAR,
    "LazyLinear": lazy(_LINEAR),
    "Bilinear": Layer(
        f"in1_features, in2_features, out_features, bias=True, {PLACED}",
        through("F.bilinear"),
        forward="input1, input2",
        takes="..., in1_features",
        parameters=lambda in1_features, in2_features, out_features, bias: {
            "weight": (out_features, in1_features, in2_features),
            "bias": (out_features,) if bias else None,
        },
        operands="input1 input2",
    ),
    "Embedding": _table(
        "padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, sparse=False, _weight=None, "
        "_freeze=False",
        "F.embedding",
    ),
    "EmbeddingBag": _table(
        "max_norm=None, norm_type=2.0, scale_grad_by_freq=False, mode='mean', sparse=False, _weight=None, "
        "include_last_offset=False, padding_idx=None",
        "F.embedding_bag",
        "input, offsets=None, per_sample_weights=None",
    ),
    "CosineSimilarity": Layer("dim=1, eps=1e-08", through("F.cosine_similarity"), forward="x1, x2"),
    "PairwiseDistance": Layer("p=2.0, eps=1e-06, keepdim=False", through("F.pairwise_distance"), forward="x1, x2"),
    "Unflatten": Layer(
        "dim, unflattened_size",
        lambda known: through("torch.unflatten", sizes=known["unflattened_size"])(known),
        typed="dim unflattened_size",
    ),
    "Flatten": Layer("start_dim=1, end_dim=-1", through("torch.flatten"), typed="start_dim end_dim"),
}
OWN: Final = {
    "Bias1D": _bias("..., num_features"),
    "Bias2D": _bias("..., num_features, height, width"),
    "Reshape": Layer("shape, *more", by_rules(_reshaped, input_dtype), recorded=_whole_shape, typed="shape"),
}
