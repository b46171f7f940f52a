"""The opt-in code `unchecked-tensor`: the places at which a known device, shape or axis becomes unknown."""

from typing import Final

from mypy import nodes
from mypy.errorcodes import ErrorCode
from mypy.types import AnyType

from typednn._rules.sizes import Unknown
from typednn._rules.table import all_ops
from typednn._rules.values import ANY_RUN, ANY_SHAPE, TensorValue, show
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text
from typednn.mypy._features.loops import rounds
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.inserted_hooks import Step
from typednn.mypy._flow.syntax import called_name, children, imports_typednn, is_probe, receiver_of
from typednn.mypy._site import Site
from typednn.mypy._types import names, read

CODE: Final = ErrorCode("unchecked-tensor", "Show where a device or shape becomes unknown", "typednn", False)
REPORT: Final = "report"
_Computed = nodes.CallExpr | nodes.IndexExpr | nodes.OpExpr


def plan(index: Index) -> list[Step]:
    """Asks to see each statement once it is checked. A probe would hide a TypeVar or an alias from mypy."""
    statements = [*index.of_kind(nodes.AssignmentStmt), *index.of_kind(nodes.ExpressionStmt)]
    computing = (s for s in statements if any(isinstance(part, _Computed) for part in index.inside(s)))
    return [Step(REPORT, "after", statement) for statement in computing] if imports_typednn(index.tree) else []


def report_statement(site: Site, step: Step) -> None:
    value = step.statement.rvalue if isinstance(step.statement, nodes.AssignmentStmt) else step.statement
    if not is_probe(value):  # A probe has made its own report.
        report(site, value)


def report(site: Site, value: nodes.Context) -> None:
    for part in site.index.inside(value) if internals.is_enabled(site.checker, CODE) else ():
        if isinstance(part, _Computed) and site.checker.lookup_type_or_none(part):
            if not site.index.is_dropped(part) and (loss := _loss(site, part)):
                site.checker.fail(internals.reported_at(site.checker, part, CODE) or loss, part, code=CODE)


def _loss(site: Site, expr: nodes.Expression) -> str:
    parts = (part for part in (receiver_of(expr), *children(expr)) if isinstance(part, nodes.Expression))
    inputs = {part: tensor for part in parts if (tensor := read.tensor_of(site.type_of(part)))}
    typ, given = site.type_of(expr), list(inputs.values())
    result = TensorValue() if isinstance(typ, AnyType) else read.tensor_of(typ)
    if not given or result is None:
        return ""
    lost = ["device"] if result.device is None and all(x.device is not None for x in given) else []
    if result.shape == ANY_SHAPE and all(x.shape != ANY_SHAPE for x in given):
        lost.append("shape")
    if lost:
        return f'the {" and ".join(lost)} of "{source_text(expr)}" is unknown: {_reason(site, expr)}'
    if _gaps(result) > max(map(_gaps, given)):
        return _axis_lost(expr, result, _reason(site, expr))
    # A loop with a known count has each round checked, whatever mypy makes of them all.
    if not any(rounds(site, holder) for holder in site.index.around(expr)):
        for part, x in inputs.items():
            options = filter(None, map(read.tensor_of, read.union_items(site.type_of(part))))
            if _gaps(x) > min(map(_gaps, options), default=_gaps(x)):
                return _axis_lost(part, x, "it differs between paths or rounds; annotate it if you know better")
    return ""


def _axis_lost(expr: nodes.Expression, x: TensorValue, reason: str) -> str:
    return f'an axis of "{source_text(expr)}" is unknown, leaving {show(x.shape)}: {reason}'


def _gaps(x: TensorValue) -> tuple[bool, int]:
    return ANY_RUN in x.shape, sum(isinstance(size, Unknown) for size in x.shape)


def _reason(site: Site, expr: nodes.Expression) -> str:
    if isinstance(expr, nodes.CallExpr):
        name, callee = source_text(expr.callee), site.type_of(expr.callee)
        if isinstance(callee, AnyType):
            return f'"{name}" has no type'
        if names.is_a(callee, names.TORCH_MODULE):
            return f'the layers or the forward of "{name}" do not say; annotate its forward, or the result'
        if names.class_name(site.type_of(expr)) != names.TENSOR:
            return f'"{name}" is not declared to return a typed tensor; annotate it, or the result'
        if not any(rule.endswith(f".{called_name(expr)}") for rule in all_ops()):
            return f'typednn has no rule for "{name}"'
    return "it depends on an argument that is not known"
