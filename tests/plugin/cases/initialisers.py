"""Layers that pass through a helper which only fills their weights."""

from typing import Any, TypeVar, reveal_type
from typing import Literal as L

import torch
from torch import nn

from typednn import Device, Float, Linear, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")
M = TypeVar("M", bound=nn.Linear)


def scaled(layer: M, gain: float = 1.0) -> M:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def zeroed(module: Any) -> Any:
    for weights in module.parameters():
        weights.detach().zero_()
    return module


def resized(layer: M) -> M:
    layer.weight = nn.Parameter(torch.zeros(3, 9))
    return layer


def moved(layer: M) -> M:
    layer.cuda()
    return layer


def swapped(layer: nn.Linear) -> nn.Linear:
    if layer.bias is None:
        return nn.Linear(9, 3)
    return layer


class Critic(Module[D]):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(scaled(nn.Linear(4, 8)), nn.Tanh(), zeroed(scaled(nn.Linear(8, 6), gain=2)))
        self.head = scaled(nn.Linear(6, 1))
        self.spare = zeroed(nn.Linear(6, 1))

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[1]]:
        reveal_type(self.spare)  # T: Any
        # E: "Linear" wants shape (..., 6) but "x" has shape (B, 4); change in_features or the shape of x [shape-mismatch]
        self.head(x)
        return self.head(self.body(x))


def followed() -> None:
    # E: "Critic" is on cpu but "torch.zeros(...)" is on cuda; move the layer there [device-mismatch]
    Critic()(torch.zeros(2, 4, device="cuda"))
    reveal_type(scaled(Linear(2, 3)))  # T: Linear[Cpu, 2, 3, F32]
    later = nn.Linear(2, 3)
    scaled(later)
    reveal_type(later(torch.zeros(2)))  # T: Tensor[Cpu, F32, tuple[3]]


def not_followed() -> None:
    resized(nn.Linear(2, 3))(torch.zeros(9))
    moved(nn.Linear(2, 3))(torch.zeros(2, device="cuda"))
    swapped(nn.Linear(2, 3, bias=False))(torch.zeros(9))
    first = nn.Linear(2, 3)
    alias = scaled(first)
    alias.cuda()
    first(torch.zeros(2, device="cuda"))
