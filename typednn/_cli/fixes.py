"""Turns the advice in a finding into an edit, and keeps the edits that a second check confirms."""

import ast
import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from typednn._check.project.notebooks import places_in_file
from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Finding, Report, Span


class Fix(NamedTuple):
    """`text` takes the place of `span`."""

    title: str
    span: Span
    text: str


def is_confirmed(finding: Finding, fix: Fix, before: Report, after: Report) -> bool:
    """Whether the finding has gone, and neither because something became unknown nor by moving somewhere else."""
    known = {(other.span[:2], other.code) for other in before.findings}
    for other in after.findings:
        is_new = (other.span[:2], other.code) not in known
        if is_new and any(at and at[:2] in (finding.span[:2], fix.span[:2]) for at in (other.span, other.origin)):
            return False
    on_line = [sum(x.span[:2] == finding.span[:2] for x in report.findings) for report in (before, after)]
    if on_line[1] >= on_line[0]:
        return False
    has_faults = len(after.unreadable + after.internal_errors) > len(before.unreadable + before.internal_errors)
    return (
        not has_faults and after.ops_checked >= before.ops_checked and after.devices_checked >= before.devices_checked
    )


def proposals(finding: Finding, project: Project) -> Iterator[tuple[Source, Fix]]:
    """The edits at the cause come first."""
    for span, propose in ((finding.origin, _at_origin), (finding.span, _at_mistake)):
        if span and (source := project.load(span.path)):
            for node in ast.walk(source.tree):
                if isinstance(node, ast.expr | ast.stmt) and node.lineno <= span.end_line:
                    yield from ((source, fix) for fix in propose(finding, span, node, source))


def _at_origin(finding: Finding, origin: Span, node: ast.expr | ast.stmt, source: Source) -> Iterator[Fix]:
    here = Span.of(source.path, node)
    kind, code, _ = finding.remedy or ("", "", "")
    match node:
        case ast.Call() if here == origin and kind == "device":
            if any(named.arg in ("device", None) for named in node.keywords):
                return
            given = [Span.of(source.path, part) for part in (*node.args, *(named.value for named in node.keywords))]
            end = max(given)[3:] if given else (here.end_line, here.end_column - 1)
            yield Fix(f"Pass device={code}", Span(source.path, *end, *end), f"{', ' if given else ''}device={code}")
        case ast.Assign([ast.Attribute(ast.Name(owner), name)], value) if _holds(here, origin):
            text = ast.get_source_segment(source.text, value)
            if kind == "buffer" and _is_first_binding(node, name, source):
                # A buffer that is saved would keep the old checkpoints from loading.
                call = f'{owner}.register_buffer("{name}", {text}, persistent=False)'
                yield Fix(f"Register {name} as a buffer", here, call)
            elif kind in ("ModuleList", "ModuleDict"):
                module = "nn" if re.search(r"\(nn\.Module\)", source.text) else "torch.nn"
                wrapped = f"{module}.{kind}({text})"
                yield Fix(f"Keep {name} in a {kind}", Span.of(source.path, value), wrapped)


def _is_first_binding(assignment: ast.stmt, name: str, source: Source) -> bool:
    """Whether a constructor makes the attribute here. `register_buffer` refuses a name that is taken."""
    for owner in ast.walk(source.tree):
        if isinstance(owner, ast.ClassDef):
            for method in owner.body:
                if isinstance(method, ast.FunctionDef) and method.name == "__init__" and assignment in ast.walk(method):
                    earlier = [
                        node
                        for node in ast.walk(method)
                        if isinstance(node, ast.Attribute) and node.lineno < assignment.lineno
                    ]
                    in_class = [
                        node.id
                        for part in owner.body
                        if isinstance(part, ast.Assign)
                        for node in part.targets
                        if isinstance(node, ast.Name)
                    ]
                    return name not in [*(node.attr for node in earlier if isinstance(node.ctx, ast.Store)), *in_class]
    return False


def _at_mistake(finding: Finding, mistake: Span, node: ast.expr | ast.stmt, source: Source) -> Iterator[Fix]:
    here = Span.of(source.path, node)
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as moved))) if here == mistake:
            if finding.code == "discarded-move":
                target = ast.unparse(moved)
                yield Fix(f"Assign it to {target}", Span(source.path, *here[1:3], *here[1:3]), f"{target} = ")
        case ast.Name() | ast.Attribute() if _holds(mistake, here):
            if (remedy := finding.remedy) and remedy.kind == "replace" and remedy.source == ast.unparse(node):
                yield Fix(f"Use {remedy.code}", here, remedy.code)


def _holds(outer: Span, inner: Span) -> bool:
    return outer[1:3] <= inner[1:3] and inner[3:] <= outer[3:]


def applied(fix: Fix, text: str, source: Source) -> str | None:
    """A file's text with the fix and no other change, or None if that cannot be."""
    return _edited_notebook(text, source, fix) if source.cells else _edited_lines(text, 1, source, fix)


def _edited_lines(text: str, first: int, source: Source, fix: Fix) -> str | None:
    """`text` holds the source's lines from number `first` on, with their own line ends."""
    _, line, column, end_line, end_column = fix.span
    lines = io.StringIO(text, newline="").readlines()
    touched = lines[line - first : end_line - first + 1]
    # A line with a magic is not in the file as it is in the source.
    if [part.rstrip("\r\n") for part in touched] != source.lines[line - 1 : end_line]:
        return None
    line_end = touched[0].removeprefix(source.lines[line - 1]) or "\n"
    rest = touched[-1][len(source.before(end_line, end_column)) :]
    lines[line - first : end_line - first + 1] = [source.before(line, column), fix.text.replace("\n", line_end), rest]
    return "".join(lines)


def _edited_notebook(text: str, source: Source, fix: Fix) -> str | None:
    places = list(places_in_file(text))
    start, end = place = places[fix.span.line - 1]
    edited = _edited_lines(json.loads(text[start:end]), places.index(place) + 1, source, fix)
    return edited and text[:start] + json.dumps(edited, ensure_ascii=text[start:end].isascii()) + text[end:]
