"""Handles to a module and an optimizer that the owner holds."""

import weakref
from collections.abc import Mapping
from inspect import currentframe
from typing import TYPE_CHECKING, Any, Generic, Self

import torch
from typing_extensions import TypeVar

from typednn import Device, DeviceError, Float, OnDevice, to_device
from typednn.split._batches import RemoteLabels, RemoteTensor
from typednn.split._client import Client, Key
from typednn.split._crossing import run_remotely
from typednn.split._oversight import Progress
from typednn.split._recipe import Recipe, rebuild, restore_attributes
from typednn.split._remote import Remote, device_of_peer, name_for_peer
from typednn.split._values import decode, encode

D = TypeVar("D", bound=Device, covariant=True, default=Any)
M = TypeVar("M", covariant=True, default=Any)


class RemoteOptimizer:
    """An optimizer on the owner, from `RemoteModule.optimizer`."""

    __module__ = "typednn.split"

    def __init__(self, client: Client, key: Key, module: Key, progress: Progress) -> None:
        self._client = client
        self._key = key
        self._module = module
        self._progress = progress

    def zero_grad(self) -> None:
        self._client.tell("zero_grad", key=self._key.number)
        self._progress.note_zero_grad()

    def step(self) -> None:
        """Starts the step and returns. An error in it is raised by the next request."""
        self._progress.note_step()
        self._client.start("step", key=self._key.number)

    def configure(self, **options: object) -> None:
        """Changes options from the next step on, as in `configure(lr=0.01)`."""
        self._client.ask("configure", key=self._key.number, options=_plain(options))


def _plain(options: dict[str, object]) -> object:
    tensors: list[torch.Tensor] = []
    encoded = encode(options, tensors)
    if tensors:
        raise TypeError("a remote optimizer's options are plain values, not tensors")
    return encoded


class RemoteModule(Generic[D, M]):
    """A module of type `M` on the owner, whose results arrive on the local device `D`.

    From `Peer.send`, or from `Peer.module` for a private one, whose weights cannot be read or set.
    """

    __module__ = "typednn.split"

    def __init__(
        self, client: Client, key: Key, recipe: Recipe, device: str, name: str | None, progress: Progress
    ) -> None:
        self._client = client
        self._key = key
        self._recipe = recipe
        self._device = device
        self._name = name
        self._progress = progress

    def __repr__(self) -> str:
        return f"RemoteModule({self._progress.name} on {self.device})"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            has_advice = name in ("parameters", "named_parameters")
            advice = "; they are on the peer, so use its optimizer() and typednn.split.clip_grad_norm_"
            raise AttributeError(f"a RemoteModule has no {name!r}{advice if has_advice else ''}")

    @property
    def device(self) -> Remote:
        return device_of_peer(self._client, self._device)

    def __call__(self, *inputs: RemoteTensor[Any]) -> Any:
        """Runs the module on the owner. The result is a local tensor, and `backward()` reaches through it."""
        self._note_caller()
        return run_remotely(self._client, self._key, self._progress, *self._parts(inputs))

    def loss(self, input: RemoteTensor[Any], labels: RemoteLabels[Any, Any], name: str | None = None) -> "Float[D]":
        """Runs the module and then one of the owner's losses, by default its first, on labels that stay there."""
        sources, tensors = self._parts((input,))
        if not isinstance(labels, RemoteLabels) or labels._source.client is not self._client:
            raise DeviceError("the labels are not this peer's; pass those of one of its batches, without fetch()")
        self._note_caller()
        request, tensors = [name, labels._source.name], [*tensors, labels._rows]
        loss: Float[D] = run_remotely(self._client, self._key, self._progress, sources, tensors, request)
        return loss

    def _note_caller(self) -> None:
        """A module that calls this in its `forward` seems to own it, but its `parameters()` leave it out."""
        frame = currentframe()
        for _ in range(2):
            frame = frame and frame.f_back
        if frame and frame.f_code.co_name == "forward":
            if isinstance(caller := frame.f_locals.get("self"), torch.nn.Module):
                self._progress.caller = weakref.ref(caller)

    def _parts(self, inputs: tuple[RemoteTensor[Any], ...]) -> tuple[list[str | None], list[torch.Tensor]]:
        for x in inputs:
            if isinstance(x, torch.Tensor):
                raise DeviceError(f"the module is on {self.device} but its input is on {x.device}; pass peer.send(x)")
            if not isinstance(x, RemoteTensor):
                raise TypeError(f"a remote module takes a batch's inputs or peer.send(x), got a {type(x).__name__}")
            if x._client is not self._client:
                raise DeviceError("the module and its input are with different peers")
        return [None if x._source is None else x._source.name for x in inputs], [x._tensor for x in inputs]

    def to_device(self, device: str | torch.device | int) -> "RemoteModule[D, M]":
        """A copy on one of the peer's devices. A name such as `"cuda"` means the peer's."""
        key, target = self._client.new_key(), name_for_peer(self._client, device)
        found, _ = self._client.ask("copy", key=key.number, source=self._key.number, device=target)
        return RemoteModule(self._client, key, self._recipe, found, self._name, self._progress.of_a_copy())

    def to(self, device: str | torch.device | int) -> Self:
        """Moves the module, and its optimizer's state, in place to one of the peer's devices."""
        self._device, _ = self._client.ask("move", key=self._key.number, device=name_for_peer(self._client, device))
        return self

    def cuda(self, device: str | torch.device | int | None = None) -> Self:
        """Moves the module in place to the peer's GPU."""
        return self.to("cuda" if device is None else f"cuda:{device}" if isinstance(device, int) else device)

    def cpu(self) -> Self:
        """Moves the module in place to the peer's CPU. It is `fetch` that brings it here."""
        return self.to("cpu")

    def train(self, mode: bool = True) -> Self:
        self._client.ask("train", key=self._key.number, mode=mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def optimizer(self, kind: type[torch.optim.Optimizer], **options: object) -> RemoteOptimizer:
        """One of torch's optimizers for the module's weights, as in `optimizer(torch.optim.SGD, lr=0.1)`."""
        if not isinstance(kind, type) or getattr(torch.optim, kind.__name__, None) is not kind:
            raise TypeError(f"a remote optimizer is one of the classes in torch.optim, got {kind!r}")
        key = self._client.new_key()
        request = {"key": key.number, "module": self._key.number, "kind": kind.__name__, "options": _plain(options)}
        self._client.ask("optimizer", **request)
        if self._name is not None:
            self._client.kept[self._name] = self._key
        self._progress.has_optimizer = True
        return RemoteOptimizer(self._client, key, self._key, self._progress)

    def fetch(self) -> "OnDevice[M, D]":
        """A copy of the module as it is now, on the local device."""
        state, tensors = self._client.ask("fetch", key=self._key.number)
        module: Any = rebuild(*self._recipe, state, tensors, self._client.link.limit)
        restore_attributes(module, state)
        module = to_device(module, self._client.device)
        self._progress.note_local_twin(module)
        fetched: OnDevice[M, D] = module
        return fetched

    def state_dict(self) -> dict[str, Any]:
        """A copy of the weights, on the CPU."""
        return dict(decode(*self._client.ask("state_dict", key=self._key.number)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replaces all of the weights in place, or none. The optimizer carries on."""
        tensors: list[torch.Tensor] = []
        encoded = encode(dict(state), tensors)
        self._client.ask("load_state_dict", tensors, key=self._key.number, state=encoded)

    def save(self) -> None:
        """Has the owner write the weights and the optimizer's state to its `checkpoints` folder."""
        self._client.ask("save", key=self._key.number)
