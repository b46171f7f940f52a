"""Lowers the level of the units that are likeliest to have caused each new error of mypy's."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Final, TypeAlias

from typednn._annotate.changes import is_passed_over
from typednn._annotate.editing import Changes
from typednn._annotate.hints import Definition
from typednn._annotate.outline import Outline, own_nodes
from typednn._annotate.planning import Level, Part, Plan, Unit
from typednn._annotate.verifying import Error

# The highest level at which an error of each code cannot come from the unit. Any other code takes a step at a time.
_SAFE_LEVELS: Final = {"dtype-mismatch": Level.DEVICES, "device-mismatch": Level.NOTHING}
MISMATCHES: Final = ("shape-mismatch", "dtype-mismatch", "device-mismatch")
_ABOUT_TENSORS: Final = (*MISMATCHES, "return-value")
_NOT_ABOUT_VALUES: Final = ("call-arg", "name-defined", "no-redef", "override", "return", "return-value")
_NAME: Final = re.compile(r"(?<![\w.])(?:self\.)?\w+(?!\w|\s*=[^=])")

# Units that are lowered together, each with its new level.
_Step: TypeAlias = dict[Unit, Level]


class Weakener:
    """`latent` are the keys of the errors that the code had before, in functions that mypy did not look into."""

    def __init__(self, plan: Plan, callees: Mapping[Definition, set[Definition]], latent: Collection[object]) -> None:
        self._plan, self._callees, self._latent = plan, callees, latent
        # For each unit that was lowered, the first error that it was blamed for.
        self.reasons: dict[Unit, Error] = {}
        self._first_levels = dict(plan.levels)
        # For each error, the steps that were taken for it. It went with the last.
        self._steps: defaultdict[object, list[_Step]] = defaultdict(list)

    def without_needless_steps(self, but_for: Iterable[Error] = ()) -> dict[Unit, Level]:
        """The levels as they would be had each error, other than these, been blamed on the right unit at once."""
        needed = [steps[-1] for steps in self._steps.values() if steps]
        needed += [step for error in but_for for step in self._steps[error.key]]
        levels = dict(self._first_levels)
        for step in needed:
            levels |= {unit: min(level, levels.get(unit, level)) for unit, level in step.items()}
        return levels

    def weaken(self, errors: Iterable[Error], changes: Mapping[Path, Changes], *, drastically: bool) -> bool:
        """Whether there was anything left to lower."""
        levels = self._plan.levels

        def would_change(unit: Unit, level: Level) -> bool:
            if unit.part == "variable":
                return unit not in levels and not drastically and self._can_be_declared(unit.of, changes)
            return levels.get(unit, Level.NOTHING) > level and is_written(unit, changes)

        steps: dict[object, _Step] = {}
        for error in sorted(errors):
            for suspects in self._suspects(error):
                if step := {unit: level for unit, level in suspects.items() if would_change(unit, level)}:
                    steps.setdefault(error.key, {}).update(dict.fromkeys(step, Level.NOTHING) if drastically else step)
                    self.reasons = dict.fromkeys(step, error) | self.reasons
                    if not drastically or any(unit.of.path != error.path for unit in step):
                        break
        for key, step in steps.items():
            self._steps[key].append(step)
            levels |= {unit: min(level, levels.get(unit, level)) for unit, level in step.items()}
        return bool(steps)

    def _can_be_declared(self, variable: Definition, changes: Mapping[Path, Changes]) -> bool:
        outline = self._plan.outlines[variable.path]
        function = outline.function_around(variable.line)
        if function and variable.path in self._plan.scripted and outline.functions[function].name != "__init__":
            return False
        return not is_passed_over(outline, variable.line, changes[variable.path])

    def _suspects(self, error: Error) -> Iterator[_Step]:
        """The likeliest come first."""
        plan, outline = self._plan, self._plan.outlines.get(error.path)
        function = outline.function_around(error.line) if outline else None
        cls = outline.class_around(error.line) if outline else None
        callees = sorted(self._callees.get(Definition(error.path, error.line), ()))
        words = set(re.findall(r"\w+", error.message))
        named = [callee for callee in callees if self._names_of(callee) & words]
        classes = [each for each in (*plan.records, *plan.classes) if self._names_of(each) & words]
        classes.sort(key=lambda each: each.path != error.path)
        constructors = [outline.method(cls, "__init__")] if outline and cls else []
        is_ordinary = error.code not in _ABOUT_TENSORS

        def each(definitions: Iterable[Definition | None], part: Part) -> Iterator[_Step]:
            units = [unit for of in definitions if of and (unit := Unit(of, part)) in plan.levels]
            return ({unit: self._next_level(unit, error)} for unit in units)

        variables = dict.fromkeys(self._variables(outline, error) if outline and is_ordinary else (), Level.NOTHING)
        if error.key in self._latent and function:
            # No annotation has caused it, and it shows as long as the function has any.
            yield variables
            yield {Unit(function, part): Level.NOTHING for part in ("parameters", "result", "numbers")}
        if is_ordinary and "float" in words:
            yield from each([*named, function, *constructors], "numbers")
        if error.code == "attr-defined":
            # The class has lost torch's `__getattr__`.
            yield from each(classes, "class")
        if error.code == "return" or (outline and function and _returns_at(outline.functions[function], error.line)):
            yield from each([function], "result")
        if "cpu" in words or error.code not in ("device-mismatch", "return-value"):
            data = [
                x.of for x in plan.levels if x.part == "data" and x.of.path == error.path and x.of.line <= error.line
            ]
            yield from each([x for x in data if outline and outline.function_around(x.line) == function], "data")
        yield from each(named, "parameters")
        if error.code in ("assignment", "var-annotated"):
            yield variables
        yield from each([function], "parameters")
        if is_ordinary:
            yield variables
            yield from each([function], "result")
        yield from each(callees, "parameters")
        start = function.line if function else 0
        earlier = [self._callees.get(Definition(error.path, line), ()) for line in range(error.line, start, -1)]
        sources = [callee for callees in earlier for callee in sorted(callees)]
        yield from each(sources, "result")
        yield from each(constructors, "parameters")
        yield from each([cls, *classes], "class")
        yield from each(sources, "parameters")
        yield from each(constructors, "result")
        near = [unit for unit in plan.levels if unit.of.path == error.path]
        members = [unit for unit in near if outline and cls and outline.class_around(unit.of.line) == cls]
        yield dict.fromkeys((unit for unit in members if unit.part == "result"), Level.NOTHING)
        yield dict.fromkeys(members, Level.NOTHING)
        yield dict.fromkeys(near, Level.NOTHING)
        # The plugin acts on a file once it imports something typed. All its errors should then blame the same units.
        used = sorted(
            {callee for place, found in self._callees.items() if place.path == error.path for callee in found}
        )
        owners = [plan.outlines[x.path].owners.get(x) for x in used if x.path in plan.outlines]
        yield from each(owners, "class")
        for unit in sorted(plan.levels, key=lambda unit: unit.of not in used):
            yield {unit: Level.NOTHING}

    def _variables(self, outline: Outline, error: Error) -> Iterator[Unit]:
        """Those whose inferred type may be too narrow: what is filled, or what mypy points at, or any on the line."""
        if error.code in _NOT_ABOUT_VALUES or not 0 < error.line <= len(outline.source.lines):
            return
        culprits = []
        for node in ast.walk(outline.source.tree):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.Call):
                if node.lineno <= error.line <= (node.end_lineno or 0):
                    culprits += _filled(node, error)
        for text in (" ".join(map(ast.unparse, culprits)), error.text, outline.source.lines[error.line - 1]):
            found = [self._plan.variables[error.path].named(name, error.line) for name in _NAME.findall(text)]
            if any(found):
                yield from (Unit(variable.first, "variable") for variable in found if variable)
                return

    def _next_level(self, unit: Unit, error: Error) -> Level:
        level = self._plan.levels.get(unit, Level.NOTHING)
        if unit.part in ("numbers", "data"):
            return Level.NOTHING
        if unit.part == "class" and (unit.of in self._plan.classes or level < Level.SIZES):
            return Level.NOTHING
        if error.code == "shape-mismatch":
            return Level(max(level - 1, Level.DTYPES))
        if error.code == "return-value" and unit.part == "result":
            # The plugin says "wants shape", "is on" or "wants float32". mypy's own words are for another kind of value.
            if error.message.startswith("Incompatible") or " is on " in error.message:
                return Level.NOTHING
            return Level(max(level - 1, Level.NOTHING))
        if error.code in _SAFE_LEVELS:
            return _SAFE_LEVELS[error.code]
        return Level.DEVICES if level > Level.DEVICES and unit.part != "result" else Level.NOTHING

    def _names_of(self, definition: Definition) -> set[str]:
        if (outline := self._plan.outlines.get(definition.path)) is None:
            return set()
        nodes = [outline.functions.get(definition), outline.classes.get(outline.owners.get(definition, definition))]
        return {node.name for node in nodes if node}


def is_written(unit: Unit, changes: Mapping[Path, Changes]) -> bool:
    made, line = changes[unit.of.path], unit.of.line
    if unit.part == "result":
        return line in made.results
    if unit.part in ("parameters", "numbers"):
        is_number = unit.part == "numbers"
        return any(key[0] == line and (text == "float") == is_number for key, text in made.parameters.items())
    if unit.part in ("data", "variable"):
        return any(key[0] == line for key in made.assignments)
    return line in made.further_bases or any(key[0] == line for key in made.bases) or bool(made.fields)


def _filled(node: ast.Assign | ast.AugAssign | ast.Call, error: Error) -> list[ast.expr]:
    """What the node puts a value in, if the error is that the value does not fit there."""
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and f'to "{node.func.attr}" of "list"' in error.message:
            return [node.func.value]
        return []
    if error.code not in ("assignment", "list-item"):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [target.value if isinstance(target, ast.Subscript) else target for target in targets]


def _returns_at(function: ast.FunctionDef, line: int) -> bool:
    returns = (node for node in own_nodes(function) if isinstance(node, ast.Return))
    return any(node.lineno <= line <= (node.end_lineno or 0) for node in returns)
