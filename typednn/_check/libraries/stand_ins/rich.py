"""Rich's progress bar."""

from typing import Any

MODULES = ("rich.progress",)


def track(sequence: Any, *about: object, **settings: object) -> Any:
    return iter(sequence)
