"""How many real bugs `typednn check` finds: those from public reports, and those in published wheels.

    python -m benchmarks.real_bugs reported ../shared/data/real_bugs.txt
    python -m benchmarks.real_bugs reported ../shared/data/framework_bugs.txt
    python -m benchmarks.real_bugs released ../shared/data/released_bugs.tsv WHEELS
    python -m benchmarks.real_bugs typed ../shared/data/real_bugs_typed.txt

`typed` gives the ported programs to mypy instead.
WHEELS is a folder to download the wheels into. They are unpacked and read, never installed.
"""

import argparse
import csv
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.stock_programs import findings_in, report_on
from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding

_ONLY_STRICT = re.compile(r"\[(no-untyped-def|no-untyped-call|no-any-return|type-arg)\]$")


class Outcome(NamedTuple):
    """The findings that point at a bug, and those that remain once it is fixed."""

    name: str
    found: list[Finding]
    after_fix: list[Finding]


def reported_programs(file: Path) -> Iterator[tuple[str, str, str]]:
    """The title, the buggy program and its fixed twin, from lines marked as in a diff."""
    for title, text in re.findall(r"^### (.*)\n((?:(?!###).*\n)*)", file.read_text(), re.MULTILINE):
        buggy, fixed = (re.sub(rf"(?m)^(?:\{drop}.*\n|\{keep})", "", text) for drop, keep in ("+-", "-+"))
        yield title, buggy, fixed


def reported(file: Path) -> Iterator[Outcome]:
    for title, buggy, fixed in reported_programs(file):
        kind = title.split()[0]
        code = "copied-graph" if kind == "move" else f"{kind}-mismatch"
        found = [finding for finding in findings_in(buggy) if finding.code == code]
        yield Outcome(title, found, findings_in(fixed))


def released(file: Path, wheels: Path) -> Iterator[Outcome]:
    """Checks the file that holds each bug. A finding counts if it names the line of the cause or of the crash."""
    for bug in csv.DictReader(file.read_text().splitlines(), delimiter="\t"):
        buggy, fixed = (_unpacked(bug["package"], bug[f"{side}_version"], wheels) for side in ("buggy", "fixed"))
        before, after = (report_on(Project(), [folder / bug["path"]]).findings for folder in (buggy, fixed))
        places = {(buggy / bug["path"], int(bug[key])) for key in ("cause_line", "crash_line")}
        found = [finding for finding in before if places & set(_lines_named(finding))]
        yield Outcome(f"{bug['package']} {bug['buggy_version']} {bug['path']}", found, after)


def _lines_named(finding: Finding) -> Iterator[tuple[Path, int]]:
    for span in filter(None, (finding.span, finding.origin)):
        yield from ((span.path, line) for line in range(span.line, span.end_line + 1))


def _unpacked(package: str, version: str, wheels: Path) -> Path:
    folder = wheels.absolute() / f"{package}-{version}"
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scratch:
            download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", *download, f"{package}=={version}"], check=True)
            shutil.unpack_archive(next(Path(scratch).glob("*.whl")), folder, "zip")
    return folder


def _score_mypy(file: Path) -> None:
    from benchmarks.programs import check

    cases = list(reported_programs(file))
    errors = check({f"case{at}_{side}": case[side] for at, case in enumerate(cases) for side in (1, 2)})
    before, after = (
        [[error for error in errors[f"case{at}_{side}"] if not _ONLY_STRICT.search(error)] for at in range(len(cases))]
        for side in (1, 2)
    )
    # An error that the fixed twin has too does not point at the bug.
    before = [
        [error for error in found if not any(other.endswith(error.partition(": ")[2]) for other in remaining)]
        for found, remaining in zip(before, after, strict=True)
    ]
    for (title, _, _), found, remaining in zip(cases, before, after, strict=True):
        print(f"found   {title}: {found[0]}" if found else f"MISSED  {title}", *remaining, sep="\n  after the fix, ")
    print(
        f"Found {sum(map(bool, before))} of {len(cases)}; {sum(map(bool, after))} of the fixed versions have an error."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=("reported", "released", "typed"))
    parser.add_argument("file", type=Path)
    parser.add_argument("wheels", type=Path, nargs="?", default=Path("build/wheels"))
    options = parser.parse_args()
    if options.kind == "typed":
        return _score_mypy(options.file)
    outcomes = list(reported(options.file) if options.kind == "reported" else released(options.file, options.wheels))
    for name, found, after_fix in outcomes:
        print(f"found   {name}: {found[0].message}" if found else f"MISSED  {name}")
        for finding in after_fix:
            print(f"  after the fix, {finding.span.path.name}:{finding.span.line}: {finding.message}")
    caught, alarmed = sum(bool(o.found) for o in outcomes), sum(bool(o.after_fix) for o in outcomes)
    print(f"Found {caught} of {len(outcomes)}; {alarmed} of the fixed versions have a finding.")


if __name__ == "__main__":
    main()
