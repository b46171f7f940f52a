from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar, reveal_type
from typing import Literal as L

import torch

from typednn import (
    GRU,
    Cpu,
    Cuda,
    Device,
    Float,
    Linear,
    Long,
    Module,
    OnCpu,
    OnCuda,
    OnDevice,
    Pinned,
    ReLU,
    Residual,
    Sequential,
    ToDevice,
    build,
    to_device,
)

D = TypeVar("D", bound=Device)
M = TypeVar("M")
Two: TypeAlias = tuple[Linear[Cpu, L[1], L[2]], Linear[Cpu, L[2], L[1]]]


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(2, 3, device=device)
        self.table = Pinned(Linear(2, 2))
        self.register_buffer("mask", torch.ones(3, device=device), persistent=False)
        # E: "self.stray" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.stray = Linear(2, 3)
        # E: "self.strays" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.strays = [torch.zeros(3)]
        # E: "self.scale" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.register_buffer("scale", torch.ones(3))

        # E: "self.annotated" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.annotated: torch.Tensor = torch.nn.Parameter(torch.Tensor(2, 3))
        # E: the annotation of "self.sized" wants shape (3,) but "torch.ones(...)" has shape (4,); change one to match the other [assignment]
        self.sized: Float[D, L[3]] = torch.ones(4, device=device)
        self.appended = []
        # E: "self.appended" is on cpu but "Net" is on D; pass device=device, or wrap it in Pinned(...) to keep it there [device-mismatch]
        self.appended.append(Linear(2, 3))

    def forward(self, x: Float[D, L[2]]) -> Float[D, L[3]]:
        return self.fc(x)


class OnlyCpu(Module[Cpu]): ...


class Unported(Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = Linear(2, 3)


class Pair(NamedTuple, Generic[D]):
    x: Float[D, L[2]]
    size: int


@dataclass
class Batch(Generic[D]):
    labels: Long[D, L[4]]


def move(model: M, device: D) -> OnDevice[M, D]:
    return to_device(model, device)


def annotations(a: OnCuda[Two], b: OnDevice[Residual[Cpu, Two], Cuda[L[1]]], c: OnCpu[dict[str, Net[Cuda]]]) -> None:
    reveal_type(a)  # T: tuple[Linear[Cuda[Any], 1, 2, Any], Linear[Cuda[Any], 2, 1, Any]]
    # T: Residual[Cuda[1], Sequential[Cuda[1], tuple[Linear[Cuda[1], 1, 2, Any], Linear[Cuda[1], 2, 1, Any]]]]
    reveal_type(b)
    reveal_type(c)  # T: dict[str, Net[Cpu]]


def copies() -> None:
    net, x = Net(Cpu()), torch.zeros(2)
    # T: Sequential[Cuda[Any], tuple[Linear[Cuda[Any], 1, 2, Any], Linear[Cuda[Any], 2, 1, Any]]]
    reveal_type(build(tuple[Linear[Cpu, L[1], L[2]], Linear[Cpu, L[2], L[1]]], Cuda()))
    reveal_type(build(Net, "cuda:1"))  # T: Net[Cuda[1]]
    # E: "Linear" (layer 2) wants shape (..., 3) but the output of layer 0 has shape (..., 2); change in_features or the layer before it [shape-mismatch]
    build(tuple[Linear[Cpu, L[1], L[2]], ReLU, Linear[Cpu, L[3], L[1]]], Cuda())
    reveal_type(Sequential(net, ReLU()).to_device(Cuda()))  # T: Sequential[Cuda[Any], tuple[Net[Cuda[Any]], ReLU]]
    # T: tuple[Net[Cuda[Any]], list[Tensor[Cuda[Any], F32, tuple[2]]], dict[str, Tensor[Cuda[Any], F32, tuple[2]]], float]
    reveal_type(to_device((net, [x], {"a": x}, 1.5), "cuda"))
    # T: tuple[tuple[Tensor[Cuda[Any], Floating, tuple[2]], int, fallback=Pair[Cuda[Any]]], Batch[Cuda[Any]]]
    reveal_type(to_device((Pair(x, 1), Batch(torch.arange(4))), "cuda"))
    reveal_type(move(net, Cuda(1)))  # T: Net[Cuda[1]]
    moved = net.to_device(Cuda())
    # T: tuple[Linear[Cuda[Any], 2, 3, F32], Linear[Cpu, 2, 2, F32], Tensor[Cuda[Any], F32, tuple[3]], Cuda[Any]]
    reveal_type((moved.fc, moved.table, moved.mask, moved.device))
    reveal_type(Linear(2, 3).to_dtype(torch.float16))  # T: Linear[Cpu, 2, 3, F16]
    reveal_type(Unported().to_device(Cuda()).fc)  # T: Linear[Any, 2, 3, F32]
    # E: "OnlyCpu" is declared for cpu only and cannot move to cuda; make it generic, as a Module[D] [device-mismatch]
    print(OnlyCpu().to_device(Cuda()))
    movable: ToDevice[Cuda] = net
    print(movable)


def tensors(plain: torch.Tensor, dtype: torch.dtype) -> None:
    x = torch.zeros(2)
    # T: tuple[Tensor[Cuda[1], F32, tuple[2]], Tensor[Cpu, F32, tuple[2]], Tensor[Mps, Any, tuple[Any, ...]]]
    reveal_type((x.to("cuda:1"), x.cuda().cpu(), plain.to("mps")))
    # T: tuple[Tensor[Cpu, F64, tuple[2]], Tensor[Cuda[Any], I64, tuple[2]], Tensor[Cpu, Any, tuple[2]], Tensor[Any, Any, tuple[2]]]
    reveal_type((x.to(torch.float64), x.to("cuda", torch.int64, non_blocking=True), x.to(dtype), x.to(plain)))


def dropped() -> None:
    net, x = Net(Cpu()), torch.zeros(2)
    x.to("cuda")  # E: to() returns a copy and leaves "x" as it was; assign the result to x [discarded-move]
    x.cuda()  # E: cuda() returns a copy and leaves "x" as it was; write x = x.cuda() [discarded-move]
    # E: to_device() returns a copy and leaves "net" as it was; assign the result to net [discarded-move]
    net.to_device(Cuda())
    # E: to_device() returns a copy and leaves "x" as it was; assign the result to x [discarded-move]
    to_device(x, "cuda")
    # The mistake is not reported again where they are used.
    net(torch.zeros(2, device="cuda"))
    x + torch.zeros(2, device="cuda")


def in_place(flag: bool, argument: Net[Cpu]) -> None:
    net = Net(Cpu())
    net.to("cuda")
    reveal_type(net)  # T: Net[Cuda[Any]]
    # E: "Net" is on cuda but "torch.zeros(...)" is on cpu; pass device=net.device to torch.zeros [device-mismatch]
    net(torch.zeros(2))
    net.eval().cpu()
    reveal_type(net)  # T: Net[Cpu]
    if flag:
        net.cuda()
        argument.cuda()
    reveal_type((net, argument))  # T: tuple[Net[Cpu] | Net[Cuda[Any]], Net[Cpu] | Net[Cuda[Any]]]
    # E: with the value from line 142, "Net" is on cuda but "torch.zeros(...)" is on cpu; pass device=net.device to torch.zeros [device-mismatch]
    net(torch.zeros(2))
    # E: with the value from line 133, "Net" is on cpu but "torch.zeros(...).cuda()" is on cuda; move the layer there [device-mismatch]
    argument(torch.zeros(2).cuda())


def reassigned(flag: bool, net: Net[Cpu]) -> None:
    net = net.to("cuda")
    reveal_type(net)  # T: Net[Cuda[Any]]
    layer, x = Linear(2, 3), torch.zeros(2)
    if flag:
        layer, x = layer.cuda(), x.cuda()
    layer(x)


def through_other_names() -> None:
    first, second, by_name = Linear(2, 2), Linear(2, 1), {"net": Net(Cpu())}
    for layer in (first, second):
        layer.cuda()
    by_name["net"].cuda()
    reveal_type((first, by_name))  # T: tuple[Linear[Any, 2, 2, F32], dict[str, Net[Any]]]


def packed(x: Float[D, L[5], L[2], L[8]], lengths: Long[Cpu, L[2]], device: D) -> None:
    _, state = GRU(8, 6, device=device)(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))
    reveal_type(state)  # T: Tensor[D, F32, tuple[1, Any, 6]]


class MovedMember(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.head = Linear(2, 2)
        self.head.to(device)


class Meter:
    def __init__(self) -> None:
        self.sum = torch.tensor(0.0)

    def add(self, loss: Float[Cuda]) -> None:
        self.sum = self.sum + loss


class Trainer:
    def __init__(self) -> None:
        self.net = Net(Cpu())
        self.net.cuda()
        self.offset = torch.zeros(2)

    def step(self) -> None:
        self.net(torch.zeros(2).cuda() + self.offset)

    def move(self) -> None:
        self.offset = self.offset.cuda()
