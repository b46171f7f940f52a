"""Describes the tensors that a check saw, for `--show` and for the editor."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Report, Span, Why
from typednn._cli.formats import printable, shown_path, shown_place
from typednn._cli.settings import Refused
from typednn._rules.values import ANY_SHAPE, TensorValue, show

_MOST_SHOWN: Final = 2
_WIDEST_MARGIN: Final = 72


def describe(tensors: Sequence[TensorValue], most: int = _MOST_SHOWN) -> str:
    """The device, element type and shape of what was seen at one place, the best known first."""
    texts = dict.fromkeys(
        f"{tensor.device or '?'} {tensor.dtype or '?'} {'?' if tensor.shape == ANY_SHAPE else show(tensor.shape)}"
        for tensor in tensors
    )
    ranked = sorted(texts, key=lambda text: text.count("?"))
    return " | ".join(ranked[:most]) + f" | {len(ranked) - most} more" * (len(ranked) > most)


def landmarks(source: Source, values: Mapping[Span, Sequence[TensorValue]]) -> list[tuple[Span, str]]:
    """The places where a tensor is bound, returned or dropped, each with a label."""
    labelled = ((Span.of(source.path, node), label) for node, label in _labelled(source.tree))
    return sorted((span, label) for span, label in labelled if values.get(span))


def _labelled(tree: ast.Module) -> Iterator[tuple[ast.expr | ast.arg, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                yield node, name
            case ast.Attribute(value=ast.Name(id=owner), attr=name, ctx=ast.Store()):
                yield node, f"{owner}.{name}"
            case ast.Return(value=ast.expr() as value):
                yield from ((part, "return") for part in (value.elts if isinstance(value, ast.Tuple) else [value]))
            case ast.Expr(value=value):
                yield value, "value"


def listing(source: Source, report: Report) -> str:
    """The source with its tensors beside their lines."""
    remarks = defaultdict(list)
    for span, label in landmarks(source, report.values):
        remarks[span.line].append(f"{label}: {describe(report.values[span])}")
    lines = [printable(line.expandtabs()) for line in source.text.removesuffix("\n").split("\n")]
    margin = min(_WIDEST_MARGIN, max((len(lines[number - 1]) for number in remarks), default=0))
    rows = [printable(shown_path(source.path))]
    for number, line in enumerate(lines, 1):
        text = f"{line:{margin}}  # {printable('; '.join(remarks[number]))}" if number in remarks else line
        rows.append(f"{number:>{len(str(len(lines)))}}  {text}".rstrip())
    return "\n".join(rows)


_PARTS: Final = {"device": "its device", "dtype": "its element type", "shape": "its shape", "value": "it"}


def reason(why: Why) -> str:
    """Without the place."""
    return f"{_PARTS[why.part]} is unknown: {why.reason}" + (f"; {why.advice}" if why.advice else "")


def explanation(project: Project, report: Report, path: Path, line: int) -> str:
    """For each unknown on a line, where knowledge was lost and why. Each cause is given once, where it first shows."""
    source, title = project.load(path), f"{shown_path(path)}:{line}"
    if source is None:
        return printable(f"{title}: the file could not be read")
    length = source.text.removesuffix("\n").count("\n") + 1
    if not 1 <= line <= length:
        raise Refused(f"--why asks for line {line} of {shown_path(path)}, which has {length} lines")
    spans = {span for span in report.observed if span[:2] == (path, line)}
    rows, given = [f"{title}: {source.lines[line - 1].strip()}"], set[Why]()
    # In the order in which Python works them out.
    bound = (node for node in ast.walk(source.tree) if isinstance(getattr(node, "ctx", None), ast.Store))
    targets = {Span.of(path, node) for node in bound if isinstance(node, ast.expr)}
    for span in sorted(spans, key=lambda span: (span in targets, span.end_line, span.end_column, -span.column)):
        causes = [why for why in dict.fromkeys(report.unknowns.get(span, ())) if why not in given]
        given.update(causes)
        if causes:
            seen = report.values.get(span)
            rows.append(f"  {_code_at(source, span)}: {describe(seen) if seen else 'unknown'}")
            for why in causes:
                rows.append(
                    f"    {shown_place(project, why.place)}: {reason(why)}" if why.place else f"    {reason(why)}"
                )
    if not spans:
        rows.append("  No tensor and no unknown was seen on this line: it holds none, or no path reached it.")
    elif not given:
        rows += [f"  {_code_at(source, span)}: {describe(report.values.get(span, ()))}" for span in sorted(spans)]
    return "\n".join(map(printable, rows))


def _code_at(source: Source, span: Span) -> str:
    start = len(source.before(span.line, span.column))
    if span.end_line > span.line:
        return f"{source.lines[span.line - 1][start:]} ..."
    return source.before(span.line, span.end_column)[start:]
