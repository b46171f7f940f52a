"""The job in the docs runs in NVFlare's simulator: a server and two client processes on loopback."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from typednn import Cpu, load

pytest.importorskip("nvflare")

ROOT = Path(__file__).parents[2]


def test_two_clients_train_a_typed_model(tmp_path):
    page = (ROOT / "docs" / "federated.md").read_text()
    for name, code in re.findall(r"^```python file=(\S+)\n(.*?)^```", page, re.M | re.S):
        (tmp_path / name).write_text(code)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    job = subprocess.run(
        [sys.executable, "job.py"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
    )
    result = tmp_path / re.search(r"`(runs/\S+\.pt)`", page)[1]
    assert result.exists(), (job.stdout + job.stderr)[-5000:]

    model, x = runpy.run_path(str(tmp_path / "model.py"))["Mlp"](Cpu()), torch.randn(256, 4)
    load(model, result)
    assert model.norm.num_batches_tracked == 20
    assert (model(x) - x.sum(1, keepdim=True)).square().mean() < 1  # An untrained model scores about 4.
