"""Layers that CUDA has one kernel for. Taken apart, as on the CPU, they would keep more for the backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _rms_norm(x: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> tuple[Tensor, Tensor]:
    wide = _wide(x)
    eps = torch.finfo(wide.dtype).eps if eps is None else eps
    scale = (wide.pow(2).mean(tuple(range(-len(shape), 0)), keepdim=True) + eps).rsqrt()
    return (wide * scale if weight is None else wide * scale * weight).to(x.dtype).contiguous(), scale


def _rms_norm_backward(
    gradient: Tensor, x: Tensor, shape: list[int], scale: Tensor, weight: Tensor | None, wanted: list[bool]
) -> tuple[Tensor | None, Tensor | None]:
    normalized, gradient = x * scale, _wide(gradient)
    weighted = gradient if weight is None else gradient * weight
    along = (weighted * normalized).mean(tuple(range(-len(shape), 0)), keepdim=True)
    of_input = ((weighted - normalized * along) * scale).to(x.dtype).contiguous() if wanted[0] else None
    if weight is None or not wanted[1]:
        return of_input, None
    return of_input, (gradient * normalized).sum_to_size(weight.shape).to(weight.dtype)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    from_input: Tensor, from_hidden: Tensor, cell: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Tensor, ...]:
    admit, keep, new, show = (_biased(from_input, input_bias) + _biased(from_hidden, hidden_bias)).chunk(4, 1)
    admit, keep, new, show = admit.sigmoid(), keep.sigmoid(), new.tanh(), show.sigmoid()
    cell = keep * cell + admit * new
    return show * cell.tanh(), cell, torch.cat([admit, keep, new, show], 1)


def _lstm_cell_backward(
    of_hidden: Tensor | None, of_cell: Tensor | None, old_cell: Tensor, cell: Tensor, gates: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    admit, keep, new, show = gates.chunk(4, 1)
    of_hidden, squashed = torch.zeros_like(cell) if of_hidden is None else of_hidden, cell.tanh()
    total = _biased(of_hidden * show * (1 - squashed**2), of_cell)
    of_gates = torch.cat(
        [
            total * new * admit * (1 - admit),
            total * old_cell * keep * (1 - keep),
            total * admit * (1 - new**2),
            of_hidden * squashed * show * (1 - show),
        ],
        1,
    )
    return of_gates, total * keep, of_gates.sum(0) if has_bias else None


def _gru_cell(
    from_input: Tensor, from_hidden: Tensor, hidden: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Tensor, Tensor]:
    given, held = _biased(from_input, input_bias).chunk(3, 1), _biased(from_hidden, hidden_bias).chunk(3, 1)
    reset, keep = (given[0] + held[0]).sigmoid(), (given[1] + held[1]).sigmoid()
    new = (given[2] + reset * held[2]).tanh()
    return new + keep * (hidden - new), torch.cat([reset, keep, new, hidden, held[2]], 1)


def _gru_cell_backward(gradient: Tensor, saved: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    reset, keep, new, hidden, held = saved.chunk(5, 1)
    of_new = gradient * (1 - keep) * (1 - new**2)
    of_gates = [of_new * held * reset * (1 - reset), gradient * (hidden - new) * keep * (1 - keep)]
    of_input, of_hidden = torch.cat([*of_gates, of_new], 1), torch.cat([*of_gates, of_new * reset], 1)
    return of_input, of_hidden, gradient * keep, *(x.sum(0) if has_bias else None for x in (of_input, of_hidden))


LAYER_KERNELS: dict[str, Callable[..., Any]] = {
    "aten::_fused_rms_norm": _rms_norm,
    "aten::_fused_rms_norm_backward": _rms_norm_backward,
    "aten::_thnn_fused_lstm_cell": _lstm_cell,
    "aten::_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "aten::_thnn_fused_gru_cell": _gru_cell,
    "aten::_thnn_fused_gru_cell_backward": _gru_cell_backward,
}
