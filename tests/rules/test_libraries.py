"""Each expression is evaluated twice, by the real libraries and by the rules, and the results must agree."""

import ast
import importlib
import re

import einops
import einops.layers.torch
import numpy
import pytest
import torch

from tests.rules.harness import to_value
from typednn._rules import libraries, table
from typednn._rules.libraries import ArrayValue, LibraryValue
from typednn._rules.shapes import meet
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown, symbol
from typednn._rules.values import ANY_RUN, CUDA, DTYPES, FLOAT32, Listed, Many, Mismatch, TensorValue
from typednn.testing import Sim

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"}
NAMES = {
    "x": torch.rand(2, 3, 8),
    "row": torch.rand(3) + 0.1,
    "rows": torch.rand(2, 3) + 0.1,
    "far": (torch.rand(2, 3) + 0.1).to(Sim()),
    "a": numpy.ones((4, 6, 3)),
    "pixels": numpy.ones((4, 6, 3), numpy.uint8),
    "singles": numpy.ones((6, 3), numpy.float32),
    "labels": numpy.array([0, 1, 1, 2]),
}
MODULES = {"np": "numpy", "einops": "einops", "torch": "torch", "D": "torch.distributions"}


def as_value(real):
    if isinstance(real, numpy.ndarray | numpy.generic):
        return ArrayValue(DTYPES[real.dtype.name], real.shape)
    return to_value(real)


def by_rules(node):
    if hasattr(node, "seen_as"):
        return node.seen_as
    match node:
        case ast.Name(name):
            return as_value(NAMES[name])
        case ast.Tuple(items) | ast.List(items):
            return (Listed if isinstance(node, ast.List) else tuple)(map(by_rules, items))
        case ast.Slice():
            return slice(*(part and by_rules(part) for part in (node.lower, node.upper, node.step)))
        case ast.Subscript(owner, index):
            return by_rules(owner).call("__getitem__", [by_rules(index)], {})
        case ast.Compare(left, _, [right]):
            return by_rules(left).call("__gt__", [by_rules(right)], {})
        case ast.BinOp(left, op, right):
            left, right, name = by_rules(left), by_rules(right), OPERATORS[type(op)]
            if isinstance(left, LibraryValue):
                return left.call(f"__{name}__", [right], {})
            return right.call(f"__r{name}__", [left], {})
        case ast.Attribute(owner, name):
            full = full_name(node)
            if full and full.startswith("torch."):
                return DTYPES[name]
            return libraries.constant(full) if full else by_rules(owner).attribute(name)
        case ast.Call(callee):
            given, named = list(map(by_rules, node.args)), {k.arg: by_rules(k.value) for k in node.keywords}
            if (full := full_name(callee)) and libraries.knows(full):
                return libraries.call(full, given, named)
            if full:
                return table.evaluate(full, [libraries.for_torch(full, value) for value in given], named)[0]
            owner, name = (callee.value, callee.attr) if isinstance(callee, ast.Attribute) else (callee, "__call__")
            return UNKNOWN if (value := by_rules(owner)) == UNKNOWN else value.call(name, given, named)
    return ast.literal_eval(node)


def full_name(node):
    first, dot, rest = ast.unparse(node).partition(".")
    return MODULES[first] + dot + rest if first in MODULES and "(" not in rest else None


def really(expression):
    used = [name for name in MODULES if re.search(rf"\b{name}\.", expression)]
    return eval(expression, NAMES | {name: pytest.importorskip(MODULES[name]) for name in used})


def ruled(expression):
    return by_rules(ast.parse(expression, mode="eval").body)


EXACT = """
np.zeros((2, 3))
np.ones(4, dtype=np.float32)
np.empty([2], "int64")
np.full((2, 2), 1)
np.eye(3)
np.arange(5)
np.arange(1, 9, 2)
np.linspace(0, 1, 7)
np.array([[1, 2.0], [3, 4]])
np.array([a, a])
np.asarray(x)
np.array([True, False])
np.zeros_like(pixels)
np.random.randn(2, 3)
np.random.normal(0, 1, (5, 2))
np.random.uniform(size=3)
np.random.randint(0, 9, size=(4,))
np.float32(a)
pixels / 255
pixels * 0.5
pixels + 1
singles * 2.0
singles + a
1 - labels
labels / labels
labels ** 2
a > 0
np.sqrt(labels)
np.exp(singles)
np.maximum(singles, 0)
np.clip(pixels, 0, 9)
a.astype(np.float32)
a.astype("uint8")
a.transpose(2, 0, 1)
np.transpose(a, (1, 0, 2))
a.T
a.reshape(-1, 3)
np.reshape(a, (4, 18))
a.flatten()
a[0]
a[:, 1:, ::2]
a[np.newaxis]
a[labels]
a[0, 0, 0]
a[None].squeeze(0)
np.expand_dims(a, -1)
np.moveaxis(a, -1, 0)
a[::-1]
a[..., ::-1]
a.round()
np.stack([a, a], axis=1)
np.concatenate((a, pixels))
np.vstack([singles, singles])
a.sum(0)
labels.sum()
pixels.mean(axis=(0, 1), keepdims=True)
singles.max(1)
a.argmax(-1)
np.where(a > 0, a, 0)
np.where(singles > 0, singles, 0.5)
np.where(a > 0, 1, 0)
np.tile(labels, 2)
np.tile(singles, (2, 1, 3))
np.repeat(pixels, 2)
singles.repeat(2, axis=1)
np.cumsum(labels)
a.cumsum(1)
np.argsort(singles)
np.sort(a, axis=None)
np.floor(singles)
np.round(a, 2)
np.matmul(a, singles.T)
torch.from_numpy(a)
torch.tensor(singles)
torch.as_tensor(labels)
torch.tensor([a, a])
torch.tensor([np.float64(1), np.float64(2)])
torch.zeros(np.prod((2, 3)))
einops.rearrange(x, "b t (h d) -> b h t d", h=2)
einops.rearrange(x, "b ... -> b (...)")
einops.rearrange(x, "... c -> c ... 1")
einops.rearrange(x, "b t c -> b () (t c)")
einops.rearrange([x, x], "n b t c -> (n b) t c")
einops.rearrange(a, "h w c -> c h w")
einops.rearrange(far, "a b -> b a")
einops.repeat(x, "b t c -> b (t 2) k c", k=5)
einops.reduce(x, "b t (c 2) -> b c", "mean")
einops.reduce(x, "b t c -> b 1 c", reduction="max")
einops.einsum(x, rows, "batch time width, batch time -> width batch")
einops.layers.torch.Rearrange("b t (h d) -> (b h) t d", d=2)(x)
einops.layers.torch.Reduce("b t c -> b c", "sum")(x)
D.Normal(0.0, 1.0).sample((4,))
D.Normal(far, 1.0).rsample()
D.Normal(rows, row).log_prob(row)
D.Normal(far, far).entropy()
D.Normal(rows, row).mean
D.Uniform(0.0, row).sample([5])
D.Beta(row, 2.0).sample()
D.Bernoulli(logits=rows).sample()
D.Categorical(logits=x).sample((5,))
D.Categorical(x).log_prob(D.Categorical(x).sample())
D.Categorical(logits=far).entropy()
D.OneHotCategorical(rows).sample()
D.Dirichlet(rows).log_prob(D.Dirichlet(row).sample((5, 1)))
D.MultivariateNormal(rows, torch.eye(3)).sample((4,))
D.Independent(D.Normal(x, 1.0), 2).log_prob(x)
D.kl_divergence(D.Normal(rows, 1.0), D.Normal(row, row))
"""

REFUSED = """
einops.rearrange(x, "b c h w -> b (c h w)")
einops.rearrange(x, "b t (h d) -> b h t d", h=3)
einops.rearrange(x, "b t c -> t b c", c=4)
einops.rearrange([rows, far], "n a b -> a b n")
einops.einsum(x, rows, "b t c, b c -> t")
einops.pack([rows, far], "a *")
D.Normal(rows, 1.0).log_prob(far)
D.Normal(far, row).rsample()
D.Normal(rows, 1.0).log_prob(x)
D.kl_divergence(D.Normal(rows, 1.0), D.Normal(far, 1.0))
"""


@pytest.mark.parametrize("expression", EXACT.strip().splitlines())
def test_the_rules_give_exactly_the_real_result(expression):
    assert as_value(really(expression)) == ruled(expression)


def vaguer_forms(value):
    yield UNKNOWN
    if isinstance(value, ArrayValue):
        yield from (ArrayValue(), ArrayValue(value.dtype), ArrayValue(None, value.shape))
    elif isinstance(value, TensorValue):
        yield from (TensorValue(), TensorValue(value.device, value.dtype))
    elif isinstance(value, tuple):
        yield Many(UNKNOWN)
    elif type(value) in (int, float, bool, str):
        yield Unknown(type(value).__name__)


def arguments_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Call(_, positional, keywords):
                yield from (*positional, *(keyword.value for keyword in keywords))
            case ast.Tuple(items) | ast.List(items):
                yield from items
            case ast.Subscript(_, index):
                yield index


@pytest.mark.parametrize("expression", EXACT.strip().splitlines())
def test_knowing_less_of_an_argument_never_makes_the_result_wrong(expression):
    tree, real = ast.parse(expression, mode="eval").body, ruled(expression)
    for argument in arguments_in(tree):
        for form in vaguer_forms(by_rules(argument)):
            argument.seen_as = form
            told = by_rules(tree)
            del argument.seen_as
            if isinstance(told, ArrayValue | TensorValue):
                about = f"{told}, with {form} for {ast.unparse(argument)}"
                assert getattr(told, "device", None) in (None, getattr(real, "device", None)), about
                assert told.dtype is None or told.dtype.accepts(real.dtype), about
                assert meet(told.shape, real.shape) is not None, about


@pytest.mark.parametrize("expression", REFUSED.strip().splitlines())
def test_the_rules_refuse_what_the_library_refuses(expression):
    with pytest.raises((RuntimeError, ValueError, einops.EinopsError)):
        really(expression)
    with pytest.raises(Mismatch, match="; "):
        ruled(expression)


def test_every_name_with_a_rule_exists():
    for file, library in {
        "numpy": numpy,
        "distributions": torch.distributions,
    }.items():
        for name in importlib.import_module(f"{libraries.__name__}.{file}").FUNCTIONS:
            assert callable(eval(f"library.{name}", {"library": library}))


def test_patterns_follow_symbols_and_keep_what_is_known_of_an_unknown_shape():
    batch = symbol("B")
    split = ("b t (h d) -> (b h) t d",), {"h": 4}
    for shape, expected in [((batch, 5, 64), (4 * batch, 5, 16)), ((ANY_RUN,), (ANY_SIZE,) * 3)]:
        result = libraries.call("einops.rearrange", [TensorValue(CUDA, FLOAT32, shape), *split[0]], split[1])
        assert result == TensorValue(CUDA, FLOAT32, expected)


@pytest.mark.parametrize("pattern", ["a b", "a (b -> a", "a -> b -> c", "9" * 5000 + " a -> a", UNKNOWN])
def test_a_pattern_that_cannot_be_read_keeps_the_device(pattern):
    assert libraries.call("einops.rearrange", [TensorValue(CUDA, FLOAT32, (2, 3)), pattern], {}) == TensorValue(
        CUDA, FLOAT32
    )


def test_a_scalar_distribution_on_the_cpu_scores_values_on_any_device():
    really("D.Normal(0.0, 1.0).log_prob(far)")
    assert ruled("D.Normal(0.0, 1.0).log_prob(far)").shape == (2, 3)
