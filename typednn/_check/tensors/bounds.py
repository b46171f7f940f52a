"""The number below which the values of an integer tensor lie, which fixes how many bins `bincount` gives.

labels = torch.randint(4, (8,))         # Below 4,
torch.bincount(labels, minlength=4)     # so this has 4 items. Without the bound it has 4 or more.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from typednn._check.values.objects import Keywords, Seq, Tensor
from typednn._rules.structs import replace
from typednn._rules.values import has_rank

_KEEPING: Final = frozenset({"to", "cuda", "cpu", "long", "flatten", "view", "reshape", "clone", "detach"})
WATCHED: Final = _KEEPING | {"tensor", "randint", "argmax", "argmin", "bincount"}


def follow(op: str, arguments: Sequence[object], keywords: Keywords, result: Tensor) -> None:
    """`op` is the last part of the name of the operation that has given the result."""
    first, second = (*arguments, None, None)[:2]
    if op == "tensor" and type(first) is Seq and first.items:
        if len(numbers := [item for item in first.items if type(item) is int]) == len(first.items):
            result.below = max(numbers) + 1
    elif op == "randint":
        high = keywords.get("high", first if second is None or isinstance(second, tuple | Seq) else second)
        result.below = high if type(high) is int else None
    elif type(first) is not Tensor:
        return
    elif op in _KEEPING:
        result.below = first.below
    elif op == "bincount":
        least = keywords.get("minlength", (*arguments, None, None)[2])
        if type(least) is int and first.below is not None and first.below <= least:
            result.value = replace(result.value, shape=(least,))
    elif op in ("argmax", "argmin") and type(dim := keywords.get("dim", second)) is int:
        shape = first.value.shape
        if has_rank(shape) and -len(shape) <= dim < len(shape) and type(size := shape[dim]) is int:
            result.below = size
