"""On programs with branches, loops, containers and closures, each static type is true and nothing is reported."""

import ast
import os
import re

import pytest
import torch

from tests.plugin.random_programs import observe, program
from tests.plugin.runner import findings, run_mypy

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(int(os.environ.get("TYPEDNN_PROGRAMS", "30")))
ELEMENT_TYPES = {torch.float32: ("F32", "Floating", "Any"), torch.float64: ("F64", "Floating", "Any")}


def admits(revealed, device, dtype, shape):
    if isinstance(revealed, ast.BinOp):
        return any(admits(side, device, dtype, shape) for side in (revealed.left, revealed.right))
    if not isinstance(revealed, ast.Subscript):
        return ast.unparse(revealed) in ("Any", "Tensor")
    on, of, sizes = revealed.slice.elts
    return ast.unparse(on).lower() in (device, "any") and ast.unparse(of) in ELEMENT_TYPES[dtype] and fits(sizes, shape)


def fits(sizes, shape):
    if ast.unparse(sizes).endswith(", ...]") and not ast.unparse(sizes).endswith(", ...]]"):
        return True
    patterns = [
        rf"{size.value},"
        if isinstance(size, ast.Constant)
        else r"(\d+,)*"
        if isinstance(size, ast.Starred)
        else r"\d+,"
        for size in getattr(sizes.slice, "elts", [sizes.slice])
    ]
    return re.fullmatch("".join(patterns), "".join(f"{size}," for size in shape)) is not None


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    sources = {seed: program(seed) for seed in SEEDS}
    for seed, source in sources.items():
        (folder / f"program{seed}.py").write_text(f"{source}# {folder}\n")
    found = findings(run_mypy(folder))
    return {seed: (source, found[f"program{seed}.py"]) for seed, source in sources.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_types_are_true_and_nothing_is_reported(seed, checked):
    source, found = checked[seed]
    wrong = [f"{line}: {text}" for line, texts in found.items() for text in texts if text.startswith("E: ")]
    for line, values in observe(source).items():
        # mypy reveals a line in a loop once for each time that it goes through it.
        types = [ast.parse(text[3:], mode="eval").body for text in found[line] if text.startswith("T: ")]
        wrong += [f"{line}: {found[line]} is {v}" for v in values if not any(admits(t, *v) for t in types)]
    assert not wrong, "\n".join([*wrong, *(f"{n:3} {text}" for n, text in enumerate(source.splitlines(), 1))])


def test_most_shapes_are_known(checked):
    types = [text for _, found in checked.values() for texts in found.values() for text in texts]
    known = [text for text in types if text.startswith("T: Tensor[") and "..." not in text]
    assert len(known) > len(types) / 2
