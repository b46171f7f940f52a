"""Layers over sequences, images and volumes: convolutions, pools, padding and resampling."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from typednn._rules.checks import require_divides
from typednn._rules.layers.description import PLACED, Layer, Outcome, by_rules, lazy, through
from typednn._rules.op import Rule, input_dtype
from typednn._rules.ops.nn_parts import floats_kept
from typednn._rules.resizing import with_indices
from typednn._rules.shapes import per_axis
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, Size, as_size, divide
from typednn._rules.structs import replace
from typednn._rules.values import Each, Mismatch, TensorValue

SIDES: Final = {1: "length", 2: "height, width", 3: "depth, height, width"}
_WINDOW: Final = "kernel_size, stride=None, padding=0"
_BLOCKS: Final = "kernel_size, dilation=1, padding=0, stride=1"


def _groups_divide(layer: TensorValue, in_channels: Size, out_channels: Size, groups: Size) -> None:
    require_divides(layer.label, "groups", groups, in_channels=in_channels, out_channels=out_channels)


def _stored_per_axis(axes: int) -> Rule:
    def stored(**settings: object) -> object:
        settings["stride"] = settings.get("stride") or settings["kernel_size"]
        names = ("kernel_size", "stride", "padding", "dilation", "output_padding", "output_size")
        numbers = {name: setting for name in names if isinstance(setting := settings.get(name), int | Formula | tuple)}
        return dict.fromkeys(names, UNKNOWN) | {name: per_axis(setting, axes) for name, setting in numbers.items()}

    return stored


def _convolution(axes: int, transposed: bool = False) -> Layer:
    def parameters(in_channels: Size, out_channels: Size, kernel_size: object, groups: Size, bias: object) -> object:
        whole, shared = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        weight = (whole, divide(shared, groups), *per_axis(kernel_size, axes))
        return {"weight": weight, "bias": (out_channels,) if bias else None}

    def gives(known: Mapping[str, Any]) -> object:
        # The channels have been compared, and dividing them into groups could only blur a symbolic size.
        channels = (known["in_channels"], known["out_channels"])[:: 1 if transposed else -1]
        weight = replace(known["weight"], shape=(*map(as_size, channels), *known["weight"].shape[2:]))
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
        stored=_stored_per_axis(axes),
        typed="device in_channels out_channels kernel_size stride padding dilation dtype groups"
        + " output_padding" * transposed,
    )


def _padding_fits(layer: TensorValue, kernel_size: object, padding: object = 0) -> None:
    axes = max(len(setting) if isinstance(setting, tuple) else 1 for setting in (kernel_size, padding))
    for side, pad in zip(per_axis(kernel_size, axes), per_axis(padding, axes), strict=True):
        if isinstance(side, int) and isinstance(pad, int) and pad > side // 2:
            raise Mismatch(
                "shape",
                f"{layer.label} has padding={pad}, more than half of kernel_size={side}",
                fix="change one of them",
            )


def _pool(axes: int, constructor: str, outcome: Outcome, typed: str | None = None) -> Layer:
    def gives(known: Mapping[str, Any]) -> object:
        return outcome(known) if isinstance(known.get("return_indices", False), bool) else UNKNOWN

    def stored(kernel_size: object, stride: object) -> object:
        return {"stride": kernel_size if stride is None else stride}

    windowed = "stride" in constructor
    return Layer(
        constructor,
        gives,
        takes=f"[batch,] channels, {SIDES[axes]}",
        valid=_padding_fits if windowed else None,
        stored=stored if windowed else None,
        typed=typed,
    )


def _fractional_pool(axes: int) -> Layer:
    def shape(input: TensorValue, output_size: object, return_indices: bool) -> object:
        sizes = (*input.shape[:-axes], *per_axis(output_size, axes))
        return Each((sizes, sizes)) if return_indices else sizes

    constructor = "kernel_size, output_size=None, output_ratio=None, return_indices=False, _random_samples=None"
    return replace(_pool(axes, constructor, by_rules(shape, with_indices)), stored=_stored_per_axis(axes))


def _pad(axes: int, constructor: str = "padding", takes: str = "") -> Layer:
    def amounts(padding: object) -> object:
        return (padding,) * 2 * axes if isinstance(padding, int | Formula) or padding == ANY_SIZE else padding

    return Layer(
        constructor,
        lambda known: through("F.pad", pad=amounts(known["padding"]))(known),
        takes=takes,
        stored=lambda padding: {"padding": amounts(padding)},
    )


def _over(axes: int) -> dict[str, Layer]:
    """The layers that torch has for each number of axes, by their names without it."""
    takes, divisor = f"[batch,] channels, {SIDES[axes]}", ", divisor_override=None" * (axes > 1)
    convolutions = {"Conv": _convolution(axes), "ConvTranspose": _convolution(axes, transposed=True)}
    return {
        **convolutions,
        **{f"Lazy{name}": lazy(layer) for name, layer in convolutions.items()},
        "MaxPool": _pool(
            axes,
            f"{_WINDOW}, dilation=1, return_indices=False, ceil_mode=False",
            through(f"F.max_pool{axes}d"),
            "kernel_size stride padding dilation return_indices ceil_mode",
        ),
        "AvgPool": _pool(
            axes,
            f"{_WINDOW}, ceil_mode=False, count_include_pad=True{divisor}",
            through(f"F.avg_pool{axes}d"),
            "kernel_size stride padding ceil_mode",
        ),
        "LPPool": Layer("norm_type, kernel_size, stride=None, ceil_mode=False", through(f"F.lp_pool{axes}d")),
        "MaxUnpool": Layer(
            _WINDOW, through(f"F.max_unpool{axes}d"), "input, indices, output_size=None", stored=_stored_per_axis(axes)
        ),
        # It has no layout, since torch averages to a size of 1 at any rank.
        "AdaptiveAvgPool": Layer("output_size", through(f"F.adaptive_avg_pool{axes}d"), typed="output_size"),
        "AdaptiveMaxPool": _pool(axes, "output_size, return_indices=False", through(f"F.adaptive_max_pool{axes}d")),
        "ZeroPad": _pad(axes),
        "ConstantPad": _pad(axes, "padding, value"),
        **{f"{mode}Pad": _pad(axes, takes=takes) for mode in ("Reflection", "Replication", "Circular")},
    }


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
    **{f"{name}{axes}d": layer for axes in SIDES for name, layer in _over(axes).items()},
    **{f"FractionalMaxPool{axes}d": _fractional_pool(axes) for axes in (2, 3)},
    "AvgPool1d": replace(_over(1)["AvgPool"], stored=_stored_per_axis(1)),
    "PixelShuffle": Layer("upscale_factor", through("F.pixel_shuffle"), typed="upscale_factor"),
    "PixelUnshuffle": Layer("downscale_factor", through("F.pixel_unshuffle"), typed="downscale_factor"),
    "ChannelShuffle": Layer("groups", through("F.channel_shuffle")),
    "Unfold": Layer(_BLOCKS, through("F.unfold")),
    "Fold": Layer(f"output_size, {_BLOCKS}", through("F.fold")),
    "UpsamplingNearest2d": Layer("size=None, scale_factor=None", through("F.interpolate"), recorded=_whole_scales),
    "UpsamplingBilinear2d": Layer(
        "size=None, scale_factor=None", through("F.interpolate", mode="bilinear"), recorded=_whole_scales
    ),
    "Upsample": Layer(
        "size=None, scale_factor=None, mode='nearest', align_corners=None, recompute_scale_factor=None",
        through("F.interpolate"),
        recorded=_whole_scales,
        typed="size scale_factor mode",
    ),
}
OWN: Final = {
    "MinPool2D": STOCK["MaxPool2d"],
    "GlobalAvgPool": _global_pool(floats_kept),
    "GlobalMaxPool": _global_pool(input_dtype),
    "GlobalMinPool": _global_pool(input_dtype),
}
