"""The party that has the data."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from typednn.split import _meeting, _serving
from typednn.split._arguments import class_name
from typednn.split._data import Data
from typednn.split._held import HeldModule
from typednn.split._session import Loss, Offer, Session
from typednn.split._wire import DEFAULT_LIMIT


class Owner:
    """Runs a peer's modules on its own data. A peer can use only the classes, data sets and losses listed.

    `checkpoints` is the folder for `save` and for a peer's requests to save and resume. `max_held` limits
    how many modules, optimizers and unfinished forward passes are kept for the peer.
    """

    __module__ = "typednn.split"

    def __init__(
        self,
        classes: Iterable[type],
        data: Mapping[str, Data],
        *,
        losses: Mapping[str, Loss] | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        max_held: int = 1000,
    ) -> None:
        named: dict[str, type] = {}
        for kind in classes:
            if not isinstance(kind, type) or not (issubclass(kind, torch.nn.Module) or dataclasses.is_dataclass(kind)):
                raise TypeError(f"an owner offers module classes and dataclasses, got {kind!r}")
            if named.setdefault(class_name(kind), kind) is not kind:
                raise ValueError(f"two of the classes are named {kind.__name__}")
        for name, rows in data.items():
            if not isinstance(rows, Data):
                raise TypeError(f"the data set {name!r} is a {type(rows).__name__}; pass Data(inputs, labels)")
        folder = None if checkpoints is None else Path(checkpoints)
        self._offer = Offer(named, dict(data), dict(losses or {}), folder, max_held)
        self._place: _meeting.Place | None = None
        self._session: Session | None = None

    def listen(self, address: str = "127.0.0.1", port: int = 0) -> int:
        """Opens the port, or any free one for 0, and returns it. Not needed under torchrun."""
        self._place, port = _meeting.host(address, port)
        return port

    def serve(
        self, *, timeout: float = 60, idle_timeout: float | None = None, max_message_bytes: int = DEFAULT_LIMIT
    ) -> None:
        """Waits `timeout` seconds for one peer, and answers it until it closes. Call it again for the next one.

        Raises `PeerLostError` if the peer dies, or asks nothing for `idle_timeout` seconds.
        """
        _meeting.require_settings(max_message_bytes, timeout=timeout, idle_timeout=idle_timeout)
        place = self._place or _meeting.under_torchrun(_meeting.torchrun_ranks()[0], timeout)
        link = _meeting.admit(place, timeout, max_message_bytes)
        self._session = Session(self._offer, link)
        _serving.serve(self._session, idle_timeout)

    @property
    def modules(self) -> dict[str, torch.nn.Module]:
        """The latest peer's modules by name. They are still here after it has closed or was lost."""
        return {name: held.module for name, held in self._held().items()}

    def save(self) -> None:
        """Writes each of `modules`, and its optimizer's state, to the `checkpoints` folder."""
        if self._offer.checkpoints is None:
            raise ValueError("this owner has nowhere to save; pass Owner(checkpoints=folder)")
        for held in self._held().values():
            held.save(self._offer.checkpoints)

    def _held(self) -> dict[str, HeldModule]:
        return self._session.modules() if self._session else {}
