"""One batch left on the CPU: `check` finds it, `run` reproduces it, mypy rejects it, and the fixed program learns."""

import subprocess
import sys
from pathlib import Path

import torch

from examples.convnet import ConvNet
from examples.mnist import Digits, load_digits
from examples.train_fixed import train
from typednn import Chosen

ROOT = Path(__file__).resolve().parents[1]
STOCK = "examples/train_stock.py"
MISTAKE = "examples/train_mistake.py"
FIXED = "examples/train_fixed.py"
WANTED_ACCURACY = 0.95


def show(*command: str, last_lines: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs a Python program, and shows what it says."""
    print(f"$ {' '.join(command)}", flush=True)
    result = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(*result.stdout.splitlines()[-last_lines:], sep="\n", end="\n\n", flush=True)
    return result


def require(result: subprocess.CompletedProcess[str], status: int, words: str) -> None:
    if result.returncode != status or result.stdout.count(words) != 1:
        sys.exit(f'The demo failed: that command should end with status {status} and say "{words}" once.')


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
    print("1. A plain torch script moves its model to the GPU, but not its images. Reading it finds that.")
    require(show("typednn", "check", STOCK), 1, "[device-mismatch]")

    print("2. Running it on a simulated GPU gives the error that a real one would, and its cause.")
    require(show("typednn", "run", STOCK, last_lines=4), 1, "Expected all tensors to be on the same device")

    print("3. With a typed model, mypy rejects the same mistake.")
    require(show("mypy", MISTAKE), 1, "[device-mismatch]")

    print("4. With the images moved too, it passes.")
    show_the_fix()
    require(show("mypy", FIXED), 0, "Success")

    print("5. The fixed program trains on MNIST.", flush=True)
    torch.manual_seed(0)
    train_digits, test_digits = load_digits()
    reached = accuracy(train(train_digits), test_digits)
    print(f"Test accuracy: {reached:.1%} on {len(test_digits):,} digits that it has not seen")
    if reached < WANTED_ACCURACY:
        sys.exit(f"The demo failed: the accuracy should be at least {WANTED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
