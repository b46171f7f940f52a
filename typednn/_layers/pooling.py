"""Pooling layers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import torch

from typednn._layers.arguments import per_axis, refusal, require_sides, require_sizes, require_valid
from typednn._layers.elementwise import WithoutSettings
from typednn._layers.variables import CeilMode, Dilation, Kernel, OutputSize, Padding, ReturnIndices, Stride
from typednn._module import Module
from typednn._torch_private import MaxPoolBase


def _require_window(
    layer: object, axes: int, kernel: object, stride: object, padding: object, gaps: object = 1
) -> None:
    window = require_sides(layer, axes, 1, "kernel_size", kernel)
    require_valid(layer, kernel_size=window, padding=require_sides(layer, axes, 0, "padding", padding))
    require_sides(layer, axes, 1, "dilation", gaps)
    require_sides(layer, axes, 1, "stride", window if stride is None else stride)


def _in_reverse_order(input: torch.Tensor) -> torch.Tensor:
    # Negation would wrap around for unsigned integers and the smallest signed one.
    return -input if input.is_floating_point() else ~input


# torch.fx cannot trace a branch on an element type, so it records this call whole.
torch.fx.wrap("_in_reverse_order")


class _Extreme(torch.nn.Module):
    _axes: ClassVar[int] = 2

    def __init__(
        self,
        kernel_size: int | tuple[int, ...],
        stride: int | tuple[int, ...] | None = None,
        padding: int | tuple[int, ...] = 0,
        dilation: int | tuple[int, ...] = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        _require_window(self, self._axes, kernel_size, stride, padding, dilation)
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)


class MaxPool2D(
    _Extreme, torch.nn.MaxPool2d, Module[Any], Generic[Kernel, Stride, Padding, Dilation, ReturnIndices, CeilMode]
):
    """The largest value in each window of an image, as `torch.nn.MaxPool2d`.

    Shapes: `(batch, channels, height, width)` to `(batch, channels, height', width')`, with or without
    the batch. Sides shrink as in `Conv2D`; the stride is the kernel size unless given.
    With `return_indices` the result is a pair: the values, and where each came from.

    >>> MaxPool2D(2)(torch.zeros(4, 8, 28, 28)).shape
    torch.Size([4, 8, 14, 14])
    """

    if TYPE_CHECKING:

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class MinPool2D(
    _Extreme, MaxPoolBase, Module[Any], Generic[Kernel, Stride, Padding, Dilation, ReturnIndices, CeilMode]
):
    """The smallest value in each window of an image. Takes the arguments of `MaxPool2D`; padding never wins.

    Shapes: those of `MaxPool2D`.

    >>> MinPool2D(2)(torch.tensor([[[4.0, 2.0], [3.0, 5.0]]]))
    tensor([[[2.]]])
    """

    # TorchScript works out the type of the result from `return_indices`, but only if none is written.
    def forward(self, input: torch.Tensor):  # type: ignore[no-untyped-def]
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        if self.return_indices:
            values, indices = torch.nn.functional.max_pool2d_with_indices(_in_reverse_order(input), *window)  # type: ignore[arg-type]
            return _in_reverse_order(values), indices
        else:
            return _in_reverse_order(torch.max_pool2d(_in_reverse_order(input), *window))


class AvgPool2D(torch.nn.AvgPool2d, Module[Any], Generic[Kernel, Stride, Padding, CeilMode]):
    """The mean of each window of an image, as `torch.nn.AvgPool2d`.

    Shapes: those of `MaxPool2D`.

    >>> AvgPool2D(2)(torch.tensor([[[4.0, 2.0], [1.0, 5.0]]]))
    tensor([[[3.]]])
    """

    def __init__(
        self,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] | None = None,
        padding: int | tuple[int, int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        _require_window(self, 2, kernel_size, stride, padding)
        if divisor_override == 0:
            raise refusal(self, "divisor_override must not be 0")
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


class _Adaptive(torch.nn.Module):
    _axes: ClassVar[int]

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        sides: Any = output_size
        if isinstance(sides, Sequence) and len(sides) != self._axes:
            several = "a pair" if self._axes == 2 else self._axes
            raise refusal(self, f"output_size must be one size or {several} of them, got {output_size!r}")
        for side in per_axis(sides):
            require_sizes(self, output_size=0 if side is None else side)
        super().__init__((None,) * self._axes if sides is None else sides)


class AdaptiveAvgPool2D(_Adaptive, torch.nn.AdaptiveAvgPool2d, Module[Any], Generic[OutputSize]):
    """Averages an image of any size down to `output_size`, as `torch.nn.AdaptiveAvgPool2d`.

    Shapes: `(batch, channels, height, width)` to `(batch, channels, *output_size)`, with or without
    the batch. A side given as None stays as it is.

    >>> AdaptiveAvgPool2D((2, None))(torch.zeros(4, 8, 9, 7)).shape
    torch.Size([4, 8, 2, 7])
    """

    _axes = 2


class MaxPool1D(
    _Extreme, torch.nn.MaxPool1d, Module[Any], Generic[Kernel, Stride, Padding, Dilation, ReturnIndices, CeilMode]
):
    """The largest value in each window of a sequence, as `torch.nn.MaxPool1d`.

    Shapes: those of `MaxPool2D`, with a length for the height and width.

    >>> MaxPool1D(2)(torch.zeros(4, 8, 6)).shape
    torch.Size([4, 8, 3])
    """

    _axes = 1

    if TYPE_CHECKING:

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class AvgPool1D(torch.nn.AvgPool1d, Module[Any], Generic[Kernel, Stride, Padding, CeilMode]):
    """The mean of each window of a sequence, as `torch.nn.AvgPool1d`.

    Shapes: those of `MaxPool1D`.

    >>> AvgPool1D(2)(torch.zeros(4, 8, 6)).shape
    torch.Size([4, 8, 3])
    """

    def __init__(
        self,
        kernel_size: int | tuple[int],
        stride: int | tuple[int] | None = None,
        padding: int | tuple[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        _require_window(self, 1, kernel_size, stride, padding)
        super().__init__(kernel_size, stride or kernel_size, padding, ceil_mode, count_include_pad)


class AdaptiveAvgPool1D(_Adaptive, torch.nn.AdaptiveAvgPool1d, Module[Any], Generic[OutputSize]):
    """Averages a sequence of any size down to `output_size`, as `torch.nn.AdaptiveAvgPool1d`.

    Shapes: those of `AdaptiveAvgPool2D`, with a length for the height and width.

    >>> AdaptiveAvgPool1D(3)(torch.zeros(4, 8, 6)).shape
    torch.Size([4, 8, 3])
    """

    _axes = 1


class MaxPool3D(
    _Extreme, torch.nn.MaxPool3d, Module[Any], Generic[Kernel, Stride, Padding, Dilation, ReturnIndices, CeilMode]
):
    """The largest value in each window of a volume, as `torch.nn.MaxPool3d`.

    Shapes: those of `MaxPool2D`, with a depth before the height.

    >>> MaxPool3D(2)(torch.zeros(4, 8, 6, 6, 6)).shape
    torch.Size([4, 8, 3, 3, 3])
    """

    _axes = 3

    if TYPE_CHECKING:

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class AvgPool3D(torch.nn.AvgPool3d, Module[Any], Generic[Kernel, Stride, Padding, CeilMode]):
    """The mean of each window of a volume, as `torch.nn.AvgPool3d`.

    Shapes: those of `MaxPool3D`.

    >>> AvgPool3D(2)(torch.zeros(4, 8, 6, 6, 6)).shape
    torch.Size([4, 8, 3, 3, 3])
    """

    def __init__(
        self,
        kernel_size: int | tuple[int, int, int],
        stride: int | tuple[int, int, int] | None = None,
        padding: int | tuple[int, int, int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        _require_window(self, 3, kernel_size, stride, padding)
        if divisor_override == 0:
            raise refusal(self, "divisor_override must not be 0")
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


class AdaptiveAvgPool3D(_Adaptive, torch.nn.AdaptiveAvgPool3d, Module[Any], Generic[OutputSize]):
    """Averages a volume of any size down to `output_size`, as `torch.nn.AdaptiveAvgPool3d`.

    Shapes: those of `AdaptiveAvgPool2D`, with a depth before the height.

    >>> AdaptiveAvgPool3D(3)(torch.zeros(4, 8, 6, 6, 6)).shape
    torch.Size([4, 8, 3, 3, 3])
    """

    _axes = 3


class GlobalAvgPool(WithoutSettings):
    """The mean of each channel of an image.

    Shapes: `(batch, channels, height, width)` to `(batch, channels)`, with or without the batch.

    >>> GlobalAvgPool()(torch.tensor([[[4.0, 2.0], [1.0, 5.0]]]))
    tensor([3.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.mean(input, (-2, -1))


class GlobalMaxPool(WithoutSettings):
    """The largest value of each channel of an image.

    Shapes: `(batch, channels, height, width)` to `(batch, channels)`, with or without the batch.

    >>> GlobalMaxPool()(torch.tensor([[[4.0, 2.0], [1.0, 5.0]]]))
    tensor([5.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.amax(input, (-2, -1))


class GlobalMinPool(WithoutSettings):
    """The smallest value of each channel of an image.

    Shapes: `(batch, channels, height, width)` to `(batch, channels)`, with or without the batch.

    >>> GlobalMinPool()(torch.tensor([[[4.0, 2.0], [1.0, 5.0]]]))
    tensor([1.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.amin(input, (-2, -1))
