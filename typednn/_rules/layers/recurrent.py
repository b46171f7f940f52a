"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from typednn._rules.checks import require_shape
from typednn._rules.layers.description import PLACED, Layer
from typednn._rules.layers.layout import Layout, Unwanted
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, as_size
from typednn._rules.values import ANY_SHAPE, Mismatch, Shape, TensorValue, has_rank, show


def _projects_down(layer: TensorValue, hidden_size: Size, proj_size: Size = 0) -> None:
    if isinstance(proj_size, int) and isinstance(hidden_size, int) and proj_size >= hidden_size > 0:
        raise Mismatch(
            "shape",
            f"{layer.label} has proj_size={proj_size}, which is not below hidden_size={hidden_size}",
            fix="lower it",
        )


def _states(layer: TensorValue, hx: object, shapes: list[Shape], fix: str) -> object:
    """The new state, once the given one is seen to have these shapes. Only an LSTM's is a pair."""
    given = hx if isinstance(hx, tuple) else (hx,)
    wanted = f"a state {'(h, c) of shapes' if shapes[1:] else 'of shape'} {' and '.join(map(show, shapes))}"
    try:
        if isinstance(hx, TensorValue) and shapes[1:] and has_rank(hx.shape) and hx.rank <= len(shapes[0]):
            raise Mismatch("shape", f"{layer.label} wants {wanted} but {hx.label} is one tensor", fix="pass a pair")
        for at, state in enumerate(given if len(given) == len(shapes) else ()):
            if isinstance(state, TensorValue):
                shapes[at] = require_shape(layer.label, state, shapes[at], fix=fix)
    except Mismatch as mismatch:
        got = " and ".join(show(x.shape) if isinstance(x, TensorValue) else "?" for x in given)
        raise Unwanted(mismatch, wanted, got) from None
    states = tuple(TensorValue(layer.device, layer.dtype, shape) for shape in shapes)
    return states if states[1:] else states[0]


def _over_time(known: Mapping[str, Any]) -> object:
    x, layer, batch_first = known["input"], known["layer"], known["batch_first"]
    batch: Shape = ANY_SHAPE
    if isinstance(x, tuple):
        batch = (ANY_SIZE,)
        if x and isinstance(x[0], TensorValue):
            Layout("steps, input_size", known).require(layer.label, x[0], "packed input")
    elif isinstance(x, TensorValue):
        layer = TensorValue(x.device, x.dtype, source=layer.source, title=layer.title)
        if has_rank(x.shape):
            size = x.shape[0 if batch_first else 1] if isinstance(batch_first, bool) else ANY_SIZE
            batch = (size,) * (x.rank - 2)
    directions = 1 + known["bidirectional"] if isinstance(known["bidirectional"], bool) else ANY_SIZE
    hidden, projected = as_size(known["hidden_size"]), known.get("proj_size", 0)
    width = (projected or hidden) if isinstance(projected, int) else ANY_SIZE
    widths = (width, hidden) if "proj_size" in known else (width,)
    shapes: list[Shape] = [(directions * as_size(known["num_layers"]), *batch, last) for last in widths]
    fix = "a state is (directions * num_layers, batch, width), even with batch_first"
    # The output is packed if the input is.
    output = TensorValue(x.device, x.dtype, (*x.shape[:-1], directions * width)) if isinstance(x, TensorValue) else None
    return output or UNKNOWN, _states(layer, known["hx"], shapes, fix)


def _recurrent(gates: int, before: str = "", after: str = "") -> Layer:
    return Layer(
        f"input_size, hidden_size, num_layers=1, {before}bias=True, batch_first=False, dropout=0.0, "
        f"bidirectional=False, {after}{PLACED}",
        _over_time,
        forward="input, hx=None",
        takes=lambda batch_first: f"{'[batch,] length,' if batch_first is True else 'length, [batch,]'} input_size",
        parameters=lambda input_size, hidden_size: {"weight_ih_l0": (gates * as_size(hidden_size), input_size)},
        has_more=True,
        operands="input hx",
        valid=_projects_down,
        typed="device input_size hidden_size dtype num_layers bidirectional batch_first" + " proj_size" * bool(after),
        unchecked="packed",
    )


def _cell(gates: int, more: str = "") -> Layer:
    def gives(known: Mapping[str, Any]) -> object:
        x, layer = known["input"], known["layer"]
        shapes: list[Shape] = [(*x.shape[:-1], as_size(known["hidden_size"]))] * (2 if gates == 4 else 1)
        placed = TensorValue(x.device, x.dtype, source=layer.source, title=layer.title)
        return _states(placed, known["hx"], shapes, "a state is (batch, hidden_size)")

    def parameters(input_size: Size, hidden_size: Size, bias: object) -> object:
        rows = gates * hidden_size
        biases = dict.fromkeys(("bias_ih", "bias_hh"), (rows,) if bias else None)
        return {"weight_ih": (rows, input_size), "weight_hh": (rows, hidden_size), **biases}

    return Layer(
        f"input_size, hidden_size, bias=True, {more}{PLACED}",
        gives,
        forward="input, hx=None",
        takes="[batch,] input_size",
        parameters=parameters,
        operands="input hx",
        typed=None if more else "device input_size hidden_size dtype",
    )


STOCK: Final = {
    "LSTM": _recurrent(4, after="proj_size=0, "),
    "GRU": _recurrent(3),
    "RNN": _recurrent(1, before="nonlinearity='tanh', "),
    "LSTMCell": _cell(4),
    "GRUCell": _cell(3),
    "RNNCell": _cell(1, "nonlinearity='tanh', "),
}
OWN: Final[dict[str, Layer]] = {}
