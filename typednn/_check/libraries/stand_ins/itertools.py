"""`itertools`."""

from typing import Any

from typednn._check.libraries.primitives import forget, is_known, many, unknown


class chain:
    def __new__(cls, *iterables: Any) -> Any:
        return cls.from_iterable(iterables)

    @staticmethod
    def from_iterable(iterables: Any) -> Any:
        for iterable in iterables:
            yield from iterable


def repeat(item: object, times: int | None = None) -> Any:
    return iter(many(item) if times is None else [item] * times)


def count(start: Any = 0, step: Any = 1) -> Any:
    return iter([start, *many(start + step * unknown("int"))])


def _drained(iterator: Any) -> Any:
    """What a loop does with an object that has `__next__`."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def _ahead(iterable: Any) -> Any:
    """The items, of which the program may take only some."""
    return [item for (item,) in zip(iterable, strict=False)]


def cycle(iterable: Any) -> Any:
    items = _ahead(iterable)
    yield from many(*items) if is_known(items) else items


def islice(iterable: Any, *bounds: int | None) -> Any:
    yield from _slice(iterable, *bounds)


def _slice(iterable: Any, *bounds: int | None) -> Any:
    source = iter(iterable)
    items = _ahead(source)
    cut = slice(*bounds)
    if not is_known(items) and cut.start in (None, 0) and cut.stop is not None:
        # The last items of a long series are likely not to be among the first few.
        return iter(many(items[0]))
    if is_known(iterable) and source is iterable:
        forget(source)
    return iter(items[cut])


def pairwise(iterable: Any) -> Any:
    items = _ahead(iterable)
    return zip(items[:-1], items[1:], strict=True)  # noqa: RUF007


def product(*iterables: Any, repeat: int = 1) -> Any:
    rows: list[tuple[object, ...]] = [()]
    for items in [list(iterable) for iterable in iterables] * repeat:
        rows = [(*row, item) for row in rows for item in items]
    return iter(rows)


def starmap(function: Any, iterable: Any) -> Any:
    return (function(*arguments) for arguments in iterable)


def takewhile(predicate: Any, iterable: Any) -> Any:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total
