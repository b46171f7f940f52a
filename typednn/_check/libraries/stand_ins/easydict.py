"""`easydict`."""

from typing import Any

from typednn._check.libraries.primitives import is_known, surely


class EasyDict(dict[Any, Any]):
    def __init__(self, d: Any = None, **entries: object) -> None:
        object.__setattr__(self, "__dict__", self)
        self.update(d, **entries)

    def __setitem__(self, name: Any, value: Any) -> None:
        if surely(value, (list, tuple)) and is_known(value):
            items = [EasyDict(item) if surely(item, dict) else item for item in value]
            value = tuple(items) if surely(value, tuple) else items
        elif surely(value, dict) and not surely(value, EasyDict):
            value = EasyDict(value)
        vars(self)[name] = value

    __setattr__ = __setitem__

    def update(self, e: Any = None, /, **entries: object) -> None:
        given = dict(() if surely(e, None) else e, **entries)
        if not is_known(given):
            vars(self).update(given)
            return
        for name, value in given.items():
            self[name] = value
