"""PyTorch Geometric's loaders, and the data sets that it ships.

Graphs are often moved before they are loaded, so a batch is taken to be on the CPU only where something shows that.
"""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    as_tensor,
    is_known,
    is_mentioned,
    many,
    on_cpu,
    surely,
    unknown,
    unreadable_call,
)
from typednn._check.libraries.stand_ins import torch_utils_data

MODULES = ("torch_geometric.loader", "torch_geometric.datasets", "torch_geometric.data")

_TENSORS = ("x", "y", "pos", "edge_index", "edge_attr", "batch", "train_mask", "val_mask", "test_mask")
_COUNTS = ("num_graphs", "num_nodes", "num_edges", "num_features", "num_node_features", "num_classes", "batch_size")
# The data sets whose items are all plain graphs.
_OF_GRAPHS = (
    *("TUDataset", "QM9", "ZINC", "MoleculeNet", "PPI", "MNISTSuperpixels", "GNNBenchmarkDataset"),
    *("LRGBDataset", "ModelNet", "ShapeNet", "FakeDataset"),
    *("Planetoid", "Reddit", "Flickr", "Amazon", "Coauthor", "CitationFull", "WikiCS", "KarateClub"),
)


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    is_plain = is_known(arguments) and len(arguments) <= 2 and is_known(keywords)
    if is_plain and name.rpartition(".")[2] in _OF_GRAPHS:
        if _moves_nothing(keywords.get("transform")) and _moves_nothing(keywords.get("pre_transform")):
            if all(surely(x, str) for x in arguments[1:]):
                return _Dataset()
    return unreadable_call(*arguments, **keywords)


def _moves_nothing(transform: Any) -> Any:
    """Of the library's own transforms, only one moves a graph."""
    return surely(transform, None) or not (is_known(transform) or is_mentioned("ToDevice"))


class _Placed:
    """Whatever is not known of it may move its tensors in place."""

    _device: Any

    def __init__(self, device: Any = "cpu") -> None:
        object.__setattr__(self, "_device", device)

    def _lose(self) -> None:
        object.__setattr__(self, "_device", unknown())

    def __setattr__(self, name: str, value: object) -> None:
        self._lose()

    def __getattr__(self, name: str) -> Any:
        if is_known(name) and name in _COUNTS:
            return unknown("int")
        self._lose()
        return unknown()

    def __len__(self) -> Any:
        return unknown("int")

    def __iter__(self) -> Any:
        return iter(many(unknown()))


class _Dataset(_Placed):
    def shuffle(self, *flag: object, **named: object) -> Any:
        return unknown() if flag or named else self

    def __getitem__(self, index: object) -> Any:
        if surely(index, int):
            return _Graphs(self._device)
        return self if surely(index, (slice, list)) else unknown()


class _Graphs(_Placed):
    """A move is made in place, but here one batch stands for many. So only what the move gives is known to be there."""

    def __init__(self, device: Any = "cpu") -> None:
        super().__init__(device)
        object.__setattr__(self, "_moved", None)

    def _lose(self) -> None:
        super()._lose()
        if surely(self._moved, _Graphs):
            self._moved._lose()

    def to(self, device: Any, *only: object, non_blocking: object = False) -> Any:
        self._lose()
        moved = _Graphs(unknown() if only else torch.empty(0).to(device).device)
        object.__setattr__(self, "_moved", moved)
        return moved

    def __getattr__(self, name: str) -> Any:
        if not is_known(name) or name not in _TENSORS:
            return super().__getattr__(name)
        return as_tensor(on_cpu(unknown())).to(self._device) if is_known(self._device) else unknown()

    def __getitem__(self, key: object) -> Any:
        self._lose()
        return unknown()

    def __setitem__(self, key: object, value: object) -> None:
        self._lose()

    def __contains__(self, key: object) -> Any:
        return unknown("bool")


class DataLoader(torch_utils_data.DataLoader):
    def __init__(self, dataset: Any, batch_size: Any = 1, shuffle: object = False, *_: object, **settings: Any) -> None:
        super().__init__(dataset, batch_size, shuffle, **settings)

    def _batch(self, size: Any) -> Any:
        source = self._source()
        return _Graphs() if surely(source, _Dataset) and is_known(source._device) else unknown()


class NeighborLoader(torch_utils_data.DataLoader):
    """Its batches are where the graph is, even with workers."""

    def __init__(self, data: Any, *others: object, **settings: Any) -> None:
        super().__init__(data, unknown("int"))
        self._is_plain = is_known(settings) and not others[1:] and _moves_nothing(settings.get("transform"))

    def _batch(self, size: Any) -> Any:
        is_on_cpu = surely(self.dataset, _Graphs) and is_known(self.dataset._device) and self.dataset._device == "cpu"
        return _Graphs() if is_on_cpu and self._is_plain else unknown()


LinkNeighborLoader = RandomNodeLoader = GraphSAINTRandomWalkSampler = NeighborLoader
