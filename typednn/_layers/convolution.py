"""Convolutions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

import torch

from typednn._layers.arguments import (
    refusal,
    require_divides,
    require_pair,
    require_single,
    require_sizes,
    target_device,
)
from typednn._layers.printing import with_device
from typednn._layers.variables import (
    D,
    Dilation,
    E,
    Groups,
    In,
    Kernel,
    Out,
    OutputPadding,
    Padding,
    Stride,
    To,
    Untyped,
)
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter

Sides = TypeVar("Sides", bound=tuple[int, ...])


def _require_channels(layer: object, in_channels: int, out_channels: int, groups: int) -> None:
    require_sizes(layer, in_channels=in_channels, out_channels=out_channels)
    require_sizes(layer, 1, groups=groups)
    require_divides(layer, "groups", groups, in_channels=in_channels, out_channels=out_channels)


def _window(
    layer: object,
    require: Callable[[object, int, str, object], Sides],
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
) -> tuple[Sides, Sides, Sides | str, Sides]:
    """The last four arguments, checked and given a size for each axis by `require`."""
    kernel = require(layer, 1, "kernel_size", kernel_size)
    steps = require(layer, 1, "stride", stride)
    gaps = require(layer, 1, "dilation", dilation)
    if not isinstance(padding, str):
        return kernel, steps, require(layer, 0, "padding", padding), gaps
    if padding not in ("same", "valid"):
        raise refusal(layer, f'padding must be "same", "valid" or a size, got {padding!r}')
    if padding == "same" and any(step != 1 for step in steps):
        raise refusal(layer, f'padding="same" needs a stride of 1, got {steps}')
    return kernel, steps, padding, gaps


class Conv1D(torch.nn.Conv1d, Module[D], Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]):
    """A convolution over sequences, as `torch.nn.Conv1d`.

    Shapes: `(batch, In, length)` to `(batch, Out, length')`, with or without the batch.
    The length becomes `(length + 2 * Padding - Dilation * (Kernel - 1) - 1) // Stride + 1`.

    >>> Conv1D(1, 8, 5, stride=2)(torch.zeros(4, 1, 28)).shape
    torch.Size([4, 8, 12])
    """

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[Out, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        def forward(self, input: torch.Tensor) -> torch.Tensor: ...
        @overload
        def to_device(self, device: To) -> "Conv1D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "Conv1D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int],
        stride: int | tuple[int] = 1,
        padding: str | int | tuple[int] = 0,
        dilation: int | tuple[int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _require_channels(self, in_channels, out_channels, groups)
        window = _window(self, require_single, kernel_size, stride, padding, dilation)
        target = target_device(device)
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, target, dtype)
        self.device = target

    def extra_repr(self) -> str:
        return with_device(super().extra_repr, self.device)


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
        _require_channels(self, in_channels, out_channels, groups)
        window = _window(self, require_pair, kernel_size, stride, padding, dilation)
        target = target_device(device)
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, target, dtype)
        self.device = target

    def extra_repr(self) -> str:
        return with_device(super().extra_repr, self.device)


class ConvTranspose2D(
    torch.nn.ConvTranspose2d,
    Module[D],
    Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding],
):
    """A transposed convolution, which enlarges images, as `torch.nn.ConvTranspose2d`.

    Shapes: `(batch, In, height, width)` to `(batch, Out, height', width')`, with or without the batch.
    A side becomes `(side - 1) * Stride - 2 * Padding + Dilation * (Kernel - 1) + output_padding + 1`,
    unless the call gives `output_size`.

    >>> ConvTranspose2D(8, 1, 2, stride=2)(torch.zeros(4, 8, 14, 14)).shape
    torch.Size([4, 1, 28, 28])
    """

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[In, Any, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        def forward(self, input: torch.Tensor, output_size: Sequence[int] | None = None) -> torch.Tensor: ...
        @overload
        def to_device(
            self, device: To
        ) -> "ConvTranspose2D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "ConvTranspose2D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] = 0,
        output_padding: int | tuple[int, int] = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | tuple[int, int] = 1,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _require_channels(self, in_channels, out_channels, groups)
        kernel_size = require_pair(self, 1, "kernel_size", kernel_size)
        stride = require_pair(self, 1, "stride", stride)
        padding = require_pair(self, 0, "padding", padding)
        extra = require_pair(self, 0, "output_padding", output_padding)
        dilation = require_pair(self, 1, "dilation", dilation)
        if any(added >= max(step, gap) for added, step, gap in zip(extra, stride, dilation, strict=True)):
            raise refusal(self, f"output_padding={extra} must be less than stride={stride} or dilation={dilation}")
        target = target_device(device)
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            extra,
            groups,
            bias,
            dilation,
            padding_mode,
            target,
            dtype,
        )
        self.device = target

    def extra_repr(self) -> str:
        return with_device(super().extra_repr, self.device)
