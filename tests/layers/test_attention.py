"""Masks, causal mode and options of the attention family, against torch."""

import itertools
import re

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import typednn as tn
from tests.layers.cases import OutputOnlyAttention, twin_decoder, twin_encoder

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")

BATCH, HEADS, TARGETS, SOURCES, WIDTH = 3, 2, 4, 5, 8
MASKINGS = list(
    itertools.product([None, "bool", "float", "bool-3d", "float-3d"], [None, "bool", "float"], [False, True])
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=[(BATCH,), ()], ids=["batched", "unbatched"])
def batch(request):
    return request.param


def random_mask(kind, *shape):
    if kind is None:
        return None
    if kind.startswith("float"):
        return torch.randn(shape)
    mask = torch.rand(shape) < 0.4
    mask[..., 0] = False  # torch gives NaN for a query with nothing to attend to.
    return mask


def additive(mask):
    if mask is None or mask.is_floating_point():
        return mask
    return torch.where(mask, -torch.inf, 0.0)


def masks(masking, names, batch, targets, sources):
    """Keyword arguments for our layer, and for torch's, which needs causality spelt out in a mask."""
    (kind, padding_kind, causal), (mask_name, padding_name, causal_name) = masking, names
    per_head = (HEADS * (BATCH if batch else 1),) if kind and kind.endswith("3d") else ()
    mask = random_mask(kind, *per_head, targets, sources)
    padding = random_mask(padding_kind, *batch, sources)
    spelt_out = additive(mask)
    if causal:
        future = additive(torch.arange(sources) > torch.arange(targets)[:, None])
        spelt_out = future if mask is None else spelt_out + future
    ours = {mask_name: mask, padding_name: padding, causal_name: causal}
    return ours, {mask_name: spelt_out, padding_name: additive(padding)}


def assert_agrees_under_every_masking(layer, twin, batch, lengths, attentions, device="cpu"):
    for parameter in twin.parameters():
        nn.init.normal_(parameter, std=0.4)
    layer.load_state_dict(twin.state_dict())
    layer.to(device)
    inputs = [torch.randn(*batch, length, WIDTH) for length in lengths]
    for index in range(len(MASKINGS)):
        ours, theirs = {}, {}
        for offset, (names, targets, sources) in enumerate(attentions):
            # Each attention is masked in another way, so that swapped arguments show.
            masking = MASKINGS[(index + 7 * offset) % len(MASKINGS)]
            our_masks, their_masks = masks(masking, names, batch, targets, sources)
            ours |= {name: mask.to(device) if torch.is_tensor(mask) else mask for name, mask in our_masks.items()}
            theirs |= their_masks
        got, expected = layer(*(x.to(device) for x in inputs), **ours), twin(*inputs, **theirs)
        assert_close(got.cpu(), expected, atol=1e-4, rtol=1e-4)
        gradients = torch.autograd.grad(got.sin().sum(), list(layer.parameters()))
        wanted = torch.autograd.grad(expected.sin().sum(), list(twin.parameters()))
        assert_close(
            torch.cat([gradient.cpu().flatten() for gradient in gradients]),
            torch.cat([gradient.flatten() for gradient in wanted]),
            atol=1e-3,
            rtol=1e-3,
        )


def names(prefix):
    return f"{prefix}_mask", f"{prefix}_key_padding_mask", f"{prefix}_is_causal"


DECODING = [(names("tgt"), TARGETS, TARGETS), (names("memory"), TARGETS, SOURCES)]

FAMILY = {
    "encoder block": (
        lambda **options: tn.TransformerEncoderBlock(8, 2, 12, **options),
        lambda **options: nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options),
        [SOURCES],
        [(("src_mask", "src_key_padding_mask", "is_causal"), SOURCES, SOURCES)],
    ),
    "decoder block": (
        lambda **options: tn.TransformerDecoderBlock(8, 2, 12, **options),
        lambda **options: nn.TransformerDecoderLayer(8, 2, 12, batch_first=True, **options),
        [TARGETS, SOURCES],
        DECODING,
    ),
    "encoder": (
        lambda **options: tn.TransformerEncoder(8, 2, 12, 2, **options),
        lambda **options: twin_encoder(2, **options),
        [SOURCES],
        [(("mask", "src_key_padding_mask", "is_causal"), SOURCES, SOURCES)],
    ),
    "decoder": (
        lambda **options: tn.TransformerDecoder(8, 2, 12, 2, **options),
        lambda **options: twin_decoder(2, **options),
        [TARGETS, SOURCES],
        DECODING,
    ),
    "transformer": (
        lambda **options: tn.Transformer(8, 2, 12, 1, **options),
        lambda **options: nn.Transformer(8, 2, 1, 1, 12, batch_first=True, **options),
        [SOURCES, TARGETS],
        [(names("src"), SOURCES, SOURCES), *DECODING],
    ),
}


def test_attention_masks_match_torch(batch, device):
    assert_agrees_under_every_masking(
        tn.MultiHeadAttention(WIDTH, HEADS),
        OutputOnlyAttention(WIDTH, HEADS, batch_first=True),
        batch,
        [TARGETS, SOURCES, SOURCES],
        [(("attn_mask", "key_padding_mask", "is_causal"), TARGETS, SOURCES)],
        device,
    )


@pytest.mark.parametrize("norm_first", [False, True], ids=["post-norm", "pre-norm"])
@pytest.mark.parametrize("member", FAMILY)
def test_transformer_masks_match_torch(member, norm_first, batch):
    make, make_twin, lengths, attentions = FAMILY[member]
    options = {"dropout": 0.0, "norm_first": norm_first, "activation": torch.tanh}
    assert_agrees_under_every_masking(make(**options), make_twin(**options), batch, lengths, attentions)


@pytest.mark.parametrize("member", FAMILY)
def test_dropout_is_where_torch_has_it(member):
    make, make_twin, lengths, _ = FAMILY[member]
    layer, twin = make(dropout=0.3), make_twin(dropout=0.3)
    layer.load_state_dict(twin.state_dict())
    # With no batch the two lay out their tensors alike, so one seed drops the same elements.
    inputs = [torch.randn(length, WIDTH) for length in lengths]
    for training in (True, False):
        outputs = []
        for model in (layer, twin):
            torch.manual_seed(1)
            outputs.append(model.train(training)(*inputs))
        assert_close(*outputs)


def test_a_query_with_nothing_to_attend_to_stays_finite():
    x = torch.randn(2, 3, WIDTH, requires_grad=True)
    padding = torch.tensor([[False] * 3, [True] * 3])
    output = tn.MultiHeadAttention(WIDTH, HEADS)(x, x, x, padding)
    output.sum().backward()
    assert output.isfinite().all()
    assert x.grad.isfinite().all()


def test_masks_work_under_autocast_and_on_an_empty_batch():
    block = tn.TransformerEncoderBlock(WIDTH, HEADS, 12).eval()
    x, mask = torch.randn(2, 3, WIDTH), torch.randn(3, 3)
    with torch.autocast("cpu", torch.bfloat16):
        rough = block(x, mask, is_causal=True)
    assert_close(rough.float(), block(x, mask, is_causal=True), atol=0.05, rtol=0.05)
    assert block(x[:0], mask, torch.zeros(0, 3, dtype=torch.bool)).shape == (0, 3, WIDTH)


def test_blocks_of_a_stack_share_nothing():
    first, second = tn.TransformerEncoder(WIDTH, HEADS, 12, 2, activation=nn.PReLU()).layers
    assert not torch.equal(first.linear1.weight, second.linear1.weight)
    assert not torch.equal(first.self_attn.in_proj_weight, second.self_attn.in_proj_weight)
    assert first.activation.weight is not second.activation.weight


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"attn_mask": torch.zeros(1, 5)}, tn.ShapeError, "shape (4, 5) or (6, 4, 5), got (1, 5)"),
        (
            {"key_padding_mask": torch.zeros(5, 3)},
            tn.ShapeError,
            "padding mask must have shape (3, 5), got (5, 3)",
        ),
        ({"attn_mask": torch.zeros(4, 5, dtype=torch.long)}, tn.DTypeError, "got torch.int64"),
        ({"attn_mask": False}, TypeError, "must be a tensor or None, got False"),
        ({"query": torch.zeros(1, 4, 8)}, tn.ShapeError, "got (1, 4, 8), (3, 5, 8) and (3, 5, 8)"),
        ({"query": torch.zeros(3, 4, 7)}, tn.ShapeError, "wants a query ([batch,] targets, 8)"),
        ({"value": torch.zeros(3, 6, 8)}, tn.ShapeError, "(3, 5, 8) and (3, 6, 8)"),
    ],
)
def test_bad_input_is_explained(options, error, message):
    inputs = {"query": torch.zeros(3, 4, 8), "key": torch.zeros(3, 5, 8), "value": torch.zeros(3, 5, 8)}
    with pytest.raises(error, match=re.escape(message)):
        tn.MultiHeadAttention(WIDTH, HEADS)(**inputs | options)


@pytest.mark.parametrize("options", [{"activation": "swish"}, {"activation": nn.GELU}, {"dropout": 1.5}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        tn.TransformerEncoderBlock(WIDTH, HEADS, 12, **options)


@pytest.mark.parametrize("lowest", [-1e4, -1e9, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_row_wholly_under_a_large_finite_mask_has_the_gradients_of_torchs_default_call(lowest, compiled):
    torch.manual_seed(0)
    twin, layer = torch.nn.MultiheadAttention(8, 2, batch_first=True), tn.MultiHeadAttention(8, 2)
    layer.load_state_dict(twin.state_dict())
    x, padding = torch.randn(3, 64, 8), torch.zeros(3, 64)
    padding[1], padding[2] = lowest, -torch.inf
    twin(x[:2], x[:2], x[:2], padding[:2])[0].square().sum().backward()
    output = (torch.compile(layer, fullgraph=True, backend="eager") if compiled else layer)(x, x, x, padding)
    output.square().sum().backward()
    assert not output[2].any()
    torch.testing.assert_close(layer.in_proj_weight.grad, twin.in_proj_weight.grad, atol=1e-3, rtol=1e-3)
