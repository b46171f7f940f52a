"""What was seen at each place, and why each unknown is one. Only a check that shows values keeps these.

An unknown gets its reason at the first expression of the user's that gives it. It takes the reason of what it was
worked out from, if that has one, so a reason names the place where knowledge was first lost.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, Literal, TypeAlias

from typednn._check.machine import Machine, span_of
from typednn._check.report.findings import Span, Why
from typednn._check.tensors.translation import text_of
from typednn._check.values.objects import External, Instance, Map, Opaque, Place, Seq, Tensor, samples
from typednn._rules.sizes import Unknown
from typednn._rules.values import Run, TensorValue

_Part: TypeAlias = Literal["device", "dtype", "shape", "value"]
_MOST_REASONS: Final = 6
_ADVICE: Final[dict[_Part, str]] = {
    "device": "move it with .to(device)",
    "dtype": "convert it, as with .float()",
    "shape": "unpack its shape, as in B, T, width = x.shape",
    "value": "pass it through a function whose parameter has a tensor annotation",
}


def observe(m: Machine, node: ast.expr | ast.arg, value: object, unknown: Opaque | None = None) -> None:
    """The user's code has come by this value here. It has turned out to be what `unknown` stood for."""
    if m.run.watched:
        return
    place = Place(m.frame.scope.source, node)
    m.last_seen[node] = value
    reasons = _reasons(m, place, value, unknown) if isinstance(value, Tensor | Opaque | Instance) else ()
    if place.source.path not in m.project.shown:
        return
    if m.script:
        # A trial's unknown must not speak for what a script has known.
        m.report.unknowns.setdefault(span_of(place), [])
    if type(value) is Tensor:
        if (seen := m.shown.get(node)) is None:
            seen = m.shown[node] = m.report.values.setdefault(span_of(place), [])
        if value.value not in seen:
            seen.append(value.value)
    if reasons and type(value) is not Instance:
        known = m.report.unknowns.setdefault(span_of(place), [])
        known += [why for why in reasons if why not in known][: _MOST_REASONS - len(known)]


def _unknown_parts(value: TensorValue) -> list[_Part]:
    has_shape = not any(isinstance(size, Unknown | Run) for size in value.shape)
    parts: list[tuple[_Part, object]] = [("device", value.device), ("dtype", value.dtype), ("shape", has_shape)]
    return [part for part, known in parts if not known]


def _reasons(m: Machine, place: Place, value: Tensor | Opaque | Instance, unknown: Opaque | None) -> list[Why]:
    known = m.reasons.get(value)
    if type(value) is Instance:
        # A layer that is built with an unknown passes it on to its results.
        if known is None:
            known = m.reasons[value] = list(_inherited(m, place.node))[:1] if value.cls.is_module else []
        return known
    assert not isinstance(value, Instance)
    parts: list[_Part] = _unknown_parts(value.value) if isinstance(value, Tensor) else ["value"]
    known = [why for why in known or () if why.part in parts]
    if len(known) < len(parts):
        origin = value if isinstance(value, Opaque) else unknown
        sources = [*_of_unknown(m, place, origin), *_inherited(m, place.node)]
        for part in parts:
            if all(why.part != part for why in known):
                found = next((why for why in sources if why.part == part), None)
                found = found or next((why for why in sources if why.part == "value" or part == "value"), None)
                known.append(found._replace(part=part) if found else _first_lost(m, place, value, part))
        m.reasons[value] = known
    return known


def _of_unknown(m: Machine, place: Place, unknown: Opaque | None) -> Iterator[Why]:
    while unknown is not None:
        if unknown in m.reasons:
            yield from m.reasons[unknown]
        elif unknown.made and type(parameter := unknown.made.node) is ast.arg:
            reason = f'"{parameter.arg}" is a parameter, and no call that was followed gives it'
            yield Why("value", span_of(unknown.made), reason, "annotate it, or check a script or test that calls this")
        elif unknown.why:
            yield Why("value", span_of(unknown.made or place), unknown.why, "")
        unknown = unknown.parent


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.keyword | ast.Starred | ast.Tuple | ast.List | ast.Slice):
            yield from _operands(part)
        else:
            yield part
    if type(node) is ast.Call and type(node.func) is ast.Attribute:
        yield node.func.value


def _inherited(m: Machine, node: ast.AST) -> Iterator[Why]:
    """The reasons of an expression's operands. What a library that is not followed gives is unknown in any case."""
    if type(node) is ast.Call and _is_outside(m.last_seen.get(node.func)):
        return
    for operand in map(m.last_seen.get, _operands(node)):
        items = operand.items if type(operand) is Seq else operand if isinstance(operand, tuple) else (operand,)
        for item in samples(items):
            if isinstance(item, Tensor | Opaque | Instance):
                yield from m.reasons.get(item, ())


def _is_outside(callee: object) -> bool:
    return type(callee) is External and callee.name.partition(".")[0] not in ("torch", "numpy", "einops")


def _first_lost(m: Machine, place: Place, value: Tensor | Opaque, part: _Part) -> Why:
    node = place.node
    assert isinstance(node, ast.expr | ast.arg)
    if isinstance(value, Tensor) and value.made and type(parameter := value.made.node) is ast.arg:
        reason = f'the annotation of "{parameter.arg}" does not say, and no call that was followed gives it'
        return Why(part, span_of(value.made), reason, "annotate it, or check a script or test that calls this")
    return Why(part, Span.of(place.source.path, node), _explained(m, node, value), _ADVICE[part])


def _explained(m: Machine, node: ast.expr | ast.arg, value: Tensor | Opaque) -> str:
    code = node.arg if isinstance(node, ast.arg) else text_of(node)
    if isinstance(value, Opaque) and value.free:
        return f"{code} comes from outside the program, as from a file, an option or the environment"
    match node:
        case ast.Call(function) if type(callee := m.last_seen.get(function)) is External and _is_outside(callee):
            return f"{callee.name} is not followed"
        case ast.Call(ast.Attribute(owner)) | ast.Subscript(owner) | ast.Attribute(owner):
            held = m.last_seen.get(owner)
            if type(held) is Tensor:
                return f"what {code} gives depends on the values in the tensor, or has no rule"
            if isinstance(held, Seq | Map | tuple):
                return f"which item {code} gives is not known"
    if isinstance(node, ast.Call):
        return f"what {code} gives is not worked out"
    return f"no single value of {code} is known here"
