"""What an `assert` says of a tensor's shape, or a layer of a trial's argument, which holds for the lines after it."""

from __future__ import annotations

import ast
import re

from typednn._check.machine import Machine
from typednn._check.project.nodes import walk
from typednn._check.python.conditions import secret_of
from typednn._check.tensors.naming import size_of, with_names
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import Tensor, has_gap
from typednn._rules.layers.layout import Layout
from typednn._rules.sizes import ANY_SIZE, Size, Unknown
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, ANY_SHAPE, Mismatch, Shape, has_rank

_MOST_AXES = 8


def learn_from(m: Machine, test: ast.expr) -> None:
    match test:
        case ast.BoolOp(ast.And(), parts):
            for part in parts:
                learn_from(m, part)
        case ast.Compare(left, [ast.Eq()], [right]) if _is_simple(right):
            name, axes = _subject(left)
            tensor = m.evaluate(name) if name else None
            if type(tensor) is Tensor and not tensor.is_parameter:
                shape = _narrowed(m, tensor.value.shape, axes, m.evaluate(right))
                if shape != tensor.value.shape:
                    m.write(vars(tensor), "value", replace(tensor.value, shape=shape))


def learn_from_layer(m: Machine, x: Tensor, layout: Layout) -> None:
    """An argument that a library is tried with becomes the least input that its first layer demands."""
    is_batched = m.members(x).get(Hidden.IS_BATCHED)
    if is_batched is None:
        return
    try:
        shape = layout.require("", x.value)
    except Mismatch:
        return
    if layout.text.startswith("[batch,]"):
        shape = _spread(shape, layout.shapes[-1 if is_batched else 0])
    m.set_member(x, Hidden.IS_BATCHED, None)
    words = re.findall(r"\w+", layout.text)[-len(shape) :]
    m.write(vars(x), "value", replace(x.value, shape=with_names(m, shape, secret_of(x), words)))


def _is_simple(node: ast.expr) -> bool:
    """Whether evaluating it again does nothing."""
    return not any(isinstance(part, ast.Call | ast.NamedExpr) for part in walk(node))


def _subject(node: ast.expr) -> tuple[ast.Name | None, object]:
    """The tensor, and which of its axes are compared: one, a slice, or their "number"."""
    match node:
        case (
            ast.Attribute(ast.Name() as name, "ndim")
            | ast.Call(ast.Attribute(ast.Name() as name, "dim"), [])
            | ast.Call(ast.Name("len"), [ast.Attribute(ast.Name() as name, "shape")])
        ):
            return name, "number"
        case ast.Attribute(ast.Name() as name, "shape"):
            return name, slice(None)
        case ast.Subscript(ast.Attribute(ast.Name() as name, "shape"), ast.Slice(lower, None, None)) if lower:
            return (name, slice(start, None)) if (start := _integer(lower)) is not None else (None, None)
        case ast.Subscript(ast.Attribute(ast.Name() as name, "shape"), index) | ast.Call(
            ast.Attribute(ast.Name() as name, "size"), [index]
        ):
            return name, _integer(index)
    return None, None


def _integer(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(number)) if number <= _MOST_AXES:
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if number <= _MOST_AXES:
            return -number
    return None


def _narrowed(m: Machine, shape: Shape, axes: object, value: object) -> Shape:
    said: Shape
    if axes == "number" and type(value) is int and 0 <= value <= _MOST_AXES:
        said = (ANY_SIZE,) * value
    elif type(axes) is slice and isinstance(value, tuple) and not has_gap(value):
        sizes = tuple(size_of(m, size) for size in value)
        said = (ANY_RUN, *sizes) if (axes.start or 0) < 0 else (ANY_SIZE,) * (axes.start or 0) + sizes
    elif type(axes) is int:
        size: Size = size_of(m, value)
        said = (ANY_RUN, size) + (ANY_SIZE,) * (-axes - 1) if axes < 0 else (ANY_SIZE,) * axes + (size, ANY_RUN)
    else:
        return shape
    if shape == ANY_SHAPE:
        return said
    shape, said = _spread(shape, said), _spread(said, shape)
    if not has_rank(shape) or len(shape) != len(said):
        return shape
    return tuple(new if isinstance(old, Unknown) else old for old, new in zip(shape, said, strict=True))


def _spread(shape: Shape, other: Shape) -> Shape:
    """The shape with as many unknown sizes for its run as the other has axes."""
    if ANY_RUN not in shape or not has_rank(other) or len(shape) - 1 > len(other):
        return shape
    at = shape.index(ANY_RUN)
    return shape[:at] + (ANY_SIZE,) * (len(other) - len(shape) + 1) + shape[at + 1 :]
