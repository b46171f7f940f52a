"""Verdicts go by what a name stands for, and not by how it is spelt."""

from argparse import ArgumentParser, Namespace
from copy import deepcopy as duplicate
from typing import Any, reveal_type
from typing import Literal as L

import torch
from torch import nn

from typednn import Cpu, Cuda, Float, Linear


class Settings:
    fc = 0


class Net(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.fc, self.head = nn.Linear(4, 2), nn.Linear(4, 2)
        self.settings = settings
        self.settings.fc = 1

    def forward(self, x: Float[Cpu, L[2], L[5]]) -> None:
        # E: "Linear" wants shape (..., 4) but "x" has shape (2, 5); change in_features or the shape of x [shape-mismatch]
        self.fc(x)
        self.head(x)


def unrelated(settings: Settings, anything: Any) -> None:
    settings.fc = 3
    made = Settings()
    made.fc = 4
    anything.head = nn.Linear(5, 2)


def save(layer: nn.Module) -> None:
    layer.cuda()


def functions(x: Float[Cuda, L[4]]) -> None:
    saved, copied = nn.Linear(4, 2), nn.Linear(4, 2)
    save(saved)
    saved(x)
    duplicate(copied)
    # E: "Linear" is on cpu but "x" is on cuda; call copied.to(x.device), or build it there [device-mismatch]
    copied(x)


def options(args: Namespace, parser: ArgumentParser, fast: bool) -> None:
    parser.add_argument("--precision", type=lambda name: getattr(torch, name))
    batch, net = torch.ones(4), Linear(4, 2).to(args.gpu)
    # E: "Linear" is on a device set at run time but "batch" is on cpu; pass batch.to(net.device) [device-mismatch]
    net(batch)
    Linear(4, 2).to(args.precision)(batch)
    Linear(4, 2).to(args.dtype)(batch)
    if args.gpu is None:
        net(batch)
    if not fast:
        net(batch)


def rebinds_its_own(width: int) -> None:
    def inner() -> None:
        nonlocal width
        width = 3


def has_a_namesake(width: int, rows: list[int]) -> None:
    print([width for width in rows])
    reveal_type(torch.ones(width))  # T: Tensor[Cpu, F32, tuple[RunTimeSize['width']]]


def starred_after_a_generator() -> None:
    table = {"k": torch.ones(3)}
    a = torch.ones(2, 3)
    a, *_ = [next(t * 1 for t in table.values()), a.clone()]
    reveal_type(a)  # T: Tensor[Cpu, F32, tuple[3]]
