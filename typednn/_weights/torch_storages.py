"""The two layouts of a `torch.save` file: a pickle, and the storages that its tensors point into."""

import io
import os
import struct
import zipfile
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Final, NamedTuple

import torch

from typednn._weights.pickles import Pickled, read_pickle, write_pickle
from typednn._weights.stored import Source

_STORAGE_DTYPES: Final = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "BoolStorage": torch.bool,
    "ComplexDoubleStorage": torch.complex128,
    "ComplexFloatStorage": torch.complex64,
    "QInt32Storage": torch.qint32,
}
_ZIP_HEADER: Final = struct.Struct("<4s22xHH")


class Region(NamedTuple):
    source: Source
    start: int
    size: int

    def read(self) -> bytes:
        return self.source.read(self.start, self.size)


@dataclass(frozen=True)
class Storage:
    """`count` elements of the data stored under `key`, after the first `skipped`. `kind` names a storage class."""

    kind: Pickled
    key: str
    count: int
    skipped: int = 0

    @property
    def dtype(self) -> torch.dtype:
        return _STORAGE_DTYPES.get(self.kind.name.rpartition(".")[2], torch.uint8)  # The others count in bytes.


@dataclass
class TorchFile:
    content: Any = None
    regions: dict[str, Region] = field(default_factory=dict)
    byte_order: str = "little"

    def region_of(self, storage: Storage) -> Region:
        source, start, size = self.regions[storage.key]
        skipped, wanted = storage.skipped * storage.dtype.itemsize, storage.count * storage.dtype.itemsize
        if skipped + wanted > size:
            raise ValueError(f"a storage claims {skipped + wanted:,} bytes but holds {size:,}")
        return Region(source, start + skipped, wanted)

    def rebuilt_by_torch(self, part: object) -> object:
        """A part of the content as real objects. torch gets it as a file of its own, under `weights_only`."""
        storages: dict[tuple[str, int], tuple[str, Storage]] = {}

        def identify(value: object) -> object:
            if not isinstance(value, Storage):
                return None
            key, _ = storages.setdefault((value.key, value.skipped), (str(len(storages)), value))
            return "storage", value.kind, key, "cpu", value.count

        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            with archive.open("part/data.pkl", "w") as member:
                write_pickle(part, member, identify)
            archive.writestr("part/version", "3")
            archive.writestr("part/byteorder", self.byte_order)
            for key, storage in storages.values():
                archive.writestr(f"part/data/{key}", self.region_of(storage).read())
        file.seek(0)
        with torch.device("cpu"), torch.sparse.check_sparse_tensor_invariants():  # type: ignore[no-untyped-call]
            return torch.load(file, map_location="cpu", weights_only=True, mmap=False)


def read_zip(source: Source, archive: zipfile.ZipFile) -> TorchFile:
    members = {info.filename.partition("/")[2]: _member(source, archive, info) for info in archive.infolist()}
    return TorchFile(
        read_pickle(io.BytesIO(members["data.pkl"].read()), _pointed_to),
        {name.removeprefix("data/"): region for name, region in members.items() if name.startswith("data/")},
        members["byteorder"].read().decode() if "byteorder" in members else "little",
    )


def _member(source: Source, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Region:
    if info.compress_type != zipfile.ZIP_STORED:  # torch never compresses, but another tool may have.
        return Region(Source(source.path, io.BytesIO(data := archive.read(info))), 0, len(data))
    signature, *lengths = _ZIP_HEADER.unpack(source.read(info.header_offset, _ZIP_HEADER.size))
    start = info.header_offset + _ZIP_HEADER.size + sum(lengths)
    if signature != b"PK\x03\x04" or start + info.file_size > source.size:
        raise ValueError(f"{info.filename} is not where the zip file says")
    return Region(source, start, info.file_size)


def read_old(source: Source) -> TorchFile:
    """The layout before torch 1.6: five pickles, and then each storage after its number of elements."""
    dtypes: dict[str, torch.dtype] = {}

    def note(pointer: Any) -> object:
        if isinstance(found := _pointed_to(pointer), Storage):
            dtypes.setdefault(found.key, found.dtype)
        return found

    size, regions = source.size, {}
    with source.opened() as file:
        file.seek(0)
        # A damaged length must not look like a lack of memory.
        bounded: Any = SimpleNamespace(read=lambda count: file.read(min(count, size)), readline=file.readline)
        _magic, _version, _system, content, keys = (read_pickle(bounded, note) for _ in range(5))
        for key in keys:
            length = int.from_bytes(file.read(8), "little") * dtypes[key].itemsize
            regions[key] = Region(source, file.tell(), length)
            if file.tell() + length > size:
                raise ValueError("it ends within a tensor")
            file.seek(length, os.SEEK_CUR)
    return TorchFile(content, regions)


def _pointed_to(pointer: Any) -> object:
    if pointer[0] == "module":  # The old layout keeps the source of a module's class beside the class.
        return pointer[1]
    _, kind, key, _device, count, *view = pointer
    _, skipped, count = view[0] if view and view[0] else (None, 0, count)
    if not (isinstance(kind, Pickled) and all(type(number) is int and number >= 0 for number in (count, skipped))):
        raise ValueError("a tensor points to no storage")
    return Storage(kind, str(key), count, skipped)
