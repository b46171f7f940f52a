"""Constructors that take no device, written as real projects write them."""

from collections.abc import Callable
from functools import partial
from typing import Literal as L
from typing import TypeVar, reveal_type

import torch
from torch import nn

from typednn import Device, Float, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")


class TakesFactories(Module[D]):
    def __init__(self, norm: Callable[..., nn.Module], act: type[nn.Module]) -> None:
        super().__init__()
        self.norm, self.act = norm(4), act()
        self.scale = nn.Parameter(torch.ones(4))
        self.head = nn.Linear(4, 2)


class Converts(Module[D]):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("steps", torch.arange(4).to(dtype=torch.float32).to(torch.float64).to(dtype))
        self.head = nn.Linear(4, 2)


class TakesBackbone(Module[D]):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.scale = nn.Parameter(torch.ones(4))
        self.head = nn.Linear(4, 2)


class BuildsInSteps(Module[D]):
    def __init__(self) -> None:
        super().__init__()
        self.define_table()
        self.refresh()

    def define_table(self) -> None:
        self.table = nn.Parameter(torch.zeros(4))

    def refresh(self) -> None:
        # E: "self.cache" is on cpu but "BuildsInSteps" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.cache = torch.zeros(4)

    def forward(self) -> None:
        self.refresh()


class TakesTypedPart(Module[D]):
    def __init__(self, part: Module[D]) -> None:
        super().__init__()
        self.part = part
        # E: "self.scale" is on cpu but "TakesTypedPart" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.scale = nn.Parameter(torch.ones(4))


def where_they_are(backbone: nn.Module) -> None:
    factories = TakesFactories(nn.LayerNorm, nn.ReLU)
    converts = Converts(torch.half)
    wrapper = TakesBackbone(backbone)
    reveal_type(factories)  # T: TakesFactories[Cpu]
    reveal_type(converts)  # T: Converts[Cpu]
    reveal_type(wrapper)  # T: TakesBackbone[Any]


class Chooses(Module[D]):
    def __init__(self, converts: bool) -> None:
        super().__init__()
        kind = Converts if converts else AlsoConverts
        self.block = kind(torch.half)
        make = partial(Converts, dtype=torch.half)
        self.blocks = [make()]


class AlsoConverts(Module[D]):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()


class Registers(Module[D]):
    def __init__(self, biased: bool) -> None:
        super().__init__()
        if biased:
            self.register_buffer("bias", torch.zeros(4))
        else:
            self.bias = None
        self.register_buffer("used", torch.zeros(4))
        self.used: torch.Tensor

    def forward(self, ids: torch.LongTensor, mask: torch.BoolTensor | None = None) -> torch.FloatTensor:
        reveal_type(self.bias)  # T: Tensor[D, F32, tuple[4]]
        return self.bias * self.used


def old_annotations(net: Registers[D], ids: torch.Tensor) -> None:
    net(ids, ids > 0)
    # E: Argument 1 to "Registers" has incompatible type "str"; expected "Tensor" [arg-type]
    net("text")


class KeepsTables(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.whole_table = torch.zeros(4)
        self.sliced_table = torch.zeros(9, 4)
        # E: "self.indexed_table" is on cpu but "KeepsTables" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.indexed_table = torch.zeros(9, 4)
        # E: "self.cast_table" is on cpu but "KeepsTables" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.cast_table = torch.zeros(4)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[4]]:
        x = x + self.whole_table.to(x.device) + self.sliced_table[: len(x)].to(x.device)
        return x + self.indexed_table[x.argmax(1)].to(x.device) + self.cast_table.to(x.dtype)
