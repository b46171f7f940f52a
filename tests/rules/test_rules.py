"""Every op's rule against real torch, on seeded random arguments. `TYPEDNN_ROUNDS` asks for more of them."""

import importlib
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.rules.harness import Random, check_op, check_sample, to_value
from typednn._rules import op
from typednn._rules.batches import collated
from typednn._rules.moves import change_of
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown
from typednn._rules.table import all_ops, evaluate
from typednn._rules.values import ANY_RUN, CPU, CUDA, FLOAT16, FLOAT32, INT64, Mismatch, TensorValue, has_rank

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
    if name.endswith("addmv") and torch.__version__ < "2.13":
        pytest.skip("older releases convert the first argument to the element type of the others")
    check_op(name, draw, stricter, ROUNDS)


def without(part):
    blind = {"device": lambda x: None, "dtype": lambda x: None, "shape": lambda x: (ANY_SIZE,) * len(x.shape)}[part]
    return lambda x: replace(x, **{part: blind(x)}) if isinstance(x, TensorValue) and has_rank(x.shape) else x


@pytest.mark.parametrize("part", ["device", "dtype", "shape"])
@pytest.mark.parametrize("name", ["torch.add", "Tensor.permute", "torch.topk", "F.conv2d", "torch.zeros", "linalg.svd"])
def test_a_rule_that_forgets_a_part_fails(name, part, monkeypatch):
    assemble, forget = op._assemble, without(part)
    monkeypatch.setattr(op, "_assemble", lambda *parts: forget(assemble(*parts)))
    with pytest.raises(AssertionError, match=f"lost the {part}"):
        check_op(*next(case.values for case in CASES if case.values[0] == name), ROUNDS)


def test_every_rule_has_samples():
    assert set(all_ops()) - {case.values[0] for case in CASES} == {"Tensor.cuda"}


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
    assert check_sample(name, args, kwargs, Random(name), {})


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("Tensor.sum", [torch.ones(2, 3)], {"axis": 1, "keepdims": True}),
        ("torch.mean", [torch.ones(2, 3), 0], {"keepdims": True}),
        ("torch.stack", [[torch.ones(2, 3)] * 4], {"axis": 1}),
        ("Tensor.unsqueeze", [torch.ones(2, 3)], {"axis": -1}),
    ],
)
def test_numpys_names_for_the_arguments(name, args, kwargs):
    real = getattr(torch.Tensor if name.startswith("Tensor") else torch, name.partition(".")[2])(*args, **kwargs)
    assert evaluate(name, to_value(args), kwargs)[0].shape == real.shape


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


@pytest.mark.parametrize(
    ("name", "arguments", "device", "dtype"),
    [
        ("Tensor.cuda", [], CUDA, INT64),
        ("Tensor.cuda", [1], replace(CUDA, index=1), INT64),
        ("Tensor.to", ["cuda", FLOAT32], CUDA, FLOAT32),
        ("Tensor.to", [Unknown("device")], None, INT64),
        ("Tensor.to", [Unknown("dtype")], CPU, None),
        ("Tensor.to", [UNKNOWN], None, None),
    ],
)
def test_moves_that_cannot_be_sampled(name, arguments, device, dtype):
    assert evaluate(name, [TensorValue(CPU, INT64, (2,)), *arguments], {}) == (TensorValue(device, dtype, (2,)), True)


def test_a_module_converts_only_floating_point_weights():
    norm = torch.nn.BatchNorm1d(3)
    before, change = to_value(list(norm.buffers())), change_of("to", ["meta", FLOAT16], {})
    assert tuple(map(change.of_weight, before)) == to_value(list(norm.to("meta", torch.float16).buffers()))


def test_collation_agrees_with_torch():
    for item in (torch.ones(2, 3), 1, 0.5, True, torch.tensor(2)):
        assert collated(to_value(item), 4) == to_value(torch.utils.data.default_collate([item] * 4))


def test_the_rules_import_neither_torch_nor_mypy():
    code = "import sys, typednn._rules.table as t; t.all_ops(); assert not {'torch', 'mypy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
