"""Handles to the owner's data. A batch is only a list of row numbers, so the owner keeps nothing for it."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, Generic

import torch
from typing_extensions import TypeVar

from typednn import Device, OnDevice
from typednn.split._client import Client
from typednn.split._errors import PeerError
from typednn.split._wire import DTYPES

D = TypeVar("D", bound=Device, covariant=True, default=Any)
X = TypeVar("X", covariant=True, default=Any)
Y = TypeVar("Y", covariant=True, default=Any)

# Shared labels up to this size are fetched once, which saves a round trip in each step.
_CACHED_LABEL_BYTES: Final = 16 * 2**20


class Source:
    """One of the owner's data sets. The two meta tensors have the shapes and element types of its parts."""

    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = name
        (inputs, labels), _ = client.ask("data", name=name)
        self.inputs = torch.empty(inputs[1], dtype=DTYPES[inputs[0]], device="meta")
        self.labels = None if labels is None else torch.empty(labels[1], dtype=DTYPES[labels[0]], device="meta")
        self._all_labels: torch.Tensor | None = None

    def fetch_labels(self, rows: torch.Tensor) -> torch.Tensor:
        if self._all_labels is None:
            if self.labels is None:
                raise PeerError(f"the data set {self.name!r} has no labels")
            if self.labels.nbytes > min(_CACHED_LABEL_BYTES, self.client.link.limit // 2):
                labels: torch.Tensor = self.client.ask("labels", [rows], name=self.name)[1][0]
                return labels
            self._all_labels = self.client.ask("labels", name=self.name)[1][0]
        return self._all_labels.index_select(0, rows)


class RemoteTensor(Generic[X]):
    """An input for a remote module, standing for a tensor of type `X`. Its values cannot be read."""

    __module__ = "typednn.split"

    def __init__(self, client: Client, tensor: torch.Tensor, source: Source | None = None) -> None:
        self._client = client
        # With a source, these are row numbers.
        self._tensor = tensor
        self._source = source

    @property
    def shape(self) -> torch.Size:
        return self._tensor.shape if self._source is None else self._tensor.shape + self._source.inputs.shape[1:]

    @property
    def dtype(self) -> torch.dtype:
        return (self._tensor if self._source is None else self._source.inputs).dtype

    def __repr__(self) -> str:
        return f"RemoteTensor(shape={tuple(self.shape)}, dtype={self.dtype})"


class RemoteLabels(Generic[D, Y]):
    """The labels of a batch: fetch them if the owner shares them, or else pass them to `RemoteModule.loss`."""

    __module__ = "typednn.split"

    def __init__(self, source: Source, rows: torch.Tensor) -> None:
        self._source = source
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def fetch(self) -> "OnDevice[Y, D]":
        """The labels on the local device."""
        fetched: Any = self._source.fetch_labels(self._rows).to(self._source.client.device)
        labels: OnDevice[Y, D] = fetched
        return labels


class RemoteData(Generic[D, X, Y]):
    """A data set that stays with the owner, with batches of inputs `X` and labels `Y`."""

    __module__ = "typednn.split"

    def __init__(self, source: Source) -> None:
        self._source = source

    def __len__(self) -> int:
        return len(self._source.inputs)

    def __getitem__(self, rows: slice | Sequence[int] | torch.Tensor) -> tuple[RemoteTensor[X], RemoteLabels[D, Y]]:
        """The batch of these rows."""
        count = len(self)
        picked = torch.as_tensor(range(count)[rows] if isinstance(rows, slice) else rows, device="cpu")
        if picked.ndim != 1 or (len(picked) and picked.dtype not in (torch.int32, torch.int64)):
            raise TypeError("a batch is picked by a slice, or a list or vector of row numbers")
        if len(outside := picked[(picked < -count) | (picked >= count)]):
            raise IndexError(f"row {int(outside[0])} is out of range for a data set of {count} rows")
        return self._batch(picked.long() % max(count, 1))

    def batches(
        self, size: int, *, shuffle: bool = False, generator: torch.Generator | None = None
    ) -> Iterator[tuple[RemoteTensor[X], RemoteLabels[D, Y]]]:
        """Every row once, `size` at a time."""
        if size < 1:
            raise ValueError(f"a batch has at least 1 row, got {size}")
        count = len(self)
        order = (
            torch.randperm(count, generator=generator, device="cpu") if shuffle else torch.arange(count, device="cpu")
        )
        return (self._batch(order[start : start + size]) for start in range(0, count, size))

    def _batch(self, rows: torch.Tensor) -> tuple[RemoteTensor[X], RemoteLabels[D, Y]]:
        return RemoteTensor(self._source.client, rows, self._source), RemoteLabels(self._source, rows)
