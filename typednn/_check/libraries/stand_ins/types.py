"""`types`."""

from typing import Any


class SimpleNamespace:
    def __init__(self, mapping: Any = (), /, **fields: object) -> None:
        vars(self).update(mapping, **fields)


def MappingProxyType(mapping: Any) -> Any:
    return mapping


def MethodType(function: Any, instance: object) -> Any:
    return lambda *arguments, **keywords: function(instance, *arguments, **keywords)
