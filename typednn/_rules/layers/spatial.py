"""Layers over sequences, images and volumes: convolutions, pools and upsampling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from typednn._rules.checks import require_divides
from typednn._rules.layers.description import PLACED, Layer, Outcome, by_rules, through
from typednn._rules.op import Rule, input_dtype
from typednn._rules.ops.nn_parts import floats_kept
from typednn._rules.shapes import per_axis
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, divide
from typednn._rules.values import Mismatch, TensorValue

SIDES: Final = {1: "length", 2: "height, width", 3: "depth, height, width"}
_WINDOW: Final = "kernel_size, stride=None, padding=0"


def _groups_divide(layer: TensorValue, in_channels: Size, out_channels: Size, groups: Size) -> None:
    require_divides(layer.label, "groups", groups, in_channels=in_channels, out_channels=out_channels)


def _convolution(axes: int, transposed: bool = False) -> Layer:
    def parameters(in_channels: Size, out_channels: Size, kernel_size: object, groups: Size, bias: object) -> object:
        whole, shared = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        weight = (whole, divide(shared, groups), *per_axis(kernel_size, axes))
        return {"weight": weight, "bias": (out_channels,) if bias else None}

    def gives(known: Mapping[str, Any]) -> object:
        # The channels have been compared, and dividing them into groups could only blur a symbolic size.
        channels = (known["in_channels"], known["out_channels"])[:: 1 if transposed else -1]
        weight = replace(known["weight"], shape=(*channels, *known["weight"].shape[2:]))
        result = through(f"F.conv{'_transpose' * transposed}{axes}d", weight=weight, groups=1)(known)
        if (wanted := known.get("output_size")) is None or not isinstance(result, TensorValue):
            return result
        sides = per_axis(wanted[-axes:] if isinstance(wanted, tuple) else ANY_SIZE, axes)
        return replace(result, shape=(*result.shape[:-axes], *sides))

    rest = "output_padding=0, groups=1, bias=True, dilation=1" if transposed else "dilation=1, groups=1, bias=True"
    return Layer(
        f"in_channels, out_channels, kernel_size, stride=1, padding=0, {rest}, padding_mode='zeros', {PLACED}",
        gives,
        forward="input, output_size=None" if transposed else "input",
        takes=f"[batch,] in_channels, {SIDES[axes]}",
        parameters=parameters,
        valid=_groups_divide,
        typed="device in_channels out_channels kernel_size stride padding dilation dtype groups"
        + " output_padding" * transposed,
    )


def _padding_fits(layer: TensorValue, kernel_size: object, padding: object = 0) -> None:
    axes = max(len(setting) if isinstance(setting, tuple) else 1 for setting in (kernel_size, padding))
    for side, pad in zip(per_axis(kernel_size, axes), per_axis(padding, axes), strict=True):
        if isinstance(side, int) and isinstance(pad, int) and pad > side // 2:
            raise Mismatch(
                "shape", f"{layer.label} has padding={pad}, more than half of kernel_size={side}; change one of them"
            )


def _pool(axes: int, constructor: str, outcome: Outcome, typed: str | None = None) -> Layer:
    def gives(known: Mapping[str, Any]) -> object:
        return outcome(known) if isinstance(known.get("return_indices", False), bool) else UNKNOWN

    windowed = "stride" in constructor
    return Layer(
        constructor,
        gives,
        takes=f"[batch,] channels, {SIDES[axes]}",
        valid=_padding_fits if windowed else None,
        typed=typed,
    )


def _max_pool(axes: int) -> Layer:
    constructor = f"{_WINDOW}, dilation=1, return_indices=False, ceil_mode=False"
    typed = "kernel_size stride padding dilation return_indices ceil_mode"
    return _pool(axes, constructor, through(f"F.max_pool{axes}d"), typed)


def _average_pool(axes: int) -> Layer:
    constructor = f"{_WINDOW}, ceil_mode=False, count_include_pad=True" + ", divisor_override=None" * (axes > 1)
    return _pool(axes, constructor, through(f"F.avg_pool{axes}d"), "kernel_size stride padding ceil_mode")


def _adaptive_average_pool(axes: int) -> Layer:
    # No layout, since torch averages to a size of 1 at any rank.
    return Layer("output_size", through(f"F.adaptive_avg_pool{axes}d"), typed="output_size")


def _global_pool(dtype: Rule) -> Layer:
    def shape(input: TensorValue) -> object:
        return input.shape[:-2]

    return replace(_pool(2, "", by_rules(shape, dtype), typed=""), unchecked="shape")


def _whole_scales(scale_factor: object) -> dict[str, object]:
    """A type can record `2` but not `2.0`."""

    def whole(factor: object) -> object:
        return int(factor) if isinstance(factor, float) and factor.is_integer() else factor

    return {"scale_factor": tuple(map(whole, scale_factor)) if isinstance(scale_factor, tuple) else whole(scale_factor)}


STOCK: Final = {
    "Conv1d": _convolution(1),
    "Conv2d": _convolution(2),
    "ConvTranspose2d": _convolution(2, transposed=True),
    "MaxPool2d": _max_pool(2),
    "AvgPool2d": _average_pool(2),
    "AdaptiveAvgPool2d": _adaptive_average_pool(2),
    "Upsample": Layer(
        "size=None, scale_factor=None, mode='nearest', align_corners=None, recompute_scale_factor=None",
        through("F.interpolate"),
        recorded=_whole_scales,
        typed="size scale_factor mode",
    ),
}
OWN: Final = {
    "MinPool2D": _max_pool(2),
    "GlobalAvgPool": _global_pool(floats_kept),
    "GlobalMaxPool": _global_pool(input_dtype),
    "GlobalMinPool": _global_pool(input_dtype),
}
