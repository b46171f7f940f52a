"""Named sizes, and devices in collections, under `@checked`."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NewType
from typing import Literal as L

import pytest
import torch
from torch import ones

from typednn import Cpu, Cuda, DeviceError, Dim, Float, Meta, Module, Mul, OnDevice, ShapeError, checked
from typednn.dims import D2, B, D

Rows = NewType("Rows", int)


@dataclass
class Config:
    width: Dim[L["width"]]


@checked
class Net(Module[D]):
    def __init__(self, config: Config, heads: Dim[L["heads"]], other: Config | None = None) -> None:
        super().__init__()

    def forward(self, x: Float[D, L["batch"], L["width"]], count: int) -> Float[D, L["batch"], L["heads"]]:
        return ones(len(x), count)


@checked
def doubled(a: Float[Cpu, L["n"], Rows], b: Float[Cpu, Mul[L[2], L["n"]], Rows]) -> None: ...


def test_a_name_has_one_value_in_a_call():
    doubled(ones(2, 5), ones(4, 5))
    with pytest.raises(ShapeError, match=r'Mul\[2, n\] is 4, as n is 2 from "a"'):
        doubled(ones(2, 5), ones(3, 5))
    with pytest.raises(ShapeError, match='so Rows is 6, but Rows is 5 from "a"'):
        doubled(ones(2, 5), ones(4, 6))
    assert isinstance(ones(3), Float[Cpu, L["n"]])


def test_the_constructor_binds_names_for_good():
    net = pickle.loads(pickle.dumps(Net(Config(8), 2)))
    net(ones(3, 8), 2)
    net(ones(4, 8), 2)
    with pytest.raises(ShapeError, match="width is 8 from self"):
        net(ones(3, 7), 2)
    with pytest.raises(ShapeError, match="heads is 2 from self"):
        net(ones(3, 8), 3)


def test_a_name_that_two_arguments_disagree_on_is_left_open():
    Net(Config(8), 2, Config(9))(ones(3, 9), 2)


class OnGpu(torch.Tensor):
    """Only says where it is."""

    device = property(lambda self: self.place)


def on(device, size=2):
    x = ones(size).as_subclass(OnGpu)
    x.place = torch.device(device)
    return x


@checked
def spread(devices: Iterable[D]) -> list[Float[D, B]]:
    return [on(device) for device in devices]


@checked
def gathered(first: Float[D, B], parts: dict[str, Float[D, B]]) -> None: ...


def test_several_gpus_in_a_collection_say_nothing_of_the_device():
    assert len(spread([Cuda(0), Cuda(1)])) == 2
    gathered(on("cuda:0"), {"a": on("cuda:1"), "b": on("cuda:2")})
    with pytest.raises(ShapeError):
        gathered(on("cuda:0"), {"a": on("cuda:1"), "b": on("cuda:2", 3)})
    for first, *others in (("cuda:0", "cuda:1", "cuda:1"), ("cuda:0", "cuda:0", "cpu"), ("cpu", "cuda:0", "cuda:1")):
        with pytest.raises(DeviceError):
            gathered(on(first), dict(zip("ab", map(on, others), strict=True)))


def test_on_device_leaves_the_device_of_pinned_members():
    class Two(Module[D], Generic[D, D2]): ...

    assert OnDevice[Two[Cpu, Cpu], Meta] == Two[Meta, Cpu]
