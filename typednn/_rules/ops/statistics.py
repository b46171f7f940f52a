"""Histograms, differences, distances and membership."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import broadcast, promoted
from typednn._rules.checks import require_axes
from typednn._rules.op import Op, entries, functions_and_methods, input_dtype, scalars_allowed
from typednn._rules.pointwise import as_tensors, broadcast_of, on_floats, require_floats
from typednn._rules.rearranging import size_along
from typednn._rules.shapes import along, axis
from typednn._rules.sizes import ANY_SIZE, Size, as_size
from typednn._rules.values import BOOL, DTypeValue, Shape, TensorValue


def _differences(input: TensorValue, n: Size, dim: int, prepend: object, append: object) -> Shape:
    require_axes("diff", input, 1)
    at = axis(input, dim)
    size = sum(size_along(x, dim) for x in as_tensors([input, prepend, append] if n != 0 else [input]))
    # Torch stops at an empty axis, which a formula cannot say. One step fits any axis that is not empty.
    left = size - n if n == 1 or isinstance(size - n, int) else ANY_SIZE
    return (*input.shape[:at], max(left, 0) if isinstance(left, int) else left, *input.shape[at + 1 :])


def _difference_dtype(input: TensorValue, prepend: object, append: object) -> DTypeValue | None:
    return promoted(input, prepend, append)


def _distance(input: TensorValue, other: TensorValue) -> Shape:
    broadcast(input, other)
    return ()


def _distance_dtype(input: TensorValue, other: TensorValue) -> DTypeValue | None:
    if other.dtype is not None and other.dtype.kind in ("int", "bool"):
        require_floats("dist", input)
    return promoted(input, other)


def _renormed(input: TensorValue, dim: object) -> Shape:
    require_axes("renorm", input, 2)
    return along(input, dim)


_RENORM: Final = Op("input, p, dim, maxnorm", _renormed, on_floats("renorm"))

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **functions_and_methods("histc", Op("input, bins=100, min=0, max=0", lambda bins: (as_size(bins),), input_dtype)),
    **functions_and_methods(
        "diff", Op("input, n=1, dim=-1, prepend=None, append=None", _differences, _difference_dtype)
    ),
    **functions_and_methods("dist", Op("input, other, p=2", _distance, _distance_dtype, scalars_allowed)),
    **functions_and_methods("renorm", _RENORM),
    **entries("Tensor", "renorm_", _RENORM),
    "torch.isin": (Op("elements, test_elements, **others", broadcast_of("elements"), lambda: BOOL, scalars_allowed),),
}
