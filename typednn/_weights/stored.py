"""Tensors that stay in their files until they are needed."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch

from typednn._weights.formats import unreadable

# A process may have as few as 256 files open, and a checkpoint more shards than that.
_MOST_OPEN: Final = 32


class Source:
    """Bytes of the checkpoint at `path`. They come from `file` if there is one, and else from opening it anew."""

    def __init__(self, path: Path, file: Any = None) -> None:
        self.path, self._file = path, file
        self._stamp: object = None

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with nullcontext(self._file) if self._file else open(self.path, "rb") as file:
            yield file
            if hasattr(file, "raw"):
                self._require_unchanged(os.fstat(file.fileno()))

    @property
    def size(self) -> int:
        with self.opened() as file:
            return int(file.seek(0, os.SEEK_END))

    def read(self, start: int, count: int) -> bytes:
        with self.opened() as file:
            file.seek(start)
            return bytes(file.read(count))

    def _require_unchanged(self, status: os.stat_result) -> None:
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        self._stamp = self._stamp or stamp
        if stamp != self._stamp:
            raise unreadable(self.path, "it changed while it was being read")


class Files(ExitStack):
    """The files of one load. The first few stay open, so that replacing one of them meanwhile does no harm."""

    _open = 0

    def source(self, path: Path) -> Source:
        self._open += 1
        return Source(path, self.enter_context(path.open("rb")) if self._open <= _MOST_OPEN else None)


@dataclass(frozen=True)
class StoredTensor:
    """A tensor whose first element is at byte `start`. Without `strides` it is contiguous. A call reads it."""

    source: Source
    start: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not all(type(n) is int and 0 <= n < 2**63 for n in (self.start, *self.shape, *(self.strides or ()))):
            raise ValueError("a tensor has an impossible size or place")

    @property
    def nbytes(self) -> int:
        """From its first element to its last."""
        reach = math.prod(self.shape)
        if reach and self.strides is not None:
            reach = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return reach * self.dtype.itemsize

    def __call__(self) -> torch.Tensor:
        if 0 in self.shape:
            return torch.empty(self.shape, dtype=self.dtype, device="cpu")
        # glibc often cannot reuse the aligned blocks that torch asks for, and several would pile up.
        data = np.empty(self.nbytes, np.uint8)
        with self.source.opened() as file:
            file.seek(self.start)
            if file.readinto(data) != len(data):
                raise unreadable(self.source.path, "it was cut short while it was being read")
        values = torch.from_numpy(data).view(self.dtype)
        return values.view(self.shape) if self.strides is None else values.as_strided(self.shape, self.strides)
