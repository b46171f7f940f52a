"""`torch.utils.data`. One item, at an unknown index, stands for all of a data set."""

from collections.abc import Mapping
from typing import Any

import torch

from typednn._check.libraries.primitives import (
    anywhere,
    batch_on_cpu,
    drawn_from,
    is_known,
    is_mentioned,
    is_users,
    many,
    mismatch,
    names_a_device,
    on_cpu,
    one_of,
    rebuilt,
    stacked,
    surely,
    unknown,
    with_named_sizes,
)

MODULES = ("torch.utils.data.*",)

# Up to this many batches are followed one by one.
_FEW_BATCHES = 4
_DEEPEST = 6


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
        for x in tensors[1:] if is_known(tensors) else ():
            if surely(x, torch.Tensor) and is_known(len(x)) and is_known(len(self)) and len(x) != len(self):
                problem = "TensorDataset wants equal first sizes but {} has {} rows and {} has {}"
                mismatch("shape", problem, x, len(x), tensors[0], len(self), fix="give each one row for each sample")

    def __getitem__(self, index: Any) -> Any:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> Any:
        return len(self.tensors[0])


class Subset(Dataset):
    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if surely(index, int):
            return self.dataset[unknown("int")]
        if surely(index, slice):
            return self.dataset[: len(self.indices[index])]
        return self.dataset[index]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset):
    def __init__(self, datasets: Any) -> None:
        self.datasets = list(datasets)

    def __getitem__(self, index: int) -> Any:
        return one_of([dataset[unknown("int")] for dataset in self.datasets])

    def __len__(self) -> int:
        return sum([len(dataset) for dataset in self.datasets])


def random_split(dataset: Any, lengths: Any, generator: object = None) -> list[Subset]:
    counted = [is_known(length) and surely(length, int) for length in lengths]
    if is_known(counted) and all(counted) and sum(lengths) > 1:
        return [Subset(dataset, range(length)) for length in lengths]
    if is_known(lengths) and all(is_known(share) for share in lengths) and is_known(total := len(dataset)):
        counts = [int(total * share) for share in lengths]
        return [Subset(dataset, range(count + (at < total - sum(counts)))) for at, count in enumerate(counts)]
    return [Subset(dataset, many(unknown("int"))) for _ in lengths]


class SequentialSampler:
    def __init__(self, data_source: Any) -> None:
        self.data_source, self.num_samples = data_source, None

    def __len__(self) -> Any:
        return len(self.data_source) if surely(self.num_samples, None) else self.num_samples

    def __iter__(self) -> Any:
        return iter(many(unknown("int")))


class RandomSampler(SequentialSampler):
    def __init__(self, data_source: Any, replacement: object = False, num_samples: Any = None, **_: object) -> None:
        self.data_source, self.num_samples = data_source, num_samples


class SubsetRandomSampler(SequentialSampler):
    def __init__(self, indices: Any, generator: object = None) -> None:
        self.data_source, self.indices, self.num_samples = indices, indices, None


def _collated(item: Any, size: Any, field: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        return unknown()
    if surely(item, dict):
        return {key: _collated(part, size, field[key], depth + 1) for key, part in item.items()}
    if surely(item, (tuple, list)):
        return rebuilt(item, [_collated(part, size, field[at], depth + 1) for at, part in enumerate(item)])
    return unknown() if surely(item, (str, Mapping)) else stacked(item, size, field)


def _named(batch: Any, field: Any) -> Any:
    if surely(batch, tuple) and type(batch) is tuple and is_known(batch):
        return tuple([with_named_sizes(part, field[at]) for at, part in enumerate(batch)])
    if surely(batch, dict) and type(batch) is dict and is_known(batch):
        return {key: with_named_sizes(part, field[key]) for key, part in batch.items()}
    return with_named_sizes(batch, field)


def _loaded(item: Any) -> Any:
    if surely(item, dict) and type(item) is dict and is_known(item):
        return {key: on_cpu(part) for key, part in item.items()}
    if surely(item, tuple) and type(item) is tuple:
        return tuple([on_cpu(part) for part in item])
    return on_cpu(item)


def _as_it_is(item: Any) -> Any:
    return item


def default_collate(batch: Any) -> Any:
    return _collated(one_of(batch), len(batch), unknown())


def _pin(batch: Any) -> None:
    for x in batch.values() if surely(batch, dict) else batch if surely(batch, (tuple, list)) else [batch]:
        if surely(x, torch.Tensor) and is_known(x.is_cuda) and x.is_cuda:
            problem = "pin_memory=True wants batches on cpu but the loader's are on cuda"
            mismatch("device", problem, x, fix="keep the data on the CPU, or drop pin_memory")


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
        self.dataset, self.drop_last, self.pin_memory = dataset, drop_last, pin_memory
        self.collate_fn = default_collate if surely(collate_fn, None) else collate_fn
        self.batch_size = batch_size if surely(batch_sampler, None) else unknown("int")
        self.sampler = unknown() if surely(sampler, None) else sampler
        self._fields, self._workers = unknown(), num_workers if "multiprocessing_context" not in settings else 0
        self._counted = dataset if surely(sampler, None) else sampler

    def __class_getitem__(cls, item: object) -> Any:
        return cls

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __len__(self) -> Any:
        if (length := self._samples()) is None:
            return unknown("int")
        return (length + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Any:
        return drawn_from([self.dataset, self._source()], self._batches)

    def _source(self) -> Any:
        source = self.dataset
        while surely(source, Subset):
            source = source.dataset
        return source

    def _batches(self) -> Any:
        size = self.batch_size
        if (length := self._samples()) is None:
            return many(self._batch(size))
        full, rest = divmod(length, size)
        batches = many(self._batch(size)) if full >= _FEW_BATCHES else [self._batch(size) for _ in range(full)]
        return batches + ([self._batch(rest)] if rest and not self.drop_last else [])

    def _samples(self) -> Any:
        """How many there are, if that and the way in which they are batched is known."""
        sized = is_known(self._counted) and not self._is_stream()
        settled = is_known(self.drop_last) and is_known(self.batch_size) and surely(self.batch_size, int)
        length = len(self._counted) if sized and settled and self.batch_size > 0 else None
        # Nobody loads nothing. It is empty because one guess has answered for every sample.
        return length if is_known(length) and surely(length, int) and length else None

    def _is_stream(self) -> Any:
        return surely(self.dataset, IterableDataset)

    def _batch(self, size: Any) -> Any:
        if surely(size, None):
            return unknown()
        source = self._source()
        is_placed = names_a_device(source) and not self._keeps_to_cpu()
        loaded = _as_it_is if is_placed else _loaded
        if self._is_stream():
            stream = list(self.dataset)
            if is_known(stream) and is_known(size):
                size = min(size, len(stream))
            items = many(loaded(stream[0]))
        elif is_users(getattr(type(source), "__getitems__", None)):
            items = source.__getitems__(many(unknown("int")))
        else:
            # A sampler may give the indices of a whole batch as one, which the loader then takes one at a time.
            may_be_list = is_known(self.batch_size) and self.batch_size == 1 and self._counted is not self.dataset
            items = many(loaded(self.dataset[unknown() if may_be_list else unknown("int")]))
        if is_known(self.collate_fn) and self.collate_fn is default_collate:
            batch = _collated(one_of(items), size, self._fields)
            if is_placed:
                anywhere(batch)
        else:
            batch = _named(self.collate_fn(items), self._fields)
            if not (is_known(batch) or surely(batch, (list, tuple, dict))) and self._keeps_to_cpu():
                batch = batch_on_cpu()
        if is_known(self.pin_memory) and self.pin_memory:
            _pin(batch)
        return batch

    def _keeps_to_cpu(self) -> Any:
        """Only the CPU's memory can be pinned, and a forked worker cannot use a GPU."""
        if is_known(self.pin_memory) and self.pin_memory:
            return True
        has_workers = is_known(self._workers) and surely(self._workers, int) and self._workers > 0
        return has_workers and not is_mentioned("spawn") and not is_mentioned("set_start_method")
