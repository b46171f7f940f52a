"""Runs mypy on a copy of the project's code, so that nothing unconfirmed is ever in the project itself."""

from __future__ import annotations

import difflib
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple

from typednn._annotate.imports import Import
from typednn._annotate.mypy_settings import MypySettings
from typednn._cli.settings import Refused

# As an option it would make mypy read torch again.
_CHECK_UNTYPED: Final = b"\n# mypy: check-untyped-defs\n"


class Error(NamedTuple):
    """`line` is counted in the file as the user has it, and `text` is the code there that mypy points at."""

    path: Path
    line: int
    code: str
    message: str
    text: str

    @property
    def key(self) -> tuple[Path, int, str]:
        """A missing member is one objection, which mypy puts differently for a union or a stock module."""
        return self.path, self.line, "attr-defined" if self.code in ("union-attr", "operator") else self.code


class Verifier:
    """`checked` are the files whose errors may change, with their imports. All of `code` is there for them."""

    def __init__(
        self,
        top: Path,
        code: Mapping[Path, bytes],
        checked: Mapping[Path, Sequence[Import]],
        settings: MypySettings,
        folder: Path,
        cache: Path,
    ) -> None:
        self._top, self._folder, self._cache = top, folder, cache
        self._checked = set(checked)
        # mypy's errors in the copy as it is now, once it has been asked.
        self._found: set[Error] | None = None
        self._written: dict[Path, bytes] = {}
        self._config = folder / f"verifying{settings.path.suffix}"
        self._config.write_text(settings.for_verifying(), "utf-8")
        self._groups: defaultdict[Path, list[Path]] = defaultdict(list)
        roots = _import_roots(top, checked, code)
        for path in checked:
            self._groups[next(parent for parent in path.parents if parent in roots)].append(path)

    def errors(self, code: Mapping[Path, bytes], edited: Mapping[Path, bytes]) -> set[Error]:
        """Also those in functions with no annotation, which mypy passes over unless it is told otherwise."""
        for path, original in code.items():
            content = edited.get(path, original)
            self._write(path, content + _CHECK_UNTYPED if path in self._checked else content)
        if self._found is None:
            self._found = {error for root, files in self._groups.items() for error in self._run(root, files)}
        return as_in_originals(self._found, code, edited)

    def _copy_of(self, path: Path) -> Path:
        return self._folder / path.relative_to(self._top)

    def _write(self, path: Path, content: bytes) -> None:
        if self._written.get(path) != content:
            self._written[path], self._found, copy = content, None, self._copy_of(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            # mypy takes a file of the same size and second for the same file.
            moment = time.time() - int.from_bytes(os.urandom(3))
            os.utime(copy, (moment, moment))

    def _run(self, root: Path, files: Sequence[Path]) -> list[Error]:
        bases = [str(base.relative_to(self._top)) for base in dict.fromkeys((root, self._top / "src", self._top))]
        listed = self._folder / "verifying.txt"
        listed.write_text("".join(f"./{path.relative_to(self._top).as_posix()}\n" for path in files), "utf-8")
        # -P, or Python would import the project's files in place of its own.
        command = [sys.executable, "-P", "-X", "utf8", "-m", "mypy", "--config-file", self._config.name]
        command += ["--cache-dir", str(self._cache), "--explicit-package-bases", "--output", "json", f"@{listed.name}"]
        environment = {**os.environ, "MYPYPATH": os.pathsep.join(bases)}
        done = subprocess.run(command, cwd=self._folder, env=environment, capture_output=True, encoding="utf-8")
        reports = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        if done.returncode not in (0, 1) or (done.returncode and not reports):
            said = [f"{report['file']}: {report['message']}" for report in reports] or [done.stdout + done.stderr]
            raise Refused(f"mypy cannot check the project, so nothing was changed: {said[0].strip()}")
        return [self._error(report) for report in reports if report["severity"] == "error"]

    def _error(self, report: Mapping[str, Any]) -> Error:
        path, line = Path(os.path.abspath(self._top / report["file"])), report["line"]
        end = report["end_column"] if report["end_line"] == line else None
        text = b"".join(self._written.get(path, b"").splitlines()[line - 1 : line])[max(report["column"], 0) : end]
        return Error(path, line, report["code"], report["message"], text.decode(errors="replace"))


def _import_roots(top: Path, checked: Mapping[Path, Sequence[Import]], code: Mapping[Path, bytes]) -> set[Path]:
    """The folders from which imports start: each whose files import their neighbours by a bare name, and the top."""
    roots = {top}
    for file, imports in checked.items():
        imported = {each.name.partition(".")[0] for each in imports} - {""}
        for folder in file.parents:
            if folder == top:
                break
            is_package = folder / "__init__.py" in code
            neighbours = (folder / path for name in imported for path in (f"{name}.py", f"{name}/__init__.py"))
            is_source_folder = folder == top / "src" and not is_package and "src" not in imported
            has_neighbour = not is_package and any(path in code and path != file for path in neighbours)
            if is_source_folder or has_neighbour or not folder.name.isidentifier():
                roots.add(folder)
    return roots


def as_in_originals(errors: Collection[Error], code: Mapping[Path, bytes], edited: Mapping[Path, bytes]) -> set[Error]:
    """With the lines that they would have without the edits."""
    lines = {path: _original_lines(code[path], edited[path]) for path in edited.keys() & {x.path for x in errors}}
    return {error._replace(line=lines.get(error.path, {}).get(error.line, error.line)) for error in errors}


def _original_lines(original: bytes, edited: bytes) -> dict[int, int]:
    lines = {}
    matcher = difflib.SequenceMatcher(None, original.splitlines(), edited.splitlines(), autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        # Lines are added only before those that are changed.
        for number in range(new_start, new_end):
            lines[number + 1] = max(end - (new_end - number), start) + 1
    return lines
