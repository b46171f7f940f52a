"""`re`, on short texts and with patterns that cannot take long."""

from typing import Any

from typednn._check.libraries.primitives import harmless_call, is_known, really, surely, unknown

MODULES = ("re",)


@really
def _found(function: str, pattern: str, text: str, *others: object) -> object:
    import re

    repeats = len(re.findall(r"[*+?{]", pattern))
    if len(text) > 64 or repeats > 4 or pattern.count("|") > 8 or re.search(r"\)[*+{]", pattern):
        return NotImplemented
    try:
        result = getattr(re, function)(pattern, *others, text)
    except re.error:
        return NotImplemented
    return ((result[0], *result.groups()), result.groupdict()) if isinstance(result, re.Match) else result


class Match:
    def __init__(self, groups: Any, named: Any) -> None:
        self._groups, self._named = groups, named

    def __getitem__(self, name: Any) -> Any:
        return self._named[name] if surely(name, str) else self._groups[name]

    def group(self, *names: Any) -> Any:
        return tuple([self[name] for name in names]) if len(names) > 1 else self[names[0] if names else 0]

    def groups(self) -> Any:
        return self._groups[1:]

    def __getattr__(self, name: str) -> Any:
        return unknown()


def _function(name: str, count: int) -> Any:
    def call(*arguments: Any, **keywords: object) -> Any:
        result = unknown()
        if not keywords and is_known(arguments) and len(arguments) == count:
            result = _found(name, arguments[0], arguments[-1], *arguments[1:-1])
        if not is_known(result):
            return harmless_call(f"re.{name}", *arguments, **keywords)
        return Match(*result) if surely(result, tuple) else result

    return call


match, search, fullmatch = _function("match", 2), _function("search", 2), _function("fullmatch", 2)
split, findall, sub = _function("split", 2), _function("findall", 2), _function("sub", 3)
