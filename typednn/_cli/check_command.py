"""`typednn check`: from the options to the printed report and the exit status."""

from __future__ import annotations

import io
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from typednn._check.project.cache import FOLDER_NAME, Cache
from typednn._check.project.disk import Disk
from typednn._check.project.sources import Project
from typednn._cli import checking, discovery, formats, settings
from typednn._cli.checking import Progress, Result
from typednn._cli.settings import Refused, Settings


class Checker:
    """Checks the same files as often as it is asked, with other texts in place of some."""

    def __init__(
        self, project: Project, files: Sequence[Path], arguments: Sequence[str], chosen: Settings, cache: Cache
    ) -> None:
        self.project, self.files, self._arguments, self._settings, self._cache = (
            project,
            files,
            arguments,
            chosen,
            cache,
        )

    def __call__(self, overlays: Mapping[Path, str]) -> tuple[Result, Project]:
        project = self.project.afresh(disk=Disk(overlays))
        with _progress_on_a_terminal() as progress:
            result = checking.check(project, self.files, self._arguments, self._settings, self._cache, True, progress)
        return result, project


def _refuse_conflicts(options: Namespace) -> None:
    for name, is_given in (("--show", options.show), ("--why", options.why)):
        if is_given and options.format != "text":
            raise Refused(f"{name} prints text, so it cannot be used with --format {options.format}")
    if options.update_baseline and not options.baseline:
        raise Refused("--update-baseline needs --baseline FILE")
    if options.staged and (options.fix or options.update_baseline):
        raise Refused("--staged judges a commit, so it cannot be used with --fix or --update-baseline")
    if options.fail_under is not None and not 0 <= options.fail_under <= 100:
        raise Refused(f"--fail-under takes a percentage from 0 to 100, got {options.fail_under:g}")


def run(options: Namespace, arguments: Sequence[str]) -> int:
    _refuse_conflicts(options)
    named = [Path(os.path.abspath(name)) for name in options.paths]
    asked = _place(options.why) if options.why else None
    paths = [Path.cwd()] if options.staged else named or [Path.cwd()]
    chosen = settings.nearest(common := settings.common_folder(paths))
    skipped = Result().skipped
    if options.staged:
        from typednn._cli import staged

        commit = staged.Commit(named)
        files = [file for file in commit.code if not chosen.excludes(file)]
    else:
        files = discovery.files_at([*paths, *(asked or ())[:1]], chosen, skipped)
    shown = {*(files if options.show else ()), *(asked or ())[:1]}
    top = Project().top_above(common)
    project = Project(filter(os.path.isdir, paths), shown=shown, installed=settings.installed_packages(top))
    checker = Checker(project, files, arguments, chosen, Cache(None if options.no_cache else _cache_folder(top)))

    if options.baseline:
        from typednn._cli.baseline import Baseline

        baseline = Baseline(Path(os.path.abspath(options.baseline)), may_be_missing=options.update_baseline)
    result, project = commit.judged(checker) if options.staged else checker({})
    if options.fix:
        from typednn._cli.fixing import fix_files

        result, project = fix_files(result, project, checker)
    if options.update_baseline:
        baseline.update(result, project, files)
    if options.baseline:
        baseline.take_from(result, project)
    result.skipped = skipped

    parts = [formats.rendered(options.format, result, project)]
    if shown:
        from typednn._cli import tensors

        listed = [source for file in files if options.show and (source := project.load(file))]
        parts = [*(tensors.listing(source, result) for source in listed), *parts]
        parts += [tensors.explanation(project, result, *asked)] if asked else []
    _print("\n\n".join(parts))
    return _status(result, options.fail_under)


def _place(text: str) -> tuple[Path, int]:
    name, _, line = text.rpartition(":")
    if not name or not line.isdecimal():
        raise Refused(f"--why takes PATH:LINE, such as model.py:12, got {text!r}")
    if not os.path.isfile(name):
        raise Refused(f"--why names {name!r}, which is not a file")
    return Path(os.path.abspath(name)), int(line)


def _cache_folder(top: Path | None) -> Path:
    """At the top of the project in which the command was started, so that code which is only read gets no files."""
    here = Path.cwd()
    return (top if top and here.is_relative_to(top) else here) / FOLDER_NAME


@contextmanager
def _progress_on_a_terminal() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    width = 0

    def write(line: str) -> None:
        nonlocal width
        print(f"\r{line:{width}}\r", end="", file=sys.stderr, flush=True)
        width = len(line)

    try:
        yield lambda stage, done, total: write(f"{stage}: {done:,} of {total:,} files")
    finally:
        write("")


def _print(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _status(result: Result, least: float | None) -> int:
    # With no operation in sight, nothing was checked.
    share = 100 * result.devices_checked / (result.ops_total or 1)
    if least is not None and share < least:
        shown = int(share * 10) / 10
        print(f"typednn: error: devices were checked for {shown:g}% of operations, under {least:g}%", file=sys.stderr)
        return 2
    if result.refused:
        return 2
    if result.findings:
        return 1
    return 2 if result.unreadable or result.internal_errors or result.unfinished else 0
