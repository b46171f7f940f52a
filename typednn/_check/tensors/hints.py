"""typednn's annotations: the values that they describe, and the check of a value against one."""

from __future__ import annotations

import ast
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.assignment import look_up
from typednn._check.tensors import ops
from typednn._check.values.objects import Cause, External, Place, Scope, Tensor
from typednn._rules.checks import one_device, require_dtype, require_shape, tensors_in
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, symbol
from typednn._rules.values import ANY_RUN, ANY_SHAPE, CPU, CUDA, DTYPES, FLOATING, DTypeValue, Run, TensorValue

_SHORTHANDS: Final[dict[str, DTypeValue | None]] = {
    "Tensor": None,
    "Float": FLOATING,
    "Byte": DTYPES["uint8"],
    **{name: DTYPES[name.lower()] for name in ("Float32", "Double", "Half", "BFloat16", "Long", "Int", "Bool")},
}
_ELEMENTS: Final = {
    **{"F16": "half", "BF16": "bfloat16", "F32": "float32", "F64": "double"},
    **{"I64": "long", "I32": "int", "U8": "uint8", "Boolean": "bool"},
}
_DEVICES: Final = {"Cpu": CPU, "Cuda": CUDA}


def _split(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    if type(node) is not ast.Subscript:
        return node, []
    return node.value, node.slice.elts if type(node.slice) is ast.Tuple else [node.slice]


def _last_name(node: ast.expr) -> str:
    head = _split(node)[0]
    return head.id if type(head) is ast.Name else head.attr if type(head) is ast.Attribute else ""


def _is_ours(m: Machine, scope: Scope, node: ast.expr) -> bool:
    match _split(node)[0]:
        case ast.Name(name) | ast.Attribute(ast.Name(name)):
            found = look_up(m, scope, name)
            return type(found) is External and found.name.startswith("typednn")
    return False


def _size(node: ast.expr, symbolic: bool) -> Size | Run:
    match node:
        case ast.Subscript(_, ast.Constant(int(size))):
            return size
        case ast.Name(name) if symbolic and name not in ("Any", "int"):
            return symbol(name)
    return ANY_RUN if type(node) is ast.Starred else ANY_SIZE


def _hinted(m: Machine, scope: Scope, node: ast.expr | None, symbolic: bool) -> TensorValue | None:
    """What a tensor hint says. With `symbolic`, a type variable is a size of its own, or the GPU."""
    if node is None or (name := _last_name(node)) not in _SHORTHANDS or not _is_ours(m, scope, node):
        return None
    given, dtype = _split(node)[1], _SHORTHANDS[name]
    sizes = given[1:] if given else None
    if name == "Tensor":
        dtype = DTYPES.get(_ELEMENTS.get(_last_name(given[1]), "")) if len(given) > 1 else None
        sizes = _split(given[2])[1] or None if len(given) > 2 else None
    readable = sizes is not None and all(type(size) not in (ast.Constant, ast.Tuple) for size in sizes)
    shape = tuple(_size(size, symbolic) for size in sizes or ()) if readable else ANY_SHAPE
    device = _DEVICES.get(_last_name(given[0]) if given else "", CUDA if symbolic else None)
    return TensorValue(device, dtype, shape if shape.count(ANY_RUN) < 2 else ANY_SHAPE)


def described(m: Machine, scope: Scope, parameter: ast.arg) -> object:
    """An argument that suits the parameter's annotation, if that is one of typednn's."""
    place, node = Place(scope.source, parameter), parameter.annotation
    if value := _hinted(m, scope, node, symbolic=True):
        return Tensor(value, place, Cause(place))
    if node and _last_name(node) == "Dim" and _is_ours(m, scope, node) and _split(node)[1]:
        return size if type(size := _size(_split(node)[1][0], symbolic=True)) is int else None
    return None


def check_argument(m: Machine, scope: Scope, parameter: ast.arg, value: object) -> None:
    """Reports a tensor that does not fit the fixed parts of its parameter's annotation."""
    if type(value) is not Tensor or (hint := _hinted(m, scope, parameter.annotation, symbolic=False)) is None:
        return
    who = f'parameter "{parameter.arg}"'

    def rule(values: list[object], _: object) -> object:
        for x in tensors_in(values):
            one_device([hint.named(parameter.arg, who), x])
            require_dtype(who, x, hint.dtype)
            require_shape(who, x, hint.shape)
        return UNKNOWN

    ops.apply(m, rule, (value,), {})
