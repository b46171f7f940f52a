"""Checks and runs programs that are written in plain torch and given as text."""

import contextlib
import io
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import torch

from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Report
from typednn._cli.checking import check
from typednn._cli.settings import Settings
from typednn.testing import Sim

PROGRAM: Final = Path("/program/program.py").absolute()


def report_on(project: Project, files: Sequence[Path], arguments: Sequence[str] = ()) -> Report:
    """What `typednn check` reports with no settings. A bug in the checker must not pass for a clean result."""
    report = check(project, files, arguments, Settings(files[0].parent))
    if report.internal_errors:
        raise RuntimeError(f"the checker failed: {report.internal_errors}")
    return report


def findings_in(source: str) -> list[Finding]:
    return report_on(Project(overlays={PROGRAM: source}), [PROGRAM]).findings


def failure_of(source: str) -> tuple[int, Exception] | None:
    """Runs a script with Sim in the place of "cuda", and returns its innermost line that raised, and the error."""
    code = compile(source.replace('"cuda"', repr(str(Sim()))), PROGRAM, "exec")
    try:
        with torch.random.fork_rng([]), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(0)
            exec(code, {"__name__": "__main__"})
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        line = [line for frame, line in frames if frame.f_code.co_filename == str(PROGRAM)][-1]
        return line, error.with_traceback(None)
    return None
