"""Objects that are changed from outside their class, or out of mypy's sight, and tensors kept on the CPU."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar, reveal_type
from typing import Literal as L

import torch
from torch import nn

from typednn import Conv2D, Cpu, Cuda, Device, Dim, Embedding, Float, Linear, Meta, Module, choose_device, to_device

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
W = TypeVar("W")


def mask(size: int, device: torch.device, other: torch.device | None = None) -> torch.Tensor:
    return torch.ones(size, size, device=device)


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(4, 3, device=device)
        self.mask = mask(4, device, choose_device())
        self.scale = torch.tensor(4.0).sqrt()
        # E: "self.count" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.register_buffer("count", torch.tensor(0))
        # E: "self.gain" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[3]]:
        self.seen = x.cpu().detach()
        reveal_type(self.seen)  # T: Tensor[Any, Floating, tuple[Any, 4]]
        return self.fc(x) / self.scale

    def predict(self, x: Float[Cpu, B, L[4]]) -> None:
        self(x)  # E: "Net" is on D but "x" is on cpu; pass x.to(self.device) [device-mismatch]
        self.cpu()
        self(x).detach().numpy()


def captured(x: Float[Cuda, L[2], L[4]]) -> None:
    moved, left = Net(Cpu()), Net(Meta())

    def evaluate() -> None:
        print(moved(x) + x[:, :3])
        reveal_type(moved(x))  # T: Tensor[Any, Floating, tuple[2, 3]]
        left(x)  # E: "Net" is on meta but "x" is on cuda; pass x.to(left.device) [device-mismatch]

    moved.to(Cuda())
    evaluate()


def added(x: Float[Cpu, L[2], L[4]]) -> None:
    net = Net(Cpu())
    net.head = Linear(3, 2)
    net.fc.lora = nn.Parameter(torch.zeros(2, 4))
    print(net.fc.lora.shape)
    net.register_buffer("mean", torch.zeros(4))
    for _ in range(2):
        net.head(net(x - net.mean))
    reveal_type(net(x))  # T: Tensor[Cpu, Floating, tuple[2, 3]]
    print(net.tail)  # E: "Net[Cpu]" has no attribute "tail" [attr-defined]


def resized(x: Float[Cpu, L[2], L[4]]) -> None:
    conv, table, fc, scaled = Conv2D(3, 8, 3), Embedding(5, 4), Linear(4, 3), Linear(4, 3)
    conv.weight = nn.Parameter(conv.weight.sum(1, keepdim=True))
    conv(torch.randn(2, 1, 8, 8))
    table.weight = nn.Parameter(torch.cat([table.weight, torch.zeros(2, 4)]))
    fc.weight = nn.Parameter(fc.weight[:2].clone())
    scaled.weight = nn.Parameter(scaled.weight * 2)
    reveal_type(fc(x))  # T: Tensor[Cpu, Floating, tuple[2, Any]]
    reveal_type(scaled(x))  # T: Tensor[Cpu, F32, tuple[2, 3]]


def assigned(x: Float[Cpu, L[2], L[4]]) -> None:
    net = Net(Meta())
    net.load_state_dict(Net(Cpu()).state_dict())
    net(x)  # E: "Net" is on meta but "x" is on cpu; pass x.to(net.device) [device-mismatch]
    net.load_state_dict(Net(Cpu()).state_dict(), assign=True)
    net(x)


@dataclass
class Config(Generic[W]):
    width: Dim[W]


class Agent:
    def __init__(self) -> None:
        self.state = torch.zeros(1, 4)


def overridden(net: Net[Cuda]) -> None:
    config, agent = Config(8), Agent()
    config.width = 16
    reveal_type(Linear(config.width, 2))  # T: Linear[Cpu, Any, 2, F32]
    agent.state = torch.zeros(7, 4, device=Cuda())
    net(agent.state)


def asserted(x: Float[D, B, W], y: Float[D, T, W]) -> Float[D, B, W]:
    torch._assert(x.shape == y.shape, "shapes differ")  # type: ignore[no-untyped-call, unused-ignore]
    return x + y


def prepare(value: T, where: str) -> T:
    if isinstance(value, torch.nn.Module):
        value.to(where)
    return value


def prepared(x: Float[Cpu, L[2], L[4]]) -> None:
    reveal_type(prepare(Net(Cpu()), "cuda"))  # T: Net[Any]
    reveal_type(prepare(x, "cuda"))  # T: Tensor[Any, Floating, tuple[2, 4]]
    reveal_type(prepare([1], "cuda"))  # T: list[int]


@dataclass
class Batch:
    x: Float[Cpu, int, L[4]]


class Pair(NamedTuple):
    x: Float[Cpu, int, L[4]]


def records(batch: Batch, pair: Pair, net: Net[Cuda]) -> None:
    net(batch.x)  # E: "Net" is on cuda but "batch.x" is on cpu; pass batch.x.to(net.device) [device-mismatch]
    batch = to_device(batch, "cuda")
    moved = to_device([pair], "cuda")
    net(batch.x)
    net(moved[0].x)
    net(moved[0][0])
    net(to_device(Batch(torch.zeros(2, 4)), "cuda").x)
