"""One step of a recurrent layer."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.variables import D, E, Hidden, In, To, Untyped
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim


class _Cell(WeightedTwin, Generic[D]):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, 1, input_size=input_size, hidden_size=hidden_size)
        target: Any = target_device(device)
        super().__init__(input_size, hidden_size, bias, target, dtype)
        self.device = target


class LSTMCell(_Cell[D], torch.nn.LSTMCell, Module[D], Generic[D, In, Hidden, E]):
    """One step of an `LSTM`, as `torch.nn.LSTMCell`.

    Shapes: `(batch, In)`, and perhaps `(h, c)`, to `(h, c)`, each `(batch, Hidden)`, with or without the batch.

    >>> LSTMCell(3, 8)(torch.zeros(4, 3))[0].shape
    torch.Size([4, 8])
    """

    if TYPE_CHECKING:
        input_size: Dim[In]
        hidden_size: Dim[Hidden]

        @overload
        def to_device(self, device: To) -> "LSTMCell[To, In, Hidden, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "LSTMCell[Any, In, Hidden, E]": ...
        def to_device(self, device: Any) -> Any: ...


class GRUCell(_Cell[D], torch.nn.GRUCell, Module[D], Generic[D, In, Hidden, E]):
    """One step of a `GRU`, as `torch.nn.GRUCell`.

    Shapes: `(batch, In)`, and perhaps `h`, to `h`, which is `(batch, Hidden)`, with or without the batch.

    >>> GRUCell(3, 8)(torch.zeros(4, 3)).shape
    torch.Size([4, 8])
    """

    if TYPE_CHECKING:
        input_size: Dim[In]
        hidden_size: Dim[Hidden]

        @overload
        def to_device(self, device: To) -> "GRUCell[To, In, Hidden, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "GRUCell[Any, In, Hidden, E]": ...
        def to_device(self, device: Any) -> Any: ...
