"""Quantization, peft and ONNX, each with the real package."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.testing import assert_close

import typednn as tn
from tests.layers.cases import CASES
from tests.stack.tool_model import Net, make_batch, make_model

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:LSTM with proj")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_to_torch_gives_the_twin(case):
    layer = case.make().eval()
    stock = tn.to_torch(layer)
    assert isinstance(layer, tn.Module)
    assert type(stock) is (type(case.make_twin()) if case.subclasses_twin else type(layer))
    assert_close(case.run(stock, case.inputs()), case.run(layer, case.inputs()))
    if case.subclasses_twin:
        torch.save(stock, file := io.BytesIO())
        assert b"typednn" not in file.getvalue()


def test_to_torch_keeps_ties_and_a_users_own_forward():
    class Doubling(tn.Linear):
        def forward(self, input):
            return 2 * super().forward(input)

    model = tn.Sequential(tn.Linear(2, 2), Doubling(2, 2))
    model[1].weight = model[0].weight
    stock = tn.to_torch(model)
    assert [type(layer) for layer in stock] == [nn.Linear, Doubling]
    assert stock[0].weight is stock[1].weight is not model[0].weight


def test_dynamic_quantization():
    model, x = make_model().eval(), make_batch()
    with pytest.raises(tn.TypedNNError, match=r"typednn\.to_torch\(model\)"):
        quantization.quantize_dynamic(model)
    quantized = quantization.quantize_dynamic(tn.to_torch(model))
    assert type(quantized) is Net
    assert not any(isinstance(layer, nn.Linear) for layer in quantized.modules())
    with torch.no_grad():
        assert_close(quantized(x), model(x), atol=0.05, rtol=0.05)
    recurrent = quantization.quantize_dynamic(tn.to_torch(tn.Sequential(tn.LSTM(3, 4))))
    assert isinstance(recurrent[0], torch.ao.nn.quantized.dynamic.LSTM)


def test_fusing():
    model, x = make_model(), make_batch()
    model(x)
    fused = quantization.fuse_modules(tn.to_torch(model.eval()), ["stem.0", "stem.1", "stem.2"])
    assert [type(layer) for layer in fused.stem] == [torch.ao.nn.intrinsic.ConvReLU2d, nn.Identity, nn.Identity]
    assert_close(fused(x), model(x))


class Attending(tn.Module):
    def __init__(self, stock=False):
        super().__init__()
        self.stock = stock
        if stock:
            self.self_attn = nn.MultiheadAttention(8, 2, batch_first=True)
            self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        else:
            self.self_attn = tn.MultiHeadAttention(8, 2)
            self.block = tn.TransformerEncoderBlock(8, 2, 16, dropout=0.0)

    def forward(self, x):
        attended = self.self_attn(x, x, x)
        return self.block(attended[0] if self.stock else attended)


@pytest.mark.parametrize("targets", [["self_attn"], ["self_attn", "linear1"]])
def test_lora_trains_as_it_does_on_stock_attention(targets):
    peft = pytest.importorskip("peft")
    x, results = torch.randn(3, 5, 8), []
    for stock in (True, False):
        torch.manual_seed(0)
        model = peft.get_peft_model(Attending(stock), peft.LoraConfig(r=2, target_modules=targets))
        untrained = model(x)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(2):
            optimizer.zero_grad()
            (model(x) * x).sum().backward()
            optimizer.step()
        results.append((model(x), peft.get_peft_model_state_dict(model)))
    assert_close(*results, atol=1e-4, rtol=1e-4)
    trained = results[1][0]
    assert not torch.allclose(trained, untrained, atol=1e-3)
    with torch.no_grad():
        assert_close(model.eval()(x), trained)
        with model.disable_adapter():
            assert_close(model(x), untrained)
        for merged in (copy.deepcopy(model).merge_and_unload(), tn.to_device(model, tn.Cpu()).merge_and_unload()):
            assert type(merged.self_attn) is tn.MultiHeadAttention
            assert_close(merged(x), trained)
        assert_close(model(x), trained)


def test_onnx_export_runs_in_onnx_runtime():
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    runtime.disable_telemetry_events()
    model, batch = make_model().eval(), {0: torch.export.Dim.DYNAMIC}
    program = torch.onnx.export(model, (make_batch(),), dynamic_shapes=(batch,), verbose=False)
    session = runtime.InferenceSession(program.model_proto.SerializeToString(), providers=["CPUExecutionProvider"])
    (output,) = session.run(None, {"x": make_batch(7).numpy()})
    assert_close(torch.from_numpy(output), model(make_batch(7)), atol=1e-4, rtol=1e-4)
