"""The checkers as commands. It imports no torch, since a child's peak memory counts its parent's."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Final

CACHED_CHECK: Final = (sys.executable, "-m", "typednn", "check")
CHECK: Final = (*CACHED_CHECK, "--no-cache")
COLD_MYPY: Final = (sys.executable, "-m", "mypy", "--config-file=", f"--cache-dir={os.devnull}", "--check-untyped-defs")


def seconds(command: Sequence[object], folder: Path | None = None, *, may_report: bool = True) -> float:
    """The time that a checker takes. It must not fail, and may report findings only if `may_report`."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode not in ((0, 1) if may_report else (0,)) or "Traceback" in done.stderr:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr}")
    return time.perf_counter() - start
