"""The waits of a working day: mypy on the example models, and importing the package."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.commands import LESS_OF_TORCH, seconds
from benchmarks.harness import Bench, Row, row, take_turns
from benchmarks.mutants import MODELS
from benchmarks.twins import example_source, plain_source

# In plain torch a layer call gives Any and `backward` is untyped, which strict mode would refuse.
_SETTINGS = "[mypy]\nstrict = True\nallow_redefinition = True\ndisable_error_code = no-any-return, no-untyped-call\n"
# A quick run reads little of torch, and starts the daemons from the cache to spare them a second reading.
_QUICK_SETTINGS = f"""cache_fine_grained = True
follow_imports = skip
[mypy-numpy.*,torch.*,typednn.*]
follow_imports = normal
{LESS_OF_TORCH}"""

_TIMED_IMPORTS = """
from time import perf_counter as now
start = now()
import torch
alone = now() - start
import typednn
print(now() - start, alone)
"""


def python_seconds(*arguments: str, folder: Path | None = None) -> float:
    """The time that a Python command takes, which must succeed."""
    return seconds([sys.executable, *arguments], folder, may_report=False)


class _Project:
    """The example models in a folder of their own, as a user would have them."""

    def __init__(self, folder: Path, rewrite: Callable[[str], str], settings: str) -> None:
        self.folder = folder
        self.files = [f"{model}.py" for model in MODELS]
        self._serial = itertools.count()
        self._cache = ""
        for model in MODELS:
            (folder / f"{model}.py").write_text(rewrite(example_source(model)))
        (folder / "mypy.ini").write_text(settings)

    def cold(self) -> float:
        self._cache = f"--cache-dir=cache{next(self._serial)}"
        return self._mypy()

    def after_edit(self) -> float:
        self._edit()
        return self._mypy()

    def daemon_after_edit(self) -> float:
        self._edit()
        return self._dmypy("check", *self.files)

    @contextmanager
    def daemon(self, from_cache: bool) -> Iterator[None]:
        self._dmypy("start", "--timeout=600", "--", *([self._cache, "--use-fine-grained-cache"] if from_cache else []))
        try:
            self._dmypy("check", *self.files)
            yield
        finally:
            self._dmypy("kill")

    def _edit(self) -> None:
        with (self.folder / "gpt2.py").open("a") as file:
            file.write(f"EDIT_{next(self._serial)} = 0\n")

    def _mypy(self) -> float:
        return python_seconds("-m", "mypy", self._cache, *self.files, folder=self.folder)

    def _dmypy(self, *arguments: str) -> float:
        return python_seconds("-m", "mypy.dmypy", *arguments, folder=self.folder)


def mypy(bench: Bench) -> Iterator[Row]:
    more = bench.pick("", _QUICK_SETTINGS)
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        ours = _Project(folders[0], str, f"{_SETTINGS}plugins = typednn.mypy\n{more}")
        plain = _Project(folders[1], plain_source, _SETTINGS + more)

        def compare(name: str, action: Callable[[_Project], float], rounds: int, target: float = 1.15) -> Row:
            samples = take_turns(partial(action, ours), partial(action, plain), bench.pick(rounds, 1))
            return row(name, "plain torch, no plugin", "s", samples, target)

        yield compare("mypy, cold", _Project.cold, 4)
        yield compare("mypy, after an edit", _Project.after_edit, 20)
        for project in (ours, plain):
            stack.enter_context(project.daemon(from_cache=bench.quick))
            project.daemon_after_edit()
        yield compare("dmypy, after an edit", _Project.daemon_after_edit, 20, 1.3)


def importing(bench: Bench) -> Iterator[Row]:
    """Both imports are timed in one process: between two, noise is larger than the difference."""
    command = [sys.executable, "-c", _TIMED_IMPORTS]
    outputs = (subprocess.check_output(command, text=True).split() for _ in range(bench.pick(6, 1)))
    yield row("import typednn", "import torch", "s", [(float(both), float(alone)) for both, alone in outputs], 1.05)
