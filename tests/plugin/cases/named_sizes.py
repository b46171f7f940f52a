from dataclasses import dataclass
from typing import Generic, NewType, reveal_type
from typing import Literal as L

import torch
from torch import nn

from typednn import Conv2D, Cpu, Dim, Float, Linear, Module, Mul
from typednn.dims import B, Batch, D, H, W

Rows = NewType("Rows", int)
Columns = NewType("Columns", int)


@dataclass
class Config:
    width: Dim[L["width"]]
    heads: Dim[L["heads"]]
    head_dim: Dim[L["head_dim"]]


class Heads(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.config = config
        self.into = Linear(config.width, config.heads * config.head_dim, device=device)
        self.stock = nn.Linear(config.width, config.heads, device=device)

    def forward(self, x: Float[D, B, L["width"]]) -> Float[D, B, L["heads"], L["head_dim"]]:
        reveal_type(self.stock(x))  # T: Tensor[D, Floating, tuple[B, 'heads']]
        # E: "Linear" wants shape (..., width) but "self.into(x)" has shape (B, head_dim * heads); change in_features or the shape of self.into(x) [shape-mismatch]
        self.into(self.into(x))
        # E: "Linear" wants shape (..., width) but "self.stock(x)" has shape (B, heads); change in_features or the shape of self.stock(x) [shape-mismatch]
        self.stock(self.stock(x))
        self.into(x).view(x.size(0), self.config.heads, 64)
        return self.into(x).view(x.size(0), self.config.heads, -1)


def numbers_fit_a_name(x: Float[Cpu, B, W], named: Float[Cpu, B, L["heads"]]) -> None:
    model = Heads(Config(width=8, heads=2, head_dim=4), Cpu())
    reveal_type(model(torch.zeros(5, 8)))  # T: Tensor[Cpu, Floating, tuple[5, 'heads', 'head_dim']]
    # E: "Heads" wants shape (B, width) but "x" has shape (B, W); change one to match the other [shape-mismatch]
    model(x)
    # E: "Heads" wants shape (B, width) but "named" has shape (B, heads); change one to match the other [shape-mismatch]
    model(named)
    Linear(2, 3)(named)
    # E: "torch.cat(...)" has shape (B, heads + 1) but "named" has shape (B, heads); to broadcast, heads + 1 and heads must be equal or one must be 1 [shape-mismatch]
    torch.cat([named, named[:, :1]], dim=1) + named


def same(a: Float[Cpu, L["n"]], b: Float[Cpu, L["n"]]) -> Float[Cpu, Mul[L[2], L["n"]]]:
    return torch.cat([a, b])


same(torch.zeros(3), torch.zeros(3))
# E: "same" wants one size n but "torch.zeros(...)" has 3 and "torch.zeros(...)" has 4; change one to match the other [shape-mismatch]
same(torch.zeros(3), torch.zeros(4))


def new_types(x: Float[Cpu, Rows, Columns]) -> None:
    x @ x.T
    # E: "x" has shape (Rows, Columns), but "x" has shape (Rows, Columns), and Columns is not Rows; transpose one, or make the sizes that are summed over agree [shape-mismatch]
    x @ x


def words_stay_words(x: Float[Cpu, B, L["same"], H, W], channels: Dim[L["same"]]) -> None:
    reveal_type(Conv2D(channels, 2, 3, padding="same")(x))  # T: Tensor[Cpu, F32, tuple[B, 2, H, W]]


def leading_axes(x: Float[Cpu, *Batch, W]) -> None:
    x * x.mean(-1, keepdim=True) * x.mean(-1)[..., None]
    # E: "x" has shape (*Batch, W) but "x.mean(...)" has shape (*Batch); line their leading axes up, with keepdim=True or unsqueeze(-1) [shape-mismatch]
    x * x.mean(-1)
    # E: "x" has shape (*Batch, W) but "x.sum(...)" has shape (*Batch); line their leading axes up, with keepdim=True or unsqueeze(-1) [shape-mismatch]
    x.mul_(x.sum(-1))


class Mlp(Module[D], Generic[D, W]):
    """`H` is named only by the constructor."""

    def __init__(self, width: Dim[W], hidden: Dim[H], device: D) -> None:
        super().__init__(device)
        self.up = Linear(width, hidden, device=device)
        self.down = Linear(hidden, width, device=device)
        self.up.weight.data.copy_(torch.zeros(hidden, width))

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        # E: "Linear" wants shape (..., H) but "x" has shape (B, W); change in_features or the shape of x [shape-mismatch]
        self.down(x)
        return self.down(self.up(x))

    def project(self, h: Float[D, B, H]) -> Float[D, B, W]:
        return self.down(h)


reveal_type(Mlp(4, 16, Cpu()).up)  # T: Linear[Cpu, 4, Any, F32]
