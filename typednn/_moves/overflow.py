"""Values that a narrower floating type cannot hold."""

import math

import torch
from torch.nn.parameter import is_lazy

from typednn._errors import DTypeError


def overflowing_value(tensor: torch.Tensor, dtype: torch.dtype, may_be_mask: bool = False) -> float | None:
    """A value that would be lost in `dtype`, if there is one. A mask's lowest values mean the same as -inf."""
    if is_lazy(tensor) or tensor.is_meta or not tensor.is_floating_point() or tensor.numel() == 0:
        return None
    largest = torch.finfo(dtype).max
    if torch.finfo(tensor.dtype).max <= largest:
        return None
    values = tensor.detach()
    if values.is_nested or values.layout != torch.strided:
        values = (values.coalesce() if values.is_sparse else values).values()
    if values.element_size() == 1:
        values = values.float()  # torch cannot compare the 8-bit types.
    # The extremes settle nearly every case, with no temporary of the tensor's size.
    if values.numel() == 0 or all(abs(float(extreme)) <= largest for extreme in torch.aminmax(values)):
        return None
    suspects = values[values.abs() > largest].cpu()
    results = suspects.to(dtype).double()
    # A value may round down to the largest. The 8-bit types may also stop there, however large it was.
    kept = (results == suspects) | (results.isfinite() & (suspects.abs() <= largest * (1 + torch.finfo(dtype).eps / 2)))
    if may_be_mask:
        kept |= results == -math.inf
    return None if kept.all() else float(suspects[~kept][0])


def refuse_overflow(model: torch.nn.Module, dtype: torch.dtype) -> None:
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        value = overflowing_value(tensor, dtype, may_be_mask=not isinstance(tensor, torch.nn.Parameter))
        if value is not None:
            wider = "to_dtype(torch.bfloat16)" if abs(value) <= torch.finfo(torch.bfloat16).max else "its present type"
            raise DTypeError(
                f'cannot convert {type(model).__name__}: "{name}" holds {value:g}, which overflows '
                f"{str(dtype).removeprefix('torch.')}; use {wider}, or scale that tensor down first"
            )
