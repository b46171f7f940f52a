"""`summary`: a dry run of a model, shown as a table."""

from typing import Any

import torch

from typednn._summary.table import Summary


def summary(model: torch.nn.Module, /, *inputs: Any, **keyword_inputs: Any) -> Summary:
    """A table of the layers that `model(*inputs, **keyword_inputs)` calls, with totals and memory.

    Nothing is computed and nothing in the model changes. An input on meta stands for one on the model's
    device. A mismatch raises `DeviceError`, `ShapeError` or `DTypeError`, with the table down to that layer.

    >>> from typednn import Linear
    >>> summary(Linear(784, 10), torch.empty(1_000_000, 784, device="meta")).weights
    7850
    """
    from typednn._summary.running import summarise

    if not isinstance(model, torch.nn.Module):
        got = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise TypeError(f"summary takes a torch.nn.Module and then its inputs, but got {got}")
    return summarise(model, inputs, keyword_inputs)
