from pathlib import Path
from typing import Literal as L
from typing import TypeVar, reveal_type

import numpy as np
import torch

from typednn import (
    Cpu,
    Cuda,
    Device,
    Float,
    Linear,
    Meta,
    Module,
    apply_weights,
    choose_device,
    extract_weights,
    load,
    load_copy,
    save,
)

D = TypeVar("D", bound=Device)


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(2, 3, device=device)

    def forward(self, x: Float[D, L[2]]) -> Float[D, L[3]]:
        return self.fc(x)


def pretrained(path: Path, device: D) -> Net[D]:
    return load_copy(Net(Meta()), path, device, rename=lambda name: name[4:], convert=lambda name, tensor: tensor.T)


def copies(name: str) -> None:
    net = Net(Meta())
    reveal_type(load_copy(net, "a", Cpu()))  # T: Net[Cpu]
    reveal_type(load_copy(net, "a", device=Cuda(1), strict=False))  # T: Net[Cuda[1]]
    reveal_type(load_copy(net, "a", "cuda:1"))  # T: Net[Cuda[1]]
    reveal_type(load_copy(net, "a", choose_device()))  # T: Net[Chosen]
    reveal_type(load_copy(net, "a", name))  # T: Net[RunTimeDevice]
    reveal_type(load_copy(Linear(2, 3, device=Meta()), "a", torch.device("cpu")))  # T: Linear[Cpu, 2, 3, F32]
    reveal_type(load_copy(torch.nn.Linear(2, 3), "a", Cpu()).in_features)  # T: int
    loaded = load_copy(net, "a", Cuda())
    # E: "Net" is on cuda but "torch.zeros(...)" is on cpu; pass device=loaded.device to torch.zeros [device-mismatch]
    loaded(torch.zeros(2))


def updates(net: Net[Cpu], lists: dict[str, list[float]]) -> None:
    save(net, "a")
    reveal_type(load(net, Path("a"), rename={"a": "b"}.get).missing)  # T: list[str]
    apply_weights(net, extract_weights(net, flat=True), strict=True)
    apply_weights(net, net.state_dict())
    apply_weights(net, lists, add=True)
    apply_weights(net, [np.zeros(6), [1.0, 2.0, 3.0]])
