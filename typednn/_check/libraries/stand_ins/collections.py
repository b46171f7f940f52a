"""`collections`."""

from typing import Any

from typednn._check.libraries.primitives import as_class, default_dict, many, named_tuple, one_of, unknown

MODULES = ("collections",)

namedtuple = named_tuple
OrderedDict = dict


def _default_dict(default_factory: object = None, other: object = (), /, **entries: object) -> Any:
    made = default_dict(default_factory, other)
    made.update(entries)
    return made


defaultdict = as_class("collections.defaultdict", _default_dict)


class deque:
    """How many items it has is not followed, since a bounded one drops them."""

    def __init__(self, iterable: Any = (), maxlen: object = None) -> None:
        self._items, self.maxlen = list(iterable), maxlen

    def append(self, item: Any) -> None:
        self._items = many(one_of([*self._items, item]))

    appendleft = append

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def clear(self) -> None:
        self._items = []

    def __getitem__(self, index: object = 0) -> Any:
        return one_of(self._items)

    pop = popleft = __getitem__

    def __setitem__(self, index: object, item: object) -> None:
        self.append(item)

    def __iter__(self) -> Any:
        return iter(many(self[0]))

    def __len__(self) -> Any:
        return unknown("int")

    def __getattr__(self, name: str) -> Any:
        self._items = many(unknown())
        return unknown()
