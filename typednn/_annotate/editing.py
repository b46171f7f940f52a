"""Makes changes in a file with LibCST, which keeps its comments, layout, encoding and line ends."""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst
from libcst import matchers
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider


@dataclass
class Changes:
    """Each is found by the line of its `class`, `def`, field or assignment, and then by a position or a name."""

    bases: dict[tuple[int, int], str] = field(default_factory=dict)
    further_bases: dict[int, str] = field(default_factory=dict)
    fields: dict[tuple[int, str], str] = field(default_factory=dict)
    parameters: dict[tuple[int, str], str] = field(default_factory=dict)
    results: dict[int, str] = field(default_factory=dict)
    assignments: dict[tuple[int, str], str] = field(default_factory=dict)
    imports: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)

    def first_line(self) -> int | None:
        named = (*self.bases, *self.fields, *self.parameters, *self.assignments)
        return min([*self.further_bases, *self.results, *(key[0] for key in named)], default=None)

    def annotates(self, function_line: int) -> bool:
        return function_line in self.results or any(line == function_line for line, _ in self.parameters)


class Document:
    def __init__(self, content: bytes) -> None:
        """Raises `ValueError` for a file that would not come back byte for byte."""
        try:
            module = cst.parse_module(content)
        except cst.ParserSyntaxError as error:
            raise ValueError(error.message) from None
        if module.bytes != content:
            raise ValueError("its layout would not be kept")
        self.content = content
        self._latest = Changes(), content
        self._wrapper = MetadataWrapper(module, unsafe_skip_copy=True)

    def edited(self, changes: Changes) -> bytes:
        if (first_line := changes.first_line()) is None:
            return self.content
        if changes != self._latest[0]:
            self._latest = changes, self._wrapper.visit(_Editor(changes, first_line)).bytes
        return self._latest[1]


class _Editor(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, changes: Changes, first_line: int) -> None:
        super().__init__()
        self._changes, self._first_line = changes, first_line

    def _line(self, node: cst.CSTNode) -> int:
        return self.get_metadata(PositionProvider, node).start.line

    def leave_FunctionDef(self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef) -> cst.FunctionDef:
        line = self._line(original_node)

        def annotated(parameter: cst.Param) -> cst.Param:
            if (text := self._changes.parameters.get((line, parameter.name.value))) is None:
                return parameter
            equal = parameter.equal if parameter.annotation else cst.MaybeSentinel.DEFAULT
            if not parameter.annotation and parameter.default:
                equal = cst.AssignEqual()
            return parameter.with_changes(annotation=_annotation(parameter.annotation, text), equal=equal)

        groups = ("posonly_params", "params", "kwonly_params")
        changed = {group: list(map(annotated, getattr(updated_node.params, group))) for group in groups}
        updated_node = updated_node.with_changes(params=updated_node.params.with_changes(**changed))
        if result := self._changes.results.get(line):
            return updated_node.with_changes(returns=_annotation(updated_node.returns, result))
        return updated_node

    def leave_AnnAssign(self, original_node: cst.AnnAssign, updated_node: cst.AnnAssign) -> cst.AnnAssign:
        name = original_node.target.value if isinstance(original_node.target, cst.Name) else ""
        if text := self._changes.fields.get((self._line(original_node), name)):
            return updated_node.with_changes(annotation=_annotation(updated_node.annotation, text))
        return updated_node

    def leave_Assign(self, original_node: cst.Assign, updated_node: cst.Assign) -> cst.Assign | cst.AnnAssign:
        target, *others = updated_node.targets
        key = self._line(original_node), get_full_name_for_node(target.target) or ""
        if others or isinstance(target.target, cst.Subscript) or not (text := self._changes.assignments.get(key)):
            return updated_node
        equal = cst.AssignEqual(target.whitespace_before_equal, target.whitespace_after_equal)
        return cst.AnnAssign(target.target, _annotation(None, text), updated_node.value, equal, updated_node.semicolon)

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> cst.ClassDef:
        line, bases = self._line(original_node), list(updated_node.bases)
        for at, base in enumerate(bases):
            if text := self._changes.bases.get((line, at)):
                bases[at] = base.with_changes(value=cst.parse_expression(text))
        if text := self._changes.further_bases.get(line):
            if not bases:
                bases.append(cst.Arg(cst.parse_expression(text)))
            else:
                # What followed the last base, such as a comma and a comment, follows the new one.
                last = bases.pop()
                bases += [cst.Arg(last.value), last.with_changes(value=cst.parse_expression(text))]
        return updated_node.with_changes(bases=bases)

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        before = [
            node for node in original_node.body if self.get_metadata(PositionProvider, node).end.line < self._first_line
        ]
        imports = [at for at, node in enumerate(before) if _is_import(node)]
        at = imports[-1] + 1 if imports else int(bool(before) and original_node.get_docstring() is not None)
        config = original_node.config_for_parsing
        added = [cst.parse_statement(line, config) for line in (*self._changes.imports, *self._changes.variables)]
        if self._changes.variables:
            first = len(self._changes.imports)
            added[first] = added[first].with_changes(leading_lines=[cst.EmptyLine()])
        return updated_node.with_changes(body=[*updated_node.body[:at], *added, *updated_node.body[at:]])


def _annotation(old: cst.Annotation | None, text: str) -> cst.Annotation:
    expression = cst.parse_expression(text)
    return old.with_changes(annotation=expression) if old else cst.Annotation(expression)


def _is_import(statement: cst.CSTNode) -> bool:
    return matchers.matches(statement, matchers.SimpleStatementLine([matchers.Import() | matchers.ImportFrom()]))
