from dataclasses import dataclass
from typing import Annotated, Any, Generic, Optional, TypeVar, get_type_hints
from typing import Literal as L

import pytest
import torch
from beartype.door import is_bearable
from typing_extensions import TypeAliasType

import typednn as tn
from typednn import Cpu, Cuda, Device, Dim, Float, Linear, Meta, OnCpu, OnCuda, OnDevice, Pinned, ReLU, build

D = TypeVar("D", bound=Device)
T = TypeVar("T")
W = TypeVar("W")

Square = Linear[Cpu, L[4], L[4]]
CudaSquare = Linear[Cuda, L[4], L[4]]


@dataclass
class Settings(Generic[W]):
    hidden: Dim[tn.Mul[L[2], W]]
    bias: bool = False


class Mlp(tn.Module[D], Generic[D, W]):
    def __init__(self, width: "Dim[W]", settings: Settings[W], device: D, gain: float = 2.0) -> None:
        super().__init__(device)
        self.fc, self.gain = Linear(width, settings.hidden, settings.bias, device=device), gain


class Small(Mlp[D, L[3]]):
    pass


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Square, CudaSquare),
        (Linear[Any, W, L[2]], Linear[Cuda, W, L[2]]),
        (Mlp, Mlp[Cuda, Any]),
        (Mlp[D, W], Mlp[Cuda, W]),
        (ReLU, ReLU),
        (tuple[Square, tuple[ReLU, Square]], tuple[CudaSquare, tuple[ReLU, CudaSquare]]),
        (tuple[Square, ...], tuple[CudaSquare, ...]),
        (
            tn.Repeated[Cpu, tn.Residual[Cpu, Square], L[2]],
            tn.Repeated[Cuda, tn.Residual[Cuda, CudaSquare], L[2]],
        ),
        (dict[str, Float[Cpu, W] | None], dict[str, Float[Cuda, W] | None]),
        (Optional[Square], CudaSquare | None),  # noqa: UP045
        (Annotated[Square, Cpu], Annotated[CudaSquare, Cpu]),
        (tuple[Pinned[Square], Cpu, int], tuple[Pinned[Square], Cuda, int]),
        (TypeAliasType("Named", list[T], type_params=(T,))[Square], list[CudaSquare]),
    ],
)
def test_on_device_replaces_the_device_all_the_way_down(hint, expected):
    assert OnCuda[hint] == OnDevice[hint, Cuda] == OnCuda[OnCpu[hint]] == expected


def test_on_device_waits_for_its_type_variables():
    assert OnDevice[T, D][Square, Cuda] == OnDevice[Square, D][Cuda] == CudaSquare
    assert list[OnCuda[T]][Square] == OnCuda[list[T]][Square] == list[CudaSquare]
    assert OnCuda[tn.Residual[Cpu, T]][Square] == tn.Residual[Cuda, CudaSquare]
    assert (OnCuda[T] | None)[Square] == CudaSquare | None


def test_on_device_is_a_valid_annotation():
    def move(model: OnDevice[T, D], other: "OnCuda[Square]") -> None: ...

    assert get_type_hints(move)["other"] == CudaSquare
    assert is_bearable(ReLU(), get_type_hints(move)["model"])
    assert is_bearable(torch.ones(2), OnCpu[Float]) and not is_bearable(torch.ones(2), OnCuda[Float])
    with pytest.raises(TypeError, match="a device type"):
        OnDevice[Square, Cuda()]


@pytest.mark.parametrize(
    ("hint", "make"),
    [
        (Linear[Cuda, L[2], tn.Mul[L[2], L[3]], tn.F64], lambda: Linear(2, 6, dtype=torch.float64)),
        (tn.Conv2D[Cpu, L[1], L[2], tuple[L[3], L[1]], L[2]], lambda: tn.Conv2D(1, 2, (3, 1), 2)),
        (tn.LayerNorm[Cpu, L[4]], lambda: tn.LayerNorm(4)),
        (tn.BatchNorm2D[Cpu, L[4]], lambda: tn.BatchNorm2D(4)),
        (tn.Transformer[Cpu, L[4], L[2], L[8], L[1]], lambda: tn.Transformer(4, 2, 8, 1)),
        (tn.TransformerEncoder[Cpu, L[4], L[2], L[8], L[2]], lambda: tn.TransformerEncoder(4, 2, 8, 2)),
        (
            tuple[tn.MaxPool2D[L[2]], tn.Flatten, tuple[tn.LogSoftmax[L[-1]]]],
            lambda: tn.Sequential(tn.MaxPool2D(2), tn.Flatten(), (tn.LogSoftmax(-1),)),
        ),
        (OnCuda[tn.Sequential[Cpu, tuple[Square, ReLU]]], lambda: tn.Sequential(Linear(4, 4), ReLU())),
        (
            tn.Repeated[Cpu, tn.Residual[Cpu, tuple[Square, ReLU]], L[2]],
            lambda: tn.Repeated(lambda: tn.Residual((Linear(4, 4), ReLU())), 2),
        ),
        (tn.GeneralizedResidual[Cpu, Square, ReLU], lambda: tn.GeneralizedResidual(Linear(4, 4), ReLU())),
        (tn.AddInto[Cpu, tuple[Square, ReLU]], lambda: tn.AddInto(Linear(4, 4), ReLU())),
        (tn.SplitInto[Cpu, tuple[Square, ReLU]], lambda: tn.SplitInto(Linear(4, 4), ReLU())),
        (Mlp[Cpu, L[5]], lambda: Mlp(5, Settings(10), Cpu())),
        (Small, lambda: Small(3, Settings(6), Cpu())),
    ],
)
def test_build_equals_calling_the_constructors(hint, make, device):
    torch.manual_seed(0)
    built = build(hint, Cpu())
    torch.manual_seed(0)
    expected = make()
    assert repr(built) == repr(expected)
    torch.testing.assert_close(built.state_dict(), expected.state_dict())
    assert all(m.device == device for m in build(hint, device).modules() if isinstance(m, tn.Module))


def test_a_users_class_may_share_a_layers_name():
    class Transformer(tn.Module):
        __module__ = "typednn_models"

    assert type(build(Transformer, Cpu())) is Transformer


@pytest.mark.parametrize("annotation", ["Unimported", "torch.unimported.Options", "torch.Generator[int]"])
def test_an_annotation_that_only_checkers_can_read_leaves_the_default(annotation):
    class Model(tn.Module):
        def __init__(self, options: annotation = "default"):
            super().__init__()
            self.options = options

    assert build(Model, Cpu()).options == "default"


def test_build_makes_nothing_on_another_device():
    class Stock(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(2, 2)

    random_state = torch.get_rng_state()
    model = build(tuple[Square, Small, Stock], Meta())
    assert all(parameter.is_meta for parameter in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (Linear, "does not say in_features"),
        (tuple[Linear[Cpu, L[1], W]], r"Linear\[Cpu, 1, W.*does not say out_features"),
        (tn.Conv2D[Cpu, L[1], L[1], L[1], L[2, 3]], "does not say stride"),
        (tn.Sequential, "does not say which layers it has"),
        (tuple[Square, ...], "does not say which layers it has"),
        (tn.Residual[Cpu], "does not say which layer it holds"),
        (tn.Repeated[Cpu, Square], "does not say n"),
        (Mlp, "does not say width"),
        (tuple[int], "cannot build int"),
        (ReLU(), "use to_device"),
    ],
)
def test_a_type_that_does_not_say_enough_is_refused(hint, message):
    with pytest.raises(TypeError, match=message):
        build(hint, Cpu())
