"""Settings on a command line: Hydra's `model.width=8`, and the paths that they write to."""

from __future__ import annotations

import re
from typing import Final, NamedTuple

from typednn._check.configs import trees
from typednn._check.configs.formats import MAX_DEPTH
from typednn._check.machine import Machine
from typednn._check.python.constants import modelled
from typednn._check.values.objects import MISSING, Map, Seq, has_gap

_OVERRIDE: Final = re.compile(r"(\+\+|\+|~|)([\w./@-]+)(?:=(.*))?", re.DOTALL)
_TOKEN: Final = re.compile(r"""\s*('[^'\\]*'|"[^"\\]*"|[\[\]{},]|(?:\$\{[^{}]*\}|[^\[\]{},'"()\\])+)""")
_DIGITS: Final = r"(0|[1-9](_?[0-9])*)"
_INTEGER: Final = re.compile(rf"[+-]?{_DIGITS}")
_FLOAT: Final = re.compile(rf"(?i)[+-]?(({_DIGITS}(\.([0-9](_?[0-9])*)?)?|\.[0-9](_?[0-9])*)(e[+-]?[0-9]+)?|inf|nan)")
_WORDS: Final = {"null": None, "true": True, "false": False}


class Override(NamedTuple):
    prefix: str
    key: str
    value: object


def parsed(word: str) -> Override | None:
    """A sweep, and whatever else gives more than one value, is unknown."""
    match = _OVERRIDE.fullmatch(word)
    if not match or (match[3] is None and match[1] != "~"):
        return None
    text = match[3] or ""
    tokens = _TOKEN.findall(text)
    value: object = ""
    if text:
        try:
            is_whole = not _TOKEN.sub("", text).strip()
            value = _value(tokens := [token.strip() for token in reversed(tokens) if token.strip()], 0)
        except (IndexError, ValueError):
            is_whole = False
        if tokens or not is_whole:
            value = trees.unknown()
    return Override(match[1], match[2], value)


def _value(tokens: list[str], depth: int) -> object:
    token = tokens.pop()
    if depth > MAX_DEPTH or token in "]},":
        raise ValueError(token)
    if token not in "[{":
        return _scalar(token)
    keys: list[object] = []
    items: list[object] = []
    while tokens[-1] != ("]" if token == "[" else "}"):
        if items and tokens.pop() != ",":
            raise ValueError(token)
        if token == "{":
            key, rest = tokens.pop().split(":", 1)
            keys.append(_scalar(key.strip()))
            tokens += [rest.strip()] if rest.strip() else []
        items.append(_value(tokens, depth + 1))
    tokens.pop()
    return Seq(tuple(items)) if token == "[" else Map(zip(keys, items, strict=True))


def _scalar(token: str) -> object:
    if token[0] in "'\"":
        return modelled(token[1:-1])
    if _INTEGER.fullmatch(token):
        return modelled(int(token))
    return float(token) if _FLOAT.fullmatch(token) else _WORDS.get(token.lower(), modelled(token))


def updated(m: Machine, tree: object, keys: list[str], value: object) -> object:
    """The tree with the value merged in at that path, or with `MISSING`, taken out."""
    if len(keys) > MAX_DEPTH:
        return trees.unknown()
    if not keys:
        return trees.merged(m, tree, value) if type(value) is Map else value
    key, *rest = keys
    if type(tree) is Seq:
        if not key.isdecimal() or len(key) > 9 or int(key) >= len(tree.items) or has_gap(tree.items):
            return trees.unknown()
        items = list(tree.items)
        items[int(key)] = updated(m, items[int(key)], rest, value)
        return Seq(tuple(item for item in items if item is not MISSING))
    if type(tree) is not Map or key not in tree:
        return tree if value is MISSING else trees.merged(m, tree, trees.nested(keys, value))
    inner = updated(m, tree[key], rest, value)
    others = Map((other, item) for other, item in tree.items() if other != key or inner is not MISSING)
    if inner is not MISSING:
        others[key] = inner
    # Merging with nothing gives the new value the type that a schema asks for.
    return trees.merged(m, others, Map())
