"""A loop with a known count is followed exactly. After any other, only what it changes is unknown."""

from typing import Literal as L
from typing import TypeVar, reveal_type

import torch
import torch.nn.functional as F

from typednn import Conv2D, Cpu, Device, Dim, Float, Linear, Module, ModuleList, Sequential

D = TypeVar("D", bound=Device)
B = TypeVar("B")
Image = Float[Cpu, L[1], L[3], L[16], L[16]]


def down_and_up(x: Image) -> Image:
    for _ in range(2):
        x = F.avg_pool2d(x, 2)
    reveal_type(x)  # T: Tensor[Cpu, Floating, tuple[1, 3, 4, 4]]
    for _ in range(2):
        x = F.interpolate(x, scale_factor=2.0)
    return x


def one_round_too_few(x: Image) -> None:
    for _ in range(3):
        x = F.avg_pool2d(x, 2)
    Linear(12, 2)(x.flatten(1))
    # E: "Linear" wants shape (..., 48) but "x.flatten(...)" has shape (1, 12); change in_features or the shape of x.flatten(...) [shape-mismatch]
    Linear(48, 2)(x.flatten(1))


def unknown_count(x: Image, down: int, up: int) -> Image:
    for _ in range(down):
        x = F.avg_pool2d(x, 2)
    reveal_type(x.relu())  # T: Tensor[Cpu, Floating, tuple[1, 3, Any, Any]]
    Linear(12, 2)(x.flatten(1))
    # E: "Conv2D" wants shape (?, 4, ?, ?) but "x" has shape (1, 3, ?, ?); change in_channels or the shape of x [shape-mismatch]
    Conv2D(4, 4, 1)(x)
    while up:
        x, up = F.interpolate(x, scale_factor=2.0), up - 1
    return x


def ways_to_count(depth: Dim[L[2]], stop: bool) -> None:
    a = b = c = d = e = f = torch.zeros(1)
    layers, times = ModuleList(Linear(1, 1) for _ in range(3)), 2
    for _ in range(depth):
        a = torch.cat([a, a])
    for _ in zip(layers, range(1, 9, times), strict=False):
        b = torch.cat([b, b])
    for layer in Sequential(Linear(1, 5), Linear(5, 7)):
        c = layer(c)
    for _ in range(0):
        d = d[None]
    for _ in range(len(layers)):
        for _ in range(times):
            e = torch.cat([e, e])
    for _ in range(3):
        f = torch.cat([f, f])
        if stop:
            break
    reveal_type((a.shape[0], b.shape[0], c.shape[0], d.shape[0]))  # T: tuple[Dim[4], Dim[8], Dim[7], Dim[1]]
    reveal_type((e.shape[0], f.shape[0]))  # T: tuple[Dim[64], int]


def counts_that_may_change(x: Image) -> None:
    sizes, used = [1, 2], (n for n in range(2))
    sizes.append(3)
    y = x
    for _ in sizes:
        x = F.avg_pool2d(x, 2)
    list(used)
    for _ in used:
        y = F.avg_pool2d(y, 2)
    reveal_type((x.shape[2], y.shape[2]))  # T: tuple[int, int]


def slow_to_settle(rounds: int) -> None:
    a = b = c = d = e = f = torch.zeros(1)
    for _ in range(rounds):
        a, b, c, d, e = b * 1, c * 1, d * 1, e * 1, f * 1
        f = torch.cat([f, f])
    reveal_type(a.shape[0])  # T: int


def one_layer_is_run_once() -> None:
    x = torch.zeros(4)
    for layer in ModuleList([Linear(4, 8)]):
        x = layer(x)
    reveal_type(x)  # T: Tensor[Cpu, F32, tuple[8]]


def rounds_that_differ(x: Image) -> None:
    for step in range(2):
        if step == 0:  # noqa: SIM108
            x = Conv2D(3, 8, 1)(x)
        else:
            x = Conv2D(8, 3, 1)(x)


class UNet(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.downs = ModuleList(Conv2D(3, 3, 3, stride=2, padding=1, device=device) for _ in range(2))
        self.ups = ModuleList(Conv2D(6, 3, 1, device=device) for _ in range(2))

    def forward(self, x: Float[D, B, L[3], L[16], L[16]]) -> Float[D, B, L[3], L[16], L[16]]:
        skips = []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        reveal_type(x)  # T: Tensor[D, F32, tuple[B, 3, 4, 4]]
        for up in self.ups:
            x = up(torch.cat([F.interpolate(x, scale_factor=2.0), skips.pop()], dim=1))
        return x


def skips_in_order(x: Image) -> None:
    skips = [F.avg_pool2d(x, 4), F.avg_pool2d(x, 2), x]
    y = F.avg_pool2d(x, 4)
    for skip in skips:
        y = F.interpolate(y + skip, scale_factor=2.0)


class Stack(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.layers = ModuleList([Linear(4, 8, device=device), Linear(8, 2, device=device)])
        self.stock = torch.nn.ModuleList([torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2)])

    def forward(self, x: Float[D, B, L[4]]) -> None:
        y = z = x
        for layer in self.layers:
            x = layer(x)
        for _, each in enumerate(self.stock):
            y = each(y)
        reveal_type((x, y.shape[1]))  # T: tuple[Tensor[D, F32, tuple[B, 2]], Dim[2]]
        for layer in reversed(self.layers):
            # E: "Linear" wants shape (..., 8) but "z" has shape (B, 4); change in_features or the shape of z [shape-mismatch]
            z = layer(z)


def moved_layers(x: Float[Cpu, B, L[4]]) -> None:
    layers = ModuleList([Linear(4, 8), Linear(8, 2)])
    layers.cuda().double()
    y = x.cuda().double()
    for layer in layers:
        y = layer(y)
    reveal_type(y)  # T: Tensor[Cuda[Any], F64, tuple[B, 2]]
