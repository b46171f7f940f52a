"""Pooling layers."""

from typing import TYPE_CHECKING, Any, Generic

import torch

from typednn._layers.arguments import refusal, require_pair
from typednn._layers.variables import CeilMode, Dilation, Kernel, Padding, ReturnIndices, Stride
from typednn._module import Module


class MaxPool2D(torch.nn.MaxPool2d, Module[Any], Generic[Kernel, Stride, Padding, Dilation, ReturnIndices, CeilMode]):
    """The largest value in each window of an image, as `torch.nn.MaxPool2d`.

    Shapes: `(batch, channels, height, width)` to `(batch, channels, height', width')`, with or without
    the batch. Sides shrink as in `Conv2D`; the stride is the kernel size unless given.
    With `return_indices` the result is a pair: the values, and where each came from.

    >>> MaxPool2D(2)(torch.zeros(4, 8, 28, 28)).shape
    torch.Size([4, 8, 14, 14])
    """

    if TYPE_CHECKING:

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...

    def __init__(
        self,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] | None = None,
        padding: int | tuple[int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        window = require_pair(self, 1, "kernel_size", kernel_size)
        border = require_pair(self, 0, "padding", padding)
        require_pair(self, 1, "dilation", dilation)
        if stride is not None:
            require_pair(self, 1, "stride", stride)
        if any(pad > side // 2 for pad, side in zip(border, window, strict=True)):
            raise refusal(self, f"padding={padding} is more than half of kernel_size={kernel_size}")
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)
