"""Turns the advice in a finding into an edit, and keeps the edits that a second check confirms."""

import ast
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from typednn._check.project.notebooks import places_in_file
from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Finding, Report, Span

# None is a `**mapping`.
_DECIDING_THE_DEVICE: Final = ("device", "pin_memory", "generator", "out", None)
_IDLE_CALLS: Final = ("next", "parameters", "buffers", "detach", "t", "view", "squeeze", "unsqueeze", "transpose")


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
            if any(named.arg in _DECIDING_THE_DEVICE for named in node.keywords) or _computes(f"x.to({code})"):
                return
            given = [Span.of(source.path, part) for part in (*node.args, *(named.value for named in node.keywords))]
            end = max(given)[3:] if given else (here.end_line, here.end_column - 1)
            yield Fix(f"Pass device={code}", Span(source.path, *end, *end), f"{', ' if given else ''}device={code}")
        case ast.Expr(ast.Call(ast.Attribute()) as move) if here == origin and finding.code == "device-mismatch":
            yield _assigned(move, here)
        case ast.Assign([ast.Attribute(ast.Name(owner), name)], value) if _holds(here, origin):
            text = ast.get_source_segment(source.text, value)
            # An optimizer would go on training the tensor that a moved buffer was copied from.
            is_trained = "requires_grad" in str(text) or f".{name}.requires_grad" in source.text
            # torch refuses a function among the modules.
            items = value.values if isinstance(value, ast.Dict) else getattr(value, "elts", [])
            if kind == "buffer" and not is_trained and _is_first_binding(node, name, source):
                # A buffer that is saved would keep the old checkpoints from loading.
                call = f'{owner}.register_buffer("{name}", {text}, persistent=False)'
                yield Fix(f"Register {name} as a buffer", here, call)
            elif kind in ("ModuleList", "ModuleDict") and not any(map(_may_be_function, items)):
                module = "nn" if re.search(r"\(nn\.Module\)", source.text) else "torch.nn"
                wrapped = f"{module}.{kind}({text})"
                yield Fix(f"Keep {name} in a {kind}", Span.of(source.path, value), wrapped)


def _assigned(move: ast.expr, statement: Span) -> Fix:
    """For a move whose result is dropped."""
    while isinstance(move, ast.Call) and isinstance(move.func, ast.Attribute):
        move = move.func.value
    target = ast.unparse(move)
    return Fix(
        f"Assign it to {target}",
        statement._replace(end_line=statement.line, end_column=statement.column),
        f"{target} = ",
    )


def _may_be_function(node: ast.expr) -> bool:
    return isinstance(node, ast.Lambda | ast.Attribute) and not ast.unparse(node).startswith("self.")


def _is_first_binding(assignment: ast.stmt, name: str, source: Source) -> bool:
    """Whether a constructor makes the attribute here. `register_buffer` refuses a name that is taken."""
    for owner in (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef)):
        for method in owner.body:
            if isinstance(method, ast.FunctionDef) and method.name == "__init__" and assignment in ast.walk(method):
                members = [x for x in ast.walk(method) if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Store)]
                taken = [member.attr for member in members if member.lineno < assignment.lineno]
                taken += [ast.unparse(x) for part in owner.body if isinstance(part, ast.Assign) for x in part.targets]
                return name not in taken
    return False


def _at_mistake(finding: Finding, mistake: Span, node: ast.expr | ast.stmt, source: Source) -> Iterator[Fix]:
    here = Span.of(source.path, node)
    match node:
        case ast.Expr(ast.Call() as move) if here == mistake and finding.code == "discarded-move":
            yield _assigned(move, here)
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() if _holds(mistake, here):
            if (remedy := finding.remedy) and remedy.kind == "replace" and remedy.source == ast.unparse(node):
                parents = {child: each for each in ast.walk(source.tree) for child in ast.iter_child_nodes(each)}
                added = remedy.code.removeprefix(remedy.source)
                if getattr(parents[node], "attr", "") == "numpy":  # The advice spells out that call too.
                    added = added.removesuffix(".numpy()")
                if not _computes(f"x{added}") and not _is_written_to(node, parents):
                    yield Fix(f"Use {remedy.code}", Span(source.path, *here[3:], *here[3:]), added)


def _is_written_to(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> bool:
    """Itself or through a view. A moved or cast copy would then take the write in its place."""
    match parents[node]:
        case ast.Attribute(attr=method) if method.endswith("_"):
            return True
        case ast.Attribute(value) | ast.Subscript(value) | ast.Call(value) if value is node:
            return _is_written_to(parents[node], parents)
        case ast.Call(function, [first, *_]) if first is node:
            return bool(re.fullmatch(r"((torch|nn|F|init)\.)*\w+_", ast.unparse(function)))
        case ast.keyword("out"):
            return True
    return not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def _computes(code: str) -> bool:
    """Whether a move would do some of the program's work again, as `x.to(net(y).device)` does."""
    try:
        calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except SyntaxError:  # A long operand is abridged in the advice.
        return True
    inner = [part for call in calls for given in call.args for part in ast.walk(given) if isinstance(part, ast.Call)]
    return any(ast.unparse(call.func).rpartition(".")[2] not in _IDLE_CALLS for call in inner)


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
