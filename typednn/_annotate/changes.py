"""The changes to one file that a plan asks for at its present levels."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Final

from typednn._annotate import hints
from typednn._annotate.editing import Changes
from typednn._annotate.equations import Origin, Role, origin_of
from typednn._annotate.hints import Definition, Hint, IntHint, RecordHint
from typednn._annotate.names import Names
from typednn._annotate.outline import Outline, fields_of, is_bare, own_nodes, parameters_of, returns_a_value
from typednn._annotate.planning import Level, Plan, Unit
from typednn._annotate.signatures import Signature, origins_in, with_axes_for
from typednn._annotate.spelling import Speller, at_level, is_spelt_whole
from typednn._rules.sizes import lone_symbol
from typednn._rules.values import Run

_USUAL_LETTERS: Final = {1: "B", 2: "BN", 3: "BTC", 4: "BCHW", 5: "BCTHW"}


def changes_to(outline: Outline, plan: Plan, sharing: Sequence[Outline]) -> Changes:
    writer = _Writer(outline, plan, Names(outline, sharing))
    for cls in outline.classes:
        if cls in plan.classes:
            writer.convert(cls)
        elif cls in plan.records:
            writer.type_record(cls)
    for function in outline.functions:
        if function in plan.functions:
            writer.annotate(function)
    for unit, level in plan.levels.items():
        if unit.part in ("variable", "data") and unit.of.path == outline.source.path:
            if is_passed_over(outline, unit.of.line, writer.changes):
                continue
            if unit.part == "variable":
                writer.loosen(unit.of)
            elif level:
                writer.type_data(unit.of, level)
    writer.changes.imports, writer.changes.variables = writer.names.imports_and_variables()
    return writer.changes


def is_passed_over(outline: Outline, line: int, changes: Changes) -> bool:
    """Whether the line is in a function with no annotation, where mypy would only remark on a variable's."""
    function = outline.function_around(line)
    return bool(function and not changes.annotates(function.line) and is_bare(outline.functions[function]))


class _Writer:
    def __init__(self, outline: Outline, plan: Plan, names: Names) -> None:
        self.outline, self.plan, self.names = outline, plan, names
        self.changes = Changes()
        self._class_variables: dict[Definition, dict[Origin, str]] = {}

    def _device(self) -> str:
        return self.names.of("typednn.dims", "D")

    def _name_all(self, cls: Definition, origins: list[Origin]) -> list[str]:
        variables = self._class_variables[cls] = {}
        for origin in origins:
            variables[origin] = self.names.variable(origin.name, variables.values())
        return list(variables.values())

    def _generic(self, parameters: list[str]) -> str:
        return f"{self.names.of('typing', 'Generic')}[{', '.join(parameters)}]"

    def _record_sizes(self, cls: Definition) -> list[Origin]:
        is_sized = self.plan.levels[Unit(cls, "class")] is Level.SIZES
        return [Origin(Role.FIELD, name, cls) for name in self.plan.records[cls].sizes if is_sized]

    def _record_has_device(self, cls: Definition) -> bool:
        tensors = [tensor for hint in self.plan.records[cls].tensors.values() for tensor in hints.tensors_in(hint)]
        return bool(self.plan.levels[Unit(cls, "class")]) and any(tensor.device == "own" for tensor in tensors)

    def _is_nameable(self, record: Definition, outline: Outline) -> bool:
        name = self.plan.records[record].name
        return record in outline.classes or outline.imported.get(name, "").endswith(f".{name}")

    def _class_sizes(self, cls: Definition) -> list[Origin]:
        outline, module = self.plan.outlines[cls.path], self.plan.classes[cls]
        constructor = outline.method(cls, "__init__")
        if constructor is None or self.plan.levels.get(Unit(constructor, "parameters")) is not Level.SIZES:
            return []
        configs = [config for config in module.configs.values() if self._is_nameable(config, outline)]
        own = [Origin(Role.CONSTRUCTOR, name) for name in module.sizes]
        return [*own, *(origin for config in configs for origin in self._record_sizes(config))]

    def convert(self, cls: Definition) -> None:
        bases, parent = self.outline.classes[cls].bases, self.plan.classes[cls].parent
        sizes = self._name_all(cls, self._class_sizes(cls))
        device = [self._device()] if self.plan.is_converted(cls) else []
        if parent is None and device:
            at = next(at for at, base in enumerate(bases) if self.outline.is_stock_base(base))
            self.changes.bases[cls.line, at] = f"{self.names.of('typednn', 'Module')}[{device[0]}]"
        elif parent is not None and (device or self._class_sizes(parent)):
            unknowns = len(self._class_sizes(parent)) + self.plan.is_converted(parent) - len(device)
            arguments = [*device, *(self.names.of("typing", "Any") for _ in range(unknowns))]
            self.changes.bases[cls.line, 0] = f"{ast.unparse(bases[0])}[{', '.join(arguments)}]"
        if sizes:
            self.changes.further_bases[cls.line] = self._generic([*device, *sizes])

    def type_data(self, place: Definition, level: Level) -> None:
        variable = self.plan.variables[place.path].assigned_at(place.line)
        call = variable and variable.values[0]
        assert variable is not None and isinstance(call, ast.Call)
        speller = Speller(self.outline, self.names, {}, None, lambda *_: None)
        if place in self.plan.environments:
            # In quotes, since older releases of gymnasium take no arguments here when the program runs.
            text = f'"{ast.unparse(call.func)}[{self.names.of("numpy", "ndarray")}, {speller.any()}]"'
        else:
            text = f"{ast.unparse(call.func)}[{speller.item(self.plan.loaders[place], level) or speller.any()}]"
        self.changes.assignments[place.line, variable.name] = text

    def loosen(self, place: Definition) -> None:
        """mypy would hold a variable to its first value, and stock code often goes on to give it another kind."""
        if variable := self.plan.variables[place.path].assigned_at(place.line):
            text = self.names.of("typing", "Any")
            if all(isinstance(value, ast.List | ast.ListComp) for value in variable.values):
                text = f"list[{text}]"
            self.changes.assignments[place.line, variable.name] = text

    def type_record(self, cls: Definition) -> None:
        level, fields = self.plan.levels[Unit(cls, "class")], fields_of(self.outline.classes[cls])
        origins = self._record_sizes(cls)
        parameters = [*([self._device()] if self._record_has_device(cls) else []), *self._name_all(cls, origins)]
        if parameters:
            self.changes.further_bases[cls.line] = self._generic(parameters)
        for origin, variable in self._class_variables[cls].items():
            self.changes.fields[fields[origin.name].lineno, origin.name] = (
                f"{self.names.of('typednn', 'Dim')}[{variable}]"
            )
        speller = Speller(self.outline, self.names, {}, self._device, lambda *_: None)
        for name, hint in self.plan.records[cls].tensors.items():
            hint = at_level(hint, min(level, Level.RANKS))
            if name in fields and (text := speller.annotation(hint, fields[name].annotation)):
                self.changes.fields[fields[name].lineno, name] = text

    def _spell_record(self, line: int, hint: RecordHint, speller: Speller) -> str | None:
        if hint.of not in self.plan.records or not self._is_nameable(hint.of, self.outline):
            return None
        arguments = []
        if self._record_has_device(hint.of):
            is_own = all(tensor.device == "own" for tensor in hints.tensors_in(hint))
            arguments.append(speller.device() if is_own and speller.device else speller.any())
        for origin in self._record_sizes(hint.of):
            size = dict(hint.fields).get(origin.name)
            arguments.append(speller.size(size.size) if isinstance(size, IntHint) else speller.any())
        if not arguments:
            return None
        text = f"{self.plan.records[hint.of].name}[{', '.join(arguments)}]"
        node = self.outline.classes.get(hint.of)
        return f'"{text}"' if node and (node.end_lineno or 0) >= line else text

    def annotate(self, function: Definition) -> None:
        node, owner = self.outline.functions[function], self.outline.owners.get(function)
        is_method = not any(self.outline.meaning(x) in ("staticmethod", "classmethod") for x in node.decorator_list)
        of_class = self._class_variables.get(owner, {}) if owner and is_method else {}
        signature = self._signature(function, set(of_class))
        variables = {origin: partial(str, name) for origin, name in of_class.items()}
        speller = Speller(self.outline, self.names, {**variables}, None, partial(self._spell_record, function.line))
        speller.device = self._device_in(owner if is_method else None, signature)
        self._add_own_variables(speller, node, signature, list(of_class.values()))

        for name, (parameter, default) in parameters_of(node).items():
            hint = signature.parameters.get(name)
            if isinstance(default, ast.Constant) and default.value is None:
                hint = hints.joined(hint, hints.NoneHint())
            elif default is not None and hints.tensors_in(hint):
                continue
            if self._can_be_compiled(hint) and (text := speller.annotation(hint, parameter.annotation)):
                self.changes.parameters[function.line, name] = text
        if self.plan.levels[Unit(function, "numbers")] >= Level.DTYPES:
            floats = self.plan.floats(function)
            for name, (parameter, default) in parameters_of(node).items():
                is_number = default is None or (isinstance(default, ast.Constant) and default.value is not None)
                if name in floats and is_number and not parameter.annotation:
                    self.changes.parameters[function.line, name] = "float"
        if returns_a_value(node):
            result = signature.result if node.returns else _without_optionals(signature.result, _returned(node))
            if self._can_be_compiled(result) and (text := speller.annotation(result, node.returns)):
                self.changes.results[function.line] = text
        elif signature.result is not None and node.returns is None:
            self.changes.results[function.line] = "None"

    def _can_be_compiled(self, hint: Hint) -> bool:
        """To TorchScript the `Any` in `tuple[Float[D], Any]` would be no tensor."""
        return self.outline.source.path not in self.plan.scripted or is_spelt_whole(hint)

    def _signature(self, function: Definition, of_class: set[Origin]) -> Signature:
        whole = self.plan.functions[function]
        origins = origins_in(*whole.parameters.values(), whole.result)
        nameless = {origin for origin in origins - of_class if origin.role not in (Role.AXIS, Role.PARAMETER)}
        whole = with_axes_for(whole, nameless)
        level = self.plan.levels[Unit(function, "parameters")]
        parameters = {name: at_level(hint, level) for name, hint in whole.parameters.items()}
        return Signature(parameters, at_level(whole.result, self.plan.levels[Unit(function, "result")]))

    def _device_in(self, cls: Definition | None, signature: Signature) -> Callable[[], str] | None:
        """A result can be on `D` only if the class or a parameter says what that is."""
        for base in self.outline.classes[cls].bases if cls else ():
            if isinstance(base, ast.Subscript) and self.outline.meaning(base) == "typednn.Module":
                return partial(ast.unparse, base.slice)
        given = [part for hint in signature.parameters.values() for part in self._spelt_tensors(hint)]
        if self.plan.is_converted(cls) or any(tensor.device == "own" for tensor in given):
            return self._device
        return None

    def _spelt_tensors(self, hint: Hint) -> list[hints.TensorHint]:
        hint = hints.without_none(hint)
        if isinstance(hint, RecordHint) and not (hint.of in self.plan.records and self._record_has_device(hint.of)):
            return []
        return hints.tensors_in(hint)

    def _add_own_variables(
        self, speller: Speller, node: ast.FunctionDef, signature: Signature, used: list[str]
    ) -> None:
        """For the axes and `int`s that its parameters bind. Each is named only if it comes to be written."""

        def name(origin: Origin) -> str:
            if origin.role is Role.AXIS:
                used.append(self.names.letter(_letter_for(origin, node), used))
            else:
                used.append(self.names.variable(origin.name, used))
            return used[-1]

        in_shapes = origins_in(*signature.parameters.values(), signature.result)
        for parameter_name, (parameter, default) in parameters_of(node).items():
            hint = signature.parameters.get(parameter_name)
            has_default = default is not None and not (isinstance(default, ast.Constant) and default.value is None)
            if isinstance(hints.without_none(hint), RecordHint) or (has_default and hints.tensors_in(hint)):
                continue
            if not _would_be_refined(self.outline, hint, parameter.annotation):
                continue
            speller.has_batch |= any(Run in map(type, tensor.shape or ()) for tensor in hints.tensors_in(hint))
            for item in filter(None, map(lone_symbol, hints.lone_sizes(hint))):
                origin = origin_of(item)
                if origin.role in (Role.AXIS, Role.PARAMETER) and origin in in_shapes:
                    speller.variables.setdefault(origin, cache(partial(name, origin)))


def _returned(function: ast.FunctionDef) -> list[ast.expr]:
    return [node.value or ast.Constant(None) for node in own_nodes(function) if isinstance(node, ast.Return)]


def _without_optionals(result: Hint, written: Sequence[ast.expr]) -> Hint:
    """A caller knows from its own arguments whether a part is None, and mypy would make it test that.

    `written` are the expressions that give the result, some of which no path may have reached.
    """
    if len({len(x.elts) if isinstance(x, ast.Tuple) else None for x in written}) > 1:
        return None
    if isinstance(result, hints.TupleHint):
        rows = [x.elts for x in written if isinstance(x, ast.Tuple) and len(x.elts) == len(result.items)]
        items = (_without_optionals(item, [row[at] for row in rows]) for at, item in enumerate(result.items))
        result = hints.TupleHint(tuple(items))
    are_none = [isinstance(node, ast.Constant) and node.value is None for node in written]
    if isinstance(result, hints.NoneHint):
        return result if all(are_none) else None
    return None if isinstance(result, hints.OptionalHint) or any(are_none) else result


def _would_be_refined(outline: Outline, hint: Hint, annotation: ast.expr | None) -> bool:
    if annotation is None:
        return True
    trial = Speller(outline, Names(outline), {}, None, lambda *_: None)
    if isinstance(hints.without_none(hint), IntHint):
        return outline.meaning(annotation) == "int"
    return trial.annotation(hint, annotation) is not None


def _letter_for(origin: Origin, function: ast.FunctionDef) -> str:
    """The initial of what the function itself calls the axis, as in `batch, time = x.shape`."""
    at, rank = origin.axis
    for node in own_nodes(function):
        match node:
            case ast.Assign([ast.Tuple(names)], value) if len(names) == rank:
                if ast.unparse(value) in (f"{origin.name}.shape", f"{origin.name}.size()"):
                    if (initial := ast.unparse(names[at])[0].upper()).isascii() and initial.isalpha():
                        return initial
    return _USUAL_LETTERS[rank][at] if rank in _USUAL_LETTERS else "N"
