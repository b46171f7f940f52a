"""The note at the line that gave a layer the size which a shape finding is about."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import pairwise

from typednn._check.machine import Frame, span_of
from typednn._check.report.findings import Note
from typednn._check.values.objects import Place, Tensor


def where_given(weight: Tensor) -> tuple[Note, ...]:
    """Goes out through the calls that built the layer, for as long as each has handed the number on."""
    number, place = weight.cause.number, weight.made
    if number is None or place is None:
        return ()
    frames = [frame for frame in weight.cause.frames if isinstance(frame, Frame)]
    for caller, frame in reversed(list(pairwise(frames))):
        if _spells(place.node, number):
            break
        if not frame.is_users or frame.function is None:
            continue
        parameter = _parameter_with(frame, place.node, number)
        if parameter is None or frame.call is None or not caller.is_users:
            break
        if frame.function.defaults.get(parameter.arg) == number and not _passes(frame.call, parameter, frame):
            place = Place(frame.scope.source, parameter)
            break
        place = Place(caller.scope.source, frame.call)
    return (Note(span_of(_definition(place, number) or place), f"the size {number} was given here"),)


def _spells(call: ast.AST, number: int) -> bool:
    return any(type(node) is ast.Constant and node.value == number for node in _arguments(call))


def _arguments(call: ast.AST) -> Sequence[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)] if type(call) is ast.Call else ()


def _parameter_with(frame: Frame, call: ast.AST, number: int) -> ast.arg | None:
    assert frame.function is not None
    names = {node.attr if type(node) is ast.Attribute else getattr(node, "id", "") for node in _arguments(call)}
    for parameter in frame.function.node.args.args + frame.function.node.args.kwonlyargs:
        if parameter.arg in names and frame.scope.names.get(parameter.arg) == number:
            return parameter
    return None


def _passes(call: ast.AST, parameter: ast.arg, frame: Frame) -> bool:
    if type(call) is not ast.Call or frame.function is None:
        return False
    positional = frame.function.node.args.args[frame.function.owner is not None :]
    return parameter in positional[: len(call.args)] or any(x.arg in (parameter.arg, None) for x in call.keywords)


def _definition(place: Place, number: int) -> Place | None:
    """The constant, field or option of the same file that an argument of the call names, if it has that value."""
    if _spells(place.node, number):
        return None
    names = {node.attr if type(node) is ast.Attribute else getattr(node, "id", "") for node in _arguments(place.node)}
    for node in ast.walk(place.source.tree) if names else ():
        match node:
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], ast.Constant(value)) | ast.AnnAssign(
                ast.Name(name), _, ast.Constant(value)
            ) if name in names and value == number:
                return Place(place.source, node)
            case ast.Call(_, [*_, ast.Constant(str(flag))]) if flag.lstrip("-").replace("-", "_") in names:
                if _spells(node, number):
                    return Place(place.source, node)
    return None
