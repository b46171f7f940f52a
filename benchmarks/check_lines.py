"""How much `typednn check` knows in the main model's `forward` and the training step of nine popular projects.

    python -m benchmarks.check_lines CLONES [NAME ...]

CLONES and NAME are as for `check_projects`, and the commits are those of planted_in_projects.tsv. Each project's script
is checked, with the files that hold those lines. A tensor line has a tensor operation, or a call that gives a tensor.
A part is known there if it is known for all operands of its operations and for what its calls give; a size may be
known by name. A line that is never reached counts as unknown. The reasons are those of `--why`.

To have the source of torchvision and timm read, name an environment that has them in VIRTUAL_ENV.
"""

import argparse
import ast
import csv
from collections import Counter, defaultdict
from contextlib import chdir
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.check_projects import tree_at
from typednn._check.project.sources import Project
from typednn._check.report.coverage import Written
from typednn._check.report.findings import CHECKED, DEVICES, NO_OP, REACHED, SHAPES, Report, Span, position_of
from typednn._check.search.analysis import analyse
from typednn._cli.settings import installed_packages
from typednn._rules.sizes import Unknown
from typednn._rules.values import Run, TensorValue


class Lines(NamedTuple):
    path: str
    first: int
    last: int


class Subject(NamedTuple):
    """The scripts with their arguments, the lines of the `forward` and the methods that it calls, and the step."""

    command: str
    forward: list[Lines]
    step: list[Lines]


_CHAPTER: Final = "ch05/01_main-chapter-code"
SUBJECTS: Final = {
    "lightning-hydra-template": Subject(
        "src/train.py",
        [Lines("src/models/components/simple_dense_net.py", 39, 50)],
        [Lines("src/models/mnist_module.py", 79, 85), Lines("src/models/mnist_module.py", 95, 132)],
    ),
    "Pytorch-UNet": Subject("train.py", [Lines("unet/unet_model.py", 25, 36)], [Lines("train.py", 89, 122)]),
    "detr": Subject("main.py", [Lines("models/detr.py", 44, 72)], [Lines("engine.py", 28, 56)]),
    "mae": Subject(
        "main_pretrain.py",
        [Lines("models_mae.py", 95, 107), Lines("models_mae.py", 123, 220)],
        [Lines("engine_pretrain.py", 39, 64)],
    ),
    "cleanrl": Subject("cleanrl/ppo.py", [Lines("cleanrl/ppo.py", 118, 126)], [Lines("cleanrl/ppo.py", 246, 290)]),
    # Its model is timm's.
    "accelerate": Subject("examples/cv_example.py", [], [Lines("examples/cv_example.py", 152, 161)]),
    "BasicSR": Subject(
        "basicsr/train.py -- -opt options/train/SRResNet_SRGAN/train_MSRResNet_x4.yml",
        [Lines("basicsr/archs/srresnet_arch.py", 52, 65)],
        [Lines("basicsr/models/sr_model.py", 87, 119)],
    ),
    # Without this option it takes the layout of its model from a checkpoint.
    "yolov5": Subject(
        "train.py -- --cfg models/yolov5s.yaml",
        [Lines("models/yolo.py", 91, 115), Lines("models/yolo.py", 160, 170)],
        [Lines("train.py", 376, 425)],
    ),
    "LLMs-from-scratch": Subject(
        f"{_CHAPTER}/ch05.ipynb",
        [Lines(f"{_CHAPTER}/previous_chapters.py", 203, 212)],
        [Lines(f"{_CHAPTER}/ch05.ipynb", 209, 213)],
    ),
}


def _known_parts(x: TensorValue) -> int:
    has_shape = not any(isinstance(size, Unknown | Run) for size in x.shape)
    return (DEVICES if x.device else 0) | (SHAPES if has_shape else 0)


def _tensor_lines(project: Project, report: Report, file: Path) -> dict[int, int | None]:
    """For each line, the bits of the parts that are known there, or None if it was not reached."""
    source = project.load(file)
    assert source
    reached = {span.line for span in (*report.values, *report.unknowns) if span.path == file}
    ops = report.ops.get(file, {})
    others = {position for position, bits in ops.items() if bits & NO_OP and not bits & CHECKED}
    known = {position: bits for position, bits in ops.items() if bits & REACHED and position not in others}
    for position in set(map(position_of, Written(source).ops)) - others:
        # One that is not followed as an operation has an unknown operand.
        is_unknown = any(why.part == "value" for why in report.unknowns.get(Span(file, *position), ()))
        if is_unknown or position[0] not in reached:
            known.setdefault(position, 0)
    for node in ast.walk(source.tree):
        if type(node) is ast.Call and (tensors := report.values.get(Span.of(file, node))):
            given, operands = reduce(or_, map(_known_parts, tensors)), known.get(position_of(node), 0)
            # A call of the project's own module has no operands, even if its callee is unknown on another path.
            known[position_of(node)] = given & operands if operands & CHECKED else given
        elif type(node) is ast.Subscript and position_of(node) in known:
            # What one path takes for a tensor may be a list of them on another.
            known[position_of(node)] |= reduce(or_, map(_known_parts, report.values.get(Span.of(file, node), ())), 0)
    lines: dict[int, int] = {}
    for (line, *_), bits in known.items():
        lines[line] = lines.get(line, bits) & bits
    return {line: bits if bits or line in reached else None for line, bits in lines.items()}


def _within(project: Project, report: Report, top: Path, stretches: list[Lines]) -> dict[tuple[Path, int], int | None]:
    return {
        (top / path, line): bits
        for path, first, last in stretches
        for line, bits in sorted(_tensor_lines(project, report, top / path).items())
        if first <= line <= last
    }


def measure(top: Path, subject: Subject, is_verbose: bool) -> Counter[str]:
    scripts, _, arguments = subject.command.partition(" -- ")
    shown = [top / lines.path for lines in subject.forward + subject.step]
    with chdir(top):
        project = Project(shown=shown, installed=installed_packages(None))
        files = dict.fromkeys([*(top / script for script in scripts.split()), *shown])
        report = analyse(project, list(files), arguments.split())
        parts = [_within(project, report, top, part) for part in (subject.forward, subject.step) if part]
    lines = {place: bits for part in parts for place, bits in part.items()}
    counts = Counter(lines=len(lines), unreached=list(lines.values()).count(None))
    counts["entered"] = int(all(any(bits is not None for bits in part.values()) for part in parts))
    unknowns = defaultdict(list)
    for (path, line), bits in lines.items():
        for part, bit in (("device", DEVICES), ("shape", SHAPES)):
            if bits and bits & bit:
                counts[part] += 1
            else:
                reason = "it is not reached" if bits is None else _reason(report, path, line, part)
                unknowns[f"{part}: {reason}"].append(f"{path.name}:{line}")
    print(f"{top.name}: {'entered' if counts['entered'] else 'NOT ENTERED'}; {_shares(counts)}")
    for reason, places in sorted(unknowns.items(), key=lambda entry: -len(entry[1]))[: None if is_verbose else 3]:
        print(f"    {len(places):3} {reason}", *places if is_verbose else (), flush=True)
    return counts


def _reason(report: Report, path: Path, line: int, part: str) -> str:
    here = [why for span, reasons in report.unknowns.items() if span[:2] == (path, line) for why in reasons]
    for why in sorted(here, key=lambda why: why.part != part):
        if why.part in (part, "value") and why.place:
            return f"{why.place.path.name}:{why.place.line}: {why.reason}"
    return "no reason was kept"


def _shares(counts: Counter[str]) -> str:
    device, shape = (counts[part] / max(counts["lines"], 1) for part in ("device", "shape"))
    return (
        f"devices on {device:.0%} and shapes on {shape:.0%} of {counts['lines']} lines; {counts['unreached']} unreached"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the table")
    parser.add_argument("--verbose", action="store_true", help="list every line and reason")
    options = parser.parse_args()
    with (options.data / "planted_in_projects.tsv").open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        commits = {row["repo"].partition("/")[2]: row["commit"] for row in rows}
    totals: Counter[str] = Counter()
    for name, subject in SUBJECTS.items():
        if any(word.lower() in name.lower() for word in options.names or [""]):
            with tree_at(options.clones.absolute() / name, commits[name]) as top:
                totals.update(measure(top.resolve(), subject, options.verbose), projects=1)
    print(f"Entered {totals['entered']} of {totals['projects']}; {_shares(totals)}")


if __name__ == "__main__":
    main()
