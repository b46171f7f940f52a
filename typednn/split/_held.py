"""The modules and forward passes that the owner keeps for a peer."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Final

import torch

from typednn import to_device
from typednn.split._checkpoints import Checkpoint
from typednn.split._errors import PeerError

_turns: Final = itertools.count(1)


@dataclass(eq=False)
class Privacy:
    """Shared by one of the owner's own modules and its copies."""

    # The positions of the arguments that were the owner's inputs in its first call.
    fed: list[int] | None = None
    # The one of them that began to train last.
    leader: "HeldModule | None" = None

    def require_one_use(self, name: str, fed: list[int]) -> None:
        """Chosen inputs would show the weights, and the weights before and after a step would show the batch."""
        if self.fed not in (None, fed):
            raise PeerError(
                f"the private module {name!r} may meet the owner's inputs or the peer's tensors, not both, as that "
                "gives the inputs away; the owner can allow it with Owner(..., trust_peer=True)"
            )


@dataclass(eq=False)
class HeldModule:
    module: torch.nn.Module
    name: str
    device: str
    # None if the owner keeps no checkpoints.
    checkpoint: Checkpoint | None
    # None if the peer sent it.
    privacy: Privacy | None = None
    optimizer: torch.optim.Optimizer | None = None
    # From a checkpoint, for the optimizer that the peer has yet to ask for.
    optimizer_state: dict[str, Any] | None = None
    # Higher for a module that began to train later, and 0 for one that never did.
    training_turn: int = 0
    has_unsaved_training: bool = False

    def copy(self, device: str) -> "HeldModule":
        module = to_device(self.module, device)
        return replace(self, module=module, device=device, optimizer=None, training_turn=0, has_unsaved_training=False)

    def note_step(self) -> None:
        self.has_unsaved_training = True
        if not self.training_turn:
            self.training_turn = next(_turns)
        if self.privacy and (self.privacy.leader is None or self.privacy.leader.training_turn < self.training_turn):
            self.privacy.leader = self

    def state_of_optimizer(self) -> dict[str, Any] | None:
        if self.optimizer is None:
            return self.optimizer_state
        return {"kind": type(self.optimizer).__name__, **self.optimizer.state_dict()}

    def save(self, fingerprint: str) -> None:
        if self.checkpoint is None:
            raise PeerError("the owner keeps no checkpoints; it must pass Owner(checkpoints=folder)")
        note: dict[str, Any] = {"key": fingerprint, "private": self.privacy is not None}
        if self.privacy:
            note["fed"] = self.privacy.fed
        self.checkpoint.write(self.module, self.state_of_optimizer(), note)
        self.checkpoint.training_turn, self.has_unsaved_training = self.training_turn, False


@dataclass
class HeldOptimizer:
    optimizer: torch.optim.Optimizer
    trains: HeldModule


@dataclass
class HeldForward:
    """A forward pass that a gradient may still come back to."""

    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]
