"""Tests that only choose between the CPU and a GPU, such as `if self.use_gpu: x = x.cuda()`."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from copy import deepcopy

from typednn._check.machine import Machine


def only_places(m: Machine, test: ast.AST) -> bool:
    """Whether the two arms of this test are the same but for naming a GPU."""
    line = getattr(test, "lineno", 0)
    for function in m.reached:
        if getattr(function, "lineno", 0) <= line <= getattr(function, "end_lineno", 0):
            for node in ast.walk(function):
                if isinstance(node, ast.If | ast.IfExp) and any(part is test for part in ast.walk(node.test)):
                    return _on_cpu(node.body) == _on_cpu(node.orelse)
    return False


def _on_cpu(arm: ast.expr | Sequence[ast.stmt]) -> list[str]:
    parts = [_WithoutGpu().visit(deepcopy(part)) for part in ([arm] if isinstance(arm, ast.expr) else arm)]
    return [ast.unparse(part) for part in parts if not _does_nothing(part)]


def _does_nothing(node: ast.AST) -> bool:
    match node:
        case ast.Assign([target], value):
            return ast.unparse(target).strip("()") == ast.unparse(value).strip("()")
        case ast.Expr(ast.Name() | ast.Attribute()) | ast.Pass():
            return True
        case ast.If(_, body, others):
            return all(map(_does_nothing, body + others))
    return False


class _WithoutGpu(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_move = type(node.func) is ast.Attribute and node.func.attr == "cuda"
        self.generic_visit(node)
        if is_move:
            return node.func
        match node:
            case ast.Call(ast.Attribute(owner, "to"), [ast.Constant("cpu")]) | ast.Call(ast.Attribute(owner, "cpu")):
                return owner
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return node.value if node.attr == "cuda" else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("cpu") if type(node.value) is str and node.value.startswith("cuda") else node
