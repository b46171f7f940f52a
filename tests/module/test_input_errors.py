"""Wrong input is explained, and right input is left alone."""

import gc
import pickle
import re
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

import typednn as tn
from typednn import DeviceError, DTypeError, ShapeError
from typednn.testing import Sim

WEIGHTED = {
    "Linear": (lambda: tn.Linear(4, 3), (2, 4)),
    "Linear without bias": (lambda: tn.Linear(4, 3, bias=False), (2, 4)),
    "Bias1D": (lambda: tn.Bias1D(4), (2, 4)),
    "Bias2D": (lambda: tn.Bias2D(4), (2, 4, 5, 5)),
    "Conv1D": (lambda: tn.Conv1D(4, 3, 3), (2, 4, 5)),
    "Conv2D": (lambda: tn.Conv2D(4, 3, 3), (2, 4, 5, 5)),
    "ConvTranspose2D": (lambda: tn.ConvTranspose2D(4, 3, 3), (2, 4, 5, 5)),
    "LayerNorm": (lambda: tn.LayerNorm(4), (2, 4)),
    "RMSNorm": (lambda: tn.RMSNorm(4), (2, 4)),
    "GroupNorm": (lambda: tn.GroupNorm(2, 4), (2, 4, 5)),
    "BatchNorm": (lambda: tn.BatchNorm(4), (2, 4, 5)),
    "BatchNorm1D": (lambda: tn.BatchNorm1D(4), (2, 4)),
    "BatchNorm2D": (lambda: tn.BatchNorm2D(4), (2, 4, 5, 5)),
    "PReLU": (lambda: tn.PReLU(4), (2, 4)),
    "LSTM": (lambda: tn.LSTM(4, 3), (5, 2, 4)),
    "GRU": (lambda: tn.GRU(4, 3), (5, 2, 4)),
    "TransformerEncoderBlock": (lambda: tn.TransformerEncoderBlock(4, 2, 8), (2, 5, 4)),
    "TransformerEncoder": (lambda: tn.TransformerEncoder(4, 2, 8, 1, norm_first=True), (2, 5, 4)),
}
weighted = pytest.mark.parametrize(("make", "shape"), WEIGHTED.values(), ids=WEIGHTED)
WEIGHTLESS = [
    *(tn.ReLU, tn.GELU, tn.SiLU, tn.LeakyReLU, tn.Sigmoid, tn.Tanh, tn.Sin, tn.Cos, tn.Ln, tn.Exp, tn.Square),
    *(tn.Sqrt, tn.Abs, tn.Dropout, tn.Flatten, tn.GlobalAvgPool, tn.GlobalMaxPool, tn.GlobalMinPool),
    *(lambda: tn.Softmax(1), lambda: tn.LogSoftmax(1), lambda: tn.Reshape(-1), lambda: tn.Upsample(4)),
    *(lambda: tn.MaxPool2D(2), lambda: tn.MinPool2D(2), lambda: tn.AvgPool2D(2), lambda: tn.AdaptiveAvgPool2D(2)),
]


def raised(call, *args, **kwargs):
    with pytest.raises(Exception) as caught:
        call(*args, **kwargs)
    return caught.value


def device(name):
    return Sim() if name == "sim" else name


@weighted
@pytest.mark.parametrize(("home", "given"), [("sim", "cpu"), ("cpu", "sim"), ("meta", "cpu"), ("cpu", "meta")])
def test_wrong_device(make, shape, home, given):
    model = tn.Sequential(make()).to_device(device(home))
    with pytest.raises(DeviceError, match=rf"^0\S* \(\w+\) wants \w+ on {home}\S*, got {given}"):
        model(torch.zeros(shape, device=device(given)))


@weighted
@pytest.mark.parametrize("home", ["cpu", "meta"])
@pytest.mark.parametrize("size", [1, 6])
def test_wrong_size(make, shape, home, size):
    wrong = tuple(size if side == 4 else side for side in shape)
    with pytest.raises(ShapeError, match=rf"^0\S* \(\w+\) wants .*4.*, got {re.escape(str(wrong))}"):
        tn.Sequential(make()).to_device(home)(torch.zeros(wrong, device=home))


@weighted
@pytest.mark.parametrize("home", ["cpu", "meta"])
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_wrong_dtype(make, shape, home, dtype):
    with pytest.raises(DTypeError, match=f"of type float32, got {dtype}"):
        make().to_device(home)(torch.zeros(shape, dtype=getattr(torch, dtype), device=home))


@pytest.mark.parametrize("make", [*WEIGHTLESS, *(make for make, _ in WEIGHTED.values())])
@pytest.mark.parametrize("given", [np.zeros((2, 4, 4, 4), np.float32), (torch.zeros(2, 4),), None])
def test_not_a_tensor(make, given):
    with pytest.raises(DTypeError, match=r"wants a tensor as \w+, got (a numpy.ndarray|a tuple of 1|None)"):
        make()(given)


@weighted
def test_autocast_empty_batches_and_meta_are_not_errors(make, shape):
    layer = make().eval()
    with torch.autocast("cpu", torch.bfloat16):
        layer(torch.zeros(shape, dtype=torch.bfloat16 if not isinstance(layer, tn.PReLU) else None))
    empty = tuple(0 if side == 2 else side for side in shape)
    output = layer.to_device("meta")(torch.zeros(empty, device="meta"))
    assert (output[0] if isinstance(output, tuple) else output).numel() == 0


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (tn.Linear(4, 3), (), "input of shape (..., 4), got ()"),
        (tn.Conv2D(1, 1, 3, dilation=2), (1, 4, 9), 'Conv2D: a kernel of (3, 3) does not fit in "input"'),
        (tn.Conv2D(1, 1, 1, padding=(3, 0), padding_mode="reflect"), (1, 3, 3), "wants input that fits Conv2D(1, 1"),
        (tn.ConvTranspose2D(1, 1, 1, padding=2), (1, 3, 3), "a padding of (2, 2) leaves nothing"),
        (tn.MaxPool2D(3), (1, 2, 2), "a kernel of (3, 3) does not fit"),
        (tn.MinPool2D(2), (4, 4), "([batch,] channels, height, width), got (4, 4)"),
        (tn.AvgPool2D((2, 5)), (1, 4, 4), "a kernel of (2, 5) does not fit"),
        (tn.AdaptiveAvgPool2D(2), (4, 4), "AdaptiveAvgPool2D wants shape (?, ?, ?, ?)"),
        (tn.GlobalMaxPool(), (1, 0, 3), "got float32 (1, 0, 3)"),
        (tn.LayerNorm((2, 3)), (3, 2), "(..., 2, 3), got (3, 2)"),
        (tn.BatchNorm1D(3), (1, 3), "more than one value per channel"),
        (tn.BatchNorm1D(3, affine=False, track_running_stats=False), (2, 5), "(batch, 3, [length]), got (2, 5)"),
        (tn.GroupNorm(2, 4, affine=False), (2, 6), "(batch, 4, ...), got (2, 6)"),
        (tn.Softmax(2), (2, 3), "has no axis 2"),
        (tn.Flatten(), (3,), "has no axis 1"),
        (tn.Reshape(-1, 4), (2, 3), "6 elements do not make (-1, 4)"),
        (tn.Reshape(2, 4), (2, 3), "6 elements do not make (2, 4)"),
        (tn.Upsample(scale_factor=2, mode="bilinear"), (2, 3, 4), "Upsample wants shape (?, ?, ?, ?)"),
        (tn.Residual(tn.Linear(4, 1)), (2, 4), "one shape, got (2, 1) and (2, 4)"),
        (tn.Residual(tn.Linear(4, 3)), (2, 4), "one shape, got (2, 3) and (2, 4)"),
        (tn.GeneralizedResidual(tn.Linear(4, 3), tn.Linear(4, 1)), (2, 4), "got (2, 3) and (2, 1)"),
        (tn.Sequential(tn.SplitInto(tn.ReLU(), tn.Linear(4, 1)), tn.AddInto(tn.ReLU(), tn.ReLU())), (2, 4), "1 (Add"),
    ],
)
def test_shapes_are_explained(layer, shape, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        layer(torch.zeros(shape))


def test_element_types_without_weights():
    with pytest.raises(DTypeError, match='GELU wants floating point but "input" is int64'):
        tn.GELU()(torch.arange(3))
    with pytest.raises(DTypeError, match="to be tensors, got a tuple of 2 and float32"):
        tn.Residual(tn.GRU(4, 4))(torch.zeros(2, 4))


def test_embedding():
    layer = tn.Embedding(10, 4)
    for bad in (10, -1):
        with pytest.raises(ShapeError, match=f"ids from 0 to 9, got {bad}"):
            layer(torch.tensor([3, bad]))
    with pytest.raises(DTypeError, match="int64 or int32, got float32"):
        layer(torch.zeros(3))
    with pytest.raises(DeviceError, match="on meta, got cpu"):
        layer.to_device("meta")(torch.tensor([1]))


def test_recurrent_state():
    x, h = torch.zeros(5, 2, 4), torch.zeros(1, 2, 3)
    with pytest.raises(ShapeError, match=re.escape("a state of shape (1, 3), got (1, 2, 3)")):
        tn.GRU(4, 3)(x[:, 0], h)
    with pytest.raises(ShapeError, match=re.escape("(h, c) of shapes (1, 2, 3) and (1, 2, 3), got (1, 2, 3)")):
        tn.LSTM(4, 3)(x, h)
    with pytest.raises(DeviceError, match=re.escape("hx[1] on cpu, got sim:0")):
        tn.LSTM(4, 3)(x, hx=(h, h.to(Sim())))
    with pytest.raises(ShapeError, match=re.escape("got (5, 6)")):
        tn.LSTM(4, 3)(pack_sequence([torch.zeros(5, 6)]))


@pytest.mark.parametrize("other", ["sim", "meta"])
def test_a_mask_on_another_device(other):
    mask = torch.zeros(5, 5, device=device(other))
    with pytest.raises(DeviceError, match=r"layers.0.self_attn \(MultiHeadAttention\) wants attn_mask on cpu"):
        tn.TransformerEncoder(4, 2, 8, 1)(torch.zeros(2, 5, 4), mask)


class Stock(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Identity(), nn.Sequential(tn.Sequential(tn.ReLU(), layer))])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


class Running(tn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("linear", [tn.Linear, nn.Linear])
def test_path_cause_and_pickling(linear):
    error = raised(Stock(linear(3, 2)), torch.zeros(2, 4))
    assert str(error) == "blocks.1.0.1 (Linear) wants input of shape (..., 3), got (2, 4)"
    assert type(error.__cause__) is RuntimeError and "cannot be multiplied" in str(error.__cause__)
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is ShapeError and str(restored) == str(error)


def test_torch_errors_elsewhere_keep_their_class_and_gain_a_note():
    error = raised(Stock(Running(lambda x: x @ x)), torch.zeros(2, 4))
    assert type(error) is RuntimeError
    assert error.__notes__ == ["in blocks.1.0.1 (Running), called with x: float32 (2, 4) on cpu"]
    error = raised(Stock(nn.Softmax(5)), torch.zeros(2, 4))
    assert type(error) is IndexError and error.__notes__[0].startswith("blocks.1.0.1 (Softmax): ")


@pytest.mark.parametrize("kind", [RuntimeError, KeyError, torch.OutOfMemoryError])
@pytest.mark.parametrize("place", ["forward", "hook"])
def test_other_errors_pass_unchanged(kind, place):
    original = kind("wrong shape")

    def fail(*_):
        raise original

    layer = Running(fail) if place == "forward" else tn.Linear(3, 2)
    if place == "hook":
        layer.register_forward_pre_hook(fail)
    assert raised(Stock(layer), torch.zeros(2, 4)) is original
    assert original.args == ("wrong shape",) and not hasattr(original, "__notes__")


def test_input_is_judged_after_hooks_and_overrides():
    class Flat(tn.Linear):
        def forward(self, input):
            return super().forward(input.flatten(1).to(self.device))

    assert Flat(6, 2, device="meta")(torch.zeros(5, 2, 3)).shape == (5, 2)
    assert "got (5, 8)" in str(raised(Flat(6, 2), torch.zeros(5, 2, 4)))
    hooked = tn.Linear(6, 2, device="meta")
    hooked.register_forward_pre_hook(lambda _, args: args[0].flatten(1).to("meta"))
    assert hooked(torch.zeros(5, 2, 3)).shape == (5, 2)
    assert "got (5, 8)" in str(raised(hooked, torch.zeros(5, 2, 4)))


def test_a_handled_error_frees_the_input_at_once():
    model, x = tn.Sequential(tn.Linear(3, 2)), torch.zeros(2, 4)
    alive = weakref.ref(x)
    gc.disable()
    try:
        try:
            model(x)
        except ShapeError:
            del x
        assert alive() is None
    finally:
        gc.enable()
