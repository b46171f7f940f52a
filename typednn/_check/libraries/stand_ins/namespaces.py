"""`types`."""

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import is_known, many, unknown


class SimpleNamespace:
    def __init__(self, **fields: object) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def __contains__(self, name: str) -> bool:
        return hasattr(self, name)


def MappingProxyType(mapping: Any) -> Any:
    return mapping


def MethodType(function: Any, instance: object) -> Any:
    return lambda *arguments, **keywords: function(instance, *arguments, **keywords)


class deque:
    """How many items it has is not followed, since a bounded one drops them."""

    def __init__(self, iterable: Any = (), maxlen: object = None) -> None:
        self._items = list(iterable)

    def append(self, item: Any) -> None:
        self._items = many(item if is_known(self._items) and not self._items else [*self._items, item][unknown("int")])

    appendleft = append

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def __getitem__(self, index: object = 0) -> Any:
        return self._items[unknown("int")]

    pop = popleft = __getitem__

    def __iter__(self) -> Any:
        return iter(many(self[0]))

    def __len__(self) -> Any:
        return unknown("int")

    def __getattr__(self, name: str) -> Any:
        self._items = many(unknown())
        return unknown()
