"""OpenCV."""

from typing import Any

import numpy as np

from typednn._check.libraries.primitives import host_call, host_data, is_known, surely, unknown

IMREAD_GRAYSCALE, IMREAD_COLOR = 0, 1
COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
COLOR_BGRA2RGB = COLOR_RGBA2BGR = 3
COLOR_BGR2RGB = COLOR_RGB2BGR = 4
COLOR_BGR2GRAY, COLOR_RGB2GRAY = 6, 7
COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
COLOR_BGR2HSV, COLOR_RGB2HSV, COLOR_HSV2BGR, COLOR_HSV2RGB = 40, 41, 54, 55
# The axis of channels that each of those conversions gives.
_CHANNELS = {0: (4,), 6: (), 7: (), **dict.fromkeys((1, 3, 4, 8, 40, 41, 54, 55), (3,))}

call_other = host_call


def imread(filename: object, flags: Any = IMREAD_COLOR) -> Any:
    if not surely(flags, int) or not is_known(flags) or flags not in (IMREAD_GRAYSCALE, IMREAD_COLOR):
        return host_data()
    return np.zeros((unknown("int"), unknown("int"), *([3] if flags else [])), np.uint8)


def imdecode(buf: object, flags: Any) -> Any:
    return imread(buf, flags)


def _with_sides(src: Any, height: Any, width: Any) -> Any:
    if not surely(src, np.ndarray) or not is_known(src.ndim):
        return host_data()
    # It drops the axis of a single channel.
    is_sure = src.ndim == 2 or (is_known(src.shape[2]) and src.shape[2] > 1)
    return np.zeros((height, width, *src.shape[2:]) if is_sure else unknown(), src.dtype)


def resize(src: Any, dsize: Any = None, *others: object, **settings: object) -> Any:
    if surely(dsize, (tuple, list)) and not others and "fx" not in settings:
        return _with_sides(src, dsize[1], dsize[0])
    return _with_sides(src, unknown("int"), unknown("int"))


def warpAffine(src: Any, M: object, dsize: Any, *others: object, **settings: object) -> Any:
    return resize(src, dsize)


warpPerspective = warpAffine


def copyMakeBorder(src: Any, *others: object, **settings: object) -> Any:
    return resize(src)


def flip(src: Any, *others: object, **settings: object) -> Any:
    return _with_sides(src, src.shape[0], src.shape[1])


GaussianBlur = medianBlur = blur = flip


def cvtColor(src: Any, code: Any, *others: object, **settings: object) -> Any:
    if not surely(src, np.ndarray):
        return host_data()
    if surely(code, int) and is_known(code) and code in _CHANNELS and not others and "dstCn" not in settings:
        return np.zeros((src.shape[0], src.shape[1], *_CHANNELS[code]), src.dtype)
    return np.zeros(unknown(), src.dtype)
