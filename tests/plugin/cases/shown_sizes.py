"""A run-time size may equal an annotation's, but not in two ways that contradict each other."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from typednn import Device, Float, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
W = TypeVar("W")


@dataclass
class Config:
    width: int
    hidden: int
    heads: int


class Mlp(Module[D]):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.up = nn.Linear(config.width, 4 * config.width)
        self.down = nn.Linear(4 * config.width, config.width)
        self.body = nn.Sequential(nn.Linear(config.width, 2 * config.width), nn.ReLU())
        self.other = nn.Linear(config.hidden, config.hidden)

    def forward(self, x: Float[D, B, T, W]) -> Float[D, B, T, W]:
        return x + self.down(self.up(x))

    def never_comes_down(self, x: Float[D, B, T, W]) -> Float[D, B, T, W]:
        # E: the return type wants shape (B, T, W) but "self.up(x)" has shape (B, T, 4 * width), and line 39 needs W to be width; change one to match the other [return-value]
        return self.up(x)

    def never_goes_up(self, x: Float[D, B, T, W]) -> Float[D, B, T, W]:
        # E: the return type wants shape (B, T, W) but "self.down(x)" has shape (B, T, width), and line 43 needs W to be 4 * width; change one to match the other [return-value]
        return self.down(x)

    def residual(self, x: Float[D, B, T, W]) -> None:
        y = self.body(x)
        # E: "x" has shape (B, T, W) but "y" has shape (B, T, 2 * width), and line 46 needs W to be width; to broadcast, W and 2 * width must be equal or one must be 1 [shape-mismatch]
        x + y

    def either(self, x: Float[D, B, T, W], wide: bool) -> None:
        if wide:
            self.down(x)
        _ = self.down(x) if wide else None
        self.up(x)

    def tried(self, x: Float[D, B, T, W]) -> None:
        try:
            self.down(x)
        except RuntimeError:
            self.up(x)
        with suppress(RuntimeError):
            self.down(x)
        with torch.no_grad():
            self.up(x)
        # E: "Linear" wants shape (..., 4 * width) but "x" has shape (B, T, W), and line 64 needs W to be width; change in_features or the shape of x [shape-mismatch]
        self.down(x)

    def all_may_be_equal(self, x: Float[D, B, T, W]) -> Float[D, B, T, W]:
        return self.other(self.other(self.down(self.up(x))).transpose(1, 2))

    def heads_of(self, x: Float[D, B, T, W]) -> None:
        b, t, w = x.shape
        x.view(b, t, self.heads, w // self.heads)
        # E: "x" has shape (B, T, W), whose B * T * W elements do not make (B, T, heads, W // heads + 1); use sizes with that product [shape-mismatch]
        x.view(b, t, self.heads, w // self.heads + 1)


def one_batch_too_many(batch: int, width: int, heads: int) -> None:
    x = torch.zeros(batch, heads * (width // heads))
    x.view(batch, width)
    # E: "x" has shape (batch, heads * (width // heads)), whose batch * heads * (width // heads) elements do not make (batch + 1, heads, width // heads); use sizes with that product [shape-mismatch]
    x.view(batch + 1, heads, width // heads)
