"""Layers that rearrange a tensor's axes."""

from typing import TYPE_CHECKING, Any, Generic

import torch

from typednn._layers.arguments import refusal
from typednn._layers.variables import End, Start
from typednn._module import Module


class Flatten(torch.nn.Flatten, Module[Any], Generic[Start, End]):
    """Merges the axes from `start_dim` to `end_dim` into one, as `torch.nn.Flatten`.

    Shapes: by default `(batch, a, b, ...)` to `(batch, a * b * ...)`.

    >>> Flatten()(torch.zeros(8, 3, 4, 4)).shape
    torch.Size([8, 48])
    """

    if TYPE_CHECKING:

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        # With mixed signs the order depends on the rank of the input.
        if start_dim > end_dim and (start_dim < 0) == (end_dim < 0):
            raise refusal(self, f"start_dim={start_dim} comes after end_dim={end_dim}")
        super().__init__(start_dim, end_dim)
