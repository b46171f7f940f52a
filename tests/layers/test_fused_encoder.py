"""An encoder block uses torch's fused kernel for inference, but only where that changes nothing."""

from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize

import typednn as tn

X = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def kernel():
    with mock.patch(
        "typednn._layers.fused_encoder.fused_encoder_layer", wraps=torch._transformer_encoder_layer_fwd
    ) as spy:
        yield spy


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_the_kernel_agrees_with_the_layers(kernel, activation, norm_first):
    block = tn.TransformerEncoderBlock(8, 2, 16, activation=activation, norm_first=norm_first).eval()
    for parameter in block.parameters():
        nn.init.normal_(parameter, std=0.5)
    x = X.transpose(0, 1).clone()
    expected = block(x)
    assert expected.requires_grad and kernel.call_count == 0
    with torch.no_grad():
        torch.testing.assert_close(block(x), expected)
    assert kernel.call_count == 1 and torch.equal(x, X.transpose(0, 1))


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.self_attn.out_proj.register_forward_hook(lambda *_: None),
        lambda block: block.dropout1.train(),
        lambda block: setattr(block, "linear1", tn.Sequential(block.linear1, tn.Tanh()).eval()),
        lambda block: setattr(block, "activation", torch.tanh),
        lambda block: setattr(block.linear2, "bias", None),
        lambda block: setattr(block.norm1, "forward", torch.neg),
        lambda block: setattr(block.norm2, "eps", 0.1),
        lambda block: parametrize.register_parametrization(block.linear1, "weight", nn.Tanh()),
    ],
)
def test_a_changed_block_runs_layer_by_layer(kernel, change):
    block = tn.TransformerEncoderBlock(8, 2, 16).eval()
    change(block)
    with torch.no_grad():
        block(X)
    assert kernel.call_count == 0


def test_masks_autocast_transforms_and_wrong_input_go_through_the_layers(kernel):
    block = tn.TransformerEncoderBlock(8, 2, 16).eval()
    with torch.no_grad():
        block(X, is_causal=True)
        block(X, src_key_padding_mask=torch.ones(2, 5, dtype=torch.bool))
        torch.export.export(block, (X,))
        with torch.autocast("cpu"):
            block(X)
        with pytest.raises(tn.ShapeError):
            block(X[..., :4])
        with pytest.raises(tn.DTypeError):
            block(X.double())
    assert kernel.call_count == 0
