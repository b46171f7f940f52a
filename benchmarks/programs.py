"""Type-checks and runs programs given as text."""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from types import ModuleType

import torch

from typednn import Cpu
from typednn.testing import Sim

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".mypy_cache" / "benchmarks"


def write_uncached(path: Path, source: str) -> None:
    """For a text that it has seen, mypy would skip the work and repeat its errors under the old path."""
    path.write_text(f"{source}\n# {path}\n")


def check(programs: Mapping[str, str], cache: Path = CACHE, flags: Sequence[str] = ()) -> dict[str, list[str]]:
    """The errors of each program, as "line: message", from one run of mypy. The names must be identifiers."""
    with tempfile.TemporaryDirectory() as folder:
        for name, source in programs.items():
            write_uncached(Path(folder, f"{name}.py"), source)
        options = ["--config-file", "mypy.ini", "--cache-dir", str(cache), "--show-traceback", *flags]
        done = subprocess.run(
            [sys.executable, "-m", "mypy", *options, folder], cwd=ROOT, capture_output=True, text=True
        )
    if done.returncode not in (0, 1) or done.stderr:
        raise RuntimeError(f"mypy did not finish:\n{done.stdout}{done.stderr}")
    errors: dict[str, list[str]] = {name: [] for name in programs}
    for path, line, message in re.findall(r"^(.+?):(\d+): error: (.*)$", done.stdout, re.M):
        if Path(path).parent.name == Path(folder).name:
            errors[Path(path).stem].append(f"{line}: {message}")
    return errors


def run(source: str) -> Exception | None:
    """Calls the program's `main` with Sim as its device, or as each of its two in turn, and returns what it raised."""
    # Dataclasses look their module up by name.
    module = sys.modules["program"] = ModuleType("program")
    try:
        with torch.random.fork_rng(devices=[]), contextlib.redirect_stdout(io.StringIO()):
            torch.manual_seed(0)
            exec(source, vars(module))
            for devices in permutations((Sim(), Cpu())) if module.main.__code__.co_argcount == 2 else [(Sim(),)]:
                module.main(*devices)
    except Exception as error:
        return error.with_traceback(None)
    finally:
        del sys.modules["program"]
    return None
