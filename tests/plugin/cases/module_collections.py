from typing import Literal as L
from typing import TypeVar, reveal_type

import torch

from typednn import Conv2D, Cpu, Cuda, Device, Embedding, Float, LayerNorm, Linear, Module, ModuleDict, ModuleList, ReLU

D = TypeVar("D", bound=Device)
B = TypeVar("B")


def contents(n: int) -> None:
    reveal_type(ModuleList([Linear(4, 4) for _ in range(n)]))  # T: ModuleList[Cpu, Linear[Cpu, 4, 4, F32]]
    reveal_type(ModuleList(Linear(4, width) for width in range(n)))  # T: ModuleList[Cpu, Linear[Cpu, 4, Any, F32]]
    reveal_type(ModuleList((Linear(3, 4), Linear(4, 4))))  # T: ModuleList[Cpu, Linear[Cpu, Any, 4, F32]]
    # T: ModuleList[Cpu, Linear[Cpu, Any, 4, F32]]
    reveal_type(ModuleList([Linear(3, 4), *[Linear(4, 4)] * n] + [Linear(5, 4)] * 2))
    reveal_type(ModuleList([Linear(3, 4), ReLU()]))  # T: ModuleList[Cpu, Any]
    # T: ModuleList[Cpu, Sequential[Cpu, tuple[Linear[Cpu, 3, 4, F32], ReLU]]]
    reveal_type(ModuleList([(Linear(3, 4), ReLU())]))
    reveal_type(ModuleList([torch.nn.Linear(3, 4)]))  # T: ModuleList[Any, Linear]
    reveal_type(ModuleDict({"a": Linear(4, 1), "b": Linear(4, 2)}))  # T: ModuleDict[Cpu, Linear[Cpu, 4, Any, F32]]
    reveal_type(ModuleDict({str(i): Linear(4, 1) for i in range(n)}))  # T: ModuleDict[Cpu, Linear[Cpu, 4, 1, F32]]
    reveal_type(ModuleDict([("a", Linear(4, 1))]))  # T: ModuleDict[Cpu, Linear[Cpu, 4, 1, F32]]
    listed = [Linear(3, 4), Linear(4, 4)]
    reveal_type(ModuleList(listed))  # T: ModuleList[Cpu, Linear[Cpu, Any, 4, F32]]
    # E: "ModuleList" holds layers on cpu and a "Linear" on cuda; pass the same device= to each [device-mismatch]
    ModuleList([Linear(3, 4), Linear(4, 4, device=Cuda())])


def reading(layers: ModuleList[Cpu, Linear[Cpu, L[4], L[4]]], heads: ModuleDict[Cpu, LayerNorm[Cpu, L[4]]]) -> None:
    reveal_type(layers[-1])  # T: Linear[Cpu, 4, 4, Any]
    reveal_type(layers[1:])  # T: ModuleList[Cpu, Linear[Cpu, 4, 4, Any]]
    reveal_type(next(reversed(layers)))  # T: Linear[Cpu, 4, 4, Any]
    # T: tuple[int, tuple[Linear[Cpu, 4, 4, Any], LayerNorm[Cpu, 4, Any]]]
    reveal_type(next(enumerate(zip(layers, heads.values(), strict=True))))
    reveal_type(next(iter(heads.items())))  # T: tuple[str, LayerNorm[Cpu, 4, Any]]
    reveal_type(heads["a"])  # T: LayerNorm[Cpu, 4, Any]
    reveal_type(layers.to_device(Cuda(1)))  # T: ModuleList[Cuda[1], Linear[Cuda[1], 4, 4, Any]]
    layers.append(Linear(4, 4))
    # E: "ModuleList" wants size 4 but the new layer has 5; change one to match the other [shape-mismatch]
    layers.append(Linear(4, 5))
    # E: "ModuleList" holds layers on cpu and a "Linear" on cuda; pass the same device= to each [device-mismatch]
    layers.append(Linear(4, 4, device=Cuda()))
    # E: Incompatible layer for "ModuleList" (got "ReLU", expected "Linear[Cpu, Literal[4], Literal[4], Any]") [misc]
    layers.append(ReLU())


def filling(n: int) -> None:
    layers = ModuleList()
    for _ in range(n):
        layers.append(Linear(4, 4))
    reveal_type(layers)  # T: ModuleList[Cpu, Linear[Cpu, 4, 4, F32]]
    layers.extend([Linear(4, 2)])
    reveal_type(layers)  # T: ModuleList[Cpu, Linear[Cpu, 4, Any, F32]]
    # E: "ModuleList" holds layers on cpu and a "Linear" on cuda; pass the same device= to each [device-mismatch]
    layers.append(Linear(4, 2, device=Cuda()))
    layers[0] = ReLU()
    reveal_type(layers)  # T: ModuleList[Cpu, Any]
    heads = ModuleDict()
    for name in "ab":
        heads[name] = Linear(4, 1)
    reveal_type(heads)  # T: ModuleDict[Cpu, Linear[Cpu, 4, 1, F32]]


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.blocks = ModuleList()
        self.mixed = ModuleList()
        self.grown = ModuleList([Linear(4, 4, device=device)])
        for _ in range(3):
            self.blocks.append(Linear(4, 4, device=device))
            self.mixed.append(Conv2D(3, 3, 1, device=device))
            self.mixed += [ReLU()]
        self.parts = ModuleDict(dict(table=Embedding(9, 4, device=device), blocks=self.blocks))
        self.stray = ModuleList()
        # E: "self.stray" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.stray.append(Linear(4, 4))

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[4]]:
        reveal_type(self.blocks)  # T: ModuleList[D, Linear[D, 4, 4, F32]]
        reveal_type(self.mixed)  # T: ModuleList[D, Any]
        reveal_type(self.grown)  # T: ModuleList[D, Any]
        # T: Embedding[D, 9, 4, F32]
        reveal_type(self.parts.table)
        for block in self.blocks:
            x = block(x)
        # E: "Linear" is on D but "torch.zeros(...)" is on cpu; pass device=self.blocks[0].device to torch.zeros [device-mismatch]
        self.blocks[0](torch.zeros(2, 4))
        return x

    def grow(self) -> None:
        self.grown.append(Linear(4, 8, device=self.device))


reveal_type(Net(Cpu()).to_device(Cuda(0)).blocks)  # T: ModuleList[Cuda[0], Linear[Cuda[0], 4, 4, F32]]
