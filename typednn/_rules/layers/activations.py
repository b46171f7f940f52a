"""Activations and dropouts."""

from __future__ import annotations

from typing import Final

from typednn._rules.layers.description import PLACED, Layer, through

# The op of each layer, and its arguments before `inplace`.
_IN_PLACE: Final = {
    "ReLU6": ("relu6", ""),
    "SELU": ("selu", ""),
    "Hardsigmoid": ("hardsigmoid", ""),
    "Hardswish": ("hardswish", ""),
    "CELU": ("celu", "alpha=1.0, "),
    "RReLU": ("rrelu", f"lower={1 / 8}, upper={1 / 3}, "),
    "Threshold": ("threshold", "threshold, value, "),
    "Dropout2d": ("dropout2d", "p=0.5, "),
    "Dropout3d": ("dropout3d", "p=0.5, "),
    "AlphaDropout": ("alpha_dropout", "p=0.5, "),
    "FeatureAlphaDropout": ("feature_alpha_dropout", "p=0.5, "),
}


def _slopes_take(num_parameters: object) -> str:
    return "batch, num_parameters, ..." if isinstance(num_parameters, int) and num_parameters != 1 else ""


STOCK: Final = {
    "Identity": Layer("*args, **kwargs", lambda known: known["input"], typed=""),
    **{name: Layer(f"{settings}inplace=False", through(f"F.{op}")) for name, (op, settings) in _IN_PLACE.items()},
    "ReLU": Layer("inplace=False", through("F.relu"), typed=""),
    "SiLU": Layer("inplace=False", through("F.silu"), typed=""),
    "Mish": Layer("inplace=False", through("F.mish"), typed=""),
    "ELU": Layer("alpha=1.0, inplace=False", through("F.elu"), typed=""),
    "LeakyReLU": Layer("negative_slope=0.01, inplace=False", through("F.leaky_relu"), typed=""),
    "Hardtanh": Layer(
        "min_val=-1.0, max_val=1.0, inplace=False, min_value=None, max_value=None", through("F.hardtanh")
    ),
    "GELU": Layer("approximate='none'", through("F.gelu"), typed=""),
    "Softplus": Layer("beta=1.0, threshold=20.0", through("F.softplus"), typed=""),
    **{name: Layer("lambd=0.5", through(f"F.{name.lower()}")) for name in ("Hardshrink", "Softshrink")},
    **{name: Layer("", through(f"F.{name.lower()}")) for name in ("LogSigmoid", "Softsign", "Tanhshrink")},
    "Sigmoid": Layer("", through("F.sigmoid"), typed=""),
    "Tanh": Layer("", through("F.tanh"), typed=""),
    "GLU": Layer("dim=-1", through("F.glu"), typed="dim"),
    "Softmax": Layer("dim=None", through("F.softmax"), typed="dim"),
    "LogSoftmax": Layer("dim=None", through("F.log_softmax"), typed="dim"),
    "Softmin": Layer("dim=None", through("F.softmin")),
    "Softmax2d": Layer("", through("F.softmax", dim=-3), takes="[batch,] channels, height, width"),
    "Dropout": Layer("p=0.5, inplace=False", through("F.dropout"), typed=""),
    "Dropout1d": Layer("p=0.5, inplace=False", through("F.dropout1d"), takes="[batch,] channels, length"),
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
