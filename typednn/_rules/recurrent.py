"""The rules of `LSTM` and `GRU`."""

from __future__ import annotations

from typednn._rules.checks import one_device, require_shape, tensors_in
from typednn._rules.layer_rule import (
    resize_fix,
    weights_dtype,
)
from typednn._rules.sizes import ANY_SIZE, Size
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    DeviceValue,
    DTypeValue,
    Each,
    Mismatch,
    Shape,
    TensorValue,
    has_rank,
)


def wants(input_size: Size) -> Shape:
    return (ANY_RUN, ANY_SIZE, input_size)


def valid(layer: TensorValue, hidden_size: Size, proj_size: Size = 0) -> None:
    if isinstance(proj_size, int) and isinstance(hidden_size, int) and proj_size >= hidden_size > 0:
        raise Mismatch(
            "shape", f"{layer.label} has proj_size={proj_size}, which is not below hidden_size={hidden_size}; lower it"
        )


def dtype(layer: TensorValue, input: object, hx: object) -> DTypeValue | None:
    states = hx if isinstance(hx, tuple) else (hx,)
    for state in states:
        if isinstance(state, TensorValue):
            weights_dtype(layer, state)
    return weights_dtype(layer, input if isinstance(input, TensorValue) else TensorValue())


def _steps_and_batch(layer: TensorValue, input: object, input_size: Size, batch_first: object) -> tuple[Shape, Shape]:
    """The axes of the input before its features, and those of them that are the batch."""
    if isinstance(input, tuple):
        # A packed sequence.
        return ANY_SHAPE, (ANY_SIZE,)
    if not isinstance(input, TensorValue):
        return ANY_SHAPE, ANY_SHAPE
    fix = resize_fix("input_size", input)
    if not has_rank(input.shape):
        return require_shape(layer.label, input, wants(input_size), fix=fix)[:-1], ANY_SHAPE
    wanted = (ANY_SIZE, input_size) if input.rank == 2 else (ANY_SIZE, ANY_SIZE, input_size)
    leading = require_shape(layer.label, input, wanted, fix=fix)[:-1]
    if len(leading) == 1:
        return leading, ()
    return leading, (leading[0 if batch_first else 1] if isinstance(batch_first, bool) else ANY_SIZE,)


def shapes(
    layer: TensorValue,
    input: object,
    hx: object,
    input_size: Size,
    hidden_size: Size,
    num_layers: Size,
    bidirectional: object,
    batch_first: object,
    proj_size: Size | None = None,
) -> Each:
    """The output and the state. Only an LSTM has a `proj_size`, and a pair for its state."""
    leading, batch = _steps_and_batch(layer, input, input_size, batch_first)
    directions = 1 + bidirectional if isinstance(bidirectional, bool) else ANY_SIZE
    width = (proj_size or hidden_size) if isinstance(proj_size, int | None) else ANY_SIZE
    widths = (width,) if proj_size is None else (width, hidden_size)
    states: list[Shape] = [(directions * num_layers, *batch, last) for last in widths]
    given = hx if isinstance(hx, tuple) else (hx,)
    for position, state in enumerate(given if len(given) == len(states) else ()):
        if isinstance(state, TensorValue):
            fix = "a state is (directions * num_layers, batch, width), even with batch_first"
            states[position] = require_shape(layer.label, state, states[position], fix=fix)
    return Each(((*leading, directions * width), states[0] if proj_size is None else Each(tuple(states))))


def device(layer: TensorValue, input: object, hx: object) -> DeviceValue | None:
    # Of a packed sequence only the data counts: its batch sizes stay on the CPU.
    return one_device(tensors_in([layer, input[:1] if isinstance(input, tuple) else input, hx]))
