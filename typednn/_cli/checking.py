"""One check, as the command and the language server both make it."""

import io
import re
import tokenize
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Final

from typednn._check.project.sources import Project
from typednn._check.report.findings import CODES, Finding, Report
from typednn._check.search.analysis import analyse
from typednn._cli.discovery import is_excluded
from typednn._cli.settings import Settings

_IGNORE: Final = re.compile(r"#\s*(?:typednn|type):\s*ignore\b\s*(?:\[([^\]]*)\])?")


def check(project: Project, files: Sequence[Path], arguments: Sequence[str], settings: Settings) -> Report:
    """The report on `files`, in order, without the findings that the user has silenced."""
    report = analyse(project, files, arguments)
    named = set(files)

    def wanted(finding: Finding) -> bool:
        path, line, _, end_line, _ = finding.span
        if finding.code in settings.ignore or (path not in named and is_excluded(path, settings)):
            return False
        source = project.load(path)
        silenced = _silenced(source.text if source else "")
        return not any((number, finding.code) in silenced for number in range(line, end_line + 1))

    report.findings = sorted(filter(wanted, report.findings), key=lambda finding: (finding.span, finding.code))
    report.files = sum(project.load(file) is not None for file in files)
    report.unreadable = [notice for notice in project.unreadable if notice.path in named]
    # A module that was only imported counts as unknown, like any other code that cannot be read.
    report.limits += [notice for notice in project.unreadable if notice.path not in named]
    return report


@lru_cache(maxsize=16)
def _silenced(text: str) -> set[tuple[int, str]]:
    """The lines and codes that comments silence."""
    return {
        (token.start[0], code)
        for token in (tokenize.generate_tokens(io.StringIO(text).readline) if _IGNORE.search(text) else ())
        if token.type == tokenize.COMMENT
        for listed in _IGNORE.findall(token.string)
        for code in re.findall(r"[\w-]+", listed) or CODES
    }
