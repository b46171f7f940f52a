"""Sizes and devices that only the running program knows, and lists that it builds."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, reveal_type

import torch

from typednn import Cuda, Device, Dim, Float, Linear, Module, choose_device

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")


@dataclass
class Config:
    width: int = 8
    device: str = "cpu"


def same_at_each_use(width: int, hidden: int, config: Config) -> None:
    y = Linear(width, hidden)(torch.zeros(3, width))
    reveal_type(y)  # T: Tensor[Cpu, F32, tuple[3, RunTimeSize['hidden']]]
    # E: "Linear" wants shape (..., hidden + 1) but "y" has shape (3, hidden); change in_features or the shape of y [shape-mismatch]
    Linear(hidden + 1, 2)(y)
    twice = 2 * config.width
    # E: "Linear" wants shape (..., width) but "torch.zeros(twice)" has shape (2 * width,); change in_features or the shape of torch.zeros(twice) [shape-mismatch]
    Linear(config.width, 2)(torch.zeros(twice))


def may_equal_any_other(width: int, hidden: int, past: int, x: Float[D, B, W]) -> Float[D, B, W]:
    Linear(hidden, 2)(torch.zeros(3, width))
    Linear(hidden, 2)(torch.zeros(3, 64))
    torch.zeros(width + past) + torch.zeros(width)
    reveal_type(torch.zeros(width) + torch.zeros(hidden))  # T: Tensor[Cpu, F32, tuple[Any]]
    reveal_type(x.view(hidden, x.shape[1]))  # T: Tensor[D, Floating, tuple[B, W]]
    return Linear(hidden, width, device=x.device)(x)


def changing(width: int, config: Config) -> None:
    before = torch.zeros(2 * width)
    width = width * 2
    before + torch.zeros(width)
    x = torch.zeros(width)
    for size in (2, 4):
        x = Linear(size, 2 * size)(x)


def in_each_round(batches: list[Any]) -> None:
    losses = []
    for batch in batches:
        count = batch.size(0)
        labels, zeros = torch.ones(count), torch.zeros(count)
        scores = torch.cat([labels, zeros])
        # E: "scores" has shape (2 * count,) but "labels" has shape (count,); to broadcast, 2 * count and count must be equal or one must be 1 [shape-mismatch]
        loss = (scores * labels).sum()
        losses.append(loss.item())


def kept_for_later_rounds(counts: list[str]) -> None:
    previous, earlier, first, last = None, [], None, None
    for text in counts:
        doubling = int(text)
        if previous is not None:
            torch.cat([previous, previous]) + torch.zeros(doubling)
        previous = torch.zeros(doubling)
    for text in counts:
        growing = int(text)
        earlier.append(torch.zeros(growing))
        earlier[0] + torch.zeros(growing + 1)
    for text in counts:
        sometimes = int(text)
        if first is None:
            first = torch.zeros(2 * sometimes)
        first + torch.zeros(sometimes)
    for _ in range(2):
        for text in counts:
            nested = int(text)
            made = torch.zeros(2 * nested)
            if last is not None:
                last + torch.zeros(nested)
        last = made


class Widen(Module[D]):
    def __init__(self, width: int, device: D) -> None:
        super().__init__(device)
        self.width = width
        self.up = Linear(width, 2 * width, device=device)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.up(x)
        # E: "y" has shape (..., 2 * width) but "torch.ones(...)" has shape (width,); to broadcast, 2 * width and width must be equal or one must be 1 [shape-mismatch]
        y + torch.ones(self.width, device=self.device)
        return y


def each_object_has_its_own(first: Widen[D], second: Widen[D], x: torch.Tensor) -> None:
    second.up(first.up(x))


class Expand(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], ratio: float, device: D) -> None:
        super().__init__(device)
        hidden = int(width * ratio)
        self.up = Linear(width, hidden, device=device)
        self.down = Linear(hidden, width, device=device)

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        y = self.up(x)
        # E: "Linear" wants shape (..., W) but "y" has shape (B, hidden); change in_features or the shape of y [shape-mismatch]
        self.up(y)
        return self.down(y)


def devices(args: Namespace, config: Config, name: str, x: Float[D, B, W]) -> None:
    batch = torch.zeros(3, 4)
    net = Linear(4, 2).to(args.device)
    # E: "Linear" is on a device set at run time but "batch" is on cpu; pass batch.to(net.device) [device-mismatch]
    net(batch)
    net(batch.to(args.device))
    net(batch.to(config.device))
    net(batch.to(x.device))
    net(batch.to(Cuda()))
    device = torch.device(name)
    noise = torch.randn(4, device=device)
    # E: "noise" is on a device set at run time but "batch" is on cpu; pass batch.to(noise.device) [device-mismatch]
    noise + batch
    if device.type == "cpu":
        noise + batch


def devices_that_are_no_settings(x: torch.Tensor, device: torch.device | None, cpu_device: torch.device) -> None:
    there = x.device
    torch.ones(2, device=there) + torch.ones(2)
    torch.ones(2, device=device) + torch.ones(2)
    torch.ones(2, device=cpu_device) + torch.ones(2)


def built_lists(count: int, x: Float[D, B]) -> None:
    reveal_type(torch.stack([torch.zeros(4) for _ in range(3)]))  # T: Tensor[Cpu, F32, tuple[3, 4]]
    reveal_type(torch.cat([x * i for i in range(count)]))  # T: Tensor[D, Floating, tuple[Any]]
    reveal_type(torch.stack(tuple(x for _ in "ab")))  # T: Tensor[D, Floating, tuple[Any, B]]
    reveal_type(torch.cat([x] * 2))  # T: Tensor[D, Floating, tuple[Mul[2, B]]]
    rows = [x for _ in range(count)]
    reveal_type(torch.stack(rows + [x]))  # noqa: RUF005  # T: Tensor[D, Any, tuple[Any, B]]


def fixes_that_can_be_pasted(x: Float[D, B]) -> None:
    steps = torch.arange(4.0)
    # E: "x[...].float()" is on D but "steps[None]" is on cpu; pass steps[None].to(x.device) [device-mismatch]
    x[:, None].float() * steps[None]
    # E: "x" is on D but "steps[...]" is on cpu; add .to(x.device) to it [device-mismatch]
    x * steps[:1]
    # E: "Linear" is on the chosen device but "steps" is on cpu [device-mismatch]
    Linear(4, 2, device=choose_device())(steps)


def options(parser: ArgumentParser, batch: Any) -> None:
    parser.add_argument("-w", "--hidden-width", type=int, default=8)
    parser.add_argument("--sides", type=int, nargs=2, default=8)
    args = parser.parse_args()
    # E: "Linear" wants shape (..., hidden_width + 1) but "torch.ones(...)" has shape (hidden_width,); change in_features or the shape of torch.ones(...) [shape-mismatch]
    Linear(args.hidden_width + 1, 2)(torch.ones(args.hidden_width))
    reveal_type(torch.ones(args.sides))  # T: Tensor[Cpu, F32, tuple[Any, ...]]
    count = batch.size(0)
    reveal_type(torch.ones(count))  # T: Tensor[Cpu, F32, tuple[RunTimeSize['count']]]


def local_literals(x: Float[D, B, W], wide: bool) -> None:
    shards = 1
    reveal_type(x.new_ones(x.shape[1] // shards))  # T: Tensor[D, Floating, tuple[W]]
    rows = 2
    if wide:
        rows = 3
    torch.ones(rows) + torch.ones(3)


def past_an_early_return(x: Float[D, B], times: Dim[W]) -> Float[D, B, W]:
    if times == 1:
        return x[:, None]
    # E: the return type wants shape (B, W) but "x.expand(...)" has shape (W, B); change one to match the other [return-value]
    return x.expand(times, -1)


def accelerator_in_a_branch(wanted: bool) -> None:
    if wanted:  # noqa: SIM108
        place = torch.accelerator.current_accelerator()
    else:
        place = torch.device("cpu")
    x = torch.ones(2, device=place)
    # E: "x" is on a device set at run time but "torch.ones(...)" is on cpu; pass device=x.device to torch.ones [device-mismatch]
    x + torch.ones(2)


@dataclass
class Growing:
    length: int = 8
    total: int = 0


def grow(config: Growing) -> None:
    config.length = 2 * config.length


def grow_later(config: Growing) -> None:
    grow(config)


def field_that_changes_elsewhere(config: Growing) -> None:
    # E: "torch.ones(...)" has shape (length + 1,), whose length + 1 elements do not make (1, length); use sizes with that product [shape-mismatch]
    torch.ones(config.length + 1).view(1, config.length)


def field_that_changes_here(config: Growing) -> None:
    before = torch.ones(2 * config.length)
    config.length = 2 * config.length
    before + torch.ones(config.length)


def field_that_a_callee_changes(config: Growing) -> None:
    before = torch.ones(2 * config.length)
    grow_later(config)
    before + torch.ones(config.length)


class Cached(Module[D]):
    def __init__(self, config: Growing) -> None:
        super().__init__()
        self.config = config
        self.first = torch.ones(2 * config.length)

    def keep(self) -> None:
        self.last = self.first.new_ones(2 * self.config.length)

    def after_growing(self) -> None:
        self.first + self.first.new_ones(self.config.length)
        self.last + self.last.new_ones(self.config.length)


growing = Growing(total=1)
early = torch.ones(2 * growing.total)
growing.total = 2
early + torch.ones(growing.total)
# E: "torch.ones(...)" has shape (total + 1,), whose total + 1 elements do not make (1, total); use sizes with that product [shape-mismatch]
torch.ones(growing.total + 1).view(1, growing.total)
