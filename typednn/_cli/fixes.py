"""Turns the advice in a finding into an edit, and keeps the edits that a second check confirms."""

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Finding, Report, Span


class Fix(NamedTuple):
    """`text` takes the place of `span`."""

    title: str
    span: Span
    text: str


def certain_fixes(
    finding: Finding, project: Project, report: Report, check_again: Callable[[dict[Path, str]], Report]
) -> Iterator[Fix]:
    """A fix is certain if the finding goes, and not because something became unknown."""
    for source, fix in _proposals(finding, project):
        after = check_again({**project.disk.overlays, source.path: _applied(fix, source)})
        remains = any(other.span[:2] == finding.span[:2] for other in after.findings)
        if not (remains or after.unreadable or after.ops_checked < report.ops_checked):
            yield fix


def _proposals(finding: Finding, project: Project) -> Iterator[tuple[Source, Fix]]:
    """The edits at the cause come first."""
    for span, propose in ((finding.origin, _at_origin), (finding.span, _at_mistake)):
        if span and (source := project.load(span.path)):
            for node in ast.walk(source.tree):
                if isinstance(node, ast.expr | ast.stmt) and node.lineno <= span.end_line:
                    yield from ((source, fix) for fix in propose(finding, span, node, source))


def _at_origin(finding: Finding, origin: Span, node: ast.expr | ast.stmt, source: Source) -> Iterator[Fix]:
    here = Span.of(source.path, node)
    match node:
        case ast.Call() if here == origin and (advice := re.search(r"pass (device=\S+) to ", finding.message)):
            given = [Span.of(source.path, part) for part in (*node.args, *(named.value for named in node.keywords))]
            end = max(given)[3:] if given else (here.end_line, here.end_column - 1)
            yield Fix(f"Pass {advice[1]}", Span(source.path, *end, *end), ", " * bool(given) + advice[1])
        case ast.Assign([ast.Attribute(ast.Name(owner), name)], value) if _holds(here, origin):
            text = ast.get_source_segment(source.text, value)
            if "register_buffer" in finding.message:
                # A buffer that is saved would keep the old checkpoints from loading.
                call = f'{owner}.register_buffer("{name}", {text}, persistent=False)'
                yield Fix(f"Register {name} as a buffer", here, call)
            elif container := re.search(r"Module(List|Dict)", finding.message):
                module = "nn" if re.search(r"\(nn\.Module\)", source.text) else "torch.nn"
                wrapped = f"{module}.{container[0]}({text})"
                yield Fix(f"Keep {name} in a {container[0]}", Span.of(source.path, value), wrapped)


def _at_mistake(finding: Finding, mistake: Span, node: ast.expr | ast.stmt, source: Source) -> Iterator[Fix]:
    here = Span.of(source.path, node)
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as moved))) if here == mistake:
            if finding.code == "discarded-move":
                target = ast.unparse(moved)
                yield Fix(f"Assign it to {target}", Span(source.path, *here[1:3], *here[1:3]), f"{target} = ")
        case ast.Name() | ast.Attribute() if _holds(mistake, here):
            operand = re.escape(ast.unparse(node))
            if advice := re.search(rf"; (?:pass|use) ({operand}\.\w+\([\w.\"':]*\))$", finding.message):
                yield Fix(f"Use {advice[1]}", here, advice[1])


def _holds(outer: Span, inner: Span) -> bool:
    return outer[1:3] <= inner[1:3] and inner[3:] <= outer[3:]


def _applied(fix: Fix, source: Source) -> str:
    _, line, column, end_line, end_column = fix.span
    rest = source.lines[end_line - 1][len(source.before(end_line, end_column)) :]
    return "\n".join(
        [*source.lines[: line - 1], source.before(line, column) + fix.text + rest, *source.lines[end_line:]]
    )
