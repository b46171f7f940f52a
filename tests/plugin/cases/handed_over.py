"""A helper may move the module that it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, reveal_type

import torch
from torch import nn

from typednn import Cpu, Cuda, Device, Linear, Module, to_device

D = TypeVar("D", bound=Device)


def to_gpu(model: Linear[Cpu]) -> None:
    model.eval().cuda()


def fetch(model: nn.Module, other: nn.Module) -> None:
    model.cpu()


def passes_on(model: Any, device: torch.device) -> None:
    Trainer(model, device)


def in_place(model: Linear[D], device: D) -> None: ...


@contextmanager
def borrowed(net: Module, where: Device) -> Iterator[None]:
    net.to(where)
    yield


class Trainer:
    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self.model = model
        self.model.to(device)

    def fit(self, model: nn.Module) -> None:
        model.cuda()


def may_have_moved(trainer: Trainer, gpu: torch.device, where: Device) -> None:
    a, b, c, d, e = Linear(2, 2), Linear(2, 2), Linear(2, 2), Linear(2, 2), Linear(2, 2)
    to_gpu(a)
    passes_on(b, gpu)
    Trainer(c, gpu)
    trainer.fit(model=d)
    with borrowed(e, where):
        reveal_type(e)  # T: Linear[Any, 2, 2, F32]
    x = torch.zeros(2, device="cuda")
    a(x), b(x), c(x), d(x)


def stays(gpu: torch.device) -> None:
    moved, other = Linear(2, 2, device="cuda"), Linear(2, 2, device="cuda")
    fetch(moved, other)
    reveal_type((moved, other))  # T: tuple[Linear[Any, 2, 2, F32], Linear[Cuda[Any], 2, 2, F32]]
    passes_on(other, gpu)
    reveal_type(other)  # T: Linear[Any, 2, 2, F32]
    host = Linear(2, 2)
    in_place(host, Cpu())
    _ = to_device(host, gpu)
    reveal_type(host)  # T: Linear[Cpu, 2, 2, F32]


def is_checked_on_the_way_in() -> None:
    model = Linear(2, 2, device="cuda")
    # E: "to_gpu" wants cpu but "model" is on cuda; pass model.to_device("cpu") [device-mismatch]
    to_gpu(model)


def returned(model: Linear[Cpu], device: D) -> Linear[D]:
    return model.to(device)


def assigned_back(gpu: Cuda) -> None:
    model = Linear(2, 2)
    model = returned(model, gpu)
    # E: "Linear" is on cuda but "torch.zeros(...)" is on cpu; pass device=model.device to torch.zeros [device-mismatch]
    model(torch.zeros(2))


def to_unknown_code(accelerator: Any, wanted: bool) -> None:
    model, other = Linear(2, 2), Linear(2, 2)
    if wanted:
        accelerator.prepare(model, other.weight)
    model(torch.zeros(2, device="cuda"))
    reveal_type(other(torch.zeros(2)))  # T: Tensor[Cpu, F32, tuple[2]]
