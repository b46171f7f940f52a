"""Hydra's composition of a configuration from defaults lists, groups and overrides.

Hydra's own code is not used, since it imports plugins, which may be the user's. Each entry of a defaults list names a
*config* by its path, and a *package*, which is where in the result it goes. As in Hydra, the lists are read from the
end, so that an `override` is met before the entry that it changes. A config that cannot be found or chosen makes its
package unknown, and no more.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from typednn._check.configs import files, formats, overrides, trees
from typednn._check.configs.overrides import Override
from typednn._check.machine import Machine
from typednn._check.project import registries
from typednn._check.values.objects import MISSING, Map, Opaque, Seq

_MOST_CONFIGS: Final = 256
_HEADER: Final = re.compile(r"\s*#\s*@package[ \t]+(\S+)")
_FLAGS: Final = {"--config-name": "name", "-cn": "name", "--config-path": "folder", "-cp": "folder"}


class NotFollowed(Exception):
    """The message says what."""


class _Entry(NamedTuple):
    """`group` is None for an entry that names a config itself, as `option` then does."""

    group: str | None
    option: object
    package: str | None = None
    keyword: str = ""


_SELF: Final = _Entry(None, "_self_")


def from_command_line(m: Machine, base: Path, folder: str, name: str | None, words: list[str], stored: Map) -> object:
    """`@hydra.main` in a file of the folder `base`."""
    chosen, rest, pending = {"folder": folder, "name": name}, [], list(reversed(words))
    while pending:
        flag, _, value = (word := pending.pop()).partition("=")
        if flag in _FLAGS and (value or pending):
            chosen[_FLAGS[flag]] = value or pending.pop()
        elif word not in ("-m", "--multirun", "--run", "-r"):
            rest.append(word)
    return composed(m, base / (chosen["folder"] or ""), chosen["name"], rest, stored)


def composed(m: Machine, folder: Path, name: str | None, words: list[str], stored: Map) -> object:
    """`stored` has the node and the package of each config in the `ConfigStore`, by its path."""
    composer = _Composer(m, folder, stored)
    changes = [change for word in words if (change := composer.take(word))]
    tree: object = Map()
    for package, config in composer.primary(name):
        if package[:1] != ["hydra"]:
            tree = trees.merged(m, tree, trees.nested(package, config))
    for prefix, key, value in changes:
        tree = overrides.updated(m, tree, key.split("."), MISSING if prefix == "~" else value)
    return overrides.updated(m, tree, ["hydra"], MISSING)


def _package(base: list[str], written: str, group: str) -> list[str]:
    parts = [*base, *written.replace("_group_", group).replace("/", ".").split(".")]
    if "_global_" in parts:
        parts = parts[len(parts) - parts[::-1].index("_global_") :]
    if "_name_" in parts or len(parts) > formats.MAX_DEPTH:
        raise NotFollowed(f"the package {written}")
    return [part for part in parts if part not in ("", "_here_")]


def _choice_key(group: str, package: list[str]) -> str:
    return group if package == group.split("/") else f"{group}@{'.'.join(package) or '_global_'}"


def _entry(item: object) -> _Entry:
    if type(item) is str:
        path, at, package = item.partition("@")
        return _Entry(None, path, package if at else None)
    if type(item) is not Map or len(item) != 1 or type(key := next(iter(item))) is not str or not key.strip():
        raise NotFollowed("an entry of a defaults list")
    *keywords, name = key.split()
    group, at, package = name.partition("@")
    return _Entry(group, item[key], package if at else None, " ".join(keywords))


class _Composer:
    def __init__(self, m: Machine, folder: Path, stored: Map) -> None:
        self._m, self._folder, self._stored = m, folder, stored
        self._choices: dict[str, object] = {}
        self._appended: list[_Entry] = []
        self._made: dict[str, str] = {}
        self._has_waited = False
        self._room = _MOST_CONFIGS

    def take(self, word: str) -> Override | None:
        """Notes an override that picks from a group, and gives one that sets a value."""
        if not (change := overrides.parsed(word)):
            raise NotFollowed(f"the argument {word}")
        group, at, package = change.key.partition("@")
        if group.split("/")[0].split(".")[0] == "hydra":
            return None
        if type(change.value) is Map or not self._is_group(group):
            return change
        if change.prefix == "+":
            self._appended.append(_Entry(group, change.value, package if at else None))
        else:
            key = _choice_key(group, _package([], package, group)) if at else group
            self._choices[key] = None if change.prefix == "~" else change.value
        return None

    def primary(self, name: str | None) -> Iterator[tuple[list[str], object]]:
        """The package and the tree of each config, in the order in which they are merged."""
        configs = self._all(name)
        if self._has_waited:
            # An option such as `${dataset}_${model}` is named after choices that are only now known.
            self._room = _MOST_CONFIGS
            configs = self._all(name)
        return reversed(configs)

    def _all(self, name: str | None) -> list[tuple[list[str], object]]:
        if name is None:
            return list(self._listed(Map(), "", [], self._appended))
        return list(self._config(_Entry(None, name), "", [], self._appended))

    def _named(self, option: object) -> object:
        if type(option) is not str or "${" not in option:
            return option
        self._has_waited = True
        return re.sub(r"\$\{([^{}]*)\}", lambda match: self._made.get(match[1], match[0]), option)

    def _is_group(self, group: str) -> bool:
        path = files.locate(self._m, str(self._folder / group))
        is_stored = any(str(key).startswith(f"{group}/") for key in self._stored)
        return is_stored or (path is not None and self._m.project.is_dir(path))

    def _config(
        self, entry: _Entry, base: str, outer: list[str], appended: list[_Entry]
    ) -> Iterator[tuple[list[str], object]]:
        """What an entry adds, the last first."""
        written = posixpath.dirname(str(entry.option)) if entry.group is None else entry.group
        group = posixpath.join(base, written).strip("/")
        package = _package(outer, written if entry.package is None else entry.package, group)
        if group.split("/")[0] == "hydra":
            return
        option = posixpath.basename(str(entry.option))
        chosen = option if entry.group is None else self._choices.get(_choice_key(group, package), entry.option)
        if chosen is None and type(entry.option) is Seq:
            chosen = entry.option  # `~group` does not take out a list of options.
        if type(chosen := self._named(chosen)) is str and entry.group and not trees.is_deferred(chosen):
            self._made[_choice_key(group, package)] = chosen
        for each in reversed(chosen.items) if type(chosen) is Seq else () if chosen is None else (chosen,):
            if type(each) is not str or trees.is_deferred(each):
                yield self._widest(group, package), trees.unknown()
                continue
            tree, header = self._loaded(posixpath.join(group, each))
            if tree is MISSING and "optional" in entry.keyword:
                continue
            if tree is MISSING:
                formats.note(self._m, f"Hydra's config {posixpath.join(group, each)} was not found, and is unknown")
            own = _package([], header.replace("_name_", each), group) if header and entry.package is None else package
            if type(tree) is Map:
                yield from self._listed(tree, group, own, appended)
            else:
                yield own, tree if type(tree) is Seq else trees.unknown()

    def _listed(
        self, tree: Map, group: str, package: list[str], appended: list[_Entry]
    ) -> Iterator[tuple[list[str], object]]:
        listed = tree.pop("defaults", Seq(()))
        if type(listed) is not Seq:
            raise NotFollowed("a defaults list")
        entries = [_entry(item) for item in listed.items]
        entries += appended if _SELF in entries else [_SELF, *appended]
        for entry in entries:
            if entry.group and "override" in entry.keyword:
                path = posixpath.join(group, entry.group).strip("/")
                where = _package(package, entry.group if entry.package is None else entry.package, path)
                self._choices.setdefault(_choice_key(path, where), entry.option)
        for entry in reversed(entries):
            if entry == _SELF:
                yield package, tree
            elif "override" not in entry.keyword:
                yield from self._config(entry, group, package, [])

    def _widest(self, group: str, package: list[str]) -> list[str]:
        """The package that holds all which any option of the group may write to."""
        folder = files.locate(self._m, str(self._folder / group))
        for name in self._m.project.names_in(folder) if folder else ():
            header = self._loaded(posixpath.join(group, name))[1] if name.endswith(".yaml") else None
            if header and _package([], header.replace("_name_", ""), group) != package:
                return []
        return package

    def _loaded(self, path: str) -> tuple[object, str | None]:
        """A config's tree, or `MISSING`, and the package that it asks for."""
        m = self._m
        self._room -= 1
        if self._room < 0:
            raise NotFollowed(f"a composition of more than {_MOST_CONFIGS} configs")
        path = path.removesuffix(".yaml")
        if file := files.readable(m, f"{self._folder / path}.yaml"):
            tree = formats.from_file(m, file, "omegaconf")
            header = _HEADER.match((m.project.read_text(file) or "")[:4_000])
            return Map() if tree is None else trees.tree_of(m, tree), header[1] if header and header[
                1
            ] != "_group_" else None
        if path not in self._stored:
            registries.run_definitions(m, posixpath.basename(path), lambda: path in self._stored)
        if type(found := self._stored.get(path)) is tuple:
            return trees.tree_of(m, found[0]), found[1] if type(found[1]) is str else None
        return Opaque() if self._stored.is_open else MISSING, None
