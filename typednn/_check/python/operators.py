"""Arithmetic and comparison, on every kind of value."""

from __future__ import annotations

import ast
import operator
from typing import Any, Final

from typednn._check.machine import Machine
from typednn._check.project import registries
from typednn._check.python import conditions
from typednn._check.python.constants import compute, fill_by_percent, joined_text, unknown_from
from typednn._check.python.containers import contents, extend, set_of, some_items_of, update
from typednn._check.search.limits import MAX_INTEGER_BITS, MAX_ITEMS, MAX_TEXT
from typednn._check.tensors import ops, unknown_modules
from typednn._check.tensors.translation import from_rule
from typednn._check.values.joining import bounded, spread
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Class,
    External,
    Gap,
    Instance,
    Items,
    Kind,
    Map,
    Native,
    Opaque,
    Seq,
    Sizes,
    Tensor,
    kind_of,
    unknown_items,
)
from typednn._rules.libraries import ArrayValue
from typednn._rules.sizes import OPERATORS, Formula
from typednn._rules.values import ANY_SHAPE

NAMES: Final[dict[type, str]] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
}
_MIRRORED: Final = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NOT_IMPLEMENTED: Final = External("builtins.NotImplemented")
_NUMBERS: Final = ("int", "float", "bool")
_SEQUENCES: Final = (tuple, Seq)
_CONTAINERS: Final = (tuple, Seq, Map)
# The values that have no operators of their own making.
_PASSIVE: Final = CONSTANTS | {tuple, Seq, Map}


def binary(m: Machine, name: str, left: Any, right: Any) -> object:
    if type(left) in CONSTANTS and type(right) in CONSTANTS:
        return _of_constants(m, name, left, right)
    if name == "mul" and (isinstance(left, _SEQUENCES) or isinstance(right, _SEQUENCES)):
        left, right = _as_count(left), _as_count(right)
    if type(left) is ArrayValue:
        left = _as_number(left, right)
    if (result := _dispatched(m, left, f"__{name}__", right, f"__r{name}__")) is not MISSING:
        return result
    if name == "or" and _may_be_class(left) and _may_be_class(right):
        # A union is the tuple of its classes.
        return tuple(cls for side in (left, right) for cls in (side if type(side) is tuple else (side,)))
    if isinstance(contents(left), _CONTAINERS) or isinstance(contents(right), _CONTAINERS):
        return _of_containers(m, name, contents(left), contents(right))
    kinds = (kind_of(left), kind_of(right))
    if "str" in kinds:
        if name == "mod" and type(left) is str:
            return fill_by_percent(m, left, (right,))
        return joined_text(left, right) if name == "add" else Opaque("any" if name == "truediv" else "str")
    if name in OPERATORS and type(left) in (int, Formula) and type(right) in (int, Formula):
        return from_rule(m, OPERATORS[name](left, right))
    kind: Kind = "any"
    if kinds[0] in _NUMBERS and kinds[1] in _NUMBERS:
        kind = "float" if name == "truediv" or "float" in kinds else "int"
    result = unknown_from(kind, name, left, right)
    if name in OPERATORS:
        result.worked_out = (name, left, right)
    for side, other in ((left, right), (right, left)):
        if kind_of(other) in _NUMBERS or _leaves_place(side, other):
            _keep_place(side, result)
    return result


def _leaves_place(operand: object, other: object) -> bool:
    """A module's input is a tensor, and any other argument is a number or lies on the GPU too."""
    if type(operand) is not Opaque or not operand.on_gpu or type(other) is not Opaque:
        return False
    return operand.is_input or (other.lineage[-1].free and not other.on_cpu)


def _keep_place(operand: object, result: object) -> None:
    if type(operand) is Opaque and operand.on_gpu and type(result) is Opaque:
        # What is worked out from a trial's argument may be a number, as that may.
        result.on_gpu, result.harmless = "if a tensor", result.harmless or operand.free or operand.harmless


def _operand(m: Machine, value: object) -> object:
    """What a module, a move or a loader gave is a tensor if it meets one. A trial's argument may be a number."""
    if type(value) is not Opaque:
        return value
    is_result = bool(value.on_gpu) and (not (value.free or value.harmless) or unknown_modules.is_moved(m, value))
    return ops.if_surely_tensor(m, value, is_result or ops.is_collated(m, value))


def _as_number(value: ArrayValue, other: object) -> Any:
    """What NumPy gave is a plain number to a tensor, if it has no axes. On a GPU nothing else could meet one."""
    if value.shape not in ((), ANY_SHAPE):
        return value
    is_on_gpu = ops.is_on_gpu(other) if type(other) is Tensor else type(other) is Opaque and bool(other.on_gpu)
    if is_on_gpu or (type(other) is Tensor and value.shape == ()):
        return Opaque("float" if value.dtype and value.dtype.kind == "float" else "any", free=True, harmless=True)
    return value


def _as_count(value: object) -> Any:
    """A tensor or one of NumPy's whole numbers repeats a list, as Python's do. An array multiplies its items."""
    if type(value) is Tensor:
        return Opaque() if value.cause.is_presumed else Opaque("int", of_tensor=True)
    if type(value) is not ArrayValue or value.is_a("numpy.ndarray"):
        return value
    if value.dtype and value.dtype.kind == "float":
        return value
    return Opaque("int") if value.shape == () else ArrayValue()


def _dispatched(m: Machine, left: object, method: str, right: object, mirrored: str) -> object:
    """What a tensor, an array or an object of the user's makes of an operator."""
    for receiver, name, other in ((left, method, right), (right, mirrored, left)):
        if type(receiver) in _PASSIVE:
            continue
        if type(receiver) is Instance:
            if receiver.cls.find(name) is not MISSING:
                if (result := m.call_method(receiver, name, other)) != _NOT_IMPLEMENTED:
                    return result
            elif name == "__ne__" and receiver.cls.find("__eq__") is not MISSING:
                return conditions.negated(conditions.as_condition(m, m.call_method(receiver, "__eq__", other)))
        elif ops.has_rules(receiver := ops.if_surely_tensor(m, receiver)):
            return ops.call_method(m, receiver, name, (_operand(m, other),), {})
    return MISSING


def _of_constants(m: Machine, name: str, left: Any, right: Any) -> object:
    has_text = type(left) in (str, bytes) or type(right) in (str, bytes)
    if name == "mod" and has_text:
        return fill_by_percent(m, left, (right,)) if type(left) is str else Opaque()
    if name == "mul" and has_text and any(type(side) is int and side > MAX_TEXT for side in (left, right)):
        return Opaque("str")
    if name in ("pow", "lshift") and type(left) is int and type(right) is int and right > MAX_INTEGER_BITS:
        return Opaque("int")
    return compute(m, getattr(operator, f"__{name}__"), (left, right))


def _may_be_class(value: object) -> bool:
    return value is None or type(value) in (Class, Native, External, tuple)


def _of_containers(m: Machine, name: str, left: object, right: object) -> object:
    if name == "mod" and type(left) is str:
        return fill_by_percent(m, left, right) if isinstance(right, tuple) else Opaque("str")
    model, other = (left, right) if isinstance(left, tuple | Seq | Map) else (right, left)
    items: Items
    if type(model) is Map:
        merged = Map()
        for side in (left, right):
            update(m, merged, side)
        return merged
    if type(model) is Seq and model.kind == "set":
        sides = m.items(left), m.items(right)
        if name in ("sub", "and") and all(type(item) in CONSTANTS for side in sides for item in side):
            return set_of(item for item in sides[0] if (item in sides[1]) == (name == "and"))
        return set_of(sides[0] + sides[1] if name == "or" else unknown_items())
    if name == "add" and (isinstance(other, tuple | Seq) or kind_of(other) == "any"):
        items = bounded(m, m.items(left) + m.items(right))
    elif name == "mul" and (kind_of(other) in ("int", "bool") or type(other) is Opaque):
        items = m.items(model)
        few = isinstance(other, int) and len(items) * other <= MAX_ITEMS and abs(other) <= MAX_ITEMS
        items = items * other if few and isinstance(other, int) else (Gap(items),) * bool(items)
    else:
        return Opaque()
    return Seq(items) if type(model) is Seq else Sizes(items) if type(left) is Sizes else items


def in_place(m: Machine, name: str, left: object, right: object) -> object:
    left = ops.if_surely_tensor(m, left)
    if ops.has_rules(left):
        return ops.in_place(m, left, name, _operand(m, right))
    if type(left) is Instance and left.cls.find(f"__i{name}__") is not MISSING:
        return m.call_method(left, f"__i{name}__", right)
    if type(target := contents(left)) is Seq and target.kind == "list" and name == "add":
        extend(m, target, m.items(right))
    elif type(target) is Seq:
        result = binary(m, name, target, right)
        m.write(vars(target), "items", result.items if type(result) is Seq else unknown_items())
    elif type(target) is Map:
        update(m, target, right)
    else:
        return binary(m, name, left, right)
    spread(m, target)
    return left


def unary(m: Machine, name: str, operand: object) -> object:
    if name == "not":
        return conditions.negated(conditions.as_condition(m, operand))
    if ops.has_rules(operand := ops.if_surely_tensor(m, operand)):
        return ops.call_method(m, operand, f"__{name}__", (), {})
    if type(operand) is Instance and operand.cls.find(f"__{name}__") is not MISSING:
        return m.call_method(operand, f"__{name}__")
    if type(operand) is Formula and name == "neg":
        return -operand
    result = compute(m, getattr(operator, name), (operand,), kind_of(operand))
    _keep_place(operand, result)
    return result


def _asks_for_class(left: object, right: object) -> bool:
    """Whether the `type` of an unknown is compared with classes. That is one question with `isinstance`."""
    if type(left) is not Opaque or not left.parent or left.parent.derived.get(("type", ...)) is not left:
        return False
    options = right.items if type(right) is Seq else right if type(right) is tuple else (right,)
    return all(type(option) in (Class, Native, External) for option in options)


def compare(m: Machine, name: str, left: object, right: object) -> object:
    if name in _MIRRORED and not (type(left) in _PASSIVE and type(right) in _PASSIVE):
        if name in ("eq", "ne") and type(left) is Tensor and isinstance(right, _SEQUENCES):
            return Opaque() if left.cause.is_presumed else name == "ne"
        has_name = left is None or right is None or type(left) is str or type(right) is str
        if not has_name or type(left) is Instance or type(right) is Instance:
            if (result := _dispatched(m, left, f"__{name}__", right, f"__{_MIRRORED[name]}__")) is not MISSING:
                return result
    match name:
        case "eq" | "ne" | "is" | "is not" | "in" | "not in" if _asks_for_class(left, right):
            assert type(left) is Opaque
            classes = m.items(right) if type(right) is Seq else right
            result = m.call(m.external("builtins.isinstance"), (left.parent, classes))
        case "eq" | "ne":
            result = conditions.equal(m, contents(left), contents(right))
        case "is" | "is not":
            result = conditions.identical(m, left, right)
        case "in" | "not in":
            if type(entries := contents(right)) is Map:
                registries.fill(m, entries, left)
            elif type(right) is Seq and right.kind == "iterator":
                right = some_items_of(m, right)
            result = conditions.as_condition(m, conditions.contains(m, contents(right, unless="__contains__"), left))
        case "lt" | "ge":
            result = conditions.less(m, left, right)
        case _:
            result = conditions.less(m, right, left)
    return conditions.negated(result) if name in ("ne", "is not", "not in", "ge", "le") else result
