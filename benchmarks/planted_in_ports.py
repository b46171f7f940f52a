"""How much of a file a port changes, and the share of the mistakes planted in it that mypy catches.

    python -m benchmarks.planted_in_ports ORIGINAL PORT SCRIPT [ARGUMENT ...]

SCRIPT is the port itself, or a script in its folder that uses it. The folder is copied. A mutant counts only if
SCRIPT then fails under `typednn run`. It is caught if mypy, given that file alone, reports a line that it accepts in
the port.
"""

import argparse
import difflib
import shutil
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Final

from benchmarks.mutants import DEVICE_KINDS
from benchmarks.mutations import Mutant, mutate
from benchmarks.programs import check
from benchmarks.script_runs import fails, kept_runs

# A port annotates only some functions, and its other imports may have no types.
_NOT_STRICT: Final = (
    "--allow-untyped-defs",
    "--allow-incomplete-defs",
    "--allow-untyped-calls",
    "--allow-any-generics",
    "--no-warn-return-any",
    "--no-warn-unused-ignores",
    "--ignore-missing-imports",
)


def lines_changed(original: str, port: str) -> int:
    """Counts each line that is added, removed or rewritten."""
    edits = difflib.SequenceMatcher(None, original.splitlines(), port.splitlines(), autojunk=False).get_opcodes()
    return sum(max(end - start, new_end - new_start) for tag, start, end, new_start, new_end in edits if tag != "equal")


def _failing(port: Path, script: str, arguments: Sequence[str], runs: dict[str, bool]) -> list[Mutant]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(port.parent, folder, dirs_exist_ok=True)
        start, file, source = Path(folder, script), Path(folder, port.name), port.read_text()
        if fails(start, arguments, file, source, runs):
            raise RuntimeError(f"{script} fails with no mistake planted")
        return [mutant for mutant in mutate(port.name, source) if fails(start, arguments, file, mutant.source, runs)]


def _lines(errors: list[str]) -> set[str]:
    return {error.partition(":")[0] for error in errors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=Path, default=Path("build/planted_runs.json"), help="keeps the runs' results")
    parser.add_argument("--preload", action="append", default=[], help="a slow import, to be done once for all runs")
    for name in ("original", "port", "script"):
        parser.add_argument(name, type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    original, port = options.original.read_text(), options.port.read_text()
    for name in options.preload:
        import_module(name)
    with kept_runs(options.runs) as runs:
        mutants = _failing(options.port, options.script.name, options.arguments, runs)
    named = {f"mutant{number}": mutant for number, mutant in enumerate(mutants)}
    errors = check({"port": port} | {name: mutant.source for name, mutant in named.items()}, flags=_NOT_STRICT)
    for error in errors["port"]:
        print(f"with no mistake planted: {error}")
    missed = [mutant for name, mutant in named.items() if _lines(errors[name]) <= _lines(errors["port"])]
    for mutant in missed:
        print(f"missed, {mutant.kind}: {mutant.line}: {mutant.change}")
    changed, length = lines_changed(original, port), len(original.splitlines())
    print(f"The port changes {changed} of {length} lines ({changed / length:.1%}).")
    print(f"Found {len(mutants) - len(missed)} of the {len(mutants)} that fail when run.")
    planted, lost = (sum(mutant.kind in DEVICE_KINDS for mutant in group) for group in (mutants, missed))
    print(f"Found {planted - lost} of the {planted} that are about devices.")


if __name__ == "__main__":
    main()
