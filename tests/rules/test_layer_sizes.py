"""The plugin's size rules agree with torch on random settings, refusals included."""

import random

import pytest
import torch

import typednn as tn
from typednn._rules.layers import TYPED
from typednn._rules.sizes import ANY_SIZE, evaluate, symbol, symbols_in
from typednn._rules.values import Mismatch, TensorValue

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def settings_for(name, rng):
    def sides(low, high):
        axes = 1 if name == "Conv1D" else 2
        return rng.choice([rng.randint(low, high), tuple(rng.randint(low, high) for _ in range(axes))])

    window = {"kernel_size": sides(1, 5), "stride": sides(1, 3), "padding": sides(0, 2)}
    channels = {"in_channels": 2, "out_channels": 3, "dilation": sides(1, 2)}
    pool = {**window, "stride": rng.choice([None, window["stride"]]), "ceil_mode": rng.random() < 0.5}
    named = rng.choice([{}, {}, {"padding": "valid"}, {"padding": "same", "stride": 1}])
    return {
        "Conv1D": window | channels | named,
        "Conv2D": window | channels | named,
        "ConvTranspose2D": window | channels | {"output_padding": sides(0, 1)},
        "MaxPool2D": pool | {"dilation": sides(1, 2)},
        "MinPool2D": pool | {"dilation": sides(1, 2)},
        "AvgPool2D": pool,
        "AdaptiveAvgPool2D": {"output_size": sides(2, 4)},
        "Upsample": rng.choice([{"size": sides(1, 9)}, {"scale_factor": sides(1, 3)}]),
        "Reshape": {"shape": (rng.choice([-1, 2]), rng.randint(1, 6))},
    }[name]


def predicted(name, settings, shape):
    try:
        return TYPED[name].build((), settings).call([TensorValue(shape=shape)], {}).shape
    except Mismatch:
        return None


def real(layer, shape):
    try:
        result = layer(torch.zeros(shape))
    except (RuntimeError, ValueError, IndexError):
        return None
    # Some of torch's kernels answer an input that is too small with an empty tensor.
    return tuple(result.shape) if result.numel() else None


@pytest.mark.parametrize(
    "name",
    [
        "Conv1D",
        "Conv2D",
        "ConvTranspose2D",
        "MaxPool2D",
        "MinPool2D",
        "AvgPool2D",
        "AdaptiveAvgPool2D",
        "Upsample",
        "Reshape",
    ],
)
def test_the_rule_agrees_with_torch(name):
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        settings = settings_for(name, rng)
        try:
            layer = getattr(tn, name)(**settings)
        except tn.ShapeError:
            continue
        sides = [rng.randint(1, 9) for _ in range(1 if name == "Conv1D" else 2)]
        shape = (*rng.choice([(), (1,), (3,), (3,), (1, 1)]), rng.choice([2, 2, 2, 1]), *sides)
        expected = real(layer, shape)
        assert predicted(name, settings, shape) == expected, (settings, shape)
        outcomes.add(expected is None)
        if expected is not None and (name != "Reshape" or -1 in settings["shape"]):
            side = symbol("W")
            formulas = predicted(name, settings, (*shape[:-1], side))
            values = dict.fromkeys(symbols_in(side), shape[-1])
            for formula, size in zip(formulas, expected, strict=True):
                assert evaluate(formula, values) in (size, ANY_SIZE), (settings, shape)
    assert outcomes == {True, False}
