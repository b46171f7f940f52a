"""Normalisation over a sample, a group of channels or the batch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final

from typednn._rules.checks import require_divides
from typednn._rules.layers.description import PLACED, Layer, by_rules, lazy, through
from typednn._rules.layers.spatial import SIDES
from typednn._rules.op import input_shape
from typednn._rules.ops.nn_parts import floats_kept
from typednn._rules.sizes import ANY_SIZE, Formula, Size, Unknown
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, INT64, Mismatch, Shape, TensorValue, show


def _affine(shape: Shape, affine: object, bias: object) -> dict[str, Shape | None]:
    if isinstance(affine, Unknown):
        return {}
    return {"weight": shape if affine else None, "bias": shape if affine and bias else None}


def _axes(normalized_shape: object) -> Shape:
    if isinstance(normalized_shape, int | Formula) or normalized_shape == ANY_SIZE:
        return (normalized_shape,)
    return normalized_shape if isinstance(normalized_shape, tuple) else ANY_SHAPE


def _named_size(normalized_shape: object) -> dict[str, object]:
    """A name clashes only with other uses of it as a size, and those show that it is no tuple."""
    size = normalized_shape.size if isinstance(normalized_shape, Unknown) else None
    return {"normalized_shape": size} if size else {}


def _over_last_axes(function: str, constructor: str) -> Layer:
    return Layer(
        f"normalized_shape, {constructor}, {PLACED}",
        through(function),
        takes=lambda normalized_shape: "" if _axes(normalized_shape) == ANY_SHAPE else "..., normalized_shape",
        parameters=lambda normalized_shape, elementwise_affine, bias=False: _affine(
            _axes(normalized_shape), elementwise_affine, bias
        ),
        mixes_precision=True,
        stored=lambda normalized_shape: {"normalized_shape": _axes(normalized_shape)},
        recorded=_named_size,
        typed="device normalized_shape dtype",
    )


def _statistics(num_features: Size, track_running_stats: object) -> dict[str, object]:
    if isinstance(track_running_stats, Unknown):
        return {}
    held = {"running_mean": (num_features,), "running_var": (num_features,)}
    counted = {**held, "num_batches_tracked": TensorValue(dtype=INT64, shape=())}
    return {name: shape if track_running_stats else None for name, shape in counted.items()}


def _batch_normalised(known: Mapping[str, Any]) -> object:
    x, from_batch = known["input"], known["training"] is True or known["track_running_stats"] is False
    if from_batch and isinstance(x, TensorValue) and {*x.shape[:1], *x.shape[2:]} == {1}:
        fix = "use a larger batch" + ", or call eval()" * (known["track_running_stats"] is not False)
        problem = f"more than one value per channel to take statistics from but {x.label} has shape {show(x.shape)}"
        raise Mismatch("shape", f"{known['layer'].label} wants {problem}", fix=fix)
    return through("F.batch_norm")({"running_mean": None, "running_var": None, **known})


def _batch_norm(takes: str, more: str = "") -> Layer:
    return Layer(
        f"num_features, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True, {more}{PLACED}, *, bias=True",
        _batch_normalised,
        takes=f"batch, num_features, {takes}",
        parameters=lambda num_features, affine, bias: _affine((num_features,), affine, bias),
        buffers=_statistics,
        mixes_precision=True,
        typed="device num_features dtype",
        unchecked="shape",
    )


def _instance_norm(axes: int) -> Layer:
    layer = _batch_norm("")
    return replace(
        layer,
        constructor=layer.constructor.replace("=True, ", "=False, "),
        gives=by_rules(input_shape, floats_kept),
        takes=f"[batch,] num_features, {SIDES[axes]}",
    )


def _as_in_torch(layer: Layer) -> Layer:
    """Unlike its typed twin, torch's layer compares the channels only with weights or statistics."""

    def takes(affine: object, track_running_stats: object = False) -> str:
        text = str(layer.takes)
        return text if affine is True or track_running_stats is True else re.sub(r"num_\w+", "channels", text)

    return replace(layer, takes=takes, typed=None)


def _groups_divide(layer: TensorValue, num_groups: Size, num_channels: Size) -> None:
    require_divides(layer.label, "num_groups", num_groups, num_channels=num_channels)


_RMS_NORM: Final = replace(_over_last_axes("F.rms_norm", "eps=None, elementwise_affine=True"), forward="x", operands="")
_BATCH_NORMS: Final = {axes: _batch_norm("[length]" if axes == 1 else sides) for axes, sides in SIDES.items()}
_RESPONSE: Final = "size, alpha=0.0001, beta=0.75, k=1.0"

OWN: Final = {
    "RMSNorm": replace(_RMS_NORM, operands="x", unchecked="dtype"),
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
    "BatchNorm": _batch_norm("..."),
    **{f"BatchNorm{axes}D": layer for axes, layer in _BATCH_NORMS.items()},
    **{f"InstanceNorm{axes}D": _instance_norm(axes) for axes in SIDES},
}
STOCK: Final = {
    "LayerNorm": _over_last_axes("F.layer_norm", "eps=1e-05, elementwise_affine=True, bias=True"),
    "RMSNorm": _RMS_NORM,
    "GroupNorm": _as_in_torch(OWN["GroupNorm"]),
    "SyncBatchNorm": _as_in_torch(_batch_norm("...", "process_group=None, ")),
    **{f"BatchNorm{axes}d": _as_in_torch(layer) for axes, layer in _BATCH_NORMS.items()},
    **{f"LazyBatchNorm{axes}d": lazy(layer) for axes, layer in _BATCH_NORMS.items()},
    **{f"InstanceNorm{axes}d": _as_in_torch(replace(_instance_norm(axes), operands="")) for axes in SIDES},
    # These have weights by default, as a batch norm has.
    **{
        f"LazyInstanceNorm{axes}d": lazy(replace(_instance_norm(axes), constructor=layer.constructor, operands=""))
        for axes, layer in _BATCH_NORMS.items()
    },
    "LocalResponseNorm": Layer(_RESPONSE, through("F.local_response_norm")),
    "CrossMapLRN2d": Layer(_RESPONSE, by_rules(input_shape, floats_kept), takes="batch, channels, height, width"),
}
