"""Members that are optional, or are replaced after their module was built, and stock layers among typed ones."""

from typing import Any, Generic, NamedTuple, TypeVar, reveal_type
from typing import Literal as L

import torch
from torch import nn

from typednn import Conv2D, Cpu, Device, Dim, Float, Linear, MaxPool2D, Module, ReLU, Sequential
from typednn.split import Peer, Remote

D = TypeVar("D", bound=Device)
B = TypeVar("B")
N = TypeVar("N")


class Optional(Module[D]):
    def __init__(self, bias: bool, device: D) -> None:
        super().__init__(device)
        if bias:
            self.bias = nn.Parameter(torch.zeros(4, device=device))
            nn.init.zeros_(self.bias)
        else:
            self.register_parameter("bias", None)
        self.register_buffer("cache", None)
        self.register_buffer("scale", None)
        # E: "self.scale" is on cpu but "Optional" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.scale = torch.ones(4)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[4]]:
        if self.cache is None:
            self.cache = x.detach()
        reveal_type(self.bias)  # T: Parameter[D, F32, tuple[4]]
        return x if self.bias is None else x + self.bias


class Net(Module[D], Generic[D, N]):
    def __init__(self, classes: Dim[N], device: D) -> None:
        super().__init__(device)
        self.fc = Linear(4, classes, device=device)
        self.pool = MaxPool2D(2)
        self.conv = Conv2D(1, 4, 3, device=device)
        self.conv.stride = (2, 2)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, N]:
        return self.fc(x)


def new_head(x: Float[Cpu, L[2], L[4]]) -> None:
    net, same = Net(10, Cpu()), Net(10, Cpu())
    net.fc = Linear(4, 3)
    same.fc = Linear(4, 10)
    same.fc.weight = nn.Parameter(torch.zeros(10, 4))
    reveal_type(net(x))  # T: Tensor[Cpu, Floating, tuple[2, Any]]
    reveal_type(same(x))  # T: Tensor[Cpu, Floating, tuple[2, 10]]
    # E: "Net" is on cpu but "x.cuda()" is on cuda; move the layer there [device-mismatch]
    net(x.cuda())


def new_settings(x: Float[Cpu, L[1], L[1], L[9], L[9]], net: Net[Cpu, L[10]], wide: bool) -> None:
    conv, model = Conv2D(1, 4, 3), Sequential(Conv2D(1, 4, 3), ReLU())
    if wide:
        conv.stride = (2, 2)
    model[0].padding = (1, 1)
    net.pool.stride = 1
    reveal_type(conv(x).shape[2])  # T: int
    reveal_type(model(x).shape[2])  # T: int
    reveal_type(net.pool(x))  # T: Any
    reveal_type(net.conv(x).shape[2])  # T: int


def stock_layers(x: Float[Cpu, L[2], L[4]]) -> None:
    reveal_type(Sequential(Linear(4, 8), nn.ELU(), nn.Dropout())(x))  # T: Tensor[Cpu, F32, tuple[2, 8]]
    # E: "Linear" (layer 2) wants shape (..., 7) but the output of layer 0 has shape (..., 8); change in_features or the layer before it [shape-mismatch]
    Sequential(Linear(4, 8), nn.ELU(), Linear(7, 2))
    Linear(9, 2)(x.new(6, 9))


class Codes(NamedTuple, Generic[D, B]):
    mean: Float[D, B, L[4]]
    spread: Float[D, B, L[2]]


class Encoder(Module[D]):
    def forward(self, x: Float[D, B, L[4]]) -> Codes[D, B]:
        # E: "Codes" wants shape (B, 4) but "x[...]" has shape (B, 2); change one to match the other [shape-mismatch]
        Codes(x[:, :2], x)
        return Codes(x, x[:, :2])


def remote_named_tuple(peer: Peer[Cpu]) -> None:
    codes = peer.send(Encoder(Cpu()))(peer.data("x", Float[Remote, Any, L[4]])[:2][0])
    reveal_type(codes)  # T: tuple[Tensor[Cpu, Floating, tuple[Any, 4]], Tensor[Cpu, Floating, tuple[Any, 2]]]
