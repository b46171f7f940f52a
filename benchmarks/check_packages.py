"""What `typednn check` finds in large packages of working code, and the time and memory that it takes.

    pip install --no-deps --target corpus timm torchvision diffusers transformers
    python -m benchmarks.check_packages corpus/timm corpus/torchvision corpus/diffusers corpus/transformers

Every finding is printed, to be read: it is a false alarm, or else a bug in the package.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.commands import CACHED_CHECK, COLD_MYPY, seconds


def _checked(package: Path, folder: str) -> tuple[dict[str, Any], float, float]:
    """The JSON, the CPU time of all processes, and the MiB of the largest. The cache is kept in `folder`."""
    command = [*CACHED_CHECK, "--format=json", str(package.absolute())]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    return result, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(package: Path) -> tuple[int, int]:
    """Prints the findings and figures of one package, and returns its numbers of findings and of lines."""
    with tempfile.TemporaryDirectory() as folder:
        (result, first, mebibytes), (again, second, _) = _checked(package, folder), _checked(package, folder)
    if again != result:
        raise RuntimeError(f"the cache changed the report on {package}")
    findings, summary = result["findings"], result["summary"]
    lines = sum(file.read_bytes().count(b"\n") for file in package.rglob("*.py"))
    failures = [notice for notice in result["unchecked"] if notice["kind"] in ("internal-error", "unreadable")]
    for entry in findings + failures:
        print("{path}:{line}: {message}".format_map(entry))
    print(
        f"{package.name}: {len(findings)} findings and {len(failures)} failures in {lines:,} lines; devices checked "
        f"for {summary['devices_checked']:,} of {summary['ops_total']:,} ops; {first:.1f} s of CPU and "
        f"{mebibytes:.0f} MiB, then {second:.2f} s from the cache",
        flush=True,
    )
    return len(findings), lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--mypy", action="store_true", help="also time mypy, cold and without the plugin")
    options = parser.parse_args()
    counts = []
    for package in options.packages:
        counts.append(measure(package))
        if options.mypy:
            print(f"{package.name}: mypy takes {seconds([*COLD_MYPY, package]):.1f} s")
    findings, lines = map(sum, zip(*counts, strict=True))
    print(f"{findings} findings in {lines:,} lines: {findings / lines * 100_000:.2f} per 100,000")


if __name__ == "__main__":
    main()
