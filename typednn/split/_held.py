"""What the owner keeps for a peer, and the checkpoints of it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from typednn import save
from typednn._weights.replacing import replacing
from typednn.split._errors import PeerError


@dataclass
class HeldModule:
    module: torch.nn.Module
    name: str
    device: str
    may_see_data: bool
    optimizer: torch.optim.Optimizer | None = None
    # From a checkpoint, for the optimizer that the peer has yet to ask for.
    optimizer_state: dict[str, Any] | None = None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        weights, optimizer = checkpoint_files(folder, self.name)
        save(self.module, weights)
        state = self.optimizer_state
        if self.optimizer is not None:
            state = {"kind": type(self.optimizer).__name__, **self.optimizer.state_dict()}
        if state is None:
            optimizer.unlink(missing_ok=True)
        else:
            with replacing(optimizer) as temporary:
                torch.save(state, temporary)


@dataclass
class HeldForward:
    """A forward pass that a gradient may still come back to."""

    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]


def require_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}", name):
        raise PeerError(f"a module's name is up to 64 letters, digits, '_' and '-', got {name!r}")
    return name


def checkpoint_files(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f"{name}.safetensors", folder / f"{name}.optimizer.pt"
