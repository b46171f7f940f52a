"""Decides what to annotate. Each *unit* of the plan has a *level*, which is lowered where mypy does not confirm it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Final, Literal, NamedTuple, TypeAlias

from typednn._annotate import hints
from typednn._annotate.environments import giving_arrays
from typednn._annotate.equations import Origin, Role, lasting
from typednn._annotate.hints import Definition, Hint, IntHint, RecordHint, TensorHint
from typednn._annotate.observing import Observed
from typednn._annotate.obstacles import obstacles_in
from typednn._annotate.outline import Outline, fields_of, parameters_of, returns_a_value
from typednn._annotate.signatures import Signature, joined_all, signature_of
from typednn._annotate.variables import Variables
from typednn._check.project.sources import Source
from typednn._check.report.findings import Notice
from typednn._rules.sizes import ANY_SIZE

_LOADERS: Final = ("torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader")


class Level(IntEnum):
    NOTHING = 0
    DEVICES = 1
    DTYPES = 2
    RANKS = 3
    SIZES = 4


# "numbers" are a function's `float` parameters, and "data" is a variable that holds a loader or an environment.
# Any other "variable" is a unit only once it is lowered, and declared `Any`.
Part: TypeAlias = Literal["parameters", "numbers", "result", "class", "data", "variable"]


class Unit(NamedTuple):
    of: Definition
    part: Part


@dataclass
class ModuleClass:
    # The class of the project's that it derives from, if not directly from torch's.
    parent: Definition | None
    stays_stock: bool
    # The `int` parameters of its constructor that are sizes, and those that are configs with sizes.
    sizes: list[str] = field(default_factory=list)
    configs: dict[str, Definition] = field(default_factory=dict)


@dataclass
class RecordClass:
    name: str
    sizes: list[str] = field(default_factory=list)
    tensors: dict[str, Hint] = field(default_factory=dict)


class Plan:
    def __init__(
        self,
        outlines: Mapping[Path, Outline],
        project: Sequence[Source],
        observed: Observed,
        highest: Level,
        scripted: Collection[Path],
    ) -> None:
        self.outlines, self._project, self._observed = outlines, project, observed
        self.scripted = scripted
        self.functions: dict[Definition, Signature] = {}
        self.classes: dict[Definition, ModuleClass] = {}
        self.records: dict[Definition, RecordClass] = {}
        self.variables = {path: Variables(outline) for path, outline in outlines.items()}
        # The item of the data set, for each assignment of a `DataLoader`.
        self.loaders: dict[Definition, Hint] = {}
        self.environments = {x for path, each in outlines.items() for x in giving_arrays(each, self.variables[path])}
        self.left_out: list[Notice] = []
        self._add_classes()
        for outline in outlines.values():
            for function in outline.functions:
                self._add_function(outline, function)
        self._add_records()
        self._add_constructors()
        self._add_callers()
        self._add_loaders()
        units = [Unit(function, part) for function in self.functions for part in ("parameters", "numbers", "result")]
        units += [Unit(source, "data") for source in (*self.loaders, *sorted(self.environments))]
        self.levels = dict.fromkeys([*units, *(Unit(cls, "class") for cls in (*self.classes, *self.records))], highest)

    def is_converted(self, cls: Definition | None) -> bool:
        if cls not in self.classes or self.classes[cls].stays_stock or not self.levels[Unit(cls, "class")]:
            return False
        return (parent := self.classes[cls].parent) is None or self.is_converted(parent)

    def floats(self, function: Definition) -> set[str]:
        """The parameters that were given a float. With no annotation, they would make a tensor's result unknown."""
        given = self._observed.given.get(function, {})
        return {name for name, kinds in given.items() if "float" in kinds and kinds <= {"float", "int", "unknown"}}

    def never_known(self, function: Definition) -> set[str]:
        given, hinted = self._observed.given.get(function, {}), self.functions[function].parameters
        return {name for name, kinds in given.items() if kinds == {"unknown"} and hinted.get(name) is None}

    def _note(self, place: Definition, message: str) -> None:
        self.left_out.append(Notice(*place, message))

    def _add_classes(self) -> None:
        obstacles = dict(obstacles_in(self._project, self._observed))
        nodes = {cls: node for outline in self.outlines.values() for cls, node in outline.classes.items()}
        for cls in sorted(nodes, key=lambda cls: len(self._observed.ancestors.get(cls, ()))):
            outline, node = self.outlines[cls.path], nodes[cls]
            parent = next(iter(self._observed.ancestors.get(cls, ())), None)
            is_direct = any(map(outline.is_stock_base, node.bases))
            is_derived = parent in self.classes and len(node.bases) == 1 and not isinstance(node.bases[0], ast.Call)
            if not is_direct and not is_derived and not (parent and cls in obstacles):
                continue
            is_generic = any(isinstance(x, ast.Subscript) for x in node.bases) or getattr(node, "type_params", None)
            if cls in obstacles:
                self._note(cls, f"{node.name} stays a stock module, as {obstacles[cls]}")
            elif is_generic and is_direct:
                self._note(cls, f"{node.name} stays a stock module, as it has type parameters of its own")
            if not is_generic and (is_direct or is_derived):
                self.classes[cls] = ModuleClass(None if is_direct else parent, stays_stock=cls in obstacles)

    def _add_function(self, outline: Outline, function: Definition) -> None:
        node, sketches = outline.functions[function], self._observed.sketches.get(function)
        if function in outline.typed or node.name == "__init__":
            return
        signature = signature_of(sketches) if sketches else Signature({}, None)
        if not any(map(hints.tensors_in, (*signature.parameters.values(), signature.result))):
            if node.name == "forward" and len(parameters_of(node)) > 1:
                self._note(function, "nothing is known of what forward takes; name a script that calls it")
        elif reason := outline.why_unfit(node):
            self._note(function, f"{node.name} is left as it is, since {reason}")
        else:
            is_varied = function in self._observed.too_varied
            self.functions[function] = signature.with_sizes_dropped() if is_varied else signature

    def _add_records(self) -> None:
        """Those that carry tensors."""
        seen: defaultdict[Definition, list[Hint]] = defaultdict(list)
        for signature in self.functions.values():
            for hint in (*signature.parameters.values(), signature.result):
                for part in hints.parts(hint):
                    if isinstance(part, RecordHint):
                        seen[part.of].append(part)
        for cls, found in seen.items():
            whole = joined_all(found)
            fields = whole.fields if isinstance(whole, RecordHint) else ()
            tensors = {name: hint for name, hint in fields if isinstance(hints.without_none(hint), TensorHint)}
            if tensors and cls.path not in self.scripted and (record := self._record(cls)):
                record.tensors = tensors

    def _record(self, cls: Definition) -> RecordClass | None:
        outline = self.outlines.get(cls.path)
        if cls in self.records or outline is None or cls not in outline.classes:
            return self.records.get(cls)
        node = outline.classes[cls]
        kinds = [*map(outline.meaning, node.bases), *map(outline.meaning, node.decorator_list)]
        if kinds not in (["dataclasses.dataclass"], ["typing.NamedTuple"]) or getattr(node, "type_params", None):
            return None
        if any(_is_handed_on(node.name, source) for source in self._project):
            self._note(cls, f"{node.name} is left as it is, since what it is handed to may read its annotations")
            return None
        return self.records.setdefault(cls, RecordClass(node.name))

    def _add_constructors(self) -> None:
        """mypy knows the members of a class only if its constructor has some annotation."""
        for outline in self.outlines.values():
            typed = {outline.owners.get(function) for function in self.functions} | self.classes.keys()
            for cls in outline.classes:
                constructor = outline.method(cls, "__init__") if cls in typed else None
                if constructor is None or outline.why_unfit(node := outline.functions[constructor]):
                    continue
                if not outline.is_typed(node.args):
                    self.functions[constructor] = Signature(self._sizes_taken(outline, cls, node), hints.NoneHint())

    def _sizes_taken(self, outline: Outline, cls: Definition, constructor: ast.FunctionDef) -> dict[str, Hint]:
        methods = [method for method, owner in outline.owners.items() if owner == cls]
        sketches = [sketch for method in methods for sketch in self._observed.sketches.get(method, ())]
        sizes = {origin for sketch in sketches for origin in sketch.sizes}
        taken: dict[str, Hint] = {}
        for name, (parameter, default) in parameters_of(constructor).items() if cls in self.classes else ():
            hint = joined_all(sketch.constructor[name] for sketch in sketches if sketch.constructor.get(name))
            if isinstance(default, ast.Constant) and default.value is None:
                continue
            declared = outline.meaning(parameter.annotation) if parameter.annotation else None
            if isinstance(hint, IntHint) and Origin(Role.CONSTRUCTOR, name) in sizes and declared in (None, "int"):
                self.classes[cls].sizes.append(name)
                taken[name] = hint
            elif isinstance(hint, RecordHint) and hint.of not in self.classes[cls].configs.values():
                if self._add_config(hint.of, {origin.name for origin in sizes if origin.record == hint.of}):
                    self.classes[cls].configs[name] = hint.of
                    fields = [(field, IntHint(lasting(Origin(Role.FIELD, field, hint.of)))) for field, _ in hint.fields]
                    taken[name] = RecordHint(hint.of, tuple(fields))
        return taken

    def _add_config(self, cls: Definition, sizes: set[str]) -> bool:
        if (not sizes and cls not in self.records) or not (record := self._record(cls)):
            return False
        outline = self.outlines[cls.path]
        fields = fields_of(outline.classes[cls])
        sizes = sizes.union(record.sizes)
        record.sizes = [name for name in fields if name in sizes and outline.meaning(fields[name].annotation) == "int"]
        return True

    def _add_callers(self) -> None:
        """mypy passes over a `main` that has no annotation at all."""
        typed = set(self.functions)
        for place, callees in self._observed.callees.items():
            outline = self.outlines.get(place.path)
            caller = outline.function_around(place.line) if outline else None
            if outline and caller and caller not in self.functions and not typed.isdisjoint(callees):
                node = outline.functions[caller]
                if not node.returns and not returns_a_value(node) and not outline.why_unfit(node):
                    self.functions[caller] = Signature({}, hints.NoneHint())

    def _add_loaders(self) -> None:
        for place, items in self._observed.items.items():
            variable = self.variables[place.path].assigned_at(place.line) if place.path in self.outlines else None
            item = hints.with_shapes(joined_all(items), lambda shape: (ANY_SIZE,) * len(shape))
            if variable and len(variable.values) == 1 and any(x.device == "cpu" for x in hints.tensors_in(item)):
                if self.outlines[place.path].meaning(variable.values[0]) in _LOADERS:
                    self.loaders[place] = item


def _is_handed_on(name: str, source: Source) -> bool:
    """Whether the class itself is an argument, as of a command line's parser, or is a base of another."""
    for node in ast.walk(source.tree) if name in source.text else ():
        given: list[ast.expr] = [*node.bases] if isinstance(node, ast.ClassDef) else []
        if isinstance(node, ast.Call) and ast.unparse(node.func) != "isinstance":
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
        given += [item for value in given if isinstance(value, ast.Tuple | ast.List) for item in value.elts]
        if any(name in (getattr(value, "id", None), getattr(value, "attr", None)) for value in given):
            return True
    return False
