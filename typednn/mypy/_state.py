"""All that the plugin keeps between two hooks. Each build has its own."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from mypy.nodes import Expression, MypyFile
    from mypy.types import Type

    from typednn._rules.values import Mismatch
    from typednn.mypy._flow.index import Index
    from typednn.mypy._types.read import Guarded


@dataclass
class Build:
    modules: dict[str, MypyFile]
    index: Index | None = None
    # Each answer is kept with its question, so that no other object gets the same id.
    answers: dict[tuple[object, int], tuple[Any, object]] = field(default_factory=dict)
    # The full names of the type variables that were made covariant in some class.
    covariant: set[str] = field(default_factory=set)
    # What is read as unknown while a mismatch is tried again.
    guarded: Guarded | None = None
    # The expression that is being tried with one of its alternatives, the type of that, and what has gone wrong.
    assumed: dict[Expression, Type] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)


# A type leads back to neither its checker nor the plugin, so the build that is running is found here.
RUNNING: Final[ContextVar[Build]] = ContextVar("typednn_build")
build: Final = RUNNING.get
