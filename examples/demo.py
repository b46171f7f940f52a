"""One tensor left on the CPU: found by reading, reproduced by running, ported, rejected by mypy, fixed and trained."""

import difflib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WANTED_ACCURACY = 95


def run(folder: Path, command: str, status: int, words: str = "", last_lines: int = 0) -> str:
    """Runs a Python module on the script, shows what it says and what it changes, and requires the outcome."""
    script = folder / "train.py"
    before = script.read_text().splitlines()
    print(f"$ {command}", flush=True)
    environment = {**os.environ, "MYPY_CACHE_DIR": str(ROOT / ".mypy_cache" / "demo")}
    result = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    changes = [line for line in difflib.ndiff(before, script.read_text().splitlines()) if re.match(r"[+-] +\S", line)]
    print(*result.stdout.splitlines()[-last_lines:], *changes, sep="\n", end="\n\n", flush=True)
    if result.returncode != status or words not in result.stdout:
        sys.exit(f'The demo failed: that command should end with status {status} and say "{words}".')
    return result.stdout


def tell_the_story(folder: Path) -> None:
    print("1. A plain torch script makes its noise on the CPU. Reading it finds that.")
    run(folder, "typednn check train.py", 1, "[device-mismatch]")

    print("2. Running it on a simulated GPU gives the error that a real one would, and its cause.")
    run(folder, "typednn run train.py", 1, "Expected all tensors to be on the same device", last_lines=4)

    print("3. One command ports it to the typed library. The first time, mypy has to read torch.")
    run(folder, "typednn annotate --write train.py", 0, "Changed")

    print("4. Now mypy rejects the mistake, for every device and every caller.")
    run(folder, "mypy train.py", 1, "[device-mismatch]")

    print("5. Fixed, it passes.")
    run(folder, "typednn check --fix train.py", 0, "fixed", last_lines=1)
    run(folder, "mypy train.py", 0, "Success")

    print("6. And it trains on MNIST, on the simulated GPU.")
    reached = re.search(r"accuracy: ([\d.]+)%", run(folder, "typednn run train.py", 0, "accuracy"))
    if reached is None or float(reached[1]) < WANTED_ACCURACY:
        sys.exit(f"The demo failed: the accuracy should be at least {WANTED_ACCURACY}%.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(ROOT / "examples" / "train_stock.py", folder / "train.py")
        (folder / "pyproject.toml").write_text("[tool.mypy]\nignore_missing_imports = true\n")
        tell_the_story(folder)


if __name__ == "__main__":
    main()
