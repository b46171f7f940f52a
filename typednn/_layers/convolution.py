"""Convolutions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeAlias, overload

import torch

from typednn._layers.arguments import refusal, require_sides, require_sizes, require_valid, target_device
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
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter

Sides: TypeAlias = int | tuple[int, ...]
PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]


class _Windowed(WeightedTwin, Generic[D]):
    _axes: ClassVar[int]

    def _require_window(self, in_channels: int, out_channels: int, groups: int, **window: object) -> dict[str, Any]:
        """The settings of the window, checked and with a size for each axis."""
        require_sizes(self, in_channels=in_channels, out_channels=out_channels)
        require_sizes(self, 1, groups=groups)
        require_valid(self, groups=groups, in_channels=in_channels, out_channels=out_channels)
        return {
            name: require_sides(self, self._axes, 0 if "padding" in name else 1, name, size)
            for name, size in window.items()
        }


class _Convolution(_Windowed[D]):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sides,
        stride: Sides = 1,
        padding: str | Sides = 0,
        dilation: Sides = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        sizes = (in_channels, out_channels, groups)
        window = self._require_window(*sizes, kernel_size=kernel_size, stride=stride, dilation=dilation)
        if not isinstance(padding, str):
            padding = require_sides(self, self._axes, 0, "padding", padding)
        elif padding not in ("same", "valid"):
            raise refusal(self, f'padding must be "same", "valid" or a size, got {padding!r}')
        elif padding == "same" and set(window["stride"]) != {1}:
            raise refusal(self, f'padding="same" needs a stride of 1, got {window["stride"]}')
        target: Any = target_device(device)
        window.update(padding=padding, groups=groups, bias=bias, padding_mode=padding_mode)
        super().__init__(in_channels, out_channels, **window, device=target, dtype=dtype)
        self.device = target


class _Transposed(_Windowed[D]):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sides,
        stride: Sides = 1,
        padding: Sides = 0,
        output_padding: Sides = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sides = 1,
        padding_mode: PaddingMode = "zeros",
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        sides = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation, "output_padding": output_padding}
        window = self._require_window(in_channels, out_channels, groups, padding=padding, **sides)
        extra, steps, gaps = window["output_padding"], window["stride"], window["dilation"]
        if any(added >= max(step, gap) for added, step, gap in zip(extra, steps, gaps, strict=True)):
            raise refusal(self, f"output_padding={extra} must be less than stride={steps} or dilation={gaps}")
        target: Any = target_device(device)
        window.update(groups=groups, bias=bias, padding_mode=padding_mode)
        super().__init__(in_channels, out_channels, **window, device=target, dtype=dtype)
        self.device = target


class Conv1D(
    _Convolution[D], torch.nn.Conv1d, Module[D], Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]
):
    """A convolution over sequences, as `torch.nn.Conv1d`.

    Shapes: `(batch, In, length)` to `(batch, Out, length')`, with or without the batch.
    The length becomes `(length + 2 * Padding - Dilation * (Kernel - 1) - 1) // Stride + 1`.

    >>> Conv1D(1, 8, 5, stride=2)(torch.zeros(4, 1, 28)).shape
    torch.Size([4, 8, 12])
    """

    _axes = 1

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[Out, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        @overload
        def to_device(self, device: To) -> "Conv1D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "Conv1D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        def to_device(self, device: Any) -> Any: ...


class Conv2D(
    _Convolution[D], torch.nn.Conv2d, Module[D], Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]
):
    """A convolution over images, as `torch.nn.Conv2d`.

    Shapes: `(batch, In, height, width)` to `(batch, Out, height', width')`, with or without the batch.
    A side becomes `(side + 2 * Padding - Dilation * (Kernel - 1) - 1) // Stride + 1`.

    >>> Conv2D(1, 8, 5, stride=2)(torch.zeros(4, 1, 28, 28)).shape
    torch.Size([4, 8, 12, 12])
    """

    _axes = 2

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[Out, Any, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        @overload
        def to_device(self, device: To) -> "Conv2D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "Conv2D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        def to_device(self, device: Any) -> Any: ...


class ConvTranspose2D(
    _Transposed[D],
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

    _axes = 2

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


class Conv3D(
    _Convolution[D], torch.nn.Conv3d, Module[D], Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]
):
    """A convolution over volumes, as `torch.nn.Conv3d`.

    Shapes: those of `Conv2D`, with a depth before the height.

    >>> Conv3D(1, 8, 3)(torch.zeros(4, 1, 5, 9, 9)).shape
    torch.Size([4, 8, 3, 7, 7])
    """

    _axes = 3

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[Out, Any, Any, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        @overload
        def to_device(self, device: To) -> "Conv3D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "Conv3D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups]": ...
        def to_device(self, device: Any) -> Any: ...


class ConvTranspose1D(
    _Transposed[D],
    torch.nn.ConvTranspose1d,
    Module[D],
    Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding],
):
    """A transposed convolution, which lengthens sequences, as `torch.nn.ConvTranspose1d`.

    Shapes: those of `ConvTranspose2D`, with a length for the height and width.

    >>> ConvTranspose1D(8, 1, 2, stride=2)(torch.zeros(4, 8, 14)).shape
    torch.Size([4, 1, 28])
    """

    _axes = 1

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[In, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        def forward(self, input: torch.Tensor, output_size: Sequence[int] | None = None) -> torch.Tensor: ...
        @overload
        def to_device(
            self, device: To
        ) -> "ConvTranspose1D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "ConvTranspose1D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        def to_device(self, device: Any) -> Any: ...


class ConvTranspose3D(
    _Transposed[D],
    torch.nn.ConvTranspose3d,
    Module[D],
    Generic[D, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding],
):
    """A transposed convolution, which enlarges volumes, as `torch.nn.ConvTranspose3d`.

    Shapes: those of `ConvTranspose2D`, with a depth before the height.

    >>> ConvTranspose3D(8, 1, 2, stride=2)(torch.zeros(4, 8, 2, 3, 3)).shape
    torch.Size([4, 1, 4, 6, 6])
    """

    _axes = 3

    if TYPE_CHECKING:
        in_channels: Dim[In]
        out_channels: Dim[Out]
        weight: Parameter[D, E, tuple[In, Any, Any, Any, Any]]
        bias: Parameter[D, E, tuple[Out]] | Any

        def forward(self, input: torch.Tensor, output_size: Sequence[int] | None = None) -> torch.Tensor: ...
        @overload
        def to_device(
            self, device: To
        ) -> "ConvTranspose3D[To, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "ConvTranspose3D[Any, In, Out, Kernel, Stride, Padding, Dilation, E, Groups, OutputPadding]": ...
        def to_device(self, device: Any) -> Any: ...
