"""Munch's dicts, whose items are attributes."""

from typing import Any

from typednn._check.libraries.primitives import is_known, surely

call_other = None


class Munch(dict[Any, Any]):
    def __init__(self, *given: Any, **entries: object) -> None:
        object.__setattr__(self, "__dict__", self)
        vars(self).update(*given, **entries)

    @classmethod
    def fromDict(cls, d: Any) -> Any:
        return munchify(d)


def munchify(x: Any) -> Any:
    if surely(x, dict):
        return Munch({name: munchify(value) for name, value in x.items()})
    return [munchify(item) for item in x] if surely(x, list) and is_known(x) else x
