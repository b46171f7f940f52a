"""The connection to an owner, as the other party sees it."""

from contextlib import suppress
from typing import Any, Generic, Never, Self, overload
from weakref import WeakKeyDictionary, WeakSet

import torch
from typing_extensions import TypeForm, TypeVar

from typednn import Cpu, Device, OnDevice
from typednn._moves.placement import placed
from typednn.split import _meeting, _torchrun
from typednn.split._batches import RemoteData, RemoteTensor, Source
from typednn.split._client import Client
from typednn.split._declared import declared_module, require_declared
from typednn.split._errors import PeerLostError
from typednn.split._handles import RemoteModule
from typednn.split._keys import chosen_key
from typednn.split._oversight import Progress
from typednn.split._recipe import describe, state_of
from typednn.split._remote import Remote, device_of_peer, name_for_peer
from typednn.split._wire import DEFAULT_LIMIT

D = TypeVar("D", bound=Device, covariant=True, default=Any)
Local = TypeVar("Local", bound=Device, default=Cpu)
M = TypeVar("M", bound=torch.nn.Module)
P = TypeVar("P", default=Any)
T = TypeVar("T", bound=torch.Tensor)
X = TypeVar("X", default=Any)
Y = TypeVar("Y", default=Any)


class Peer(Generic[D]):
    """An owner, from `connect`. What comes from it arrives on the local device `D`."""

    __module__ = "typednn.split"

    def __init__(self, client: Client) -> None:
        self._client = client
        self._modules_sent = 0
        self._families: WeakKeyDictionary[torch.nn.Module, WeakSet[Progress]] = WeakKeyDictionary()
        self._private: dict[str, RemoteModule[D, Any]] = {}

    def choose_device(self, name: str | torch.device | int | None = None) -> Remote:
        """The peer's best device, or the one named. Raises `DeviceError`, listing those it has, if that is absent."""
        wanted = None if name is None else name_for_peer(self._client, name)
        return device_of_peer(self._client, self._client.ask("device", name=wanted)[0])

    # A value of unknown type fits this first, and is then not taken for a module.
    @overload
    def send(self, value: Never, *, name: str | None = None, resume: bool = False) -> Any: ...
    @overload
    def send(
        self, value: M, *, name: str | None = None, resume: bool = False
    ) -> "RemoteModule[D, OnDevice[M, Remote]]": ...
    @overload
    def send(self, value: T) -> "RemoteTensor[OnDevice[T, Remote]]": ...
    def send(self, value: Any, *, name: str | None = None, resume: bool = False) -> Any:
        """Copies a module to the peer's CPU, or makes a tensor an input for its modules, gradient included.

        `name` is the module's name in the owner's checkpoints, by default "0", "1", ... in the order sent.
        With `resume` the owner loads its checkpoint of that name; without, it refuses a name that has one.
        """
        if isinstance(value, torch.Tensor):
            return RemoteTensor(self._client, value)
        if not isinstance(value, torch.nn.Module):
            raise TypeError(f"send takes a module or a tensor, got a {type(value).__name__}")
        recipe, (state, tensors), key = describe(value), state_of(value), self._client.new_key()
        sent_as = str(self._modules_sent) if name is None else name
        request = {"key": key.number, "name": sent_as, "recipe": recipe[0], "state": state, "resume": resume}
        has_weights_to_train, _ = self._client.ask("module", tensors, **request)
        self._modules_sent += 1
        progress = Progress(type(value).__name__, has_weights_to_train, self._families.setdefault(value, WeakSet()))
        progress.note_local_twin(value)
        return RemoteModule(self._client, key, recipe, "cpu", name, progress)

    def module(self, name: str, kind: TypeForm[P] | None = None) -> "RemoteModule[D, OnDevice[P, Remote]]":
        """One of the owner's private modules. Its type, if given, is compared with what the owner has."""
        known = self._private.get(name)
        key = known._key if known else self._client.new_key()
        request = {"key": key.number, "name": name, "declared": declared_module(kind)}
        (device, has_weights_to_train), _ = self._client.ask("private_module", **request)
        if known is None:
            progress = Progress(f"the private module {name!r}", has_weights_to_train, WeakSet())
            self._private[name] = RemoteModule(self._client, key, (None, {}), device, None, progress)
        return self._private[name]

    def data(
        self, name: str, inputs: TypeForm[X] | None = None, labels: TypeForm[Y] | None = None
    ) -> "RemoteData[D, OnDevice[X, Remote], OnDevice[Y, Remote]]":
        """One of the owner's data sets. The types of a batch, if given, are compared with what the owner has."""
        source = Source(self._client, name)
        require_declared(f"the inputs of {name!r}", inputs, source.inputs)
        require_declared(f"the labels of {name!r}", labels, source.labels)
        return RemoteData(source)

    def close(self) -> None:
        """Ends the owner's `serve`. Closing twice, or after the peer was lost, does nothing."""
        try:
            with suppress(PeerLostError):
                self._client.close()
        finally:
            self._client.link.close("the connection has been closed")
            self._client.link.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | None = None,
    port: int | None = None,
    *,
    key: str | None = None,
    rank: int | None = None,
    device: Local | str | torch.device | None = None,
    timeout: float = 60,
    max_message_bytes: int = DEFAULT_LIMIT,
) -> Peer[Local]:
    """Connects to the owner at this address and port or, under torchrun, to the one of this `rank`.

    `key` must be the owner's, and has the same default. Results arrive on `device`, by default the CPU. `timeout` is
    the seconds to wait for the owner to arrive, and then for each answer.
    """
    _meeting.require_settings(max_message_bytes, timeout=timeout)
    local = placed(Cpu() if device is None else device)
    key = chosen_key(key)
    if address is not None and port is not None and rank is None:
        place = f"{address}:{port}"
    elif address is None and port is None:
        address, port, place = _torchrun.find_owner(rank, timeout)
    else:
        raise ValueError("give both an address and a port, or under torchrun only the owner's rank")
    return Peer(Client(_meeting.approach(address, port, place, key, timeout, max_message_bytes), local))
