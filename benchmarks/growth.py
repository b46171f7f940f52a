"""Whether ten times the size costs ten times as much. A ratio of 1 is linear growth, and 10 is quadratic."""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Final

import torch

import typednn as tn
from benchmarks.checking import python_seconds
from benchmarks.harness import Bench, Row, Work, row
from benchmarks.programs import ROOT, write_uncached
from benchmarks.twins import example_source

# The cache that `make types` fills, so that torch is not read again.
WARM_CACHE: Final = ROOT / ".mypy_cache"

_HEADER: Final = """\
from typing import TypeVar

import torch
from typednn import *

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")
V = TypeVar("V")
"""


def _row(name: str, unit: str, rounds: list[tuple[float, float]]) -> Row:
    return row(name, "ten of a tenth the size", unit, rounds, 1.5)


def _model_file(lines: int) -> str:
    """The classes of the GPT-2 example, again and again under new names."""
    head, start, rest = example_source("gpt2").partition("class Attention")
    classes = start + rest.partition("def main")[0]
    source = head
    for index in range(-(-lines // classes.count("\n"))):
        copy = classes
        for name in ("Attention", "Mlp", "Block", "GPT2"):
            copy = copy.replace(name, f"{name}_{index}")
        source += copy
    return source


def _using(model: str) -> str:
    return f'{_HEADER}model = {model}\ny = model.to_device("cuda")(torch.zeros(3, 8).cuda())\n'


def _sequential(layers: int) -> str:
    return _using("Sequential(\n" + "    Linear(8, 9), ReLU(), Linear(9, 8), ReLU(),\n" * (layers // 4) + ")")


def _nested(depth: int) -> str:
    model = "Linear(8, 8)"
    for level in range(depth):
        model = f"Residual({model})" if level % 2 else f"Sequential({model}, ReLU())"
    return _using(model)


_SIMPLE: Final = ("({} + w) * 2", "{} // 2 + v", "{} - w + 1")
_TANGLED: Final = ("{} * v + 1", "({} + w) // 2", "{} // v - w")


def _arithmetic(formulas: tuple[str, ...], name: str, steps: int) -> str:
    """Each step is assigned to `name`, in which `{}` stands for its number."""
    names = ["w", *map(name.format, range(steps))]
    body = "".join(f"    {names[i + 1]} = {formulas[i % len(formulas)].format(names[i])}\n" for i in range(steps))
    return f"{_HEADER}def make(w: Dim[W], v: Dim[V]) -> None:\n{body}    torch.zeros({names[-1]})\n"


def _forward(steps: int) -> str:
    lines = ("x = layer(x).relu()", "x = x.transpose(0, 1) * 2", "x = torch.transpose(x, 0, 1) + 1")
    body = "".join(f"    {line}\n" for line in lines) * (steps // 3)
    return f"{_HEADER}def run(x: Float[D, B, W], layer: Linear[D, W, W]) -> Float[D, B, W]:\n{body}    return x\n"


_PROGRAMS: Final[dict[str, tuple[Callable[[int], str], int]]] = {
    "a {:,}-line model file": (_model_file, 5000),
    "a {:,}-layer Sequential": (_sequential, 1000),
    "combinators {} deep": (_nested, 50),
    "{} steps of size arithmetic": (partial(_arithmetic, _SIMPLE, "size{}"), 300),
    "{} steps that never simplify": (partial(_arithmetic, _TANGLED, "size{}"), 300),
    "{} different sizes in one variable": (partial(_arithmetic, _SIMPLE, "size"), 100),
    "a {}-line function": (_forward, 600),
}


def _checking_seconds(programs: list[str]) -> list[float]:
    """What mypy spends on each program by its own account, which leaves out starting and loading torch."""
    with tempfile.TemporaryDirectory() as folder:
        for index, source in enumerate(programs):
            write_uncached(Path(folder, f"program{index}.py"), source)
        timings = Path(folder, "timings.txt")
        python_seconds("-m", "mypy", f"--cache-dir={WARM_CACHE}", f"--timing-stats={timings}", folder, folder=ROOT)
        microseconds = dict(line.split() for line in timings.read_text().splitlines())
    return [int(microseconds[f"program{index}"]) / 1e6 for index in range(len(programs))]


def checking(bench: Bench) -> Iterator[Row]:
    cases = [(name, write, bench.pick(size, size // 5)) for name, (write, size) in _PROGRAMS.items()]
    rounds = range(bench.pick(3, 1))
    seconds = iter(
        _checking_seconds([write(n) for _, write, size in cases for _ in rounds for n in (size, size // 10)])
    )
    for name, _, size in cases:
        yield _row(f"Checking {name.format(size)}", "s", [(next(seconds), 10 * next(seconds)) for _ in rounds])


def _long_model(layers: int) -> Any:
    return tn.Sequential(*(tn.ReLU() if index % 2 else tn.Linear(8, 8) for index in range(layers)))


def _deep_model(depth: int) -> Any:
    model: Any = tn.ReLU()
    for _ in range(depth):
        model = tn.Residual(tn.Sequential(tn.Linear(8, 8), model))
    return model


def _peak_bytes(bench: Bench, work: Work) -> int:
    """Python's objects as well as tensors, since in a model of tiny layers they are most of it."""
    tracemalloc.start()
    try:
        work()
        objects = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return objects + bench.peak_bytes(work)


def _call_each(models: list[Any], x: torch.Tensor) -> list[torch.Tensor]:
    with torch.no_grad():
        return [model(x) for model in models]


def _copy_each(models: list[Any], device: torch.device) -> list[Any]:
    return [model.to_device(device) for model in models]


def running(bench: Bench) -> Iterator[Row]:
    x = torch.randn(1, 8).to(bench.device)
    for name, make, size in (("a 1,000-layer Sequential", _long_model, 1000), ("combinators 50 deep", _deep_model, 50)):
        # Ten separate models, so that both sides ask the same of the processor's caches.
        large, small = [make(size).to(bench.device)], [make(size // 10).to(bench.device) for _ in range(10)]
        calls = bench.time_in_turn(partial(_call_each, large, x), partial(_call_each, small, x), 0.5)
        yield _row(f"Calling {name}", "s", calls)
        copy_large, copy_small = partial(_copy_each, large, bench.device), partial(_copy_each, small, bench.device)
        yield _row(f"Copying {name}", "s", bench.time_in_turn(copy_large, copy_small, 1))
        peaks = _peak_bytes(bench, copy_large), _peak_bytes(bench, copy_small)
        yield _row(f"Copying {name}: peak memory", "B", [peaks])
