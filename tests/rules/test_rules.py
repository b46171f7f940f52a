"""Every op's rule against real torch, on seeded random arguments. `TYPEDNN_ROUNDS` asks for more of them."""

import importlib
import os
from pathlib import Path

import pytest
import torch

from tests.rules.harness import Random, check_op, check_sample, to_value
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.table import all_ops, evaluate
from typednn._rules.values import ANY_RUN, CPU, FLOAT32, INT64, Mismatch, TensorValue

ROUNDS = int(os.environ.get("TYPEDNN_ROUNDS", "40"))
FAMILIES = {
    path.stem: importlib.import_module(f"tests.rules.samples.{path.stem}")
    for path in sorted((Path(__file__).parent / "samples").glob("*.py"))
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


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("Tensor.any", [torch.ones(2, 3)], {"dim": ()}),
        ("torch.all", [torch.ones(2, 3), []], {}),
        ("Tensor.squeeze", [torch.ones(2, 1)], {"dim": ()}),
        ("F.dropout", [torch.ones(2, dtype=torch.int64), 0.0], {}),
    ],
)
def test_settings_that_do_nothing(name, args, kwargs):
    assert check_sample(name, args, kwargs, Random(name), {}) == (True, True)


@pytest.mark.parametrize("name", ["torch.outer", "torch.kron"])
def test_products_that_promote_know_their_element_type(name):
    operands = [torch.ones(2, dtype=torch.int64), torch.ones(3)]
    assert evaluate(name, to_value(operands), {})[0].dtype == FLOAT32


def test_starred_arguments_keep_what_they_cannot_change():
    x = TensorValue(CPU, INT64, (2, 3))
    assert evaluate("Tensor.view", [x, ANY_RUN], {}) == (TensorValue(CPU, INT64), True)
    assert evaluate("torch.zeros", [2, 3], {ANY_KEYWORD: None}) == (TensorValue(shape=(2, 3)), True)
    assert evaluate("torch.randint", [9, (3,)], {ANY_KEYWORD: None}) == (TensorValue(shape=(3,)), True)
    assert evaluate("Tensor.nonzero", [x], {ANY_KEYWORD: None}) == (TensorValue(CPU, INT64), False)


@pytest.mark.parametrize("name", ["Tensor.unsqueeze", "Tensor.unbind", "F.glu"])
def test_a_huge_axis_is_not_spelt_out(name):
    with pytest.raises(Mismatch):
        evaluate(name, [TensorValue(), 10**10], {})
