"""What `typednn check` finds in whole public repositories.

    python -m benchmarks.check_projects findings CLONES [NAME ...]
    python -m benchmarks.check_projects fixed CLONES [NAME ...]
    python -m benchmarks.check_projects planted CLONES [NAME ...]

CLONES holds a git clone of each repository, under the repository's name, and each NAME picks those whose names contain
it. Nothing in a clone is changed or run: its text files are written to a temporary folder, and checked there.

findings  Prints every finding at each clone's HEAD, to be read, with the coverage and the CPU time.
fixed     Checks the tree before each fix of fixed_bugs.tsv. A bug is caught if a finding, or the place that made its
          value, lies within two lines of the mistake or of the crash.
planted   Makes each mistake of planted_in_projects.tsv. It is caught if the check gives a finding that it did not give
          without the mistake.

To measure another version of typednn, put it on PYTHONPATH.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, Final, TypeAlias

Row: TypeAlias = dict[str, str]
Result: TypeAlias = dict[str, Any]

_TEXT_FILES: Final = (
    *(".py", ".ipynb", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".txt", ".gin"),
    *(".md", ".rst", ".sh", ".slurm", ".sbatch", ".conf"),
)
_NEAR: Final = 2
_COVERAGE: Final = ("ops_total", "devices_checked", "dtypes_checked", "shapes_checked")


def _git(clone: Path, *words: str, given: bytes = b"") -> bytes:
    return subprocess.run(["git", "-C", clone, *words], input=given, capture_output=True, check=True).stdout


@contextmanager
def tree_at(clone: Path, commit: str) -> Iterator[Path]:
    """The text files of a commit, in a new repository. A file that a partial clone lacks is left out."""
    entries = [entry.decode().split(maxsplit=3) for entry in _git(clone, "ls-tree", "-rz", commit).split(b"\0")[:-1]]
    wanted = [(blob, name) for mode, _, blob, name in entries if mode.startswith("100") and name.endswith(_TEXT_FILES)]
    contents = _git(clone, "cat-file", "--batch", given="".join(f"{blob}\n" for blob, _ in wanted).encode())
    with tempfile.TemporaryDirectory() as folder:
        top, start = Path(folder, clone.name), 0
        for _, name in wanted:
            end = contents.index(b"\n", start)
            size, start = contents[start:end].split()[-1], end + 1
            if size != b"missing":
                (top / name).parent.mkdir(parents=True, exist_ok=True)
                (top / name).write_bytes(contents[start : start + int(size)])
                start += int(size) + 1
        _git(top, "init", "--quiet")
        yield top


def check(top: Path, arguments: str = ".") -> Result:
    """The command's JSON, with the CPU time that it took under `seconds`."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-P", "-m", "typednn", "check", "--format=json", *arguments.split()]
    done = subprocess.run(command, cwd=top, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(f"the check of {top.name} failed:\n{done.stderr}")
    return {**json.loads(done.stdout), "seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before}


def _line(finding: Result) -> str:
    return "{path}:{line}: {message}".format_map(finding)


def list_findings(clones: Sequence[Path]) -> None:
    totals: Counter[str] = Counter()
    for clone in clones:
        with tree_at(clone, "HEAD") as top:
            result = check(top)
        for finding in result["findings"]:
            places = [finding["origin"], *reversed(finding["trace"])]
            through = ", ".join("{path}:{line}".format_map(place) for place in places if place)
            print(f"{clone.name}/{_line(finding)}\n    from {through}")
        for notice in result["unchecked"]:
            if notice["kind"] in ("internal-error", "unreadable"):
                print(f"{notice['kind']}: {clone.name}/{_line(notice)}")
        counts = Counter(notice["kind"] for notice in result["unchecked"])
        counts.update({key: result["summary"].get(key, 0) for key in _COVERAGE})
        counts.update(findings=len(result["findings"]), cpu_seconds=round(result["seconds"]))
        totals.update(counts)
        commit = _git(clone, "rev-parse", "--short", "HEAD").decode().strip()
        print(f"== {clone.name} at {commit}: {dict(counts)}", flush=True)
    print(f"== {len(clones)} repositories: {dict(totals)}")


def _catches(finding: Result, bug: Row) -> bool:
    wanted = ((bug["path"], int(bug["line"])), (bug["crash_path"], int(bug["crash_line"])))
    places = [place for place in (finding, finding["origin"]) if place]
    return any(at["path"] == path and abs(at["line"] - line) <= _NEAR for at in places for path, line in wanted)


def fixed_bugs(folder: Path, bugs: Sequence[Row]) -> Iterator[tuple[Row, list[Result]]]:
    for bug in bugs:
        with tree_at(folder / _name(bug), f"{bug['fix']}^") as top:
            yield bug, [finding for finding in check(top)["findings"] if _catches(finding, bug)]


def planted_mistakes(folder: Path, mistakes: Sequence[Row]) -> Iterator[tuple[Row, list[Result]]]:
    def key(finding: Result) -> tuple[object, ...]:
        return finding["path"], finding["line"], finding["code"]

    for (name, commit, arguments), rows in groupby(mistakes, lambda row: (_name(row), row["commit"], row["arguments"])):
        with tree_at(folder / name, commit) as top:
            before = set(map(key, check(top, arguments)["findings"]))
            for row in rows:
                file, at = top / row["path"], int(row["line"]) - 1
                original = file.read_bytes()
                lines = original.decode().split("\n")
                lines[at] = lines[at][: int(row["start"])] + row["text"] + lines[at][int(row["end"]) :]
                file.write_bytes("\n".join(lines).encode())
                yield row, [finding for finding in check(top, arguments)["findings"] if key(finding) not in before]
                file.write_bytes(original)


def _name(row: Row) -> str:
    return row["repo"].partition("/")[2]


def _score(outcomes: Iterator[tuple[Row, list[Result]]]) -> None:
    counts: Counter[str] = Counter()
    for row, findings in outcomes:
        was_caught = row["at_f26ee16"] == "caught"
        verdict = ("kept" if was_caught else "gained") if findings else ("LOST" if was_caught else "missed")
        counts[verdict] += 1
        about = _line(findings[0]) if findings else row.get("problem", "")
        print(f"{verdict:6} {_name(row)} {row.get('fix', '')[:8]} {row['path']}:{row['line']} ({row['kind']}) {about}")
        sys.stdout.flush()
    print(f"Caught {counts['kept'] + counts['gained']} of {counts.total()}. Against f26ee16: {dict(counts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("findings", "fixed", "planted"))
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the two tables")
    parser.add_argument("--caught", action="store_true", help="only the rows that release f26ee16 caught")
    options = parser.parse_args()
    clones = [clone for clone in sorted(options.clones.iterdir()) if (clone / ".git").exists()]
    clones = [clone for clone in clones if any(name.lower() in clone.name.lower() for name in options.names or [""])]
    if not clones:
        parser.error(f"no clone in {options.clones} has such a name")
    if options.what == "findings":
        return list_findings(clones)
    table = "fixed_bugs.tsv" if options.what == "fixed" else "planted_in_projects.tsv"
    with (options.data / table).open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if options.clones / _name(row) in clones]
    rows = [row for row in rows if row["at_f26ee16"] == "caught" or not options.caught]
    _score((fixed_bugs if options.what == "fixed" else planted_mistakes)(options.clones, rows))


if __name__ == "__main__":
    main()
