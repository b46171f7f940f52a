"""The opt-in code `unchecked-tensor`: the calls at which a known device or shape becomes unknown."""

from __future__ import annotations

from typing import Final

from mypy.errorcodes import ErrorCode
from mypy.nodes import AssignmentStmt, CallExpr, ClassDef, Expression, MemberExpr, MypyFile
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, Type, get_proper_type

from typednn._rules.table import all_ops
from typednn._rules.values import ANY_SHAPE, TensorValue
from typednn.mypy._expressions import source_text
from typednn.mypy._flow.inserted_hooks import Steps
from typednn.mypy._flow.source import Source, called_name, imports_typednn, is_probe, statement_lists
from typednn.mypy._site import Site
from typednn.mypy._types import names, read

CODE: Final = ErrorCode("unchecked-tensor", "Show where a device or shape becomes unknown", "typednn", False)
REPORT: Final = "report"


def _assignments(tree: MypyFile) -> list[AssignmentStmt]:
    bodies = (body for body, scope in statement_lists(tree.defs, tree) if not isinstance(scope, ClassDef))
    return [statement for body in bodies for statement in body if isinstance(statement, AssignmentStmt)]


def plan_steps(tree: MypyFile, steps: Steps) -> None:
    """Asks to see each assignment once it is checked. A probe would hide a TypeVar or an alias from mypy."""
    for statement in _assignments(tree) if imports_typednn(tree) else ():
        if any(isinstance(expr, CallExpr) for expr in get_subexpressions(statement.rvalue)):
            steps.after(statement, REPORT, ["value"])


def _values_by_place(source: Source) -> dict[tuple[int, int], Expression]:
    return {(statement.line, statement.column): statement.rvalue for statement in _assignments(source.tree)}


def report_assignment(site: Site) -> None:
    value = site.source.derived(_values_by_place)[site.node.line, site.node.column]
    if not is_probe(value):  # A probe has made its own report.
        report(site, value)


def report(site: Site, value: Expression) -> None:
    def type_of(expr: Expression) -> Type:
        return site.checker.lookup_type_or_none(expr) or names.ANY

    for call in get_subexpressions(value) if site.checker.errors.is_error_code_enabled(CODE) else ():
        if isinstance(call, CallExpr) and not is_probe(call) and (typ := site.checker.lookup_type_or_none(call)):
            inputs = [*call.args, *([call.callee.expr] if isinstance(call.callee, MemberExpr) else [])]
            given = [tensor for expr in inputs if (tensor := read.tensor_of(type_of(expr)))]
            result = TensorValue() if isinstance(get_proper_type(typ), AnyType) else read.tensor_of(typ)
            if given and result is not None and (lost := _lost(given, result)):
                why = _reason(call, typ, type_of(call.callee))
                site.checker.fail(f'the {lost} of "{source_text(call)}" is unknown: {why}', call, code=CODE)


def _lost(given: list[TensorValue], result: TensorValue) -> str:
    device = result.device is None and all(x.device is not None for x in given)
    shape = result.shape == ANY_SHAPE and all(x.shape != ANY_SHAPE for x in given)
    return " and ".join(["device"] * device + ["shape"] * shape)


def _reason(call: CallExpr, result: Type, callee: Type) -> str:
    name = source_text(call.callee)
    if isinstance(get_proper_type(callee), AnyType):
        return f'"{name}" has no type'
    if names.is_a(get_proper_type(callee), names.TORCH_MODULE):
        return f'the layers or the forward of "{name}" do not say; annotate its forward, or the result'
    if names.class_name(result) != names.TENSOR:
        return f'"{name}" is not declared to return a typed tensor; annotate it, or the result'
    has_rule = any(rule.endswith(f".{called_name(call)}") for rule in all_ops())
    return "it depends on an argument that is not known" if has_rule else f'typednn has no rule for "{name}"'
