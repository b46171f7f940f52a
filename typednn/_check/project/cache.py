"""Keeps the result of a task, with what it read, for as long as the disk gives the same answers.

On disk each result is a JSON file of its own, replaced whole. It starts with a digest of the rest, of the task and of
typednn's own code, so a file that is damaged, or is from another version, is only a miss. Reading it builds nothing
but the plain classes of `findings`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from typednn._check.project.disk import Disk, Reads, digest
from typednn._check.report import findings
from typednn._check.report.findings import Report
from typednn._rules.structs import replace

FOLDER_NAME: Final = ".typednn_cache"
_MARKS: Final = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}
_COLLECTIONS: Final[dict[str, Any]] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


class Done(NamedTuple):
    """`shown` are the files whose values the report holds."""

    report: Report
    reads: Reads
    shown: frozenset[Path] = frozenset()

    def has_read(self, path: Path) -> bool:
        return f"content {path}" in self.reads

    def interned(self) -> Done:
        """Thousands of tasks ask the same questions, and each that is read or received has its own copy of them."""
        return self._replace(
            reads=dict(zip(map(sys.intern, self.reads), map(sys.intern, self.reads.values()), strict=True))
        )


class Cache:
    """A `slot` holds one result, and `key` is all else, beside the disk, that the result depends on."""

    def __init__(self, folder: Path | None = None) -> None:
        # A link that came with a checkout must not lead our files elsewhere.
        self._folder = None if folder is None or folder.is_symlink() else folder
        self._kept: dict[str, tuple[str, Done]] = {}

    def copy(self) -> Cache:
        """For a trial, whose results must not push out those that still hold."""
        other = Cache()
        other._kept = dict(self._kept)
        return other

    def get(self, slot: str, key: str, disk: Disk, shown: Collection[Path] = ()) -> Done | None:
        kept_key, kept = self._kept.get(slot, ("", None))
        if kept and kept_key == key and _serves(kept, disk, shown):
            return kept
        stored = self._read(slot, key)
        if stored and _serves(stored, disk, shown):
            self._kept[slot] = (key, stored)
            return stored
        return None

    def put(self, slot: str, key: str, done: Done, disk: Disk) -> None:
        self._kept[slot] = (key, done)
        is_saved = not any(map(done.has_read, disk.overlays))
        if self._folder and is_saved and not done.report.internal_errors:
            # A check works as well in a folder that cannot be written to.
            with suppress(OSError):
                self._write(self._folder, slot, key, done)

    def _read(self, slot: str, key: str) -> Done | None:
        if not self._folder:
            return None
        import json

        try:
            text = (self._folder / f"{digest(slot)}.json").read_text("ascii")
            body = text.partition("\n")[2]
            if text != _sealed(slot, key, body):
                return None
            _, reads, report = json.loads(text)
            return Done(_decoded(report), reads).interned()
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None

    def _write(self, folder: Path, slot: str, key: str, done: Done) -> None:
        import json

        if not (folder / ".gitignore").exists():
            folder.mkdir(exist_ok=True)
            for name, content in _MARKS.items():
                with suppress(FileExistsError), (folder / name).open("x") as mark:
                    mark.write(content)
        report = _encoded(replace(done.report, values={}, unknowns={}))
        body = json.dumps([done.reads, report], separators=(",", ":")).removeprefix("[")
        unfinished = folder / f"{os.urandom(8).hex()}.tmp"
        try:
            unfinished.write_bytes(_sealed(slot, key, body).encode())
            unfinished.replace(folder / f"{digest(slot)}.json")
        finally:
            unfinished.unlink(missing_ok=True)


def _serves(done: Done, disk: Disk, shown: Collection[Path]) -> bool:
    return not any(path not in done.shown and done.has_read(path) for path in shown) and disk.agrees_with(done.reads)


def _sealed(slot: str, key: str, body: str) -> str:
    return f'["{digest(_fingerprint() + slot + key + body)}",\n{body}'


@cache
def _fingerprint() -> str:
    """Stands for the checker, its rules and the Python that runs them."""
    package, parts = Path(__file__).parents[2], [sys.version, sys.prefix]
    for name in ("_check", "_cli", "_rules"):
        for folder, _, files in sorted(os.walk(package / name)):
            for file in sorted(files):
                if not file.endswith(".pyc"):
                    with open(os.path.join(folder, file), "rb") as code:
                        parts.append(digest(code.read()))
    return digest(" ".join(parts))


def _encoded(value: Any) -> object:
    """Anything but a constant becomes a list that starts with the name of its class."""
    if value is None or type(value) in (str, int, bool, float):
        return value
    if isinstance(value, Path):
        return ["Path", str(value)]
    if type(value) is dict:
        return ["dict", *(_encoded(part) for item in value.items() for part in item)]
    name = type(value).__name__
    if name not in _COLLECTIONS and _class_named(name) is not type(value):
        raise TypeError(f"a report holds a {name}, which cannot be kept")
    parts = (getattr(value, field) for field in value.__match_args__) if name not in _COLLECTIONS else value
    return [name, *map(_encoded, parts)]


def _decoded(value: Any) -> Any:
    if type(value) is not list:
        return value
    name, *parts = map(_decoded, value)
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](parts)
    if name == "dict":
        return dict(zip(parts[::2], parts[1::2], strict=True))
    return Path(*parts) if name == "Path" else _class_named(name)(*parts)


def _class_named(name: str) -> Any:
    found = vars(findings).get(name)
    if not isinstance(found, type) or not hasattr(found, "__match_args__"):
        raise TypeError(f"{name} is no part of a report")
    return found
