"""Regular expressions that are compiled when they are first used. A check needs few of those that it imports."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from re import compile as pattern
else:

    class pattern:
        def __init__(self, text, flags=0):
            self._given = text, flags

        def __getattr__(self, name):
            found = vars(self)[name] = getattr(re.compile(*self._given), name)
            return found


__all__ = ["pattern"]
