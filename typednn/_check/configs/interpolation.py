"""OmegaConf's `${...}`. A resolver, as in `${now:%H}`, is never run: its value is unknown."""

from __future__ import annotations

import re
from typing import Final

from typednn._check.configs import trees
from typednn._check.machine import Machine
from typednn._check.python.constants import formatted, joined_text
from typednn._check.values.objects import MISSING, Instance, Opaque, Seq

# The most references that are followed for one value. Past that it is a cycle, or grows without bound.
_MOST_REFERENCES: Final = 64
_PATH: Final = re.compile(r"\s*(\.*)([\w\-.\[\]/@]+)\s*")


class _NotFollowed(Exception):
    pass


def child(m: Machine, node: Instance, key: object) -> object:
    """The value under a key, as the program gets it, or `MISSING`."""
    raw = trees.raw_child(m, node, key)
    if not trees.is_deferred(raw) or "_parent" not in node.attributes:
        return raw
    try:
        return _Resolver(m).value(node, key, raw)
    except _NotFollowed:
        # It may be worked out from other settings, so it is no input of its own.
        return node.secret.derive("any", "resolved", key, raw)


def selected(m: Machine, node: Instance, path: str) -> object:
    """`OmegaConf.select`, which gives `MISSING` also for a value that was to be given."""
    try:
        return _Resolver(m).select(node, list(trees.keys_in(path)))
    except _NotFollowed:
        return Opaque(harmless=True)


class _Resolver:
    def __init__(self, m: Machine) -> None:
        self._m, self._room = m, _MOST_REFERENCES

    def value(self, node: Instance, key: object, raw: object) -> object:
        if type(raw) is not str or not trees.is_deferred(raw):
            return raw
        if raw == trees.REQUIRED:
            return trees.input_at(node, key)
        if "\\" in raw:
            raise _NotFollowed
        parts = self._parts(node, raw)
        return parts[0] if len(parts) == 1 else self._text(parts)

    def select(self, node: object, keys: list[str]) -> object:
        for name in keys:
            if type(node) is Opaque:
                return node.derive("any", name)
            if type(node) is not Instance or not trees.is_node(node):
                return MISSING
            is_index = type(trees.level(self._m, node)) is Seq and name.isdecimal() and len(name) < 10
            key = int(name) if is_index else name
            node = self.value(node, key, trees.raw_child(self._m, node, key))
        return node

    def _parts(self, node: Instance, text: str) -> list[object]:
        parts: list[object] = []
        while "${" in text:
            before, _, text = text.partition("${")
            end = _closing(text)
            parts += [before, self._reference(node, text[:end])]
            text = text[end + 1 :]
        parts = [*parts, text]
        return [part for at, part in enumerate(parts) if at % 2 or part]

    def _text(self, parts: list[object]) -> object:
        text: object = ""
        for part in parts:
            text = joined_text(text, formatted(self._m, part))
        return text

    def _reference(self, node: Instance, body: str) -> object:
        self._room -= 1
        if self._room < 0:
            raise _NotFollowed
        if ":" in body.partition("${")[0]:
            return node.secret.derive("any", "resolver", body)
        path = self._text(self._parts(node, body))
        if type(path) is not str or not (match := _PATH.fullmatch(path)):
            raise _NotFollowed
        above = [node]
        while type(parent := above[-1].attributes.get("_parent")) is Instance and parent not in above:
            above.append(parent)
        if len(match[1]) > len(above) or parent is not None:
            raise _NotFollowed
        found = self.select(above[len(match[1]) - 1], list(trees.keys_in(match[2])))
        if found is MISSING:
            raise _NotFollowed
        return found


def _closing(text: str) -> int:
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "{") - (character == "}")
        if depth < 0:
            return at
    raise _NotFollowed
