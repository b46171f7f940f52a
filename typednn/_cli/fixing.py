"""`--fix`: applies the fixes that a second check confirms, and changes nothing else in a file."""

from __future__ import annotations

import io
import sys
import tokenize
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING

from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Span
from typednn._cli.checking import Result
from typednn._cli.fixes import Fix, applied, is_confirmed, proposals
from typednn._cli.formats import printable, shown_path
from typednn._cli.saving import replace_files
from typednn._cli.settings import Refused

if TYPE_CHECKING:
    from typednn._cli.check_command import Checker

_MOST_FIXES_ON_A_LINE = 8


def fix_files(result: Result, project: Project, checker: Checker) -> tuple[Result, Project]:
    """Gives the check of the files as they are afterwards. Nothing is written until all fixes are known."""
    originals: dict[Path, bytes] = {}
    contents: dict[Path, bytes] = {}
    made: list[Fix] = []
    tried: set[tuple[Span, str]] = set()
    # A fix may bring to light the next finding, which the first one hid.
    while untried := [x for x in result.findings if (x.span, x.code) not in tried]:
        finding = untried[0]
        tried.add((finding.span, finding.code))
        if sum(fix.span[:2] == finding.span[:2] for fix in made) >= _MOST_FIXES_ON_A_LINE:
            continue
        for source, fix in proposals(finding, project):
            path = source.path
            if path not in checker.files:
                continue
            content = _edited(contents.get(path) or originals.setdefault(path, path.read_bytes()), source, fix)
            if content is None:
                continue
            after, project_after = checker(
                {file: decode_source(data) for file, data in (contents | {path: content}).items()}
            )
            if is_confirmed(finding, fix, result, after):
                result, project, contents[path] = after, project_after, content
                made.append(fix)
                break
    for path in contents:
        if path.read_bytes() != originals[path]:
            raise Refused(f"{str(path)!r} changed during the check, so nothing was fixed")
    replace_files(contents)
    for fix in sorted(made, key=lambda fix: fix.span):
        print(printable(f"{shown_path(fix.span.path)}:{fix.span.line}: fixed: {fix.title}"), file=sys.stderr)
    return result, project


def _edited(content: bytes, source: Source, fix: Fix) -> bytes | None:
    """None if the fix cannot be made without other changes."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    text = content.decode(encoding)
    edited = applied(fix, text, source)
    try:
        return edited.encode(encoding) if edited and text.encode(encoding) == content else None
    except UnicodeEncodeError:
        return None
