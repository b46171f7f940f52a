"""Rewrites an example model in plain torch, so that a baseline cannot drift from what it is compared with."""

import ast
import re
import sys
from types import ModuleType
from typing import Any

import torch

import typednn
from benchmarks.programs import ROOT

_TENSORS = {"Float", "Long", "Bool", "Tensor"}
# Calls whose arguments differ from those of the twin.
_CALLS = {
    "choose_device": "torch.device('cpu')",
    "Repeated": "torch.nn.Sequential(*(({0})() for _ in range({1})))",
    "Transformer": "torch.nn.Transformer({0}, {1}, {3}, {3}, {2}, batch_first=True, device=device)",
}


def example_source(name: str) -> str:
    return (ROOT / "examples" / f"{name}.py").read_text()


def plain_source(source: str) -> str:
    """The program with torch's layers and with the annotations that a torch user would write."""
    tree = ast.parse(source)
    return ast.unparse(_Untyper(tree).visit(tree)) + "\n"


def plain_module(name: str) -> Any:
    module = sys.modules[f"plain_{name}"] = ModuleType(f"plain_{name}")  # Dataclasses look their module up by name.
    exec(plain_source(example_source(name)), vars(module))
    return module


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class _Untyper(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        aliases = {ast.unparse(node.target) for node in tree.body if isinstance(node, ast.AnnAssign)}
        self.generics = {"Module", *aliases, *(node.name for node in tree.body if isinstance(node, ast.ClassDef))}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if node.module == "typednn.dims":
            return ast.ImportFrom("typing", [ast.alias("Literal", "L")], 0)
        return ast.Import([ast.alias("torch")]) if node.module == "typednn" else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        return None if ast.unparse(node.value).startswith("TypeVar(") else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.bases = [base for base in node.bases if not ast.unparse(base).startswith("Generic[")]
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        name = ast.unparse(node.value)
        if name in _TENSORS:
            return _expression("torch.Tensor")
        if name in ("Dim", "Add", "Sub", "Mul", "Div"):
            return _expression("int")
        return self.visit(node.value) if name in self.generics else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if ast.unparse(node) == "self.device":
            return _expression("next(self.parameters()).device")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name == "super().__init__":
            return _expression("super().__init__()")
        if name in _CALLS:
            return _expression(_CALLS[name].format(*(ast.unparse(self.visit(argument)) for argument in node.args)))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        twin = re.sub(r"(\d)D$", r"\1d", node.id)
        if node.id in typednn.__all__ and hasattr(torch.nn, twin):
            return _expression(f"torch.nn.{twin}")
        return _expression("torch.device") if node.id == "D" else node
