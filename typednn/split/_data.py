"""The owner's data sets, and the checks that keep their rows from being handed out."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

import torch

from typednn import Repeated, SplitInto
from typednn._errors import ShapeError
from typednn.split._errors import PeerError


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Rows that stay with the owner. The peer may read the labels only with `share_labels`."""

    __module__ = "typednn.split"

    inputs: torch.Tensor
    labels: torch.Tensor | None = None
    _: KW_ONLY
    share_labels: bool = False

    def __post_init__(self) -> None:
        for tensor in (self.inputs, *([] if self.labels is None else [self.labels])):
            if not isinstance(tensor, torch.Tensor):
                raise TypeError(f"Data takes tensors, got a {type(tensor).__name__}; use torch.as_tensor")
            if tensor.ndim == 0:
                raise ShapeError("Data takes tensors with a row for each example, got a scalar")
        if self.labels is not None and len(self.labels) != len(self.inputs):
            raise ShapeError(f"Data has {len(self.inputs)} inputs but {len(self.labels)} labels")
        if self.labels is None and self.share_labels:
            raise ValueError("Data has share_labels=True but no labels")


def every_output_has_weights(module: torch.nn.Module) -> bool:
    if isinstance(module, SplitInto):
        return all(map(every_output_has_weights, module))
    if isinstance(module, torch.nn.Sequential | Repeated):
        return any(map(every_output_has_weights, module))
    return any(weight.numel() for weight in module.parameters())


def refuse_copies(outputs: Iterable[torch.Tensor], data: Data, rows: torch.Tensor) -> None:
    """Refuses an output that is the batch itself, in whatever shape or element type."""
    size = rows.numel() * data.inputs.shape[1:].numel()
    for output in outputs:
        if output.numel() == size:
            # Read again, since a layer may have changed the batch in place.
            batch = data.inputs[rows].flatten()
            if batch.any() and torch.equal(output.detach().flatten().to(batch.device), batch.to(output.dtype)):
                raise PeerError("the module's output is the raw data, which stays with the owner")
