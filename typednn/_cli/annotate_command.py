"""`typednn annotate`: from the options to the diff, or to the files."""

from __future__ import annotations

import difflib
import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from typednn._annotate.imports import Imports
from typednn._annotate.mypy_settings import MypySettings
from typednn._annotate.planning import Level
from typednn._annotate.porting import Job, Port, port
from typednn._check.project.cache import FOLDER_NAME
from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Report
from typednn._cli import checking, discovery, settings
from typednn._cli.formats import printable, shown_path
from typednn._cli.saving import replace_files
from typednn._cli.settings import Refused


def run(options: Namespace, arguments: Sequence[str]) -> int:
    job = _job(options, arguments)
    result = port(job)
    before, after = dict(job.code), dict(result.contents)
    if after and (with_plugin := job.settings.with_plugin()) != job.settings.content:
        before[job.settings.path], after[job.settings.path] = job.settings.content, with_plugin
    if options.write:
        for path in after:
            if (path.read_bytes() if path.exists() else b"") != before[path]:
                raise Refused(f"{str(path)!r} changed meanwhile, so nothing was written")
        replace_files(after)
    else:
        sys.stdout.buffer.write(b"".join(_diff(path, before[path], content) for path, content in after.items()))
        sys.stdout.flush()
    _report(result, len(after), is_written=options.write)
    return 0


def _job(options: Namespace, arguments: Sequence[str]) -> Job:
    paths = [Path(os.path.abspath(name)) for name in options.paths] or [Path.cwd()]
    chosen = settings.nearest(common := settings.common_folder(paths))
    named = discovery.files_at(paths, chosen)
    top = Project().top_above(common) or _above_packages(common)
    project = Project(
        [top, *filter(os.path.isdir, paths), *chosen.search_path], installed=settings.installed_packages(top)
    )
    for path in named:
        if not project.load(path):
            raise Refused(f"cannot read {str(path)!r}: {project.unreadable[-1].message}")
    readable = {path: source for path in (*named, *discovery.files_at([top], chosen)) if (source := project.load(path))}
    imports = Imports(project, readable.values())
    users = imports.users_of(named)

    def findings_in(report: Report) -> Sequence[Finding]:
        if report.refused:
            raise Refused(f"{shown_path(report.refused[0].path)}: {report.refused[0].message}")
        return checking.judged(report, project, users, chosen).findings

    return Job(
        top,
        project,
        {path: path.read_bytes() for path in readable if path.suffix == ".py"},
        [path for path in named if path.suffix == ".py"],
        {path: [arguments] if arguments else chosen.runs_of(path) or [()] for path in users},
        imports,
        findings_in,
        MypySettings(top),
        Level.DEVICES if options.devices_only else Level.SIZES,
        Path(os.path.abspath(os.environ.get("MYPY_CACHE_DIR") or top / FOLDER_NAME / "mypy")),
        _show_progress,
    )


def _above_packages(path: Path) -> Path:
    """The folder from which a file or folder outside any project is imported."""
    folders = (path, *path.parents) if path.is_dir() else path.parents
    return next((folder for folder in folders if not (folder / "__init__.py").exists()), path)


def _show_progress(stage: str) -> None:
    if sys.stderr.isatty():
        print(stage, file=sys.stderr)


def _diff(path: Path, before: bytes, after: bytes) -> bytes:
    name = os.fsencode(Path(shown_path(path)).as_posix())
    old_name = b"a/" + name if path.exists() else b"/dev/null"
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", content) for content in (before, after))
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, old_name, b"b/" + name)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _report(result: Port, count: int, *, is_written: bool) -> None:
    lines = [f"{shown_path(x.path)}:{x.line}: left out: {x.message}" for x in sorted(set(result.left_out))]
    lines += [f"{shown_path(x.path)}:{x.line}: a bug that stays visible: {x.message}  [{x.code}]" for x in result.bugs]
    files = f"{count} file{'' if count == 1 else 's'}"
    if not count:
        lines.append("Nothing to change.")
    elif is_written:
        lines.append(f"Changed {files}. Line numbers above are those from before.")
    else:
        lines.append(f"Would change {files}; pass --write to do it.")
    print("\n".join(map(printable, lines)), file=sys.stderr)
