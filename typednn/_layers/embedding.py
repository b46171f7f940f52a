"""Look-up tables."""

from typing import TYPE_CHECKING, Any, Generic, Self, overload

import torch

from typednn._layers.arguments import refusal, require_sizes, target_device
from typednn._layers.variables import D, E, To, Untyped, Vocab, Width
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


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
        require_sizes(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if padding_idx and not -num_embeddings <= padding_idx < num_embeddings:
            raise refusal(self, f"padding_idx={padding_idx} is not among the num_embeddings={num_embeddings} ids")
        if _weight is not None and _weight.shape != (num_embeddings, embedding_dim):
            raise refusal(self, f"_weight must have shape {num_embeddings, embedding_dim}, got {tuple(_weight.shape)}")
        target = target_device(device) if _weight is None else _weight.device
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight, _freeze)
        super().__init__(num_embeddings, embedding_dim, *options, target, dtype)
        self.device = target
