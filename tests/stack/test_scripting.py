"""`torch.jit.script` takes every layer, in the releases of torch that have it."""

import io
from typing import Generic, Optional

import pytest
import torch
from torch.testing import assert_close

import typednn as tn
from tests.layers.cases import CASES
from tests.marks import needs_torchscript
from typednn import Dim, Float, Long
from typednn.dims import B, Batch, D, L, W

pytestmark = [
    needs_torchscript,
    pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:LSTM with projections"),
]


# torch cannot script its own adaptive pooling with a side of None.
@pytest.mark.parametrize("case", [case for case in CASES if "(None," not in case.name], ids=lambda case: case.name)
def test_a_scripted_layer_computes_the_same(case):
    layer = case.make().eval()
    if isinstance(layer, torch.nn.RNNBase):  # Like their twins, these can be called only as part of a model.
        layer = tn.Sequential(layer)
    modules = list(layer.modules())
    scripted = torch.jit.script(layer)
    assert list(layer.modules()) == modules
    assert scripted.state_dict().keys() == layer.state_dict().keys()
    assert_close(case.run(scripted, case.inputs()), case.run(layer, case.inputs()))


def test_a_scripted_model_trains_saves_and_takes_masks():
    model = tn.Transformer(8, 2, 12, 2, dropout=0.0)
    model.decoder.layers.add_module("1", model.decoder.layers[0])
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    inputs, gradients = (torch.randn(2, 5, 8), torch.randn(2, 4, 8)), []
    padding = torch.tensor([[0.0] * 5, [-1e9] * 5])
    masks = {"src_key_padding_mask": padding, "memory_mask": torch.rand(4, 4, 5) < 0.3, "tgt_is_causal": True}
    for run in (model, scripted):
        run(*inputs, **masks).sin().sum().backward()
        gradients.append([weight.grad for weight in run.encoder.parameters()])
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


class Mixed(tn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = tn.LSTM(3, 3), tn.GRU(3, 3)
        self.head = tn.Sequential(
            tn.Residual(tn.ReLU(inplace=True)), tn.SplitInto(tn.Tanh(), tn.Abs()), tn.AddInto(tn.Sin(), tn.Linear(3, 3))
        )
        self.listed, self.named = tn.ModuleList([tn.Linear(3, 3)]), tn.ModuleDict({"a": tn.BatchNorm1D(2)})
        self.pool = tn.MinPool2D(1, return_indices=True)

    def forward(self, x):
        for layer in self.listed:
            x = layer(x)
        y, state = self.lstm(self.named["a"](x))
        y, (h, _) = self.lstm(y, state)
        return self.pool(self.head(self.gru(y, h)[0]))


def test_layers_script_as_parts_of_a_users_model():
    model, x = Mixed(), torch.randn(4, 2, 3)
    assert_close(torch.jit.script(model)(x), model(x))


Ids = Long[D, B]


def halves(x: Float[D, *Batch, W], _: Ids | None, at: Dim[W]) -> tuple[tn.Tensor[D], list[Float]]:
    return x[..., :at], [x[..., at:]]


class Scaler:
    def __init__(self, by: float):
        self.by = by

    def scaled(self, x: tn.Float[D, B, W]) -> list[Float[D, B, W]]:
        return [x * self.by]


class Annotated(tn.Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W]):
        super().__init__()
        self.fc, self.scaler = torch.nn.Linear(width, 4), Scaler(2.0)

    def forward(
        self,
        x: Float[D, B, W],
        ids: Ids,
        gain: Optional[Float[D, L[4]]] = None,  # noqa: UP045
        bias: Float[D, L[4]] | None = None,
    ) -> "Float[D, B, L[2]]":
        y = self.scaler.scaled(self.fc(x[ids]))[0]
        if gain is not None and bias is not None:
            y = y * gain + bias
        return halves(y, None, 2)[0]


def test_annotations_are_read_as_tensors_and_ints():
    model, inputs = Annotated(3), (torch.randn(2, 3), torch.tensor([1, 0]), torch.randn(4), torch.randn(4))
    scripted = torch.jit.script(model)
    assert_close([scripted(*inputs), scripted(*inputs[:2])], [model(*inputs), model(*inputs[:2])])


def test_a_scripted_skip_connection_does_not_broadcast():
    for layer in (tn.Residual(tn.Linear(3, 1)), tn.GeneralizedResidual(tn.Linear(3, 1), tn.ReLU())):
        with pytest.raises(torch.jit.Error, match=r"one shape, got \[2, 1\] and \[2, 3\]"):
            torch.jit.script(layer)(torch.ones(2, 3))
