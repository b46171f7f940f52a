"""Each mistake is found at the line where running fails, and each fix runs and has no finding."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.real_bugs import reported_programs
from benchmarks.stock_programs import findings_in

OPENING = """
import collections, contextlib, copy, dataclasses, functools, io, os, random, tempfile, types
import einops, numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
"""
PROGRAMS = {
    title: (OPENING + wrong, OPENING + fixed)
    for title, wrong, fixed in reported_programs(Path(__file__).with_name("mistakes.txt"))
}
RUNNER = """
import json, os, sys, traceback, typednn.testing
os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
typednn.testing.simulate_cuda()
def failing_line(source):
    try:
        exec(compile(source, "program", "exec"), {"__name__": "__main__"})
    except Exception as error:
        return [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == "program"][-1]
print(json.dumps({title: list(map(failing_line, pair)) for title, pair in json.load(sys.stdin).items()}))
"""


def lines_that_fail(programs):
    """From a process of its own, since the simulation lasts."""
    command = [sys.executable, "-c", RUNNER]
    done = subprocess.run(command, input=json.dumps(programs), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def failing_lines():
    return lines_that_fail(PROGRAMS)


@pytest.mark.parametrize("title", PROGRAMS)
def test_the_check_says_what_running_says(title, failing_lines):
    wrong, fixed = map(findings_in, PROGRAMS[title])
    assert [finding.code for finding in wrong] == [f"{title.split()[0]}-mismatch"]
    assert failing_lines[title] == [wrong[0].span.line, None]
    assert fixed == []
