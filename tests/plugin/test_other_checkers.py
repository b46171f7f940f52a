"""pyright and Pyrefly accept correct typed code, and keep a module's class through a move."""

import json
import os
import re
import subprocess
import sys

import pytest

from benchmarks.mutants import EXAMPLES
from tests.plugin.runner import ROOT
from tests.project.test_docs import BLOCKS, shown_errors

PAGES = ("readme", "tutorial", "types", "moving", "custom_layers", "porting", "layers", "checked")
MOVES = """
from typing import Any, Self, reveal_type

from typednn import Cpu, Cuda, Linear, Module, choose_device
from typednn.dims import D, D2, L


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return super().to(*args, **kwargs)


class Plain(Module[D]): ...


def on_gpu(net: Module[Cuda[L[1]]], layer: Linear[Cuda]) -> None: ...


def moves(net: Plain[Cpu], generic: Plain[D], same: D, other: D2) -> Plain[D2]:
    reveal_type(net.to(Cuda()))
    reveal_type(net.cuda())
    reveal_type(net.to_device(choose_device()))
    reveal_type(net.to_device(other))
    reveal_type(generic.to(same))
    reveal_type(generic.to("cpu"))
    on_gpu(net.to(Cuda(1)), Linear(2, 2).cuda())
    on_gpu(Net(choose_device()).cuda(1), Linear(2, 2).to_device(Cuda()))
    return generic.to_device(other)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    programs = {name: code for name, code in BLOCKS.items() if name.startswith(PAGES) and not shown_errors(code)}
    programs |= {f"{name}.py": (ROOT / "examples" / f"{name}.py").read_text() for name in EXAMPLES}
    for name, code in (programs | {"moves.py": MOVES}).items():
        (folder / name).write_text(code)
    return folder


def run(project, checker, *arguments):
    pytest.importorskip(checker)
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    command = [sys.executable, "-m", checker, *arguments]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True).stdout


def test_pyright(project):
    said = json.loads(run(project, "pyright", "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    assert [item for item in said if item["severity"] == "error"] == []
    revealed = [item["message"] for item in said if item["severity"] == "information"]
    assert [re.search(r' is "(\w+)', message)[1] for message in revealed] == ["Plain"] * MOVES.count("reveal_type(")


def test_pyrefly(project):
    options = ("--preset", "default", "--python-interpreter-path", sys.executable, "--search-path", ROOT)
    said = run(project, "pyrefly", "check", "--output-format", "min-text", *options, *project.glob("*.py"))
    assert re.findall(r"^ERROR .*", said, re.M) == []
    assert re.findall(r"revealed type: (\w+)", said) == ["Plain"] * MOVES.count("reveal_type(")
