"""Turns a rule's mismatch into a finding, with its origin and the fix that belongs there."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

from typednn._check.machine import Confirmed, Machine, Raised, Suspect, span_of
from typednn._check.report.findings import Finding, Span
from typednn._check.search import dependence
from typednn._check.tensors.translation import text_of
from typednn._check.values.joining import forget_placement
from typednn._check.values.objects import Cause, Instance, Map, Place, Tensor
from typednn._rules.values import ANY_SHAPE, CPU, DeviceValue, Mismatch, TensorValue

_MOVES: Final = ("to", "cuda", "to_device")
_FORGOTTEN: Final[dict[str, Any]] = {
    "device": {"device": None},
    "dtype": {"dtype": None},
    "shape": {"shape": ANY_SHAPE},
}


class Labels:
    """Names the tensors of an op after the expressions that gave them."""

    def __init__(self, m: Machine) -> None:
        self._written = set(ast.walk(m.place.node))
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
    named = named or [tensor for source, tensor in labels.tensors.items() if f'"{source}"' in str(mismatch)] or tensors
    if mismatch.part == "device":
        on_cpu = [x for x in (*weights, *named, *tensors) if x.value.device == CPU]
        named = [x for x in on_cpu if x.value.shape != ()] or on_cpu or named
    return next(iter(named), None)


def report(m: Machine, mismatch: Mismatch, labels: Labels, weights: Sequence[Tensor] = ()) -> None:
    """`weights` are those of the layer that was called."""
    if m.expects_error():
        raise Raised(m.external("builtins.RuntimeError"))
    culprit, message = _culprit(mismatch, labels, weights), str(mismatch)
    origin = culprit.made if culprit else None
    if culprit and mismatch.part == "device":
        origin = culprit.cause.place
        if culprit.value.device == CPU and (fix := _fix_at_cause(m, culprit, culprit in weights)):
            message = f"{mismatch.problem}; {fix}"
    dependence.read_operands(m.run, [*labels.tensors.values(), *weights], ())
    suspect(m, f"{mismatch.part}-mismatch", message, origin, [*labels.tensors.values(), *weights])
    # What follows from this mistake is not another one.
    if culprit and culprit in weights:
        forget_placement(m, [frame.receiver for frame in m.run.frames if type(frame.receiver) is Instance])
    for tensor in weights if mismatch.part != "shape" and culprit in weights else (culprit,):
        if tensor and not (tensor.is_parameter and mismatch.part == "shape"):
            m.write(vars(tensor), "value", replace(tensor.value, **_FORGOTTEN[mismatch.part]))


def watched_here(m: Machine) -> Finding | None:
    """The finding that is being confirmed, if this is its op."""
    watched = m.run.watched
    return watched if watched and span_of(m.place) == watched.span and m.trace == watched.trace else None


def suspect(m: Machine, code: str, message: str, origin: Place | None, tensors: Sequence[Tensor] = ()) -> None:
    run = m.run
    finding = Finding(span_of(m.place), code, message, origin and span_of(origin), m.trace)
    if run.watched and run.watched.span == finding.span:
        run.confirmed = finding
        raise Confirmed
    opened = sum(guess.bit for guess in run.open)
    guesses, needed = dict(run.path.guesses), run.rests | run.steering | opened
    candidates = [guess for guess in guesses.values() if guess.bit & needed and not guess.forced]
    is_building = any(frame.function and frame.function.name.endswith(".__init__") for frame in run.frames)
    # A library that has refused the arguments that it was tried with was not written for their sizes.
    is_refused = m.script is None and bool(run.stops)
    is_made_up = code in ("shape-mismatch", "dtype-mismatch") and (is_refused or bool(run.rests & dependence.MADE_UP))
    has_default = bool(candidates) and not _option_values(m).isdisjoint(size for x in tensors for size in x.value.shape)
    run.suspects.append(
        Suspect(finding, guesses, run.rests, opened, candidates, run.steps, is_building, is_made_up, has_default)
    )


def _option_values(m: Machine) -> set[object]:
    """The whole numbers among the options of a script that the running functions hold."""
    namespace = m.external("argparse.Namespace")
    held = [value for frame in m.run.frames for value in frame.scope.names.values()]
    options = [value.attributes for value in held if type(value) is Instance and value.cls is namespace]
    return {value for option in options for value in option.values() if type(value) is int and value > 1}


def _fix_at_cause(m: Machine, culprit: Tensor, is_layer: bool) -> str:
    cause = culprit.cause
    if cause.advice:
        return cause.advice
    if is_layer or culprit.is_parameter:
        return "move the model with .to(device) before it is called"
    if cause.factory and (device := _device_at(cause)):
        return f"pass device={device} to {cause.factory}"
    return ""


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
                if _is_gpu(weight) and type(member) is str:
                    return f"{name}.{member}.device"
    return ""


def report_discarded(m: Machine, node: ast.expr, moved: Tensor) -> None:
    """A statement that is only `x.to(device)`."""
    match node:
        case ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as owner, method)) if method in _MOVES:
            source = m.evaluate(owner) if type(owner) is ast.Name else None
            if type(source) is Tensor and source.value.device == CPU and _is_gpu(moved):
                name = text_of(owner)
                source.cause = Cause(
                    Place(m.frame.scope.source, node),
                    advice=f'{method}() returns a copy and leaves "{name}" as it was; write {name} = {text_of(node)}',
                )


def show(m: Machine, node: ast.expr | ast.arg, value: object) -> None:
    if type(value) is not Tensor or m.run.watched:
        return
    if (seen := m.shown.get(node)) is None:
        if (path := m.frame.scope.source.path) not in m.project.shown:
            return
        seen = m.shown[node] = m.report.values.setdefault(Span.of(path, node), [])
    if value.value not in seen:
        seen.append(value.value)
