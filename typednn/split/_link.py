"""Messages to and from one peer, each as a single gloo send."""

import errno
import mmap
import os
import sys
import time
from collections import deque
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
# The memory of a message larger than this is given back.
_KEPT_BYTES: Final = 32 * 2**20
# A message this small takes none of the time that its answer is allowed.
_INSTANT_BYTES: Final = 2**16
_GUARD_BYTES: Final = 64 * 2**30
_HUNG_UP: Final = ("Connection closed by peer", os.strerror(errno.ECONNRESET))


def _room(size: int) -> mmap.mmap:
    """Only the pages that get written take memory."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)


def _guarded_room(size: int) -> mmap.mmap:
    """`size` bytes, followed on Linux by addresses with no memory behind them.

    gloo aborts the process if a message is longer than its buffer. One that runs into the guard only fails to be read.
    """
    if sys.platform == "linux":
        with suppress(OSError, AttributeError), open(os.memfd_create("typednn.split"), "r+b") as file:
            file.truncate(size + _GUARD_BYTES)
            room = mmap.mmap(file.fileno(), 0)
            file.truncate(size)
            return room
    return _room(size)


class _Inbox:
    def __init__(self, size: int) -> None:
        self._room = _guarded_room(size)
        self.page = _wire.Page(memoryview(self._room)[:size])

    def open(self, group: Any, tag: int) -> Any:
        """The work that ends when a message is in. Its tensor is not kept, as printing it would read the guard."""
        return group.recv([torch.frombuffer(self._room, dtype=torch.uint8)], 1 - group.rank(), tag)


class Link:
    """An answer has its request's number.

    gloo sends only once the receiver has asked. So each side asks, for up to `inboxes` messages, right after it has
    sent one, when the other is busy anyway.
    """

    def __init__(self, group: Any, name: str, timeout: float, limit: int, inboxes: int) -> None:
        self.group = group
        self.name = name
        self.timeout = timeout
        self.limit = limit
        self.closed_because: str | None = None
        # The work that a thread is blocked on.
        self.waiting_for: object = None
        self._other = 1 - group.rank()
        self._outgoing = _wire.Page(memoryview(_room(limit)))
        self._idle = [_Inbox(limit) for _ in range(inboxes)]
        self._expected: deque[tuple[_Inbox, Any]] = deque()
        self._unconfirmed: list[Any] = []

    def send(self, number: int, body: object, tensors: Sequence[torch.Tensor] = (), *, asks: bool = False) -> None:
        """Raises `PeerError`, with nothing sent, if it cannot be written. `receive` follows a message that `asks`."""
        self.require_open()
        message = self._outgoing.pack(number, body, tensors)
        # The wait for an answer ends as soon as the peer has gone; the wait for a send may not.
        self.send_bytes(message, confirm=not asks or message.nbytes > _INSTANT_BYTES)
        if message.nbytes > _KEPT_BYTES:
            self._outgoing = _wire.Page(memoryview(_room(self.limit)))

    def send_bytes(self, message: torch.Tensor, *, confirm: bool = True) -> None:
        started = time.monotonic()
        try:
            sending = self.group.send([message], self._other, _MESSAGES)
            # After a goodbye the peer may be gone already. Any other loss shows in the next call.
            with suppress(RuntimeError):
                self._expect()
            if confirm:
                self._wait(sending, self.timeout)
            else:
                self._unconfirmed.append(sending)
        except RuntimeError as error:
            raise self._failed(started, self.timeout) from error

    def receive(self, number: int, timeout: float | None) -> tuple[Any, list[torch.Tensor]]:
        """Raises `PeerError` for a message that is refused."""
        self.require_open()
        started = time.monotonic()
        try:
            if not self._expected:
                self._expect()
            inbox, arrival = self._expected.popleft()
            self._wait(arrival, timeout)
            while self._unconfirmed:
                self._wait(self._unconfirmed.pop(), timeout)
        except RuntimeError as error:
            raise self._failed(started, timeout) from error
        is_large = _wire.HEADER.unpack_from(inbox.page.memory)[2] > _KEPT_BYTES
        self._idle.append(_Inbox(self.limit) if is_large else inbox)
        return inbox.page.unpack(number)

    def wait_for_the_end(self) -> None:
        """Returns when the connection is closed or lost, which a `receive` in the middle of a message never learns."""
        with suppress(RuntimeError):
            _Inbox(_wire.SMALLEST_LIMIT).open(self.group, _UNUSED_TAG).wait(_FOREVER)

    def require_open(self) -> None:
        if self.closed_because is not None:
            raise PeerLostError(self.closed_because)

    def close(self, reason: str) -> None:
        """Closes the sockets, which also wakes a thread that is waiting for a message to begin."""
        if self.closed_because is None:
            self.closed_because = reason
            self._shut()

    def lost(self, reason: str | None = None) -> PeerLostError:
        """Closes the link after a failure of gloo, and returns the error to raise."""
        first_error = self._shut()
        # The text of EFAULT: a message ran into the guard behind its inbox.
        if os.strerror(errno.EFAULT) in first_error:
            reason = f"{self.name} sent more than the limit of {self.limit:,} bytes, so the connection is closed"
        # gloo lets the wait for a message that is under way time out, though it knows that the peer has gone.
        elif reason is None or any(words in first_error for words in _HUNG_UP):
            reason = f"the connection to {self.name} was lost: its process ended or the network failed"
        self.closed_because = self.closed_because or reason
        return PeerLostError(self.closed_because)

    def _shut(self) -> str:
        """gloo has no call for this, but does it when a wait times out. Returns the connection's first error."""
        try:
            _Inbox(_wire.SMALLEST_LIMIT).open(self.group, _UNUSED_TAG).wait(timedelta(0, 0.001))
        except RuntimeError as error:
            return str(error)
        return ""

    def _wait(self, work: Any, timeout: float | None) -> None:
        self.waiting_for = work
        try:
            work.wait(_FOREVER if timeout is None else timedelta(0, timeout))
        finally:
            self.waiting_for = None

    def _expect(self) -> None:
        while self._idle:
            self._expected.append((self._idle[-1], self._idle[-1].open(self.group, _MESSAGES)))
            self._idle.pop()

    def _failed(self, started: float, timeout: float | None) -> PeerLostError:
        if timeout is not None and time.monotonic() - started >= 0.99 * timeout:
            return self.lost(f"{self.name} was silent for {timeout:g} s, so the connection is closed")
        return self.lost()
