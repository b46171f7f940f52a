"""Assignments that declare a type, which mypy must still recognise."""

import enum
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, NamedTuple, NewType, ParamSpec, TypeVar, reveal_type

from typednn import Cpu, Float

if sys.version_info >= (3, 99):
    T = TypeVar("T", bound=str)
    Rows = list[str]
else:
    T = TypeVar("T")
    Rows = list[int]

if not TYPE_CHECKING:  # noqa: SIM108
    Step = int
else:
    Step = NewType("Step", int)

P = ParamSpec("P")
Colour = enum.Enum("Colour", "red green")
Loss = Float[Cpu]
Count = Annotated[int, range(3)]
Either = int | str


def use(value: T, rows: Rows, step: Step, colour: Colour, count: Count, either: Either, call: Callable[P, Loss]) -> T:
    Point = NamedTuple("Point", [("x", int)])  # noqa: UP014
    point: Point = Point(1)
    reveal_type((rows, step, colour))  # T: tuple[list[int], Step, Colour]
    reveal_type((count, either, point.x))  # T: tuple[int, int | str, int]
    return value
