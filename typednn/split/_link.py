"""Messages to and from one peer, each as a single gloo send."""

import mmap
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Final

import torch

from typednn.split import _wire
from typednn.split._errors import PeerLostError

_FOREVER: Final = timedelta(days=3650)
_MESSAGES: Final = 0
_UNUSED_TAG: Final = 1
# The pages of a message larger than this are given back.
_KEPT_BYTES: Final = 32 * 2**20


class _Buffer:
    """Room for the largest message. Only the pages that get written take memory."""

    def __init__(self, size: int) -> None:
        self.memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        self.tensor = torch.frombuffer(self.memory, dtype=torch.uint8)


class Link:
    """An answer has its request's number."""

    def __init__(self, group: Any, name: str, timeout: float, limit: int) -> None:
        self.group = group
        self.name = name
        self.timeout = timeout
        self.limit = limit
        self.closed_because: str | None = None
        self._other = 1 - group.rank()
        self._outgoing = _Buffer(limit)
        self._incoming = _Buffer(limit)
        self._arrival: Any = None

    def send(self, number: int, body: object, tensors: Sequence[torch.Tensor] = ()) -> None:
        """Raises `PeerError`, with nothing sent, if the message cannot be written."""
        self.require_open()
        length = _wire.pack(self._outgoing.memory, number, body, tensors)
        self.send_bytes(self._outgoing.tensor[:length])
        if length > _KEPT_BYTES:
            self._outgoing = _Buffer(self.limit)

    def send_bytes(self, message: torch.Tensor) -> None:
        started = time.monotonic()
        try:
            # gloo sends only once the receiver has asked, so asking now saves the peer a wait.
            self._expect()
            self.group.send([message], self._other, _MESSAGES).wait(timedelta(seconds=self.timeout))
        except RuntimeError as error:
            raise self._lost(started, self.timeout) from error

    def receive(self, number: int, timeout: float | None) -> tuple[Any, list[torch.Tensor]]:
        """Raises `PeerError` for a message that is refused."""
        self.require_open()
        started = time.monotonic()
        try:
            self._expect()
            self._arrival.wait(_FOREVER if timeout is None else timedelta(seconds=timeout))
        except RuntimeError as error:
            raise self._lost(started, timeout) from error
        self._arrival = None
        memory = self._incoming.memory
        if _wire.HEADER.unpack_from(memory)[2] > _KEPT_BYTES:
            self._incoming = _Buffer(self.limit)
        return _wire.unpack(memory, number)

    def expect_early(self) -> None:
        """Lets the peer send its next message while this side is busy. A lost peer shows in the next `receive`."""
        with suppress(RuntimeError):
            self._expect()

    def require_open(self) -> None:
        if self.closed_because is not None:
            raise PeerLostError(self.closed_because)

    def close(self, reason: str) -> None:
        """Closes the sockets, which also wakes a thread that is waiting on them."""
        if self.closed_because is None:
            self.closed_because = reason
            # gloo has no call for this, but does it when a wait times out.
            with suppress(RuntimeError):
                self.group.recv([torch.empty(1, device="cpu")], self._other, _UNUSED_TAG).wait(timedelta(0, 0.001))

    def _expect(self) -> None:
        if self._arrival is None:
            self._arrival = self.group.recv([self._incoming.tensor], self._other, _MESSAGES)

    def _lost(self, started: float, timeout: float | None) -> PeerLostError:
        if timeout is not None and time.monotonic() - started >= 0.99 * timeout:
            self.close(f"{self.name} was silent for {timeout:g} s, so the connection is closed")
        else:
            self.close(f"the connection to {self.name} was lost: its process ended or the network failed")
        return PeerLostError(self.closed_because)
