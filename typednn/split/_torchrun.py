"""Under torchrun an owner opens any free port, and says which in torchrun's store.

The store is not trusted: whoever is met at that address must still have the key.
"""

import json
import os
import time
from datetime import timedelta
from functools import cache
from typing import Any, Final

import torch.distributed as dist
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from typednn.split._errors import PeerLostError
from typednn.split._meeting import RETRY_SECONDS, Door, listener_at, reach

_VARIABLES: Final = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE")


def open_door(key: str, timeout: float) -> Door:
    rank, count = _ranks()
    store, own_address = _store(timeout)
    if os.environ.get("LOCAL_WORLD_SIZE") == str(count):
        own_address = "127.0.0.1"
    door = Door(own_address, 0, key)
    store.set(_entry(rank), json.dumps([own_address, door.port]))
    return door


def find_owner(rank: int | None, timeout: float) -> tuple[str, int, str]:
    """The owner's address and port, and what to call that place."""
    own, count = _ranks()
    others = [other for other in range(count) if other != own]
    if rank is None and len(others) == 1:
        rank = others[0]
    if rank is None or rank not in others:
        raise ValueError(f"rank must be the owner's, one of {others}, got {rank}")
    deadline = time.monotonic() + timeout
    store, _ = _store(timeout)
    try:
        # The store's own wait would ignore Ctrl-C.
        while not store.check([_entry(rank)]):
            if time.monotonic() >= deadline:
                raise PeerLostError(f"the owner at rank {rank} did not answer within {timeout:g} s")
            time.sleep(RETRY_SECONDS)
        address, port = json.loads(store.get(_entry(rank)))
    except dist.DistError as error:
        raise PeerLostError(f"torchrun's store was lost while waiting for the owner at rank {rank}") from error
    return address, port, f"rank {rank}"


def _ranks() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if missing := [name for name in _VARIABLES if name not in os.environ]:
        raise ValueError(f"give an address and a port, or start with torchrun ({missing[0]} is not set)")
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def _entry(owner: int) -> str:
    return f"typednn.split/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{owner}"


def _store(timeout: float) -> tuple[Any, str]:
    """The store, and this machine's address as the store sees it."""
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if _ranks()[0] == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True" and not dist.is_initialized():
        return _hosted(address, port)
    # torch's own retries overshoot their timeout and fill the log, so wait for the port first.
    with reach(address, port, time.monotonic() + timeout, timeout) as probe:
        own, theirs = probe.getsockname()[0], probe.getpeername()[0]
    try:
        return TCPStore(theirs, port, timeout=timedelta(0, timeout)), own
    except dist.DistError as error:
        raise PeerLostError(f"torchrun's store at {address}:{port} did not answer") from error


@cache
def _hosted(address: str, port: int) -> tuple[Any, str]:
    """A store that listens on this address alone; left to itself, torch's listens on all of them."""
    listener = listener_at(address, port)
    own = listener.getsockname()[0]
    return TCPStore(own, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()), own
