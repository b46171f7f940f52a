"""`extract_weights` and `apply_weights`: a model's weights as plain arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typednn._errors import WeightsError
from typednn._weights.entries import Entry
from typednn._weights.state import ModelState, is_extra_state, on_cpu, quoted
from typednn._weights.transfer import Transfer, WeightsReport
from typednn._weights.values import as_numpy


def extract_weights(model: torch.nn.Module, flat: bool = False) -> dict[str, NDArray[Any]]:
    """Every tensor of the model's `state_dict` as a NumPy array that shares no memory with the model.

    With `flat`, each array has one axis. bfloat16, which NumPy lacks, comes as float32.
    """
    state = ModelState(model)
    state.require_data("extract the weights")
    if packed := [name for name, value in state.objects.items() if value is not None and not is_extra_state(name)]:
        raise WeightsError(f"cannot extract the weights: no array can hold {quoted(packed)}")
    arrays = {name: np.array(as_numpy(on_cpu(tensor)), order="C") for name, tensor in state.tensors.items()}
    return {name: array.reshape(-1) for name, array in arrays.items()} if flat else arrays


def apply_weights(
    model: torch.nn.Module,
    weights: Mapping[str, object] | Iterable[object],
    strict: bool = False,
    *,
    add: bool = False,
) -> WeightsReport:
    """Writes arrays, tensors or lists, shaped or flat, into the model where it lives. All or nothing.

    `weights` maps names to values, or lists the values in `state_dict` order. With `strict`, missing and
    unexpected names are errors. With `add`, the values are differences to add to the model's own.
    """
    state = ModelState(model)
    state.require_data("apply the weights")
    entries = [Entry.holding(str(name), value) for name, value in _named(weights, state)]
    report = Transfer(state, entries, source=None, add=add).run(strict)
    state.run_hooks_after_load()
    return report


def _named(weights: Any, state: ModelState) -> Iterable[tuple[object, object]]:
    if callable(getattr(weights, "items", None)) and not isinstance(weights, torch.nn.Module):
        return list(weights.items())
    is_one_array = isinstance(weights, torch.Tensor | np.ndarray) and weights.dtype != object
    if is_one_array or isinstance(weights, str | bytes | set | torch.nn.Module) or not isinstance(weights, Iterable):
        raise WeightsError(
            "weights must be a mapping from names to values, or a sequence with a value for each entry "
            f"of the state_dict, but got {type(weights).__name__}"
        )
    values = list(weights)
    if values and all(isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in values):
        return values
    for names in (list(state.tensors), state.names):
        if len(values) == len(names):
            return zip(names, values, strict=True)
    raise WeightsError(
        f"cannot apply the weights to {type(state.model).__name__}: got {len(values)} values but its state_dict has "
        f"{len(state.tensors)} tensors, buffers included; for a partial update pass a mapping from names to values"
    )
