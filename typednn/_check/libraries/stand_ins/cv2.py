"""OpenCV."""

from typing import Any

import numpy as np

from typednn._check.libraries.primitives import host_call, host_data, is_known, many, surely, unknown

IMREAD_GRAYSCALE, IMREAD_COLOR = 0, 1

call_other = host_call


def imread(filename: object, flags: Any = IMREAD_COLOR) -> Any:
    if not surely(flags, int) or not is_known(flags) or flags not in (IMREAD_GRAYSCALE, IMREAD_COLOR):
        return host_data()
    return np.zeros((unknown("int"), unknown("int"), *([3] if flags else [])), np.uint8)


def resize(src: Any, dsize: Any = None, *others: object, **settings: object) -> Any:
    if not surely(src, np.ndarray) or not is_known(src.ndim):
        return host_data()
    is_sized = surely(dsize, (tuple, list)) and not others and "fx" not in settings
    sides = (dsize[1], dsize[0]) if is_sized else (unknown("int"), unknown("int"))
    # It drops the axis of a single channel.
    is_sure = src.ndim == 2 or (is_known(src.shape[2]) and src.shape[2] > 1)
    return np.zeros((*sides, *src.shape[2:]) if is_sure else unknown(), src.dtype)


def cvtColor(src: Any, code: object, *others: object, **settings: object) -> Any:
    return np.zeros((*src.shape[:2], *many(unknown("int"))), src.dtype) if surely(src, np.ndarray) else host_data()
