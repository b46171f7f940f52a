"""Keeps answers about types. Each use of a variable asks again, and mostly about the very same object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final, TypeVar

A = TypeVar("A")
R = TypeVar("R")

_MOST_ANSWERS: Final = 20_000
# Each answer is kept with its question, so that no other object gets the same id.
_answers: dict[tuple[object, int], tuple[Any, object]] = {}


def remembered(ask: Callable[[A], R]) -> Callable[[A], R]:
    """Goes by identity: equal types may have different names, and comparing them costs as much as asking."""

    def answer(question: A) -> R:
        if (known := _answers.get(key := (ask, id(question)))) is None:
            if len(_answers) > _MOST_ANSWERS:
                _answers.clear()
            known = _answers[key] = ask(question), question
        result: R = known[0]
        return result

    return answer


def forget() -> None:
    """For whenever mypy analyses definitions, which changes types and classes in place."""
    _answers.clear()


@contextmanager
def set_aside() -> Iterator[None]:
    """For a time in which the same questions have other answers."""
    global _answers
    before, _answers = _answers, {}
    try:
        yield
    finally:
        _answers = before
