"""What is decided by a type or a symbol, however it is spelt."""

import contextlib
import unittest
from typing import Any, Generic, TypeVar, reveal_type

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from typednn import Conv2D, Cpu, Cuda, Dim, Dropout, Flatten, Float, Linear, Module, OnDevice, ReLU, Sequential
from typednn.dims import B, D, E, L, T, W

M = TypeVar("M", bound=Module[Any])


def expecting_errors(test: unittest.TestCase, x: Float[Cpu, L[2]], raises: torch.no_grad) -> None:
    failing = test.assertRaises(RuntimeError)
    with failing:
        x.cuda()
    with contextlib.suppress(RuntimeError):
        x.cuda()
    with raises:
        x.cuda()  # E: cuda() returns a copy and leaves "x" as it was; write x = x.cuda() [discarded-move]


def mixed_precision(wanted: bool, autocast: torch.no_grad) -> None:
    small, context = Linear(2, 3).bfloat16(), torch.autocast("cpu") if wanted else contextlib.nullcontext()
    with context:
        small(torch.zeros(2))
    with autocast:
        # E: "Linear" wants bfloat16 but "torch.zeros(...)" is float32; add .bfloat16() to it [dtype-mismatch]
        small(torch.zeros(2))


def made(where: D | str) -> Linear[D]:
    return Linear(2, 2, device=where)


def shown() -> None:
    layer = reveal_type(made("cuda:1"))  # T: Linear[Cuda[1], Any, Any, Any]
    # E: "Linear" is on cuda:1 but "reveal_type(...)" is on cpu; add .to(layer.device) to it [device-mismatch]
    layer(reveal_type(torch.zeros(2)))  # T: Tensor[Cpu, F32, tuple[2]]


class Average(Generic[M, D]):
    def __init__(self, model: M, device: D) -> None:
        self.model = model.to_device(device)

    def update(self, model: M) -> None:
        for mine, theirs in zip(self.model.parameters(), model.parameters(), strict=True):
            mine.lerp_(theirs.to(mine.device), 0.1)
            # E: "mine" is on D but "theirs" is on the device of M; pass theirs.to(mine.device) [device-mismatch]
            mine.lerp_(theirs, 0.1)


def compared(first: M, second: M, moved: OnDevice[M, D]) -> None:
    next(first.parameters()) - next(second.parameters())


def penalty(model: M, loss: Float[D]) -> M:
    loss + next(model.parameters()).flatten()
    return model


class Indirect(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.flatten, self.drop = Flatten(), Dropout()
        self.fc = Linear(4, 4, device=device)

    def forward(self, x: Float[D, B, L[2], L[2]]) -> Float[D, B, L[4]]:
        assert x.ndim == 3
        x = F.relu(x / 255 - 0.5)
        flat = self.drop(self.flatten(x[:, :2]))
        return flat + self.fc(flat)


class Converting(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(4, 4, device=device)

    def forward(self, x: Float[D, B, L[4]], as_it_is: bool = False) -> Float[D, B, L[4]]:
        if as_it_is:
            return self.fc(x)
        x = x.type_as(self.fc.weight)
        return self.fc(x)


def converted() -> None:
    Converting(Cpu()).to_dtype(torch.bfloat16)(torch.zeros(1, 4))
    small = Indirect(Cpu()).to_dtype(torch.bfloat16)
    small(torch.zeros(1, 2, 2).bfloat16())
    # E: "Linear" (layer fc) wants bfloat16 but "torch.zeros(...)" is float32; add .bfloat16() to it [dtype-mismatch]
    small(torch.zeros(1, 2, 2))


def around_any_number(width: Dim[W], depth: int, x: Float[Cpu, B, L[3], L[8], L[8]]) -> None:
    blocks = [Conv2D(width, width, 3, padding=1) for _ in range(depth)]
    net = Sequential(Conv2D(3, width, 3), *blocks, ReLU(), Conv2D(width, 5, 1))
    reveal_type(net(x))  # T: Tensor[Cpu, F32, tuple[B, 5, 6, 6]]
    reveal_type(net[1:](x))  # T: Any
    # E: "Conv2D" (layer -1) wants shape (..., 2 * W, ?, ?) but the output of layer i has shape (..., W, ?, ?); change in_channels or the layer before it [shape-mismatch]
    Sequential(Conv2D(3, width, 3), *blocks, Conv2D(2 * width, 5, 1))
    # E: "Sequential" holds a "Conv2D" on cuda and a "Conv2D" on cpu; pass the same device= to each [device-mismatch]
    Sequential(Conv2D(3, width, 3, device=Cuda()), *blocks)
    stock = nn.Sequential(nn.Conv2d(3, 4, 3), *[nn.ReLU() for _ in range(depth)], nn.Conv2d(4, 5, 1))
    reveal_type(stock(x))  # T: Tensor[Cpu, F32, tuple[B, 5, 6, 6]]


class Forgetful(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = nn.Linear(4, 4)

    def forward(self, x: Float[D, L[4]]) -> Float[D, L[4]]:
        return self.fc(x)


def left_behind(device: D, x: Float[D, L[4]]) -> None:
    moved = Forgetful(device).to(device)
    moved(x)
    net = Forgetful(device)
    # E: "net" was built for D but its "fc" is on cpu; give that member device=device, or call net.to(device) first [device-mismatch]
    net(x)


class Plain(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(4, classes) if classes else nn.Identity()

    def forward(self, x: Any, rows: torch.Tensor) -> None:
        reveal_type(self.head(x))  # T: Any
        reveal_type(next(iter(rows[:, :3])))  # T: Any


class Router(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], experts: Dim[E], length: Dim[T], device: D) -> None:
        super().__init__(device)
        self.fc = Linear(width, experts, device=device)
        self.positions = nn.Parameter(torch.zeros(length, width, device=device))

    def forward(self, x: Float[D, T, W], others: list[Float[D, W, T]]) -> None:
        scores = self.fc(x + self.positions)
        # E: "scores.mean(...)" has shape (E,) but "scores.mean(...)" has shape (T,); to broadcast, E and T must be equal or one must be 1 [shape-mismatch]
        scores.mean(0) * scores.mean(1)
        # E: "x" has shape (T, W), but "others[i]" has shape (W, T); to stack them, give them the same shape [shape-mismatch]
        torch.stack([x, *others])


def tensor_or_array(video: torch.Tensor | np.ndarray) -> None:
    video.repeat(3, -3)


def tensor_or_list(samples: list[float], is_stereo: bool, is_many: bool) -> None:
    audio = torch.tensor(samples)
    if is_stereo and audio.ndim > 1:
        audio = audio.mean(-1)
    if is_many:
        audio = [audio]
    audio[:, None]  # type: ignore[call-overload]


class Biased(nn.Module):
    def __init__(self, wanted: bool) -> None:
        super().__init__()
        self.always, self.perhaps = nn.Conv1d(2, 2, 1), nn.Conv1d(2, 2, 1, bias=wanted)
        self.always.bias.data.zero_()
        nn.init.constant_(self.always.bias, 0)
        reveal_type(self.perhaps.bias)  # T: Tensor | None
        removed = nn.Conv1d(2, 2, 1)
        removed.bias = None
        reveal_type(removed.bias)  # T: None
