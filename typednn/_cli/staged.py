"""Judges a commit: the findings in its files, and those that it causes in others."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from typednn._check.project.sources import Project
from typednn._cli import discovery, git
from typednn._cli.baseline import beyond, identity
from typednn._cli.checking import CheckWith, Result
from typednn._cli.settings import Refused


class Commit:
    """The files that are `named`, or lie in folders that are, or else those that are staged.

    `code` is all that git tracks under the current folder, since a change to a model can break a script that did not
    change.
    """

    def __init__(self, named: Sequence[Path]) -> None:
        here = Path.cwd()
        if (top := git.top_of(here)) is None:
            raise Refused(f"--staged needs a git repository, and {str(here)!r} is in none")
        self._top = top
        tracked = git.tracked(top)
        self._files = (
            {file for file in tracked if not {file, *file.parents}.isdisjoint(named)} if named else git.staged(top)
        )
        self._as_staged = self._texts(git.changed_since_staged(top) & tracked, "")
        self.code = sorted(
            file
            for file in tracked
            if file.is_relative_to(here) and file.suffix.lower() in discovery.SUFFIXES
            if file in self._as_staged or os.path.isfile(file)
        )

    def judged(self, check_with: CheckWith) -> tuple[Result, Project]:
        result, project = check_with(self._as_staged)
        elsewhere = [finding for finding in result.findings if finding.span.path not in self._files]
        if elsewhere:
            before, project_before = check_with(
                self._as_staged | self._texts(self._files & git.staged(self._top), "HEAD")
            )
            caused = beyond((identity(finding, project_before) for finding in before.findings), elsewhere, project)
            result.findings = [x for x in result.findings if x.span.path in self._files or x in caused]
        for name in (
            "unreadable",
            "internal_errors",
            "limits",
            "unfinished",
            "untried",
            "stopped",
            "unreached",
            "silenced",
        ):
            setattr(result, name, [notice for notice in getattr(result, name) if notice.path in self._files])
        return result, project

    def _texts(self, files: Iterable[Path], commit: str) -> dict[Path, str]:
        """A file that the commit lacks is empty there."""
        texts = {}
        for file in files:
            if (
                file.suffix.lower() in (*discovery.SUFFIXES, ".yaml", ".yml", ".json", ".toml")
                and not file.is_symlink()
            ):
                with suppress(SyntaxError, ValueError):  # It is no text, so the check will say that it is unreadable.
                    texts[file] = decode_source(git.content(self._top, file, commit) or b"")
        return texts
