"""PIL's images, as far as they decide the tensors that are made from them."""

from typing import Any

import numpy as np

from typednn._check.libraries.primitives import is_known, unknown

MODULES = ("PIL.Image",)

_CHANNELS = {"L": 1, "RGB": 3, "YCbCr": 3, "HSV": 3, "RGBA": 4}


class Image:
    """If the number of its channels is known, each has 8 bits."""

    def __init__(self, channels: Any, height: Any, width: Any) -> None:
        self._channels, self.height, self.width = channels, height, width

    def __getattr__(self, name: str) -> Any:
        return unknown()

    @property
    def size(self) -> Any:
        return self.width, self.height

    def convert(self, mode: Any = None, *others: object, **settings: object) -> Any:
        return Image(_channels_of(mode), self.height, self.width)

    def __array__(self) -> Any:
        if not is_known(self._channels):
            return np.asarray(unknown())
        return np.zeros((self.height, self.width, *([self._channels] if self._channels > 1 else [])), np.uint8)

    def copy(self) -> Any:
        return Image(self._channels, self.height, self.width)

    def resize(self, size: Any, *others: object, **settings: object) -> Any:
        return Image(self._channels, size[1], size[0])

    def crop(self, *others: object, **settings: object) -> Any:
        return Image(self._channels, unknown("int"), unknown("int"))

    rotate = transpose = crop

    def thumbnail(self, *others: object, **settings: object) -> None:
        self.height, self.width = unknown("int"), unknown("int")

    def putalpha(self, alpha: object) -> None:
        self._channels = unknown("int")

    def split(self) -> Any:
        band = Image(1, self.height, self.width)
        return (band,) * self._channels if is_known(self._channels) else unknown()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def _channels_of(mode: Any) -> Any:
    return _CHANNELS.get(mode, unknown("int")) if is_known(mode) else unknown("int")


def open(*source: object, **settings: object) -> Image:
    return Image(unknown("int"), unknown("int"), unknown("int"))


fromarray = open


def new(mode: Any, size: Any, color: object = 0) -> Image:
    return Image(_channels_of(mode), size[1], size[0])
