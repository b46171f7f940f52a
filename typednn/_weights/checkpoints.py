"""Picks a set of weights from a checkpoint, renames and converts them, and hands them to the transfer."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from typednn._weights.entries import Entry, WeightSet
from typednn._weights.formats import is_out_of_memory
from typednn._weights.hooks import HookedTransfer, hooked_modules
from typednn._weights.hugging_face import as_from_pretrained
from typednn._weights.loading import Convert, Rename
from typednn._weights.names import match_names
from typednn._weights.report import WeightsReport
from typednn._weights.sets import chosen_set
from typednn._weights.shards import read_checkpoint
from typednn._weights.state import ModelState
from typednn._weights.stored import Files
from typednn._weights.transfer import Transfer
from typednn._weights.values import Unfit, as_tensor

# How far a compressed file may unpack: room for float64 weights with an optimizer's state, and then some.
_BYTES_PER_WEIGHT: Final = 32
_SPARE_BYTES: Final = 2**28
# What `torch.optim.swa_utils.AveragedModel` keeps beside the averaged weights.
_AVERAGING_COUNTER: Final = "n_averaged"


def load_checkpoint(
    state: ModelState, path: Path, strict: bool, key: str | None, rename: Rename | None, convert: Convert | None
) -> WeightsReport:
    if not isinstance(key, str | None):
        raise TypeError(f'key must be a string such as "ema", but got {key!r}')
    count = sum(tensor.numel() for tensor in state.tensors.values() if not is_lazy(tensor))

    def translated(weights: WeightSet) -> WeightSet:
        return as_from_pretrained(state, path, _renamed(rename, weights))

    try:
        with Files() as files:
            sets = read_checkpoint(
                path, files, _SPARE_BYTES + _BYTES_PER_WEIGHT * count, partial(_is_needed, state, rename)
            )
            weights = chosen_set(path, sets, key or None, state, translated, by_shape=convert is None)
            weights = replace(weights, entries=[_prepared(entry, convert) for entry in weights.entries])
            if hooked := hooked_modules(state.model):
                return HookedTransfer(state, weights, str(path), hooked).run(strict)
            return Transfer(state, weights.entries, str(path)).run(strict)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        advice = "free some memory, or use a smaller element type; loading needs room for the largest tensor"
        notes = getattr(error, "__notes__", [])
        raise MemoryError(" ".join([f"cannot load {path}: out of memory; {advice}.", *notes])) from error


def _is_needed(state: ModelState, rename: Rename | None, stored: str) -> bool:
    """Whether the model has this name for a weight that has no other."""
    given = stored if rename is None else _new_name(stored, rename)
    name = None if given is None else match_names([given], state.names).get(given)
    return name is not None and not any(name in group and len(group) > 1 for group in state.groups)


def _prepared(entry: Entry, convert: Convert | None) -> Entry:
    optional = entry.optional or entry.name == _AVERAGING_COUNTER
    if convert is None:
        return entry._replace(optional=optional)
    return Entry(entry.name, partial(_converted, entry, convert), streams=entry.streams, optional=optional)


def _renamed(rename: Rename | None, weights: WeightSet) -> WeightSet:
    """The stored versions go by the old names of the modules, so they are left behind."""
    if rename is None:
        return weights
    return WeightSet(
        [e._replace(name=name) for e in weights.entries if (name := _new_name(e.name, rename)) is not None]
    )


def _new_name(stored: str, rename: Rename) -> str | None:
    name: object = rename(stored)
    if name is None or isinstance(name, str):
        return name
    raise TypeError(f'rename must return a name or None, but returned {name!r} for "{stored}"')


def _converted(entry: Entry, convert: Convert) -> object:
    stored = entry.read()
    if not isinstance(stored, torch.Tensor | np.ndarray):
        return stored
    # `convert` may work in place, and an entry that does not stream may give the same tensor again.
    result: Any = convert(entry.name, as_tensor(stored) if entry.streams else as_tensor(stored).clone())
    if not isinstance(result, torch.Tensor):
        raise Unfit(f"came back from convert as {type(result).__name__}, not as a tensor")
    return result
