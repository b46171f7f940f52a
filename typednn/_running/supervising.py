"""Runs the program in a process of its own, and reports on it however it ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from typednn._running import page, report, summary
from typednn._running.settings import Settings, inherited

# The first entry of the path is replaced again by the program's folder.
_START = (
    "import sys; sys.path[: not sys.flags.safe_path] = [sys.argv[1]]\n"
    "from typednn._running.supervising import start; start(sys.argv[2:])"
)


def supervise(program: Sequence[str], is_module: bool, settings: Settings, report_file: Path | None) -> int:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="typednn-"))
    try:
        for name in ("parts", "tmp"):
            os.mkdir(os.path.join(folder, name))
        settings = settings._replace(folder=folder)
        words = ["-m", *program] if is_module else ["--", *program]
        status = _run([sys.executable, "-c", _START, str(Path(__file__).parents[2]), *words], settings)
        found = report.gather(settings, words if is_module else words[1:], status)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    print(f"\n{summary.summary(found)}", file=sys.stderr)
    if report_file is not None:
        text = json.dumps(found, indent=1) if report_file.suffix.lower() == ".json" else page.page(found)
        report_file.write_text(text + "\n", "utf-8", "backslashreplace")
    return status


def _run(command: list[str], settings: Settings) -> int:
    process = subprocess.Popen(command, close_fds=False, env=os.environ | settings.as_variables())
    # The terminal interrupts the program too, and what it has done so far is still reported.
    before = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda number, frame: process.terminate()),
    }
    try:
        status = process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def start(words: Sequence[str]) -> None:
    """The supervised process."""
    guard_if_dry()
    from typednn.testing._run import run

    run(words[1], words[2:], module=words[0] == "-m")


def guard_if_dry() -> None:
    settings = inherited()
    if settings.is_dry and settings.folder is not None:
        from typednn._running.guard import put_up

        put_up(settings.folder)
