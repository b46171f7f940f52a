"""One project through the whole command, with mypy's real answers."""

import contextlib
import io
import runpy
import shutil
import sys

import torch

from tests.plugin.runner import CACHE, CONFIG, findings, run_mypy
from typednn._cli import main

MODEL = """\
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width: int, wider: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, wider), nn.Linear(wider, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.up(x))


class Skip(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.fc = nn.Linear(inputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.fc(x)  # Right only because its callers give equal sizes.


class Noise(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + torch.randn(x.shape)


class Stack(nn.Module):
    def __init__(self, width):
        super().__init__()
        layers = [nn.Linear(width, width)]
        layers.append(nn.ReLU())
        self.body, self.head = nn.Sequential(*layers), nn.Linear(width, 2)
        self.last = nn.Tanh()
        if width > 8:
            self.last = nn.Sigmoid()

    def forward(self, x):
        return self.last(self.head(x) * self.body(x).mean())
"""
# mypy objects to an override only once it has an annotation.
OVERRIDING = """\
import torch
from torch import nn


class Pair(nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x + y


class Single(Pair):
    def forward(self, x):
        return x + 1


Single()(torch.ones(2, 3))
"""
SCRIPT = """\
import torch
from layers import Block, Noise, Skip

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
block, skip = Block(4, 8).to(device), Skip(4, 4).to(device)
result = Noise()(skip(block(torch.ones(2, 4, device=device))))
keys = [*block.state_dict(), *skip.state_dict()]
"""


def annotate():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert main(["annotate", "--write"]) == 0
    return said.getvalue()


def run(folder, patch):
    patch.syspath_prepend(folder)
    patch.setitem(sys.modules, "layers", None)
    patch.delitem(sys.modules, "layers")
    return runpy.run_path(str(folder / "use.py"))


def test_a_project_gains_no_error_but_for_its_own_bug(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPY_CACHE_DIR", str(CACHE))
    shutil.copy(CONFIG, tmp_path)
    files = {"layers.py": MODEL, "use.py": SCRIPT, "family.py": OVERRIDING, "mypy.py": "open('ran', 'w')"}
    for name, code in (files | {"setup.py": ""}).items():
        (tmp_path / name).write_text(code)
    before, said = run(tmp_path, monkeypatch), annotate()
    after, ported = run(tmp_path, monkeypatch), (tmp_path / "layers.py").read_text()

    assert torch.equal(before["result"], after["result"]) and before["keys"] == after["keys"]
    assert "def forward(self, x: Float[D, B, Width]) -> Float[D, B, Width]:" in ported
    assert "layers.py:19: left out: no sizes are written for the parameters, as mypy says at layers.py:20" in said
    assert "width: Dim[Width]) -> None:\n        super().__init__()\n        layers: list[Any] = [" in ported
    assert "self.last: Any = nn.Tanh()" in ported and "layers.py:34: left out: the type of `self.last`" in said
    assert "layers.py:25: a bug that stays visible" in said and not (tmp_path / "ran").exists()
    assert "def forward(self, x):" in (tmp_path / "family.py").read_text()
    assert "family.py:11: left out: nothing is written for the function" in said
    assert "Nothing to change" in annotate() and (tmp_path / "layers.py").read_text() == ported

    (tmp_path / "mypy.py").unlink()
    (tmp_path / "layers.py").write_text(ported.replace("Linear(wider, width)", "Linear(width, width)"))
    found = findings(run_mypy("layers.py", "use.py", cwd=tmp_path))
    assert [said[0].rpartition(" ")[2] for said in found["layers.py"].values()] == [
        "[shape-mismatch]",
        "[device-mismatch]",
    ]
    assert not found["use.py"]
