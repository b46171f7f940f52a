import copy
import itertools
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, reveal_type

import torch
from torch import nn

from typednn import Cpu, Cuda, Float, Linear, Module, OnCpu, OnDevice, Pinned, Tensor, ToDevice, to_device
from typednn.dims import D2, B, D, L

T = TypeVar("T", bound=ToDevice[Any])
V = TypeVar("V")
M = TypeVar("M", bound=Module[Any])
Stock = TypeVar("Stock", bound=nn.Module)
Head = TypeVar("Head", bound=Linear[Any, L[3], L[4]])


def moved(value: T, device: D) -> OnDevice[T, D]:
    reveal_type(value.to_device(device))  # T: OnDevice[T, D]
    return value.to_device(device)


def anything(value: V, device: D) -> OnDevice[V, D]:
    return to_device(value, device)


def forgets(value: V, device: D) -> OnDevice[V, D]:
    # E: the return type wants a value on D but "value" may be on any device; move it with to_device(..., device) [return-value]
    return value


def wrong_way(value: T, device: D) -> OnDevice[T, D]:
    # E: the return type wants D but "value.to_device(device).to_device(...)" is on cpu; add .to_device(device) to it [return-value]
    return value.to_device(device).to_device(Cpu())


def sometimes(value: T, device: D, flag: bool) -> OnDevice[T, D]:
    # E: the return type wants a value on D but "(...)" may be on any device; move it with to_device(..., device) [return-value]
    return value if flag else value.to_device(device)


def if_needed(model: M, device: D) -> OnDevice[M, D]:
    if model.device != device:
        model = model.to_device(device)
    return model


def another(value: T, other: V, device: D) -> OnDevice[T, D]:
    # E: the return type wants a moved T but "to_device(...)" is another type [return-value]
    return to_device(other, device)


def by_class(value: V, device: D) -> OnDevice[V, D]:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    return to_device(value, device)


def no_value(value: T, device: D) -> OnDevice[T, D]:
    return str(value)  # E: Incompatible return value type (got "str", expected "OnDevice[T, D]") [return-value]


def each(values: list[T], device: D, flag: bool) -> OnDevice[list[T], D]:
    if flag:
        # E: the return type wants a value on D but "values[i]" may be on any device; move it with to_device(..., device) [return-value]
        return values
    return [value.to_device(device) for value in values]


def in_place(model: M, device: D) -> OnDevice[M, D]:
    model.to(device)
    return model.eval()


def stock(model: Stock, device: D, flag: bool) -> OnDevice[Stock, D]:
    if flag:
        return copy.deepcopy(model).to(device)
    model.to(device)
    return model


def snapshot(model: M) -> OnCpu[M]:
    # E: the return type wants cpu but "...to_device(...).requires_grad_(False)" is on cuda; add .to_device("cpu") to it [return-value]
    return model.to_device(Cuda()).requires_grad_(False)


def pair(first: OnDevice[T, D], second: OnDevice[T, D]) -> OnDevice[T, D]:
    return second


def train(model: Module[D], x: Tensor[D]) -> None: ...


def bodies(value: T, head: Head, device: D, x: Float[Cpu, B, L[3]]) -> None:
    pair(value.to_device(device), value.to_device(device))
    # E: "value.to_device(device)" is on D but "value.to_device(...)" is on cpu; add .to_device(device) to it [device-mismatch]
    pair(value.to_device(device), value.to_device(Cpu()))
    # E: "pair" wants a value on D but "value" may be on any device; move it with to_device(..., device) [device-mismatch]
    pair(value.to_device(device), value)
    there = head.to_device(device)
    # T: tuple[D, Parameter[D, Any, tuple[4, 3]], Tensor[D, Floating, tuple[B, 4]]]
    reveal_type((there.device, there.weight, there(x.to(device))))
    there(x)  # E: "Linear" is on D but "x" is on cpu; pass x.to(there.device) [device-mismatch]
    train(there, x)  # E: "there" is on D but "x" is on cpu; pass x.to(there.device) [device-mismatch]
    # E: to_device() returns a copy and leaves "value" as it was; write value = value.to_device(device) [discarded-move]
    value.to_device(device)


def calls(layer: Linear[Cpu, L[3], L[4]]) -> None:
    reveal_type(pair(layer, layer))  # T: Linear[Cpu, 3, 4, Any]
    # E: "pair" wants cpu but "layer.to_device(...)" is on cuda; add .to_device("cpu") to it [device-mismatch]
    pair(layer, layer.to_device(Cuda()))
    reveal_type(moved(layer, Cuda(1)))  # T: Linear[Cuda[1], 3, 4, Any]
    reveal_type(each([layer], Cuda(1), False))  # T: list[Linear[Cuda[1], 3, 4, Any]]


class Best(Generic[M]):
    def __init__(self, model: M) -> None:
        self.model = model.to_device(Cpu())

    def keep(self, model: M) -> None:
        self.model = model.to_device(Cpu())

    def on(self, device: D) -> OnDevice[M, D]:
        # E: the return type wants D but "self.model" is on cpu; pass self.model.to_device(device) [return-value]
        return self.model


reveal_type(Best(Linear(3, 4, device=Cuda())).model)  # T: Linear[Cpu, 3, 4, F32]


@dataclass
class Box(Generic[D]):
    x: Tensor[D]

    def to_device(self, device: D2) -> "Box[D2]":
        return Box(self.x.to(device))


@dataclass
class Stays(Generic[D]):
    x: Tensor[D]

    def to_device(self, device: D2) -> Self:
        return self  # E: "to_device" wants D2 but "self" is on D; pass self.to_device(device) [return-value]


class Own(Module[D]):
    def to_device(self, device: str | torch.device | int) -> Self:
        return super().to_device(device)


@dataclass
class BySelf(Generic[D]):
    x: Tensor[D]

    def to_device(self, device: D2) -> OnDevice[Self, D2]:
        return to_device(self, device)


class Returnless(Generic[D]):
    # E: "Returnless.to_device" must return a copy on the device, and not None [return-value]
    def to_device(self, device: D2) -> None: ...


class InPlace:
    def to_device(self, device: str) -> None: ...


def own_moves(box: Box[Cpu], own: Own[Cpu], by_self: BySelf[Cpu]) -> None:
    # T: tuple[Box[Cuda[1]], Own[Cuda[1]], BySelf[Cuda[1]]]
    reveal_type((moved(box, Cuda(1)), own.to_device(Cuda(1)), by_self.to_device(Cuda(1))))
    # E: "InPlace()" cannot be moved: "InPlace.to_device" does not take a device and return a copy; declare it as to_device(self, device: D2) -> OnDevice[Self, D2] [device-mismatch]
    moved(InPlace(), Cuda(1))
    # E: "InPlace()" cannot be moved: "InPlace.to_device" does not take a device and return a copy; declare it as to_device(self, device: D2) -> OnDevice[Self, D2] [device-mismatch]
    print(to_device(InPlace(), Cuda(1)))


class Two(Module[D], Generic[D, D2]):
    def __init__(self, first: D, second: D2) -> None:
        super().__init__(first)
        self.head = Pinned(Linear(4, 5, device=second))
        self.left = Pinned(Linear(4, 5, device=first))


two = Two(Cpu(), Cpu()).to_device(Cuda(0))
reveal_type((two, two.head, two.left))  # T: tuple[Two[Cuda[0], Cpu], Linear[Cpu, 4, 5, F32], Linear[Any, 4, 5, F32]]
reveal_type(next(two.parameters()))  # T: Parameter


def weights(model: Module[Cuda], layer: Linear[Cpu, L[3], L[4]]) -> None:
    # T: tuple[Parameter[Cuda[Any], Any, tuple[Any, ...]], tuple[str, Tensor[Cpu, Any, tuple[Any, ...]]], Parameter[Cpu, F32, tuple[Any, ...]]]
    reveal_type((next(model.parameters()), next(layer.named_buffers()), next(nn.Linear(2, 3).parameters())))
    for mine, theirs in zip(layer.parameters(), model.parameters(), strict=True):
        mine.lerp_(theirs.cpu(), 0.01)
        # E: "theirs" is on cuda but "mine" is on cpu; pass theirs.to(mine.device) [device-mismatch]
        mine.lerp_(theirs, 0.01)
    listed: list[nn.Parameter] = list(model.parameters())
    torch.optim.SGD([*listed, *layer.parameters()])
    torch.optim.SGD(itertools.chain(model.parameters(), layer.parameters()))
    torch.optim.SGD([{"params": list(model.parameters())}, {"params": list(layer.parameters())}])
    first, second = list(model.parameters()), [weight for weight in layer.parameters() if weight.ndim > 1]
    torch.optim.SGD(first + second)


def current_gpu(x: Float[Cpu, L[3]]) -> None:
    Linear(3, 4, device=Cuda(0))(x.cuda())
    layer = Linear(3, 4, device=Cuda(1))
    # E: "Linear" is on cuda:1 but "x.cuda()" is on cuda; pass x.cuda().to(layer.device) [device-mismatch]
    layer(x.cuda())
    # E: "Linear" is on cuda:1 but "x.to(...)" is on cuda; add .to(layer.device) to it [device-mismatch]
    layer(x.to("cuda"))
    Linear(3, 4, device=Cuda(1))(x.to(Cuda()))  # E: "Linear" is on cuda:1 but "x.to(...)" is on cuda [device-mismatch]
    with torch.cuda.device(1):
        layer(x.cuda())
