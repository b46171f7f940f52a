from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypedDict, reveal_type

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from typednn import Cpu, Cuda, Dim, Float, Linear, Long, Module, MultiHeadAttention, ReLU, Sequential
from typednn.dims import B, Batch, C, D, I, L, N, O

X: TypeAlias = Float[Cpu, L[2], L[4]]


class Layer(Protocol):
    def __call__(self, x: X) -> X: ...


class Projection(Protocol[D, I, O]):
    def __call__(self, x: Float[D, *Batch, I], /) -> Float[D, *Batch, O]: ...


class Net(Module[D], Generic[D, I, O]):
    def __init__(self, inputs: Dim[I], outputs: Dim[O], device: D) -> None:
        super().__init__(device)
        self.fc: Projection[D, I, O] = Linear(inputs, outputs, device=device)
        # E: "Linear" wants shape (..., O) but the input from the annotation of "self.backwards" has shape (*Batch, I); change one to match the other [assignment]
        self.backwards: Projection[D, I, O] = Linear(outputs, inputs, device=device)
        # E: "self.behind" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.behind: Projection[D, I, O] = Linear(inputs, outputs)

    def forward(self, x: Float[D, *Batch, I]) -> Float[D, *Batch, O]:
        return self.fc(x)


class Adapter(Module[D], Generic[D, I, O]):
    def __init__(self, base: Projection[D, I, O]) -> None:
        super().__init__()
        self.base = base

    def forward(self, x: Float[D, *Batch, I]) -> Float[D, *Batch, O]:
        return self.base(x) * 2


class Masked(Module[D]):
    def forward(self, x: Float[D, B, C], mask: Float[D, B, C], scale: float = 1.0) -> tuple[Float[D, B, C], int]:
        return x * mask, 1


def by_protocol(f: Layer) -> None: ...
def by_callable(f: Callable[[X], X]) -> None: ...
def apply(f: Callable[[Float[D, B, I]], Float[D, B, O]], x: Float[D, B, I]) -> Float[D, B, O]:
    return f(x)


def same(x: Float[D, B, C]) -> Float[D, B, C]:
    return x


def of_ids(x: Long[D, B, C]) -> Float[D, B, C]:
    return x.float()


def fitting(x: X, unknown: nn.Module) -> None:
    by_protocol(Net(4, 4, Cpu()))
    by_callable(Linear(4, 4))
    by_callable(nn.Linear(4, 4))
    by_callable(Sequential(Linear(4, 3), ReLU(), Linear(3, 4)))
    by_callable(unknown)
    by_callable(same)
    by_callable(torch.relu)
    by_callable(lambda x: x * 2)
    reveal_type(apply(Net(4, 7, Cpu()), x))  # T: Tensor[Cpu, Floating, tuple[2, 7]]
    reveal_type(Adapter(Linear(3, 5, device=Cuda())))  # T: Adapter[Cuda[Any], 3, 5]


def unfitting(x: X) -> None:
    # E: "Net" is on cuda but the input from "by_protocol" is on cpu; change one to match the other [device-mismatch]
    by_protocol(Net(4, 4, Cuda()))
    # E: "Net" wants shape (2, 9) but the input from "by_protocol" has shape (2, 4); change one to match the other [shape-mismatch]
    by_protocol(Net(9, 4, Cpu()))
    # E: "by_callable" wants shape (2, 4) but the result of "Net(...)" has shape (2, 7); change one to match the other [shape-mismatch]
    by_callable(Net(4, 7, Cpu()))
    by_callable(Linear(4, 4).double())
    # E: "by_callable" wants shape (2, 4) but the result of "nn.Linear(...)" has shape (2, 5); change one to match the other [shape-mismatch]
    by_callable(nn.Linear(4, 5))
    # E: "Masked" takes 2 arguments but is given 1; change one to match the other [shape-mismatch]
    by_callable(Masked(Cpu()))
    # E: "of_ids" wants int64 but the input from "by_callable" is floating point; change one to match the other [dtype-mismatch]
    by_callable(of_ids)
    # E: "Linear" wants shape (..., 5) but the input from "apply" has shape (2, 4); change one to match the other [shape-mismatch]
    apply(Linear(5, 2), x)
    # E: "Linear" wants shape (..., 9) but the input from the annotation of "slot" has shape (2, 4); change one to match the other [assignment]
    slot: Callable[[X], X] = Linear(9, 7)


def returned() -> Layer:
    # E: "Linear" is on cuda but the input from the return type is on cpu; change one to match the other [return-value]
    return Linear(4, 4, device=Cuda())


def swapped(net: Net[Cpu, L[4], L[2]]) -> None:
    net.fc = Adapter(net.fc)
    # E: the annotation of "net.fc" wants shape (*Batch, 2) but the result of "Adapter(...)" has shape (*Batch, 3); change one to match the other [assignment]
    net.fc = Adapter(Linear(4, 3))
    # T: Tensor[Cuda[Any], Floating, tuple[5, 2]]
    reveal_type(net.to_device(Cuda()).fc(torch.zeros(5, 4, device=Cuda())))


def checkpoints(x: X, unknown: nn.Module) -> None:
    reveal_type(checkpoint(Linear(4, 8), x, use_reentrant=False))  # T: Tensor[Cpu, F32, tuple[2, 8]]
    # T: tuple[Tensor[Cpu, Floating, tuple[2, 4]], int]
    reveal_type(checkpoint(Masked(Cpu()), x, mask=x, use_reentrant=False, preserve_rng_state=False))
    reveal_type(checkpoint(same, x))  # T: Tensor[Cpu, Floating, tuple[2, 4]]
    reveal_type(checkpoint(MultiHeadAttention(4, 2), x[None], x[None], x[None]))  # T: Tensor[Cpu, F32, tuple[1, 2, 4]]
    # T: Tensor[Cpu, F32, tuple[2, 3]]
    reveal_type(checkpoint_sequential(Sequential(Linear(4, 3), ReLU()), 2, x))  # type: ignore[no-untyped-call]
    reveal_type(checkpoint(unknown, x))  # T: Any
    # E: "Linear" wants shape (..., 5) but "x" has shape (2, 4); change in_features or the shape of x [shape-mismatch]
    checkpoint(Linear(5, 8), x)
    # E: "Masked" wants shape (2, 4) but "x.T" has shape (4, 2); make B agree with "x", which has shape (2, 4) [shape-mismatch]
    checkpoint(Masked(Cpu()), x, x.T)


class Outer(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(4, 4, device=device)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[4]]:
        return self.fc(x)


def converted(net: Outer[Cpu]) -> None:
    small = net.to_dtype(torch.bfloat16)
    small(torch.zeros(2, 4).bfloat16())
    # E: "Linear" (layer fc) wants bfloat16 but "torch.zeros(...)" is float32; add .bfloat16() to it [dtype-mismatch]
    small(torch.zeros(2, 4))
    with torch.autocast("cpu"):
        small(torch.zeros(2, 4))


@dataclass
class Graph(Generic[D, N, C]):
    x: Float[D, N, C]


class Example(TypedDict):
    image: Float[Cpu, L[3]]


def collate(graphs: Sequence[Graph[Cpu, Any, C]]) -> Graph[Cpu, int, C]:
    return Graph(torch.cat([graph.x for graph in graphs]))


def joined(parts: list[Float[D, B, L[4]]]) -> Float[D, int, L[4]]:
    return torch.cat(parts)


def in_lists(x: X) -> tuple[list[X], Example]:
    reveal_type(collate([Graph(torch.zeros(6, 7)), Graph(torch.zeros(5, 7))]))  # T: Graph[Cpu, int, 7]
    reveal_type(joined([x, torch.zeros(5, 4)]))  # T: Tensor[Cpu, Floating, tuple[Any, 4]]
    # E: "joined" wants shape (?, 4) but "x.T" has shape (4, 2); change one to match the other [shape-mismatch]
    joined([x, x.T])
    joined([x, x.cuda()])  # E: "x" is on cpu but "x.cuda()" is on cuda; pass x.cuda().to(x.device) [device-mismatch]
    # E: "joined" wants shape (2, 4) but "x[...]" has shape (2, 3); change one to match the other [shape-mismatch]
    joined([x[:, :3] for _ in range(2)])
    if x.sum():
        # E: the return type wants shape (2, 4) but "x.T" has shape (4, 2); change one to match the other [return-value]
        return [x, x.T], {"image": torch.zeros(3)}
    # E: the return type wants shape (3,) but "torch.zeros(...)" has shape (4,); change one to match the other [return-value]
    return [x], {"image": torch.zeros(4)}


class Trainer(Generic[D]):
    def __init__(self, device: D, loss: Callable[[Float[D, B, L[4]], Long[D, B]], Float[D]]) -> None: ...


Trainer(Cuda(), nn.CrossEntropyLoss(weight=torch.ones(4, device=Cuda())))
# E: "CrossEntropyLoss" is on cpu but the input from "Trainer" is on cuda; change one to match the other [device-mismatch]
Trainer(Cuda(), nn.CrossEntropyLoss(weight=torch.ones(4)))
