"""All that an owner holds, from one peer to the next. Training is not let go until it has been saved."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeGuard, TypeVar

import torch

from typednn import DeviceError, WeightsError
from typednn._moves.placement import device_of
from typednn.split._checkpoints import Checkpoint, require_name
from typednn.split._errors import PeerError
from typednn.split._held import HeldModule, Privacy

T = TypeVar("T")


class Holdings:
    def __init__(self, folder: Path | None, fingerprint: str, max_held: int) -> None:
        self.folder = folder
        self.fingerprint = fingerprint
        self.max_held = max_held
        self.private: dict[str, HeldModule] = {}
        # What the latest peer has a handle to, by its key.
        self.by_key: dict[int, object] = {}
        # Trained modules with no handle: the latest peer's, and those of the peers before it.
        self._dropped: list[HeldModule] = []
        self._left_behind: list[HeldModule] = []
        # Held during a request, so that another thread saves between steps.
        self.lock = threading.RLock()

    def checkpoint(self, name: str) -> Checkpoint | None:
        return None if self.folder is None else Checkpoint(self.folder, name)

    def add_private(self, modules: Mapping[str, torch.nn.Module], *, resume: bool) -> None:
        for name, module in modules.items():
            if not isinstance(module, torch.nn.Module):
                raise TypeError(f"the private module {name!r} is a {type(module).__name__}; pass a torch.nn.Module")
            checkpoint, privacy = self.checkpoint(require_name(name, ValueError)), Privacy()
            held = self.private[name] = HeldModule(module, name, "cpu", checkpoint, privacy)
            if checkpoint is None or not checkpoint.exists():
                continue
            if not resume:
                raise WeightsError(
                    f"{self.folder} already has a checkpoint of {name!r}; "
                    "pass Owner(..., resume=True) to go on from it, or another folder to start afresh"
                )
            note = checkpoint.note()
            if note.get("private") is False:
                raise WeightsError(f"a peer sent the module in {checkpoint.weights}, so its weights are not private")
            held.optimizer_state, privacy.fed = checkpoint.read(module), note.get("fed")

    def begin_session(self) -> None:
        with self.lock:
            earlier = [*self._left_behind, *self._latest()]
            self._left_behind = [held for held in earlier if self._must_keep(held)]
            self.by_key, self._dropped = {}, []
            for held in self.private.values():
                held.device = str(device_of(held.module) or "cpu")
                if held.device == "meta":
                    raise DeviceError(f"the private module {held.name!r} is on meta, where it has no weights")
                held.module.zero_grad()

    def end_session(self) -> None:
        """Leaves each private module, which the owner has in hand, as the peer trained it or a copy of it."""
        with self.lock:
            for own in self.private.values():
                assert own.privacy is not None
                leader, own.privacy.leader = own.privacy.leader, None
                if leader is not None and leader is not own:
                    self._take_over(own, leader)
            self.by_key = {key: item for key, item in self.by_key.items() if self._is_peers(item)}

    def _take_over(self, own: HeldModule, leader: HeldModule) -> None:
        if own.has_unsaved_training and self.folder is not None:
            earlier = own.copy(own.device)
            earlier.training_turn, earlier.has_unsaved_training = own.training_turn, True
            earlier.optimizer_state = own.state_of_optimizer()
            self._dropped.append(earlier)
        own.module.load_state_dict(leader.module.state_dict())
        own.optimizer, own.optimizer_state = leader.optimizer, leader.optimizer_state
        own.training_turn, own.has_unsaved_training = leader.training_turn, leader.has_unsaved_training
        self.by_key = {key: item for key, item in self.by_key.items() if item is not leader}
        self._dropped = [held for held in self._dropped if held is not leader]

    def hold(self, key: int, item: object) -> None:
        if (count := len(self.by_key) + len(self._dropped) + len(self._left_behind)) >= self.max_held:
            unsaved = ", and save() each trained module before dropping it" if count > len(self.by_key) else ""
            raise PeerError(
                f"the owner already holds {count} modules, optimizers and forward passes, its limit; "
                f"call backward() on results or drop them, and evaluate under torch.no_grad(){unsaved}"
            )
        self.by_key[key] = item

    def get(self, key: int, kind: type[T]) -> T:
        item = self.by_key.get(key)
        if not isinstance(item, kind):
            raise PeerError(f"the owner holds no such object (key {key!r})")
        return item

    def release(self, keys: Iterable[int]) -> None:
        for key in keys:
            item = self.by_key.pop(key, None)
            if isinstance(item, HeldModule) and self._must_keep(item):
                self._dropped.append(item)

    def modules(self) -> dict[str, torch.nn.Module]:
        """Of those that share a name, the foremost has it, and other trained ones are NAME.1, NAME.2, ..."""
        named: dict[str, torch.nn.Module] = {}
        rivals: Counter[str] = Counter()
        with self.lock:
            for held in _foremost_first([*self._latest(), *self.private.values()]):
                if held.name not in named:
                    named[held.name] = held.module
                elif held.training_turn:
                    rivals[held.name] += 1
                    named[f"{held.name}.{rivals[held.name]}"] = held.module
        return named

    def save(self) -> None:
        """One module that cannot be written does not keep the others from it."""
        written: set[str] = set()
        errors: list[Exception] = []
        with self.lock:
            for held in _foremost_first([*self._left_behind, *self._latest(), *self.private.values()]):
                assert held.checkpoint is not None
                is_overtaken = held.training_turn < held.checkpoint.training_turn
                if is_overtaken or held.checkpoint.name in written or not held.checkpoint.may_write():
                    if not held.training_turn:
                        continue
                    held.checkpoint = held.checkpoint.spare()
                written.add(held.checkpoint.name)
                try:
                    held.save(self.fingerprint)
                except Exception as error:
                    errors.append(error)
            self._left_behind = [held for held in self._left_behind if held.has_unsaved_training]
        if errors:
            raise errors[0]

    def _latest(self) -> list[HeldModule]:
        """The latest peer's modules, and its copies of the private ones."""
        return [*self._dropped, *filter(self._is_peers, self.by_key.values())]

    def _is_peers(self, item: object) -> TypeGuard[HeldModule]:
        return isinstance(item, HeldModule) and item is not self.private.get(item.name)

    def _must_keep(self, held: HeldModule) -> bool:
        return self.folder is not None and held.has_unsaved_training and self._is_peers(held)


def _foremost_first(modules: list[HeldModule]) -> list[HeldModule]:
    """First the one that began to train last; of untrained ones, the last with an optimizer, or else the last."""
    return sorted(modules, key=lambda held: (held.training_turn, held.optimizer is not None))[::-1]
