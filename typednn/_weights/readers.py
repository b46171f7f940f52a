"""The sets of weights in one checkpoint file, in each format. Nothing in a file is ever run."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from typednn._weights import torch_files, torch_storages
from typednn._weights.checksums import require_intact
from typednn._weights.entries import Entry, WeightSet
from typednn._weights.formats import Format, blaming, unreadable
from typednn._weights.metadata import read_metadata
from typednn._weights.safetensors_files import read_header
from typednn._weights.sets import Sets
from typednn._weights.stored import Files, Source
from typednn._weights.values import Unfit


def read_file(path: Path, kind: Format, files: Files, allowance: int) -> Sets:
    """The file's weights, readable until `files` closes. It may unpack to `allowance` bytes more than its size."""
    source = files.source(path)
    if kind == "safetensors":
        return {"": _safetensors(source)}
    if kind == "old torch":
        with blaming(path, torch_files.DAMAGED):
            return torch_files.weight_sets(path, torch_storages.read_old(source))
    limit = source.size + allowance
    with (
        source.opened() as file,
        blaming(path, "it is a truncated or damaged zip file"),
        zipfile.ZipFile(file) as archive,
    ):
        if not all(name.endswith(".npy") for name in archive.namelist()):
            _require_torch_checkpoint(path, archive, limit)
            with blaming(path, torch_files.DAMAGED):
                return torch_files.weight_sets(path, torch_storages.read_zip(source, archive))
    return {"": WeightSet(_npz(path, files.enter_context(zipfile.ZipFile(path)), limit), {})}


def _require_torch_checkpoint(path: Path, archive: zipfile.ZipFile, limit: int) -> None:
    names = {name.partition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in names:
        raise unreadable(path, "it is a TorchScript program; save its state_dict instead")
    if "data.pkl" not in names:
        raise unreadable(path, "it is a zip file, but neither a torch checkpoint nor an .npz")
    if (unpacked := sum(member.file_size for member in archive.infolist())) > limit:
        raise unreadable(path, _too_large(unpacked))


def _too_large(size: int) -> str:
    return f"it claims to unpack to {size:,} bytes, far more than the model could use"


def _safetensors(source: Source) -> WeightSet:
    tensors, metadata = read_header(source)
    tied, objects, versions = read_metadata(source.path, metadata)
    require_intact(source)
    # Another tool may have dropped or added tensors and kept the metadata.
    tensors |= {name: tensors[first] for name, first in tied.items() if first in tensors and name not in tensors}
    entries = [Entry.of(name, tensor) for name, tensor in tensors.items()]
    return WeightSet(entries + [Entry.holding(name, value) for name, value in objects.items()], versions)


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
        with blaming(path, f'"{member.filename}" is truncated or damaged'), archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    entries = []
    for member in archive.infolist():
        with blaming(path, f'"{member.filename}" is truncated or damaged'), archive.open(member) as file:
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
