"""Whether a script fails on the simulated GPU once one of its files is changed."""

import hashlib
import json
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from typednn.testing._run import run


@contextmanager
def kept_runs(file: Path) -> Iterator[dict[str, bool]]:
    """The results of earlier runs. New ones are saved with them, also after an interruption."""
    runs = json.loads(file.read_text()) if file.exists() else {}
    try:
        yield runs
    finally:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(runs))


def _run_quietly(script: Path, arguments: Sequence[str]) -> None:
    # A mutant may have the size and the time of the last one, whose compiled form would then be run.
    sys.dont_write_bytecode = True
    os.chdir(script.parent)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    run(str(script), arguments, module=False)


def fails(script: Path, arguments: Sequence[str], file: Path, source: str, runs: dict[str, bool]) -> bool:
    """Whether the script fails within a minute when `file` holds `source`."""
    key = hashlib.sha256(repr((arguments, source)).encode()).hexdigest()
    if key not in runs:
        original = file.read_text()
        file.write_text(source)
        process = multiprocessing.get_context("fork").Process(target=_run_quietly, args=(script, arguments))
        process.start()
        process.join(60)
        runs[key] = bool(process.exitcode)
        process.kill()
        file.write_text(original)
    return runs[key]
