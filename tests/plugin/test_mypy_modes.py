"""A project gets the same answers from a cold cache, a warm cache, parallel workers and the daemon."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from benchmarks.commands import LESS_OF_TORCH
from tests.plugin.runner import CONFIG, findings, run_mypy

MODEL = """
from typing import Generic, Literal as L, TypeVar
import torch
from typednn import Device, Dim, Float, Linear, Module, Pinned, Sequential

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")

class Net(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)
        self.body = Sequential(Linear(width, 2 * width, device=device), Linear(width * 2, 3, device=device))
        self.table = Pinned(Linear(1, 1))
        self.register_buffer("mask", torch.ones(width, device=device))

    def forward(self, x: Float[D, B, W]) -> Float[D, B, L[3]]:
        return self.body(x)
"""
TRAIN = """
import torch
from model import Net
from typednn import Linear, Sequential

def direct() -> None:
    net = Net(4, "cpu")
    net.to("cuda:1")
    reveal_type((net.body, net.table, net.mask))
    net(torch.zeros(5, 4))
    reveal_type(net(torch.zeros(5, 4, device=net.device)))

def nested() -> None:
    Sequential(Net(4, "cpu"), Linear(3, 1))
"""
HELPER = "import torch\ndef prepare(model: torch.nn.Module) -> None:\n    model.{}()\n"
HELPED = """import helper, typednn
def main() -> None:
    net = typednn.Linear(2, 2)
    helper.prepare(net)
    reveal_type(net.device)
"""
EDITED_MODEL = MODEL.replace("L[3]]", "L[7]]").replace("2, 3,", "2, 7,")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "mypy.ini").write_text(CONFIG.read_text() + LESS_OF_TORCH)
    return tmp_path


def rewrite(path, text):
    # mypy compares times to the second, and two edits can fall within one.
    later = path.stat().st_mtime + 5
    path.write_text(text)
    os.utime(path, (later, later))


def check_first(output):
    assert findings(output) == {
        "train.py": {
            9: [
                "T: tuple[Sequential[Cuda[1], tuple[Linear[Cuda[1], 4, 8, F32], Linear[Cuda[1], 8, 3, F32]]], "
                "Linear[Cpu, 1, 1, F32], Tensor[Cuda[1], F32, tuple[4]]]"
            ],
            10: [
                'E: "Net" is on cuda:1 but "torch.zeros(...)" is on cpu; '
                "pass device=net.device to torch.zeros [device-mismatch]"
            ],
            11: ["T: Tensor[Cuda[1], Floating, tuple[5, 3]]"],
        }
    }


def check_edited(output):
    found = findings(output)
    assert set(found) == {"train.py"}
    assert found["train.py"][11] == ["T: Tensor[Cuda[1], Floating, tuple[5, 7]]"]
    assert "wants shape (..., 3) but the output of layer 0 has shape (?, 7)" in found["train.py"][14][0]


@pytest.mark.parametrize("flags", [[], ["--num-workers", "2"]], ids=["serial", "parallel"])
def test_cold_and_warm_cache(project, flags):
    def check():
        return run_mypy(*flags, "train.py", cwd=project, cache=project / "cache", config="mypy.ini")

    check_first(check())
    rewrite(project / "train.py", TRAIN + "# edited\n")
    check_first(check())
    rewrite(project / "model.py", EDITED_MODEL)
    check_edited(check())


@contextmanager
def daemon(project):
    def dmypy(*arguments):
        command = [sys.executable, "-m", "mypy.dmypy", *arguments]
        return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout

    dmypy("start", "--timeout", "300", "--", "--config-file", CONFIG)
    try:
        yield dmypy
    finally:
        dmypy("kill")


def test_daemon(project):
    with daemon(project) as dmypy:
        check_first(dmypy("check", "train.py"))
        rewrite(project / "train.py", TRAIN + "# edited\n")
        check_first(dmypy("check", "train.py"))
        rewrite(project / "model.py", EDITED_MODEL)
        check_edited(dmypy("check", "train.py"))
        rewrite(project / "model.py", MODEL)
        check_first(dmypy("check", "train.py"))
        # Only the body of the helper changes.
        (project / "user.py").write_text(HELPED)
        (project / "helper.py").write_text(HELPER.format("eval"))
        assert findings(dmypy("check", "user.py")) == {"user.py": {5: ["T: Cpu"]}}
        rewrite(project / "helper.py", HELPER.format("cuda"))
        assert findings(dmypy("check", "user.py")) == {"user.py": {5: ["T: Any"]}}


def test_the_daemon_types_a_file_that_it_read_before_typednn(project):
    (project / "helper.py").write_text("import torch\ndef make() -> torch.Tensor: return torch.zeros(2)\n")
    (project / "user.py").write_text(
        "import torch\nfrom helper import make\ndef use() -> torch.Tensor:\n    return make() + torch.zeros(3)\n"
    )
    (project / "late.py").write_text("import user, typednn\n")
    typed = "from typing import Literal\nimport torch, typednn as tn\n"
    typed += "def make() -> tn.Float[tn.Cpu, Literal[2]]: return torch.zeros(2)\n"
    with daemon(project) as dmypy:
        assert findings(dmypy("check", "late.py")) == {}
        rewrite(project / "helper.py", typed)
        found = findings(dmypy("check", "late.py"))
    (error,) = found.pop("user.py")[4]
    assert "2 and 3 must be equal" in error and not found


def test_rebinding_needs_no_flag(project):
    """Without `allow_redefinition` a rebound variable keeps less, but correct code still passes."""
    config = project / "plain.ini"
    config.write_text("[mypy]\nplugins = typednn.mypy\n" + LESS_OF_TORCH)
    (project / "rebind.py").write_text(
        "import torch, typednn\nx = torch.zeros(5, 2)\nx = typednn.Linear(2, 3)(x)\nreveal_type(x)\n"
    )
    found = findings(run_mypy("rebind.py", cwd=project, config=config, cache=project / "cache"))
    assert found == {"rebind.py": {4: ["T: Tensor[Cpu, F32, tuple[5, Any]]"]}}
