"""Normalisation over a sample, a group of channels or the batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from typednn._rules.checks import require_divides
from typednn._rules.layers.description import PLACED, Layer, through
from typednn._rules.sizes import ANY_SIZE, Formula, Size
from typednn._rules.values import ANY_SHAPE, INT64, Mismatch, Shape, TensorValue, show


def _affine(shape: Shape, affine: object, bias: object) -> dict[str, Shape | None]:
    return {"weight": shape if affine else None, "bias": shape if affine and bias else None}


def _axes(normalized_shape: object) -> Shape:
    if isinstance(normalized_shape, int | Formula) or normalized_shape == ANY_SIZE:
        return (normalized_shape,)
    return normalized_shape if isinstance(normalized_shape, tuple) else ANY_SHAPE


def _over_last_axes(function: str, constructor: str) -> Layer:
    return Layer(
        f"normalized_shape, {constructor}, {PLACED}",
        through(function),
        takes=lambda normalized_shape: "" if _axes(normalized_shape) == ANY_SHAPE else "..., normalized_shape",
        parameters=lambda normalized_shape, elementwise_affine, bias=False: _affine(
            _axes(normalized_shape), elementwise_affine, bias
        ),
        mixes_precision=True,
        typed="device normalized_shape dtype",
    )


def _statistics(num_features: Size, track_running_stats: object) -> dict[str, object]:
    held = {"running_mean": (num_features,), "running_var": (num_features,)}
    counted = {**held, "num_batches_tracked": TensorValue(dtype=INT64, shape=())}
    return {name: shape if track_running_stats else None for name, shape in counted.items()}


def _batch_normalised(known: Mapping[str, Any]) -> object:
    x, from_batch = known["input"], known["training"] is True or known["track_running_stats"] is False
    if from_batch and isinstance(x, TensorValue) and {*x.shape[:1], *x.shape[2:]} == {1}:
        fix = "use a larger batch" + ", or call eval()" * (known["track_running_stats"] is not False)
        problem = f"more than one value per channel to take statistics from but {x.label} has shape {show(x.shape)}"
        raise Mismatch("shape", f"{known['layer'].label} wants {problem}; {fix}")
    return through("F.batch_norm")(known)


def _batch_norm(takes: str) -> Layer:
    return Layer(
        f"num_features, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True, {PLACED}, *, bias=True",
        _batch_normalised,
        takes=f"batch, num_features, {takes}",
        parameters=lambda num_features, affine, bias: _affine((num_features,), affine, bias),
        buffers=_statistics,
        mixes_precision=True,
        typed="device num_features dtype",
        unchecked="shape",
    )


def _groups_divide(layer: TensorValue, num_groups: Size, num_channels: Size) -> None:
    require_divides(layer.label, "num_groups", num_groups, num_channels=num_channels)


STOCK: Final = {
    "LayerNorm": _over_last_axes("F.layer_norm", "eps=1e-05, elementwise_affine=True, bias=True"),
    "RMSNorm": replace(
        _over_last_axes("F.rms_norm", "eps=None, elementwise_affine=True"), forward="x", operands="x", unchecked="dtype"
    ),
    "GroupNorm": Layer(
        f"num_groups, num_channels, eps=1e-05, affine=True, {PLACED}, *, bias=True",
        through("F.group_norm"),
        takes="batch, num_channels, ...",
        parameters=lambda num_channels, affine, bias: _affine((num_channels,), affine, bias),
        mixes_precision=True,
        valid=_groups_divide,
        typed="device num_groups num_channels dtype",
        unchecked="shape",
    ),
    "BatchNorm1d": _batch_norm("[length]"),
    "BatchNorm2d": _batch_norm("height, width"),
}
OWN: Final = {"BatchNorm": _batch_norm("...")}
