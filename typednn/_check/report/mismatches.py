"""Turns a rule's mismatch into a finding, with its origin and the fix that belongs there."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

from typednn._check.machine import Confirmed, Frame, Machine, Raised, Suspect, span_of
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.findings import EXACT, Finding, Note, Notice, Remedy
from typednn._check.report.numbers import where_given
from typednn._check.search import dependence
from typednn._check.search.paths import Guess
from typednn._check.search.switches import refuses_other_setups
from typednn._check.tensors.translation import text_of
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import forget_placement, reachable
from typednn._check.values.objects import Cause, Instance, Map, Names, Place, Seq, Tensor
from typednn._rules.fixes import Append, Fix, Move
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, ANY_SHAPE, CASTS, CPU, DeviceValue, Mismatch, TensorValue

_MOVES: Final = ("to", "cuda", "to_device")
_COPYING: Final = frozenset({*_MOVES, *CASTS.values(), "type", "contiguous", "detach", "clone", "pin_memory"})
_HOLDING_TENSORS: Final = re.compile(r"(?i)(tensor|parameter|list|tuple|dict|mapping|sequence|iterable)$")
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
    if mismatch.part == "device":
        on_cpu = [x for x in (*weights, *named, *tensors) if x.value.device == CPU]
        named = [x for x in on_cpu if x.value.shape != ()] or on_cpu or named
    return next(iter(named), None)


def report(
    m: Machine, mismatch: Mismatch, labels: Labels, weights: Sequence[Tensor] = (), arguments: Sequence[object] = ()
) -> None:
    """`weights` are those of the layer that was called, and `arguments` all that the operation was given."""
    if m.expects_error():
        raise Raised(m.external("builtins.RuntimeError"))
    culprit, message = _culprit(mismatch, labels, weights), str(mismatch)
    origin, remedy = culprit.made if culprit else None, _remedy(mismatch.fix)
    if culprit and mismatch.part == "device":
        origin = culprit.cause.place
        if culprit.value.device == CPU and (fix := _fix_at_cause(culprit, culprit in weights))[0]:
            message, remedy = f"{mismatch.problem}; {fix[0]}", fix[1]
    notes = (
        where_given(m, [*labels.tensors.values()], weights) if mismatch.part == "shape" and not m.run.watched else ()
    )
    dependence.read_operands(m.run, [*labels.tensors.values(), *weights], ())
    numbers = _whole_numbers([*arguments, *(weight.value.shape for weight in weights)])
    code, operands = f"{mismatch.part}-mismatch", [*labels.tensors.values()]
    suspect(m, code, message, origin, operands, notes, remedy, weights, numbers)
    # What follows from this mistake is not another one.
    if culprit and culprit in weights:
        forget_placement(m, [frame.receiver for frame in m.run.frames if type(frame.receiver) is Instance])
    for tensor in weights if mismatch.part != "shape" and culprit in weights else (culprit,):
        if tensor and not (tensor.is_parameter and mismatch.part == "shape"):
            m.write(vars(tensor), "value", replace(tensor.value, **_FORGOTTEN[mismatch.part]))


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
) -> None:
    run, tensors = m.run, (*operands, *weights)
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
    if origin and m.script and _came_through_decorator(m, origin):
        m.report.held_back.append(Notice(*finding.span[:2], message))
        return
    opened = sum(guess.bit for guess in run.open)
    guesses, needed = dict(run.path.guesses), run.rests | run.steering | opened
    candidates = [guess for guess in guesses.values() if guess.bit & needed and not guess.forced]
    is_building = any(frame.function and frame.function.name.endswith(".__init__") for frame in run.frames)
    # A library that has refused the arguments that it was tried with was not written for them.
    is_refused = m.script is None and bool(run.stops)
    is_made_up = is_refused or (code in EXACT and bool(run.rests & dependence.MADE_UP))
    if code == "shape-mismatch" and any(
        x.finding.code == code and x.finding.span != finding.span for x in run.suspects
    ):
        # Axes that an earlier mistake has left unknown have been broadcast with known ones.
        is_made_up |= any(ANY_RUN in x.value.shape and len(x.value.shape) > 3 for x in operands)
    has_default = bool(candidates or m.chosen) and not _option_values(m).isdisjoint(
        size for x in tensors for size in x.value.shape
    )
    sizes = frozenset(size for x in tensors for size in x.value.shape).union(numbers)
    functions: frozenset[ast.AST] = frozenset()
    if m.script is None and code == "device-mismatch":
        functions = frozenset(node for node in run.called if m.reached.get(node) not in m.models)
        is_made_up |= origin is not None and _is_configured_cpu(m, origin)
        is_made_up |= any(_finds_an_object(guess) for guess in candidates if guess.bit & opened)
    elif code == "device-mismatch":
        is_made_up |= any(refuses_other_setups(source.tree, node) for (source, node), *_ in run.stops)
    is_made_up |= any(_denies_a_tensor(m, guess) for guess in candidates)
    placed = frozenset(x.cause.place.node for x in operands if x.cause.place and x.value.device != CPU)
    facts = (
        is_building,
        is_made_up,
        has_default,
        sizes,
        functions,
        placed,
        _around(m) if candidates else frozenset(),
        _guards(m, operands),
    )
    run.suspects.append(Suspect(finding, guesses, run.rests, opened, candidates, run.steps, *facts))


def _around(m: Machine) -> frozenset[ast.AST]:
    """The parts of the tests whose first arms are running. One may have been answered by an earlier guess."""
    parts: list[ast.AST] = []
    for frame in (frame for frame in m.run.frames if frame.is_users):
        for node in walk(frame.function.node if frame.function else frame.scope.source.tree):
            if type(node) is ast.If and node.body[0].lineno <= frame.node.lineno <= (node.body[-1].end_lineno or 0):
                parts += walk(node.test)
    return frozenset(parts)


def _guards(m: Machine, operands: Sequence[Tensor]) -> int:
    """The bits of this call's open guesses whose tests name an operand."""
    names = {name for name, value in m.frame.scope.names.items() if any(value is operand for operand in operands)}
    own = [guess for guess in m.run.open if guess.site[1] is m.caller]
    return sum(x.bit for x in own if any(getattr(node, "id", "") in names for node in walk(x.site[0])))


def _denies_a_tensor(m: Machine, guess: Guess) -> bool:
    """Whether it says that something is no tensor, which the path has since taken for one."""
    match guess.about.test:
        case ("isinstance", subject, list(names)) if not guess.answer and "torch.Tensor" in names:
            return type(m.run.path.values.get(subject)) is Tensor
    return False


def _finds_an_object(guess: Guess) -> bool:
    """Whether it says that an argument which a trial has put on the GPU is an object such as a loader."""
    match guess.about.test:
        case ("isinstance", subject, list(names)) if guess.answer and subject.on_gpu:
            return not any(type(name) is str and _HOLDING_TENSORS.search(name) for name in names)
    return False


def _came_through_decorator(m: Machine, origin: Place) -> bool:
    """Whether what was made there is an argument of a function whose unread decorator may have moved or cast it."""
    for frame in m.run.frames:
        if frame.function and Hidden.WRAPPED in frame.function.attributes:
            names = frame.scope.names
            born = names.born if type(names) is Names else 0
            given = [names.get(parameter.arg) for parameter in frame.function.node.args.args]
            tensors = [x for x in reachable(m, given, into_objects=False) if type(x) is Tensor and x.born < born]
            if any(origin in (x.made, x.cause.place) for x in tensors):
                return True
    return False


def _is_configured_cpu(m: Machine, origin: Place) -> bool:
    """Whether a tensor was put where a variable of its file says, which whoever wants a GPU would change."""
    scope = m.modules.get(origin.source)
    calls = [x for x in _calls_on_line(origin.source, origin.node.lineno) if origin.node in (x, *walk(x.func))]
    for node in [part for call in calls for part in (*call.args, *(keyword.value for keyword in call.keywords))]:
        root = node.value if type(node) is ast.Attribute else node
        if scope and type(root) is ast.Name and not _is_local(m, origin, root.id):
            m.enter(Frame(scope, node, is_users=False))
            try:
                value = m.evaluate(node)
            finally:
                m.leave()
            if type(value) in (str, DeviceValue) and str(value) == "cpu":
                return True
    return False


def _is_local(m: Machine, origin: Place, name: str) -> bool:
    functions = [
        x for x in m.run.called if getattr(x, "lineno", 0) <= origin.node.lineno <= getattr(x, "end_lineno", 0)
    ]
    for node in (part for function in functions if m.reached[function] is origin.source for part in walk(function)):
        match node:
            case ast.arg(bound) | ast.Name(bound, ast.Store()) if bound == name:
                return True
    return False


@lru_cache(maxsize=64)
def _calls_on_line(source: Source, line: int) -> list[ast.Call]:
    tops = [node for node in source.tree.body if node.lineno <= line <= (node.end_lineno or 0)]
    return [x for top in tops for x in walk(top) if type(x) is ast.Call and x.lineno <= line <= (x.end_lineno or 0)]


def _option_values(m: Machine) -> set[object]:
    """The whole numbers among the options of a script that the running functions hold."""
    namespace = m.external("argparse.Namespace")
    held = [value for frame in m.run.frames for value in frame.scope.names.values()]
    options = [value.attributes for value in held if type(value) is Instance and value.cls is namespace]
    return {value for option in options for value in option.values() if type(value) is int and value > 1}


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
