"""Child processes and launchers. Starting torch is slow, so each launch carries many checks."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.simulation.test_cuda import PYTEST, ROOT, python
from typednn._cli import main

ON_RANKS = [Path(__file__).parent / "on_ranks" / name for name in ("collectives.py", "training.py")]


def test_two_ranks_under_torchrun():
    torchrun = ["-m", "typednn", "run", "torchrun", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    done = python(*torchrun, *PYTEST, "-x", *ON_RANKS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" passed") == 2


CHILDREN = """
import json, os, shlex, subprocess, sys, warnings
import joblib

ASK = "import torch; print(torch.cuda.device_count(), torch.cuda.is_available() and torch.ones(1).cuda().device)"

def ask(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options).strip()

def count():
    import torch
    return torch.cuda.device_count()

with warnings.catch_warnings(record=True) as caught:
    subprocess.run([sys.executable, "-S", "-c", ""])
print(json.dumps({
    "idle": ask("import sys, sitecustomize as s; print(s.OWNER, {'torch', 'typednn'} & {*sys.modules})"),
    "own environment": ask("import typednn.testing;" + ASK, env={"OMP_NUM_THREADS": "1", "PYTHONPATH": sys.argv[1]}),
    "hidden": ask(ASK, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, cwd=os.sep),
    "shell": subprocess.getoutput(f"PYTHONPATH=src {shlex.join([sys.executable, '-I', '-c', ASK])}"),
    "joblib": joblib.Parallel(2)([joblib.delayed(count)()]),
    "isolated": [str(warning.message) for warning in caught],
}))
"""


def test_children_inherit_the_gpus(tmp_path):
    pytest.importorskip("joblib")
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'")
    (tmp_path / "parent.py").write_text(CHILDREN)
    variables = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "CUDA_VISIBLE_DEVICES": "0,1"}
    done = python("-m", "typednn", "run", "parent.py", ROOT, cwd=tmp_path, **variables)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "idle": "user set()",
        "own environment": "2 cuda:0",
        "hidden": "0 False",
        "shell": "2 cuda:0",
        "joblib": [2],
        "isolated": ["a Python started with -S does not inherit the simulated GPU"],
    }


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")
def test_a_dry_run_refuses_a_launcher_that_it_cannot_guard(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "--dry", "sh", "launch.sh"])
    assert "only from Python, which sh is not" in capsys.readouterr().err
