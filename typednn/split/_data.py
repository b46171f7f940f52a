"""The owner's data sets."""

from dataclasses import KW_ONLY, dataclass

import torch

from typednn._errors import ShapeError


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
