"""Normalisation over a sample, a group of channels or the batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, overload

import torch

from typednn._layers.arguments import per_axis, require_shape, require_sizes, require_valid, target_device
from typednn._layers.variables import C, D, E, Groups, To, Untyped, W
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._torch_private import BatchNormBase, is_scripting
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter, Tensor

if TYPE_CHECKING:
    from typednn._dtypes import I64


class LayerNorm(WeightedTwin, torch.nn.LayerNorm, Module[D], Generic[D, W, E]):
    """Normalises each sample over its last axes, then scales and shifts it, as `torch.nn.LayerNorm`.

    Shapes: `(..., W)` to the same. `W` may be several sizes.

    >>> LayerNorm(2)(torch.tensor([10.0, 30.0])).round().tolist()
    [-1.0, 1.0]
    """

    if TYPE_CHECKING:
        weight: Parameter[D, E, tuple[Any, ...]] | Any
        bias: Parameter[D, E, tuple[Any, ...]] | Any

        @overload
        def to_device(self, device: To) -> "LayerNorm[To, W, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "LayerNorm[Any, W, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_shape(self, "normalized_shape", normalized_shape)
        target = target_device(device)
        super().__init__(per_axis(normalized_shape), eps, elementwise_affine, bias, target, dtype)
        self.device = target


class RMSNorm(WeightedTwin, torch.nn.RMSNorm, Module[D], Generic[D, W, E]):
    """Divides each sample by its root mean square over the last axes, then scales it, as `torch.nn.RMSNorm`.

    Shapes: `(..., W)` to the same. `W` may be several sizes.

    >>> RMSNorm(2)(torch.tensor([-30.0, 30.0])).round().tolist()
    [-1.0, 1.0]
    """

    if TYPE_CHECKING:
        weight: Parameter[D, E, tuple[Any, ...]] | Any

        @overload
        def to_device(self, device: To) -> "RMSNorm[To, W, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "RMSNorm[Any, W, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_shape(self, "normalized_shape", normalized_shape)
        target = target_device(device)
        super().__init__(per_axis(normalized_shape), eps, elementwise_affine, target, dtype)
        self.device = target


class GroupNorm(WeightedTwin, torch.nn.GroupNorm, Module[D], Generic[D, Groups, C, E]):
    """Normalises each sample over groups of its channels and all later axes, as `torch.nn.GroupNorm`.

    Shapes: `(batch, C, ...)` to the same.

    >>> GroupNorm(2, 6)(torch.zeros(4, 6, 8, 8)).shape
    torch.Size([4, 6, 8, 8])
    """

    if TYPE_CHECKING:
        num_groups: Dim[Groups]
        num_channels: Dim[C]
        weight: Parameter[D, E, tuple[C]] | Any
        bias: Parameter[D, E, tuple[C]] | Any

        @overload
        def to_device(self, device: To) -> "GroupNorm[To, Groups, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "GroupNorm[Any, Groups, C, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        require_sizes(self, 1, num_groups=num_groups)
        require_sizes(self, num_channels=num_channels)
        require_valid(self, num_groups=num_groups, num_channels=num_channels)
        target = target_device(device)
        # Older versions of torch have no `bias` argument.
        options = {} if bias or not affine else {"bias": False}
        super().__init__(num_groups, num_channels, eps, affine, target, dtype, **options)
        self.device = target


def _ranks_of(layer: str) -> tuple[int, int]:
    from typednn._rules.layers import TYPED, Built

    layout = Built(TYPED[layer], {}).layout
    assert layout is not None
    return layout.ranks


def _require_rank(input: torch.Tensor, ranks: tuple[int, int]) -> None:
    # As in torch, a `ValueError`. The call of the layer explains it.
    if not ranks[0] <= input.dim() <= ranks[1]:
        raise ValueError(f"batch normalisation got {input.dim()}D input")


# torch.fx cannot trace a branch on a shape, so it records this call whole.
torch.fx.wrap("_require_rank")


class BatchNorm(WeightedTwin, BatchNormBase, Module[D], Generic[D, C, E]):
    """Normalises each channel over the batch and all later axes, however many there are.

    Takes the arguments of `torch.nn.BatchNorm1d`, and has its `state_dict` keys. Training uses the
    statistics of the batch and updates the running ones, which evaluation uses.

    Shapes: `(batch, C, ...)` to the same.

    >>> BatchNorm(3)(torch.zeros(2, 3, 4, 4, 4)).shape
    torch.Size([2, 3, 4, 4, 4])
    """

    _ranks: ClassVar[tuple[int, int]] = _ranks_of("BatchNorm")

    if TYPE_CHECKING:
        num_features: Dim[C]
        weight: Parameter[D, E, tuple[C]] | Any
        bias: Parameter[D, E, tuple[C]] | Any
        running_mean: Tensor[D, E, tuple[C]] | Any
        running_var: Tensor[D, E, tuple[C]] | Any
        num_batches_tracked: Tensor[D, I64, tuple[()]] | Any

        @overload
        def to_device(self, device: To) -> "BatchNorm[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "BatchNorm[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        require_sizes(self, num_features=num_features)
        target = target_device(device)
        # Older versions of torch have no `bias` argument.
        options = {} if bias or not affine else {"bias": False}
        super().__init__(num_features, eps, momentum, affine, track_running_stats, target, dtype, **options)
        self.device = target

    def _check_input_dim(self, input: torch.Tensor) -> None:
        if not is_scripting():
            _require_rank(input, self._ranks)


class BatchNorm1D(BatchNorm[D, C, E], torch.nn.BatchNorm1d):
    """Batch normalisation of vectors or sequences, as `torch.nn.BatchNorm1d`.

    Shapes: `(batch, C)` or `(batch, C, length)` to the same.

    >>> BatchNorm1D(1)(torch.tensor([[10.0], [30.0]])).round().tolist()
    [[-1.0], [1.0]]
    """

    _ranks = _ranks_of("BatchNorm1D")

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "BatchNorm1D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "BatchNorm1D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...


class BatchNorm2D(BatchNorm[D, C, E], torch.nn.BatchNorm2d):
    """Batch normalisation of images, as `torch.nn.BatchNorm2d`.

    Shapes: `(batch, C, height, width)` to the same.

    >>> BatchNorm2D(3)(torch.zeros(2, 3, 8, 8)).shape
    torch.Size([2, 3, 8, 8])
    """

    _ranks = _ranks_of("BatchNorm2D")

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "BatchNorm2D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "BatchNorm2D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...


class BatchNorm3D(BatchNorm[D, C, E], torch.nn.BatchNorm3d):
    """Batch normalisation of volumes, as `torch.nn.BatchNorm3d`.

    Shapes: `(batch, C, depth, height, width)` to the same.

    >>> BatchNorm3D(3)(torch.zeros(2, 3, 4, 4, 4)).shape
    torch.Size([2, 3, 4, 4, 4])
    """

    _ranks = _ranks_of("BatchNorm3D")

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "BatchNorm3D[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "BatchNorm3D[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...
