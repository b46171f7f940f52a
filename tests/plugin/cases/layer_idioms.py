"""Common ways to use layers, none of which may raise an alarm."""

from typing import Literal as L
from typing import TypeVar, reveal_type

import torch

import typednn as tn
from typednn import Cpu, Device, Float, Long, Module, ModuleDict, ModuleList

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")


class Block(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = tn.Linear(8, 8, device=device)

    def forward(self, x: Float[D, B, T, L[8]]) -> Float[D, B, T, L[8]]:
        return self.fc(x)


class Language(Module[D]):
    def __init__(self, device: D, project: bool) -> None:
        super().__init__(device)
        self.table = tn.Embedding(50, 8, device=device)
        self.blocks = ModuleList([Block(device) for _ in range(2)])
        self.declared: ModuleList[D, Block[D]] = ModuleList()
        self.declared.append(Block(device))
        self.skip = tn.Linear(8, 8, device=device) if project else tn.Identity()
        self.rnn = tn.GRU(8, 8, batch_first=True, device=device)
        self.head = tn.Linear(8, 50, bias=False, device=device)
        self.head.weight = self.table.weight
        self.rnn.flatten_parameters()

    def forward(self, ids: Long[D, B, T]) -> Float[D, B, T, L[50]]:
        x = self.table(ids)
        for block in self.blocks + self.declared:
            x = block(x)
        for position, block in enumerate(self.blocks):
            x = self.declared[position](block(x))
        x, _ = self.rnn(self.skip(x))
        return self.head(x)


class Stages(Module[D]):
    def __init__(self, device: D, widths: list[int]) -> None:
        super().__init__(device)
        self.downs = ModuleList([])
        self.plain = ModuleList()
        for width in widths:
            self.downs.append(ModuleList([tn.Conv2D(width, width, 1, device=device), tn.MaxPool2D(2)]))
            self.plain.append(tn.Conv2D(3, 8, 1, device=device))
            self.plain.append(tn.Conv2D(8, 3, 1, device=device))
        self.all = tn.Sequential(*self.plain)
        self.named = ModuleDict()
        self.named.update({"a": tn.Linear(1, 2, device=device)})
        self.named.extra = tn.ReLU()
        self.kept = ModuleList([tn.Pinned(tn.Linear(1, 2, device=Cpu()))])

    def forward(self, x: Float[D, B, L[3], L[8], L[8]]) -> torch.Tensor:
        for conv, pool in self.downs:
            x = pool(conv(x))
        reveal_type(self.plain)  # T: ModuleList[D, Conv2D[D, Any, Any, 1, 1, 0, 1, F32, 1]]
        reveal_type(self.kept)  # T: ModuleList[Any, Any]
        output: torch.Tensor = self.all(x)
        return output


class Tower(ModuleList[D, Block[D]]):
    def __init__(self, device: D) -> None:
        super().__init__([Block(device)])
        self.append(Block(device))

    def forward(self, x: Float[D, B, T, L[8]]) -> Float[D, B, T, L[8]]:
        for block in self:
            x = block(x)
        return x


def stock(layers: torch.nn.ModuleList) -> None: ...


stock(ModuleList([tn.ReLU()]))
reveal_type(Tower(Cpu())(torch.zeros(2, 3, 8)))  # T: Tensor[Cpu, Floating, tuple[2, 3, 8]]
tn.build(tuple[tn.Embedding[Cpu, L[9], L[4]], tn.LSTM[Cpu, L[4], L[2]]], Cpu())(torch.zeros(5, 3, dtype=torch.int64))
