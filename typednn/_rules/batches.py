"""What a loop gets from a tensor, and from a `DataLoader` with the default `collate_fn`."""

from __future__ import annotations

from typednn._rules.broadcasting import number_dtype
from typednn._rules.shapes import with_ends
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size
from typednn._rules.values import ANY_SHAPE, CPU, FLOAT64, TensorValue


def row(x: TensorValue) -> TensorValue:
    return TensorValue(x.device, x.dtype, (with_ends(x.shape, leading=1) or (ANY_SIZE, *ANY_SHAPE))[1:])


def collated(item: object, batch_size: Size = ANY_SIZE) -> object:
    """A batch of such tensors or numbers. Each checker walks its own kind of containers."""
    if isinstance(item, TensorValue):
        return TensorValue(item.device, item.dtype, (batch_size, *item.shape))
    dtype = number_dtype(item, FLOAT64)
    return TensorValue(CPU, dtype, (batch_size,)) if dtype else UNKNOWN
