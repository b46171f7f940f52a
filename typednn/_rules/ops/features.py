"""Functions over feature vectors: linear maps, embeddings, distances and attention."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import broadcast, promoted, require_broadcasts_to, same_dtype
from typednn._rules.checks import (
    one_device,
    require_axes,
    require_divides,
    require_dtype,
    require_index,
    require_shape,
    tensors_in,
)
from typednn._rules.op import Op, scalars_allowed
from typednn._rules.ops.nn_parts import all_alike, floats_alike, functional_and_torch, require_optional
from typednn._rules.shapes import axis
from typednn._rules.sizes import ANY_SIZE, Undecidable, as_size, divide
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, BOOL, FLOAT64, FLOATING, INT64, DTypeValue, Shape, TensorValue, has_rank


def _beside_bias(input: TensorValue, weight: TensorValue, bias: object) -> object:
    """A bias without axes is added like any other scalar."""
    return one_device([input, weight, *(x for x in tensors_in([bias]) if x.shape != ())])


def linear(input: TensorValue, weight: TensorValue, bias: object) -> Shape:
    if not has_rank(weight.shape):
        # The weight may be a vector, which leaves no feature axis.
        return (*input.sizes[:-1], ANY_RUN)
    fix = "give it the shape (out_features, in_features)"
    matrix = weight.shape if weight.rank == 1 else require_shape("linear", weight, (ANY_SIZE, ANY_SIZE), fix=fix)
    who = f"a linear map by {weight.label}"
    given = require_shape(who, input, (ANY_RUN, matrix[-1]), fix="change its last size or the weight's")
    shape = (*given[:-1], *matrix[:-1])
    if isinstance(bias, TensorValue):
        require_broadcasts_to(bias, TensorValue(shape=shape, title="the result"))
    return shape


def bilinear(input1: TensorValue, input2: TensorValue, weight: TensorValue, bias: object) -> Shape:
    made, left, right = require_shape("bilinear", weight, (ANY_SIZE,) * 3)
    batch = require_shape("bilinear", input1, (ANY_RUN, left))[:-1]
    require_optional("bilinear", bias, (made,))
    return (*require_shape("bilinear", input2, (*batch, right))[:-1], made)


def embedded(input: TensorValue, weight: TensorValue) -> Shape:
    table = require_shape("embedding", weight, (ANY_SIZE, ANY_SIZE), fix="pass the indices first, then the table")
    return (*input.shape, table[1])


def embedded_dtype(input: TensorValue, weight: TensorValue) -> DTypeValue | None:
    require_index("embedding", input)
    return weight.dtype


def bagged(input: TensorValue, weight: TensorValue, offsets: object, include_last_offset: object) -> Shape:
    width = require_shape("embedding_bag", weight, (ANY_SIZE, ANY_SIZE))[1]
    if offsets is None:
        bags = require_shape("embedding_bag", input, (ANY_SIZE, ANY_SIZE), fix="give one row per bag, or pass offsets")
        return (bags[0], width)
    if not isinstance(offsets, TensorValue) or not isinstance(include_last_offset, bool):
        return (ANY_SIZE, width)
    require_shape("embedding_bag with offsets", input, (ANY_SIZE,), fix="flatten it or leave out offsets")
    return (as_size(require_shape("embedding_bag", offsets, (ANY_SIZE,))[0]) - int(include_last_offset), width)


def bagged_dtype(input: TensorValue, weight: TensorValue) -> DTypeValue | None:
    embedded_dtype(input, weight)
    require_dtype("embedding_bag", weight, FLOATING)
    return weight.dtype


def one_hot(tensor: TensorValue, num_classes: object) -> Shape:
    return (*tensor.shape, ANY_SIZE if num_classes == -1 else as_size(num_classes))


def one_hot_dtype(tensor: TensorValue) -> DTypeValue:
    require_index("one_hot", tensor, int32=False)
    return INT64


def similarity(x1: TensorValue, x2: TensorValue, dim: object) -> Shape:
    both = TensorValue(shape=broadcast(x1, x2), title=f"{x1.label} with {x2.label}")
    if not isinstance(dim, int):
        return (ANY_SIZE,) * (both.rank - 1)
    at = axis(both, dim)
    return (*both.shape[:at], *both.shape[at + 1 :])


def similarity_dtype(x1: TensorValue, x2: TensorValue, default_dtype: DTypeValue) -> DTypeValue | None:
    dtype = promoted(x1, x2, default_dtype=default_dtype)
    require_dtype("cosine_similarity", replace(x1, dtype=dtype), FLOATING)
    return dtype


def distance(x1: TensorValue, x2: TensorValue, keepdim: object) -> Shape:
    shape = broadcast(x1, x2)
    if not isinstance(keepdim, bool) or not shape or not has_rank(shape[-1:]):
        raise Undecidable
    return (*shape[:-1], 1) if keepdim else shape[:-1]


def distance_dtype(x1: TensorValue, x2: TensorValue, default_dtype: DTypeValue) -> DTypeValue | None:
    for x in (x1, x2):
        if x.dtype == BOOL:
            require_dtype("pairwise_distance", x, FLOATING)
    dtype = promoted(x1, x2, default_dtype=default_dtype)
    return default_dtype if dtype and dtype.kind in ("int", "bool") else dtype


def pairs(input: TensorValue) -> Shape:
    rows = as_size(require_shape("pdist", input, (ANY_SIZE, ANY_SIZE), fix="give one row per point")[0])
    return (divide(rows * (rows - 1), 2),)


def attended(query: TensorValue, key: TensorValue, value: TensorValue, attn_mask: object, enable_gqa: object) -> Shape:
    who, own = "attention", 3 if enable_gqa is True else 2
    queries = require_axes(who, query, 0, own)
    fix = "give the keys the width of the queries"
    keys = require_shape(who, replace(key, shape=require_axes(who, key, 0, own)), (ANY_RUN, queries[-1]), fix=fix)
    fix = "give one value per key"
    values = require_shape(
        who, replace(value, shape=require_axes(who, value, 0, own)), (ANY_RUN, keys[-2], ANY_SIZE), fix=fix
    )
    batches = [replace(query, shape=queries[:-2])]
    for x, shape in ((key, keys), (value, values)):
        batch = shape[:-2]
        if enable_gqa is True:
            require_divides(x.label, "heads", as_size(shape[-3]), query_heads=as_size(queries[-3]))
            batch = (*batch[:-1], 1)
        elif enable_gqa is not False and batch and has_rank(batch[-1:]):
            batch = (*batch[:-1], ANY_SIZE)
        batches.append(replace(x, shape=batch))
    batch = broadcast(*(replace(x, title=f"the batch of {x.label}") for x in batches))
    if isinstance(attn_mask, TensorValue):
        scores = TensorValue(shape=(*batch, queries[-2], keys[-2]), title="the matrix of attention scores")
        require_broadcasts_to(attn_mask, scores)
    return (*batch, queries[-2], values[-1])


def attended_dtype(query: TensorValue, key: TensorValue, value: TensorValue, attn_mask: object) -> DTypeValue | None:
    dtype = floats_alike(query=query, key=key, value=value)
    if isinstance(attn_mask, TensorValue) and attn_mask.dtype:
        if attn_mask.dtype.kind == "int":
            require_dtype("an attention mask", attn_mask, BOOL)
        elif attn_mask.dtype == FLOAT64:
            same_dtype(query, attn_mask)
    return dtype


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "F.linear": (Op("input, weight, bias=None", linear, all_alike, _beside_bias),),
    **functional_and_torch("bilinear", Op("input1, input2, weight, bias=None", bilinear, all_alike)),
    "F.embedding": (Op("input, weight, *settings, **others", embedded, embedded_dtype),),
    "torch.embedding": (Op("weight, input, *settings, **others", embedded, embedded_dtype),),
    "F.embedding_bag": (
        Op(
            "input, weight, offsets=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, mode='mean', "
            "sparse=False, per_sample_weights=None, include_last_offset=False, padding_idx=None",
            bagged,
            bagged_dtype,
        ),
    ),
    "F.one_hot": (Op("tensor, num_classes=-1", one_hot, one_hot_dtype),),
    **functional_and_torch("cosine_similarity", Op("x1, x2, dim=1, eps=0", similarity, similarity_dtype)),
    **functional_and_torch(
        "pairwise_distance", Op("x1, x2, p=2, eps=0, keepdim=False", distance, distance_dtype, scalars_allowed)
    ),
    **functional_and_torch("pdist", Op("input, p=2", pairs, floats_alike)),
    "F.scaled_dot_product_attention": (
        Op(
            "query, key, value, attn_mask=None, dropout_p=0, is_causal=False, scale=None, enable_gqa=False",
            attended,
            attended_dtype,
        ),
    ),
}
