"""Between the interpreter's values and those of the rules."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Final, TypeAlias, get_args

from typednn._check.machine import Machine
from typednn._check.python.conditions import secret_of
from typednn._check.search.limits import MAX_NESTING
from typednn._check.search.paths import Constraint
from typednn._check.tensors import naming
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import any_of
from typednn._check.values.objects import (
    CONSTANTS,
    Cause,
    External,
    Gap,
    Instance,
    Kind,
    Native,
    Opaque,
    Record,
    Seq,
    Sizes,
    Tensor,
    has_gap,
    samples,
)
from typednn._rules.libraries import LibraryValue, PythonType
from typednn._rules.sizes import UNKNOWN, Formula, Unknown
from typednn._rules.values import ANY_RUN, DeviceValue, DTypeValue, Listed, Many, Named, Run, TensorValue

# Gives the value under which the rules see a tensor.
View: TypeAlias = Callable[[Tensor], TensorValue]
_UNKNOWNS: Final = {kind: Unknown(kind) for kind in get_args(Kind)}


def to_rule(m: Machine, value: object, view: View, depth: int = 0) -> object:
    if type(value) in CONSTANTS:
        return value
    if type(value) is Tensor:
        return view(value)
    if type(value) is Opaque:
        known = m.resolved(value)
        if known is not value:
            return to_rule(m, known, view, depth)
        may_be_size = (value.name or value.worked_out or value.kind == "int") and not (value.on_gpu or value.on_cpu)
        if not may_be_size or type(size := naming.size_of(m, value)) is Unknown:
            return _UNKNOWNS[value.kind]
        return size if value.kind == "int" else Unknown(value.kind, size if type(size) is Formula else None)
    match value:
        case tuple() | Seq() | range() if depth < MAX_NESTING:
            items = value.items if type(value) is Seq else m.items(value)
            m.step(len(items) // 8)
            if has_gap(items) and type(value) is not Sizes and not _are_sizes(items):
                return Many(to_rule(m, any_of(m, items), view, depth + 1))
            converted = [to_rule(m, item, view, depth + 1) for item in items]
            return tuple(converted) if isinstance(value, tuple) else Listed(converted)
        case Gap():
            return ANY_RUN
        case DeviceValue() | DTypeValue() | Formula():
            return value
        case LibraryValue():
            return m.members(value).get(Hidden.ALTERED, value)
        case Native(class_name="builtins.float" | "builtins.int" | "builtins.bool"):
            return PythonType(value.class_name.removeprefix("builtins."))
        case slice() if depth < MAX_NESTING:
            return slice(*(to_rule(m, bound, view, depth + 1) for bound in (value.start, value.stop, value.step)))
        case Instance():
            return value.attributes.get(Hidden.BUILT, UNKNOWN)
        case External("builtins.object" | "numpy.object" | "numpy.object_"):
            return "object"
        case External(name) if name.startswith("torch.") and name.endswith("Tensor"):
            return name
    return UNKNOWN


def _are_sizes(items: tuple[object, ...]) -> bool:
    """Whether they are sizes around a gap, as in `(*x.shape[:-1], 3)`, rather than items that are all alike."""
    return len(items) > 1 and all(type(item) in (int, Opaque, Formula, slice, type(None)) for item in samples(items))


def from_rule(m: Machine, result: object, cause: Cause | None = None) -> object:
    if type(result) is TensorValue:
        place, shape = m.place, result.shape
        has_axes = len(shape) > 1 or (len(shape) == 1 and type(shape[0]) is not Run)
        return Tensor(result, place, cause or Cause(place), False, has_axes)
    if type(result) in CONSTANTS:
        return result
    match result:
        case Unknown(kind):
            return Opaque(kind)
        case Formula():
            return naming.value_of(m, result)
        case Run():
            return Gap((Opaque("int"),))
        case Many(item):
            return Seq((Gap((from_rule(m, item, cause),)),))
        case tuple():
            items = tuple(from_rule(m, item, cause) for item in result)
            return (
                Record(items, result.fields)
                if type(result) is Named
                else Seq(items)
                if type(result) is Listed
                else items
            )
    return result


def sizes_of(m: Machine, tensor: Tensor) -> Sizes:
    """Its shape, in which an unknown size is the same each time that it is read."""
    secret = secret_of(tensor)
    sizes: list[object] = []
    for at, size in enumerate(tensor.value.shape):
        if type(size) is Run:
            sizes.append(Gap((secret.derive("int", "sizes"),), secret))
        elif type(size) is int:
            sizes.append(size)
        else:
            value = naming.value_of(m, size) if type(size) is Formula else secret.derive("int", "size", at)
            if type(value) is Opaque:
                m.run.path.constraints.setdefault(value, (Constraint("<", 1, False),))
            sizes.append(m.resolved(value))
    shape = Sizes(sizes)
    shape.tensor = tensor
    return shape


def is_shortened(text: str) -> bool:
    """Whether `text_of` has left something out of it, so that it is no code to paste."""
    return re.search(r"\(\.\.\.\)|(^|[ (=])\.\.\.[^,\]]", text) is not None


def text_of(node: ast.AST) -> str:
    """An expression as a message names it."""
    text = ast.unparse(node)
    if len(text) > 60 and type(node) is ast.Call:
        text = f"{ast.unparse(node.func)}(...)"
    text = text if len(text) <= 60 else f"...{text[-57:]}"
    return text if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript) else f"({text})"
