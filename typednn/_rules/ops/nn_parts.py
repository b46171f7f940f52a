"""What the rules of `torch.nn.functional`, `torch.linalg` and the matrix products share."""

from __future__ import annotations

from typednn._rules.broadcasting import same_dtype
from typednn._rules.checks import require_dtype, require_shape, tensors_in
from typednn._rules.op import Op, entries
from typednn._rules.values import FLOATING, DTypeValue, Shape, TensorValue


def functional_and_torch(names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    """Entries for ops that are both `F.name` and `torch.name`."""
    return entries("F", names, *forms) | entries("torch", names, *forms)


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


def require_optional(who: str, x: object, shape: Shape, fix: str = "") -> None:
    """Checks the shape of an argument that may be None."""
    if isinstance(x, TensorValue):
        require_shape(who, x, shape, fix=fix)
