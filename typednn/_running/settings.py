"""The options of `typednn run`. They travel in the environment, so that every process of a job has them."""

import json
import os
from typing import NamedTuple

VARIABLE = "TYPEDNN_RUN"
DEFAULT_STEPS = 10


class Settings(NamedTuple):
    gpu_memory: int | None = None
    is_dry: bool = False
    steps: int = DEFAULT_STEPS
    # The run's scratch folder. Each process leaves its part of the report there, if there is one.
    folder: str | None = None

    def as_variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self._asdict())}


def inherited() -> Settings:
    return Settings(**json.loads(os.environ.get(VARIABLE, "{}")))
