"""Which weights each living copy descends from. Nothing here keeps a module or a weight alive."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.nn.parameter import Parameter, is_lazy

from typednn._moves.memory import storage_of
from typednn._torch_private import write_count

# A module, or a trainable tensor that is registered in none.
Holder: TypeAlias = torch.nn.Module | torch.Tensor
# Tensors are known by a weak reference to their storage: torch refuses to swap a tensor that has a weak
# reference itself, and an id alone may be reused.
Storage: TypeAlias = weakref.ref[torch.UntypedStorage]


class Stamp(NamedTuple):
    """Differs once a gradient has been replaced or written to."""

    identity: object
    writes: int


@dataclass(slots=True)
class Origin:
    """The weight `name` of `source`, and its gradient when it was copied."""

    key: int
    name: str
    source: weakref.ref[Holder]
    storage: Storage | None
    gradient: Stamp | None

    def is_(self, weight: torch.Tensor) -> bool:
        """The source may be gone, or may have given the weight other memory since. Either one identifies it."""
        return weight_of(self.source(), self.name) is weight or (
            self.storage is not None and self.storage == _storage(weight)
        )

    def may_live(self) -> bool:
        return self.source() is not None or (self.storage is not None and self.storage() is not None)


@dataclass(slots=True)
class Twin:
    """The weight that has the origin's name in a copied holder."""

    holder: weakref.ref[Holder]
    origin: Origin

    def weight(self) -> torch.Tensor | None:
        return weight_of(self.holder(), self.origin.name)


@dataclass(eq=False)
class Copy:
    """What one call copied. It lasts as long as any part of the copy."""

    name: str
    twins: list[Twin] = field(default_factory=list)
    # The ids of its weights that an optimizer of their own has stepped.
    claimed: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Part:
    copy: Copy
    twins: list[Twin]


# By the id of each copied holder, oldest first.
_parts: dict[int, _Part] = {}


def note_copy(name: str, holders: Iterable[Holder], copies: Mapping[int, Any]) -> Copy:
    """Records where the weights of these holders went. `copies` has each holder's copy by its id."""
    copy = Copy(name)
    for source in holders:
        weights = {"": source} if isinstance(source, torch.Tensor) else source._parameters
        if not weights:
            continue
        source_ref = weakref.ref(source)
        origins = [
            Origin(id(weight), key, source_ref, _storage(weight), stamp(weight.grad))
            for key, weight in weights.items()
            if weight is not None
        ]
        if earlier := _parts.get(id(source)):
            origins += [twin.origin for twin in earlier.twins if twin.origin.may_live()]
        if origins:
            holder = _forgotten_with(copies[id(source)])
            twins = [Twin(holder, origin) for origin in origins]
            _parts[id(holder())] = _Part(copy, twins)
            copy.twins += twins
    return copy


def _forgotten_with(holder: Holder) -> weakref.ref[Holder]:
    key, forget = id(holder), _parts.pop
    return weakref.ref(holder, lambda _: forget(key, None))


def weight_of(holder: Holder | None, name: str) -> torch.Tensor | None:
    if holder is None or isinstance(holder, torch.Tensor):
        return holder
    return holder._parameters[name] if name in holder._parameters else None  # noqa: SIM401


def weights_of(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    return (weight for group in getattr(optimizer, "param_groups", ()) for weight in group["params"])


def stamp(gradient: torch.Tensor | None) -> Stamp | None:
    if gradient is None:
        return None
    storage = _storage(gradient)
    if storage is None or gradient.is_inference():
        return Stamp(object(), 0)
    return Stamp((id(gradient), storage), write_count(gradient))


def _storage(tensor: torch.Tensor) -> Storage | None:
    storage = storage_of(tensor.data if type(tensor) is not Parameter and is_lazy(tensor) else tensor)
    return None if storage is None else weakref.ref(storage)
