"""`types`."""

from typing import Any

from typednn._check.libraries.primitives import as_class


class SimpleNamespace:
    def __init__(self, mapping: Any = (), /, **fields: object) -> None:
        vars(self).update(mapping, **fields)


def MappingProxyType(mapping: Any) -> Any:
    return mapping


def _bound(function: Any, instance: object) -> Any:
    return lambda *arguments, **keywords: function(instance, *arguments, **keywords)


MethodType = as_class("types.MethodType", _bound)
