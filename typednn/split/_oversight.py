"""Stops the training party where a tool of torch's would leave the remote half out in silence.

Optimizers, clipping and `GradScaler` act on local parameters, and are never told of a remote module's. So they are
watched, from the first handle on, for the signs that the user meant them to reach it.
"""

import functools
import itertools
import weakref
from collections.abc import Iterable
from typing import Any, Final

import torch
from torch.compiler import is_compiling
from torch.optim.optimizer import register_optimizer_step_pre_hook

from typednn._errors import TypedNNError
from typednn._moves.stale_optimizer import has_gradient
from typednn._torch_private import before_clipping

_clock: Final = itertools.count(1)
_watched: Final[weakref.WeakValueDictionary[int, "Progress"]] = weakref.WeakValueDictionary()


class Progress:
    """How far the training of one remote module has come. The times are readings of `_clock`, and 0 is never."""

    def __init__(self, name: str, has_weights_to_train: bool, family: "weakref.WeakSet[Progress]") -> None:
        self.name = name
        self.has_weights_to_train = has_weights_to_train
        self.made_at = next(_clock)
        self.gradient_at = 0
        self.stepped_at = 0
        self.cleared_at = 0
        self.has_optimizer = False
        # All the copies of one module that a peer has.
        self.family = family
        self.family.add(self)
        # The layers of the local modules that it was sent from or fetched to.
        self.local_layers: list[weakref.ref[torch.nn.Module]] = []
        # The local module whose `forward` calls it.
        self.caller: weakref.ref[torch.nn.Module] | None = None
        self._has_missed_a_step = False
        _watch_torch()
        _watched[self.made_at] = self

    def of_a_copy(self) -> "Progress":
        copy = Progress(self.name, self.has_weights_to_train, self.family)
        copy.local_layers = self.local_layers
        return copy

    def note_local_twin(self, module: torch.nn.Module) -> None:
        alive = [layer for layer in self.local_layers if layer() is not None]
        self.local_layers[:] = [*alive, *map(weakref.ref, module.modules())]

    def note_gradient(self) -> None:
        if self.has_weights_to_train:
            self.gradient_at = next(_clock)

    def note_zero_grad(self) -> None:
        self.cleared_at = next(_clock)

    def note_step(self) -> None:
        """Raises if this has had no gradient since a copy was made, and that copy has one that nothing applies."""
        if not self.has_unused_gradient():
            for other in self.family:
                if other.gradient_at and not other.stepped_at and self.gradient_at < other.made_at:
                    other._note_missed_step()
        self.stepped_at = next(_clock)

    def _note_missed_step(self) -> None:
        # The first time, its own optimizer may be the next to step.
        is_excused = self.has_optimizer and not self._has_missed_a_step
        self._has_missed_a_step = is_excused
        if not is_excused:
            raise TypedNNError(
                f"this optimizer's module has no gradients, while another copy of {self.name} on the peer has them "
                "and is not trained; make the optimizer from that handle, or move in place with to()"
            )

    def has_unused_gradient(self) -> bool:
        return self.gradient_at > max(self.stepped_at, self.cleared_at)

    def mistaken_for_it(self, parameters: Iterable[torch.Tensor]) -> str | None:
        """Why these local parameters seem meant to include the remote module's."""
        given = set(map(id, parameters))
        layers = [layer for reference in self.local_layers if (layer := reference()) is not None]
        twins = [weight for layer in layers for weight in _trainable(layer, recurse=False) if id(weight) in given]
        if twins and not any(map(has_gradient, twins)):
            return f"a local copy of {self.name}, which gets no gradients"
        caller = None if self.caller is None else self.caller()
        if caller is not None and (weights := set(map(id, _trainable(caller, recurse=True)))) and weights <= given:
            return f"{type(caller).__name__}, which calls {self.name} but does not hold its weights"
        return None


def _trainable(module: torch.nn.Module, *, recurse: bool) -> list[torch.Tensor]:
    return [weight for weight in module.parameters(recurse) if weight.requires_grad]


def _with_unused_gradients() -> list[Progress]:
    # `valuerefs` is safe while another thread adds to the dictionary.
    alive = (reference() for reference in _watched.valuerefs())
    return [progress for progress in alive if progress is not None and progress.has_unused_gradient()]


@functools.cache
def _watch_torch() -> None:
    register_optimizer_step_pre_hook(_before_step)
    before_clipping(_before_clipping)
    scale = torch.amp.GradScaler.scale

    @functools.wraps(scale)
    def scale_unless_remote(scaler: Any, outputs: Any) -> Any:
        if isinstance(outputs, torch.Tensor | list | tuple) and not is_compiling() and _watched and scaler.is_enabled():
            _before_scaling([outputs] if isinstance(outputs, torch.Tensor) else outputs)
        return scale(scaler, outputs)

    setattr(torch.amp.GradScaler, "scale", scale_unless_remote)  # noqa: B010


def _before_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if is_compiling() or not _watched:
        return
    for progress in _with_unused_gradients():
        if progress.has_optimizer:
            continue
        if cause := progress.mistaken_for_it(weight for group in optimizer.param_groups for weight in group["params"]):
            kind = type(optimizer).__name__
            raise TypedNNError(
                f"this {kind} does not train the remote half: it has the parameters of {cause}; also step "
                f"handle.optimizer(torch.optim.{kind}, ...), or call the handle under torch.no_grad() to leave it fixed"
            )


def _before_clipping(parameters: list[torch.Tensor]) -> None:
    if is_compiling() or not _watched:
        return
    for progress in _with_unused_gradients():
        if cause := progress.mistaken_for_it(parameters):
            raise TypedNNError(
                f"this does not clip the remote half: it has the parameters of {cause}; "
                "use typednn.split.clip_grad_norm_([handle, local_module], max_norm)"
            )


def _before_scaling(losses: Iterable[object]) -> None:
    waiting = [loss.grad_fn for loss in losses if isinstance(loss, torch.Tensor)]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        progress = getattr(node, "progress", None)
        if isinstance(progress, Progress) and progress.has_weights_to_train:
            raise TypedNNError(
                f"GradScaler cannot unscale the gradients of {progress.name}, which are on the peer; "
                "pass GradScaler(enabled=False) and autocast to bfloat16, which needs no scaling"
            )
        waiting += [earlier for earlier, _ in node.next_functions]
