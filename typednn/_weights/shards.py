"""Checkpoints of several files: a folder, and an index with its shards."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Final

from typednn._errors import WeightsError
from typednn._weights.entries import WeightSet
from typednn._weights.formats import format_of, unreadable
from typednn._weights.readers import read_file
from typednn._weights.sets import Sets, usual_set
from typednn._weights.state import quoted
from typednn._weights.stored import Files

# A published model often comes in several of these forms, with the same weights in each.
_USUAL_NAMES: Final = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# A variant, such as "fp16", goes before the last suffix.
_VARIANT: Final = re.compile(r"(?:pytorch_)?model\.(?:(\w+)\.(?:safetensors|bin)|\w+\.index\.(\w+)\.json)")
_INDEX: Final = re.compile(r".*\.index(\.[^.]+)?\.json")
_WEIGHTS_SUFFIXES: Final = (".safetensors", ".pt", ".pth", ".npz")
_LONGEST_INDEX: Final = 100_000_000


def read_checkpoint(path: Path, files: Files, allowance: int, is_needed: Callable[[str], bool]) -> Sets:
    """The weights of a file, an index or a folder, readable until `files` closes.

    An index may list a name that is not needed and that no shard holds, as some do the second name of a tied weight.
    """
    if path.is_dir():
        path = _checkpoint_in(path)
    kind = format_of(path)
    if kind != "json":
        return read_file(path, kind, files, allowance)
    places = _weight_map(path)
    shards = {shard: _read_shard(path, shard, files, allowance) for shard in dict.fromkeys(places.values())}
    # Hugging Face loads all that the shards hold, whether the index lists it or not.
    entries = {entry.name: entry._replace(optional=True) for shard in shards.values() for entry in shard.entries}
    held = {(e.name, name): e for name, shard in shards.items() for e in shard.entries}
    for name, shard in places.items():
        if (name, shard) in held:
            entries[name] = held[name, shard]
        elif name in entries or is_needed(name):
            raise unreadable(path, f'it lists "{name}" in {shard}, which does not hold it')
    versions = {name: notes for shard in shards.values() for name, notes in (shard.versions or {}).items()}
    return {"": WeightSet(list(entries.values()), versions)}


def _weight_map(index: Path) -> dict[str, str]:
    if index.stat().st_size > _LONGEST_INDEX:
        raise unreadable(index, "it is JSON, but too long to be the index of a sharded checkpoint")
    try:
        shards = json.loads(index.read_bytes()).get("weight_map")
    except (ValueError, RecursionError) as error:
        raise unreadable(index, f"it is truncated or damaged JSON ({error})") from error
    if not isinstance(shards, dict) or not all(isinstance(shard, str) for shard in shards.values()):
        raise unreadable(index, 'it is JSON, but has no "weight_map" from names to the files of a sharded checkpoint')
    return shards


def _read_shard(index: Path, shard: str, files: Files, allowance: int) -> WeightSet:
    # Only the name is judged: in Hugging Face's cache, every shard is a link out of the folder.
    written = PureWindowsPath(shard)  # Knows both kinds of separator.
    if written.anchor or ".." in written.parts:
        raise unreadable(index, f"its shard {shard} is outside its folder")
    path = index.parent / shard
    try:
        kind = format_of(path)
    except (OSError, ValueError) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be opened ({error})"
        raise unreadable(index, f"its shard {shard} {cause}") from error
    if kind == "json":
        raise unreadable(index, f"its shard {shard} is JSON, not weights")
    return usual_set(read_file(path, kind, files, allowance))


def _checkpoint_in(folder: Path) -> Path:
    for name in _USUAL_NAMES:
        if (folder / name).exists():
            return folder / name
    # What an interrupted save leaves behind is hidden.
    paths = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    indexes = [path for path in paths if _INDEX.fullmatch(path.name)]
    shards = {shard for index in indexes for shard in _weight_map(index).values()}
    found = indexes + [path for path in paths if path.name not in shards and _is_weights(path)]
    variants = {path: match[1] or match[2] for path in found if (match := _VARIANT.fullmatch(path.name))}
    if len(set(variants.values())) == 1:
        found = [min(variants)]  # safetensors comes first.
    if len(found) > 1:
        raise unreadable(folder, f"it holds several checkpoints; name one of {quoted([path.name for path in found])}")
    if not found:
        raise unreadable(folder, "it is a folder that holds no checkpoint")
    if not indexes and re.search(r"-\d+-of-0*([2-9]|[1-9]\d+)\.", found[0].name):
        raise unreadable(folder, f"it holds the shard {found[0].name} but no index")
    return found[0]


def _is_weights(path: Path) -> bool:
    with suppress(WeightsError, OSError):
        return format_of(path) != "json"
    # A damaged checkpoint counts, so that the error says what is wrong with it.
    return path.suffix in _WEIGHTS_SUFFIXES
