"""Fully connected layers."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.variables import D, E, In, Out, To, Untyped
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


class Linear(WeightedTwin, torch.nn.Linear, Module[D], Generic[D, In, Out, E]):
    """`input @ weight.T + bias`, as `torch.nn.Linear`.

    Shapes: `(..., In)` to `(..., Out)`.

    >>> Linear(3, 5)(torch.zeros(8, 3)).shape
    torch.Size([8, 5])
    """

    if TYPE_CHECKING:
        in_features: Dim[In]
        out_features: Dim[Out]
        weight: Parameter[D, E, tuple[Out, In]]
        # `| Any` stands for None here and in the other layers, without forcing a test on every use.
        bias: Parameter[D, E, tuple[Out]] | Any

        @overload
        def to_device(self, device: To) -> "Linear[To, In, Out, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "Linear[Any, In, Out, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, in_features=in_features, out_features=out_features)
        target = target_device(device)
        super().__init__(in_features, out_features, bias, target, dtype)
        self.device = target
