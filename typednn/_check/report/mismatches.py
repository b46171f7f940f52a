"""Turns a rule's mismatch into a finding, with its origin and the fix that belongs there.

Most checks meet none, so what only a mismatch needs is imported when one comes.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, Final

from typednn._check.machine import Confirmed, Machine, Raised, span_of
from typednn._check.project.nodes import walk
from typednn._check.report.findings import Finding, Note, Remedy
from typednn._check.search import dependence
from typednn._check.tensors.translation import is_shortened, text_of
from typednn._check.values.joining import forget_placement
from typednn._check.values.objects import Cause, Instance, Map, Place, Seq, Sizes, Tensor
from typednn._rules.fixes import Append, Fix, Move
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CASTS, CPU, DeviceValue, Mismatch, TensorValue

_MOVES: Final = ("to", "cuda", "to_device")
_COPYING: Final = frozenset({*_MOVES, *CASTS.values(), "type", "contiguous", "detach", "clone", "pin_memory"})
_FORGOTTEN: Final[dict[str, Any]] = {
    "device": {"device": None},
    "dtype": {"dtype": None},
    "shape": {"shape": ANY_SHAPE},
}


class Labels:
    """Names the tensors of an op after the expressions that gave them."""

    def __init__(self, m: Machine) -> None:
        self._written = set(walk(m.place.node))
        self.tensors: dict[str, Tensor] = {}

    def __call__(self, tensor: Tensor) -> TensorValue:
        source = text_of(tensor.seen) if tensor.seen else "input"
        title = "" if tensor.seen else "its input"
        if not tensor.seen and tensor.made and type(parameter := tensor.made.node) is ast.arg:
            source, title = parameter.arg, ""
        if tensor.seen and tensor.seen not in self._written and not isinstance(tensor.seen, ast.Name | ast.Attribute):
            title = f"the result of {source}"
        self.tensors.setdefault(source, tensor)
        return tensor.value.named(source, title)


def _culprit(mismatch: Mismatch, labels: Labels, weights: Sequence[Tensor]) -> Tensor | None:
    tensors = list(labels.tensors.values())
    named = [labels.tensors[x.source] for x in mismatch.operands if x.source in labels.tensors]
    if not named and isinstance(mismatch.fix, Append | Move) and mismatch.fix.source in labels.tensors:
        named = [labels.tensors[mismatch.fix.source]]
    named = named or tensors
    if mismatch.part == "device" and len(mismatch.operands) != 1:
        on_cpu = [x for x in (*weights, *named, *tensors) if x.value.device == CPU]
        named = [x for x in on_cpu if x.value.shape != ()] or on_cpu or named
    return next(iter(named), None)


def report(
    m: Machine,
    mismatch: Mismatch,
    labels: Labels,
    weights: Sequence[Tensor] = (),
    arguments: Sequence[object] = (),
    is_about_rank: bool = False,
) -> None:
    """`weights` are those of the layer that was called, and `arguments` all that the operation was given."""
    from typednn._check.report.numbers import where_given

    culprit, message = _culprit(mismatch, labels, weights), str(mismatch)
    origin, remedy = culprit.made if culprit else None, _remedy(mismatch.fix)
    if isinstance(mismatch.fix, Append | Move) and is_shortened(str(mismatch.fix)):
        calls = ".to(device)" if type(mismatch.fix) is Move else mismatch.fix.calls
        message, remedy = f'{mismatch.problem}; call {calls} on "{mismatch.fix.source}"', None
    if culprit and mismatch.part == "device":
        origin = culprit.cause.place
        if culprit.value.device == CPU and (fix := _fix_at_cause(culprit, culprit in weights))[0]:
            message, remedy = f"{mismatch.problem}; {fix[0]}", fix[1]
    notes = (
        where_given(m, [*labels.tensors.values()], weights) if mismatch.part == "shape" and not m.run.watched else ()
    )
    dependence.read_operands(m.run, [*labels.tensors.values(), *weights], ())
    numbers = _whole_numbers([*arguments, *(weight.value.shape for weight in weights)])
    if not culprit and mismatch.part == "shape":
        culprit = next((sizes.tensor for sizes in arguments if type(sizes) is Sizes), None)
    operands = [*labels.tensors.values()] or ([culprit] if culprit else [])
    suspect(m, f"{mismatch.part}-mismatch", message, origin, operands, notes, remedy, weights, numbers, is_about_rank)
    # What follows from this mistake is not another one.
    if culprit and culprit in weights:
        forget_placement(m, [frame.receiver for frame in m.run.frames if type(frame.receiver) is Instance])
    for tensor in weights if mismatch.part != "shape" and culprit in weights else (culprit,):
        _forget(m, tensor, mismatch.part)


def report_unpacking(m: Machine, sizes: Sizes, problem: str) -> None:
    operands = [sizes.tensor] if sizes.tensor else []
    suspect(m, "shape-mismatch", f"{problem}; add or drop an axis", None, operands, is_about_rank=True)
    _forget(m, sizes.tensor, "shape")


def _forget(m: Machine, tensor: Tensor | None, part: str) -> None:
    if tensor and not (tensor.is_parameter and part == "shape"):
        m.write(vars(tensor), "value", replace(tensor.value, **_FORGOTTEN[part]))


def _whole_numbers(values: Sequence[object]) -> tuple[int, ...]:
    lists = [value.items if type(value) is Seq else value if isinstance(value, tuple) else (value,) for value in values]
    return tuple(item for items in lists for item in items if type(item) is int)


def watched_here(m: Machine) -> Finding | None:
    """The finding that is being confirmed, if this is its op."""
    watched = m.run.watched
    return watched if watched and span_of(m.place) == watched.span and m.trace == watched.trace else None


def suspect(
    m: Machine,
    code: str,
    message: str,
    origin: Place | None,
    operands: Sequence[Tensor] = (),
    notes: tuple[Note, ...] = (),
    remedy: Remedy | None = None,
    weights: Sequence[Tensor] = (),
    numbers: tuple[int, ...] = (),
    is_about_rank: bool = False,
) -> None:
    from typednn._check.search import suspects

    if code.endswith("-mismatch") and m.expects_error():
        raise Raised(m.external("builtins.RuntimeError"))
    run = m.run
    finding = Finding(
        span_of(m.place),
        code,
        message,
        origin and span_of(origin),
        m.trace,
        tuple(x for x in notes if x.span != span_of(m.place)),
        remedy,
        tuple(tuple(size if type(size) is int else None for size in x.value.shape) for x in operands),
        numbers,
    )
    # Another call may fail on the same line for a reason of its own.
    watched = run.watched
    if watched and watched.span == finding.span and (watched.trace == finding.trace or watched.message == message):
        run.confirmed = finding
        raise Confirmed
    suspects.note(m, finding, origin, operands, weights, is_about_rank)


def _fix_at_cause(culprit: Tensor, is_layer: bool) -> tuple[str, Remedy | None]:
    cause = culprit.cause
    if cause.advice:
        return cause.advice, Remedy(cause.remedy) if cause.remedy else None
    if is_layer or culprit.is_parameter:
        return "move the model with .to(device) before it is called", None
    if cause.factory and (device := _device_at(cause)):
        return f"pass device={device} to {cause.factory}", Remedy("device", device)
    return "", None


def _remedy(fix: Fix) -> Remedy | None:
    if type(fix) is Move and fix.factory:
        return Remedy("device", fix.device)
    return Remedy("replace", fix.code, fix.source) if isinstance(fix, Append | Move) else None


def _is_gpu(value: object) -> bool:
    device = value.value.device if type(value) is Tensor else value
    return value == "cuda" if type(value) is str else isinstance(device, DeviceValue) and device != CPU


def _device_at(cause: Cause) -> str:
    """An expression for the GPU, from the names that existed where the tensor was made."""
    for name, value in cause.names:
        if _is_gpu(value):
            return f"{name}.device" if type(value) is Tensor else str(name)
    for name, value in cause.names:
        if type(value) is Instance and type(held := value.attributes.get("_parameters")) is Map:
            for member, weight in held.items():
                if _is_gpu(weight) and type(member) is str and not member.startswith("_"):
                    return f"{name}.{member}.device"
    return ""


def report_discarded(m: Machine, node: ast.expr, moved: Tensor) -> None:
    """A statement that is only `x.to(device)`, with any casts before or after the move."""
    owner, methods = node, []
    while type(owner) is ast.Call and type(owner.func) is ast.Attribute and owner.func.attr in _COPYING:
        methods.append(owner.func.attr)
        owner = owner.func.value
    method = next((each for each in methods if each in _MOVES), None)
    if not (method and _is_gpu(moved) and _is_variable(owner)):
        return
    source = m.evaluate(owner)
    if type(source) is not Tensor or _is_gpu(source) or not m.frame.is_users or m.expects_error():
        return
    name, m.frame.node = text_of(owner), node
    advice = f'{method}() returns a copy and leaves "{name}" as it was; write {name} = {text_of(node)}'
    source.cause = Cause(m.place, advice=advice)
    if not m.run.watched or m.run.watched.code == "discarded-move":
        suspect(m, "discarded-move", advice, None, remedy=Remedy("assign", source=name))


def _is_variable(node: ast.expr) -> bool:
    if type(node) is ast.Subscript:
        return isinstance(node.slice, ast.Constant | ast.Name) and _is_variable(node.value)
    return type(node) is ast.Name or (type(node) is ast.Attribute and _is_variable(node.value))
