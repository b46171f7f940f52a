"""`extract_weights` and `apply_weights`: a model's weights as plain arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typednn._errors import WeightsError
from typednn._weights.report import WeightsReport


def extract_weights(model: torch.nn.Module, flat: bool = False) -> dict[str, NDArray[Any]]:
    """Every tensor of the model's `state_dict` as a NumPy array that shares no memory with the model.

    With `flat`, each array has one axis. bfloat16, which NumPy lacks, comes as float32.
    """
    from typednn._weights.state import ModelState, is_extra_state, on_cpu, quoted
    from typednn._weights.values import as_numpy

    state = ModelState(model)
    state.require_data("extract the weights")
    if objects := [name for name, value in state.objects.items() if value is not None]:
        advice = "send model.state_dict(), which apply_weights takes"
        if all(map(is_extra_state, objects)):
            advice = f"have get_extra_state return a tensor, or {advice}"
        raise WeightsError(f"cannot extract the weights: no array can hold {quoted(objects)}; {advice}")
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

    `weights` maps names to values, or lists the values in `state_dict` order. A name that the model lacks is an
    error, and with `strict` so is one that is missing. With `add`, the values are differences.
    """
    from typednn._weights.entries import Entry
    from typednn._weights.state import ModelState
    from typednn._weights.transfer import Transfer, with_names

    state = ModelState(model)
    state.require_data("apply the weights")
    entries = [Entry.holding(str(name), value) for name, value in with_names(weights, state, add)]
    report = Transfer(state, entries, source=None, add=add).run(strict)
    state.run_hooks_after_load()
    return report
