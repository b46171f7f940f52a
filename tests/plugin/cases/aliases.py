"""A module that is moved in place takes its other names and its parts along, and nothing else."""

import copy
from dataclasses import dataclass
from typing import Literal as L
from typing import TypeVar, reveal_type

import torch
from torch import nn

from typednn import F32, Cpu, Cuda, Device, Float, Linear, Module, Sequential

D = TypeVar("D", bound=Device)
B = TypeVar("B")
x = torch.zeros(3, 2, device="cuda")


@dataclass
class Config:
    rate: float = 0.1


class Net(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.first = Linear(2, 2, device=device)
        self.second = Linear(2, 2, device=device)

    def forward(self, x: Float[D, B, L[2]]) -> Float[D, B, L[2]]:
        return self.second(self.first(x))


def other_names(config: Config) -> None:
    a = Linear(2, 2)
    b = a
    b.cuda()
    a(x)
    net = Net(config, Cpu())
    raw = net
    net = net.cuda()
    raw(x)
    plain = Net(config, Cpu())
    fast = torch.compile(plain)
    fast.cuda()
    plain(x)


def parts_taken_out(net: Net[Cpu]) -> None:
    first, weight, snapshot = net.first, net.first.weight, net.first.weight.detach()
    net.cuda()
    first(x) @ weight
    # E: "x" is on cuda but "snapshot" is on cpu; pass snapshot.to(x.device) [device-mismatch]
    x @ snapshot


def parts_put_in() -> None:
    a, b, c, d = Linear(2, 2), Linear(2, 2), Linear(2, 2), Linear(2, 2)
    both = Sequential(a, Linear(2, 2))
    both.cuda()
    nn.Sequential(b).cuda()
    listed = nn.ModuleList([c])
    listed.cuda()
    by_name = {"d": d}
    for layer in by_name.values():
        layer.cuda()
    a(x), b(x), c(x), d(x)


def converted() -> None:
    a = Linear(2, 2)
    both = Sequential(a)
    both.double()
    reveal_type(a)  # T: Linear[Cpu, 2, 2, Floating]


class Trainer:
    def __init__(self, net: Net[Cpu]) -> None:
        self.net = net
        self.net.cuda()
        net(x)


def left_behind(config: Config, whole: Net[Cpu]) -> None:
    student, teacher = Net(config, Cpu()), Net(config, Cpu())
    average, moved = copy.deepcopy(student), student.to_device(Cpu())
    student.cuda()
    reveal_type((teacher, average, moved))  # T: tuple[Net[Cpu], Net[Cpu], Net[Cpu]]
    first, second = whole.first, whole.second
    both = Sequential(first, second)
    first.cuda()
    reveal_type((second, whole))  # T: tuple[Linear[Cpu, 2, 2, F32], Net[Any]]
    reveal_type(both.device)  # T: Any


def already_there(layer: Linear[Cuda, L[2], L[2], F32]) -> None:
    same = layer
    same.cuda()
    reveal_type(layer)  # T: Linear[Cuda[Any], 2, 2, F32]
