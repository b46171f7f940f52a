"""Every op's rule against real torch, on seeded random arguments. `TYPEDNN_ROUNDS` asks for more of them."""

import importlib
import os
from pathlib import Path

import pytest
from rule_harness import check_op

from typednn.mypy._rules.table import all_ops

ROUNDS = int(os.environ.get("TYPEDNN_ROUNDS", "40"))
FAMILIES = {
    path.stem: importlib.import_module(f"rule_samples.{path.stem}")
    for path in sorted((Path(__file__).parent / "rule_samples").glob("*.py"))
}
CASES = [
    pytest.param(name, draw, getattr(module, "STRICTER", {}), id=f"{family}-{name}")
    for family, module in FAMILIES.items()
    for names, draw in module.SAMPLES
    for name in names
]


@pytest.mark.parametrize(("name", "draw", "stricter"), CASES)
def test_rule_agrees_with_torch(name, draw, stricter):
    check_op(name, draw, stricter, ROUNDS)


def test_every_rule_has_samples():
    assert set(all_ops()) == {case.values[0] for case in CASES}
