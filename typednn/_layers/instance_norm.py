"""Normalisation of each channel of each sample."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.variables import C, D, E, To, Untyped
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim


class _PerSample(WeightedTwin, Generic[D]):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        require_sizes(self, num_features=num_features)
        target: Any = target_device(device)
        # Older versions of torch have no `bias` argument.
        options = {} if bias or not affine else {"bias": False}
        super().__init__(num_features, eps, momentum, affine, track_running_stats, target, dtype, **options)
        self.device = target


class InstanceNorm1D(_PerSample[D], torch.nn.InstanceNorm1d, Module[D], Generic[D, C, E]):
    """Normalises each channel of a sequence by itself, as `torch.nn.InstanceNorm1d`.

    Shapes: `(batch, C, length)` to the same, with or without the batch.

    >>> InstanceNorm1D(3)(torch.ones(2, 3, 4)).shape
    torch.Size([2, 3, 4])
    """

    if TYPE_CHECKING:
        num_features: Dim[C]

        @overload
        def to_device(self, device: To) -> "InstanceNorm1D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "InstanceNorm1D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...


class InstanceNorm2D(_PerSample[D], torch.nn.InstanceNorm2d, Module[D], Generic[D, C, E]):
    """Normalises each channel of an image by itself, as `torch.nn.InstanceNorm2d`.

    Shapes: `(batch, C, height, width)` to the same, with or without the batch.

    >>> InstanceNorm2D(3)(torch.ones(2, 3, 4, 4)).shape
    torch.Size([2, 3, 4, 4])
    """

    if TYPE_CHECKING:
        num_features: Dim[C]

        @overload
        def to_device(self, device: To) -> "InstanceNorm2D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "InstanceNorm2D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...


class InstanceNorm3D(_PerSample[D], torch.nn.InstanceNorm3d, Module[D], Generic[D, C, E]):
    """Normalises each channel of a volume by itself, as `torch.nn.InstanceNorm3d`.

    Shapes: `(batch, C, depth, height, width)` to the same, with or without the batch.

    >>> InstanceNorm3D(3)(torch.ones(2, 3, 4, 4, 4)).shape
    torch.Size([2, 3, 4, 4, 4])
    """

    if TYPE_CHECKING:
        num_features: Dim[C]

        @overload
        def to_device(self, device: To) -> "InstanceNorm3D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "InstanceNorm3D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...
