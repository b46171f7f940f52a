"""The sets of weights in a `torch.save` file. Whatever else a training script put there is passed over."""

import pickle
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Final

import torch

from typednn._weights.entries import Entry, WeightSet
from typednn._weights.formats import blaming, unreadable
from typednn._weights.pickles import Pickled
from typednn._weights.state import is_extra_state
from typednn._weights.stored import StoredTensor
from typednn._weights.torch_storages import Storage, TorchFile
from typednn._weights.values import Unfit

DAMAGED: Final = "it is a truncated or damaged torch file"
_DEEPEST: Final = 8
_PLAIN: Final = re.compile(r"torch\._utils\._rebuild_tensor(_v2|_v3)?")
_HOLDERS: Final = re.compile(r"torch\._utils\._rebuild_(parameter|parameter_with_state|device_tensor_from_cpu_tensor)")
_WITH_CLASS: Final = re.compile(r"torch\._?tensor\._rebuild_from_type(_v2)?")
_ANY_TENSOR: Final = re.compile(r"torch\.(_utils|_?tensor)\._rebuild_\w+")


def weight_sets(path: Path, file: TorchFile) -> dict[str, WeightSet]:
    """Each mapping that holds tensors, under the keys that lead to it, joined by dots. The top is `""`."""
    sets = {name: _weight_set(path, file, mapping) for name, mapping in _mappings_of_tensors(file.content)}
    if sets:
        return sets
    members = _members(file.content)
    if whole := next((value for value in (file.content, *members.values()) if _is_module(value)), None):
        raise unreadable(
            path,
            f"it holds a pickled {whole.name}, and unpickling that could run code; if you trust the file, open it "
            "with torch.load(path, weights_only=False) and save the model's state_dict",
        )
    if not (isinstance(file.content, dict) or (isinstance(file.content, Pickled) and _is_dict(file.content))):
        raise unreadable(path, f"it holds a {_kind(file.content)}, not a mapping from names to tensors")
    return {"": _weight_set(path, file, file.content)}


def _mappings_of_tensors(content: object) -> Iterator[tuple[str, object]]:
    level, opened = [("", content)], set()
    holds_tensors: dict[int, bool] = {}
    for _ in range(_DEEPEST):
        below = []
        for name, value in level:
            # One object may stand under many keys, or within itself.
            if id(value) not in opened:
                opened.add(id(value))
                members = _members(value)
                if "param_groups" in members:  # An optimizer's state.
                    continue
                holds_tensors[id(value)] = not isinstance(value, list | tuple) and any(
                    isinstance(key, str) and _is_tensor(member) for key, member in members.items()
                )
                below += [
                    (f"{name}.{key}" if name else str(key), member)
                    for key, member in members.items()
                    if isinstance(member, dict | list | tuple | Pickled) and not is_extra_state(str(key))
                ]
            if holds_tensors.get(id(value)):
                yield name, value
        level = below


def _members(value: Any) -> dict[str | int, Any]:
    """What a dict, list or tuple holds, whatever subclass it was saved as."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Pickled):
        # Python 2 gave an OrderedDict its pairs as an argument.
        value = dict(*value.args[:1]) if value.name == "collections.OrderedDict" and value.args else value.items
    return {key: item for key, item in value.items() if isinstance(key, str | int)} if isinstance(value, dict) else {}


def _is_dict(value: Pickled) -> bool:
    return bool(value.items) or value.name.startswith("collections.")


def _is_tensor(value: object) -> bool:
    return isinstance(value, Pickled) and _ANY_TENSOR.fullmatch(value.name) is not None


def _is_module(value: object) -> bool:
    return isinstance(value, Pickled) and isinstance(value.state, dict) and "_modules" in value.state


def _kind(value: object) -> str:
    if isinstance(value, Pickled):
        return "Tensor" if _is_tensor(value) else f"pickled {value.name}"
    return type(value).__name__


def _weight_set(path: Path, file: TorchFile, mapping: object) -> WeightSet:
    entries = []
    for key, value in _members(mapping).items():
        name = str(key)
        if stored := _as_stored(file, value):
            entries.append(Entry.of(name, stored))
        else:
            optional = not (_is_tensor(value) or is_extra_state(name))
            entries.append(Entry(name, partial(_rebuilt, path, file, value), optional=optional))
    attributes = _members(mapping.state if isinstance(mapping, Pickled) else None)
    versions = {str(prefix): _plain(notes) for prefix, notes in _members(attributes.get("_metadata")).items()}
    return WeightSet(entries, versions)


def _plain(notes: object, depth: int = 3) -> dict[Any, Any]:
    """What a module noted about itself in `state_dict`, less anything that only unpickling would give."""
    return {
        key: value if isinstance(value, str | int | float | None) else _plain(value, depth - 1)
        for key, value in (_members(notes) if depth else {}).items()
    }


def _as_stored(file: TorchFile, value: object) -> StoredTensor | None:
    """An ordinary dense tensor, whatever its class and attributes were. None for any other value."""
    if not isinstance(value, Pickled) or value.maker is None or file.byte_order != "little":
        return None
    if _HOLDERS.fullmatch(value.name):
        return _as_stored(file, value.args[0])
    if _WITH_CLASS.fullmatch(value.name):
        rebuild, _, args, _ = value.args
        return _as_stored(file, rebuild(*args))
    if not _PLAIN.fullmatch(value.name) or not isinstance(value.args[0], Storage):
        return None
    storage, offset, shape, strides = value.args[:4]
    dtype, flags = storage.dtype, value.args[6:]
    if value.name.endswith("v3"):
        dtype, flags = vars(torch).get(value.args[6].name.removeprefix("torch.")), value.args[7:]
    if any(flags) or not isinstance(dtype, torch.dtype):  # Flags mark a lazy conjugate or negation.
        return None
    source, start, size = file.region_of(storage)
    tensor = StoredTensor(source, start + offset * dtype.itemsize, dtype, _sizes(shape), _sizes(strides))
    if tensor.nbytes and not start <= tensor.start <= start + size - tensor.nbytes:
        raise ValueError("a tensor reaches outside its storage")
    return tensor


def _sizes(value: Any) -> tuple[int, ...]:
    return tuple(value.args[0] if isinstance(value, Pickled) else value)


def _rebuilt(path: Path, file: TorchFile, value: object) -> object:
    with blaming(path, DAMAGED, sparing=Unfit):
        try:
            return file.rebuilt_by_torch(value)
        except pickle.UnpicklingError as error:
            needed = re.search(r"GLOBAL (\S+)|but got <class '(\S+)'>", str(error))
            raise Unfit(
                f"holds a pickled {needed[1] or needed[2] if needed else 'object'}, and unpickling that could run "
                "code; drop it with rename, or allow a class that you trust with torch.serialization.safe_globals"
            ) from error
