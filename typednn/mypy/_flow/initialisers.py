"""Helpers such as `layer_init(layer)`, which fill a layer's weights and hand it back."""

from __future__ import annotations

from typing import Final

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, MemberExpr, NameExpr, SymbolNode
from mypy.server.subexpr import get_subexpressions

from typednn.mypy._flow.source import Source, bound_by, called_name, statement_lists, unprobed

_WEIGHTS: Final = ("weight", "bias", "parameters", "named_parameters")


def is_initialiser(node: SymbolNode | None) -> bool:
    """Whether the function always returns its first argument, and touches nothing of it but its weights' values."""
    if not isinstance(node, FuncDef) or node.info or node.is_generator or node.is_coroutine or not node.arg_names:
        return False
    if not node.body.body or not isinstance(node.body.body[-1], nodes.ReturnStmt) or node.arg_kinds[0].is_star():
        return False
    statements = [statement for body, _ in statement_lists(node.body.body, node) for statement in body]
    returned = [s.expr and unprobed(s.expr) for s in statements if isinstance(s, nodes.ReturnStmt)]
    parts = get_subexpressions(node.body)
    uses = {part for part in parts if isinstance(part, NameExpr) and part.name == node.arg_names[0]}
    harmless: set[Expression | None] = {p.expr for p in parts if isinstance(p, MemberExpr) and p.name in _WEIGHTS}
    tests = (part for part in parts if isinstance(part, CallExpr) and called_name(part) in ("isinstance", "hasattr"))
    harmless.update(argument for test in tests for argument in test.args)
    replaces = any(isinstance(target, MemberExpr) for statement in statements for target in bound_by(statement))
    return not replaces and uses.issuperset(returned) and uses <= harmless.union(returned)


def initialised(source: Source) -> dict[CallExpr, Expression]:
    """Each call of one of the file's own initialisers, with the layer. mypy's cache keeps no other file's bodies."""
    helpers = {statement for statement in source.body if isinstance(statement, FuncDef) and is_initialiser(statement)}
    return {
        call: call.args[0]
        for call in (source.calls if helpers else ())
        if isinstance(call.callee, NameExpr) and call.callee.node in helpers and call.arg_kinds[:1] == [nodes.ARG_POS]
    }
