"""Activations and dropouts."""

from __future__ import annotations

from typing import Final

from typednn._rules.layers.description import PLACED, Layer, through


def _slopes_take(num_parameters: object) -> str:
    return "batch, num_parameters, ..." if isinstance(num_parameters, int) and num_parameters != 1 else ""


STOCK: Final = {
    "Identity": Layer("*args, **kwargs", lambda known: known["input"], typed=""),
    "ReLU": Layer("inplace=False", through("F.relu"), typed=""),
    "GELU": Layer("approximate='none'", through("F.gelu"), typed=""),
    "SiLU": Layer("inplace=False", through("F.silu"), typed=""),
    "LeakyReLU": Layer("negative_slope=0.01, inplace=False", through("F.leaky_relu"), typed=""),
    "Sigmoid": Layer("", through("F.sigmoid"), typed=""),
    "Tanh": Layer("", through("F.tanh"), typed=""),
    "Softmax": Layer("dim=None", through("F.softmax"), typed="dim"),
    "LogSoftmax": Layer("dim=None", through("F.log_softmax"), typed="dim"),
    "Dropout": Layer("p=0.5, inplace=False", through("F.dropout"), typed=""),
    "PReLU": Layer(
        f"num_parameters=1, init=0.25, {PLACED}",
        through("F.prelu"),
        takes=_slopes_take,
        parameters=lambda num_parameters: {"weight": (num_parameters,)},
        typed="device num_parameters dtype",
    ),
}
OWN: Final = {
    name: Layer("", through(f"torch.{'log' if name == 'Ln' else name.lower()}"), typed="")
    for name in ("Sin", "Cos", "Ln", "Exp", "Square", "Sqrt", "Abs")
}
