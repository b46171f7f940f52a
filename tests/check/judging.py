"""Holds a program's comments to what `typednn check` says of it, and to what running it shows.

`python -m tests.check.judging [--run] PAGE...` does so without pytest, which first imports torch.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

from tests.check.markdown import MAIN, programs, statement_ending_at
from tests.check.running import Runner
from typednn._check.project.sources import Project
from typednn._check.report.findings import Span
from typednn._cli.checking import check
from typednn._cli.settings import Settings, installed_packages
from typednn._cli.tensors import describe


def checked(program, folder):
    """The project and the report on all its Python files."""
    program.write_to(folder)
    (folder / "pyproject.toml").touch()
    files = [folder / file for file in program.files if file.endswith(".py")]
    project = Project(shown=files, installed=installed_packages(None))
    return project, check(project, files, program.arguments, Settings(folder))


def faults_of_the_check(program, folder):
    project, report = checked(program, folder)
    faults = [f"internal error: {notice.message}" for notice in report.internal_errors]
    errors, tensors, reached = program.marks("error"), program.marks("tensor"), program.marks("reached")
    if not (errors or tensors or reached):
        reached = [(MAIN, len(program.files[MAIN].splitlines()))]
    for finding in report.findings:
        place = (finding.span.path.relative_to(folder).as_posix(), finding.span.line)
        code, _, words = errors.pop(place, "").partition(" ")
        if code != finding.code or words not in finding.message:
            faults.append(f"{program.line(*place)}: got {finding.code} {finding.message}")
    faults += [f"{program.line(*place)}: no finding" for place in errors]
    for (file, line), expected in tensors.items():
        value = statement_ending_at(project.load(folder / file).tree, line).value
        if (found := describe(report.values.get(Span.of(folder / file, value), []), most=8)) != expected:
            faults.append(f"{program.line(file, line)}: got {found or 'no tensor'}")
    for file, line in reached:
        spans = [span for span, seen in report.values.items() if seen and span.path == folder / file]
        if not any(span.line <= line <= span.end_line for span in spans):
            faults.append(f"{program.line(file, line)}: no tensor was seen here")
    return faults


def _fits(real, stated):
    """Whether a real tensor is one that the text describes. A size that is not a number may be any."""
    device, dtype, shape = re.fullmatch(r"(\S+) (floating point|\S+) (.*)", stated).groups()
    sizes = [size.strip() for size in re.sub(r"\([^()]*\)", "x", shape[1:-1]).split(",") if size.strip()]
    sizes = ["..."] if shape == "?" else sizes
    patterns = [
        r"\S+" if device == "?" else rf"{device}(:\d)?",
        {"?": r"\S+", "floating point": r"b?float\d+"}.get(dtype, dtype),
        "".join(r"(\d+,)*" if size[0] in ".*" else f"{size}," if size.isdecimal() else r"\d+," for size in sizes),
    ]
    listed = re.sub(r"\(.*\)", lambda whole: "".join(f"{size}," for size in re.findall(r"\d+", whole[0])), real)
    return re.fullmatch(" ".join(patterns), listed) is not None


def faults_of_the_run(program, outcome):
    crashes = [place for place, text in program.marks("error").items() if re.match(r"\w+-mismatch|copied-graph", text)]
    place = outcome["place"] and tuple(outcome["place"])
    faults = []
    if place and place not in crashes:
        faults.append(f"{program.line(*place)}: raised {outcome['error']}")
    elif crashes and not place:
        faults.append(f"{program.line(*crashes[0])}: did not raise")
    for marked, stated in program.marks("tensor").items():
        met = {real for file, line, real in outcome["tensors"] if (file, line) == marked}
        if not met and not place:
            faults.append(f"{program.line(*marked)}: was not run")
        for real in met:
            if not any(_fits(real, option) for option in stated.split(" | ")):
                faults.append(f"{program.line(*marked)}: is really {real}")
    return faults


def _main(words):
    pages = [Path(word) for word in words if word != "--run"]
    failed = 0
    with Runner() if "--run" in words else contextlib.nullcontext() as runner:
        for program in (program for page in pages for program in programs(page) if program.can_be_checked):
            with tempfile.TemporaryDirectory() as folder:
                faults = faults_of_the_check(program, Path(folder))
            if runner and program.is_run and not (outcome := runner.run(program))["missing"]:
                faults += faults_of_the_run(program, outcome)
            if faults:
                failed += 1
                print(program.name, *faults, sep="\n    ")
    return f"{failed} failed" if failed else 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
