"""Keeps answers about types. Each use of a variable asks again, and mostly about the very same object."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, TypeVar

from typednn.mypy._state import build

A = TypeVar("A")
R = TypeVar("R")

_MOST_ANSWERS: Final = 20_000


def remembered(ask: Callable[[A], R]) -> Callable[[A], R]:
    """Goes by identity: equal types may have different names, and comparing them costs as much as asking."""

    def answer(question: A) -> R:
        answers = build().answers
        if (known := answers.get(key := (ask, id(question)))) is None:
            if len(answers) > _MOST_ANSWERS:
                answers.clear()
            known = answers[key] = ask(question), question
        result: R = known[0]
        return result

    return answer
