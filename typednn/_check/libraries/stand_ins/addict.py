"""addict's dicts, whose items are attributes. One that is missing may be filled in by whoever reads it."""

import copy
from typing import Any

from typednn._check.libraries.primitives import forget, is_known, surely, unknown

call_other = None


class Dict(dict[Any, Any]):
    def __init__(self, *given: Any, **entries: object) -> None:
        object.__setattr__(self, "__dict__", self)
        for each in (*given, entries):
            if surely(each, dict):
                vars(self).update({name: _nested(value) for name, value in each.items()})
            elif not surely(each, None):
                vars(self).update(unknown())

    def __getattr__(self, name: str) -> Any:
        if is_known(name) and not name.startswith("__"):
            vars(self)[name] = unknown()
        return vars(self).get(name)

    def copy(self) -> Any:
        return copy.copy(self)

    def update(self, *given: Any, **entries: object) -> None:
        # Unlike a plain dict's, it merges at every depth.
        other = dict(*given, **entries)
        if not is_known(other):
            forget(self)
            return
        for name, value in other.items():
            if surely(self.get(name), dict) and surely(value, dict):
                self[name].update(value)
            else:
                self[name] = value


def _nested(value: Any) -> Any:
    if surely(value, (list, tuple)) and is_known(value):
        return type(value)([_nested(item) for item in value])
    return Dict(value) if surely(value, dict) else value
