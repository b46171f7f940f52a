from typing import Any, TypeVar, reveal_type
from typing import Literal as L

import torch

from typednn import Cpu, Cuda, Device, Float, Linear, Long, Module, ReLU, Sequential, choose_device, to_device
from typednn.split import Peer, Remote, RemoteModule, connect

D = TypeVar("D", bound=Device)
B = TypeVar("B")


class Front(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(784, 128, device=device)

    def forward(self, x: Float[D, B, L[784]]) -> Float[D, B, L[128]]:
        return self.fc(x)


def local_devices(name: str) -> None:
    reveal_type(connect())  # T: Peer[Cpu]
    reveal_type(connect("127.0.0.1", 29500, device=choose_device()))  # T: Peer[Chosen]
    reveal_type(connect(device="cuda"))  # T: Peer[Cuda[Any]]
    reveal_type(connect(device=name))  # T: Peer[RunTimeDevice]


def handles(peer: Peer[Cuda]) -> None:
    remote = peer.choose_device()
    front = peer.send(Front(Cpu()))
    reveal_type(front)  # T: RemoteModule[Cuda[Any], Front[Remote]]
    reveal_type(front.to_device(remote).to("cuda").cuda().cpu().eval())  # T: RemoteModule[Cuda[Any], Front[Remote]]
    reveal_type(front.device)  # T: Remote
    reveal_type(front.fetch())  # T: Front[Cuda[Any]]
    front.to(remote)
    # E: to_device() returns a copy and leaves "front" as it was; use the result, or call to() [discarded-move]
    front.to_device(remote)
    for x, y in peer.data("train", Float[Remote, Any, L[784]], Long[Remote, Any]).batches(64):
        reveal_type(x)  # T: RemoteTensor[Tensor[Remote, Floating, tuple[Any, 784]]]
        reveal_type(front(x))  # T: Tensor[Cuda[Any], Floating, tuple[Any, 128]]
        reveal_type(y.fetch())  # T: Tensor[Cuda[Any], I64, tuple[Any]]
        Linear(128, 10, device=Cuda())(front(x))
        # E: "Linear" wants shape (..., 64) but "front(x)" has shape (?, 128); change in_features or the shape of front(x) [shape-mismatch]
        Linear(64, 10, device=Cuda())(front(x))
        # E: "Linear" is on cpu but "front(x)" is on cuda; move the layer there [device-mismatch]
        Linear(128, 10)(front(x))


def private_modules(peer: Peer[Cuda]) -> None:
    front = peer.module("front", Front[Remote]).to_device(peer.choose_device())
    x, _ = peer.data("train", Float[Remote, Any, L[784]])[:8]
    reveal_type(front)  # T: RemoteModule[Cuda[Any], Front[Remote]]
    reveal_type(front(x))  # T: Tensor[Cuda[Any], Floating, tuple[Any, 128]]
    # E: "Linear" wants shape (..., 64) but "front(x)" has shape (?, 128); change in_features or the shape of front(x) [shape-mismatch]
    Linear(64, 10, device=Cuda())(front(x))
    Linear(64, 10, device=Cuda())(peer.module("untyped")(x))


def library_layers(peer: Peer[Cpu]) -> None:
    front = peer.send(Sequential(Linear(784, 128), ReLU()))
    x, y = peer.data("train", Float[Remote, Any, L[784]])[:8]
    reveal_type(front(x))  # T: Tensor[Cpu, F32, tuple[Any, 128]]
    reveal_type(front.fetch()[0])  # T: Linear[Cpu, 784, 128, F32]
    reveal_type(front(peer.data("untyped")[:8][0]))  # T: Tensor[Cpu, F32, tuple[*tuple[int, ...], 128]]
    # E: "Linear" (layer 0) wants shape (..., 784) but "peer.data(...)[...][0]" has shape (?, 100); change in_features or the shape of peer.data(...)[...][0] [shape-mismatch]
    front(peer.data("small", Float[Remote, Any, L[100]])[:8][0])
    # E: "front" is on the peer but "torch.zeros(...)" is on cpu [device-mismatch]
    front(torch.zeros(8, 784))
    reveal_type(front(peer.send(torch.zeros(8, 784))))  # T: Tensor[Cpu, F32, tuple[8, 128]]
    head = peer.send(Linear(32, 10))
    reveal_type(head.loss(peer.send(torch.zeros(8, 32)), y))  # T: Tensor[Cpu, Floating, tuple[()]]
    # E: "Linear" wants shape (..., 32) but "peer.send(...)" has shape (?, 128); change in_features or the shape of peer.send(...) [shape-mismatch]
    head.loss(peer.send(front(x)), y)
    # E: "head" is on the peer but "torch.zeros(...)" is on cpu [device-mismatch]
    head.loss(torch.zeros(8, 32), y)


def the_peers_device_is_not_local(remote: Remote) -> None:
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    Linear(2, 3, device=remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    Front(remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    copy = Front(Cpu()).to_device(remote)
    model = Front(Cpu())
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    model.to(remote)
    model(torch.zeros(1, 784))
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    torch.zeros(3, device=remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    moved = torch.zeros(3).to(remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    pair = to_device((torch.zeros(3), ReLU()), remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    torch.nn.Linear(2, 3).to(remote)
    # E: "remote" is the peer's device but this value is local; use a local device, or peer.send(...) it first [device-mismatch]
    connect(device=remote)


def place(peer: Peer[D], remote: Remote) -> RemoteModule[D, Front[Remote]]:
    print(remote, remote.name)
    return peer.send(Front(Cpu())).to_device(remote)


def bring_back(front: RemoteModule[D, Front[Remote]], remote: Remote) -> Front[D]:
    return front.to(remote).fetch()


def helpers_are_fine(peer: Peer[Cpu]) -> None:
    front = place(peer, peer.choose_device())
    reveal_type(bring_back(front, front.device))  # T: Front[Cpu]
    stock = peer.send(torch.nn.Linear(784, 8))
    stock(peer.data("train")[:8][0]).sum().backward()
