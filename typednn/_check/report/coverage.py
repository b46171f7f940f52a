"""The tensor operations that a file holds, whether or not a path reaches them, and its steps of training.

Code that was never run can only be read, so this is an estimate: calls of torch's functions, of tensor methods and of
a module's layers, and arithmetic on what those give. A place that a path reaches is counted as what it proves to be.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import Final

from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.values.objects import FunctionNode
from typednn._rules import table
from typednn._rules.layers import find_layer

# The methods that torch and the training frameworks call.
STEPS: Final = frozenset({"forward", "training_step", "validation_step", "test_step", "predict_step", "compute_loss"})
# A file with none of these works on arrays, if on anything. Their methods have the same names as a tensor's.
_SIGNS: Final = (
    *("torch", "import *", "forward", ".cuda(", ".cpu(", ".detach(", ".backward(", ".unsqueeze(", ".permute("),
    *(".contiguous(", ".masked_fill", ".softmax(", ".expand_as(", ".type_as(", ".view(-1"),
)
_OTHER_OWNERS: Final = (str, list, dict, set, float)


@cache
def tensor_methods() -> frozenset[str]:
    names = {name.removeprefix("Tensor.") for name in table.all_ops() if name.startswith("Tensor.")}
    return frozenset(name for name in names if not any(hasattr(owner, name) for owner in _OTHER_OWNERS)) - {"size"}


def receiver_of(method: FunctionNode) -> str:
    """The name under which a method knows its object."""
    return next((parameter.arg for parameter in method.args.posonlyargs + method.args.args), "")


class Written:
    """`ops` and `steps` are what the file holds; a step comes with the name of its class."""

    def __init__(self, source: Source) -> None:
        self.ops: list[ast.expr | ast.stmt] = []
        self.steps: list[tuple[str, ast.FunctionDef]] = []
        self._imported: dict[str, str] = {}
        # Of the class being read, the attributes that hold layers; of the function, the names that hold tensors.
        self._layers: set[str] = set()
        self._tensors: set[str] = set()
        self._receiver = ""
        if any(sign in source.text for sign in _SIGNS):
            self._read(source.tree)

    def _read(self, node: ast.AST) -> bool:
        """Whether the node looks like a tensor."""
        # The commonest first, and not as cases, which take several times as long.
        if type(node) is ast.Name:
            return node.id in self._tensors
        if type(node) is ast.Constant:
            return False
        if type(node) is ast.Call:
            return self._call(node)
        if type(node) is ast.Attribute:
            self._read(node.value)
            return False
        match node:
            case ast.BinOp(left, operator, right):
                return self._op(node, self._read(left) | self._read(right) or type(operator) is ast.MatMult)
            case ast.AugAssign(target, _, value):
                return self._op(node, self._read(target) | self._read(value))
            case ast.Subscript(value, index, ast.Load()):
                self._read(index)
                return self._op(node, self._read(value))
            case ast.Assign([ast.Name(name)], value):
                if self._read(value):
                    self._tensors.add(name)
                else:
                    self._tensors.discard(name)
            case ast.FunctionDef():
                self._function(node)
            case ast.ClassDef():
                self._class(node)
            case ast.Import(aliases):
                self._imported |= {alias.asname: alias.name for alias in aliases if alias.asname}
                tops = [alias.name.partition(".")[0] for alias in aliases if not alias.asname]
                self._imported |= {top: top for top in tops}
            case ast.ImportFrom(module, aliases):
                self._imported |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in aliases}
            case _:
                for field in node._fields:
                    held = getattr(node, field, None)
                    for part in held if type(held) is list else (held,):
                        if isinstance(part, ast.AST) and part._fields:
                            self._read(part)
        return False

    def _op(self, node: ast.expr | ast.stmt, is_op: bool) -> bool:
        if is_op:
            self.ops.append(node)
        return is_op

    def _call(self, node: ast.Call) -> bool:
        for part in node.args:
            self._read(part)
        for keyword in node.keywords:
            self._read(keyword.value)
        if name := self._dotted(node.func):
            return self._op(node, table.rule_name(name) in table.all_ops())
        match node.func:
            case ast.Attribute(ast.Name(owner_name), member) if owner_name == self._receiver:
                return self._op(node, member in self._layers)
            case ast.Attribute(owner, method):
                self._read(owner)
                return self._op(node, method in tensor_methods())
        self._read(node.func)
        built = self._dotted(node.func.func) if type(node.func) is ast.Call else ""
        return self._op(node, bool(built and find_layer(built)))

    def _dotted(self, node: ast.expr) -> str:
        """The full name of something imported."""
        if type(node) is ast.Attribute and (owner := self._dotted(node.value)):
            return f"{owner}.{node.attr}"
        return self._imported.get(node.id, "") if type(node) is ast.Name else ""

    def _function(self, node: ast.FunctionDef) -> None:
        outer, self._tensors = self._tensors, set(self._tensors)
        for at, parameter in enumerate(node.args.args):
            is_hinted = parameter.annotation and self._dotted(parameter.annotation) == "torch.Tensor"
            if is_hinted or (node.name == "forward" and at == 1):
                self._tensors.add(parameter.arg)
        for statement in node.body:
            self._read(statement)
        self._tensors = outer

    def _class(self, node: ast.ClassDef) -> None:
        methods = [part for part in node.body if type(part) is ast.FunctionDef]
        outer, self._layers = self._layers, {name for method in methods for name in self._layers_set(method.body)}
        for part in node.body:
            before, receiver = len(self.ops), self._receiver
            self._receiver = receiver_of(part) if type(part) is ast.FunctionDef else ""
            self._read(part)
            self._receiver = receiver
            if type(part) is ast.FunctionDef and part.name in STEPS and (len(self.ops) > before or _calls(part)):
                self.steps.append((node.name, part))
        self._layers = outer

    def _layers_set(self, body: list[ast.stmt]) -> Iterator[str]:
        for node in body:
            match node:
                case ast.Assign([ast.Attribute(ast.Name(), name)], ast.Call(built)):
                    if (dotted := self._dotted(built)) == "torch.nn.Sequential" or (dotted and find_layer(dotted)):
                        yield name
                case ast.If(_, first, second) | ast.For(_, _, first, second):
                    yield from self._layers_set(first + second)


def _calls(method: ast.FunctionDef) -> bool:
    """Whether it does more than stand for what subclasses write."""
    return any(type(part) is ast.Call for node in method.body if type(node) is not ast.Raise for part in walk(node))
