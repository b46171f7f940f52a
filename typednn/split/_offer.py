"""What an owner lets a peer use, and the one place that decides what may meet its data."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final, TypeAlias, TypeVar

import torch

from typednn import DeviceError, DTypeError, ShapeError
from typednn.split._checkpoints import Checkpoint
from typednn.split._data import Data
from typednn.split._errors import PeerError
from typednn.split._held import HeldModule

T = TypeVar("T")
Loss: TypeAlias = Callable[[Any, Any], torch.Tensor]

_log: Final = logging.getLogger("typednn.split")


def offered(what: str, choices: Mapping[str, T], name: str) -> T:
    if name not in choices:
        raise PeerError(f"the {what} {name!r} is not offered; the owner offers {', '.join(choices) or 'none'}")
    return choices[name]


@dataclass(frozen=True)
class Offer:
    classes: Mapping[str, type]
    data: Mapping[str, Data]
    losses: Mapping[str, Loss]
    trust_peer: bool
    share_checkpoints: bool | None

    def require_may_run(self, held: HeldModule, fed: list[int], *, meets_unshared_labels: bool) -> None:
        """`fed` has the positions of the arguments that are the owner's inputs."""
        if self.trust_peer:
            return
        if held.privacy is not None:
            held.privacy.require_one_use(held.name, fed)
        elif fed or meets_unshared_labels:
            what = "inputs" if fed else "unshared labels"
            raise PeerError(
                f"a module that the peer sent could give away the owner's {what}; use one of the owner's private "
                "modules, with peer.module(name), or have the owner pass Owner(..., trust_peer=True)"
            )

    def require_may_resume(self, checkpoint: Checkpoint, fingerprint: str, *, saved_by_this_peer: bool) -> None:
        if not checkpoint.weights.exists():
            raise PeerError(f"the owner has no checkpoint of {checkpoint.name!r}")
        note = checkpoint.note()
        if note.get("private"):
            raise PeerError(f"the checkpoint {checkpoint.name!r} is of a private module, and stays with the owner")
        is_shared = self.share_checkpoints
        if is_shared is None:
            is_shared = self.trust_peer and note.get("key", fingerprint) == fingerprint
        if not is_shared and not saved_by_this_peer:
            raise PeerError(
                f"the checkpoint {checkpoint.name!r} is an earlier peer's; "
                "the owner can hand it on with Owner(..., share_checkpoints=True)"
            )

    @contextmanager
    def discreetly(self, doing: str) -> Iterator[None]:
        """Keeps back the text of an error, which may quote the data, as in "Target 7 is out of bounds"."""
        try:
            yield
        except Exception as error:
            if self.trust_peer:
                raise
            _log.exception("%s failed", doing)
            kind = type(error) if type(error) in (DeviceError, DTypeError, ShapeError) else PeerError
            raise kind(
                f"{doing} raised {type(error).__name__}; its text may quote the data, so it is in the owner's log only"
            ) from None
