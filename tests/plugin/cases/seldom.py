# mypy: warn-unreachable
"""Correct code in forms that are seldom written, beside mistakes that must still be seen there."""

from collections import OrderedDict
from typing import Generic, TypeVar, reveal_type
from typing import Literal as L
from unittest import TestCase

import torch
from torch import nn

from typednn import Cpu, Cuda, Device, Dim, Float, Linear, Long, Module, ModuleDict, ModuleList

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")
Text = TypeVar("Text", str, bytes)

model = Linear(4, 2)
model = model.cuda()
late = Linear(4, 2)


def globals_that_moved(x: Float[Cuda, L[4]]) -> None:
    reveal_type(model.device)  # T: Cuda[Any]
    late(x)


globals_that_moved(torch.ones(4, device="cuda"))
late.cuda()


def tested(x: Float[D, B], ids: Long[Cpu, B], rows: list[Float[Cpu, L[3]]]) -> None:
    if x.device.type == "cpu":
        x + ids
    if ids.dtype == torch.float32:
        Linear(1, 1)(ids[:, None])
    [row @ torch.ones(4) for row in rows if len(row) == 4]
    print(x.is_cuda or x + ids)
    match rows[0].shape[0]:
        case 4:
            rows[0] @ torch.ones(4)


def checked_as_copies(text: Text, x: Float[Cpu, B]) -> Text:
    if x.shape[0] == 4:
        x = x + torch.ones(4)
    for _ in range(2):
        x = x * 2
    return text


def meant_to_raise(case: TestCase, x: Float[Cpu, B]) -> None:
    with case.assertRaises(RuntimeError):
        x.to("cuda:9")
    try:  # noqa: SIM105
        x.to("cuda:9")
    except RuntimeError:
        pass


def second_names(x: Float[Cuda, L[4]]) -> None:
    first = nn.Linear(4, 2)
    second = first.eval()
    second.cuda()
    first(x)
    fast = nn.Linear(4, 2)
    fast = torch.compile(fast)
    # E: "Linear" is on cpu but "x" is on cuda; call fast.to(x.device), or build it there [device-mismatch]
    fast(x)


def under_a_manager(x: Float[Cuda, B], flag: bool) -> None:
    y = x
    with torch.no_grad():
        if flag:
            y = x.cpu()
    # E: with the value from line 77, "x" is on cuda but "y" is on cpu; pass y.to(x.device) [device-mismatch]
    x + y


def starred_again() -> None:
    rest = [torch.ones(2)]
    _, *rest = torch.ones(3), torch.ones(3)
    rest[0] + torch.ones(3)


def captured_by_a_pattern(value: tuple[Float[Cpu, L[3]]], flag: bool) -> None:
    x = torch.ones(2) if flag else torch.ones(3)
    match value:
        case (x,):
            x @ torch.ones(3)


def never_ends(x: Float[Cpu, B]) -> Float[Cpu, int]:
    while True:
        x = torch.cat([x, x])
        if x.sum() > 3:
            return x


def collections(flag: bool, given: dict[str, Linear[Cpu, L[2], L[3]]], pairs: list[tuple[str, Linear[Cpu]]]) -> None:
    either = ModuleList([Linear(2, 3) if flag else Linear(2, 4), *given.values()] * 2)
    reveal_type(either[0])  # T: Linear[Cpu, 2, Any, Any]
    reveal_type(ModuleDict({**given, "last": Linear(2, 3)})["a"])  # T: Linear[Cpu, 2, 3, Any]
    reveal_type(ModuleDict(pairs)["a"].device)  # T: Cpu
    named = nn.Sequential(OrderedDict([("up", nn.Linear(2, 5)), ("down", nn.Linear(5, 3))]))
    reveal_type(named(torch.ones(2)))  # T: Tensor[Cpu, F32, tuple[3]]


class Converts(Module[D]):
    def __init__(this, device: D) -> None:
        super().__init__(device)
        this.fc = Linear(4, 2, device=device)
        this.register_buffer("scale", torch.ones(2, device=device))
        this.to(torch.float64)

    def forward(this, x: Float[D, B, L[4]]) -> Float[D, B, L[2]]:
        reveal_type(this.scale.shape[0])  # T: Dim[2]
        return this.fc(x.double())


class Replaces(Converts[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(5, 2, device=device)

    def wider(self, x: Float[D, B, L[5]]) -> None:
        self.fc(x)


class MayKeepWidth(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], ratio: float, device: D) -> None:
        super().__init__(device)
        hidden = round(int(width * ratio))
        self.up = Linear(width, hidden, device=device)
        self.is_same = hidden == width

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        return x + self.up(x)


def joined_sizes(x: Float[Cpu, L[2], L[3]], y: Float[Cpu, L[4]]) -> None:
    reveal_type(torch.ones(x.shape + y.shape))  # T: Tensor[Cpu, F32, tuple[2, 3, 4]]
