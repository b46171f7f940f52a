"""Layers that add a learnt offset."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.variables import C, D, E, To, Untyped, W
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


class _Bias(Module[D], Generic[D, W, E]):
    if TYPE_CHECKING:
        num_features: Dim[W]
        bias: Parameter[D, E, tuple[W]]

    def __init__(
        self,
        num_features: int,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, num_features=num_features)
        target = target_device(device)
        super().__init__(target)
        self.num_features = num_features
        self.bias = torch.nn.Parameter(torch.zeros(num_features, device=target, dtype=dtype))

    def reset_parameters(self) -> None:
        torch.nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{self.num_features}, device={self.device}"


class Bias1D(_Bias[D, W, E]):
    """Adds a learnt vector, which starts at zero, along the last axis.

    Shapes: `(..., W)` to the same.

    >>> Bias1D(3)(torch.ones(2, 3)).shape
    torch.Size([2, 3])
    """

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "Bias1D[To, W, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "Bias1D[Any, W, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.add(input, self.bias)


class Bias2D(_Bias[D, C, E]):
    """Adds a learnt number, which starts at zero, to each channel of an image.

    Shapes: `(batch, C, height, width)` to the same, with or without the batch.

    >>> Bias2D(3)(torch.ones(2, 3, 8, 8)).shape
    torch.Size([2, 3, 8, 8])
    """

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "Bias2D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "Bias2D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.add(input, self.bias[:, None, None])
