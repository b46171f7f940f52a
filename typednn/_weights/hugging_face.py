"""From the names and layouts that transformers saves to those of its models, by the tables of transformers itself."""

import copy
import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from typednn._weights.entries import Entry, WeightSet
from typednn._weights.formats import blaming
from typednn._weights.names import match_names, plain_name
from typednn._weights.state import ModelState
from typednn._weights.values import as_tensor

# Buffers that transformers once saved, and now passes over wherever the model computes them.
_COMPUTED_BUFFERS = ("rotary_emb.inv_freq", "position_ids")


def as_from_pretrained(state: ModelState, path: Path, weights: WeightSet) -> WeightSet:
    """The set as `from_pretrained` would read it, if the model is one of transformers' and the set needs that."""
    model = _pretrained_model(state.model)
    if model is None:
        return weights
    matches = match_names((entry.name for entry in weights.entries), state.names)
    # A few conversions change a layout and no name. A `state_dict` that was saved as it is has versions.
    is_from_save_pretrained = (
        weights.versions == {} and (path if path.is_dir() else path.parent).joinpath("config.json").exists()
    )
    if not is_from_save_pretrained and all(entry.name in matches or entry.optional for entry in weights.entries):
        return weights
    try:
        loading = importlib.import_module("transformers.core_model_loading")
        mapping = importlib.import_module("transformers.conversion_mapping")
    except ModuleNotFoundError:  # Before version 5 it converts nothing.
        return weights
    with blaming(path, "transformers cannot convert its weights"):
        entries = _converted(path, loading, mapping.get_model_conversion_mapping(model), model, state, weights.entries)
    ignored = list(model._keys_to_ignore_on_load_unexpected or ())
    ignored += [f"{name}$" for name in _COMPUTED_BUFFERS if any(key.endswith(name) for key, _ in model.named_buffers())]
    entries = [e._replace(optional=True) if any(re.search(p, e.name) for p in ignored) else e for e in entries]
    return replace(weights, entries=entries)


def _pretrained_model(model: torch.nn.Module) -> Any:
    """The model or what it wraps. transformers is never imported for a model that cannot be one of its own."""
    base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
    if base is None:
        return None
    modules = (module for name, module in model.named_modules() if not plain_name(model, name))
    return next((module for module in modules if isinstance(module, base)), None)


def _converted(
    path: Path, loading: Any, transforms: list[Any], model: Any, state: ModelState, stored: list[Entry]
) -> list[Entry]:
    renamings = [transform for transform in transforms if isinstance(transform, loading.WeightRenaming)]
    converters = [transform for transform in transforms if isinstance(transform, loading.WeightConverter)]
    by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
    names = dict.fromkeys(state.names, True)
    entries = []
    # By the first name that they make, the entries that are joined, split or rearranged.
    groups: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    for entry in sorted(stored, key=lambda entry: loading.dot_natural_key(entry.name)):
        name, pattern = loading.rename_source_key(entry.name, renamings, converters, model.base_model_prefix, names)
        if name not in names:
            entries.append(entry)
        elif pattern is None:
            entries.append(entry._replace(name=name))
        else:
            groups[name].append((pattern, entry))
    for name, group in groups.items():
        convert = partial(_run, path, by_pattern[group[0][0]], model, name, group)
        for made, tensor in convert(_outline).items():
            entries.append(
                Entry(made, partial(_one_of, convert, made), tuple(tensor.shape), tensor.dtype, streams=True)
            )
    return entries


def _run(
    path: Path,
    converter: Any,
    model: Any,
    name: str,
    group: list[tuple[str, Entry]],
    read: Callable[[Entry], torch.Tensor],
) -> dict[str, torch.Tensor]:
    converter = copy.deepcopy(converter)
    for pattern, entry in group:
        converter.add_tensor(name, entry.name, pattern, read(entry))
    with blaming(path, f'transformers cannot make "{name}" of its weights'):
        made = converter.convert(name, model=model, config=model.config)
    return {key: value[0] if isinstance(value, list) else value for key, value in made.items()}


def _outline(entry: Entry) -> torch.Tensor:
    """Enough to learn the names and shapes that a conversion makes, without reading anything."""
    if entry.shape is None or entry.dtype is None:
        return _values(entry).to("meta")
    return torch.empty(tuple(entry.shape), dtype=entry.dtype, device="meta")


def _values(entry: Entry) -> torch.Tensor:
    return as_tensor(entry.read())


def _one_of(convert: Callable[..., dict[str, torch.Tensor]], name: str) -> torch.Tensor:
    return convert(_values)[name]
