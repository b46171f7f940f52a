"""The notes at the lines that gave the sizes which clash in a shape finding.

A number carries no origin. That of a layer's input is taken to come from the one weight in reach that has it as the
size of its output, if there is just one.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import pairwise

from typednn._check.machine import Frame, Machine, span_of
from typednn._check.project.nodes import walk
from typednn._check.report.findings import Note
from typednn._check.values.joining import reachable
from typednn._check.values.objects import Place, Tensor


def where_given(m: Machine, operands: Sequence[Tensor], weights: Sequence[Tensor]) -> tuple[Note, ...]:
    """`weights` are those of the layer that was called."""
    notes = []
    if weights and (wanted := weights[0].cause.number) is not None:
        notes.append(_note(weights[0], wanted))
    for operand, number in _clashing(operands, weights):
        found = {_note(weight, number) for weight in ([operand] if operand.is_parameter else _giving(m, number))}
        notes += found if len(found) == 1 else ()
    return tuple(note for note in notes if note)


def _clashing(operands: Sequence[Tensor], weights: Sequence[Tensor]) -> list[tuple[Tensor, int]]:
    """The size of a layer's input that is to fit it, or the one pair of sizes in which two operands differ."""
    sizes: list[tuple[Tensor, object]] = []
    if weights and operands and (shape := operands[0].value.shape):
        # A linear layer reads the last axis, and a convolution or a batch norm the second.
        size = shape[-1] if len(weights[0].value.shape) == 2 or len(shape) < 2 else shape[1]
        sizes = [] if size == weights[0].cause.number else [(operands[0], size)]
    elif len(operands) == 2:
        pairs = zip(*(reversed(x.value.shape) for x in operands), strict=False)
        differing = [pair for pair in pairs if pair[0] != pair[1] and 1 not in pair]
        sizes = list(zip(operands, differing[0], strict=True)) if len(differing) == 1 else []
    return [(operand, size) for operand, size in sizes if type(size) is int and size > 1]


def _giving(m: Machine, number: int) -> list[Tensor]:
    steps = m.run.steps
    held = reachable(m, [value for frame in m.run.frames if frame.is_users for value in frame.scope.names.values()])
    weights = [x for x in held if type(x) is Tensor and x.is_parameter and x.cause.frames and len(x.value.shape) > 1]
    m.run.steps = steps
    return [x for x in weights if number in x.value.shape[:2] and number != x.cause.number]


def _note(weight: Tensor, number: int) -> Note | None:
    """Goes out through the calls that built the layer, for as long as each has handed the number on."""
    if (place := weight.made) is None:
        return None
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
    return Note(span_of(_definition(place, number) or place), f"the size {number} was given here")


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
    for node in walk(place.source.tree) if names else ():
        match node:
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], ast.Constant(value)) | ast.AnnAssign(
                ast.Name(name), _, ast.Constant(value)
            ) if name in names and value == number:
                return Place(place.source, node)
            case ast.Call(_, [*_, ast.Constant(str(flag))]) if flag.lstrip("-").replace("-", "_") in names:
                if _spells(node, number):
                    return Place(place.source, node)
    return None
