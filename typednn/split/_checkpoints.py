"""The files of one module in the owner's folder: its weights, with a note of whose they are, and its optimizer."""

import itertools
import json
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Final

import torch

from typednn import WeightsError, load
from typednn._weights.replacing import replacing
from typednn._weights.writing import save_with_notes
from typednn.split._errors import PeerError

_NOTE: Final = "typednn.split"


def require_name(name: object, error: type[Exception] = PeerError) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}", name):
        raise error(f"a module's name is up to 64 letters, digits, '_' and '-', got {name!r}")
    return name


class Checkpoint:
    """Shared by a module and its copies. It replaces only the files that it has itself read or written."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.weights = folder / f"{name}.safetensors"
        self.optimizer = folder / f"{name}.optimizer.pt"
        # That of the module that wrote it last.
        self.training_turn = 0
        self._own_version: object = None

    def exists(self) -> bool:
        return self.weights.exists() or self.optimizer.exists()

    def may_write(self) -> bool:
        return not self.exists() or (self.weights.exists() and self._version() == self._own_version)

    def spare(self) -> "Checkpoint":
        """The first free one of NAME.1, NAME.2, ..., which no module can be called."""
        others = (Checkpoint(self.folder, f"{self.name}.{number}") for number in itertools.count(1))
        return next(other for other in others if not other.exists())

    def note(self) -> dict[str, Any]:
        """Empty for a file of 0.1.0."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.weights, "pt") as file:
                return dict(json.loads((file.metadata() or {}).get(_NOTE, "{}")))
        except (SafetensorError, OSError, ValueError, TypeError) as error:
            raise WeightsError(f"cannot read the checkpoint {self.weights.name}: {error}") from error

    def read(self, module: torch.nn.Module) -> dict[str, Any] | None:
        """Loads the weights, and returns the optimizer's state if there is one."""
        version, state = self._version(), None
        if self.optimizer.exists():
            try:
                state = dict(torch.load(self.optimizer, map_location="cpu", weights_only=True))
            except Exception as error:
                raise WeightsError(f"{self.optimizer.name} is damaged; remove it to resume without it") from error
        load(module, self.weights)
        self._own_version = version
        return state

    def write(self, module: torch.nn.Module, optimizer_state: dict[str, Any] | None, note: dict[str, Any]) -> None:
        if not self.may_write():
            raise PeerError(f"another module has saved the checkpoint {self.name!r}; send this one by another name")
        self.folder.mkdir(parents=True, exist_ok=True)
        # Neither file is replaced until both are written.
        with ExitStack() as afterwards:
            if optimizer_state is not None:
                torch.save(optimizer_state, afterwards.enter_context(replacing(self.optimizer)))
            save_with_notes(module, self.weights, {_NOTE: json.dumps(note)})
            self._own_version = self._version()

    def _version(self) -> object:
        status = self.weights.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
