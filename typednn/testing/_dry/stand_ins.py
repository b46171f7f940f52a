"""What stands in for the results of an op that is not computed, and the record of the lines that relied on it."""

import math
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from typednn.testing._dry import values
from typednn.testing._dry.calls import Call, tensors_in
from typednn.testing._dry.outlines import Outline, Result
from typednn.testing._dry.values import Guess, guess_of, is_float
from typednn.testing._memory import HOST
from typednn.testing._origins import Place, calling_frame, current_place

CHOICES = {"argmax", "argmin", "max", "min", "topk", "sort", "multinomial", "kthvalue", "median", "mode"}
SOME_INTEGERS = -1
COPIES = {"copy_", "clone", "_to_copy"}
_CHECKS_FOR_NAN = {"isnan", "isinf", "isposinf", "isneginf"}
COUNTS = {"sum", "count_nonzero", "nansum"}
_PICKS = {"any", "all", "max", "min", "amax", "amin", "mean", "_is_all_true", "_is_any_true"}
REDUCTIONS = COUNTS | _PICKS
_CONSTANTS = {"zeros": 0, "zero": 0, "ones": 1}


@dataclass
class Uses:
    # By place, what was asked for, and what was given the first time.
    counts: Counter[tuple[Place, str]] = field(default_factory=Counter)
    given: dict[tuple[Place, str], str] = field(default_factory=dict)
    # By function and line, the integers that were handed out there, and the lines whose calls led to such a line.
    lines: dict[CodeType, dict[int, set[int]]] = field(default_factory=dict)
    callers: dict[CodeType, dict[int, set[int]]] = field(default_factory=dict)


uses = Uses()


def note_use(what: str, given: str, integer: int | None) -> None:
    key = current_place(), what
    uses.counts[key] += 1
    uses.given.setdefault(key, given)
    frame: FrameType | None = calling_frame() or sys._getframe()
    for table in (uses.lines, uses.callers, uses.callers, uses.callers):
        if frame is not None:
            integers = table.setdefault(frame.f_code, {}).setdefault(frame.f_lineno, set())
            if integer is not None:
                integers.add(integer)
            frame = frame.f_back


def is_check_for_nan(call: Call) -> bool:
    if call.op.name in ("ne", "eq") and len(call.read) == 2:
        return call.read[0] is call.read[1]
    if call.op.name in ("ne", "eq") and isinstance(call.args[1], float):
        return math.isinf(call.args[1])
    return call.op.name in _CHECKS_FOR_NAN


def guess_for(call: Call, guesses: list[Guess | None], result: Result) -> Guess:
    """One value for all the elements of a result. `guesses` are those of the tensors that the op reads."""
    name, unknown = call.op.name, values.unknown(result.dtype)
    if not call.read:
        fill = _CONSTANTS.get(name.removeprefix("new_").removesuffix("like").rstrip("_"))
        if name.removeprefix("new_").startswith(("full", "fill_")):
            fill = call.args[1] if len(call.args) > 1 else call.args[-1]
        is_plain = isinstance(fill, int | float) and not call.op.is_random
        return Guess(fill, is_open=False) if is_plain else unknown
    first = guesses[0]
    if name in COPIES and first is not None and first.fill is not None:
        if first.is_open and call.read[0].dtype == torch.bool != result.dtype:
            return Guess(1, is_open=True)
        return Guess(first.fill if is_float(result.dtype) else _as_integer(first.fill, result.dtype), first.is_open)
    is_open = any(
        tensor.numel() > 1 if guess is None else guess.is_open or guess.fill is None
        for tensor, guess in zip(call.read, guesses, strict=True)
    )
    if is_open and name == "_softmax" and result.shape:
        return Guess(1 / max(result.shape[call.args[1]], 1), is_open=True)  # Metrics check that these add up to 1.
    if is_open and is_float(result.dtype):
        is_gathered = name in ("cat", "stack") and set(guesses) == {first}
        return first if is_gathered and first is not None and first.fill is not None else unknown
    if name in ("gt", "lt") and len(guesses) == 2 and guesses[0] == guesses[1] == values.unknown(torch.float32):
        return unknown  # A search goes on while one score beats another.
    if call.op.is_pointwise and not call.op.is_random:
        return _on_one_element(call, result, is_open and not is_check_for_nan(call))
    if first is None or first.fill is None:
        return unknown
    if name in COUNTS:
        share = call.read[0].numel() // max(math.prod(result.shape), 1)
        return Guess((1 if is_open else first.fill) * share, is_open)
    if name in _PICKS and (result.dtype in (call.read[0].dtype, torch.bool)):
        return Guess(first.fill, is_open)
    return Guess(first.fill, is_open=True) if result.dtype == call.read[0].dtype == torch.bool else unknown


def _as_integer(fill: float, dtype: torch.dtype) -> int:
    return int(fill != 0) if dtype == torch.bool or not math.isfinite(fill) else int(fill)


def _on_one_element(call: Call, result: Result, is_open: bool) -> Guess:
    def one_element(tensor: Tensor) -> Tensor:
        guess, shape = guess_of(tensor), [1] * tensor.dim()
        if not tensor.numel() or not any(tensor is read for read in call.read):
            return tensor.new_empty(0)
        if guess is not None and guess.fill is not None:
            return values.make(shape, shape, tensor.dtype, guess)
        return tensor.as_strided(shape, shape).clone()

    try:
        fill = tensors_in(call.with_tensors(one_element).compute())[0].item()
    except (RuntimeError, IndexError):
        return values.unknown(result.dtype)
    is_usable = isinstance(fill, int) or (isinstance(fill, float) and math.isfinite(fill))
    return Guess(fill, is_open) if is_usable else values.unknown(result.dtype)


def choose(call: Call, outline: Outline) -> Any:
    """Spreads the choices evenly, so that every expert gets its share of the tokens, and all shares add up."""
    returned = outline.build(call, lambda result: values.unknown(result.dtype))
    indices, options = tensors_in(returned)[-1], call.read[0]
    if not indices.numel() or not options.numel() or not values.can_hold(indices.shape, indices.dtype):
        return returned
    dim = -1 if call.op.name == "multinomial" else call.argument("dim")
    count = options.numel() if dim is None or not options.dim() else options.shape[dim]
    rows = indices.movedim(dim, -1) if dim is not None and indices.dim() == options.dim() > 0 else indices[..., None]
    taken = rows.shape[-1]
    starts = torch.arange(rows.numel() // taken, device=HOST) * (taken if taken < count else 1)
    # Tokens that end a text lie at either end of a vocabulary.
    spread = (count * 3 // 7 + starts[:, None] + torch.arange(taken, device=HOST)) % count
    rows.copy_(spread.view(rows.shape))
    values.mark(indices, Guess(None, is_open=False))
    values.charge(indices)
    note_use(call.op.name, "choices spread evenly", SOME_INTEGERS)
    return returned
