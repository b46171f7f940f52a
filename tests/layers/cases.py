"""The table of layers that `test_layer_contract.py` holds to one contract. A new layer adds rows here."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

import typednn as tn


@dataclass(frozen=True)
class Case:
    name: str
    # Both take `device=` and `dtype=`.
    make: Callable[..., nn.Module]
    make_twin: Callable[..., nn.Module]
    shapes: tuple[tuple[int, ...], ...]
    subclasses_twin: bool = False
    starts_as_twin: bool = True
    takes_device: bool = True
    takes_tuple: bool = False
    # For a layer that takes integer ids: how many there are.
    ids: int | None = None
    positive: bool = False
    # The constructor call as a user would write it.
    source: str | None = None

    def inputs(self, device="cpu", dtype=None):
        generator = torch.Generator().manual_seed(1)
        if self.ids:
            return [torch.randint(self.ids, shape, generator=generator).to(device) for shape in self.shapes]
        values = [torch.randn(shape, generator=generator, dtype=dtype) for shape in self.shapes]
        return [(value.abs() + 0.1 if self.positive else value).to(device) for value in values]

    def run(self, layer, inputs):
        return layer(tuple(inputs)) if self.takes_tuple else layer(*inputs)


def twinned(layer, twin, shape, *args, takes_device=True, subclasses_twin=True, ids=None, **kwargs):
    """A layer that is built and called exactly as its twin is."""

    def maker(cls):
        return lambda **placement: cls(*args, **kwargs, **(placement if takes_device else {}))

    name = "-".join([layer.__name__, *map(str, args), *kwargs, f"rank{len(shape)}"])
    written = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
    source = f"tn.{layer.__name__}({written})"
    return Case(
        name, maker(layer), maker(twin), (shape,), subclasses_twin, takes_device=takes_device, ids=ids, source=source
    )


def weightless(*args, **kwargs):
    return twinned(*args, takes_device=False, **kwargs)


class Wired(nn.Module):
    """What a combinator should do, written out over stock layers."""

    def __init__(self, function, parts):
        super().__init__()
        self.function = function
        for name, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            self.add_module(str(name), part)

    def forward(self, x):
        return self.function(x, *self.children())


def computing(layer, function, shape, *args, positive=False, **kwargs):
    """A layer without weights or a twin, and the function that it should be."""
    case = weightless(layer, lambda *_, **__: Wired(function, []), shape, *args, subclasses_twin=False, **kwargs)
    return replace(case, positive=positive)


class Offset(nn.Module):
    def __init__(self, size, layout, **placement):
        super().__init__()
        self.layout = layout
        self.bias = nn.Parameter(torch.zeros(size, **placement))

    def forward(self, x):
        return x + self.bias.view(self.layout)


class OutputOnlyAttention(nn.MultiheadAttention):
    def forward(self, *args, **kwargs):
        return super().forward(*args, **kwargs)[0]


def twin_encoder(layers, final_norm=False, **options):
    block = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options)
    return nn.TransformerEncoder(block, layers, _norm(final_norm, options), enable_nested_tensor=False)


def twin_decoder(layers, final_norm=False, **options):
    block = nn.TransformerDecoderLayer(8, 2, 12, batch_first=True, **options)
    return nn.TransformerDecoder(block, layers, _norm(final_norm, options))


def _norm(wanted, options):
    shared = {name: options[name] for name in ("bias", "device", "dtype") if name in options}
    return nn.LayerNorm(8, options.get("layer_norm_eps", 1e-5), **shared) if wanted else None


IMAGES = (2, 4, 9, 8)
TARGETS, SOURCES = (3, 4, 8), (3, 5, 8)
UNUSUAL = {"dropout": 0.0, "activation": "gelu", "layer_norm_eps": 0.1, "norm_first": True, "bias": False}

TWINNED = [
    twinned(tn.Linear, nn.Linear, (2, 5, 3), 3, 4),
    twinned(tn.Linear, nn.Linear, (3,), 3, 4, bias=False),
    twinned(tn.Conv2D, nn.Conv2d, IMAGES, 4, 6, 3),
    twinned(tn.Conv2D, nn.Conv2d, IMAGES, 4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2, False),
    twinned(tn.Conv2D, nn.Conv2d, IMAGES[1:], 4, 6, 3, padding="same", padding_mode="reflect"),
    twinned(tn.LayerNorm, nn.LayerNorm, (2, 5), 5),
    twinned(tn.LayerNorm, nn.LayerNorm, IMAGES, (9, 8), 0.1, bias=False),
    twinned(tn.LayerNorm, nn.LayerNorm, (5,), 5, elementwise_affine=False),
    twinned(tn.BatchNorm1D, nn.BatchNorm1d, (6, 4), 4),
    twinned(tn.BatchNorm1D, nn.BatchNorm1d, (6, 4, 3), 4, 0.1, None),
    twinned(tn.BatchNorm2D, nn.BatchNorm2d, IMAGES, 4),
    twinned(tn.BatchNorm2D, nn.BatchNorm2d, IMAGES, 4, affine=False, track_running_stats=False),
    twinned(tn.BatchNorm, nn.BatchNorm1d, (6, 4), 4, subclasses_twin=False),
    twinned(tn.BatchNorm, nn.BatchNorm3d, (*IMAGES, 2), 4, subclasses_twin=False),
    weightless(tn.ReLU, nn.ReLU, (2, 5)),
    weightless(tn.GELU, nn.GELU, (2, 5)),
    weightless(tn.GELU, nn.GELU, (2, 5), approximate="tanh"),
    weightless(tn.LogSoftmax, nn.LogSoftmax, (2, 5), -1),
    weightless(tn.Dropout, nn.Dropout, (4, 5), 0.3),
    weightless(tn.Flatten, nn.Flatten, IMAGES),
    weightless(tn.Flatten, nn.Flatten, IMAGES, 0, -2),
    weightless(tn.MaxPool2D, nn.MaxPool2d, IMAGES, 2),
    weightless(tn.MaxPool2D, nn.MaxPool2d, IMAGES[1:], (3, 2), 2, 1, 2, ceil_mode=True),
    twinned(tn.Embedding, nn.Embedding, (2, 5), 7, 3, ids=7),
    twinned(tn.EmbeddingBag, nn.EmbeddingBag, (2, 5), 7, 3, mode="sum", ids=7),
    twinned(tn.Conv3D, nn.Conv3d, (*IMAGES, 5), 4, 2, 3, (1, 2, 1), 1),
    twinned(tn.ConvTranspose1D, nn.ConvTranspose1d, IMAGES[:3], 4, 2, 3, 2, output_padding=1),
    twinned(tn.ConvTranspose3D, nn.ConvTranspose3d, (*IMAGES, 2), 4, 2, 2, 2),
    twinned(tn.BatchNorm3D, nn.BatchNorm3d, (*IMAGES, 2), 4),
    twinned(tn.InstanceNorm1D, nn.InstanceNorm1d, IMAGES[:3], 4),
    twinned(tn.InstanceNorm2D, nn.InstanceNorm2d, IMAGES, 4, affine=True, track_running_stats=True),
    twinned(tn.InstanceNorm3D, nn.InstanceNorm3d, (*IMAGES[1:], 2), 4, affine=True),
    twinned(tn.LSTMCell, nn.LSTMCell, (2, 3), 3, 4),
    twinned(tn.GRUCell, nn.GRUCell, (3,), 3, 4, bias=False),
    twinned(tn.RNN, nn.RNN, (5, 2, 3), 3, 4, 2, "relu", bidirectional=True),
    twinned(tn.RNN, nn.RNN, (5, 3), 3, 4),
    weightless(tn.MaxPool1D, nn.MaxPool1d, IMAGES[:3], 2),
    weightless(tn.MaxPool3D, nn.MaxPool3d, (*IMAGES, 4), 2, ceil_mode=True),
    weightless(tn.AvgPool1D, nn.AvgPool1d, IMAGES[:3], 3, 2, 1),
    weightless(tn.AvgPool3D, nn.AvgPool3d, (*IMAGES, 4), 2),
    weightless(tn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool1d, IMAGES[:3], 4),
    weightless(tn.AdaptiveAvgPool3D, nn.AdaptiveAvgPool3d, (*IMAGES, 4), (3, 1, 2)),
    weightless(tn.PixelShuffle, nn.PixelShuffle, IMAGES, 2),
    weightless(tn.PixelUnshuffle, nn.PixelUnshuffle, (2, 3, 4, 6), 2),
    weightless(tn.Unflatten, nn.Unflatten, IMAGES, 2, (3, -1)),
    weightless(tn.ELU, nn.ELU, (2, 5), 0.5),
    weightless(tn.Softplus, nn.Softplus, (2, 5)),
    weightless(tn.Mish, nn.Mish, (2, 5)),
    weightless(tn.GLU, nn.GLU, IMAGES, 1),
    twinned(tn.Embedding, nn.Embedding, (), 7, 3, padding_idx=-1, ids=7),
    twinned(tn.Bias1D, partial(Offset, layout=(-1,)), (2, 5), 5, subclasses_twin=False),
    twinned(tn.Bias2D, partial(Offset, layout=(-1, 1, 1)), IMAGES, 4, subclasses_twin=False),
    twinned(tn.Conv1D, nn.Conv1d, (2, 4, 9), 4, 6, (3,), 2, 1, 2, 2, False),
    twinned(tn.Conv1D, nn.Conv1d, (4, 9), 4, 6, 3, padding="same", padding_mode="circular"),
    twinned(tn.ConvTranspose2D, nn.ConvTranspose2d, IMAGES, 4, 6, 2, 2),
    twinned(tn.ConvTranspose2D, nn.ConvTranspose2d, IMAGES[1:], 4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2, False, 2),
    twinned(tn.RMSNorm, nn.RMSNorm, (2, 5), 5),
    twinned(tn.RMSNorm, nn.RMSNorm, IMAGES, (9, 8), 0.1, False),
    twinned(tn.GroupNorm, nn.GroupNorm, IMAGES, 2, 4),
    twinned(tn.GroupNorm, nn.GroupNorm, (3, 4), 1, 4, 0.1, False),
    twinned(tn.PReLU, nn.PReLU, (2, 5)),
    twinned(tn.PReLU, nn.PReLU, IMAGES, 4, 0.1),
    twinned(tn.LSTM, nn.LSTM, (5, 2, 3), 3, 4),
    twinned(tn.LSTM, nn.LSTM, (2, 5, 3), 3, 6, 2, False, True, 0.0, True, 4),
    twinned(tn.LSTM, nn.LSTM, (5, 3), 3, 4, batch_first=True),
    twinned(tn.GRU, nn.GRU, (5, 2, 3), 3, 4, 2, bidirectional=True),
    twinned(tn.GRU, nn.GRU, (5, 3), 3, 4, batch_first=True),
    weightless(tn.SiLU, nn.SiLU, (2, 5)),
    weightless(tn.LeakyReLU, nn.LeakyReLU, (2, 5), 0.2),
    weightless(tn.Sigmoid, nn.Sigmoid, (2, 5)),
    weightless(tn.Tanh, nn.Tanh, (2, 5)),
    weightless(tn.Softmax, nn.Softmax, (2, 5), 0),
    weightless(tn.Identity, nn.Identity, (2, 5), 54, unused=True),
    weightless(tn.AvgPool2D, nn.AvgPool2d, IMAGES, 2),
    weightless(tn.AvgPool2D, nn.AvgPool2d, IMAGES[1:], (3, 2), 2, 1, True, False),
    weightless(tn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool2d, IMAGES, 1),
    weightless(tn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool2d, IMAGES[1:], (None, 3)),
    weightless(tn.Upsample, nn.Upsample, IMAGES, scale_factor=2),
    weightless(tn.Upsample, nn.Upsample, IMAGES, scale_factor=(2.0, 3.0), mode="bilinear", align_corners=True),
    weightless(tn.Upsample, nn.Upsample, IMAGES, (5, 11)),
    weightless(tn.Upsample, nn.Upsample, (2, 4, 9), 12, mode="linear"),
    computing(tn.Sin, torch.sin, (2, 5)),
    computing(tn.Cos, torch.cos, (2, 5)),
    computing(tn.Ln, torch.log, (2, 5), positive=True),
    computing(tn.Exp, torch.exp, (2, 5)),
    computing(tn.Square, lambda x: x * x, (2, 5)),
    computing(tn.Sqrt, lambda x: x**0.5, (2, 5), positive=True),
    computing(tn.Abs, abs, (2, 5)),
    computing(tn.Reshape, lambda x: x.reshape(2, 36, 8), IMAGES, 2, -1, 8),
    computing(tn.Reshape, lambda x: x.reshape(5, 2), (2, 5), (5, 2)),
    computing(tn.MinPool2D, lambda x: x.unfold(2, 3, 2).unfold(3, 3, 2).amin((-2, -1)), IMAGES, 3, 2),
    computing(tn.GlobalAvgPool, lambda x: x.flatten(2).mean(2), IMAGES),
    computing(tn.GlobalMaxPool, lambda x: x.flatten(2).max(2).values, IMAGES),
    computing(tn.GlobalMinPool, lambda x: x.flatten(1).min(1).values, IMAGES[1:]),
]

COMBINATORS = [
    Case(
        "Sequential",
        lambda **on: tn.Sequential(((tn.Linear(3, 4, **on),), tn.ReLU()), (), tn.Linear(4, 2, **on)),
        lambda **on: nn.Sequential(
            nn.Sequential(nn.Sequential(nn.Linear(3, 4, **on)), nn.ReLU()),
            nn.Sequential(),
            nn.Linear(4, 2, **on),
        ),
        ((5, 3),),
        subclasses_twin=True,
    ),
    Case(
        "Sequential-named",
        lambda **on: tn.Sequential(OrderedDict(fc=tn.Linear(3, 4, **on), act=tn.GELU())),
        lambda **on: nn.Sequential(OrderedDict(fc=nn.Linear(3, 4, **on), act=nn.GELU())),
        ((5, 3),),
        subclasses_twin=True,
    ),
    Case(
        "Repeated",
        lambda **on: tn.Repeated(lambda: (tn.Linear(3, 3, **on), tn.GELU()), 3),
        lambda **on: nn.Sequential(*(nn.Sequential(nn.Linear(3, 3, **on), nn.GELU()) for _ in range(3))),
        ((5, 3),),
    ),
    Case(
        "Residual",
        lambda **on: tn.Residual((tn.ReLU(inplace=True), tn.Linear(3, 3, **on))),
        lambda **on: Wired(lambda x, f: f(x) + x, {"f": nn.Sequential(nn.ReLU(), nn.Linear(3, 3, **on))}),
        ((5, 3),),
    ),
    Case(
        "GeneralizedResidual",
        lambda **on: tn.GeneralizedResidual(tn.Linear(3, 4, **on), tn.Linear(3, 4, **on)),
        lambda **on: Wired(lambda x, f, r: f(x) + r(x), {"f": nn.Linear(3, 4, **on), "r": nn.Linear(3, 4, **on)}),
        ((5, 3),),
    ),
    Case(
        "SplitInto",
        lambda **on: tn.SplitInto(tn.Linear(3, 4, **on), tn.Linear(3, 1, **on)),
        lambda **on: Wired(lambda x, a, b: (a(x), b(x)), [nn.Linear(3, 4, **on), nn.Linear(3, 1, **on)]),
        ((5, 3),),
    ),
    Case(
        "AddInto",
        lambda **on: tn.AddInto(tn.Linear(3, 4, **on), tn.Linear(2, 4, **on)),
        lambda **on: Wired(lambda x, a, b: a(x[0]) + b(x[1]), [nn.Linear(3, 4, **on), nn.Linear(2, 4, **on)]),
        ((5, 3), (5, 2)),
        takes_tuple=True,
    ),
]

ATTENTION = [
    Case(
        "MultiHeadAttention",
        lambda **on: tn.MultiHeadAttention(8, 2, **on),
        lambda **on: OutputOnlyAttention(8, 2, batch_first=True, **on),
        (TARGETS, SOURCES, SOURCES),
    ),
    Case(
        "MultiHeadAttention-unbatched-no-bias",
        lambda **on: tn.MultiHeadAttention(8, 4, bias=False, **on),
        lambda **on: OutputOnlyAttention(8, 4, bias=False, **on),
        (TARGETS[1:], SOURCES[1:], SOURCES[1:]),
    ),
    Case(
        "TransformerEncoderBlock",
        lambda **on: tn.TransformerEncoderBlock(8, 2, 12, dropout=0.0, **on),
        lambda **on: nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True, **on),
        (SOURCES,),
    ),
    Case(
        "TransformerDecoderBlock",
        lambda **on: tn.TransformerDecoderBlock(8, 2, 12, **UNUSUAL, **on),
        lambda **on: nn.TransformerDecoderLayer(8, 2, 12, batch_first=True, **UNUSUAL, **on),
        (TARGETS, SOURCES),
    ),
    # torch's stacks copy one block, so only a stack of one starts the same.
    Case(
        "TransformerEncoder",
        lambda **on: tn.TransformerEncoder(8, 2, 12, 2, final_norm=True, **UNUSUAL, **on),
        lambda **on: twin_encoder(2, final_norm=True, **UNUSUAL, **on),
        (SOURCES,),
        starts_as_twin=False,
    ),
    Case(
        "TransformerDecoder",
        lambda **on: tn.TransformerDecoder(8, 2, 12, 2, dropout=0.0, **on),
        lambda **on: twin_decoder(2, dropout=0.0, **on),
        (TARGETS, SOURCES),
        starts_as_twin=False,
    ),
    Case(
        "Transformer",
        lambda **on: tn.Transformer(8, 2, 12, 1, dropout=0.0, **on),
        lambda **on: nn.Transformer(8, 2, 1, 1, 12, dropout=0.0, batch_first=True, **on),
        (SOURCES, TARGETS),
    ),
    Case(
        "Transformer-uneven",
        lambda **on: tn.Transformer(8, 2, 12, 1, 2, **UNUSUAL, **on),
        lambda **on: nn.Transformer(8, 2, 1, 2, 12, batch_first=True, **UNUSUAL, **on),
        (SOURCES, TARGETS),
        starts_as_twin=False,
    ),
]

CASES = TWINNED + COMBINATORS + ATTENTION
