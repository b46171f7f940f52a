"""A file of the findings that a project has accepted for now. They are matched by their code, not by their lines."""

from __future__ import annotations

import ast
import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Span
from typednn._cli.checking import Result
from typednn._cli.saving import replace_files
from typednn._cli.settings import Refused


class Identity(NamedTuple):
    """What stays of a finding when lines move and code is formatted anew. `path` is absolute."""

    path: str
    function: str
    code: str
    expression: str


def identity(finding: Finding, project: Project) -> Identity:
    span, source = finding.span, project.load(finding.span.path)
    owners, expression = [], ""
    nodes: list[ast.AST] = [source.tree] if source else []
    for node in nodes:
        if isinstance(node, ast.expr | ast.stmt | ast.arg):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            if not first <= span.line <= (node.end_lineno or 0):
                continue
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                owners.append(node.name)
            if Span.of(span.path, node) == span:
                expression = ast.unparse(node).partition("\n")[0]
        nodes += ast.iter_child_nodes(node)
    return Identity(str(span.path), ".".join(owners), finding.code, expression)


def beyond(known: Iterable[Identity], findings: Iterable[Finding], project: Project) -> list[Finding]:
    """The findings that are left when each known one has taken its match."""
    unmatched, left = Counter(known), []
    for finding in findings:
        unmatched[key := identity(finding, project)] -= 1
        if unmatched[key] < 0:
            left.append(finding)
    return left


class Baseline:
    """Paths in the file are relative to its folder, so it serves in any checkout."""

    def __init__(self, file: Path, may_be_missing: bool) -> None:
        self._file = file
        try:
            text = file.read_text("utf-8-sig")
            entries = [Identity(**entry) for entry in json.loads(text)["findings"]] if text.strip() else []
            if not all(type(part) is str for entry in entries for part in entry):
                raise TypeError("each part of a finding must be a string")
        except FileNotFoundError:
            if not may_be_missing:
                raise Refused(f"there is no baseline {str(file)!r}; add --update-baseline to write it") from None
            entries = []
        except OSError as error:
            raise Refused(f"cannot read the baseline {str(file)!r}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise Refused(f"{str(file)!r} is not a baseline that typednn wrote ({error})") from error
        self._known = [entry._replace(path=os.path.abspath(file.parent / entry.path)) for entry in entries]

    def take_from(self, result: Result, project: Project) -> None:
        left = beyond(self._known, result.findings, project)
        result.findings, result.in_baseline = left, len(result.findings) - len(left)

    def update(self, result: Result, project: Project, files: Sequence[Path]) -> None:
        """The entries of files that were not checked stay, for as long as those files do."""
        checked = set(map(str, files)) - {str(notice.path) for notice in result.unreadable}
        kept = Counter(entry for entry in self._known if entry.path not in checked and os.path.exists(entry.path))
        self._known = list((kept | Counter(identity(finding, project) for finding in result.findings)).elements())
        relative = (
            entry._replace(path=Path(os.path.relpath(entry.path, self._file.parent)).as_posix())
            for entry in self._known
        )
        text = json.dumps({"findings": [entry._asdict() for entry in sorted(relative)]}, indent=2)
        replace_files({self._file: f"{text}\n".encode()})
