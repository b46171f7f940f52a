"""What goes wrong between two parties, and how an error crosses."""

from typing import Final

from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError, WeightsError

_MAX_ERROR_LENGTH: Final = 4000


class PeerError(TypedNNError):
    """A request was refused, or failed on the peer. The connection is still usable."""

    __module__ = "typednn.split"


class PeerLostError(TypedNNError):
    """The peer never arrived, died or stopped answering. The connection is closed."""

    __module__ = "typednn.split"


_KEPT: Final = {kind.__name__: kind for kind in (DeviceError, DTypeError, ShapeError, WeightsError, PeerError)}


def described(error: Exception) -> dict[str, str]:
    return {"error": type(error).__name__, "message": str(error)[:_MAX_ERROR_LENGTH]}


def from_description(kind: str, message: str, where: str) -> TypedNNError:
    """The library's own errors keep their class. Any other is a `PeerError` that names it."""
    return _KEPT[kind](f"{where}: {message}") if kind in _KEPT else PeerError(f"{where}: {kind}: {message}")
