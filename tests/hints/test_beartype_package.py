"""Our hints in a package that beartype checks as a whole."""

import importlib

import pytest
import torch
from beartype.roar import BeartypeCallHintViolation

from typednn import Cpu, Linear, ReLU, ShapeError
from typednn.testing import Sim

pytestmark = pytest.mark.filterwarnings("error")

INIT = """
import torch
from beartype import BeartypeConf, FrozenDict
from beartype.claw import beartype_this_package
from typednn import Device

beartype_this_package(conf=BeartypeConf(hint_overrides=FrozenDict({Device: Device | str | torch.device})))
"""
MODEL = """
from dataclasses import dataclass
from typing import Generic, Literal as L, TypeVar
from typednn import *

D = TypeVar("D", bound=Device)
B, W = TypeVar("B"), TypeVar("W")

@dataclass
class Config(Generic[W]):
    width: Dim[W]

class Net(Module[D], Generic[D, W]):
    def __init__(self, config: Config[W], device: D) -> None:
        super().__init__(device)
        self.first: Linear[D, W, L[4]] = Linear(config.width, 4, device=device)
        self.rest: Sequential[D, tuple[ReLU, Linear[D, L[4], L[4]]]] = Sequential(ReLU(), Linear(4, 4, device=device))
        self.fixed: Pinned[Linear[Cpu, L[1], L[1]]] = Pinned(Linear(1, 1))

    def forward(self, x: Float[D, B, W]) -> Float[D, B, Mul[L[2], L[2]]]:
        hidden: Float[D, B, L[4]] = self.first(x)
        return self.rest(hidden)

def move(net: ToDevice[D], same: Module[Cpu], device: D) -> OnDevice[Net[Cpu, W], D]:
    return net.to_device(device)

def use(layer: Linear[D, L[3], L[4]], x: Tensor) -> None:
    row: Float[Cpu, L[3]] = x

@checked
class Scale(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)

    def forward(self, x: Float[D, W]) -> Float[D, W]:
        return x

@checked
def add(a: Float[D, W], b: Float[D, W]) -> Float[D, W]:
    return a + b
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["plain", "strings"])
def model(request, tmp_path, monkeypatch):
    name = f"beartyped_{tmp_path.name}"
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").write_text(INIT)
    (tmp_path / name / "model.py").write_text(request.param + MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module(f"{name}.model")


def test_a_beartyped_package(model):
    net = model.Net(model.Config(3), Cpu())
    assert model.move(net, net, Sim())(torch.ones(2, 3, device=Sim())).shape == (2, 4)
    assert model.Net(model.Config(3), "cpu").device == model.move(net, net, torch.device("cpu")).device
    model.use(Linear(3, 4), torch.ones(3))
    for call in (
        lambda: net(torch.ones(3)),
        lambda: model.Config("3"),
        lambda: model.use(ReLU(), torch.ones(3)),
        lambda: model.use(Linear(3, 4), torch.ones(4)),
    ):
        with pytest.raises(BeartypeCallHintViolation):
            call()
    with pytest.raises(ShapeError):
        model.Scale(3, Cpu())(torch.ones(2))
    with pytest.raises(ShapeError):
        model.add(torch.ones(1), torch.ones(2))
