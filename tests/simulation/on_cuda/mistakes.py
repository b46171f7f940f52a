"""What a mix-up says beyond CUDA's words. `test_cuda.py` runs this file under `--sim-cuda`."""

import re
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

REAL_BUGS = Path(__file__).parents[4] / "shared" / "data" / "real_bugs.txt"


def message_of(call, *args):
    with pytest.raises(RuntimeError) as caught:
        call(*args)
    assert type(caught.value) is RuntimeError
    return str(caught.value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2),
        lambda: torch.arange(4).view(2, 2).float().sum(0),
        lambda: torch.from_numpy(np.ones(2)),
        lambda: torch.FloatTensor([1, 2]),
        lambda: torch.ones(2).cuda().cpu(),
        lambda: nn.Linear(1, 2).bias,
    ],
)
def test_the_line_that_made_the_stray(make):
    stray = torch.cat([make().exp()])
    first, made, fix = message_of(torch.add, torch.ones(2).cuda(), stray).splitlines()
    assert first == "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
    assert made.startswith(f"The tensor on cpu was made at {__file__}:{make.__code__.co_firstlineno}: lambda: ")
    assert "device='cuda:0'" in fix


class Forgetful(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.scale, self.layers, self.weights = torch.ones(4), [nn.Linear(2, 2)], {"w": nn.Parameter(torch.ones(2))}
        self.step = forward

    def forward(self, x):
        return self.step(self, x)


@pytest.mark.parametrize(
    ("forward", "what", "fix"),
    [
        (lambda self, x: x * self.scale[:2].exp(), "Sequential.0.scale", "self.register_buffer('scale'"),
        (lambda self, x: self.layers[0](x), "Sequential.0.layers", "self.layers = nn.ModuleList("),
        (lambda self, x: x * self.weights["w"], "Sequential.0.weights", "self.weights = nn.ParameterDict("),
        (lambda self, x: nn.Linear(2, 2)(x), "that Linear is no member of Forgetful", "Forgetful.__init__"),
    ],
)
def test_the_attribute_that_was_left_behind(forward, what, fix):
    message = message_of(nn.Sequential(Forgetful(forward)).cuda(), torch.ones(1, 2).cuda())
    assert what in message and fix in message.splitlines()[-1]


def test_a_model_that_was_never_moved():
    message = message_of(nn.LSTM(2, 2), torch.ones(1, 2).cuda())
    assert "found input tensor at cuda:0 and parameter tensor at cpu" in message
    assert message.endswith("call .to('cuda:0') on the LSTM before this line")


def test_a_batch_that_was_never_moved():
    (batch,) = DataLoader(torch.ones(1, 2))
    assert re.search(r"DataLoader at .*: \(batch,\) = ", message_of(nn.Linear(2, 2).cuda(), batch))


def test_checks_that_torch_makes_itself_get_the_advice_too():
    window = torch.ones(4)
    message = message_of(lambda: torch.stft(torch.ones(8).cuda(), 4, window=window, return_complex=True))
    assert "self on cuda:0 and window on cpu" in message and "window = torch.ones(4)" in message


def test_torchs_words_name_no_sim():
    assert "'cpu' to a tensor with device type 'cuda'" in message_of(
        setattr, torch.ones(2).cuda(), "grad", torch.ones(2)
    )


def test_other_errors_get_none():
    assert "\n" not in message_of(torch.mm, torch.ones(2, 3).cuda(), torch.ones(2, 3).cuda())


# Part of the line at which each program fails, and of the explanation.
FAILURES = {
    "validation_batch_not_moved": ("miss = self.cost", "frames, wanted = next("),
    "norm_built_in_forward": ("y = nn.BatchNorm2d", "Stage.__init__"),
    "resumed_optimizer_state": ("stepper.step()", "state of the SGD optimizer"),
    "demo_leaves_model_behind": ("return self.heat(photo)", "on the Joints"),
    "host_table_indexed_by_gpu_steps": ("self.spread[when]", "Denoiser.spread"),
    "branches_move_only_one": ("cost(net(pictures), labels)", "for pictures, labels in batches"),
    "average_kept_on_host": ("slow.lerp_", "Shadow.twin.weight"),
    "caller_omits_device_argument": ("cost(net(rows), labels)", "net = nn.Linear(4, 3)"),
    "optional_argument_filled_on_host": ("return torch.stack", "down = torch.tensor"),
    "centre_uses_unset_device_argument": ("offsets = ", "centre = torch.tensor"),
    "flat_window_branch": ("return F.conv2d", "window = torch.ones"),
    "blur_taps_from_factory": ("maps = F.conv2d", "return torch.ones(2 * reach"),
    "used_after_offload_block": ("codes = codes - centre", "photos"),
}


@pytest.mark.skipif(not REAL_BUGS.exists(), reason="needs the programs from bug reports")
@pytest.mark.parametrize("name", FAILURES)
def test_reported_bugs_fail_at_their_line_and_their_fixes_run(name, tmp_path):
    programs = dict(re.findall(r"### device (\w+)\n(.*?)(?=^###|\Z)", REAL_BUGS.read_text(), re.DOTALL | re.MULTILINE))
    assert programs.keys() == FAILURES.keys()

    def run(without, path):
        lines = [line for line in programs[name].splitlines() if not line.startswith(without)]
        path.write_text("\n".join(re.sub(r"^[+-]", "", line) for line in lines))
        exec(compile(path.read_text(), path, "exec"), {})

    run("-", tmp_path / "fixed.py")
    with pytest.raises(RuntimeError, match=r"device|should be the same") as caught:
        run("+", tmp_path / "bug.py")
    line, explanation = FAILURES[name]
    assert line in [frame.line for frame in traceback.extract_tb(caught.tb) if frame.filename.endswith("bug.py")][-1]
    assert explanation in str(caught.value)
