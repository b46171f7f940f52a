"""Outputs and gradients against the literal numbers in the tests of dfdx, a Rust library."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from typednn import BatchNorm1D, GeneralizedResidual, LayerNorm, Linear, ReLU, Residual, Sequential

VECTORS = Path(__file__).resolve().parents[3] / "shared" / "data" / "dfdx_vectors.json"

if not VECTORS.exists():
    pytest.skip("the dfdx vectors are not beside the checkout", allow_module_level=True)


def mlp():
    return Linear(2, 5), ReLU(), Linear(5, 2)


def linear(weights):
    return Linear(*reversed(weights["weight"].shape))


LAYERS = {
    "linear": lambda x, weights, config: linear(weights),
    "layer_norm": lambda x, weights, config: LayerNorm(x.shape[-1], elementwise_affine=bool(weights), **config),
    "batch_norm_train": lambda x, weights, config: BatchNorm1D(
        x.shape[1], affine=False, track_running_stats=False, **config
    ),
    "residual": lambda x, weights, config: Residual(mlp()),
    "generalized_residual": lambda x, weights, config: GeneralizedResidual(mlp(), ReLU()),
    "linear_then_generalized_residual": lambda x, weights, config: Sequential(
        linear(weights), GeneralizedResidual(ReLU(), ReLU())
    ),
}

LOSSES = {
    "mean(output)": torch.mean,
    "mean(output ** 2)": lambda output: output.square().mean(),
    "mean(exp(output))": lambda output: output.exp().mean(),
}

CASES = [case for case in json.loads(VECTORS.read_text())["cases"] if case["op"] in LAYERS]


def test_each_kind_of_layer_has_vectors():
    assert {case["op"] for case in CASES} == set(LAYERS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_matches_dfdx(case, device):
    x = torch.tensor(case["input"]["x"], dtype=torch.float32).to(device).requires_grad_()
    weights = {name: torch.tensor(values, dtype=torch.float32) for name, values in case["weights"].items()}
    layer = LAYERS[case["op"]](x, weights, case["config"]).to_device(device)
    weighted = layer[0] if isinstance(layer, Sequential) else layer
    weighted.load_state_dict(weights)

    output = layer(x)
    LOSSES[case["gradient_of"]](output).backward()

    leaves = {"x": x, **dict(weighted.named_parameters())}
    pairs = [(leaves[name].grad, values) for name, values in case["expected_gradients"].items()]
    for got, expected in [(output, case["expected_output"]), *pairs]:
        assert_close(got.cpu(), torch.tensor(expected, dtype=torch.float32), atol=1e-5, rtol=0)
