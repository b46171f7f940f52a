"""All that the plugin keeps between two hooks. Each build has its own."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, Final, TypeVar

if TYPE_CHECKING:
    from mypy.nodes import Context, Expression, MypyFile
    from mypy.types import Type

    from typednn._rules.values import Mismatch
    from typednn.mypy._flow.index import Index
    from typednn.mypy._flow.inserted_hooks import Step
    from typednn.mypy._types.read import Guarded


A = TypeVar("A")
R = TypeVar("R")

_MOST_ANSWERS: Final = 4_000
# For each file, the step that each inserted call stands for.
Steps = dict[str, dict["Context", "Step"]]


class Build:
    def __init__(self, modules: dict[str, MypyFile], steps: Steps) -> None:
        self.modules, self.steps = modules, steps
        self.index: Index | None = None
        # That of the file which is being analysed, as it was written.
        self.analysed: Index | None = None
        # Each answer is kept with its question, so that no other object gets the same id.
        self.answers: defaultdict[object, dict[int, tuple[Any, object]]] = defaultdict(dict)
        # Calls a function of a full name, unless its answer is known.
        self.by_name = cache(operator.call)
        # The full names of the type variables that were made covariant in some class.
        self.covariant: set[str] = set()
        # What is read as unknown while a mismatch is tried again.
        self.guarded: Guarded | None = None
        # The expression that is being tried with one of its alternatives, the type of that, and what has gone wrong.
        self.assumed: dict[Expression, Type] = {}
        self.mismatches: list[Mismatch] = []


# A type leads back to neither its checker nor the plugin, so the build that is running is found here.
RUNNING: Final[ContextVar[Build]] = ContextVar("typednn_build")
build: Final = RUNNING.get


def remembered(ask: Callable[[A], R]) -> Callable[[A], R]:
    """Keeps answers about types, as each use of a variable asks again, and mostly about the very same object.

    Goes by identity: equal types may have different names, and comparing them costs as much as asking.
    """

    def answer(question: A) -> R:
        answers = build().answers[ask]
        if (known := answers.get(id(question))) is None:
            if len(answers) > _MOST_ANSWERS:
                answers.clear()
            known = answers[id(question)] = ask(question), question
        result: R = known[0]
        return result

    return answer
