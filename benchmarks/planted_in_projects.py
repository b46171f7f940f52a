"""What `typednn check` finds in pytorch/examples and nanoGPT, as they stand and with one mistake planted.

    python -m benchmarks.planted_in_projects FOLDER

FOLDER holds clones named `examples` and `nanoGPT`, which are copied. A mutant counts only if it fails under
`typednn run`, on a few rows of random data, so torchvision must be installed. The runs take some minutes; their
results are kept in the file named by --runs.
"""

import argparse
import ast
import re
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Final

import numpy as np
from PIL import Image

from benchmarks.mutations import Defined, Edit, Rule, drop_device, mutate
from benchmarks.script_runs import fails, kept_runs
from typednn._check.project.sources import Project
from typednn._cli.checking import check
from typednn._cli.discovery import files_at
from typednn._cli.settings import Settings

SMALL_GPT: Final = "--n_layer=1 --n_head=2 --n_embd=16 --block_size=8 --batch_size=2 --compile=False --dtype=float32"
# Each script that can run without a download, the other files that it uses, and its arguments.
SCRIPTS: Final = [
    ("examples/mnist/main.py", "", "--epochs 1"),
    ("examples/mnist_rnn/main.py", "", "--epochs 1 --accel"),
    ("examples/mnist_forward_forward/main.py", "", "--epochs 1"),
    ("examples/vae/main.py", "", "--epochs 1 --batch-size 20"),
    ("examples/siamese_network/main.py", "", "--epochs 1"),
    ("examples/dcgan/main.py", "", "--dataset fake --dry-run --accel --batchSize 4 --ngf 8 --ndf 8 --workers 0"),
    ("examples/regression/main.py", "", ""),
    ("examples/super_resolution/main.py", "model.py", "--upscale_factor 4 --nEpochs 1 --threads 0 --accel"),
    ("examples/word_language_model/main.py", "model.py", "--epochs 1 --accel"),
    ("examples/word_language_model/main.py", "model.py", "--epochs 1 --accel --model Transformer"),
    ("nanoGPT/train.py", "model.py", f"{SMALL_GPT} --max_iters=1 --eval_iters=1 --gradient_accumulation_steps=1"),
]


def change_layer_size(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    """Adds one to the width that goes into a layer, or to the one that comes out."""
    if isinstance(node, ast.Call) and (
        name := re.search(r"\.(Linear|Conv|Embed|LSTM|\w+Norm)\w*$", ast.unparse(node.func))
    ):
        for size in node.args[: 1 if "Norm" in name[1] else 2]:
            yield size, f"{ast.unparse(size)} + 1"


def cut_target(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and re.search(r"(_loss|entropy|criterion)$", ast.unparse(node.func)):
        for target in node.args[1:2]:
            yield target, f"({ast.unparse(target)})[:-1]"


def drop_move(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "cuda"):
        yield node, ast.unparse(node.func.value)
    yield from drop_device(node, defined)


RULES: Final[dict[str, Rule]] = {
    "change a layer size": change_layer_size,
    "cut a target short": cut_target,
    "drop a move": drop_move,
}


def write_data(top: Path) -> None:
    def written(name: str) -> Path:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        return top / name

    random = np.random.default_rng(0)
    images = struct.pack(">4i", 0x803, 20, 28, 28) + random.bytes(20 * 28 * 28)
    labels = struct.pack(">2i", 0x801, 20) + bytes(range(10)) * 2
    for folder in ("examples", "examples/mnist_forward_forward"):
        for part in ("train", "t10k"):
            written(f"{folder}/data/MNIST/raw/{part}-images-idx3-ubyte").write_bytes(images)
            written(f"{folder}/data/MNIST/raw/{part}-labels-idx1-ubyte").write_bytes(labels)
    for name in ("train/0", "train/1", "train/2", "test/0", "test/1", "test/2"):
        Image.new("RGB", (256, 256)).save(written(f"examples/super_resolution/dataset/BSDS300/images/{name}.png"))
    for part in ("train", "valid", "test"):
        words = " ".join(map(str, random.integers(50, size=200)))
        written(f"examples/word_language_model/data/wikitext-2/{part}.txt").write_text(words)
    for part in ("train", "val"):
        random.integers(50, size=2000, dtype=np.uint16).tofile(written(f"nanoGPT/data/openwebtext/{part}.bin"))
    (top / "examples/vae/results").mkdir(exist_ok=True)


def _as_they_stand(top: Path) -> None:
    report = check(Project(), files_at([top], Settings(top)), (), Settings(top))
    for finding in report.findings:
        print(f"{finding.span.path.relative_to(top)}:{finding.span.line}: {finding.message}")
    print(f"As they stand: {len(report.findings)} findings in {report.files} files.")


def _planted(top: Path, runs: dict[str, bool]) -> None:
    failing: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for name, others, words in SCRIPTS:
        script, arguments = top / name, words.split()
        if fails(script, arguments, script, script.read_text(), runs):
            raise RuntimeError(f"{name} fails with no mistake planted")
        for file in (script, *(script.parent / other for other in others.split())):
            for mutant in mutate(str(file.relative_to(top)), file.read_text(), RULES):
                if fails(script, arguments, file, mutant.source, runs):
                    report = check(Project(overlays={file: mutant.source}), [script], arguments, Settings(top))
                    failing[mutant.kind] += 1
                    found[mutant.kind] += bool(report.findings)
                    if not report.findings:
                        print(f"missed, {mutant.kind}: {mutant.model}:{mutant.line}: {mutant.change}", flush=True)
    for kind in RULES:
        print(f"{kind}: found {found[kind]} of {failing[kind]}")
    print(f"Found {found.total()} of the {failing.total()} that fail when run ({found.total() / failing.total():.1%}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("build/planted_runs.json"))
    options = parser.parse_args()
    # Imported once here, and not again by each run.
    import_module("torchvision")
    with tempfile.TemporaryDirectory() as name, kept_runs(options.runs) as runs:
        top = Path(name)
        for project in ("examples", "nanoGPT"):
            shutil.copytree(options.folder / project, top / project, ignore=shutil.ignore_patterns(".git"))
        _as_they_stand(top)
        write_data(top)
        _planted(top, runs)


if __name__ == "__main__":
    main()
