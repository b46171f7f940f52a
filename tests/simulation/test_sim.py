"""Sim against CUDA's behaviour: what takes `second_device` also runs on a real GPU where there is one."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from typednn.testing import Sim

SKETCH = Path(__file__).parents[3] / "shared" / "sim_device.py"


def saved_and_loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


MIXES = {
    "add": lambda there, here: there + here,
    "add to host": lambda there, here: here + there,
    "in place": lambda there, here: there.mul_(here),
    "into host scalar": lambda there, here: here.sum().add_(there.sum()),
    "host plus device scalar": lambda there, here: here + there.sum(),
    "matmul": lambda there, here: there @ here,
    "linear": lambda there, here: F.linear(here, there),
    "conv": lambda there, here: F.conv2d(here[None], there[None, None]),
    "cat": lambda there, here: torch.cat([there, here]),
    "stack scalars": lambda there, here: torch.stack([there.sum(), here.sum()]),
    "layer norm": lambda there, here: F.layer_norm(here, (3,), there[0]),
    "batch norm": lambda there, here: F.batch_norm(there, here[0], here[1]),
    "embedding": lambda there, here: F.embedding(torch.tensor([0]), there),
    "gather": lambda there, here: there.gather(0, here.long()),
    "loss": lambda there, here: F.cross_entropy(there, here[0].long()),
    "mask": lambda there, here: there.masked_fill(here > 0, 0),
    "where": lambda there, here: torch.where(here > 0, there, there),
    "attention": lambda there, here: F.scaled_dot_product_attention(there, there, there, here),
    "device index": lambda there, here: here[there[0].long()],
    "assign rows": lambda there, here: there.__setitem__(torch.tensor([0, 1]), here[:2]),
}


@pytest.mark.parametrize("mix", MIXES.values(), ids=MIXES)
def test_mixing_devices_is_an_error(mix, second_device):
    with pytest.raises(RuntimeError, match=r"device|should be the same"):
        mix(torch.ones(3, 3, device=second_device), torch.ones(3, 3))


OPS = {
    "host scalar": lambda x: x * torch.tensor(2.0) + 1,
    "host scalar first": lambda x: torch.tensor(2.0) - x,
    "host scalar in place": lambda x: x.div_(torch.tensor(2.0)),
    "host scalar compared": lambda x: x > torch.tensor(2.0),
    "host scalar in where": lambda x: torch.where(x > 2, x, torch.tensor(0.0)),
    "host scalar as fill": lambda x: x.masked_fill(x > 2, torch.tensor(0.0)),
    "numbers": lambda x: (x.long() // 2 % 3 & 1) * 0.5 + 2**x - torch.where(x > 2, 1, 0.5),
    "numbers keep half": lambda x: (1 - x.half() * 0.1) / 3,
    "double numbers": lambda x: x.double() * 0.1 + 1e-12,
    "host index": lambda x: x[torch.tensor([2, 0])],
    "list index": lambda x: x[:, [1, 0]],
    "host mask": lambda x: x[torch.tensor([True, False, True])],
    "device mask": lambda x: x[x > 4],
    "assign by host index": lambda x: (x.__setitem__(torch.tensor([0]), 7.0), x)[1],
    "assign by mask": lambda x: (x.__setitem__(x > 4, 0), x)[1],
    "assign a slice from the host": lambda x: (x.__setitem__(0, torch.ones(4)), x)[1],
    "copy": lambda x: x.copy_(torch.ones(4, dtype=torch.int64)),
    "write through a view": lambda x: (x.t()[1:].mul_(2), x)[1],
    "unsqueeze in place": lambda x: x.unsqueeze_(0).transpose_(0, 2),
    "shrink": lambda x: x.resize_(2, 2),
    "grow": lambda x: x.resize_(20)[:12],
    "out": lambda x: torch.add(x, x, out=x.new_empty(0)),
    "out resized by the kernel": lambda x: torch.nonzero(x, out=x.new_empty(0, dtype=torch.int64)),
    "empty": lambda x: torch.cat([x[:0], x[:0] + 1]),
    "bits": lambda x: x.view(torch.int32),
    "complex": lambda x: torch.view_as_real(torch.fft.fft(x).conj() * 2),
    "several results": lambda x: torch.stack([*x.max(1), *x.sort(0)[0].unbind(1)]),
    "unique": lambda x: (x // 3).unique(),
    "factories": lambda x: torch.eye(3, device=x.device) + torch.arange(3, device=x.device),
    "from a list": lambda x: torch.tensor([[1, 2]], device=x.device) + x.new_tensor([1.5]),
    "one hot": lambda x: F.one_hot(x.long()),
    "repeat": lambda x: x.repeat_interleave(torch.tensor([1, 0, 2], device=x.device), dim=0),
    "channels last": lambda x: x.view(1, 3, 2, 2).contiguous(memory_format=torch.channels_last) + 1,
}


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_ops_match_the_cpu(op, second_device):
    values = torch.arange(12.0).view(3, 4)
    result, expected = op(values.to(second_device)), op(values)
    assert result.device == second_device
    assert_close(result.cpu(), expected, check_stride=True)


def test_values_leave_only_by_a_copy(second_device):
    x = torch.ones(2, device=second_device)
    x.cpu().zero_()
    assert type(x) is torch.Tensor
    assert (x.tolist(), x[0].item(), f"{x.sum():.1f}") == ([1.0, 1.0], 1.0, "2.0")
    assert repr(x) == f"tensor([1., 1.], device='{x.device}')"
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu\(\)"):
        x.numpy()


@pytest.mark.parametrize(
    "draw",
    [
        lambda device: torch.randn(50, device=device),
        lambda device: torch.randint(9, (50,), device=device),
        lambda device: torch.randperm(50, device=device),
        lambda device: torch.ones(9, device=device).multinomial(50, replacement=True),
        lambda device: F.dropout(torch.ones(50, device=device)),
        lambda device: nn.init.trunc_normal_(torch.empty(50, device=device)),
    ],
)
def test_random_numbers_follow_the_seed(draw, second_device):
    torch.manual_seed(0)
    first, second = draw(second_device), draw(second_device)
    torch.manual_seed(0)
    assert first.device == second_device
    assert torch.equal(first, draw(second_device))
    assert not torch.equal(first, second)


LAYERS = {
    "conv": lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.GELU(), nn.MaxPool2d(2)),
    "upsampling": lambda: nn.Sequential(nn.ConvTranspose2d(2, 4, 2), nn.GroupNorm(2, 4), nn.Upsample(9)),
    "norms": lambda: nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.RMSNorm(5), nn.PReLU()),
    "attention": lambda: nn.Sequential(nn.Flatten(1, 2), nn.TransformerEncoderLayer(4, 2, 8, dropout=0)),
    "lstm": lambda: nn.Sequential(nn.Flatten(1, 2), nn.LSTM(4, 3, 2, bidirectional=True)),
    "gru": lambda: nn.Sequential(nn.Flatten(1, 2), nn.GRU(4, 3, 2, bias=False)),
    "gru with bias": lambda: nn.Sequential(nn.Flatten(1, 2), nn.GRU(4, 3)),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_layers_match_the_cpu(make, second_device):
    def outputs_and_gradients(device):
        torch.manual_seed(0)
        model, x = make().double().to(device), torch.randn(3, 2, 4, 4).double().to(device)
        y = model(x)
        y = y[0] if isinstance(y, tuple) else y
        y.sin().sum().backward()
        with torch.inference_mode():
            inferred = model.eval()(x)
        return y, inferred, [p.grad for p in model.parameters()], model.state_dict()

    assert_close(outputs_and_gradients(second_device), outputs_and_gradients("cpu"), check_device=False)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_inference_with_a_padding_mask(second_device):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).double().eval()
    x, padding = torch.randn(2, 3, 4).double(), torch.tensor([[False, False, True], [False] * 3])
    with torch.no_grad():
        expected = encoder(x, src_key_padding_mask=padding)
        result = encoder.to(second_device)(x.to(second_device), None, padding.to(second_device))
    assert_close(result.cpu()[~padding], expected[~padding])


def test_packed_sequences(second_device):
    lstm, x = nn.LSTM(2, 3).double(), torch.randn(4, 2, 2).double()
    expected = lstm(nn.utils.rnn.pack_padded_sequence(x, [2, 4], enforce_sorted=False))[0]
    packed = nn.utils.rnn.pack_padded_sequence(x.to(second_device), [2, 4], enforce_sorted=False)
    result = lstm.to(second_device)(packed)[0]
    assert_close(*map(nn.utils.rnn.pad_packed_sequence, (result, expected)), check_device=False)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"foreach": False}, {"fused": True}], ids=str)
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_training_matches_the_cpu(optimizer, options, second_device):
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
        steps = optimizer(model.parameters(), lr=0.1, **options)
        model.to(device)
        tokens = torch.arange(5, device=device)
        for _ in range(3):
            steps.zero_grad()
            F.cross_entropy(model(tokens), tokens).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            steps.step()
        return model.state_dict()

    assert_close(train(second_device), train("cpu"), check_device=False)


def test_moving_in_place_keeps_the_parameter_objects(second_device):
    layer = nn.Linear(2, 2)
    weight = layer.weight
    layer(torch.ones(2)).sum().backward()
    for device in (second_device, "cpu"):
        assert layer.to(device).weight is weight
        assert weight.device == weight.grad.device == torch.empty(0, device=device).device
        layer(torch.ones(2, device=device)).sum().backward()
    assert weight.grad.tolist() == [[3, 3], [3, 3]]


def test_assigning_data(second_device):
    weight = nn.Parameter(torch.ones(2, device=second_device))
    weight.data = torch.zeros(3, device=second_device)
    assert (weight + 1).tolist() == [1, 1, 1]


def test_a_gradient_known_to_be_zero(second_device):
    x = torch.ones(2, device=second_device, requires_grad=True)
    (x.sgn() + x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_gradients_cross_devices(second_device):
    x = torch.ones(2, requires_grad=True)
    scale = torch.tensor(3.0, requires_grad=True)
    (x.to(second_device) * scale).sum().backward()
    assert (x.grad.tolist(), scale.grad.item()) == ([3, 3], 2)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_copies_keep_views_together(duplicate, second_device):
    whole = torch.zeros(4, device=second_device)
    new_whole, new_part = duplicate([whole, whole[2:]])
    new_part += 1
    assert new_whole.device == second_device
    assert (whole.tolist(), new_whole.tolist()) == ([0, 0, 0, 0], [0, 0, 1, 1])


def test_pickling_and_map_location(second_device):
    x = torch.arange(3.0, device=second_device)
    assert_close(pickle.loads(pickle.dumps(x)), x)
    assert_close(saved_and_loaded(x, map_location="cpu"), x.cpu())
    assert_close(saved_and_loaded(x.cpu(), map_location=second_device), x)


def test_autocast(second_device):
    layer, x = nn.Linear(2, 2, device=second_device), torch.ones(2, device=second_device)
    with torch.autocast(second_device.type, torch.bfloat16):
        y = layer(x)
        assert (y.dtype, y.relu().dtype, y.softmax(0).dtype) == (torch.bfloat16,) * 2 + (torch.float32,)
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.float32
    y.sum().backward()
    assert layer.weight.grad.dtype == torch.float32


def test_checkpointing_repeats_dropout(second_device):
    x = torch.ones(50, device=second_device, requires_grad=True)
    y = checkpoint(lambda x: F.dropout(x), x, use_reentrant=False)
    y.sum().backward()
    assert_close(x.grad, y)


def test_loaders_may_pin_memory(second_device):
    loader = torch.utils.data.DataLoader(torch.arange(4), batch_size=4, pin_memory=True)
    batch = next(iter(loader)).to(second_device, non_blocking=True)
    returned = batch.to("cpu", non_blocking=True)
    assert batch.tolist() == returned.tolist() == [0, 1, 2, 3]


def test_an_error_in_a_backward_pass_reaches_the_caller(second_device):
    y = torch.ones(2, device=second_device, requires_grad=True) * 2
    y.register_hook(lambda gradient: {}["missing"])
    with pytest.raises(KeyError, match="missing"):
        y.sum().backward()


def test_sparse_gradients(second_device):
    def train(device):
        torch.manual_seed(0)
        table = nn.Embedding(4, 2, sparse=True).to(device)
        for _ in range(2):
            table(torch.tensor([1, 1, 3], device=device)).square().sum().backward()
        torch.optim.SparseAdam(table.parameters()).step()
        return table.weight, table.weight.grad.to_dense()

    assert_close(train(second_device), train("cpu"), check_device=False)


def test_there_is_one_sim():
    with pytest.raises(RuntimeError, match="no sim:1"):
        torch.ones(1, device="sim:1")
    assert torch.ones(1, device=Sim()).device == torch.device("sim:0")


def test_sim_is_added_only_by_its_import_which_may_follow_a_backward_pass():
    assert run_python(
        "import torch, typednn\n"
        "print(hasattr(torch, 'sim'))\n"
        "torch.ones(1, requires_grad=True).backward()\n"
        "from typednn.testing import Sim\n"
        "x = torch.ones(1, device=Sim(), requires_grad=True)\n"
        "(2 * x).backward()\n"
        "print(x.grad.item())"
    ) == ["False", "2.0"]


@pytest.mark.skipif(not SKETCH.exists(), reason="needs another implementation of sim")
def test_sim_registered_by_another_module():
    assert run_python(
        f"import runpy, torch, typednn; other = runpy.run_path({str(SKETCH)!r})\n"
        "print(repr(typednn.choose_device('sim')))\n"
        "from typednn.testing import Sim\n"
        "print(torch.ones(2, device=Sim()).sum().item())"
    ) == ["Sim()", "2.0"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [torch.nn.functional.mse_loss, torch.nn.functional.smooth_l1_loss])
def test_reduced_losses_do_not_warn(loss, device):
    assert loss(torch.ones(3, device=device), torch.ones(3, device=device)).item() == 0
