"""The figures of `split_step` as rows. Linux only, and always on the CPU."""

import sys
from collections.abc import Iterator

from benchmarks import split_step
from benchmarks.harness import Bench, Row, row


def step(bench: Bench) -> Iterator[Row]:
    if sys.platform != "linux":
        print("the split step is measured only on Linux", file=sys.stderr)
        return
    rounds, further = bench.pick((80, 10_000), (3, 50))
    figures = split_step.measure(rounds, further)
    low, middle, high = figures.ratios
    times = figures.split_ms / 1e3, figures.by_hand_ms / 1e3
    yield Row("Split training step", "hand-written gloo loop", "s", *times, middle, (low, high), rounds, 1.5)
    for name, (before, after) in (("trainer", figures.trainer_mib), ("owner", figures.owner_mib)):
        yield row(
            f"Split {name}'s memory after {further:,} more steps", "before them", "B", [(after * 2**20, before * 2**20)]
        )
