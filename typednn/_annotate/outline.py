"""What the text of one file says: its definitions, what its names mean, and which names are free to use."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator, Sequence
from typing import Final

from typednn._annotate.hints import Definition
from typednn._check.project.sources import Source
from typednn._check.search.trial_arguments import with_defaults

# These neither read a function's annotations nor change what it takes.
_PLAIN_DECORATORS: Final = frozenset(
    {"staticmethod", "classmethod", "torch.no_grad", "torch.inference_mode", "torch.enable_grad", "torch.autocast"}
)
_MODULE_BASES: Final = ("torch.nn.Module", "torch.nn.modules.Module", "torch.nn.modules.module.Module")


class Outline:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.classes: dict[Definition, ast.ClassDef] = {}
        self.functions: dict[Definition, ast.FunctionDef] = {}
        self.owners: dict[Definition, Definition] = {}
        # The dotted name of each imported name.
        self.imported: dict[str, str] = {}
        for node in _statements(source.tree.body):
            self._add(node)
        # The functions that are ported already.
        self.typed = {key for key, node in self.functions.items() if self.is_typed(node.args, node.returns)}
        try:
            self.taken = set(_global_names(symtable.symtable(source.text, "file", "exec")))
        except SyntaxError:  # A notebook's cells need not make one valid module.
            self.taken = set(re.findall(r"\w+", source.text))

    def _add(self, node: ast.stmt) -> None:
        here = Definition(self.source.path, node.lineno)
        match node:
            case ast.FunctionDef():
                self.functions[here] = node
            case ast.ClassDef():
                self.classes[here] = node
                for method in _statements(node.body):
                    if isinstance(method, ast.FunctionDef):
                        self.functions[here._replace(line=method.lineno)] = method
                        self.owners[here._replace(line=method.lineno)] = here
            case ast.Import(names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    self.imported[alias.asname or top] = alias.name if alias.asname else top
            case ast.ImportFrom(module, names, level):
                for alias in names:
                    self.imported[alias.asname or alias.name] = f"{'.' * level}{module or ''}.{alias.name}"

    def meaning(self, node: ast.expr | None) -> str:
        """The dotted name that an expression, or the head of a call or subscript, stands for."""
        match node:
            case ast.Name(name):
                return self.imported.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self.meaning(owner)}.{name}"
            case ast.Call(head) | ast.Subscript(head):
                return self.meaning(head)
        return ""

    def is_stock_base(self, base: ast.expr) -> bool:
        return self.meaning(base) in _MODULE_BASES

    def is_typed(self, *nodes: ast.AST | None) -> bool:
        """Whether typednn is named in them."""
        found = (part for node in nodes if node for part in ast.walk(node) if isinstance(part, ast.Name))
        return any(self.meaning(name).partition(".")[0] == "typednn" for name in found)

    def why_unfit(self, function: ast.FunctionDef) -> str | None:
        """None if annotations on it would be what its callers meet, and nothing acts on them."""
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function)):
            return "it is a generator"
        if "# type: (" in "".join(self.source.lines[function.lineno - 1 : function.body[0].lineno]):
            return "it has a type comment"
        unknown = [name for name in map(self.meaning, function.decorator_list) if name not in _PLAIN_DECORATORS]
        return f"@{unknown[0]} may read or change its signature" if unknown else None

    def method(self, cls: Definition, name: str) -> Definition | None:
        own = (method for method, owner in self.owners.items() if owner == cls)
        return next((method for method in own if self.functions[method].name == name), None)

    def function_around(self, line: int) -> Definition | None:
        return next((key for key, node in self.functions.items() if key.line <= line <= (node.end_lineno or 0)), None)

    def class_around(self, line: int) -> Definition | None:
        return next((key for key, node in self.classes.items() if key.line <= line <= (node.end_lineno or 0)), None)


def parameters_of(function: ast.FunctionDef) -> dict[str, tuple[ast.arg, ast.expr | None]]:
    """Each with its default."""
    return {parameter.arg: (parameter, default) for parameter, default in with_defaults(function)}


def fields_of(cls: ast.ClassDef) -> dict[str, ast.AnnAssign]:
    fields = (node for node in cls.body if isinstance(node, ast.AnnAssign))
    return {node.target.id: node for node in fields if isinstance(node.target, ast.Name)}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions and classes inside it."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            yield child
            yield from own_nodes(child)


def is_bare(function: ast.FunctionDef) -> bool:
    """Whether it has no annotation at all."""
    return not function.returns and not any(getattr(node, "annotation", None) for node in ast.walk(function.args))


def returns_a_value(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Return) and node.value is not None for node in own_nodes(function))


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield node
        if isinstance(node, ast.If | ast.Try):
            yield from _statements([*node.body, *node.orelse])


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    """All but the local names of functions, which no signature sees."""
    for found in table.get_symbols():
        if not isinstance(table, symtable.Function) or found.is_global():
            yield found.get_name()
    for child in table.get_children():
        yield from _global_names(child)
