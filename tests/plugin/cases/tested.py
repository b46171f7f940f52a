"""A test takes away only what it may contradict, and one of a rank adds to what is known."""

from typing import Literal as L
from typing import TypedDict, TypeVar, TypeVarTuple, reveal_type

import torch

from typednn import Cpu, Device, Float, Linear, Tensor

D = TypeVar("D", bound=Device)
B = TypeVar("B")
Batch = TypeVarTuple("Batch")


def says_what_the_type_says(x: Float[Cpu, B, L[3]], rank: int) -> None:
    assert x.ndim == 2 and x.shape[1] == 3
    if len(x.shape) not in (2, 3):
        raise ValueError
    if x.dim() > 1 and rank == 0:
        # E: "Linear" wants shape (..., 4) but "x" has shape (B, 3); change in_features or the shape of x [shape-mismatch]
        Linear(4, 2)(x)


def for_another_rank(x: Float[Cpu, B, L[3]]) -> None:
    axes = x.dim()
    if axes == 3:
        x.permute(0, 2, 1)
    if x.ndim != 2:
        first, second, third = x.shape


def narrowed(x: Tensor[D], y: Tensor[D], z: Tensor[D]) -> None:
    assert x.ndim == 2
    if y.dim() != 3:
        raise ValueError
    reveal_type((x, y))  # T: tuple[Tensor[D, Any, tuple[Any, Any]], Tensor[D, Any, tuple[Any, Any, Any]]]
    # E: "x" has shape (?, ?), which has no axis 2; use one from -2 to 1 [shape-mismatch]
    x.sum(2)
    if z.ndim == 1:
        reveal_type(z)  # T: Tensor[D, Any, tuple[Any]]
    z.sum(2)


def any_leading_axes(x: Float[Cpu, *Batch, L[3]]) -> Float[Cpu, *Batch, L[3]]:
    assert x.ndim == 3
    x.permute(0, 2, 1)
    # E: "Linear" wants shape (..., 4) but "x" has shape (*Batch, 3); change in_features or the shape of x [shape-mismatch]
    Linear(4, 2)(x)
    return x


class Example(TypedDict):
    image: Float[Cpu, L[3], L[16]]


def unpacked() -> None:
    x, y = torch.rand(2)
    reveal_type(x)  # T: Tensor[Cpu, F32, tuple[()]]
    height, width = torch.tensor([2, 3])
    torch.zeros(height, width * 2)
    # E: "torch.rand(...)" has shape (3, 2), so it unpacks into 3 and not 2; use unbind(dim) for another axis [shape-mismatch]
    first, second = torch.rand(3, 2)
    head, *rest = torch.rand(3, 2)


def half_known(plain: torch.Tensor, flag: bool) -> Example:
    if flag:
        return Example(image=torch.rand(3, 1) * plain)
    return {"image": torch.rand(3, 1) * plain}


def rows_of_any_rank(x: Float[Cpu, *Batch, L[3], L[4]], y: Tensor[D]) -> None:
    for row in x:
        reveal_type(row.shape[-1])  # T: Dim[4]
    first, second = y
