"""After a callback, a `forward` or one branch has changed a module, its type is right or unknown."""

import argparse
import functools
from collections.abc import Callable
from typing import Protocol, reveal_type

import numpy as np
import torch
from torch import nn

from typednn import Conv2D, Cpu, Dim, Float, Identity, Linear, Module
from typednn.dims import B, D, H, I, L, O, W


class Net(Module[D]):
    def __init__(self, where: D | str, name: str = "") -> None:
        super().__init__(where)
        self.fc = Linear(4, 4, device=self.device)

    def forward(self, x: Float[D, L[4]]) -> Float[D, L[4]]:
        return self.fc(x)


class Following(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = Linear(4, 4, device=device)

    def forward(self, x: torch.Tensor) -> None:
        self.fc.to(x.device)


class Around(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.inner = Following(device)

    def forward(self, x: torch.Tensor) -> None:
        self.inner(x)


class Mover(nn.Module):
    def forward(self, model: nn.Module) -> None:
        model.cuda()


def by_forward(x: torch.Tensor) -> None:
    a, b, c, d = Following(Cpu()), Around(Cpu()), Net(Cpu()), Net(Cpu())
    a(x), b(x), Mover()(c), d(x)
    reveal_type((a, b, c, d))  # T: tuple[Following[Any], Around[Any], Net[Any], Net[Cpu]]


class Hook(Protocol):
    def __call__(self, model: Net[Cpu]) -> None: ...


class Holder:
    callback: Callable[[nn.Module], None]

    def __init__(self, net: Net[Cpu]) -> None:
        self.net = net


def by_callback(score: Callable[[Net[Cpu]], int], hook: Hook, hooks: list[Callable[..., None]], holder: Holder) -> None:
    a, b, c, d = Net(Cpu()), Net(Cpu()), Net(Cpu()), Net(Cpu())
    print(score(a))
    hook(b)
    hooks[0](c)
    holder.callback(d)
    reveal_type((a, b, c, d))  # T: tuple[Net[Any], Net[Any], Net[Any], Net[Any]]


def to_gpu(model: nn.Module) -> None:
    model.cuda()


def show(model: nn.Module) -> None:
    print(model)


def by_function_that_is_passed() -> None:
    def inner(model: nn.Module) -> None:
        model.cuda()

    a, b, c, d = Net(Cpu()), Net(Cpu()), Net(Cpu()), Net(Cpu())
    a.apply(to_gpu)
    functools.partial(to_gpu, b)()
    inner(c)
    d.apply(show)
    reveal_type((a, b, c, d))  # T: tuple[Net[Any], Net[Any], Net[Any], Net[Cpu]]


def moves_field(holder: Holder) -> None:
    part = holder.net
    part.cuda()


def through_a_holder(wanted: bool) -> None:
    net = Net(Cpu())
    other = Holder(net)
    if wanted:
        moves_field(other)
    reveal_type((net, other.net))  # T: tuple[Net[Any], Net[Any]]


def halve(model: nn.Module) -> None:
    model.half()


def converted(wanted: bool) -> None:
    a, b, c, d, e = Net(Cpu()), Net(Cpu()), Net(Cpu()), Net(Cpu()), Net(Cpu())
    if wanted:
        a = a.to_dtype(torch.float64)
        reveal_type(a.fc)  # T: Linear[Cpu, 4, 4, F64]
        b.double()
    reveal_type((a.fc, b.fc))  # T: tuple[Linear[Cpu, 4, 4, Floating], Linear[Cpu, 4, 4, Floating]]
    a(torch.zeros(4).double()), b(torch.zeros(4).double())
    for _ in range(3):
        reveal_type(c.fc)  # T: Linear[Cpu, 4, 4, Floating]
        c = c.to_dtype(torch.float64)
    halve(d)
    reveal_type((d.fc, e.fc))  # T: tuple[Linear[Any, 4, 4, Floating], Linear[Cpu, 4, 4, F32]]
    # E: "Linear" (layer fc) wants float32 but "torch.zeros(...).double()" is float64; add .float() to it [dtype-mismatch]
    e(torch.zeros(4).double())


def built_again(wanted: bool) -> None:
    net = Net(Cpu()).to_dtype(torch.float64)
    if wanted:
        net = Net(Cpu())
    # E: with the value from line 129, "Linear" (layer fc) wants float64 but "torch.zeros(...)" is float32; add .double() to it [dtype-mismatch]
    net(torch.zeros(4))
    either = Net(Cpu()) if wanted else Net(Cpu()).double()
    reveal_type(either.fc)  # T: Linear[Cpu, 4, 4, Floating]


def under_any_name(args: argparse.Namespace, gpu: str, name: str) -> None:
    reveal_type((Net(gpu, name), Net(args.gpu)))  # T: tuple[Net[RunTimeDevice], Net[RunTimeDevice]]
    reveal_type(Net("cuda", "cpu"))  # T: Net[Cuda[Any]]


def item_may_be_a_scalar(x: Float[D, B], step: int) -> Float[D, B]:
    table = torch.from_numpy(np.linspace(0, 1, 9)).float()
    return x * table[step]


class Shortcut(Module[D]):
    """A size that is called `dim` is no test of a shape."""

    def __init__(self, dim: Dim[I], out: Dim[O], device: D) -> None:
        super().__init__(device)
        self.skip = Conv2D(dim, out, 2, device=device) if dim != out else Identity()

    def forward(self, x: Float[D, B, int, H, W]) -> None:
        # E: with the value from line 153, "x" has shape (B, ?, H, W) but "self.skip(x)" has shape (B, O, H - 1, W - 1); to broadcast, W and W - 1 must be equal or one must be 1 [shape-mismatch]
        x + self.skip(x)


class PartlyPlaced(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.fc = nn.Linear(4, 4)

    def forward(self, x: Float[D, L[4]]) -> Float[D, L[4]]:
        return self.fc(x)


class MovedByItsCaller(nn.Module):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.part = PartlyPlaced(device)

    def forward(self, x: Float[D, L[4]]) -> None:
        self.part(x)
