"""The variables and members of a file that can be given an annotation where they are first assigned."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from typednn._annotate.hints import Definition
from typednn._annotate.outline import Outline, own_nodes


class Variable(NamedTuple):
    """`name` is as in the code, such as `layers` or `self.head`. `values` has None where it is not simply assigned."""

    name: str
    first: Definition
    values: tuple[ast.expr | None, ...]


class Variables:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._scopes: dict[Definition | None, dict[str, Variable | None]] = {}

    def named(self, name: str, line: int) -> Variable | None:
        """What the name means on that line."""
        function = self._outline.function_around(line)
        if "." in name:
            owner = self._outline.owners.get(function) if function else None
            return self._scope(owner).get(name) if owner else None
        if function and name in self._scope(function):
            return self._scope(function)[name]
        return self._scope(None).get(name)

    def assigned_at(self, line: int) -> Variable | None:
        for node in ast.walk(self._outline.source.tree):
            if isinstance(node, ast.Assign) and node.lineno == line:
                variable = self.named(ast.unparse(node.targets[0]), line)
                return variable if variable and variable.first.line == line else None
        return None

    def _scope(self, of: Definition | None) -> dict[str, Variable | None]:
        if of not in self._scopes:
            outline = self._outline
            if of is not None and of in outline.classes:
                methods = [outline.functions[method] for method, owner in outline.owners.items() if owner == of]
                self._scopes[of] = self._bound([node for method in methods for node in own_nodes(method)])
                # A member that the class declares has its annotation there.
                declared = (node.id for node in own_nodes(outline.classes[of]) if isinstance(node, ast.Name))
                self._scopes[of] |= {f"self.{name}": None for name in declared}
            else:
                self._scopes[of] = self._bound(list(own_nodes(outline.functions[of] if of else outline.source.tree)))
        return self._scopes[of]

    def _bound(self, nodes: list[ast.AST]) -> dict[str, Variable | None]:
        simple = {node.targets[0]: node for node in nodes if isinstance(node, ast.Assign) and len(node.targets) == 1}
        changed: set[ast.AST] = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
        # The variables of a comprehension are its own.
        changed |= {x for node in nodes if isinstance(node, ast.comprehension) for x in ast.walk(node.target)}
        bindings = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store) and node not in changed:
                bindings[ast.unparse(node)].append(simple.get(node))
        found: dict[str, Variable | None] = {}
        for name, each in bindings.items():
            found[name] = None
            if each[0]:
                values = tuple(node.value if node else None for node in each)
                found[name] = Variable(name, Definition(self._outline.source.path, each[0].lineno), values)
        return found | dict.fromkeys(_declared(nodes))


def _declared(nodes: list[ast.AST]) -> Iterator[str]:
    """The names that have an annotation already, or could not take one."""
    for node in nodes:
        match node:
            case ast.arg(name) | ast.alias(name, None) | ast.alias(_, str(name)):
                yield name
            case ast.AnnAssign(target):
                yield ast.unparse(target)
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
