"""Convolutions."""

from typing import TYPE_CHECKING, Any, Generic, Literal, overload

import torch

from typednn._layers.arguments import (
    refusal,
    require_divides,
    require_pair,
    require_sizes,
    target_device,
)
from typednn._layers.printing import with_device
from typednn._layers.variables import D, Dilation, E, Groups, In, Kernel, Out, Padding, Stride, To, Untyped
from typednn._module import Module
from typednn._sizes import Dim
from typednn._tensor import Parameter


class Conv2D(torch.nn.Conv2d, Module[D], Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]):
    """A convolution over images, as `torch.nn.Conv2d`.

    Shapes: `(batch, In, height, width)` to `(batch, Out, height', width')`, with or without the batch.
    A side becomes `(side + 2 * Padding - Dilation * (Kernel - 1) - 1) // Stride + 1`.

    >>> Conv2D(1, 8, 5, stride=2)(torch.zeros(4, 1, 28, 28)).shape
    torch.Size([4, 8, 12, 12])
    """

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[Out, Any, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...
        @overload
        def to_device(self, device: To) -> "Conv2D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "Conv2D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: str | int | tuple[int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, in_channels=in_channels, out_channels=out_channels)
        require_sizes(self, 1, groups=groups)
        require_divides(self, "groups", groups, in_channels=in_channels, out_channels=out_channels)
        kernel_size = require_pair(self, 1, "kernel_size", kernel_size)
        stride = require_pair(self, 1, "stride", stride)
        dilation = require_pair(self, 1, "dilation", dilation)
        if not isinstance(padding, str):
            padding = require_pair(self, 0, "padding", padding)
        elif padding not in ("same", "valid"):
            raise refusal(self, f'padding must be "same", "valid" or a size, got {padding!r}')
        elif padding == "same" and stride != (1, 1):
            raise refusal(self, f'padding="same" needs a stride of 1, got {stride}')
        target = target_device(device)
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode,
            target,
            dtype,
        )
        self.device = target

    def extra_repr(self) -> str:
        return with_device(super().extra_repr, self.device)
