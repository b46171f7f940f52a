"""A report as GitHub's annotations and as SARIF. Both name places in the repository's files, as GitHub sees them."""

import json
import os
import re
import struct
from functools import reduce
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import quote

from typednn._check.project.notebooks import places_in_file
from typednn._check.project.sources import Project
from typednn._check.report.findings import CODES, Finding, Notice, Span
from typednn._cli import formats, git
from typednn._cli.checking import Result
from typednn._cli.formats import cell, printable, shown_path
from typednn._cli.settings import version

_ROOT: Final = "%SRCROOT%"
_HELP: Final = {
    "device-mismatch": "An operation gets tensors or layers on two devices, or a GPU tensor where only the CPU will "
    "do. It raises on a GPU, though the same code may run on a CPU. Make or move the value where the notes point.",
    "shape-mismatch": "A tensor's shape does not fit the operation or layer that gets it. The message gives both "
    "sides, and the notes point at where the sizes came from.",
    "dtype-mismatch": "A tensor's element type does not fit the operation or layer that gets it. Convert the tensor, "
    "or make it with the right type where the notes point.",
    "discarded-move": "Moving a tensor gives a copy and leaves the tensor where it was. Assign the result.",
    "accidental-broadcast": "A column of shape (n, 1) meets a vector of shape (n,), which gives an (n, n) and no "
    "error. Squeeze the column, or give the vector the same axis.",
    "weights-mismatch": "load_state_dict wants exactly the module's names. Pass the part of the checkpoint that holds "
    "the weights, and build the model as it was saved.",
    "copied-graph": "copy.deepcopy refuses a tensor that was computed from weights. Detach what a module keeps.",
}


class _Region(NamedTuple):
    startLine: int
    startColumn: int
    endLine: int
    endColumn: int


class _Places:
    def __init__(self, project: Project) -> None:
        self._project = project
        here = Path.cwd()
        workspace = Path(os.environ.get("GITHUB_WORKSPACE") or here)
        self._top = git.top_of(here) or (workspace if here.is_relative_to(workspace) else here)
        self._notebooks: dict[Path, tuple[str, list[tuple[int, int]]]] = {}

    def top(self, path: Path) -> Path:
        """A command that was started outside any repository may name a path inside one."""
        return self._top if (self._top / ".git").exists() else git.top_of(path) or self._top

    def name(self, path: Path) -> str:
        """GitHub shows nothing for a link, so a file of the repository is named where it really is."""
        top = self.top(path)
        real, real_top = Path(os.path.realpath(path)), Path(os.path.realpath(top))
        return shown_path(real, real_top) if real.is_relative_to(real_top) else shown_path(path, top)

    def fingerprint(self, at: Span) -> str:
        return line_hash(self._project.read_text(at.path) or self._code(at.path), self.region(at).startLine)

    def _code(self, path: Path) -> str:
        source = self._project.load(path)
        return source.text if source else ""

    def region(self, at: Span | Notice) -> _Region:
        """In a notebook, that of the JSON string which holds the line."""
        project, path = self._project, at.path
        if path.suffix.lower() == ".ipynb" and project.load(path):
            if path not in self._notebooks:
                text = project.read_text(path) or ""
                self._notebooks[path] = text, list(places_in_file(text))
            text, places = self._notebooks[path]
            start, end = places[at.line - 1] if at.line <= len(places) else (0, 0)
            line, first = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
            return _Region(line, first, line, first + end - start)
        if isinstance(at, Notice):
            return _Region(at.line, 1, at.line, 1)
        start, end = formats.column(project, *at[:3]), formats.column(project, path, at.end_line, at.end_column)
        return _Region(at.line, start, at.end_line, end)


def as_github(result: Result, project: Project) -> str:
    places = _Places(project)

    def escaped(text: str, special: str) -> str:
        return printable("".join(f"%{ord(c):02X}" if c in special else c for c in text))

    def command(level: str, at: Span | Notice, title: str, message: str) -> str:
        # A step keeps only ten annotations, and the log shows no properties, so the message has the place too.
        name, region = places.name(at.path), places.region(at)
        properties = {"file": name, "line": region.startLine, "col": region.startColumn, "endLine": region.endLine}
        listed = ",".join(key + "=" + escaped(str(value), "%\r\n:,") for key, value in properties.items())
        return f"::{level} {listed},title={title}::" + escaped(f"{name}:{at.line}: {message}", "%\r\n")

    lines = []
    for finding in result.findings:
        notes = formats.note_lines(finding, project, places.top(finding.span.path))
        lines.append(command("error", finding.span, finding.code, "\n".join([finding.message, *notes])))
    remarks, more = formats.listed(result)
    for kind, level, notice in remarks:
        message = notice.message + cell(project, notice.path, notice.line)
        lines.append(command("notice" if level == "note" else level, notice, kind, message))
    return "\n".join([*lines, *more, formats.summary(result)])


def line_hash(text: str, line: int) -> str:
    """The one fingerprint that GitHub reads, as its upload action works it out. That warns of any other value.

    It is a hash of the 100 UTF-16 units from the start of the line, without blanks, and a count among equal hashes.
    """
    bare = re.sub(r"[ \t]", "", re.sub(r"\r\n?", "\n", text)) + "\uffff" + "\0" * 100
    starts = [0, *(match.end() for match in re.finditer("\n", bare))][:line]
    windows = [bare[start : start + 100].encode("utf-16-le", "surrogatepass")[:200] for start in starts]
    units = struct.unpack("<100H", windows[-1])
    return f"{reduce(lambda total, unit: (37 * total + unit) % 2**64, units):x}:{windows.count(windows[-1])}"


def _plain(text: str, beside_links: bool = False) -> str:
    """SARIF reads `{0}` as a placeholder and `[text](target)` as a link."""
    text = re.sub(r"[{}]", r"\g<0>\g<0>", text)
    return re.sub(r"[][\\]", r"\\\g<0>", text) if beside_links or "](" in text else text


def as_sarif(result: Result, project: Project) -> str:
    places = _Places(project)

    def location(at: Span | Notice, note: str = "") -> dict[str, object]:
        name = places.name(at.path)
        file = (
            {"uri": at.path.as_uri()} if os.path.isabs(name) else {"uri": quote(os.fsencode(name)), "uriBaseId": _ROOT}
        )
        physical = {"physicalLocation": {"artifactLocation": file, "region": places.region(at)._asdict()}}
        return {**physical, "message": {"text": _plain(note)}} if note else {**physical}

    def entry(finding: Finding) -> dict[str, object]:
        span, notes = finding.span, list(formats.notes(finding))
        # GitHub shows a related location only if the message links to it.
        links = [f"[{_plain(note, True)}]({number})" for number, (_, note) in enumerate(notes, 1)]
        message = _plain(finding.message + cell(project, span.path, span.line), bool(links))
        found: dict[str, object] = {
            "ruleId": finding.code,
            "ruleIndex": list(CODES).index(finding.code),
            "level": "error",
            "message": {"text": "\n".join([message, *links])},
            "locations": [location(span)],
            "relatedLocations": [{"id": number, **location(*note)} for number, note in enumerate(notes, 1)],
            "partialFingerprints": {"primaryLocationLineHash": places.fingerprint(span)},
        }
        if finding.trace:
            steps = [location(call.span, f'"{call.function}" was called here') for call in finding.trace]
            flow = [{"location": step} for step in (*steps, location(span, finding.message))]
            found["codeFlows"] = [{"threadFlows": [{"locations": flow}]}]
        return found

    remarks = formats.unchecked(result)
    notifications: list[dict[str, object]] = [
        {"level": level, "message": {"text": _plain(notice.message)}, "locations": [location(notice)]}
        for _, level, notice in remarks
    ]
    notifications.append({"level": "note", "message": {"text": formats.summary(result)}})
    is_whole = not any(remark.level == "error" for remark in remarks)
    run = {
        "tool": {"driver": {"name": "typednn", "version": version(), "rules": list(map(_rule, CODES))}},
        "originalUriBaseIds": {_ROOT: {"description": {"text": "The top of the repository."}}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": is_whole, "toolExecutionNotifications": notifications}],
        "results": list(map(entry, result.findings)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(code: str) -> dict[str, object]:
    about = _HELP.get(code, f"{CODES[code]}.")
    advice = f"{about} To silence one finding, write `# typednn: ignore[{code}]` on its line."
    return {
        "id": code,
        "name": code.title().replace("-", ""),
        "shortDescription": {"text": CODES[code]},
        "fullDescription": {"text": about},
        "help": {"text": advice, "markdown": advice},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["correctness"], "precision": "high", "problem.severity": "error"},
    }
