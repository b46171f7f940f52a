"""Which of a checkpoint's sets of weights is meant."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

import torch

from typednn._weights.entries import Entry, WeightSet
from typednn._weights.formats import unreadable
from typednn._weights.names import match_names
from typednn._weights.state import ModelState, is_batch_counter, is_extra_state, quoted
from typednn._weights.values import Unfit, check_shape

# By the keys that lead to each, joined by dots. The top of the file is "".
Sets: TypeAlias = Mapping[str, WeightSet]

_USUAL_KEYS: Final = ("state_dict", "model_state_dict", "model")


class _Fit(NamedTuple):
    """Whether a set has all the model's weights, how many it has a name for, and how many in the right shape."""

    is_complete: bool
    names: int
    shapes: int


def chosen_set(
    path: Path,
    sets: Sets,
    key: str | None,
    state: ModelState,
    renamed: Callable[[WeightSet], WeightSet],
    by_shape: bool,
) -> WeightSet:
    """The conventional set under `key` if it has any of the model's names, or else the only one that fits best.

    `by_shape` says whether the stored shapes are those that the model will get.
    """
    near = sets if key is None else _under_key(path, sets, key)
    stored = usual_set(near)
    usual = renamed(stored)
    conventional = [weights for name, weights in near.items() if set(name.split(".")) <= {"", *_USUAL_KEYS}]
    if len(near) == 1 or (any(weights is stored for weights in conventional) and _fit(usual, state, by_shape).names):
        return usual
    readings = {name: renamed(weights) for name, weights in near.items()}
    fits = {name: _fit(weights, state, by_shape) for name, weights in readings.items()}
    best = [name for name, fit in fits.items() if fit.is_complete]
    if len(best) < 2:
        if _fit(usual, state, by_shape).names:
            return usual
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
    whole = renamed(_joined(near))
    # With `rename`, the keys as prefixes may say which of several is meant.
    if (fit := _fit(whole, state, by_shape)) > fits[best[0]] or (fit.is_complete and len(best) > 1):
        return whole
    if not fits[best[0]].names:
        best = [name for name in best if name]
    if len(best) == 1:
        return readings[best[0]]
    keys = [_join(key or "", name) for name in best if name]
    example = _join(best[0], near[best[0]].entries[0].name)
    fitting = "that fit the model" if fits[best[0]].names else "and none has the model's names"
    raise unreadable(
        path,
        f'it holds several sets of weights {fitting}: {quoted(keys)}; choose one as in key="{keys[0]}", '
        f'or rename names such as "{example}"',
    )


def usual_set(sets: Sets) -> WeightSet:
    """The set under the keys that most scripts use, or the only one. Several others keep their keys as prefixes."""
    while inner := next(filter(None, (_within(sets, key) for key in _USUAL_KEYS)), None):
        sets = inner
    if "" in sets and any(entry.shape for entry in sets[""].entries):
        return sets[""]
    nested = {name: weights for name, weights in sets.items() if name and any(e.shape for e in weights.entries)}
    return _joined(nested or sets) if len(nested or sets) > 1 else next(iter((nested or sets).values()))


def _under_key(path: Path, sets: Sets, key: str) -> Sets:
    """`key` leads to a nested set, or is the prefix of some names. It may leave out the usual keys before it."""
    for full in (key, *(f"{usual}.{key}" for usual in _USUAL_KEYS)):
        if found := _within(sets, full):
            return found
        for name, weights in sets.items():
            prefix = full.removeprefix(_join(name, "")) + "."
            if full.startswith(_join(name, "")) and (part := _without_prefix(weights, prefix)).entries:
                return {"": part}
    if keys := [name for name in sets if name]:
        raise unreadable(path, f'it has no set of weights under "{key}", only under {quoted(keys)}')
    names = [entry.name for entry in sets[""].entries]
    raise unreadable(path, f'it has no set of weights under "{key}"; its names are {quoted(names, 3) or "none"}')


def _within(sets: Sets, key: str) -> Sets:
    return {name[len(key) + 1 :]: weights for name, weights in sets.items() if f"{name}.".startswith(f"{key}.")}


def _without_prefix(weights: WeightSet, prefix: str) -> WeightSet:
    entries = [e._replace(name=e.name.removeprefix(prefix)) for e in weights.entries if e.name.startswith(prefix)]
    if weights.versions is None:
        return WeightSet(entries)
    versions = {name[len(prefix) :]: v for name, v in weights.versions.items() if f"{name}.".startswith(prefix)}
    return WeightSet(entries, versions)


def _joined(sets: Sets) -> WeightSet:
    """Every set as one. What stands beside the sets at the top, such as a generator's state, is optional."""
    entries = [
        entry._replace(name=_join(name, entry.name), optional=entry.optional or not name)
        for name, weights in sets.items()
        for entry in weights.entries
    ]
    versions = {
        _join(name, module).rstrip("."): notes
        for name, weights in sets.items()
        for module, notes in (weights.versions or {}).items()
    }
    return WeightSet(entries, versions)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _fit(weights: WeightSet, state: ModelState, by_shape: bool) -> _Fit:
    """What else a set holds says nothing: a student with a further head is no less meant than its teacher."""
    matches = match_names((entry.name for entry in weights.entries), state.names)
    shaped = {
        matches[entry.name]
        for entry in weights.entries
        if entry.name in matches and (not by_shape or _has_shape(entry, state.tensors.get(matches[entry.name])))
    }
    needed = [group for group in state.groups if not (is_batch_counter(group[0]) or is_extra_state(group[0]))]
    held = [group for group in needed if shaped.intersection(group)]
    names = set(matches.values())
    named = [group for group in needed if names.intersection(group)]
    return _Fit(bool(held) and len(held) == len(needed), len(named) or min(len(names), 1), len(held))


def _has_shape(entry: Entry, target: torch.Tensor | None) -> bool:
    try:
        if entry.shape is not None and target is not None:
            check_shape(entry.shape, target)
    except Unfit:
        return False
    return True
