"""What `load` and `apply_weights` return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WeightsReport:
    """The model's names that were `applied` and those left `missing`, and the `unexpected` given names."""

    applied: list[str]
    missing: list[str]
    unexpected: list[str]
