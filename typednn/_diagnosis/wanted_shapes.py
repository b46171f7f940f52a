"""The shapes that each layer takes. A rule returns what is wanted, or None if the shape fits.

Layers that check the shape in their own `forward` need no rule.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int, ...]
Rule: TypeAlias = Callable[[Any, Shape], str | None]

_SIDES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def _ending_in(sizes: Sequence[int], shape: Shape) -> str | None:
    if shape[-len(sizes) :] == tuple(sizes):
        return None
    return f"input of shape (..., {', '.join(map(str, sizes))})"


def _channels_second(channels: int, shape: Shape) -> str | None:
    return None if shape[1:2] == (channels,) else f"input of shape (batch, {channels}, ...)"


def _image(channels: int | None, axes: int, shape: Shape) -> str | None:
    if len(shape) in (axes + 1, axes + 2) and channels in (None, shape[-axes - 1]):
        return None
    return f"input of shape ([batch,] {'channels' if channels is None else channels}, {_SIDES[axes]})"


def _at_least(smallest: Sequence[int], shape: Shape) -> str | None:
    smallest = [max(side, 1) for side in smallest]
    if all(side >= least for side, least in zip(shape[-len(smallest) :], smallest, strict=True)):
        return None
    return f"a {_SIDES[len(smallest)].replace(',', ' and')} of at least {' x '.join(map(str, smallest))}"


def _pair(size: Any) -> tuple[int, int]:
    return (size[0], size[-1]) if isinstance(size, Sequence) else (size, size)


def _convolution(layer: Any, shape: Shape) -> str | None:
    borders = layer._reversed_padding_repeated_twice[::-1]
    smallest = []
    for axis, (kernel, dilation) in enumerate(zip(layer.kernel_size, layer.dilation, strict=True)):
        border = borders[2 * axis : 2 * axis + 2]
        # These modes take the padding from the input, so it must be that large.
        to_pad_from = {"reflect": max(border) + 1, "circular": max(border)}.get(layer.padding_mode, 0)
        smallest.append(max(dilation * (kernel - 1) + 1 - sum(border), to_pad_from))
    return _image(layer.in_channels, len(smallest), shape) or _at_least(smallest, shape)


def _transposed_convolution(layer: Any, shape: Shape) -> str | None:
    axes = zip(layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.output_padding, strict=True)
    smallest = [
        1 + math.ceil((2 * padding - dilation * (kernel - 1) - extra) / stride)
        for kernel, stride, padding, dilation, extra in axes
    ]
    return _image(layer.in_channels, len(smallest), shape) or _at_least(smallest, shape)


def _pool(layer: Any, shape: Shape) -> str | None:
    settings = (layer.kernel_size, layer.stride, layer.padding, getattr(layer, "dilation", 1))
    smallest = [
        dilation * (kernel - 1) + 1 - 2 * padding - (stride - 1 if layer.ceil_mode else 0)
        for kernel, stride, padding, dilation in zip(*map(_pair, settings), strict=True)
    ]
    return _image(None, 2, shape) or _at_least(smallest, shape)


def _whole_image(layer: Any, shape: Shape) -> str | None:
    return _image(None, 2, shape) or _at_least((1, 1), shape)


def _batch_norm(layer: Any, shape: Shape) -> str | None:
    if wanted := _channels_second(layer.num_features, shape):
        return wanted
    if (layer.training or layer.running_mean is None) and shape[0] * math.prod(shape[2:]) == 1:
        fix = "use a larger batch, or call eval()" if layer.track_running_stats else "use a larger batch"
        return f"more than one value per channel to take statistics from ({fix})"
    return None


def _group_norm(layer: Any, shape: Shape) -> str | None:
    if wanted := _channels_second(layer.num_channels, shape):
        return wanted
    return "more than one value per group" if math.prod(shape) == layer.num_groups else None


def _prelu(layer: Any, shape: Shape) -> str | None:
    return None if layer.num_parameters == 1 else _channels_second(layer.num_parameters, shape)


def _having_axes(shape: Shape, *axes: int | None) -> str | None:
    rank = max((axis + 1 if axis >= 0 else -axis for axis in axes if axis is not None), default=0)
    # torch lets a scalar stand for a vector here.
    return None if max(len(shape), 1) >= rank else f"input with at least {rank} axes"


def _flatten(layer: Any, shape: Shape) -> str | None:
    if wanted := _having_axes(shape, layer.start_dim, layer.end_dim):
        return wanted
    if shape and layer.start_dim % len(shape) > layer.end_dim % len(shape):
        return f"input in which axis {layer.start_dim} does not come after axis {layer.end_dim}"
    return None


def _reshape(layer: Any, shape: Shape) -> str | None:
    fixed, count = abs(math.prod(layer.shape)), math.prod(shape)
    if -1 in layer.shape:
        return None if count % fixed == 0 else f"a multiple of {fixed} elements for the shape {layer.shape}"
    return None if count == fixed else f"{fixed} elements for the shape {layer.shape}"


def _upsample(layer: Any, shape: Shape) -> str | None:
    axes = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(layer.mode)
    for setting in (layer.size, layer.scale_factor):
        if isinstance(setting, Sequence):
            axes = len(setting)
    if len(shape) - 2 not in ([axes] if axes else _SIDES):
        return f"input of shape (batch, channels, {_SIDES[axes] if axes else '1 to 3 more axes'})"
    return _at_least([1] * (len(shape) - 2), shape)


def _recurrent(layer: Any, shape: Shape) -> str | None:
    if len(shape) not in (2, 3) or shape[-1] != layer.input_size:
        return f"input of shape ({'[batch,] length,' if layer.batch_first else 'length, [batch,]'} {layer.input_size})"
    return "a length of at least 1" if shape[-2 if layer.batch_first else 0] == 0 else None


RULES: dict[str, Rule] = {
    "Linear": lambda layer, shape: _ending_in([layer.in_features], shape),
    "_ConvNd": _convolution,
    "_ConvTransposeNd": _transposed_convolution,
    "LayerNorm": lambda layer, shape: _ending_in(layer.normalized_shape, shape),
    "RMSNorm": lambda layer, shape: _ending_in(layer.normalized_shape, shape),
    "GroupNorm": _group_norm,
    "_BatchNorm": _batch_norm,
    "PReLU": _prelu,
    "Softmax": lambda layer, shape: _having_axes(shape, layer.dim),
    "LogSoftmax": lambda layer, shape: _having_axes(shape, layer.dim),
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Upsample": _upsample,
    "MaxPool2d": _pool,
    "MinPool2D": _pool,
    "AvgPool2d": _pool,
    "AdaptiveAvgPool2d": _whole_image,
    "GlobalAvgPool": _whole_image,
    "GlobalMaxPool": _whole_image,
    "GlobalMinPool": _whole_image,
    "RNNBase": _recurrent,
}
