"""Named values on their way into a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch

from typednn._weights.stored import StoredTensor

# What each module noted about its own format in `state_dict`, by the module's name.
Versions: TypeAlias = Mapping[str, Mapping[str, Any]]


class Entry(NamedTuple):
    """`shape` and `dtype` are set if they are known without reading the value."""

    name: str
    read: Callable[[], object]
    shape: Sequence[int] | None = None
    dtype: torch.dtype | None = None
    # Whether it can be read again when its turn comes, so that it need not be held meanwhile.
    streams: bool = False
    # Whether it is passed over in silence if the model has no such name.
    optional: bool = False

    @staticmethod
    def of(name: str, tensor: StoredTensor) -> "Entry":
        return Entry(name, tensor, tensor.shape, tensor.dtype, streams=True)

    @staticmethod
    def holding(name: str, value: object) -> "Entry":
        return Entry(name, lambda: value)


@dataclass(frozen=True)
class WeightSet:
    """One `state_dict` in a checkpoint. Without `versions`, it is taken to be in the model's present format."""

    entries: list[Entry]
    versions: Versions | None = None
