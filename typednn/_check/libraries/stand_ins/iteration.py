"""`itertools` and `tqdm`."""

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import is_known, many, unknown


class chain:
    def __new__(cls, *iterables: Any) -> Any:
        return cls.from_iterable(iterables)

    @staticmethod
    def from_iterable(iterables: Any) -> Any:
        return iter([item for iterable in iterables for item in iterable])


def repeat(item: object, times: int | None = None) -> Any:
    return iter(many(item) if times is None else [item] * times)


def count(start: Any = 0, step: Any = 1) -> Any:
    return iter(many(start + step * unknown("int")))


def cycle(iterable: Any) -> Any:
    items = list(iterable)
    return iter(many(*items) if is_known(items) else items)


def islice(iterable: Any, *bounds: int | None) -> Any:
    return iter(list(iterable)[slice(*bounds)])


def pairwise(iterable: Any) -> Any:
    items = list(iterable)
    return zip(items[:-1], items[1:], strict=True)  # noqa: RUF007


def product(*iterables: Any, repeat: int = 1) -> Any:
    rows: list[tuple[object, ...]] = [()]
    for items in [list(iterable) for iterable in iterables] * repeat:
        rows = [(*row, item) for row in rows for item in items]
    return iter(rows)


def starmap(function: Any, iterable: Any) -> Any:
    return iter([function(*arguments) for arguments in iterable])


class tqdm:
    def __init__(self, iterable: Any = None, *about: object, **settings: object) -> None:
        self.iterable = iterable

    def __iter__(self) -> Any:
        return iter(self.iterable)

    def __len__(self) -> int:
        return len(self.iterable)

    def __enter__(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __exit__(self, *error: object) -> None:
        pass


def trange(*bounds: int, **settings: object) -> tqdm:
    return tqdm(range(*bounds))
