"""Requests to the owner, and the keys of what it holds for this side."""

import itertools
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

import torch

from typednn import Device
from typednn.split._errors import PeerError, from_description
from typednn.split._link import Link

_INTERRUPTED: Final = "a request was interrupted, so the connection is closed"


@contextmanager
def _ctrl_c_afterwards() -> Iterator[None]:
    """Half an exchange would cost the connection and the trained module."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    pressed: list[tuple[int, Any]] = []
    usual: Any = signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            usual(*pressed[0])


class Key:
    """Names an object that the owner holds, until this is dropped."""

    def __init__(self, number: int, released: deque[int]) -> None:
        self.number = number
        self._released = released

    def __del__(self) -> None:
        # This may run in the middle of a request, so the owner is told with the next one.
        self._released.append(self.number)

    def __reduce__(self) -> Any:
        raise TypeError("a handle cannot be copied or pickled; use to_device() for a copy, or fetch() and save that")


class Client:
    def __init__(self, link: Link, device: Device) -> None:
        self.link = link
        self.device = device
        # For each name that the user gave, the module last given an optimizer. It stays for the owner to save.
        self.kept: dict[str, Key] = {}
        self._keys = itertools.count()
        self._released: deque[int] = deque()
        self._requests: list[tuple[str, dict[str, Any], int]] = []
        self._tensors: list[torch.Tensor] = []
        # Autograd has a thread for each accelerator.
        self._lock = threading.RLock()

    def new_key(self) -> Key:
        return Key(next(self._keys), self._released)

    def tell(self, kind: str, tensors: Sequence[torch.Tensor] = (), /, **arguments: Any) -> None:
        """Queues a request that has no answer. It goes with the next one, which saves a round trip."""
        with self._lock:
            self.link.require_open()
            self._make_room(tensors)
            request = kind, arguments, len(tensors)
            # In one statement, so that Ctrl-C cannot come between them.
            self._requests, self._tensors = [*self._requests, request], [*self._tensors, *tensors]

    def ask(self, kind: str, tensors: Sequence[torch.Tensor] = (), /, **arguments: Any) -> tuple[Any, list[Any]]:
        with self._lock, _ctrl_c_afterwards():
            self.tell(kind, tensors, **arguments)
            self._send(wants_answer=True)
            return self._receive()

    def start(self, kind: str, /, **arguments: Any) -> None:
        """Sends a request without waiting, so that both parties work at once. A failure answers the next `ask`."""
        with self._lock, _ctrl_c_afterwards():
            self.tell(kind, **arguments)
            self._send(wants_answer=False)

    def close(self) -> None:
        """Says goodbye, also when an earlier request failed; that error is raised afterwards."""
        try:
            self.ask("nothing")
        finally:
            self.ask("close")

    def _make_room(self, tensors: Sequence[torch.Tensor]) -> None:
        """Sends the queue by itself if it could push the next request over the limit."""
        if self._requests and (
            len(self._requests) >= 64 or sum(t.nbytes for t in (*self._tensors, *tensors)) > self.link.limit // 2
        ):
            with _ctrl_c_afterwards():
                self._requests.append(("nothing", {}, 0))
                self._send(wants_answer=True)
                self._receive()

    def _send(self, *, wants_answer: bool) -> None:
        requests, tensors = self._requests, self._tensors
        self._requests, self._tensors = [], []
        # What a closing peer has dropped stays, for the owner to save.
        keeps = requests[-1][0] in ("nothing", "close")
        released = [] if keeps else [self._released.popleft() for _ in range(len(self._released))]
        try:
            self.link.send((requests, released, wants_answer), tensors)
        except (PeerError, TypeError):
            # Nothing was sent, so the requests that were waiting still are.
            self._requests, self._tensors = requests[:-1], tensors[: len(tensors) - requests[-1][2]]
            self._released.extend(released)
            raise
        except BaseException:
            self.link.close(_INTERRUPTED)
            raise

    def _receive(self) -> tuple[Any, list[Any]]:
        try:
            answer, tensors = self.link.receive(self.link.timeout)
        except PeerError:
            raise
        except BaseException:
            self.link.close(_INTERRUPTED)
            raise
        if not isinstance(answer, dict) or not ("result" in answer or "error" in answer):
            raise PeerError("refused a malformed message: it is neither a result nor an error")
        if "error" in answer:
            where = f"on the peer, in the earlier {answer['earlier']}()" if answer.get("earlier") else "on the peer"
            raise from_description(str(answer["error"]), str(answer.get("message")), where)
        return answer["result"], tensors
