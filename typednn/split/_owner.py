"""The party that has the data."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from typednn.split import _meeting, _serving, _tls, _torchrun
from typednn.split._arguments import class_name
from typednn.split._data import Data
from typednn.split._holdings import Holdings
from typednn.split._keys import chosen_key
from typednn.split._offer import Loss, Offer
from typednn.split._session import Session
from typednn.split._wire import DEFAULT_LIMIT


class Owner:
    """Runs modules on its own data for a peer that has the `key`, and offers only what is listed here.

    Only the `private` modules meet the inputs and unshared labels, unless `trust_peer` lets in those that the peer
    sends, made of `classes`. `checkpoints` is the folder to save to, and `resume` loads the private modules from it.
    `share_checkpoints` says whether a peer may resume an earlier peer's module; by default a trusted one with the same
    key may. `max_held` limits how many modules, optimizers and unfinished forward passes are kept.
    """

    __module__ = "typednn.split"

    def __init__(
        self,
        classes: Iterable[type],
        data: Mapping[str, Data],
        *,
        key: str | None = None,
        private: Mapping[str, torch.nn.Module] | None = None,
        trust_peer: bool = False,
        losses: Mapping[str, Loss] | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        resume: bool = False,
        share_checkpoints: bool | None = None,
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
        # A string such as "false", from a command line, would count as consent.
        for name, consent in (("trust_peer", trust_peer), ("share_checkpoints", share_checkpoints)):
            if consent not in (True, False, None):
                raise TypeError(f"{name} must be True or False, got {consent!r}")
        if resume and checkpoints is None:
            raise ValueError("this owner has nothing to resume from; pass Owner(checkpoints=folder)")
        self._key = chosen_key(key)
        self._offer = Offer(named, dict(data), dict(losses or {}), trust_peer, share_checkpoints)
        self._held = Holdings(None if checkpoints is None else Path(checkpoints), _tls.fingerprint(self._key), max_held)
        self._held.add_private(private or {}, resume=resume)
        self._door: _meeting.Door | None = None
        self._serving = threading.Lock()

    @property
    def key(self) -> str:
        """The secret that a peer needs: the one given, or else `TYPEDNN_SPLIT_KEY`, or else this user's own."""
        return self._key

    def listen(self, address: str = "127.0.0.1", port: int = 0) -> int:
        """Opens the port, or any free one for 0, and returns it. Not needed under torchrun."""
        self._door = _meeting.Door(address, port, self._key)
        return self._door.port

    def serve(
        self, *, timeout: float = 60, idle_timeout: float | None = None, max_message_bytes: int = DEFAULT_LIMIT
    ) -> None:
        """Waits `timeout` seconds for one peer, and answers it until it closes. Call it again for the next one.

        Raises `PeerLostError` if the peer dies, or asks nothing for `idle_timeout` seconds.
        """
        _meeting.require_settings(max_message_bytes, timeout=timeout, idle_timeout=idle_timeout)
        # Peers share the private modules, so they take turns.
        with self._serving:
            self._door = self._door or _torchrun.open_door(self._key, timeout)
            link = self._door.admit(timeout, max_message_bytes)
            _serving.serve(Session(self._offer, self._held, link), idle_timeout)

    @property
    def modules(self) -> dict[str, torch.nn.Module]:
        """The private modules and the latest peer's, by name. They are still here after it has closed or was lost."""
        return self._held.modules()

    def save(self) -> None:
        """Writes each of `modules`, and any that an earlier peer left unsaved, with its optimizer's state."""
        if self._held.folder is None:
            raise ValueError("this owner has nowhere to save; pass Owner(checkpoints=folder)")
        self._held.save()
