"""mypy rejects a batch left on the CPU; the fixed program then learns MNIST on the best device."""

import subprocess
import sys
from pathlib import Path

import torch

from examples.convnet import ConvNet
from examples.mnist import Digits, load_digits
from examples.train_fixed import train
from typednn import Chosen

ROOT = Path(__file__).resolve().parents[1]
MISTAKE = "examples/train_mistake.py"
FIXED = "examples/train_fixed.py"
WANTED_ACCURACY = 0.95


def run_mypy(path: str) -> subprocess.CompletedProcess[str]:
    """Type-checks one file, and shows what mypy says."""
    print(f"$ mypy {path}", flush=True)
    result = subprocess.run([sys.executable, "-m", "mypy", path], cwd=ROOT, capture_output=True, text=True)
    print(result.stdout + result.stderr, flush=True)
    return result


def show_the_fix() -> None:
    before, after = ((ROOT / path).read_text().splitlines() for path in (MISTAKE, FIXED))
    # The first lines are the docstrings.
    for old, new in zip(before[1:], after[1:], strict=True):
        if old != new:
            print(f"- {old.strip()}\n+ {new.strip()}")


def accuracy(model: ConvNet[Chosen], digits: Digits) -> float:
    model.eval()
    with torch.no_grad():
        guesses = model(digits.images.to(model.device)).argmax(dim=1)
    return (guesses.cpu() == digits.labels).float().mean().item()


def main() -> None:
    print("1. The model is moved to the best device, but the batch is left on the CPU.")
    errors = [line for line in run_mypy(MISTAKE).stdout.splitlines() if ": error: " in line]
    if len(errors) != 1 or not (errors[0].startswith(str(Path(MISTAKE))) and "[device-mismatch]" in errors[0]):
        sys.exit(f"The demo failed: mypy should report one error in {MISTAKE}, a device-mismatch.")

    print("2. With the batch moved too, it passes.")
    show_the_fix()
    if run_mypy(FIXED).returncode != 0:
        sys.exit(f"The demo failed: mypy should accept {FIXED}.")

    print("3. The fixed program trains on MNIST.", flush=True)
    torch.manual_seed(0)
    train_digits, test_digits = load_digits()
    reached = accuracy(train(train_digits), test_digits)
    print(f"Test accuracy: {reached:.1%} on {len(test_digits):,} digits that it has not seen")
    if reached < WANTED_ACCURACY:
        sys.exit(f"The demo failed: the accuracy should be at least {WANTED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
