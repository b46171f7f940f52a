"""What the rules of `torch.nn.functional` and `torch.linalg` share."""

from __future__ import annotations

from typednn.mypy._rules.broadcasting import same_dtype
from typednn.mypy._rules.checks import require_dtype, require_shape, tensors_in
from typednn.mypy._rules.op import Op, entries
from typednn.mypy._rules.shapes import with_ends
from typednn.mypy._rules.sizes import ANY_SIZE, Formula, Size
from typednn.mypy._rules.values import (
    ANY_RUN,
    FLOATING,
    INT64,
    DTypeValue,
    Each,
    Mismatch,
    Shape,
    TensorValue,
    has_rank,
    show,
)


def functional_and_torch(names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    """Entries for ops that are both `F.name` and `torch.name`."""
    return entries("F", names, *forms) | entries("torch", names, *forms)


def size_of(value: object) -> Size:
    return value if isinstance(value, int | Formula) else ANY_SIZE


def shape_kept(input: TensorValue) -> Shape:
    return input.shape


def dtype_kept(input: TensorValue) -> DTypeValue | None:
    return input.dtype


def floats_kept(input: TensorValue) -> DTypeValue | None:
    require_dtype("this function", input, FLOATING)
    return input.dtype


def all_alike(**arguments: object) -> DTypeValue | None:
    """The element type that all the tensors must share."""
    return same_dtype(*tensors_in(arguments.values()))


def floats_alike(**arguments: object) -> DTypeValue | None:
    for x in tensors_in(arguments.values()):
        require_dtype("this function", x, FLOATING)
    return all_alike(**arguments)


def with_indices(input: TensorValue, return_indices: bool) -> DTypeValue | Each | None:
    return Each((input.dtype, INT64)) if return_indices else input.dtype


def spelt(who: str, x: TensorValue, leading: int = 0, trailing: int = 0) -> Shape:
    """The shape of a tensor that must have at least so many axes, with those axes spelt out."""
    shape = with_ends(x.shape, leading, trailing)
    if shape is None:
        raise Mismatch(
            "shape",
            f"{who} wants {leading + trailing} or more axes but {x.label} has shape {show(x.shape)}; "
            "add the missing ones with unsqueeze",
        )
    return shape


def planes(who: str, x: TensorValue, channels: Size, axes: int, fix: str = "") -> Shape:
    """The shape of an input that is `(channels, *spatial)`, with or without a batch axis."""
    one = (channels, *[ANY_SIZE] * axes)
    fix = fix or f"give it a channel axis and {axes} after that, and at most a batch axis before"
    if not has_rank(x.shape):
        return require_shape(who, x, (ANY_RUN, *one), fix=fix)
    return require_shape(who, x, one if x.rank == len(one) else (ANY_SIZE, *one), fix=fix)


def require_optional(who: str, x: object, shape: Shape, fix: str = "") -> None:
    """Checks the shape of an argument that may be None."""
    if isinstance(x, TensorValue):
        require_shape(who, x, shape, fix=fix)
