"""The axes that a layer takes, written as its documentation would: `[batch,] in_channels, height, width`."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import cache
from typing import Final, NamedTuple

from typednn._rules.checks import require_shape
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Unknown, as_size
from typednn._rules.values import ANY_RUN, Mismatch, Run, Shape, TensorValue, has_rank, show

_WORD: Final = r"\w+|\.\.\."
# Given several sizes for any other setting, torch refuses to build the layer.
_SHAPE_SETTINGS: Final = ("normalized_shape",)


class Unwanted(Mismatch):
    """A mismatch that can also be told without source code, as what is wanted and what came."""

    def __init__(self, mismatch: Mismatch, wants: str, got: str) -> None:
        self.wants, self.got = wants, got
        vars(self).update(vars(mismatch))


@cache
def _forms(text: str) -> list[list[str]]:
    """Its words without those in brackets, and then with them."""
    return [re.findall(_WORD, form) for form in dict.fromkeys([re.sub(r"\[.*?\]", "", text), text])]


class Layout(NamedTuple):
    """A word that names a setting stands for its size or sizes, and any other for one axis of any size.

    An axis in brackets may be left out, and `...` is any number of axes.
    """

    text: str
    settings: Mapping[str, object]

    @property
    def shapes(self) -> list[Shape]:
        """The shapes that fit, the shorter first."""
        return list(map(self._shape, _forms(self.text)))

    @property
    def outline(self) -> Shape:
        """One shape that holds for all."""
        short, *longer = self.shapes
        return short if not longer else (*short, ANY_RUN) if self.text.endswith("]") else (ANY_RUN, *short)

    @property
    def setting(self) -> str | None:
        return next((word for word in _forms(self.text)[-1] if word in self.settings), None)

    @property
    def axis(self) -> int:
        """Where the setting's size stands: counted from the end, if the axes before it vary."""
        words = _forms(self.text)[-1]
        at = words.index(self.setting) if self.setting else 0
        return at - len(words) if self.text[0] in ".[" else at

    @property
    def ranks(self) -> tuple[int, int]:
        """The fewest and the most axes."""
        shapes = self.shapes
        return (len(shapes[0]), len(shapes[-1])) if has_rank(shapes[0]) else (len(shapes[0]) - 1, sys.maxsize)

    def require(self, who: str, x: TensorValue, name: str = "input") -> Shape:
        """All that is known of the shape of `x`, given that it fits."""
        shapes = self.shapes if has_rank(x.shape) else [self.outline]
        usual = shapes[-1:] if "[batch" in self.text else shapes
        shapes = [shape for shape in shapes if len(shape) == len(x.shape)] or usual
        try:
            return require_shape(who, x, *shapes)
        except Mismatch as mismatch:
            cause = "layer before it" if x.title else f"shape of {x.source}"
            mismatch.fix = (
                f"change {self.setting} or the {cause}" if self.setting else f"give it the axes ({self.text})"
            )
            words = re.sub(r"\w+", lambda word: ", ".join(map(str, self._sizes(word[0], word[0]))), self.text)
            raise Unwanted(mismatch, f"{name} of shape ({words})", show(x.shape)) from None

    def _shape(self, words: list[str]) -> Shape:
        shape: list[Size | Run] = []
        for word in words:
            for size in self._sizes(word, ANY_RUN if word == "..." else ANY_SIZE):
                if type(size) is not Run:
                    shape.append(as_size(size))
                elif words[0] == "...":
                    shape = [ANY_RUN]  # A later run takes in the first, and all between them.
                else:
                    shape.append(ANY_RUN)
        return tuple(shape)

    def _sizes(self, word: str, otherwise: object) -> tuple[object, ...]:
        size = self.settings.get(word, UNKNOWN)
        if isinstance(size, tuple) and word in _SHAPE_SETTINGS:
            return size
        return (otherwise if isinstance(size, Unknown | tuple) else size,)
