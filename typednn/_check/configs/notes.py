"""Points from a finding about sizes to the numbers in files of settings that it comes from.

A number carries no origin. So each that might be one of the finding's is changed in turn, and the path to the
finding is followed again: if the finding is then no longer the same, it depends on that number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from typednn._check.configs.files import SUFFIXES
from typednn._check.configs.formats import MAX_CHARACTERS
from typednn._check.machine import Run
from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Note, Report, Span
from typednn._rules.structs import replace

_MOST_TRIED: Final = 8
_MOST_NOTES: Final = 3
# The ranks of a number that only divides one of the sizes, and of one that does not even do that.
_FACTOR: Final = 2
_UNRELATED: Final = 3
# A key, a whole number, or what hides one: a string, a comment or another word.
_TOKEN: Final = re.compile(
    r"""["']?(?P<key>[A-Za-z_][\w-]{0,80})["']?[ \t]*[:=]|"[^"\n]*"|'[^'\n]*'|#.*"""
    r"""|(?P<number>[1-9][0-9]{0,11})(?![\w./-])|[\w./-]+"""
)


class _Number(NamedTuple):
    path: Path
    text: str
    match: re.Match[str]
    key: str

    @property
    def value(self) -> int:
        return int(self.match[0])

    def note(self) -> Note:
        before = self.text[: self.match.start()]
        line, column = before.count("\n") + 1, len(before.rpartition("\n")[2].encode())
        span = Span(self.path, line, column, line, column + len(self.match[0]))
        return Note(span, f'this depends on the {self.value} in "{self.key}"')


def add_notes(report: Report, project: Project, replays: Callable[[Project], Callable[[Finding], Run]]) -> None:
    findings = [finding for finding in report.findings if finding.code == "shape-mismatch"]
    numbers = list(_numbers(project)) if findings else []
    notes: dict[Finding, list[Note]] = {finding: [] for finding in findings}
    ranks = {number: min(_rank(number.value, finding) for finding in findings) for number in numbers}
    for number in sorted((each for each in numbers if ranks[each] < _UNRELATED), key=ranks.__getitem__)[:_MOST_TRIED]:
        text = f"{number.text[: number.match.start()]}{2 * number.value}{number.text[number.match.end() :]}"
        changed = project.afresh(disk=project.disk.with_text(number.path, text))
        changed.shown = ()
        replay = replays(changed)
        for finding, found in notes.items():
            if len(found) < _MOST_NOTES and _rank(number.value, finding) < _UNRELATED:
                if _has_changed(finding, replay(finding)):
                    found.append(number.note())
    report.findings = [replace(x, notes=(*x.notes, *notes[x])) if notes.get(x) else x for x in report.findings]


def _has_changed(finding: Finding, run: Run) -> bool:
    if (other := run.confirmed) is None:
        return run.watched_passed
    return other.message != finding.message and _sizes(other) != _sizes(finding)


def _sizes(finding: Finding) -> list[int]:
    """Without a batch's size on which its operands agree."""
    batches = {shape[0] for shape in finding.shapes if len(shape) > 1}
    shapes = [shape[1:] if len(shape) > 1 and len(batches) == 1 else shape for shape in finding.shapes]
    return [size for shape in (*shapes, finding.numbers) for size in shape if size]


def _rank(value: int, finding: Finding) -> int:
    """A size that the operation meets once is likelier to be at fault than one that both its sides have."""
    sizes = _sizes(finding)
    if value in sizes:
        return int(sizes.count(value) > 1)
    return _FACTOR if value > 1 and any(size % value == 0 for size in sizes) else _UNRELATED


def _numbers(project: Project) -> Iterator[_Number]:
    """Those of the files that the script has read."""
    for question in list(project.reads):
        topic, _, name = question.partition(" ")
        if topic == "content" and name.lower().endswith(SUFFIXES):
            text, key = project.read_text(Path(name)) or "", Path(name).stem
            for match in _TOKEN.finditer(text if len(text) <= MAX_CHARACTERS else ""):
                key = match["key"] or key
                if match["number"]:
                    yield _Number(Path(name), text, match, key)
