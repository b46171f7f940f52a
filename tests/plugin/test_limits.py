"""Past its limits the plugin gives up with a note, rather than hanging or overflowing the stack."""

import pytest

from tests.plugin.runner import findings, run_mypy

HEADER = """
from typing import TypeVar, assert_type, reveal_type
import torch
from typednn import Dim, Linear, Repeated, Residual, Sequential
W = TypeVar("W")
V = TypeVar("V")
def check(w: Dim[W], v: Dim[V], n: int) -> None:
    m0, a0 = Linear(4, 4), w
"""


def chain(step, count):
    return "".join(f"    {step.format(new=index + 1, old=index)}\n" for index in range(count))


def result_of(last):
    return f"    reveal_type(m{last}(torch.zeros(3, 4)))\n"


WITHIN = {
    "long": "    m1 = Sequential(" + "Linear(4, 4), " * 1000 + ")\n" + result_of(1),
    "deep": chain("m{new} = Residual(m{old})", 50) + result_of(50),
}
BEYOND = {
    "too_deep": (chain("m{new} = Residual(m{old})", 102), "nested more than 100 deep"),
    "doubling": (chain("m{new} = Sequential(m{old}, m{old})", 14), "more than 10,000 layers"),
    "repeats": (chain("m{new} = Repeated(lambda: m{old}, n)", 14), "goes through more than 10,000 layers"),
    "formula": (
        chain("a{new} = a{old} * a{old} + v", 30) + "    assert_type(a30, int)\n",
        "more than 64 symbols",
    ),
}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, body in (WITHIN | {name: body for name, (body, _) in BEYOND.items()}).items():
        (folder / f"{name}.py").write_text(HEADER + body)
    return run_mypy(*folder.iterdir())


@pytest.mark.parametrize("name", WITHIN)
def test_large_models_stay_known(name, output):
    assert list(findings(output)[f"{name}.py"].values()) == [["T: Tensor[Cpu, F32, tuple[3, 4]]"]]


@pytest.mark.parametrize("name", BEYOND)
def test_a_limit_gives_a_note_and_no_error(name, output):
    lines = [line for line in output.splitlines() if f"{name}.py:" in line]
    assert lines
    assert all(": note: typednn treats this as unknown: " in line for line in lines)
    assert any(BEYOND[name][1] in line for line in lines)
