"""Which of a checkpoint's sets of weights is meant."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final, TypeAlias

from torch.nn.parameter import is_lazy

from typednn._weights.entries import WeightSet
from typednn._weights.formats import unreadable
from typednn._weights.names import match_names
from typednn._weights.state import ModelState, quoted

# By the keys that lead to each, joined by dots. The top of the file is "".
Sets: TypeAlias = Mapping[str, WeightSet]

_USUAL_KEYS: Final = ("state_dict", "model_state_dict", "model")


def chosen_set(
    path: Path, sets: Sets, key: str | None, state: ModelState, renamed: Callable[[WeightSet], WeightSet]
) -> WeightSet:
    """The usual set under `key` if it has any of the model's names, or else the one set that fits the model best."""
    near = sets if key is None else _under_key(path, sets, key)
    usual = renamed(usual_set(near))
    if len(near) == 1 or _fit(usual, state)[0]:
        return usual
    readings = {name: renamed(weights) for name, weights in near.items()}
    whole = renamed(_joined(near))
    fits = {name: _fit(weights, state) for name, weights in readings.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if _fit(whole, state) > fits[best[0]]:
        return whole
    if not fits[best[0]][0]:
        best = [name for name in best if name]
    if len(best) == 1:
        return readings[best[0]]
    keys = [_join(key or "", name) for name in best if name]
    example = _join(best[0], near[best[0]].entries[0].name)
    fitting = "that fit equally well" if fits[best[0]][0] else "and none has the model's names"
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


def _fit(weights: WeightSet, state: ModelState) -> tuple[int, int, int]:
    """How many of the model's names the set has, how many in the right shape, and how few others."""
    matches = match_names((entry.name for entry in weights.entries), state.names)
    shapes = {name: tuple(tensor.shape) for name, tensor in state.tensors.items() if not is_lazy(tensor)}
    shaped = sum(entry.shape == shapes.get(matches[entry.name]) for entry in weights.entries if entry.name in matches)
    others = sum(entry.name not in matches and not entry.optional for entry in weights.entries)
    return len(set(matches.values())), shaped, -others if matches else 0
