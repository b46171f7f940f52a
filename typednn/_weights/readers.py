"""The entries of one checkpoint file, in each format. Nothing in a file is ever run."""

import json
import math
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final, TypeGuard

import numpy as np
import torch

from typednn._errors import WeightsError
from typednn._weights.formats import Format, unreadable
from typednn._weights.metadata import read_metadata
from typednn._weights.transfer import Entry
from typednn._weights.values import Unfit

_NESTS: Final = ("state_dict", "model_state_dict", "model")
_LONGEST_HEADER: Final = 100_000_000
# A tensor of any other type is simply read once more, to check it.
_DTYPES: Final = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "BOOL": torch.bool,
}


def read_file(path: Path, kind: Format, files: ExitStack, allowance: int) -> list[Entry]:
    """The file's entries, readable until `files` closes. It may unpack to `allowance` bytes more than its size."""
    if kind == "safetensors":
        return _safetensors(path, files)
    if kind == "old torch":
        return _torch(path)
    with _blaming(path, "it is a truncated or damaged zip file"):
        archive = files.enter_context(zipfile.ZipFile(path))
    members = archive.infolist()
    size = path.stat().st_size
    if all(member.filename.endswith(".npy") for member in members):
        return _npz(path, archive, size + allowance)
    names = {member.filename.partition("/")[2] for member in members}
    if "constants.pkl" in names:
        raise unreadable(path, "it is a TorchScript program; save its state_dict instead")
    if "data.pkl" not in names:
        raise unreadable(path, "it is a zip file, but neither a torch checkpoint nor an .npz")
    if (unpacked := sum(member.file_size for member in members)) > size + allowance:
        raise unreadable(path, _too_large(unpacked))
    return _torch(path)


@contextmanager
def _blaming(path: Path, cause: str) -> Iterator[None]:
    # Parsers fail on damaged input with errors of nearly every class.
    try:
        yield
    except (WeightsError, Unfit):
        raise
    except Exception as error:
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise unreadable(path, f"{cause} ({detail})") from error


def _too_large(size: int) -> str:
    return f"it claims to unpack to {size:,} bytes, far more than the model could use"


def _held(name: str, value: object) -> Entry:
    if isinstance(value, torch.Tensor) and not value.is_nested and not torch.nn.parameter.is_lazy(value):
        return Entry(name, lambda: value, value.shape)
    return Entry(name, lambda: value)


def _safetensors(path: Path, files: ExitStack) -> list[Entry]:
    import safetensors

    safe_open: Any = safetensors.safe_open
    try:
        # Pages of a mapped file would stay resident, and add up to the whole model.
        file = files.enter_context(safe_open(path, framework="pt", device="cpu", backend="pread"))
    except safetensors.SafetensorError as error:
        raise unreadable(path, _shortfall(path) or f"its safetensors header is damaged ({error})") from error
    try:
        tied, objects = read_metadata(file.metadata() or {})
    except ValueError as error:
        raise unreadable(path, str(error)) from error

    def read(name: str) -> object:
        with _blaming(path, f'"{name}" cannot be read'), torch.device("cpu"):
            return file.get_tensor(name)

    entries = {}
    for name in file.offset_keys():
        stored = file.get_slice(name)
        entries[name] = Entry(name, partial(read, name), stored.get_shape(), _DTYPES.get(stored.get_dtype()), True)
    # Another tool may have dropped or added tensors and kept the metadata.
    entries |= {
        name: entries[first]._replace(name=name)
        for name, first in tied.items()
        if first in entries and name not in entries
    }
    return [*entries.values(), *(_held(name, value) for name, value in objects.items())]


def _shortfall(path: Path) -> str | None:
    """How much more than the file holds its header claims, if that is what is wrong with it."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        claimed = 8 + int.from_bytes(file.read(8), "little")
        if claimed <= min(size, _LONGEST_HEADER):
            try:
                header = json.loads(file.read(claimed - 8))
                claimed += max(int(item["data_offsets"][1]) for name, item in header.items() if name != "__metadata__")
            except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
                return None
    return f"it is truncated: its header claims {claimed:,} bytes but it holds {size:,}" if claimed > size else None


def _torch(path: Path) -> list[Entry]:
    # Given a path, torch would go by its extension.
    with open(path, "rb") as file, _blaming(path, "it is a truncated or damaged torch file"), torch.device("cpu"):
        try:
            content = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
        except pickle.UnpicklingError as error:
            if not (needed := re.search(r"GLOBAL (\S+)", str(error))):
                raise unreadable(path, "it is damaged, or is a pickle that torch's weights_only refuses") from error
            raise unreadable(
                path,
                f"it holds a pickled {needed[1]}, and unpickling that could run code; save only the state_dict, "
                "or allow a class that you trust with torch.serialization.safe_globals",
            ) from error
    if not isinstance(content, Mapping):
        raise unreadable(path, f"it holds a {type(content).__name__}, not a mapping from names to tensors")
    for _ in _NESTS:
        content = next((content[key] for key in _NESTS if isinstance(content.get(key), Mapping)), content)
    return [_held(str(name), value) for name, value in _unnested(content).items()]


def _unnested(content: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The weights of a checkpoint that keeps them under names of its own. Several sets keep those as prefixes."""
    sets = {key: value for key, value in content.items() if _is_weights(value) and "_extra_state" not in str(key)}
    if not sets or _is_weights(content):
        return content
    if len(sets) == 1:
        return next(iter(sets.values()))
    return {f"{key}.{name}": value for key, weights in sets.items() for name, value in weights.items()}


def _is_weights(value: object) -> TypeGuard[Mapping[Any, Any]]:
    return isinstance(value, Mapping) and any(isinstance(item, torch.Tensor) and item.ndim for item in value.values())


def _npz(path: Path, archive: zipfile.ZipFile, limit: int) -> list[Entry]:
    """Only the headers are unpacked here, so an array of the wrong shape or name never is."""
    npy: Any = np.lib.format
    unpacked: dict[str, int] = {}

    def read(member: zipfile.ZipInfo, dtype: np.dtype[Any]) -> object:
        if dtype.hasobject:
            raise Unfit("is an array of pickled objects, which is never loaded")
        if dtype.kind not in "biufc":
            raise Unfit(f"must hold numbers but holds {dtype}")
        unpacked[member.filename] = member.file_size
        if (total := sum(unpacked.values())) > limit:
            raise unreadable(path, _too_large(total))
        with _blaming(path, f'"{member.filename}" is truncated or damaged'), archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    entries = []
    for member in archive.infolist():
        with _blaming(path, f'"{member.filename}" is truncated or damaged'), archive.open(member) as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            # NumPy would unpack a header of any length before it objects.
            if not is_first_version and int.from_bytes(file.read(4), "little") > 2**16:
                raise ValueError("its header is too long")
            file.seek(npy.MAGIC_LEN)
            shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
            claimed, held = math.prod(shape) * dtype.itemsize, member.file_size - file.tell()
            if claimed > held and not dtype.hasobject:
                raise ValueError(f"its header claims {claimed:,} bytes but it holds {held:,}")
        name = member.filename.removesuffix(".npy")
        entries.append(Entry(name, partial(read, member, dtype), None if dtype.hasobject else shape))
    return entries
