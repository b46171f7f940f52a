"""A report as text, as JSON, as GitHub's annotations and as SARIF. Lines and columns count from 1, in characters."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final
from urllib.parse import quote

from typednn._check.project.sources import Project
from typednn._check.report.findings import CODES, Finding, Notice, Report, Span
from typednn._cli.settings import version


def printable(text: str) -> str:
    """The text with escapes for what a terminal or a log would act on, such as a line break in a file's name."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown_path(path: Path) -> str:
    return (path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path).as_posix()


def notes(finding: Finding) -> Iterator[tuple[Span, str]]:
    """Where the value was made, and then the calls that led to the finding, the innermost first."""
    if finding.origin and finding.origin[:2] != finding.span[:2]:
        yield finding.origin, "the value was made here"
    for call in reversed(finding.trace):
        yield call.span, f'"{call.function}" was called here'


def notices(report: Report) -> Iterator[tuple[str, Notice]]:
    """What went unchecked, each with its kind."""
    yield from (("unreadable", notice) for notice in report.unreadable)
    yield from (("internal-error", notice) for notice in report.internal_errors)
    yield from (("limit", notice) for notice in report.limits)


def _level(kind: str) -> str:
    return "warning" if kind == "limit" else "error"


def _summary(report: Report) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'s' * (number != 1)}"

    found = count(len(report.findings), "finding") if report.findings else "No findings"
    ops = report.ops_checked + report.ops_unknown
    covered = f"Checked {report.ops_checked:,} of the {count(ops, 'tensor operation')} reached"
    parts = [
        f"{found} in {count(report.files, 'file')}",
        covered + f"; {report.ops_unknown:,} had unknown inputs" * bool(report.ops_unknown)
        if ops
        else "No tensor operation was reached, so nothing was checked",
    ]
    if unreadable := {notice.path for notice in report.unreadable}:
        parts.append(f"Could not read {count(len(unreadable), 'file')}")
    if stopped := len(report.limits) + len(report.internal_errors):
        parts.append(f"Stopped early in {count(stopped, 'place')}")
    return ". ".join(parts) + "."


def _column(project: Project, path: Path, line: int, offset: int) -> int:
    source = project.load(path)
    return len(source.before(line, offset)) + 1 if source else 1


def _start(project: Project, span: Span) -> int:
    return _column(project, span.path, span.line, span.column)


def _end(project: Project, span: Span) -> int:
    return _column(project, span.path, span.end_line, span.end_column)


def _cell(project: Project, path: Path, line: int) -> str:
    """Where a line of a notebook is for its reader."""
    source = project.load(path)
    earlier = [cell for cell in source.cells if cell[0] <= line] if source else []
    return f" (cell {earlier[-1][1]}, line {line - earlier[-1][0] + 1})" if earlier else ""


def _note_lines(finding: Finding, project: Project) -> Iterator[str]:
    here = [(finding.span, "this is in a notebook")] if finding.span.path.suffix == ".ipynb" else []
    for span, note in (*here, *notes(finding)):
        place = f"{shown_path(span.path)}:{span.line}:{_start(project, span)}"
        yield f"{place}: note: {note}{_cell(project, span.path, span.line)}"


def as_text(report: Report, project: Project) -> str:
    lines = []
    for finding in report.findings:
        place = f"{shown_path(finding.span.path)}:{finding.span.line}:{_start(project, finding.span)}"
        lines += [f"{place}: error: {finding.message}  [{finding.code}]", *_note_lines(finding, project)]
    for kind, (path, line, message) in notices(report):
        lines.append(f"{shown_path(path)}:{line}:1: {_level(kind)}: {message}{_cell(project, path, line)}  [{kind}]")
    return "\n".join(map(printable, [*lines, _summary(report)]))


def as_json(report: Report, project: Project) -> str:
    def place(at: Span | Notice) -> dict[str, object]:
        return {"path": shown_path(at.path), "line": at.line}

    findings = [
        {
            **place(finding.span),
            "column": _start(project, finding.span),
            "code": finding.code,
            "message": finding.message,
            "origin": finding.origin and place(finding.origin),
            "trace": [{**place(call.span), "function": call.function} for call in finding.trace],
        }
        for finding in report.findings
    ]
    unchecked = [{**place(notice), "kind": kind, "message": notice.message} for kind, notice in notices(report)]
    summary = {"files": report.files, "ops_checked": report.ops_checked, "ops_unknown": report.ops_unknown}
    return json.dumps({"findings": findings, "unchecked": unchecked, "summary": summary}, indent=2)


def as_github(report: Report, project: Project) -> str:
    def escaped(text: str, special: str) -> str:
        return printable("".join(f"%{ord(c):02X}" if c in special else c for c in text))

    def command(level: str, message: str, **properties: object) -> str:
        listed = ",".join(name + "=" + escaped(str(value), "%\r\n:,") for name, value in properties.items())
        return f"::{level} {listed}::" + escaped(message, "%\r\n")

    lines = []
    for finding in report.findings:
        span = finding.span
        message = "\n".join([finding.message, *_note_lines(finding, project)])
        place = {"file": shown_path(span.path), "line": span.line, "col": _start(project, span)}
        lines.append(command("error", message, **place, endLine=span.end_line, title=finding.code))
    for kind, notice in notices(report):
        lines.append(command(_level(kind), notice.message, file=shown_path(notice.path), line=notice.line, title=kind))
    return "\n".join([*lines, _summary(report)])


def as_sarif(report: Report, project: Project) -> str:
    def message(text: str) -> dict[str, str]:
        # SARIF reads `{0}` as a placeholder and `[text](target)` as a link.
        special = {"{": "{{", "}": "}}"} | ({"[": "\\[", "]": "\\]"} if "](" in text else {})
        return {"text": "".join(special.get(c, c) for c in text)}

    def location(at: Span | Notice) -> dict[str, object]:
        name = shown_path(at.path)
        region = {"startLine": at.line}
        if isinstance(at, Span):
            region |= {"startColumn": _start(project, at), "endLine": at.end_line, "endColumn": _end(project, at)}
        uri = at.path.as_uri() if os.path.isabs(name) else quote(os.fsencode(name))
        return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}

    results = [
        {
            "ruleId": finding.code,
            "level": "error",
            "message": message(finding.message + _cell(project, finding.span.path, finding.span.line)),
            "locations": [location(finding.span)],
            "relatedLocations": [
                {"id": number, **location(span), "message": message(note)}
                for number, (span, note) in enumerate(notes(finding), 1)
            ],
        }
        for finding in report.findings
    ]
    invocation = {
        "executionSuccessful": not (report.unreadable or report.internal_errors),
        "toolExecutionNotifications": [
            *(
                {"level": _level(kind), "message": message(notice.message), "locations": [location(notice)]}
                for kind, notice in notices(report)
            ),
            {"level": "note", "message": message(_summary(report))},
        ],
    }
    rules = [{"id": code, "shortDescription": {"text": cause}} for code, cause in CODES.items()]
    tool = {"driver": {"name": "typednn", "version": version(), "rules": rules}}
    run = {"tool": tool, "columnKind": "unicodeCodePoints", "invocations": [invocation], "results": results}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


FORMATS: Final[dict[str, Callable[[Report, Project], str]]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
    "sarif": as_sarif,
}
