"""Collectives in a dry run. Large tensors are not sent, and whatever would have received them has no values."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn.testing._dry import values
from typednn.testing._dry.values import SMALL, Guess, guess_of, is_float
from typednn.testing._memory import HOST

# Ranks may give these tensors of different sizes.
_UNEVEN = ("gather_", "scatter_", "alltoall_", "alltoall_base_", "allgather_", "reduce_scatter_")


def _is_left_out(tensor: Tensor) -> bool:
    """Large integers are sent if they are known, since pickled objects travel as those."""
    return tensor.numel() > SMALL and (is_float(tensor.dtype) or guess_of(tensor) is not None)


def exchange(
    name: str, group: Any, tensors: Sequence[Tensor], outputs: Sequence[Tensor], run: Callable[[], None]
) -> None:
    """The ranks know different things of their tensors, so they first agree on what to do."""
    if not tensors or any(tensor.is_sparse for tensor in tensors):
        return run()
    guesses = [guess for tensor in tensors if (guess := guess_of(tensor))]
    size = 0 if name in _UNEVEN else tensors[-1].nbytes
    own = [any(map(_is_left_out, tensors)), bool(guesses), any(guess.is_open for guess in guesses), size, -size]
    agreed = torch.tensor(own, dtype=torch.int64, device=HOST)
    options: Any = torch.distributed.AllreduceOptions()
    options.reduceOp = torch.distributed.ReduceOp.MAX
    group.allreduce([agreed], options).wait()
    is_left_out, is_guessed, is_open, most, least = agreed.tolist()
    # Sizes that differ are an error, which the real exchange reports.
    if is_left_out and most == -least:
        for tensor in outputs:
            values.overwrite(tensor, values.unknown(tensor.dtype))
        return None
    for tensor in tensors:
        values.write_stand_ins(tensor)
    run()
    for tensor in outputs:
        before = guess_of(tensor)
        if is_guessed and (before is None or before.fill is None or values.is_whole(tensor)):
            values.mark(tensor, Guess(None, bool(is_open)))
    return None


def is_sent(tensors: Sequence[Tensor], is_receiving: bool) -> bool:
    """Between two ranks, which both go by the size alone."""
    is_large = any(tensor.numel() > SMALL and is_float(tensor.dtype) for tensor in tensors)
    for tensor in tensors:
        if is_large and is_receiving:
            values.overwrite(tensor, values.unknown(tensor.dtype))
        elif is_receiving and is_float(tensor.dtype):
            values.mark(tensor, Guess(None, is_open=True))
        elif not is_large:
            values.write_stand_ins(tensor)
    return not is_large
