"""Impossible layers are refused where they are written."""

import re

import numpy as np
import pytest
import torch

import typednn as tn
from typednn import ShapeError

IMPOSSIBLE = [
    (lambda: tn.Linear(-1, 2), "Linear: in_features must be an integer of at least 0, got -1"),
    (lambda: tn.Linear(2, 8 / 2), "out_features must be an integer of at least 0, got 4.0"),
    (lambda: tn.Conv2D(4, 6, 3, groups=4), "Conv2D has groups=4, which does not divide out_channels=6"),
    (lambda: tn.Conv2D(3, 6, 3, groups=2), "groups=2, which does not divide in_channels=3"),
    (lambda: tn.Conv2D(3, 6, 3, groups=0), "groups must be an integer of at least 1, got 0"),
    (
        lambda: tn.Conv2D(3, 6, (3, 0)),
        "kernel_size must be an integer of at least 1 or a pair of them, got (3, 0)",
    ),
    (lambda: tn.Conv2D(3, 6, (3, 3, 3)), "got (3, 3, 3)"),
    (lambda: tn.Conv2D(3, 6, 3, stride=0), "stride must be"),
    (lambda: tn.Conv2D(3, 6, 3, padding=-1), "padding must be"),
    (lambda: tn.Conv2D(3, 6, 3, dilation=0), "dilation must be"),
    (lambda: tn.Conv2D(3, 6, 3, padding="full"), "got 'full'"),
    (lambda: tn.Conv2D(3, 6, 3, 2, "same"), 'padding="same" needs a stride of 1, got (2, 2)'),
    (
        lambda: tn.LayerNorm((4, -1)),
        "normalized_shape must be one or more integers of at least 0, got (4, -1)",
    ),
    (lambda: tn.LayerNorm(()), "got ()"),
    (lambda: tn.BatchNorm2D(-3), "BatchNorm2D: num_features must be"),
    (lambda: tn.MaxPool2D(0), "kernel_size must be"),
    (lambda: tn.MaxPool2D(2, stride=0), "stride must be"),
    (lambda: tn.MaxPool2D(3, padding=2), "padding=2, more than half of kernel_size=3"),
    (lambda: tn.Flatten(2, 1), "start_dim=2 comes after end_dim=1"),
    (lambda: tn.Conv1D(3, 6, (3, 3)), "Conv1D: kernel_size must be an integer of at least 1, got (3, 3)"),
    (lambda: tn.ConvTranspose2D(3, 6, 3, 2, output_padding=2), "output_padding=(2, 2) must be less than stride"),
    (lambda: tn.Embedding(5, 2, padding_idx=5), "padding_idx=5 is not among the num_embeddings=5 ids"),
    (lambda: tn.Bias1D(-1), "Bias1D: num_features must be"),
    (lambda: tn.RMSNorm(-1), "RMSNorm: normalized_shape must be"),
    (lambda: tn.GroupNorm(3, 4), "num_groups=3, which does not divide num_channels=4"),
    (lambda: tn.PReLU(-1), "num_parameters must be"),
    (lambda: tn.AvgPool2D(2, padding=2), "AvgPool2D has padding=2, more than half"),
    (lambda: tn.AdaptiveAvgPool2D((1, 2, 3)), "output_size must be one size or a pair"),
    (lambda: tn.Reshape(-1, -1), "does not say what -1 stands for"),
    (lambda: tn.Upsample(), "give either size or scale_factor"),
    (lambda: tn.Upsample(scale_factor=0), "scale_factor must be more than 0"),
    (lambda: tn.LSTM(3, 4, proj_size=4), "proj_size=4, which is not below hidden_size=4"),
    (lambda: tn.GRU(3, 4, 0), "GRU: num_layers must be"),
    (lambda: tn.Repeated(tn.ReLU, -1), "Repeated: n must be"),
    (lambda: tn.AddInto(), "needs at least one layer"),
    (lambda: tn.MultiHeadAttention(10, 3), "MultiHeadAttention has heads=3, which does not divide width=10"),
    (lambda: tn.MultiHeadAttention(8, 0), "heads must be an integer of at least 1, got 0"),
    (lambda: tn.TransformerEncoderBlock(8, 2, -1), "TransformerEncoderBlock: hidden must be"),
    (lambda: tn.TransformerDecoder(8, 3, 4, 1), "TransformerDecoder has heads=3, which does not divide width=8"),
    (lambda: tn.TransformerEncoder(8, 2, 4, -1), "layers must be"),
    (lambda: tn.Transformer(8, 2, 4, 1, -2), "Transformer: decoder_layers must be"),
]


@pytest.mark.parametrize(("make", "message"), IMPOSSIBLE, ids=[message for _, message in IMPOSSIBLE])
def test_impossible_arguments_are_named(make, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        make()


def test_sizes_may_come_from_numpy_or_a_config_file():
    assert tn.Linear(np.prod((2, 3)), 4).weight.shape == (4, 6)
    assert tn.Conv2D(1, 2, [3, np.int64(5)]).kernel_size == (3, 5)
    assert tn.LayerNorm(torch.Size([2, 3])).normalized_shape == (2, 3)


@pytest.mark.parametrize(
    ("layer", "shape", "wanted"),
    [
        (tn.BatchNorm, (3,), "(batch, 3, ...)"),
        (tn.BatchNorm1D, (2, 3, 4, 4), "(batch, 3, [length])"),
        (tn.BatchNorm2D, (2, 3, 4), "(batch, 3, height, width)"),
    ],
)
def test_batch_norms_refuse_other_ranks(layer, shape, wanted):
    with pytest.raises(ShapeError, match=re.escape(f"{wanted}, got {shape}")):
        layer(3)(torch.zeros(shape))
