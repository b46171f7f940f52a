"""Messages to and from one peer, over a connection that has been authenticated."""

import math
import socket
import ssl
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch

from typednn.split import _wire
from typednn.split._errors import PeerLostError


class Link:
    """One thread at a time sends and receives. Any thread may close it."""

    def __init__(self, connection: ssl.SSLSocket, name: str, timeout: float) -> None:
        self.connection = connection
        self.name = name
        self.timeout = timeout
        self.limit = _wire.SMALLEST_LIMIT  # until the parties have agreed on one
        self.closed_because: str | None = None
        # Gives the descriptor back, once no thread can be using it.
        self.release = weakref.finalize(self, connection.close)
        self.release.atexit = False

    def send(self, body: object, tensors: Sequence[torch.Tensor] = ()) -> None:
        """Raises `PeerError`, with nothing sent, if it cannot be written."""
        self.require_open()
        self._transfer(self.connection.send, memoryview(_wire.pack(body, tensors, self.limit)), self.timeout)

    def receive(self, timeout: float | None) -> tuple[Any, list[torch.Tensor]]:
        """Raises `PeerError` for a message that is refused."""
        self.require_open()
        header = bytearray(_wire.HEADER.size)
        self._transfer(self.connection.recv_into, memoryview(header), timeout)
        total, _ = _wire.HEADER.unpack(header)
        if total > self.limit:
            raise self._lost(f"{self.name} sent more than the limit of {self.limit:,} bytes")
        if total < len(header):
            raise self._lost(f"{self.name} sent a message shorter than its header")
        message = bytearray(total)
        message[: len(header)] = header
        self._transfer(self.connection.recv_into, memoryview(message)[len(header) :], timeout)
        return _wire.unpack(message)

    def require_open(self) -> None:
        if self.closed_because is not None:
            raise PeerLostError(self.closed_because)

    def close(self, reason: str) -> None:
        """Ends the connection, which also wakes a thread that is waiting on it."""
        if self.closed_because is None:
            self.closed_because = reason
            # Not `SSLSocket.shutdown`, after which that thread would go on without TLS.
            with suppress(OSError):
                socket.socket.shutdown(self.connection, socket.SHUT_RDWR)

    def _transfer(self, move_some: Callable[[memoryview], int], rest: memoryview, timeout: float | None) -> None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        try:
            if self.connection.gettimeout() != timeout:
                self.connection.settimeout(timeout)
            while rest:
                if time.monotonic() > deadline:
                    raise TimeoutError
                if not (moved := move_some(rest)):
                    raise ConnectionError
                rest = rest[moved:]
        except OSError as error:
            if isinstance(error, TimeoutError) and timeout is not None:
                raise self._lost(f"{self.name} was silent for {timeout:g} s") from None
            self.close(f"the connection to {self.name} was lost: its process ended or the network failed")
            raise PeerLostError(self.closed_because) from error

    def _lost(self, cause: str) -> PeerLostError:
        self.close(f"{cause}, so the connection is closed")
        return PeerLostError(self.closed_because)
