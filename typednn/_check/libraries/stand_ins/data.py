"""`torch.utils.data`. One item, at an unknown index, stands for all of a data set."""

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import collate, is_known, leading, many, unknown

# Up to this many batches are followed one by one.
_FEW_BATCHES = 4


class Dataset:
    def __class_getitem__(cls, item: object) -> Any:
        return cls

    def __add__(self, other: Any) -> Any:
        return ConcatDataset([self, other])


class IterableDataset(Dataset):
    pass


class TensorDataset(Dataset):
    def __init__(self, *tensors: Any) -> None:
        self.tensors = tensors

    def __getitem__(self, index: Any) -> Any:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> Any:
        return self.tensors[0].size(0)


class Subset(Dataset):
    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[unknown("int") if isinstance(index, int) else index]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset):
    def __init__(self, datasets: Any) -> None:
        self.datasets = list(datasets)

    def __getitem__(self, index: int) -> Any:
        return self.datasets[0][unknown("int")]

    def __len__(self) -> int:
        return sum([len(dataset) for dataset in self.datasets])


def random_split(dataset: Any, lengths: Any, generator: object = None) -> list[Subset]:
    return [Subset(dataset, many(unknown("int"))) for _ in lengths]


def default_collate(batch: Any) -> Any:
    return leading(collate(batch[0]), len(batch))


class DataLoader:
    def __init__(
        self,
        dataset: Any,
        batch_size: Any = 1,
        shuffle: object = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *others: object,
        **settings: object,
    ) -> None:
        self.dataset, self.collate_fn, self.drop_last = dataset, collate_fn, drop_last
        self.batch_size = batch_size if batch_sampler is None else unknown("int")
        self.sampler = unknown() if sampler is None else sampler
        self._has_sampler = sampler is not None or batch_sampler is not None

    def __class_getitem__(cls, item: object) -> Any:
        return cls

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __len__(self) -> Any:
        if not self._is_counted():
            return unknown("int")
        return (len(self.dataset) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Any:
        if not self._is_counted() or len(self) > _FEW_BATCHES:
            rest = len(self.dataset) % self.batch_size if self._is_counted() and not self.drop_last else 0
            return iter(many(self._batch(self.batch_size)) + ([self._batch(rest)] if rest else []))
        sizes = [min(self.batch_size, len(self.dataset) - self.batch_size * done) for done in range(len(self))]
        return iter([self._batch(size) for size in sizes])

    def _is_counted(self) -> Any:
        sized = is_known(self.dataset) and not self._is_stream() and hasattr(self.dataset, "__len__")
        settled = is_known(self.drop_last) and is_known(self.batch_size) and self.batch_size is not None
        return sized and settled and not self._has_sampler and is_known(len(self.dataset))

    def _is_stream(self) -> bool:
        return is_known(self.dataset) and isinstance(self.dataset, IterableDataset)

    def _batch(self, size: Any) -> Any:
        if size is None:
            return unknown()
        item = next(iter(self.dataset)) if self._is_stream() else self.dataset[unknown("int")]
        return leading(collate(item), size) if self.collate_fn is None else self.collate_fn(many(item))
