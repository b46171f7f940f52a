import copy
import dataclasses
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Annotated, Any, Generic, NamedTuple, Optional, TypeVar, TypeVarTuple, get_type_hints
from typing import Literal as L

import pytest
import torch
from beartype import beartype
from beartype.door import is_bearable
from beartype.roar import BeartypeCallHintParamViolation

from typednn import (
    F32,
    I64,
    Add,
    Bool,
    Chosen,
    Cpu,
    Cuda,
    Device,
    Dim,
    Div,
    Double,
    Float,
    Float32,
    Half,
    Long,
    Meta,
    Mul,
    Sub,
    Tensor,
)
from typednn._types.hints import parts_of
from typednn._types.tensor import Parameter
from typednn.testing import Sim

D = TypeVar("D", bound=Device)
B = TypeVar("B")
Batch = TypeVarTuple("Batch")
Image = Float[D, B, L[3]]

MATRIX = torch.ones(2, 3)
ON_SIM = torch.ones(2, 3, device=Sim())


class Simulated(Device):
    def __new__(cls, index):
        return super().__new__(cls, f"sim:{index}")


class Named(Device):
    pass


class Lowered(Device):
    def __new__(cls, name):
        return super().__new__(cls, name.lower())


# A hint, a value that fits it, and one that does not.
CASES = [
    (Tensor, MATRIX.long(), [1.0]),
    (Tensor[Cpu], MATRIX.long(), ON_SIM),
    (Tensor[Sim], ON_SIM, MATRIX),
    (Tensor[Simulated], ON_SIM, MATRIX),
    (Tensor[Named], ON_SIM, None),
    (Tensor[Lowered], ON_SIM, None),
    (Tensor[Cpu | Meta], MATRIX.to("meta"), ON_SIM),
    (Tensor[Chosen], ON_SIM, None),
    (Tensor[Cuda[L[1]] | Sim], ON_SIM, MATRIX),
    (Tensor[D, I64], MATRIX.long(), MATRIX.int()),
    (Tensor[D, F32, tuple[B, L[3]]], MATRIX, MATRIX.T),
    (Tensor[D, F32, tuple[()]], MATRIX.sum(), MATRIX),
    (Tensor[D, F32, tuple[Any, ...]], MATRIX, MATRIX.double()),
    (Parameter[Cpu], torch.nn.Parameter(MATRIX), MATRIX),
    (Float, ON_SIM.double(), MATRIX.long()),
    (Float32, MATRIX.bfloat16(), MATRIX.double()),
    (Half, MATRIX.half(), MATRIX),
    (Double, MATRIX.double(), MATRIX),
    (Bool[D, Any, int], MATRIX > 0, MATRIX),
    (Float[D], MATRIX.sum(), MATRIX),
    (Float[D, B, B], MATRIX, MATRIX[0]),
    (Float[D, *Batch, L[3]], MATRIX[0], MATRIX.sum()),
    (Float[D, L[2], *Batch, L[3]], MATRIX[:, None, None], MATRIX[:1]),
    (Float[D, *tuple[Any, ...], L[3]], MATRIX, MATRIX.T),
    (Float[D, *tuple[L[2], L[3]]], MATRIX, MATRIX[None]),
    (Float[D, L[1, 2], B], MATRIX, MATRIX.T),
    (Float[D, Div[L[5], L[2]], Sub[Mul[L[2], L[2]], L[1]]], MATRIX, MATRIX[:, :2]),
    (Float[D, Add[B, L[9]], L[3]], MATRIX, MATRIX.T),
    (Image[Cpu, L[2]], MATRIX, MATRIX[:1]),
    (Image[Sim, B], ON_SIM, MATRIX),
    (Image | None, None, MATRIX.T),
    (None | Long, MATRIX.long(), MATRIX),
    (Optional[Image][Cpu, L[2]], MATRIX, ON_SIM),  # noqa: UP045
    (list[Image][Cpu, L[2]], [MATRIX], [ON_SIM]),
    (tuple[Image, Long[D, B]], (MATRIX, MATRIX[0].long()), (MATRIX, MATRIX[0])),
    (dict[str, Float[D, *Batch]][Cpu, L[2], L[3]], {"x": MATRIX}, {"x": MATRIX.T}),
    (Annotated[Image, "pixels"], MATRIX, MATRIX.T),
    (Dim, 3, 3.0),
    (Dim[B], 3, "3"),
    (Dim[L[3]], 3, 4),
    (Dim[B][L[3]] | None, 3, 4),
]


@pytest.mark.parametrize(("hint", "good", "bad"), CASES, ids=[str(case[0]) for case in CASES])
def test_beartype_checks_a_hint(hint, good, bad):
    @beartype
    def identity(x: hint) -> hint:
        return x

    assert identity(good) is good
    with pytest.raises(BeartypeCallHintParamViolation):
        identity(bad)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (ON_SIM, "is on sim, not on Cpu"),
        (MATRIX.long(), "holds torch.int64, not Floating"),
        (MATRIX.T, r"has shape \(3, 2\), not \(B, 3\)"),
    ],
)
def test_beartype_gives_the_reason(value, reason):
    @beartype
    def use(x: Float[Cpu, B, L[3]]):
        pass

    with pytest.raises(BeartypeCallHintParamViolation, match=reason):
        use(value)


def test_a_gpu_index_is_checked():
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(1, device="cuda:1")
    fits = [is_bearable(x, Tensor[device]) for device in (Cuda, Cuda[L[1]], Cuda[B], Cuda[L[0]], Cpu)]
    assert fits == [True, True, True, False, False]


def test_isinstance():
    assert [isinstance(MATRIX, hint) for hint in (Tensor, Float, Image, Long)] == [True, True, True, False]


def test_substitution_gives_the_hint_written_out():
    assert Image[Cpu, L[4]] == Float[Cpu, L[4], L[3]] != Float32[Cpu, L[4], L[3]]
    assert Float[D, *Batch, B][Cpu, L[1], L[2], L[3]] == Float[Cpu, L[1], L[2], L[3]]
    assert Float[D, Mul[L[2], B]][Cpu, L[4]] == Float[Cpu, Mul[L[2], L[4]]]
    assert Tensor[D, F32, tuple[B]][Cpu, L[4]] == Tensor[Cpu, F32, tuple[L[4]]]
    assert Callable[[Image], Dim[B]][Cpu, L[4]] == Callable[[Image[Cpu, L[4]]], Dim[L[4]]]


def test_hints_in_classes():
    class Box(Generic[B]):
        pass

    class Images(Box[Image]):
        pass

    @dataclasses.dataclass
    class Config(Generic[D, B]):
        mean: "Float[D, B] | None"
        width: Dim[B] = 3

    class Pair(NamedTuple, Generic[D, B]):
        image: Image
        label: Long["Cpu", B]

    assert Images.__parameters__ == (D, B)
    assert get_type_hints(Config) == {"mean": Float[D, B] | None, "width": Dim[B]}
    assert get_type_hints(Pair) == {"image": Image, "label": Long[Cpu, B]}
    assert Config[Cpu, L[3]](None).width == 3


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (Float, "Float"),
        (Float[Cuda[L[1]], Mul[L[4], B], L[784]], "Float[Cuda[1], Mul[4, B], 784]"),
        (Long[D, *Batch], "Long[D, *Batch]"),
        (Tensor[Cpu, F32, tuple[()]], "Tensor[Cpu, F32, tuple[()]]"),
        (Parameter[Sim], "Parameter[Sim]"),
        (Dim[L[3]], "Dim[3]"),
    ],
)
def test_hints_print_and_pickle(hint, text):
    assert repr(hint) == text
    assert pickle.loads(pickle.dumps(hint)) == copy.deepcopy(hint) == hint


@pytest.mark.parametrize(
    ("write", "advice"),
    [
        (lambda: Float[L[2], L[3]], "starts with a device type such as Cpu or D, not 2"),
        (lambda: Float[Cpu(), L[3]], r"not Cpu\(\)"),
        (lambda: Tensor[D, L[2], L[3]], r"tuple\[sizes\]"),
        (lambda: Float[D, *Batch, *Batch], "at most one"),
        (lambda: Dim[B, B], "one size"),
        (lambda: Float([1.0]), "only an annotation"),
    ],
)
def test_a_malformed_hint(write, advice):
    with pytest.raises(TypeError, match=advice):
        write()


def test_parts_can_be_read():
    parts = parts_of(Float[D, *Batch, B])
    assert parts.device is D
    assert parts.shape == (*Batch, B)
    assert parts_of(Dim[B]).size is B
    assert parts_of(list[int]) is None


def test_annotated_code_traces_and_compiles():
    class Doubler(torch.nn.Module):
        def forward(self, x: Float[D, *Batch, L[3]], y: Tensor[Cpu, F32, tuple[B, L[3]]]) -> Float:
            total: Float[D, B, L[3]] = x + y
            return total

    compiled = torch.compile(Doubler(), fullgraph=True, backend="eager")
    for model in (torch.fx.symbolic_trace(Doubler()), compiled):
        assert torch.equal(model(MATRIX, MATRIX), 2 * MATRIX)


def test_importing_typednn_does_not_import_beartype():
    code = "import sys, typednn; print('beartype' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
