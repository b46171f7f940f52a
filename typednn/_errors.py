"""The errors raised at run time."""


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
