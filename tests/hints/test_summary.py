"""`summary` agrees with a real forward pass, changes nothing, and explains a mismatch."""

import pickle
import random
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from typednn import (
    BatchNorm2D,
    Conv2D,
    DeviceError,
    Dropout,
    DTypeError,
    Flatten,
    Linear,
    Module,
    Pinned,
    ReLU,
    Residual,
    Sequential,
    ShapeError,
    SplitInto,
    TransformerEncoder,
    TypedNNError,
    summary,
)


def convnet(device=None):
    return Sequential(
        Conv2D(3, 4, 3, device=device),
        BatchNorm2D(4, momentum=None, device=device),
        Residual(ReLU()),
        Dropout(),
        Flatten(),
        Linear(144, 10, device=device),
    )


class Custom(Module):
    def __init__(self, run, **members):
        super().__init__()
        self.run = run
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.run(self, *args, **kwargs)


def lines(table, path):
    return [" ".join(line.split()) for line in str(table).splitlines() if line.startswith(f"{path} ")]


def test_the_table():
    table = summary(convnet(), torch.zeros(2, 3, 8, 8))
    assert str(table) == repr(table)
    assert str(table).splitlines() == [
        "Layer    Type         Device  Dtype    Output        Weights",
        "------------------------------------------------------------",
        "(model)  Sequential   cpu     float32  (2, 10)",
        "0        Conv2D       cpu     float32  (2, 4, 6, 6)      112",
        "1        BatchNorm2D  cpu     float32  (2, 4, 6, 6)        8",
        "2        Residual     cpu     float32  (2, 4, 6, 6)",
        "2.f      ReLU         cpu     float32  (2, 4, 6, 6)",
        "3        Dropout      cpu     float32  (2, 4, 6, 6)",
        "4        Flatten      cpu     float32  (2, 144)",
        "5        Linear       cpu     float32  (2, 10)         1,450",
        "------------------------------------------------------------",
        "Weights: 1,570 (1,570 trainable)",
        "Memory: 6.1 KiB of weights, 40 B of buffers, 5.7 KiB of layer outputs",
    ]


def pruned():
    return prune.l1_unstructured(Linear(8, 3), "weight", 0.5)


MODELS = {
    "lstm": lambda: nn.LSTM(8, 3, 2, bidirectional=True),
    "gru": lambda: nn.GRU(8, 3),
    "split": lambda: SplitInto(Linear(8, 1), ReLU()),
    "encoder": lambda: TransformerEncoder(8, 2, 16, 2),
    "stock encoder": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(),
    "pruned": pruned,
    "weight norm": lambda: parametrizations.weight_norm(Linear(8, 3)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(8, 3)),
    "lazy": lambda: nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()),
    "compiled": lambda: torch.compile(Linear(8, 3), backend="eager"),
    "traced": lambda: torch.fx.symbolic_trace(Sequential(Linear(8, 3), ReLU())),
    "no weights": ReLU,
}


def shapes(value):
    return str(tuple(value.shape)) if isinstance(value, torch.Tensor) else f"[{', '.join(map(shapes, value))}]"


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_a_real_pass(name):
    model, x = MODELS[name](), torch.randn(2, 5, 8)
    table = summary(model, x)
    assert shapes(model(x)) in lines(table, "(model)")[0]
    assert table.weights == sum(weight.numel() for weight in model.parameters())


def test_stock_transformers_with_masks():
    model, x = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval(), torch.zeros(2, 5, 8)
    masks = {"tgt_mask": torch.ones(5, 5).triu(1).bool(), "src_key_padding_mask": torch.zeros(2, 5).bool()}
    with torch.no_grad():
        assert "(2, 5, 16)" in lines(summary(model, x, x, **masks), "encoder.layers.0.linear1")[0]


def test_it_changes_nothing():
    def run(self, x, cache):
        self.last = x.add_(random.random())
        self.seen.append(x)
        self.steps += 1
        cache.append(x)
        return self.net(x + torch.randn_like(x))

    model = Custom(run, net=convnet(), seen=[], steps=nn.Buffer(torch.tensor(0)))
    calls, cache, x = [], [], torch.zeros(2, 3, 8, 8)
    model.net[0].register_forward_hook(lambda *args: calls.append(args))
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    before = pickle.dumps(model.net[1]), set(vars(model)), random.getstate(), torch.get_rng_state().tolist()
    with nn.modules.module.register_module_forward_pre_hook(lambda *args: calls.append(args)):
        table = summary(model, x, cache)
    assert (pickle.dumps(model.net[1]), set(vars(model)), random.getstate(), torch.get_rng_state().tolist()) == before
    torch.testing.assert_close(dict(model.state_dict()), state)
    assert calls == cache == model.seen == [] and not x.any()
    assert len(model.net[0]._forward_hooks) == 1 and "Forward hooks not run: 1" in str(table)


def test_a_batch_too_large_for_memory(device):
    model = Sequential(Conv2D(3, 64, 3, device=device), ReLU())
    table = summary(model, torch.empty(10**6, 3, 224, 224, device="meta"))
    assert lines(table, "0") == [f"0 Conv2D {device} float32 (1000000, 64, 222, 222) 1,792"]
    assert "TiB of layer outputs" in str(table)


@pytest.mark.parametrize("input_device", ["cpu", "meta"])
def test_a_model_on_meta(input_device):
    table = summary(convnet("meta"), torch.empty(2, 3, 8, 8, device=input_device))
    assert lines(table, "5") == ["5 Linear meta float32 (2, 10) 1,450"]


def test_shared_tied_frozen_and_uncalled_layers():
    model = Custom(lambda m, x: m.b(m.a(m.a(x))), a=Linear(4, 4), b=Linear(4, 4), spare=Linear(4, 1))
    model.b.weight = model.a.weight
    model.spare.requires_grad_(False)
    table = summary(model, torch.zeros(4))
    assert lines(table, "a") == ["a Linear cpu float32 (4,) 20", "a Linear cpu float32 (4,) (shared) 20"]
    assert lines(table, "b") == ["b Linear cpu float32 (4,) (16 shared) 20"]
    assert lines(table, "spare") == ["spare Linear cpu float32 not called 5"]
    assert (table.weights, table.trainable_weights) == (29, 24)


@dataclass
class Batch:
    x: torch.Tensor


def test_nested_and_keyword_inputs_and_new_tensors(device):
    def run(self, batch, *, model):
        x = batch.x + model["extra"][0] + torch.arange(4, device=self.device) + torch.ones(4, device=batch.x.device)
        return {"y": self.fc(x), "none": None}

    x = torch.zeros(2, 4, device=device)
    table = summary(Custom(run, fc=Linear(4, 3, device=device)), Batch(x), model={"extra": [x]})
    assert lines(table, "(model)") == [f"(model) Custom {device} float32 {{y: (2, 3), none: None}}"]


@pytest.mark.parametrize("input_device", ["cpu", "meta"])
def test_a_pinned_member(second_device, input_device):
    model = Custom(lambda m, x: m.fc(m.table(x).to(m.device)), table=Pinned(nn.Embedding(9, 4)), fc=Linear(4, 2))
    table = summary(model.to_device(second_device), torch.zeros(3, dtype=torch.long, device=input_device))
    assert lines(table, "table") == ["table Embedding cpu float32 (3, 4) 36"]
    assert lines(table, "fc") == [f"fc Linear {second_device} float32 (3, 2) 10"]


def test_autocast_is_followed():
    with torch.autocast("cpu"):
        assert "bfloat16" in lines(summary(convnet(), torch.zeros(2, 3, 8, 8)), "5")[0]


def test_html_escapes_names():
    model = nn.Sequential()
    model.add_module("<b>&", type("<i>", (nn.ReLU,), {})())
    html = summary(model, torch.zeros(1))._repr_html_()
    assert "&lt;b&gt;&amp;" in html and "&lt;i&gt;" in html
    assert "<b>" not in html and "<i>" not in html and html.count("<tr>") == 3


@pytest.mark.parametrize(
    ("layer", "x", "kind"),
    [
        (Linear(5, 2), torch.zeros(2, 4), ShapeError),
        (nn.Linear(5, 2), torch.zeros(2, 4), ShapeError),
        (Conv2D(3, 4, 3), torch.zeros(2, 1, 8, 8), ShapeError),
        (Conv2D(3, 4, 3), torch.zeros(2, 3, 2, 2), ShapeError),
        (nn.BatchNorm2d(3), torch.zeros(2, 4, 8, 8), ShapeError),
        (Residual(Linear(4, 1)), torch.zeros(2, 4), ShapeError),
        (nn.LayerNorm(3), torch.zeros(2, 4), ShapeError),
        (nn.LSTM(3, 2), torch.zeros(2, 1, 4), ShapeError),
        (Linear(4, 2), torch.zeros(2, 4).double(), DTypeError),
        (Conv2D(3, 4, 3), torch.zeros(2, 3, 8, 8).byte(), DTypeError),
        (nn.LayerNorm(4), torch.zeros(2, 4).double(), DTypeError),
        (nn.Embedding(4, 2), torch.zeros(2), DTypeError),
        (Linear(4, 2), torch.zeros(2, 4).half(), DTypeError),
        (nn.Softmax(-1), torch.zeros(2, 4).long(), DTypeError),
        (nn.Dropout(), torch.zeros(2, 4).long(), DTypeError),
        (nn.AdaptiveAvgPool2d(1), torch.zeros(1, 2, 2).long(), DTypeError),
        (Custom(lambda m, x: nn.functional.gelu(x)), torch.zeros(2, 4).long(), DTypeError),
        (Custom(lambda m, x: x @ torch.zeros(4, 2)), torch.zeros(2, 4).double(), DTypeError),
    ],
)
def test_a_mismatch_shows_the_table_down_to_the_layer(layer, x, kind, capfd):
    model = Custom(lambda m, x: m.after(m.wrong(m.before(x))), before=nn.Identity(), wrong=layer, after=ReLU())
    with pytest.raises((RuntimeError, ValueError)):
        model(x)
    with pytest.raises(kind) as caught:
        summary(model, x)
    assert "wrong" in str(caught.value).splitlines()[0]
    assert str(tuple(x.shape)) in lines(caught.value, "before")[0]
    assert "FAILED" in lines(caught.value, "wrong")[-1]
    assert not lines(caught.value, "after")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "make", [convnet, lambda: nn.Conv2d(3, 4, 3), lambda: nn.Linear(8, 2), lambda: nn.LayerNorm(8)]
)
def test_a_device_mismatch(make, second_device):
    with pytest.raises(DeviceError, match=f"(?s){second_device}.*FAILED"):
        summary(make().to(second_device), torch.zeros(2, 3, 8, 8))
    with pytest.raises(DeviceError, match=f"(?s){second_device}.*FAILED"):
        summary(make(), torch.zeros(2, 3, 8, 8, device=second_device))


@pytest.mark.parametrize(
    "run",
    [lambda m, x: x[x > 0], lambda m, x: x if x.sum() else -x, lambda m, x: x.tolist(), lambda m, x: x.numpy()],
)
def test_a_forward_that_needs_values(run):
    with pytest.raises(TypedNNError, match=r"1 \(Custom\) depends on the values"):
        summary(Sequential(ReLU(), Custom(run)), torch.ones(3))


def test_a_branch_on_a_single_stored_number():
    model = Custom(lambda m, x: x[:1] if m.flag else x, flag=nn.Buffer(torch.tensor(True)))
    assert "(1,)" in lines(summary(model, torch.ones(3)), "(model)")[0]


def test_other_errors_keep_their_class():
    with pytest.raises(KeyError) as caught:
        summary(Custom(lambda m, x: x["missing"]), {})
    assert "FAILED" in caught.value.__notes__[-1]
    with pytest.raises(TypeError, match="the class Linear"):
        summary(Linear)
