"""The ops whose results have sizes that depend on values. Where nothing is known of these, the size is the largest."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn.testing._dry import values
from typednn.testing._dry.calls import Call
from typednn.testing._dry.stand_ins import note_use
from typednn.testing._dry.values import Guess, guess_of
from typednn.testing._memory import HOST

_MASKS = (torch.bool, torch.uint8)


def _valueless(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return values.make_contiguous(shape, dtype, values.unknown(dtype))


def _count_of(mask: Tensor, what: str) -> int:
    """How many elements a mask is taken to select."""
    guess = guess_of(mask)
    if guess is None:
        return int(torch.count_nonzero(mask))
    if guess.is_open or guess.fill:
        count = mask.numel()
    elif guess.fill is None:
        count = int(torch.count_nonzero(mask))
    else:
        count = 0
    note_use(what, f"all {count:,}" if count == mask.numel() else f"{count:,} of {mask.numel():,}", count)
    return count


def _places(mask: Tensor, what: str) -> Tensor:
    """`nonzero`."""
    guess, count = guess_of(mask), _count_of(mask, what)
    if not values.can_hold((count, mask.dim()), torch.int64):
        return _valueless((count, mask.dim()), torch.int64)
    if not count:
        return torch.empty(0, mask.dim(), dtype=torch.int64, device=HOST)
    if count == mask.numel():
        mask = torch.ones((), dtype=torch.bool, device=HOST).expand(mask.shape)
    places = mask.nonzero()
    values.mark(places, None if guess is None else Guess(None, is_open=False))
    values.charge(places)
    return places


def _deliver(call: Call, result: Tensor) -> Tensor:
    """Serves `out=`."""
    if not call.written:
        return result
    return call.written[0].set_(result.untyped_storage(), 0, result.shape, result.stride())


def _nonzero(call: Call) -> Tensor:
    return _deliver(call, _places(call.args[0], "nonzero"))


def _masked_select(call: Call) -> Tensor:
    if call.args[1].dtype != torch.bool:
        call.compute()
    source, mask = torch.broadcast_tensors(*call.args)  # type: ignore[no-untyped-call]
    return _deliver(call, _valueless([_count_of(mask, "masked_select")], source.dtype))


def _unique(call: Call) -> Any:
    source, dim = call.args[0], call.argument("dim")
    guess = guess_of(source)
    if guess is not None and guess.fill is None and not guess.is_open:
        results = call.compute()
        for result in results:
            values.mark(result, guess)
        note_use("unique", f"{len(results[0]):,} of {source.numel():,}", len(results[0]))
        return results
    total = source.numel() if dim is None else source.shape[dim]
    count = min(total, 2) if source.dtype == torch.bool and call.op.name.startswith("_unique") else total
    note_use("unique", f"all {count:,}", count)
    distinct = _valueless([count] if dim is None else source.shape, source.dtype)
    inverse_shape = source.shape if dim is None else [total]
    inverse = _valueless(inverse_shape if call.argument("return_inverse") else [0], torch.int64)
    counts = _valueless([count if call.argument("return_counts") else 0], torch.int64)
    if counts.numel():
        values.overwrite(counts, Guess(total // count, is_open=False))
    return (distinct, inverse) if call.op.name == "_unique" else (distinct, inverse, counts)


SIZED: dict[str, Callable[[Call], Any]] = {
    "nonzero": _nonzero,
    "masked_select": _masked_select,
    **dict.fromkeys(("_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"), _unique),
}


def without_masks(call: Call) -> Call:
    """An indexing op, with the places that each mask selects instead of the mask."""
    source, indices = call.args[:2]
    if not any(index is not None and index.dtype in _MASKS for index in indices):
        return call
    spread: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in _MASKS:
            spread.append(index)
            continue
        if index.shape != source.shape[len(spread) : len(spread) + index.dim()]:
            call.compute()  # The kernel has the words.
        if len(call.args) > 2 and call.args[2].numel() == 1 and guess_of(index) is not None:
            # One value is put everywhere, so the count decides nothing.
            spread += _valueless((1, index.dim()), torch.int64).unbind(1)
        else:
            spread += _places(index, "a mask").unbind(1)
    return Call(call.op, call.run, [source, spread, *call.args[2:]], call.kwargs)
