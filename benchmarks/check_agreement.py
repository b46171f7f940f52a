"""Whether `typednn check` says what running says: `python -m benchmarks.check_agreement`.

The programs are generated scripts, and the example models in plain torch with one mistake planted. Each runs on Sim.
"""

import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from benchmarks.generated_programs import program
from benchmarks.harness import Bench, Row, row
from benchmarks.mutants import MODELS
from benchmarks.mutations import mutate
from benchmarks.stock_programs import failure_of, findings_in
from benchmarks.twins import example_source, plain_source


class Verdicts(NamedTuple):
    """Each entry names a program. `false_alarms` are among the programs that run, as are the `clean`."""

    caught: list[str]
    missed: list[str]
    false_alarms: list[str]
    clean: list[str]


def generated(count: int) -> dict[str, str]:
    return {f"seed {seed}": program(seed) for seed in range(count)}


def stock_examples(sample: int | None = None) -> dict[str, str]:
    """The example models, and all of their mutants or a random `sample`."""
    originals = {model: example_source(model) for model in MODELS}
    mutants = [mutant for model, source in originals.items() for mutant in mutate(model, source)]
    chosen = random.Random(0).sample(mutants, sample) if sample else mutants
    sources = originals | {f"{mutant.model}.py:{mutant.line}: {mutant.change}": mutant.source for mutant in chosen}
    on_gpu = {name: source.replace("choose_device()", "GPU") for name, source in sources.items()}
    return {name: f'GPU = "cuda"\n{plain_source(source)}' for name, source in on_gpu.items()}


def compare(programs: Mapping[str, str]) -> Verdicts:
    verdicts = Verdicts([], [], [], [])
    for name, source in programs.items():
        failure, findings = failure_of(source), findings_in(source)
        if failure:
            (verdicts.caught if findings else verdicts.missed).append(f"{name}: line {failure[0]}: {failure[1]}")
        elif findings:
            verdicts.false_alarms.append(f"{name}: line {findings[0].span.line}: {findings[0].message}")
        else:
            verdicts.clean.append(name)
    return verdicts


def _groups(quick: bool) -> Iterator[tuple[str, Verdicts]]:
    yield "generated programs", compare(generated(20 if quick else 1000))
    yield "example models in plain torch", compare(stock_examples(5 if quick else None))


def agreement(bench: Bench) -> Iterator[Row]:
    for group, (caught, missed, alarms, clean) in _groups(bench.quick):
        yield row(f"check: found in {group}", "those that fail when run", "", [(len(caught), len(caught + missed))])
        yield row(f"check: false alarms in {group}", "those that run", "", [(len(alarms), len(alarms + clean))])


if __name__ == "__main__":
    for group, (caught, missed, alarms, clean) in _groups(quick=False):
        print(*(f"missed: {line}" for line in missed), *(f"false alarm: {line}" for line in alarms), sep="\n")
        print(f"{group}: found {len(caught)} of {len(caught + missed)} that fail", end="; ")
        print(f"{len(alarms)} false alarms in {len(alarms + clean)} that run")
