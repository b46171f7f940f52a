"""A report as text and as JSON. Lines and columns count from 1, in characters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Literal, NamedTuple

from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Notice, Report, Span
from typednn._cli.checking import Result
from typednn._cli.discovery import EXCLUDED
from typednn._cli.silencing import BARE_COMMENT

# Of each kind that is no error. More would bury the findings.
_MOST_LISTED: Final = 10


class Remark(NamedTuple):
    """Something that went unchecked, or was left out of the report."""

    kind: str
    level: Literal["error", "warning", "note"]
    notice: Notice


def rendered(format: str, result: Result, project: Project) -> str:
    if format in ("text", "json"):
        return (as_text if format == "text" else as_json)(result, project)
    from typednn._cli import ci_formats

    return (ci_formats.as_github if format == "github" else ci_formats.as_sarif)(result, project)


def printable(text: str) -> str:
    """The text with escapes for what a terminal or a log would act on, such as a line break in a file's name."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown_path(path: Path, base: Path | None = None) -> str:
    base = base or Path.cwd()
    return (path.relative_to(base) if path.is_relative_to(base) else path).as_posix()


def shown_place(project: Project, span: Span, base: Path | None = None) -> str:
    return f"{shown_path(span.path, base)}:{span.line}:{column(project, span.path, span.line, span.column)}"


def column(project: Project, path: Path, line: int, offset: int) -> int:
    source = project.load(path)
    return len(source.before(line, offset)) + 1 if source else 1


def cell(project: Project, path: Path, line: int) -> str:
    """Where a line of a notebook is for its reader."""
    source = project.load(path) if path.suffix.lower() == ".ipynb" else None
    earlier = [start for start in source.cells if start[0] <= line] if source else []
    return f" (cell {earlier[-1][1]}, line {line - earlier[-1][0] + 1})" if earlier else ""


def notes(finding: Finding) -> Iterator[tuple[Span, str]]:
    """Where the value was made and what else bears on it, and then the calls that led there, the innermost first."""
    if finding.origin and finding.origin[:2] != finding.span[:2]:
        yield finding.origin, "the value was made here"
    yield from finding.notes
    for call in reversed(finding.trace):
        yield call.span, f'"{call.function}" was called here'


def unchecked(report: Report) -> list[Remark]:
    return [
        *(Remark("stopped", "error", notice) for notice in report.refused),
        *(Remark("unreadable", "error", notice) for notice in report.unreadable),
        *(Remark("internal-error", "error", notice) for notice in report.internal_errors),
        *(Remark("limit", "warning", notice) for notice in report.limits + report.untried),
        *(Remark("stopped", "warning", notice) for notice in report.stopped),
        *(Remark("unreached", "warning", notice) for notice in report.unreached),
    ]


def left_out(result: Result) -> list[Remark]:
    return [
        *(Remark("skipped", "note", notice) for notice in result.skipped),
        *(Remark("silenced", "note", notice) for notice in result.silenced),
        *(Remark("held-back", "note", notice) for notice in result.held_back),
    ]


def listed(result: Result) -> tuple[list[Remark], list[str]]:
    """The remarks that get a line, and a line for each kind that has more. What the user asked for is only counted."""
    unasked = [Remark("skipped", "note", x) for x in result.skipped if not x.message.endswith(EXCLUDED)]
    unasked += [Remark("silenced", "note", x) for x in result.silenced if x.message.endswith(BARE_COMMENT)]
    counts, remarks = Counter[str](), []
    for remark in unchecked(result) + unasked:
        counts[remark.kind] += remark.level != "error"
        if remark.level == "error" or counts[remark.kind] <= _MOST_LISTED:
            remarks.append(remark)
    rest = {kind: count - _MOST_LISTED for kind, count in counts.items() if count > _MOST_LISTED}
    return remarks, [f"... and {count:,} more [{kind}], which --format json lists" for kind, count in rest.items()]


def summary(result: Result) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"

    found = count(len(result.findings), "finding") if result.findings else "No findings"
    parts = [f"{found} in {count(result.files, 'file')}"]
    if result.in_baseline:
        parts[0] += f", beside {result.in_baseline:,} in the baseline"
    if result.ops_total:
        parts.append(
            f"Checked devices for {result.devices_checked:,} of {count(result.ops_total, 'tensor operation')}, "
            f"element types for {result.dtypes_checked:,} and shapes for {result.shapes_checked:,}"
        )
    elif reached := result.ops_checked + result.ops_unknown:
        parts.append(f"Reached {count(reached, 'tensor operation')}, all in imported files")
    else:
        parts.append("No tensor operation was found, so nothing was checked")
    stops = result.limits + result.untried + result.internal_errors + result.stopped + result.refused
    for number, verb, noun in (
        (len(result.unreached), "Never entered", "forward or training step"),
        (len(stops), "Stopped in", "place"),
        (len({notice.path for notice in result.unreadable}), "Could not read", "file"),
        (len(result.skipped), "Skipped", "path"),
        (len(result.silenced), "Silenced", "finding"),
        (len(result.held_back), "Held back", "doubtful finding"),
    ):
        if number:
            parts.append(f"{verb} {count(number, noun)}")
    return ". ".join(parts) + "."


def note_lines(finding: Finding, project: Project, base: Path | None = None) -> Iterator[str]:
    here = [(finding.span, "this is in a notebook")] if finding.span.path.suffix.lower() == ".ipynb" else []
    for span, note in (*here, *notes(finding)):
        yield f"{shown_place(project, span, base)}: note: {note}{cell(project, span.path, span.line)}"


def as_text(result: Result, project: Project) -> str:
    lines = []
    for finding in result.findings:
        lines.append(f"{shown_place(project, finding.span)}: error: {finding.message}  [{finding.code}]")
        lines += note_lines(finding, project)
    remarks, more = listed(result)
    for kind, level, (path, line, message) in remarks:
        if kind == "skipped":
            lines.append(f"{shown_path(path)}: {level}: {message}  [{kind}]")
        else:
            lines.append(f"{shown_path(path)}:{line}:1: {level}: {message}{cell(project, path, line)}  [{kind}]")
    return "\n".join(map(printable, [*lines, *more, summary(result)]))


def as_json(result: Result, project: Project) -> str:
    import json

    def place(at: Span | Notice) -> dict[str, object]:
        return {"path": shown_path(at.path), "line": at.line}

    def entries(remarks: list[Remark]) -> list[dict[str, object]]:
        return [{**place(notice), "kind": kind, "message": notice.message} for kind, _, notice in remarks]

    findings = [
        {
            **place(finding.span),
            "column": column(project, *finding.span[:3]),
            "code": finding.code,
            "message": finding.message,
            "origin": finding.origin and place(finding.origin),
            "trace": [{**place(call.span), "function": call.function} for call in finding.trace],
            **({"notes": [{**place(at), "message": text} for at, text in finding.notes]} if finding.notes else {}),
        }
        for finding in result.findings
    ]
    names = ("files", "ops_total", "devices_checked", "dtypes_checked", "shapes_checked", "ops_checked", "ops_unknown")
    counts = {name: getattr(result, name) for name in (*names, "in_baseline")}
    counts |= {"skipped": len(result.skipped), "silenced": len(result.silenced), "held_back": len(result.held_back)}
    lists = {"findings": findings, "unchecked": entries(unchecked(result)), "left_out": entries(left_out(result))}
    return json.dumps({**lists, "summary": counts}, indent=2)
