"""Layers that rearrange or resize a tensor's axes."""

from collections.abc import Sequence
from typing import Any, Generic

import torch

from typednn._layers.arguments import per_axis, refusal, require_sizes
from typednn._layers.variables import Axis, End, Mode, ScaleFactor, Shape, Size, Start
from typednn._module import Module


class Flatten(torch.nn.Flatten, Module[Any], Generic[Start, End]):
    """Merges the axes from `start_dim` to `end_dim` into one, as `torch.nn.Flatten`.

    Shapes: by default `(batch, a, b, ...)` to `(batch, a * b * ...)`.

    >>> Flatten()(torch.zeros(8, 3, 4, 4)).shape
    torch.Size([8, 48])
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        # With mixed signs the order depends on the rank of the input.
        if start_dim > end_dim and (start_dim < 0) == (end_dim < 0):
            raise refusal(self, f"start_dim={start_dim} comes after end_dim={end_dim}")
        super().__init__(start_dim, end_dim)


class Unflatten(torch.nn.Unflatten, Module[Any], Generic[Axis, Shape]):
    """Splits the axis `dim` into several, as `torch.nn.Unflatten`.

    Shapes: any shape to the same with `unflattened_size` for that axis. One size may be -1.

    >>> Unflatten(1, (3, -1))(torch.zeros(8, 12)).shape
    torch.Size([8, 3, 4])
    """


class PixelShuffle(torch.nn.PixelShuffle, Module[Any], Generic[ScaleFactor]):
    """Trades channels for a larger image, as `torch.nn.PixelShuffle`.

    Shapes: `(..., C * r * r, height, width)` to `(..., C, height * r, width * r)`.

    >>> PixelShuffle(2)(torch.zeros(8, 3, 3)).shape
    torch.Size([2, 6, 6])
    """

    def __init__(self, upscale_factor: int) -> None:
        require_sizes(self, 1, upscale_factor=upscale_factor)
        super().__init__(upscale_factor)


class PixelUnshuffle(torch.nn.PixelUnshuffle, Module[Any], Generic[ScaleFactor]):
    """Trades the size of an image for more channels, as `torch.nn.PixelUnshuffle`.

    Shapes: `(..., C, height * r, width * r)` to `(..., C * r * r, height, width)`.

    >>> PixelUnshuffle(2)(torch.zeros(2, 6, 6)).shape
    torch.Size([8, 3, 3])
    """

    def __init__(self, downscale_factor: int) -> None:
        require_sizes(self, 1, downscale_factor=downscale_factor)
        super().__init__(downscale_factor)


class Reshape(Module[Any], Generic[Shape]):
    """Gives the elements a new shape, as `torch.reshape`. The sizes come one by one or in a tuple.

    Shapes: any shape with as many elements to `shape`, which includes the batch. One size may be -1,
    for whatever is left over.

    >>> Reshape(-1, 3, 4)(torch.zeros(8, 12)).shape
    torch.Size([8, 3, 4])
    """

    def __init__(self, shape: int | Sequence[int], *more: int) -> None:
        sizes = (*per_axis(shape), *more)
        for size in sizes:
            require_sizes(self, -1, shape=size)
        if sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes):
            raise refusal(self, f"shape={sizes} does not say what -1 stands for; use it once, and not beside 0")
        super().__init__()
        self.shape: tuple[int, ...] = sizes

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.reshape(input, self.shape)

    def extra_repr(self) -> str:
        return f"shape={self.shape}"


class Upsample(torch.nn.Upsample, Module[Any], Generic[Size, ScaleFactor, Mode]):
    """Resizes sequences, images or volumes to `size` or by `scale_factor`, as `torch.nn.Upsample`.

    Shapes: `(batch, channels, *sides)` to `(batch, channels, *new_sides)`, with one to three sides.

    >>> Upsample(scale_factor=2)(torch.zeros(4, 8, 5, 7)).shape
    torch.Size([4, 8, 10, 14])
    """

    def __init__(
        self,
        size: int | tuple[int, ...] | None = None,
        scale_factor: float | tuple[float, ...] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise refusal(self, f"give either size or scale_factor, got size={size} and scale_factor={scale_factor}")
        for side in per_axis(size) if size is not None else ():
            require_sizes(self, 1, size=side)
        if scale_factor is not None and not all(factor > 0 for factor in per_axis(scale_factor)):
            raise refusal(self, f"scale_factor must be more than 0, got {scale_factor}")
        super().__init__(size, scale_factor, mode, align_corners, recompute_scale_factor)
