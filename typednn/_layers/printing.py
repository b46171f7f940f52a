"""How layers print."""

from collections.abc import Callable


def with_device(describe_twin: Callable[[], str], device: str) -> str:
    """The twin's account of a layer's arguments, followed by the device."""
    return f"{describe_twin()}, device={device}"
