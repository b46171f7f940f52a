"""`types`."""

from typing import Any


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
