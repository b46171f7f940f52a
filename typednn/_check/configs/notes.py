"""Points from a finding about sizes to the numbers in files of settings that it comes from.

A number carries no origin. So each that might be one of the finding's is changed in turn, and the script is checked
again: if the finding is then no longer the same, it depends on that number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Final, NamedTuple

from typednn._check.configs.files import SUFFIXES
from typednn._check.configs.formats import MAX_CHARACTERS
from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Note, Report, Span

_MOST_TRIED: Final = 8
_MOST_NOTES: Final = 3
# The ranks of a number that only divides a size in the message, and of one that does not even do that.
_FACTOR: Final = 2
_UNRELATED: Final = 3
_FIRST_AXIS: Final = re.compile(r"(?<= )\((?!\.\.\.)[^(),]+, ")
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


def add_notes(report: Report, project: Project, check_again: Callable[[Project], Report]) -> None:
    findings = [finding for finding in report.findings if finding.code == "shape-mismatch"]
    numbers = list(_numbers(project)) if findings else []
    notes: dict[Finding, list[Note]] = {finding: [] for finding in findings}
    ranks = {number: min(_rank(number.value, finding) for finding in findings) for number in numbers}
    for number in sorted((each for each in numbers if ranks[each] < _UNRELATED), key=ranks.__getitem__)[:_MOST_TRIED]:
        if all(len(found) == _MOST_NOTES for found in notes.values()):
            break
        text = f"{number.text[: number.match.start()]}{2 * number.value}{number.text[number.match.end() :]}"
        changed = project.afresh(disk=project.disk.with_text(number.path, text))
        changed.shown = ()
        others = {other.span: _gist(other) for other in check_again(changed).findings}
        # A new mistake earlier on hides those after it, whatever they depend on.
        is_hidden = not others.keys() <= {finding.span for finding in report.findings}
        for finding, found in notes.items():
            is_changed = others.get(finding.span, _gist(finding) if is_hidden else None) != _gist(finding)
            if is_changed and _rank(number.value, finding) < _UNRELATED and len(found) < _MOST_NOTES:
                found.append(number.note())
    report.findings = [replace(x, notes=(*x.notes, *notes[x])) if notes.get(x) else x for x in report.findings]


def _gist(finding: Finding) -> str:
    """The message, without a batch's size on which its shapes agree."""
    is_agreed = len(set(_FIRST_AXIS.findall(finding.message))) == 1
    return _FIRST_AXIS.sub("(", finding.message) if is_agreed else finding.message


def _rank(value: int, finding: Finding) -> int:
    """A size that the message has once is likelier to be at fault than one that both its shapes have."""
    sizes = [int(size) for size in re.findall(r"(?<![\w.])[0-9]{1,18}(?!\w)", _gist(finding))]
    if value in sizes:
        return int(sizes.count(value) > 1)
    return _FACTOR if value > 1 and any(size and size % value == 0 for size in sizes) else _UNRELATED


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
