"""The share of mistakes planted in the example models that mypy catches: `python -m benchmarks.mutants`.

A mutant counts only if it raises when run on Sim, and is caught if mypy reports an error in it.
"""

import random
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from benchmarks.mutations import RULES, Mutant, mutate
from benchmarks.programs import CACHE, ROOT, check, run

MODELS: Final = ("resnet", "gpt2", "vit", "unet", "tagger", "translator")
# These were written with no regard for what the plugin can follow.
AS_WRITTEN: Final = ("llama", "diffusion", "graph_net")
EXAMPLES: Final = MODELS + AS_WRITTEN
DEVICE_KINDS: Final = ("drop device=", "drop a move")


@dataclass(frozen=True)
class Figures:
    caught: list[Mutant]
    missed: list[Mutant]
    # These ran to the end, and are not counted.
    harmless: list[Mutant]

    def count(self, kinds: Iterable[str] = RULES, models: Iterable[str] = EXAMPLES) -> tuple[int, int]:
        """How many mutants of these kinds and models were caught, and how many fail when run."""
        wanted = {(kind, model) for model in models for kind in kinds}
        caught, missed = (sum((m.kind, m.model) in wanted for m in group) for group in (self.caught, self.missed))
        return caught, caught + missed


def measure(sample: int | None = None, seed: int = 0, cache: Path = CACHE) -> Figures:
    """Tries every mutant, or a random `sample` of each kind."""
    originals = {model: (ROOT / "examples" / f"{model}.py").read_text() for model in EXAMPLES}
    for model, source in originals.items():
        if error := run(source):
            raise RuntimeError(f"{model} fails with no mistake planted") from error
    mutants = [mutant for model, source in originals.items() for mutant in mutate(model, source)]
    if sample is not None:
        random.Random(seed).shuffle(mutants)
        mutants = [mutant for kind in RULES for mutant in [m for m in mutants if m.kind == kind][:sample]]

    failing: dict[str, Mutant] = {}
    harmless = []
    with warnings.catch_warnings(action="ignore"):
        for mutant in mutants:
            if run(mutant.source):
                failing[f"mutant{len(failing)}"] = mutant
            else:
                harmless.append(mutant)

    errors = check(originals | {name: mutant.source for name, mutant in failing.items()}, cache)
    if alarms := [f"{model}.py:{error}" for model in EXAMPLES for error in errors[model]]:
        raise RuntimeError("mypy rejects a model with no mistake planted:\n" + "\n".join(alarms))
    caught = [mutant for name, mutant in failing.items() if errors[name]]
    return Figures(caught, [mutant for name, mutant in failing.items() if not errors[name]], harmless)


def report(figures: Figures) -> str:
    columns = {**{model: (model,) for model in EXAMPLES}, "all": EXAMPLES}
    rows = [["mistake", *columns], ["---"] * (len(columns) + 1)]
    for title, kinds in {**{kind: (kind,) for kind in RULES}, "all": tuple(RULES)}.items():
        rows.append([title, *("{}/{}".format(*figures.count(kinds, models)) for models in columns.values())])
    caught, failing = figures.count()
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in rows),
            f"\nCaught {caught} of {failing} ({caught / failing:.1%}); {len(figures.harmless)} more run without error.",
            *(f"missed, {m.kind}: examples/{m.model}.py:{m.line}: {m.change}" for m in figures.missed),
        ]
    )


if __name__ == "__main__":
    print(report(measure()))
