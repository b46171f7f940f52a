"""Lowers the level of the unit that is likeliest to have caused each new error of mypy's."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Final

from typednn._annotate.editing import Changes
from typednn._annotate.hints import Definition
from typednn._annotate.outline import own_nodes
from typednn._annotate.planning import Level, Part, Plan, Unit
from typednn._annotate.verifying import Error

# The highest level at which an error of each code cannot come from the unit. Any other code takes a step at a time.
_SAFE_LEVELS: Final = {"dtype-mismatch": Level.DEVICES, "device-mismatch": Level.NOTHING}
_ABOUT_TENSORS: Final = ("shape-mismatch", "dtype-mismatch", "device-mismatch", "return-value")


class Weakener:
    def __init__(self, plan: Plan, callees: Mapping[Definition, set[Definition]]) -> None:
        self._plan, self._callees = plan, callees
        # For each unit that was lowered, the first error that it was blamed for.
        self.reasons: dict[Unit, Error] = {}
        self._first_levels = dict(plan.levels)
        # For each error, what was lowered just before it went.
        self._cures: dict[object, list[Unit]] = {}

    def without_needless_steps(self) -> dict[Unit, Level]:
        """The levels as they would be had each error been blamed on the right unit at once."""
        needed = {unit for units in self._cures.values() for unit in units}
        return {
            unit: level if unit in needed else self._first_levels[unit] for unit, level in self._plan.levels.items()
        }

    def weaken(self, errors: Iterable[Error], changes: Mapping[Path, Changes], *, drastically: bool) -> bool:
        """Whether there was anything left to lower."""
        levels = self._plan.levels
        lowered: dict[Unit, Level] = {}
        for error in sorted(errors):
            blamed = (
                (unit, level)
                for unit, level in self._suspects(error)
                if levels.get(unit, Level.NOTHING) > level and is_written(unit, changes)
            )
            cure = self._cures[error.key] = []
            for unit, level in blamed:
                cure.append(unit)
                lowered[unit] = min(Level.NOTHING if drastically else level, lowered.get(unit, level))
                self.reasons.setdefault(unit, error)
                if not drastically or unit.of.path != error.path:
                    break
        levels |= lowered
        return bool(lowered)

    def _suspects(self, error: Error) -> Iterator[tuple[Unit, Level]]:
        """Each with the level to try next. The likeliest come first."""
        plan, outline = self._plan, self._plan.outlines.get(error.path)
        function = outline.function_around(error.line) if outline else None
        cls = outline.class_around(error.line) if outline else None
        callees = sorted(self._callees.get(Definition(error.path, error.line), ()))
        words = set(re.findall(r"\w+", error.message))
        named = [callee for callee in callees if self._names_of(callee) & words]
        classes = [each for each in (*plan.records, *plan.classes) if self._names_of(each) & words]
        is_return = bool(outline and function and _returns_at(outline.functions[function], error.line))

        groups = [self._of([function], "result") if is_return or error.code == "return" else []]
        groups += [self._of(named, "parameters"), self._of([function], "parameters"), self._of(callees, "parameters")]
        if error.code not in _ABOUT_TENSORS:
            # An ordinary error shows once a function has any annotation, or a class has lost torch's `__getattr__`.
            groups[:1] = [self._of(classes, "class") if error.code == "attr-defined" else [], groups[0]]
            groups.insert(4, self._of([function], "result"))
        start = function.line if function else 0
        earlier = [self._callees.get(Definition(error.path, line), ()) for line in range(error.line, start, -1)]
        sources = [callee for callees in earlier for callee in sorted(callees)]
        constructors = [outline.method(cls, "__init__")] if outline and cls else []
        groups += [self._of(sources, "result"), self._of(constructors, "parameters"), self._of([cls], "class")]
        groups += [self._of(classes, "class"), self._of(sources, "parameters"), self._of(constructors, "result")]
        for group in groups:
            for unit in group:
                yield unit, self._next_level(unit, error)
        for unit in sorted(plan.levels, key=lambda unit: (unit.of.path != error.path, abs(unit.of.line - error.line))):
            yield unit, Level.NOTHING

    def _next_level(self, unit: Unit, error: Error) -> Level:
        level = self._plan.levels.get(unit, Level.NOTHING)
        if unit.part == "class" and (unit.of in self._plan.classes or level < Level.SIZES):
            return Level.NOTHING
        if error.code == "shape-mismatch":
            return Level(max(level - 1, Level.DTYPES))
        if error.code == "return-value" and unit.part == "result":
            return Level(max(level - 1, Level.NOTHING))
        if error.code in _SAFE_LEVELS:
            return _SAFE_LEVELS[error.code]
        return Level.DEVICES if level > Level.DEVICES and unit.part != "result" else Level.NOTHING

    def _of(self, definitions: Iterable[Definition | None], part: Part) -> list[Unit]:
        return [unit for of in definitions if of and (unit := Unit(of, part)) in self._plan.levels]

    def _names_of(self, definition: Definition) -> set[str]:
        if (outline := self._plan.outlines.get(definition.path)) is None:
            return set()
        nodes = [outline.functions.get(definition), outline.classes.get(outline.owners.get(definition, definition))]
        return {node.name for node in nodes if node}


def is_written(unit: Unit, changes: Mapping[Path, Changes]) -> bool:
    made, line = changes[unit.of.path], unit.of.line
    if unit.part == "result":
        return line in made.results
    if unit.part == "parameters":
        return any(key[0] == line for key in made.parameters)
    return line in made.further_bases or any(key[0] == line for key in made.bases) or bool(made.fields)


def _returns_at(function: ast.FunctionDef, line: int) -> bool:
    returns = (node for node in own_nodes(function) if isinstance(node, ast.Return))
    return any(node.lineno <= line <= (node.end_lineno or 0) for node in returns)
