"""How a value flows through the combinators. `who` is the combinator, as a message calls it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Final, TypeVar

from typednn._rules.checks import one_device
from typednn._rules.shapes import meet
from typednn._rules.values import DTypeValue, Mismatch, TensorValue, has_rank, shared_dtype, show

V = TypeVar("V")

# A layer repeated more often than this keeps only the sizes that one round leaves as they were.
MAX_REPEATS: Final = 64
_TO_ADD: Final = {
    "Residual": "keep the shape, or use GeneralizedResidual",
    "GeneralizedResidual": "make both branches give one shape",
    "AddInto": "make all its layers give one shape",
}


def repeated(run: Callable[[int, V], V], count: object, x: V, join: Callable[[V, V], V]) -> V | None:
    """The value after `count` rounds of `run(round, value)`, or None if nothing is known of it."""
    if not isinstance(count, int) or count > MAX_REPEATS:
        # Whatever the count, the result has what the input and the first rounds have in common.
        common = join(x, run(0, x))
        try:
            return join(common, run(1, common))
        except Mismatch:
            return None
    for position in range(count):
        before, x = x, run(position, x)
        if before == x:
            break
    return x


def require_kind(who: str, label: str, x: object, wanted: int | str) -> None:
    """Raises unless `x` may be what is wanted: "a tensor", "a tuple", or a tuple of so many inputs."""
    if isinstance(x, TensorValue) and wanted != "a tensor":
        got = "a tensor"
    elif isinstance(x, tuple) and wanted == "a tensor":
        got = "a tuple"
    elif isinstance(x, tuple) and isinstance(wanted, int) and has_rank(x) and len(x) != wanted:
        got = f"a tuple of {len(x)}"
    else:
        return
    want = f"a tuple of {wanted} inputs" if isinstance(wanted, int) else wanted
    raise Mismatch(
        "shape", f"{who} wants {want} but {label} is {got}", fix="SplitInto makes a tuple and AddInto sums one"
    )


def summed(who: str, combinator: str, terms: Sequence[TensorValue]) -> TensorValue:
    """The sum of tensors that must have one shape: to broadcast here is nearly always a mistake."""
    first, shape = terms[0], terms[0].shape
    for other in terms[1:]:
        both = [met for met in (meet(shape, other.shape), meet(other.shape, shape)) if met is not None]
        if not both:
            problem = (
                f"adds {other.label}, of shape {show(other.shape)}, to {first.label}, of shape {show(first.shape)}"
            )
            raise Mismatch("shape", f"{who} {problem}", fix=_TO_ADD[combinator])
        shape = both[0]
    dtypes: list[DTypeValue | None] = [term.dtype for term in terms if term.dtype is not None]
    return TensorValue(one_device(terms), reduce(shared_dtype, dtypes) if dtypes else None, shape)
