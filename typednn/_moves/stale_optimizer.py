"""Tells when an optimizer is stepped on weights whose copy is the one being trained.

A step is *idle* for a copy if none of the optimizer's weights that went into that copy has a new gradient. An idle step
at which the copy has new gradients, on weights that no optimizer of its own steps, is a *sighting*. After

    optimizer = SGD(model.parameters()); model = model.to_device(d)

the first step is a sighting, and that settles it. Where one has an innocent reading, it takes several in a row.
"""

import gc

import torch
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from typednn._errors import TypedNNError
from typednn._moves.lineage import Copy, Stamp, Twin, stamp, weights_of
from typednn._torch_private import write_count

# Clearing a gradient in place is one write, so a second shows a backward pass.
_WRITES_OF_A_PASS = 2


class Watch:
    """What one optimizer's steps have shown about one copy. `pairs` has each of its weights with a twin there."""

    def __init__(self, pairs: list[tuple[torch.Tensor, Twin]]) -> None:
        self._pairs = pairs
        self._gradients = [twin.origin.gradient for _, twin in pairs]
        # The weight that last had a new gradient. It nearly always has the next, which spares a look at the rest.
        self._witness = 0
        self._source_trained = False
        self._sightings = 0
        self._gradient_size: float | None = None
        self._writes_before_step: list[int] = []
        self._copy_gradients: list[Stamp | None] = []
        self._copy_writes: list[int] = []

    @property
    def witness(self) -> torch.Tensor:
        return self._pairs[self._witness][0]

    def witness_has_new_gradient(self) -> bool:
        old, new = self._gradients[self._witness], stamp(self.witness.grad)
        if not self._is_new(old, new):
            return False
        self._gradients[self._witness] = new
        return True

    def begins_idle(self) -> bool:
        if self._has_new_gradient():
            return False
        self._writes_before_step = [_writes(weight) for weight, _ in self._pairs]
        return True

    def _has_new_gradient(self) -> bool:
        """Reads no values, so it never waits for a GPU."""
        if self._source_trained and self.witness_has_new_gradient():
            self._sightings = 0
            return True
        for index, (weight, _) in enumerate(self._pairs):
            if weight.grad is None:
                self._gradients[index] = None
            elif self._is_new(self._gradients[index], stamp(weight.grad)):
                self._gradients = [stamp(weight.grad) for weight, _ in self._pairs]
                self._witness, self._source_trained, self._sightings = index, True, 0
                return True
        return False

    def _is_new(self, old: Stamp | None, new: Stamp | None) -> bool:
        if old is None or new is None:
            return new is not None
        return new.identity != old.identity or (self._source_trained and new.writes - old.writes >= _WRITES_OF_A_PASS)

    def check(self, optimizer: Optimizer, copy: Copy) -> None:
        """After a step that began idle. A closure or a hook may have made gradients in it, and cleared them too."""
        was_written = self._writes_before_step != [_writes(weight) for weight, _ in self._pairs]
        if self._has_new_gradient() or (was_written and all(weight.grad is None for weight, _ in self._pairs)):
            return
        is_orphan = all(twin.origin.source() is None for _, twin in self._pairs)
        twins = [weight for _, twin in self._pairs if (weight := twin.weight()) is not None]
        before, self._gradients = self._gradients, [stamp(weight.grad) for weight, _ in self._pairs]
        twins = [twin for twin in twins if twin.grad is not None and (is_orphan or id(twin) not in copy.claimed)]
        if not twins or self._applies_gradients(before, is_orphan):
            self._sightings = 0
            return
        twins = list(filter(has_gradient, twins))
        if not twins:
            self._sightings = 0
            return
        gradients, writes = [stamp(weight.grad) for weight in twins], list(map(_writes, twins))
        is_new = gradients != self._copy_gradients or not self._sightings
        is_updated = self._sightings > 0 and writes != self._copy_writes
        self._copy_gradients, self._copy_writes = gradients, writes
        self._sightings += is_new
        if not is_orphan and self._is_innocent(optimizer, copy, twins, is_updated):
            return
        held = set(map(id, weights_of(optimizer)))  # It may have been given the copy's weights since.
        if any(id(weight) in held for weight, _ in self._pairs) and not held.issuperset(map(id, twins)):
            raise TypedNNError(
                f"this {type(optimizer).__name__} was built before {copy.name} was copied, so the gradients go to the "
                "copy, which it does not train. Build it after to_device, to_dtype, to_torch or load_copy, "
                "or move both: model, optimizer = to_device((model, optimizer), device)"
            )

    def _applies_gradients(self, before: list[Stamp | None], is_orphan: bool) -> bool:
        """Whether the source has gradients other than zeros or old ones that are never cleared.

        A copy taken between backward and step leaves gradients that are still pending, once.
        """
        gradient = next((weight.grad for weight, _ in self._pairs if has_gradient(weight)), None)
        if gradient is None:
            self._gradient_size = 0
            return False
        # A write through `.data` is not counted, so only the values show it.
        size_before, self._gradient_size = self._gradient_size, _size(gradient)
        has_changed = before != self._gradients or size_before not in (None, self._gradient_size)
        self._source_trained |= has_changed
        return has_changed or (size_before is None and not is_orphan)

    def _is_innocent(self, optimizer: Optimizer, copy: Copy, twins: list[torch.Tensor], is_updated: bool) -> bool:
        """Whether the copy may be a second model beside a source that is still in use."""
        trains_other_weights = _trains_others(optimizer, {id(weight) for weight, _ in self._pairs})
        if self._source_trained and (is_updated or trains_other_weights):
            return True  # An averaged copy, or a part of the model that sits out some steps.
        # The gradients may be left from an evaluation, or from an inner loop that updates the copy by hand.
        if self._sightings < 2 and (self._source_trained or trains_other_weights or self._was_written(twins)):
            return True
        if not _are_in_optimizers(twins):
            return False
        if is_updated:  # By steps that were not seen, as compiled ones are not.
            copy.claimed.update(map(id, twins))
        # The copy's own optimizer may be next in line. One that lets two turns pass is not in use.
        return is_updated or self._sightings < 3

    def _was_written(self, twins: list[torch.Tensor]) -> bool:
        """Whether the copy changed since it was made, other than by getting its first values."""
        had_values = not any(weight.is_meta or is_lazy(weight) for weight, _ in self._pairs)
        return had_values and any(map(_writes, twins))


def _trains_others(optimizer: Optimizer, watched: set[int]) -> bool:
    return any(id(weight) not in watched and weight.grad is not None for weight in weights_of(optimizer))


def has_gradient(weight: torch.Tensor) -> bool:
    """Whether it is more than what `zero_grad(set_to_none=False)` leaves."""
    gradient = weight.grad
    return gradient is not None and (gradient.layout != torch.strided or gradient.is_meta or bool(gradient.any()))


def _size(gradient: torch.Tensor) -> float:
    return 0 if gradient.is_meta else float(gradient.detach().abs().float().sum())


def _writes(weight: torch.Tensor) -> int:
    return 0 if is_lazy(weight) or weight.is_inference() else write_count(weight)


def _are_in_optimizers(weights: list[torch.Tensor]) -> bool:
    """Slow, since an optimizer that has never stepped can only be searched for."""
    optimizers = [value for value in gc.get_objects() if issubclass(type(value), Optimizer)]
    return {id(weight) for optimizer in optimizers for weight in weights_of(optimizer)}.issuperset(map(id, weights))
