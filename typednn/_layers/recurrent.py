"""Recurrent layers."""

from types import FunctionType
from typing import TYPE_CHECKING, Any, Final, Generic, overload

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._layers.arguments import require_sizes, require_valid, target_device
from typednn._layers.variables import BatchFirst, Bidirectional, D, E, Hidden, In, Layers, ProjSize, To, Untyped
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim

_UNSCRIPTED: Final = ["device", *torch.nn.RNNBase.__jit_unused_properties__]


def _renamed(method: Any) -> Any:
    """torch's own method under another name.

    TorchScript knows the overloads of `forward` by that name, and refuses them in a class that is written elsewhere.
    """
    return FunctionType(method.__code__, method.__globals__, "inherited", method.__defaults__, method.__closure__)


class LSTM(
    WeightedTwin, torch.nn.LSTM, Module[D], Generic[D, In, Hidden, E, Layers, Bidirectional, BatchFirst, ProjSize]
):
    """Long short-term memory over a sequence, as `torch.nn.LSTM`. Gives `output, (h, c)`, and may be given `(h, c)`.

    Shapes: `(length, batch, In)` to `(length, batch, directions * Hidden)`, the first two swapped with
    `batch_first`. `h` and `c` are `(directions * num_layers, batch, Hidden)`. All may leave out the batch.
    A `proj_size` replaces `Hidden` in the output and `h`.

    >>> output, (h, c) = LSTM(3, 8, bidirectional=True)(torch.zeros(5, 4, 3))
    >>> output.shape, h.shape
    (torch.Size([5, 4, 16]), torch.Size([2, 4, 8]))
    """

    if TYPE_CHECKING:
        input_size: Dim[In]
        hidden_size: Dim[Hidden]
        num_layers: Dim[Layers]

        # The names of the weights, such as `weight_ih_l0`, depend on the arguments.
        def __getattr__(self, name: str) -> Any: ...
        def forward(
            self, input: torch.Tensor | PackedSequence, hx: tuple[torch.Tensor, ...] | None = None
        ) -> tuple[Any, tuple[torch.Tensor, torch.Tensor]]: ...
        @overload
        def to_device(self, device: To) -> "LSTM[To, In, Hidden, E, Layers, Bidirectional, BatchFirst, ProjSize]": ...
        @overload
        def to_device(
            self, device: Untyped
        ) -> "LSTM[Any, In, Hidden, E, Layers, Bidirectional, BatchFirst, ProjSize]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, 1, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        require_sizes(self, proj_size=proj_size)
        require_valid(self, hidden_size=hidden_size, proj_size=proj_size)
        target = target_device(device)
        settings = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(*settings, proj_size, device=target, dtype=dtype)
        self.device = target

    if not TYPE_CHECKING:
        __jit_unused_properties__ = _UNSCRIPTED
        forward = _renamed(torch.nn.LSTM.forward)
        __overloads__ = {"forward": ["_scripted"]}

        @torch.jit.export
        def _scripted(self, input: torch.Tensor, hx: tuple[torch.Tensor, torch.Tensor] | None = None):
            """`forward` with the types that TorchScript needs."""
            axis, is_single = 0 if self.batch_first else 1, input.dim() == 2
            batch = input.unsqueeze(axis) if is_single else input
            if hx is None:
                h = batch.new_zeros(self.get_expected_hidden_size(batch, None))
                c = batch.new_zeros(self.get_expected_cell_size(batch, None))
            else:
                h, c = (hx[0].unsqueeze(1), hx[1].unsqueeze(1)) if is_single else hx
            self.check_forward_args(batch, (h, c), None)
            settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
            output, h, c = torch.lstm(batch, [h, c], self._flat_weights, *settings)
            return (output.squeeze(axis), (h.squeeze(1), c.squeeze(1))) if is_single else (output, (h, c))


class GRU(WeightedTwin, torch.nn.GRU, Module[D], Generic[D, In, Hidden, E, Layers, Bidirectional, BatchFirst]):
    """A gated recurrent unit over a sequence, as `torch.nn.GRU`. Gives `output, h`, and may be given `h`.

    Shapes: `(length, batch, In)` to `(length, batch, directions * Hidden)`, the first two swapped with
    `batch_first`. `h` is `(directions * num_layers, batch, Hidden)`. All may leave out the batch.

    >>> output, h = GRU(3, 8, 2, batch_first=True)(torch.zeros(4, 5, 3))
    >>> output.shape, h.shape
    (torch.Size([4, 5, 8]), torch.Size([2, 4, 8]))
    """

    if TYPE_CHECKING:
        input_size: Dim[In]
        hidden_size: Dim[Hidden]
        num_layers: Dim[Layers]

        # The names of the weights, such as `weight_ih_l0`, depend on the arguments.
        def __getattr__(self, name: str) -> Any: ...
        def forward(
            self, input: torch.Tensor | PackedSequence, hx: torch.Tensor | None = None
        ) -> tuple[Any, torch.Tensor]: ...
        @overload
        def to_device(self, device: To) -> "GRU[To, In, Hidden, E, Layers, Bidirectional, BatchFirst]": ...
        @overload
        def to_device(self, device: Untyped) -> "GRU[Any, In, Hidden, E, Layers, Bidirectional, BatchFirst]": ...
        def to_device(self, device: Any) -> Any: ...
    else:
        __jit_unused_properties__ = _UNSCRIPTED
        forward = _renamed(torch.nn.GRU.forward)
        __overloads__ = {"forward": ["_scripted"]}

        @torch.jit.export
        def _scripted(self, input: torch.Tensor, hx: torch.Tensor | None = None):
            """`forward` with the types that TorchScript needs."""
            axis, is_single = 0 if self.batch_first else 1, input.dim() == 2
            batch = input.unsqueeze(axis) if is_single else input
            if hx is None:
                h = batch.new_zeros(self.get_expected_hidden_size(batch, None))
            else:
                h = hx.unsqueeze(1) if is_single else hx
            self.check_forward_args(batch, h, None)
            settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
            output, h = torch.gru(batch, h, self._flat_weights, *settings)
            return (output.squeeze(axis), h.squeeze(1)) if is_single else (output, h)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, 1, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        target = target_device(device)
        settings = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(*settings, device=target, dtype=dtype)
        self.device = target


class RNN(WeightedTwin, torch.nn.RNN, Module[D], Generic[D, In, Hidden, E, Layers, Bidirectional, BatchFirst]):
    """A plain recurrent layer over a sequence, as `torch.nn.RNN`.

    Shapes: those of `GRU`.

    >>> RNN(3, 8)(torch.zeros(5, 4, 3))[0].shape
    torch.Size([5, 4, 8])
    """

    if TYPE_CHECKING:
        input_size: Dim[In]
        hidden_size: Dim[Hidden]
        num_layers: Dim[Layers]

        # The names of the weights, such as `weight_ih_l0`, depend on the arguments.
        def __getattr__(self, name: str) -> Any: ...
        def forward(
            self, input: torch.Tensor | PackedSequence, hx: torch.Tensor | None = None
        ) -> tuple[Any, torch.Tensor]: ...
        @overload
        def to_device(self, device: To) -> "RNN[To, In, Hidden, E, Layers, Bidirectional, BatchFirst]": ...
        @overload
        def to_device(self, device: Untyped) -> "RNN[Any, In, Hidden, E, Layers, Bidirectional, BatchFirst]": ...
        def to_device(self, device: Any) -> Any: ...
    else:
        __jit_unused_properties__ = _UNSCRIPTED
        forward = _renamed(torch.nn.RNN.forward)
        __overloads__ = {"forward": ["_scripted"]}

        @torch.jit.export
        def _scripted(self, input: torch.Tensor, hx: torch.Tensor | None = None):
            """`forward` with the types that TorchScript needs."""
            axis, is_single = 0 if self.batch_first else 1, input.dim() == 2
            batch = input.unsqueeze(axis) if is_single else input
            if hx is None:
                h = batch.new_zeros(self.get_expected_hidden_size(batch, None))
            else:
                h = hx.unsqueeze(1) if is_single else hx
            self.check_forward_args(batch, h, None)
            settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
            if self.mode == "RNN_TANH":
                output, h = torch.rnn_tanh(batch, h, self._flat_weights, *settings)
            else:
                output, h = torch.rnn_relu(batch, h, self._flat_weights, *settings)
            return (output.squeeze(axis), h.squeeze(1)) if is_single else (output, h)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, 1, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        target = target_device(device)
        settings = (input_size, hidden_size, num_layers, nonlinearity, bias, batch_first, dropout, bidirectional)
        super().__init__(*settings, device=target, dtype=dtype)
        self.device = target
