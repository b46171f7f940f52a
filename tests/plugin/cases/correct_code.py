"""Correct programs that a checker is tempted to reject."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar, TypeVarTuple, reveal_type
from typing import Literal as L

import torch

from typednn import Conv2D, Cpu, Device, Dim, Float, Float32, Linear, Module, ReLU, Sequential, Tensor

D = TypeVar("D", bound=Device)
B = TypeVar("B")
In = TypeVar("In")
Out = TypeVar("Out")
Batch = TypeVarTuple("Batch")


@dataclass
class Config(Generic[In]):
    width: Dim[In]
    depth: int = 2
    names: list[str] = field(default_factory=list)


class Shortcut(Module[D], Generic[D, In, Out]):
    def __init__(self, config: Config[In], out: Dim[Out], device: D) -> None:
        super().__init__(device)
        self.same = config.width == out
        self.fc = Linear(config.width, out, device=device)
        self.calls = config.width
        self.cache = torch.zeros(0, config.width, device=device)
        self.last: Float[D, int, Out] | None = None
        self.stock = torch.nn.Tanh()

    def forward(self, x: Float[D, *Batch, In]) -> Float[D, *Batch, Out]:
        self.calls += 1
        if self.same:
            return x
        return self.fc(x)

    def remember(self, x: Float[D, B, In]) -> Float[D, B, Out]:
        self.cache = x
        self.last = self.fc(x)
        x = self.stock(x)
        return self.stock(self.fc(x))

    def unknown(self, plain: torch.Tensor) -> tuple[Float[D, B, Out], list[Float[D, B, Out]]]:
        y: Float[D, int, Out] = self.fc(plain)
        return y, [self.fc(plain)]

    def stream(self, plain: torch.Tensor) -> Iterator[Float[D, L[2], Out]]:
        yield self.fc(plain)


model = Shortcut(Config(4), 8, Cpu())
reveal_type(model(torch.zeros(2, 3, 4)))  # T: Tensor[Cpu, Floating, tuple[2, 3, 8]]
reveal_type(model(torch.zeros(4)))  # T: Tensor[Cpu, Floating, tuple[8]]
reveal_type(model.cache)  # T: Tensor[Cpu, F32, tuple[Any, ...]]
apply: Callable[[torch.Tensor], torch.Tensor] = model


def tested(x: Float[D, B, In], layer: Linear[D, L[8], L[2]]) -> Float[D, B, L[2]]:
    assert x.shape[1] == 8
    return layer(x)


def either(flag: bool) -> None:
    x = torch.zeros(2, 3) if flag else torch.zeros(2, 5)
    layer = Linear(3, 1) if flag else Linear(5, 1)
    reveal_type(layer(x))  # T: Tensor[Cpu, F32, tuple[2, 1]]
    # E: "Linear" is on cpu but "x.cuda()" is on cuda; move the layer there [device-mismatch]
    layer(x.cuda())


def containers() -> None:
    x, skips, by_name = torch.zeros(1, 3, 8, 8), [], {"input": torch.zeros(1)}
    for conv in [Conv2D(3, 4, 3), Conv2D(4, 5, 3)]:
        x = conv(x)
        skips.append(x)
    skips.append(torch.zeros(1, 7, 2, 2))
    by_name["output"] = x
    # T: tuple[list[Tensor[Cpu, F32, tuple[1, Any, Any, Any]]], dict[str, Tensor[Cpu, F32, tuple[Any, ...]]]]
    reveal_type((skips, by_name))
    layers = [Linear(1, 2)]
    layers.append(Linear(2, 3))
    layers += [Linear(3, 4)]
    reveal_type(Sequential(*layers)(torch.zeros(1)))  # T: Tensor[Cpu, F32, tuple[Any]]
    annotated: list[Float[Cpu, L[2]]] = []
    # E: "append" wants shape (2,) but "torch.zeros(...)" has shape (3,); change one to match the other [shape-mismatch]
    annotated.append(torch.zeros(3))


class Weightless(Module[D]):
    def elsewhere(self, device: D) -> Tensor[D]:
        def make(on: D) -> Tensor[D]:
            return torch.zeros(1, device=on)

        return make(device)


def lists_of_models(name: str) -> None:
    configs = {"small": Config(4), "large": Config(8)}
    models = [Shortcut(Config(4), 2, Cpu()), Shortcut(configs[name], 3, Cpu())]
    models += [Shortcut(Config(5), 2, Cpu())]
    for each in [Shortcut(Config(4), 2, Cpu()), Shortcut(Config(5), 2, Cpu())]:
        reveal_type(each(torch.zeros(7, 4)))  # T: Tensor[Cpu, Floating, tuple[7, 2]]
    reveal_type(Weightless("cuda:1"))  # T: Weightless[Cuda[1]]


def any_float(x: Float[D, B]) -> Float32[D, B]:
    return x


def fine_tune(x: Tensor[Cpu]) -> None:
    model.fc = Linear(4, 2)
    model.fc(x)


class Dynamic(Module[D]):
    def __init__(self, device: D, wide: bool) -> None:
        super().__init__(device)
        for index in range(2):
            self.add_module(f"layer{index}", ReLU())
        if wide:
            self.head = Linear(2, 8, device=device)
        else:
            self.head = Linear(2, 4, device=device)

    def forward(self, x: Tensor[D]) -> Tensor[D]:
        reveal_type(self.head)  # T: Linear[D, 2, Any, F32]
        return self.layer0(x)
