import asyncio
import contextlib
import copy
import functools
import inspect
import pickle
import sys
import threading
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Self, TypedDict, TypeVar, TypeVarTuple
from typing import Literal as L

import pytest
import torch
from beartype.roar import BeartypeCallHintParamViolation, BeartypeCallHintReturnViolation
from torch import ones

from typednn import (
    Cpu,
    Cuda,
    Device,
    DeviceError,
    Dim,
    DTypeError,
    Float,
    Linear,
    Module,
    Mul,
    ReLU,
    ShapeError,
    Tensor,
    Transformer,
    checked,
)
from typednn.testing import Sim

D = TypeVar("D", bound=Device)
B, W, E = TypeVar("B"), TypeVar("W"), TypeVar("E")
Batch = TypeVarTuple("Batch")
Row = Float[D, W]
SIM = ones(2, device=Sim())


@checked
@dataclass
class Config(Generic[W]):
    width: Dim[W]
    tags: list[str] = field(default_factory=list)


class Pair(NamedTuple, Generic[D, W]):
    row: Row


class Record(TypedDict, Generic[W]):
    row: Float[Cpu, W]


@checked
def scaled(x: Float[D, *Batch], scale: float) -> Float[D, *Batch]:
    return x * scale


@checked
class Net(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)
        self.layer = Linear(width, 2, device=device)

    def forward(self, x: Float[D, B, W], *, scale: float = 1) -> Float[D, B, L[2]]:
        return scaled(self.layer(x), scale)


# Two hints, arguments that agree, arguments that do not, and the error.
CASES = [
    (Row, Row, (ones(2), ones(2)), (ones(2), ones(3)), ShapeError, r'"b" has shape \(3,\).* W is 2 from "a"'),
    (Row, Row, (SIM, SIM), (SIM, ones(2)), DeviceError, '"b" is on cpu, but D is sim from "a"'),
    (D, Row, ("sim", SIM), (torch.device("cpu"), SIM), DeviceError, 'D is cpu from "a"'),
    (D, D, (Cuda(), "cuda:0"), (Cuda(), Cuda(1)), DeviceError, "cuda:1"),
    (Tensor[D, E], Tensor[D, E], (ones(1).half(), ones(1)), (ones(1), ones(1).double()), DTypeError, 'from "a"'),
    (Float[D, Mul[L[2], W]], Dim[W], (ones(4), 2), (ones(4), 3), ShapeError, 'is 6, as W is 3 from "b"'),
    (Float[D, *Batch, W], Float[D, *Batch], (ones(2, 3), ones(2)), (ones(2, 3), ones(3)), ShapeError, r"\*Batch"),
    (Row | None, Row, (None, ones(2)), (ones(3), ones(2)), ShapeError, "W is 3"),
    (Float[D, W, W] | Float[D, B, W], Row, (ones(2, 3), ones(3)), (ones(2, 3), ones(2)), ShapeError, "W is 3"),
    (Sequence[Row], int, ([ones(2)] * 2, 0), ([ones(2), ones(3)], 0), ShapeError, r'from "a"\[0\]'),
    (dict[str, tuple[Row, int]], Row, ({}, SIM), ({"k": (ones(3), 0)}, ones(2)), ShapeError, r"\['k'\]\[0\]"),
    (Linear[D, W, L[4]], Row, (Linear(2, 4), ones(2)), (Linear(3, 4), ones(2)), ShapeError, 'W is 3 from "a"'),
    (Module[D], Row, (ReLU(), SIM), (Linear(2, 2), SIM), DeviceError, 'D is cpu from "a"'),
    (Config[W], Row, (Config(2), SIM), (Config(3), SIM), ShapeError, "W is 3"),
    (Pair[D, W], Row, (Pair(SIM), SIM), (Pair(ones(2)), SIM), DeviceError, "D is cpu"),
    (Record[W], Row, ({"row": ones(2)}, SIM), ({"row": ones(3)}, SIM), ShapeError, "W is 3"),
    ("Float[D, W]", "Row | Absent", (SIM, 1), (ones(2, 2), 1), ShapeError, r"not \(W,\)"),
    (Row, list[str], (SIM, ["x"]), (SIM, [1]), BeartypeCallHintParamViolation, r"list\[str\]"),
    (Row, float, (SIM, 1), ([1.0], 1), BeartypeCallHintParamViolation, "not a Tensor"),
]


@pytest.mark.parametrize(("first", "second", "good", "bad", "error", "text"), CASES)
def test_arguments_agree(first, second, good, bad, error, text):
    @checked
    def use(a: first, b: second) -> str:
        return "ran"

    assert use(*good) == "ran"
    with pytest.raises(error, match=text):
        use(*bad)


def test_the_result_and_every_kind_of_parameter():
    @checked
    def last(a: Row, /, *rest: Row, mask: Row = None, result=None, **named: Row) -> Row:
        return result

    assert last(SIM, SIM, other=SIM, result=SIM) is SIM
    with pytest.raises(ShapeError, match=r'last\(\): the result .* from "a"'):
        last(ones(2), result=ones(3))
    with pytest.raises(DeviceError, match='"other"'):
        last(ones(2), other=SIM)
    with pytest.raises(BeartypeCallHintReturnViolation):
        last(SIM)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.to_device("cpu")]
)
def test_self_keeps_its_sizes(clone):
    net = clone(Net(3, Cpu()))
    assert net(ones(5, 3)).shape == (5, 2)
    assert list(net.state_dict()) == ["layer.weight", "layer.bias"]
    with pytest.raises(ShapeError, match="W is 3 from self"):
        net(ones(5, 4))


def test_self_follows_a_move():
    net = Net(2, "cpu").to_device(Sim())
    assert net(SIM[None]).device == SIM.device
    with pytest.raises(DeviceError, match="D is sim from self"):
        net(ones(1, 2))


def test_where_self_gets_its_sizes():
    class Base(Module[D], Generic[D, W]):
        @checked
        def forward(self, x: Row) -> Row:
            return x

    class Fixed(Base[Cpu, L[3]]):
        pass

    class Attribute(Base[D, B]):
        width: Dim[B] = 3

    @checked
    class Configured(Base[D, B]):
        def __init__(self, config: Config[B]):
            super().__init__()

    class Layer(Linear[D, W, B]):
        @checked
        def forward(self, x: Row) -> Row:
            return x

    for model in (Fixed(), Attribute(), Configured(Config(3)), Layer(3, 5), Base[Cpu, L[3]]()):
        assert model(ones(3)).shape == (3,)
        with pytest.raises(ShapeError, match="W is 3 from self"):
            model(ones(4))
    assert Base()(SIM) is SIM
    with pytest.raises(DeviceError):
        Base(Cpu())(SIM)


@pytest.mark.parametrize("wrong", [(4, 2, 6, 1), (8, 4, 6, 1), (8, 2, 5, 1), (8, 2, 6, 2)])
def test_a_transformers_sizes_are_read_from_its_parts(wrong):
    @checked
    def use(model: Transformer[Cpu, L[8], L[2], L[6], L[1]]):
        pass

    use(Transformer(8, 2, 6, 1))
    with pytest.raises(ShapeError):
        use(Transformer(*wrong))


def test_every_kind_of_method():
    @checked
    @dataclass(frozen=True, slots=True)
    class Holder(Generic[W]):
        width: "Dim[W]"

        @property
        def row(self) -> "Float[Cpu, W]":
            return ones(2)

        @staticmethod
        def add(a: Row, b: Row) -> Row:
            return a + b

        @classmethod
        def like(cls, a: Row, b: Row) -> Self:
            return cls(len(a))

        @torch.no_grad()
        def take(self, x: Row) -> "Holder[W]":
            return Holder(2)

        @contextlib.contextmanager
        def opened(self) -> Iterator[int]:
            yield self.width

    with Holder.like(SIM, SIM).take(SIM).opened() as width:
        assert width == len(Holder(2).row) == len(Holder.add(SIM, SIM))
    wrong = Holder(3)
    for call in (
        lambda: wrong.row,
        lambda: wrong.take(ones(3)),
        lambda: wrong.add(ones(1), ones(2)),
        lambda: wrong.like(ones(1), ones(2)),
    ):
        with pytest.raises(ShapeError):
            call()


def test_generators_and_coroutines():
    @checked
    def rows(width: Dim[W]) -> Generator[Row, int, None]:
        while True:
            width = yield ones(width)

    @checked
    async def later(width: Dim[W]) -> Row:
        return ones(2)

    @checked
    async def stream(width: Dim[W]) -> AsyncIterator[Row]:
        yield await later(2)

    async def collect(width):
        return [len(row) async for row in stream(width)]

    assert inspect.isgeneratorfunction(rows) and inspect.iscoroutinefunction(later)
    items = rows(2)
    assert [len(next(items)), len(items.send(2))] == asyncio.run(collect(2)) * 2
    for call in (lambda: items.send(3), lambda: asyncio.run(later(3)), lambda: asyncio.run(collect(3))):
        with pytest.raises(ShapeError):
            call()


def test_threads_and_recursion_share_nothing():
    barrier = threading.Barrier(4, timeout=30)

    @checked
    def shrink(x: Row) -> Row:
        barrier.wait() if len(x) == 1 else shrink(x[1:])
        return x

    with ThreadPoolExecutor(4) as pool:
        assert [len(x) for x in pool.map(shrink, map(ones, range(1, 5)))] == [1, 2, 3, 4]


def test_under_a_decorator_that_supplies_an_argument():
    def with_width(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, width=7, **kwargs))

    @checked
    @with_width
    def pad(a: Row, b: Row, width: int = 0) -> int:
        return width

    assert pad(SIM, b=SIM) == 7
    with pytest.raises(ShapeError):
        pad(ones(1), ones(2))


def test_classes_with_generated_or_attribute_methods():
    @checked
    class Rows(NamedTuple, Generic[W]):
        a: Float[Cpu, W]
        b: Float[Cpu, W]

    @checked
    class Lazy(Generic[W]):
        width: Dim[W]

        def __getattr__(self, name: str) -> int:
            return 2

        def take(self, x: Row) -> int:
            return len(x)

    assert Lazy().take(Rows(ones(2), ones(2)).a) == 2
    for call in (lambda: Rows(ones(1), ones(2)), lambda: Lazy().take(ones(3))):
        with pytest.raises(ShapeError):
            call()


def test_local_names_in_string_hints():
    Size = TypeVar("Size")

    @checked
    def use(a: "Dim[Size]", b: "Dim[Size]"):
        pass

    with pytest.raises(ShapeError, match='Size is 1 from "a"'):
        use(1, 2)


NEW_SYNTAX = """
@checked
def same[N](a: Dim[N], b: Dim[N]): ...

class Box[On: Device, N](Module[On]):
    @checked
    def __init__(self, width: Dim[N], device: On):
        super().__init__(device)

    @checked
    def forward[*Rest](self, x: Float[On, *Rest, N]): ...
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type-parameter syntax")
@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_type_parameter_syntax(header):
    names = dict(globals())
    exec(header + NEW_SYNTAX, names)
    box = names["Box"](3, Cpu())
    box(ones(2, 3))
    for call in (lambda: names["same"](1, 2), lambda: box(ones(3, 2))):
        with pytest.raises(ShapeError, match="N is"):
            call()


@pytest.mark.parametrize(
    "tool",
    [
        lambda net, x: torch.compile(net, fullgraph=True, backend="eager"),
        lambda net, x: torch.export.export(net, (x,)).module(),
        lambda net, x: torch.fx.symbolic_trace(net),
        lambda net, x: lambda x: torch.vmap(net)(x[None])[0],
    ],
    ids=["compile", "export", "fx", "vmap"],
)
def test_torchs_tools(tool):
    net, x = Net(3, Cpu()), ones(5, 3)
    assert torch.allclose(tool(net, x)(x), net(x))


def test_the_off_switch(monkeypatch):
    def use(x: Row):
        pass

    assert checked(use) is not use
    monkeypatch.setenv("TYPEDNN_CHECKED", "0")
    assert checked(use) is use


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(TypeError, match="got a Linear"):
        checked(Linear(1, 1))
