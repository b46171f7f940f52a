"""Runs mypy with the plugin, as a user would, and reads what it says."""

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "mypy.ini"
# Kept between runs: analysing torch from cold takes far longer than all the cases together.
CACHE = ROOT / ".mypy_cache" / os.environ.get("PYTEST_XDIST_WORKER", "gw0")
# Two processes cannot share a cache, so each starts from a copy of the one that `make types` leaves.
_READY = ROOT / ".mypy_cache" / "{}.{}".format(*sys.version_info)
if _READY.exists() and not CACHE.exists():
    shutil.copytree(_READY, CACHE / _READY.name)


def run_mypy(*arguments, cwd=ROOT, cache=CACHE, config=CONFIG):
    command = [sys.executable, "-m", "mypy", "--config-file", config, "--cache-dir", cache, "--no-error-summary"]
    done = subprocess.run([*command, "--show-traceback", *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    return done.stdout


def short(revealed):
    """A revealed type without module paths, and with `Literal[3]` as `3`."""
    revealed = re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)|`-?\d+", "", revealed)
    return re.sub(r"Literal\[([^]]*)\]", r"\1", revealed)


def findings(output):
    """For each file name and line: its errors as "E: ..." and its revealed types as "T: ..."."""
    found = defaultdict(lambda: defaultdict(list))
    for path, line, severity, message in re.findall(r"^(.+?):(\d+): (error|note): (.*)$", output, re.M):
        if severity == "error":
            found[Path(path).name][int(line)].append("E: " + message.replace("  [", " ["))
        elif revealed := re.fullmatch(r'Revealed type is "(.*)"', message):
            found[Path(path).name][int(line)].append("T: " + short(revealed[1]))
    return found


def expectations(path):
    """The `# E:` and `# T:` comments of a case. One on a line of its own is about the next line of code."""
    expected, pending = defaultdict(list), []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        pending += re.findall(r"# ([ET]: .*)$", line)
        if pending and not line.lstrip().startswith("#"):
            expected[number], pending = pending, []
    return expected
