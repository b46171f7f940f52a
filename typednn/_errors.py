"""The errors raised at run time."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack


class TypedNNError(RuntimeError):
    """Base class of every error that typednn raises about devices, shapes, element types or weights."""


class DeviceError(TypedNNError):
    """A device is absent, or a value is on another device than the one it must be on."""


class ShapeError(TypedNNError):
    """A size is impossible, or a tensor's shape is not the one wanted."""


class DTypeError(TypedNNError):
    """A tensor's element type is not the one wanted."""


class WeightsError(TypedNNError):
    """Weights do not fit a model, or a checkpoint cannot be read or written."""


def warn_at_caller(message: str) -> None:
    """Warns at the innermost line that is neither ours nor torch's."""
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in walk_stack(currentframe()))
    warnings.warn(message, stacklevel=1 + len(list(takewhile(("torch", "typednn").__contains__, packages))))
