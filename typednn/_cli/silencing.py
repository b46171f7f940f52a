"""The findings that a comment or a setting says to leave out."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from typednn._check.project.sources import Project
from typednn._check.report.findings import CODES, Finding
from typednn._cli.settings import Settings
from typednn._rules.patterns import pattern

# Written for a type checker, so its author may not know that it hides a finding.
BARE_COMMENT: Final = "a bare `# type: ignore`"
_IGNORE: Final = pattern(r"#\s*(typednn|type):\s*ignore\b\s*(?:\[([^\]]*)\])?")


class Silencer:
    def __init__(self, project: Project, files: Sequence[Path], settings: Settings) -> None:
        self._project, self._named, self._settings = project, set(files), settings
        self._comments: dict[Path, dict[tuple[int, str], str]] = {}

    def excludes(self, path: Path) -> bool:
        return path not in self._named and self._settings.excludes(path)

    def reason(self, finding: Finding) -> str:
        """What silences the finding, if anything does."""
        path, first, _, last, _ = finding.span
        if finding.code in self._settings.of(path).ignore:
            return "the setting `ignore`"
        if self.excludes(path):
            return "the setting `exclude`"
        if path not in self._comments:
            source = self._project.load(path)
            self._comments[path] = _comments(source.text) if source and _IGNORE.search(source.text) else {}
        reasons = (self._comments[path].get((line, finding.code)) for line in range(first, last + 1))
        return next(filter(None, reasons), "")


def _comments(text: str) -> dict[tuple[int, str], str]:
    """The lines and codes that comments silence."""
    import tokenize

    silenced: dict[tuple[int, str], str] = {}
    # The tokenize module refuses a few files that Python runs.
    with suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                for tool, listed in _IGNORE.findall(token.string):
                    reason = BARE_COMMENT if tool == "type" and not listed else "a comment"
                    silenced |= {(token.start[0], code): reason for code in re.findall(r"[\w-]+", listed) or CODES}
    return silenced
