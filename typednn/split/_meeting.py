"""How two parties find each other, compare versions and form a gloo group of their own."""

import ipaddress
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, Final, TypeVar

import torch.distributed as dist
from torch.distributed import PrefixStore, TCPStore  # type: ignore[attr-defined]

from typednn._torch_private import gloo_options
from typednn.split import _wire
from typednn.split._errors import PeerLostError
from typednn.split._link import Link

T = TypeVar("T")

_POLL_SECONDS: Final = 0.01
_TORCHRUN_VARIABLES: Final = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE")


@dataclass(frozen=True)
class Place:
    """Where one owner is met, and the address on this machine for gloo to bind."""

    store: Any
    own_address: str
    name: str


def require_settings(max_message_bytes: int, **timeouts: float | None) -> None:
    if type(max_message_bytes) is not int or max_message_bytes < _wire.SMALLEST_LIMIT:
        raise ValueError(f"max_message_bytes must be an int from {_wire.SMALLEST_LIMIT}, got {max_message_bytes!r}")
    for name, seconds in timeouts.items():
        if seconds is not None and not 0.001 <= seconds <= 1e8:
            raise ValueError(f"{name} must be from 0.001 to 1e8 seconds, got {seconds!r}")


def host(address: str, port: int) -> tuple[Place, int]:
    """A store that listens on this address alone; left to itself, torch's listens on all of them."""
    family, *_, found = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
    own = str(found[0])
    if ipaddress.ip_address(own).is_unspecified:
        raise ValueError(f"cannot listen on {address}; give the one address at which the peer reaches this machine")
    listener = socket.create_server((own, port), family=family)
    port = listener.getsockname()[1]
    store = TCPStore(own, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    return Place(store, own, f"{address}:{port}"), port


def visit(address: str, port: int, timeout: float) -> Place:
    deadline = time.monotonic() + timeout
    # torch's own retries overshoot their timeout and fill the log, so wait for the port first.
    while True:
        try:
            with socket.create_connection((address, port), max(deadline - time.monotonic(), 0.1)) as probe:
                own, theirs = probe.getsockname()[0], probe.getpeername()[0]
            break
        except OSError as error:
            if time.monotonic() >= deadline:
                raise PeerLostError(f"nobody listened at {address}:{port} within {timeout:g} s ({error})") from None
            time.sleep(10 * _POLL_SECONDS)
    name = f"{address}:{port}"
    return Place(_within(timeout, name, lambda: TCPStore(theirs, port, timeout=timedelta(0, timeout))), own, name)


def torchrun_ranks() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if missing := [name for name in _TORCHRUN_VARIABLES if name not in os.environ]:
        raise ValueError(f"give an address and a port, or start with torchrun ({missing[0]} is not set)")
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def under_torchrun(owner: int, timeout: float) -> Place:
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    has_store = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" or dist.is_initialized()
    shared = _hosted(address, port) if torchrun_ranks()[0] == 0 and not has_store else visit(address, port, timeout)
    prefix = f"{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{owner}"
    return Place(PrefixStore(prefix, shared.store), shared.own_address, f"rank {owner}")


@cache
def _hosted(address: str, port: int) -> Place:
    return host(address, port)[0]


def admit(place: Place, timeout: float, limit: int) -> Link:
    """The owner's side: waits for the next party that is still waiting itself."""
    store, deadline = PrefixStore("typednn.split", place.store), time.monotonic() + timeout
    try:
        while True:
            while store.add("admitted", 0) >= store.add("arrived", 0):
                if time.monotonic() >= deadline:
                    raise PeerLostError(f"no peer arrived at {place.name} within {timeout:g} s")
                time.sleep(_POLL_SECONDS)
            turn = PrefixStore(str(store.add("admitted", 1)), store)
            if not turn.check(["left"]):
                return _within(timeout, "the peer", lambda: _pair(turn, place, 0, "the peer", timeout, limit))  # noqa: B023
    except dist.DistError as error:
        raise PeerLostError(f"the store at {place.name} was lost while waiting for a peer") from error


def approach(place: Place, timeout: float, limit: int) -> Link:
    """The other party's side."""
    name = f"the owner at {place.name}"

    def take_turn() -> Link:
        store = PrefixStore("typednn.split", place.store)
        turn = PrefixStore(str(store.add("arrived", 1)), store)
        return _pair(turn, place, 1, name, timeout, limit)

    return _within(timeout, name, take_turn)


def _pair(store: Any, place: Place, rank: int, name: str, timeout: float, limit: int) -> Link:
    deadline = time.monotonic() + timeout
    store.set(f"hello {rank}", f"{_wire.VERSION} {limit}")
    while not store.check([f"hello {1 - rank}"]):
        if time.monotonic() >= deadline:
            store.set("left", "")
            raise _no_answer(name, timeout)
        time.sleep(_POLL_SECONDS)
    version, _, their_limit = store.get(f"hello {1 - rank}")[:40].decode(errors="replace").partition(" ")
    if version != str(_wire.VERSION):
        raise PeerLostError(
            f"{name} speaks version {version} of the wire format but this side speaks {_wire.VERSION}; "
            "install the same typednn on both"
        )
    if not (their_limit.isascii() and their_limit.isdigit()) or int(their_limit) < _wire.SMALLEST_LIMIT:
        raise PeerLostError(f"{name} sent a malformed greeting")
    _start_threads_without_preemption()
    gloo: Any = dist.ProcessGroupGloo
    # The default device binds whatever the host's name resolves to.
    device = gloo.create_device(hostname=place.own_address, lazy_init=False)
    options = gloo_options(gloo, device, timedelta(seconds=timeout), threads=1)
    # The owner gets two messages in a training step, and the other party one.
    return Link(gloo(store, rank, 2, options), name, timeout, min(limit, int(their_limit)), 2 if rank == 0 else 1)


def _start_threads_without_preemption() -> None:
    """Called in a short-lived thread, whose scheduling policy gloo's thread inherits.

    gloo's thread spins for a lock that a sender holds. If it takes the sender's core, that lasts a whole time slice.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _within(timeout: float, name: str, connect: Callable[[], T]) -> T:
    """Bounds calls that torch lets hang, or retries, when the other end has stopped."""
    results: list[T] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(connect())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(timeout + 0.5)
    if results:
        return results[0]
    if not errors:
        raise _no_answer(name, timeout)
    if isinstance(errors[0], PeerLostError):
        raise errors[0]
    raise PeerLostError(f"could not connect to {name}: {str(errors[0]).partition(chr(10))[0]}") from errors[0]


def _no_answer(name: str, timeout: float) -> PeerLostError:
    return PeerLostError(f"{name} did not answer within {timeout:g} s")
