"""Checks on constructor arguments, so that an impossible layer is refused where it is written."""

import operator
from collections.abc import Iterable
from typing import Any

import torch

from typednn._errors import ShapeError
from typednn._moves.placement import placed


def target_device(device: str | torch.device | None) -> str | torch.device:
    """Where a new layer's tensors go: the device given, which must be present, or torch's default."""
    return torch.get_default_device() if device is None else placed(device)


def require_sizes(layer: object, minimum: int = 0, **sizes: object) -> None:
    """Refuses any of the named arguments that is not an integer of at least `minimum`."""
    for name, size in sizes.items():
        if not _is_size(size, minimum):
            raise refusal(layer, f"{name} must be an integer of at least {minimum}, got {size!r}")


def require_pair(layer: object, minimum: int, name: str, size: object) -> tuple[int, int]:
    """The height and width in an argument that gives both, or one integer for the two."""
    sides: list[Any] = per_axis(size)
    if len(sides) not in (1, 2) or not all(_is_size(side, minimum) for side in sides):
        raise refusal(layer, f"{name} must be an integer of at least {minimum} or a pair of them, got {size!r}")
    return sides[0], sides[-1]


def require_single(layer: object, minimum: int, name: str, size: object) -> tuple[int]:
    """The length in an argument that gives it bare or as a tuple of one."""
    sides: list[Any] = per_axis(size)
    if len(sides) != 1 or not _is_size(sides[0], minimum):
        raise refusal(layer, f"{name} must be an integer of at least {minimum}, got {size!r}")
    return (sides[0],)


def require_shape(layer: object, name: str, shape: object) -> None:
    """Refuses an argument that is neither a size nor one or more sizes."""
    sizes = per_axis(shape)
    if not sizes or not all(_is_size(size, 0) for size in sizes):
        raise refusal(layer, f"{name} must be one or more integers of at least 0, got {shape!r}")


def require_divides(layer: object, parts_name: str, parts: int, **wholes: int) -> None:
    """Refuses any of the named arguments that does not split evenly into `parts`."""
    for name, whole in wholes.items():
        if whole % parts:
            raise refusal(layer, f"{parts_name}={parts} does not divide {name}={whole}")


def refusal(layer: object, reason: str) -> ShapeError:
    return ShapeError(f"{type(layer).__name__}: {reason}")


def per_axis(size: object) -> list[Any]:
    # A tensor or array with no axes claims to be iterable, but is one number.
    return list(size) if isinstance(size, Iterable) and getattr(size, "ndim", None) != 0 else [size]


def _is_size(size: Any, minimum: int) -> bool:
    try:
        return operator.index(size) >= minimum
    except TypeError:
        return False
