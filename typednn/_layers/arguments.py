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


def require_sides(layer: object, axes: int, minimum: int, name: str, size: object) -> tuple[int, ...]:
    """The size along each axis, from an argument that gives them all or one for all."""
    sides = per_axis(size)
    if len(sides) not in (1, axes) or not all(_is_size(side, minimum) for side in sides):
        several = {1: "", 2: " or a pair of them"}.get(axes, f" or {axes} of them")
        raise refusal(layer, f"{name} must be an integer of at least {minimum}{several}, got {size!r}")
    return tuple(sides) * (axes // len(sides))


def require_shape(layer: object, name: str, shape: object) -> None:
    """Refuses an argument that is neither a size nor one or more sizes."""
    sizes = per_axis(shape)
    if not sizes or not all(_is_size(size, 0) for size in sizes):
        raise refusal(layer, f"{name} must be one or more integers of at least 0, got {shape!r}")


def require_valid(layer: object, **sizes: Any) -> None:
    """Refuses sizes that do not go together, as the description of the layer has it."""
    from typednn._diagnosis.known_layers import description_of
    from typednn._rules.layers import Built
    from typednn._rules.values import Mismatch

    description = description_of(type(layer))
    assert description is not None
    plain = {name: size if isinstance(size, tuple) else operator.index(size) for name, size in sizes.items()}
    try:
        Built(description, plain, title=type(layer).__name__).check()
    except Mismatch as mismatch:
        raise ShapeError(str(mismatch)) from None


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
