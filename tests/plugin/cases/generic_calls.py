"""Generic functions from elsewhere, copies of records, overloads on sizes, and defaults."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Final, Generic, NamedTuple, TypeVar, overload, reveal_type
from typing import Literal as L

import torch
from einops import pack, rearrange

from typednn import Add, Cpu, Device, Dim, Float, Linear, Meta, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")
N = TypeVar("N")
T = TypeVar("T")
W = TypeVar("W")
WIDTH: Final = 6


def opaque(x: T) -> T:
    return x


def pick(items: list[T]) -> T:
    return items[0]


class Helper:
    def prepare(self, x: T) -> T:
        return x


def outside(x: Float[D, B, L[64]], pattern: str) -> None:
    rearrange(x, pattern).transpose(2, 3)
    pack([x, x], pattern)[0] + torch.zeros(3, device=x.device)
    reveal_type(opaque(x))  # T: Tensor
    reveal_type(Helper().prepare(x))  # T: Tensor
    reveal_type(pick([x]))  # T: Tensor[D, Floating, tuple[B, 64]]
    reveal_type(copy.deepcopy(x))  # T: Tensor[D, Floating, tuple[B, 64]]
    reveal_type(random.choice([x]))  # T: Tensor[D, Floating, tuple[B, 64]]


def total(x: Float[Cpu, L[3]]) -> Float[Cpu]:
    return x.sum()


reveal_type(torch.vmap(total)(torch.zeros(5, 3)))  # T: Tensor


@dataclass
class Config(Generic[W, N]):
    width: Dim[W] = 32
    heads: Dim[N] = field(default=4)
    rate: float = 0.1

    def wider(self) -> None:
        reveal_type(replace(self, width=self.width * 2))  # T: Config[Mul[2, W], N]


class Batch(NamedTuple, Generic[D, B]):
    x: Float[D, B]
    y: Float[D, B]


@dataclass
class Held:
    x: Float[Cpu, L[2]]


def records(changes: dict[str, Any], batch: Batch[Cpu, L[2]]) -> None:
    reveal_type(Config())  # T: Config[32, 4]
    reveal_type(Config(**changes))  # T: Config[Any, Any]
    reveal_type(replace(Config(), width=16))  # T: Config[16, 4]
    reveal_type(replace(Config(8), rate=0.2))  # T: Config[8, 4]
    reveal_type(replace(Config(), **changes))  # T: Config[Any, Any]
    reveal_type(batch._replace(x=batch.x.to(Meta())).x)  # T: Tensor[Any, Floating, tuple[2]]
    reveal_type(batch._replace(x=batch.x.to(Meta()), y=batch.y.to(Meta())).y)  # T: Tensor[Meta, Floating, tuple[2]]
    # E: "Held" wants shape (2,) but "torch.zeros(...)" has shape (3,); change one to match the other [shape-mismatch]
    replace(Held(torch.zeros(2)), x=torch.zeros(3))


@overload
def grow(x: Float[Cpu, L[2], W], n: Dim[L[1]]) -> Float[Cpu, L[2], Add[W, L[1]]]: ...
@overload
def grow(x: Float[Cpu, L[2], W], n: Dim[N]) -> Float[Cpu, L[2], Add[W, N]]: ...
def grow(x: Any, n: Any) -> Any:
    return torch.cat([x, torch.zeros(2, n)], 1)


def overloads(name: str) -> None:
    reveal_type(grow(torch.zeros(2, 4), 1))  # T: Tensor[Cpu, Floating, tuple[2, 5]]
    reveal_type(grow(torch.zeros(2, 4), 3))  # T: Tensor[Cpu, Floating, tuple[2, 7]]
    reveal_type(grow(torch.zeros(2, 4), len(name)))  # T: Tensor


class Head(Module[D], Generic[D, W]):
    def __init__(self, device: D, width: Dim[W] = WIDTH) -> None:
        super().__init__(device)
        self.out = Linear(width, 2, device=device)

    def forward(self, x: Float[D, B, W]) -> Float[D, B, L[2]]:
        return self.out(x)


def pad(x: Float[Cpu, W], length: Dim[W] = 4) -> None: ...


def defaults() -> None:
    reveal_type((Head(Cpu()), Head(Cpu(), 3)))  # T: tuple[Head[Cpu, 6], Head[Cpu, 3]]
    pad(torch.zeros(4))
    # E: "pad" wants size 3 but the default of "length" is 4; make W agree with "torch.zeros(...)", which has shape (3,) [shape-mismatch]
    pad(torch.zeros(3))


def huge(x: Float[Cpu, L[10_000_000_000]]) -> None:
    reveal_type(torch.kron(x, x))  # T: Tensor[Cpu, Floating, tuple[Any]]


def shape(x: Float[Cpu, L[3], L[4]]) -> tuple[L[3], L[4]]:
    return x.shape


def wrong_shape(x: Float[Cpu, L[3], L[4]]) -> tuple[L[4], L[4]]:
    # E: Incompatible return value type (got "Size", expected "tuple[Literal[4], Literal[4]]") [return-value]
    return x.shape


class Backbone(Module[D]):
    def __init__(self) -> None:
        super().__init__()


def built_by(factory: Callable[..., T]) -> T:
    return factory()


def through_a_builder() -> None:
    model = built_by(Backbone)
    reveal_type(model)  # T: Backbone[Any]
