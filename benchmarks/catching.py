"""How many bugs mypy catches with the plugin."""

from collections.abc import Iterator

from benchmarks import bug_programs, mutants
from benchmarks.growth import WARM_CACHE
from benchmarks.harness import Bench, Row, row


def bugs(bench: Bench) -> Iterator[Row]:
    programs = bug_programs.measure(WARM_CACHE)
    yield row("Kinds of bug caught", "kinds tried", "", [(len(programs.caught), len(bug_programs.BUGS))])
    yield row("False alarms in their fixed twins", "twins", "", [(len(programs.false_alarms), len(bug_programs.TWINS))])
    planted = mutants.measure(bench.pick(None, 1), cache=WARM_CACHE)
    for title, models in (("six models", mutants.MODELS), ("three as written", mutants.AS_WRITTEN)):
        yield row(f"Planted mistakes caught, {title}", "those that fail when run", "", [planted.count(models=models)])
    yield row("Planted device mistakes caught", "those that fail when run", "", [planted.count(mutants.DEVICE_KINDS)])
