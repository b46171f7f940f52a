"""Look-up tables."""

from typing import TYPE_CHECKING, Any, Generic, Self, overload

import torch

from typednn._layers.arguments import refusal, require_sizes, target_device
from typednn._layers.variables import D, E, To, Untyped, Vocab, Width
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


def _table_device(
    layer: object, rows: int, width: int, padding_idx: int | None, weight: torch.Tensor | None, device: Any
) -> Any:
    """Checks the arguments, and gives the device of the table."""
    require_sizes(layer, num_embeddings=rows, embedding_dim=width)
    if padding_idx and not -rows <= padding_idx < rows:
        raise refusal(layer, f"padding_idx={padding_idx} is not among the num_embeddings={rows} ids")
    if weight is not None and weight.shape != (rows, width):
        raise refusal(layer, f"_weight must have shape {rows, width}, got {tuple(weight.shape)}")
    return target_device(device) if weight is None else weight.device


class Embedding(WeightedTwin, torch.nn.Embedding, Module[D], Generic[D, Vocab, Width, E]):
    """Looks up a learnt vector for each integer id below `Vocab`, as `torch.nn.Embedding`.

    Shapes: int64 or int32 ids `(...)` to `(..., Width)`.

    >>> Embedding(100, 16)(torch.tensor([[5, 7, 99]])).shape
    torch.Size([1, 3, 16])
    """

    if TYPE_CHECKING:
        num_embeddings: Dim[Vocab]
        embedding_dim: Dim[Width]
        weight: Parameter[D, E, tuple[Vocab, Width]]

        @classmethod
        def from_pretrained(
            cls,
            embeddings: torch.Tensor,
            freeze: bool = True,
            padding_idx: int | None = None,
            max_norm: float | None = None,
            norm_type: float = 2.0,
            scale_grad_by_freq: bool = False,
            sparse: bool = False,
        ) -> Self: ...
        @overload
        def to_device(self, device: To) -> "Embedding[To, Vocab, Width, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "Embedding[Any, Vocab, Width, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: torch.Tensor | None = None,
        _freeze: bool = False,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        target = _table_device(self, num_embeddings, embedding_dim, padding_idx, _weight, device)
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight, _freeze)
        super().__init__(num_embeddings, embedding_dim, *options, target, dtype)
        self.device = target


class EmbeddingBag(WeightedTwin, torch.nn.EmbeddingBag, Module[D], Generic[D, Vocab, Width, E]):
    """The sum, mean or maximum of the vectors for each bag of ids, as `torch.nn.EmbeddingBag`.

    Shapes: ids `(bags, length)`, or `(n,)` with the `offsets` at which bags start, to `(bags, Width)`.

    >>> EmbeddingBag(100, 16)(torch.tensor([[5, 7, 99]])).shape
    torch.Size([1, 16])
    """

    if TYPE_CHECKING:
        num_embeddings: Dim[Vocab]
        embedding_dim: Dim[Width]
        weight: Parameter[D, E, tuple[Vocab, Width]]

        @overload
        def to_device(self, device: To) -> "EmbeddingBag[To, Vocab, Width, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "EmbeddingBag[Any, Vocab, Width, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: torch.Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        target = _table_device(self, num_embeddings, embedding_dim, padding_idx, _weight, device)
        options = (max_norm, norm_type, scale_grad_by_freq, mode, sparse, _weight, include_last_offset, padding_idx)
        super().__init__(num_embeddings, embedding_dim, *options, target, dtype)
        self.device = target
