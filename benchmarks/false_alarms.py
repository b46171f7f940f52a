"""Counts the errors that the plugin adds to installed packages of correct torch code.

    python -m benchmarks.false_alarms timm transformers

Each package is copied, `import typednn` is added to every file so that the plugin acts there, and mypy is run
with and without the plugin. An error of typednn's own, or any on a line that had none, is a false alarm or else
a bug in the package.
"""

import argparse
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = "[mypy]\nallow_redefinition = True\ncheck_untyped_defs = True\nignore_missing_imports = True\n"
OWN_CODE = re.compile(r"\[((device|shape|dtype)-mismatch|discarded-move)\]$")


def copy_activated(package: str, folder: Path) -> int:
    """Copies a package's source into the folder, and returns its number of lines."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{package} is not installed; run: pip install --no-deps {package}")
    shutil.copytree(Path(spec.origin).parent, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    lines = 0
    for path in (folder / package).rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        lines += source.count("\n")
        path.write_text(source + "\nimport typednn\n", encoding="utf-8")
    return lines


def errors_by_line(package: str, folder: Path, settings: str) -> dict[str, str]:
    (folder / "mypy.ini").write_text(settings)
    command = [sys.executable, "-m", "mypy", "--show-traceback", "--no-incremental", package]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"mypy failed on {package}:\n{done.stdout[-3000:]}{done.stderr}")
    errors = re.findall(r"^(\S+:\d+): error: (.*)$", done.stdout, re.MULTILINE)
    return {f"{place}{' (typednn)' if OWN_CODE.search(message) else ''}": message for place, message in errors}


def added_errors(package: str) -> tuple[int, dict[str, str]]:
    """The number of lines checked, and the errors that only the plugin gives."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = copy_activated(package, folder)
        before = errors_by_line(package, folder, SETTINGS)
        after = errors_by_line(package, folder, SETTINGS + "plugins = typednn.mypy\n")
    return lines, {place: message for place, message in after.items() if place not in before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="+")
    for package in parser.parse_args().packages:
        lines, added = added_errors(package)
        for place, message in added.items():
            print(f"{place}: {message}")
        print(f"{package}: {len(added)} added errors in {lines:,} lines")


if __name__ == "__main__":
    main()
