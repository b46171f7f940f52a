"""Loops, loaders, sizes read off tensors, and habits found in large code bases."""

import functools
from collections.abc import Iterator
from typing import Any, TypeVar, overload, reveal_type
from typing import Literal as L

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from typednn import LSTM, Cpu, Cuda, Device, Float, Linear, Module, Tensor

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")


class Digits(Dataset[tuple[Float[Cpu, L[784]], int]]):
    def __getitem__(self, index: int) -> tuple[Float[Cpu, L[784]], int]:
        return torch.zeros(784), index


def train(model: Linear[D, L[784], L[10]], loader: DataLoader[tuple[Float[Cpu, L[784]], int]]) -> Float[D]:
    total = 0
    for x, labels in loader:
        reveal_type(labels)  # T: Tensor[Cpu, I64, tuple[Any]]
        model(x)  # E: "Linear" is on D but "x" is on cpu; pass x.to(model.device) [device-mismatch]
        total += model(x.to(model.device)).sum()
    for _, (x, labels) in enumerate(loader):
        reveal_type(x)  # T: Tensor[Cpu, Floating, tuple[Any, 784]]
    total.backward()
    return total


def loaders() -> None:
    train(Linear(784, 10), DataLoader(Digits(), 4))
    # T: tuple[Tensor[Cpu, F32, tuple[Any, 3]], Tensor[Cpu, I64, tuple[Any]]]
    reveal_type(next(iter(DataLoader(TensorDataset(torch.zeros(5, 3), torch.arange(5)), batch_size=2))))
    reveal_type(next(iter(DataLoader(Digits(), collate_fn=list))))  # T: Any


def sizes(x: Float[D, B, W, L[3]], anything: Tensor[D]) -> None:
    batch, width, _ = x.shape
    # T: tuple[Dim[B], Dim[W], Dim[3], Dim[B], Dim[Mul[Mul[3, B], W]]]
    reveal_type((batch, x.size(1), x.shape[-1], len(x), x.numel()))
    reveal_type(x.view(*x.shape[:-1], 1, 3))  # T: Tensor[D, Floating, tuple[B, W, 1, 3]]
    print(x.shape[3])  # E: "x" has shape (B, W, 3), which has no axis 3; use one from -3 to 2 [shape-mismatch]
    if x.dim() == 4:
        batch, width, _, _ = x.shape
    rows, columns = anything.shape
    dims = list(x.shape)
    dims[0] = -1
    assert x.shape == (1, 2) or x.shape[1:].numel() > 4


def operators(x: Float[D, B, L[3]], heads: int) -> None:
    # E: "x" is on D but "torch.zeros(...)" is on cpu; pass device=x.device to torch.zeros [device-mismatch]
    torch.zeros(3) - x
    # E: "x.T" is on D but "torch.zeros(...)" is on cpu; pass device=x.T.device to torch.zeros [device-mismatch]
    torch.zeros(2, 3) @ x.T
    # E: "x" is on D but "torch.zeros(...)" is on cpu; pass device=x.device to torch.zeros [device-mismatch]
    torch.heaviside(input=x, values=torch.zeros(3))
    reveal_type(x * torch.tensor(2.0) * heads**-0.5)  # T: Tensor[D, Floating, tuple[B, 3]]
    reveal_type(next(iter(x)))  # T: Tensor[D, Floating, tuple[3]]
    reveal_type(x[:heads] == x[:heads])  # T: Tensor[D, Boolean, tuple[RunTimeSize['heads'], 3]]
    x.unsqueeze_(0)
    reveal_type(x)  # T: Tensor[D, Floating, tuple[1, B, 3]]


def rebinding(x: Float[D, B, W], layer: Linear[D, W, L[4]], anything: Tensor[D], n: int) -> Iterator[Float[D, B, L[4]]]:
    x = x.transpose(0, 1)
    x = x[:, :n]
    reveal_type(x)  # T: Tensor[D, Floating, tuple[W, RunTimeSize['n']]]
    y = torch.empty(n, n)
    y = y.view(*anything.shape[:-1], n)
    # T: Tensor[Cpu, F32, tuple[RunTimeSize['n'], RunTimeSize['n']]] | Tensor[Cpu, F32, tuple[*tuple[int, ...], RunTimeSize['n']]]
    reveal_type(y)
    z = layer(anything)
    yield z


def plain_containers(weights: dict[str, torch.Tensor], flag: bool, anything: Any) -> None:
    if flag:
        weights = {name: tensor.cuda() for name, tensor in weights.items()}
    weights = {}
    weights["a"] = torch.empty(3)
    fields = {}
    fields["count"] = torch.arange(3)
    if flag:
        fields["mask"] = torch.zeros(2, 2, dtype=torch.bool)
    fields["area"] = torch.zeros(2)
    for height, width in zip(torch.arange(3), weights["a"], strict=True):
        print(range(height), [0.0][width])


def truncated(lstm: LSTM[Cpu, L[2], L[3]], chunks: list[Float[Cpu, L[5], B, L[2]]]) -> None:
    state = None
    for chunk in chunks:
        _, state = lstm(chunk, state)
        state = tuple(part.detach() for part in state)


class Base(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.first, self.second = Linear(2, 3, device=device), Linear(3, 3, device=device)
        self.scale = torch.nn.Parameter(torch.ones(3, device=device))


class MovedAtTheEnd(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__()
        self.layer = Linear(2, 3)
        self.to(device)

    @overload
    def forward(self, x: Float[D]) -> Float[D]: ...
    @overload
    def forward(self, x: list[Float[D]]) -> list[Float[D]]: ...
    def forward(self, x: Any) -> Any:
        return x

    def mean(self, losses: list[Float[D]]) -> Float[D]:
        reveal_type(self.layer)  # T: Linear[D, 2, 3, F32]
        return sum(self.forward(losses)) / len(self(losses))


class Narrower(Base[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.scale = torch.nn.Parameter(torch.ones(2, device=device))

    def forward(self) -> None:
        low, high = self.scale.unbind(0)


reveal_type(functools.partial(torch.zeros, 3)(device="cuda"))  # T: Tensor
reveal_type(Base(Cpu()).double().second)  # T: Linear[Cpu, 3, 3, F64]
reveal_type(functools.partial(Linear, device=Cuda())(3, 4))  # T: Linear[Any, Any, Any, Any]


def starred_data(floats: list[float], counts: list[int]) -> None:
    reveal_type(torch.tensor([*floats]))  # T: Tensor[Cpu, F32, tuple[Any]]
    reveal_type(torch.tensor([*counts]).dtype)  # T: DTypeOf[I64]
