"""Finds what the code has tested on the way to a line: under `if x.shape[0] == 1:` that size is unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import ComparisonExpr, Context, Expression, MemberExpr, NameExpr, Statement
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from typednn._rules.sizes import Formula
from typednn._rules.values import CASTS, CHOSEN, DTYPES, RUN_TIME, DeviceValue
from typednn.mypy._flow.source import Source, blocks, bound_names, called_name, is_rank, method_owner, statement_lists
from typednn.mypy._types import names, read
from typednn.mypy._types.read import Guarded
from typednn.mypy._types.unify import module_device

_DEVICE_FLAGS: Final = ("is_cuda", "is_cpu", "is_meta", "is_mps", "device")
_ABOUT_DEVICES: Final = re.compile("dev|cuda|gpu|cpu", re.IGNORECASE)
_DTYPE_FLAGS: Final = ("dtype", "is_floating_point")
_ASSERTING: Final = ("_assert", "_check")
_EQUALITIES: Final = {"==", "!=", "in", "not in", "is", "is not"}


def guarded_at(checker: TypeChecker, source: Source, node: Context) -> Guarded:
    guarded = Guarded(precision=any("autocast" in called_name(expr) for expr in source.entered_at(node.line)))
    for test, encloses in tests_before(checker, source, node):
        for expr in () if _rules_out_one_size(checker, source, test, node) else _with_flags(test, source):
            _note(guarded, checker, expr, encloses)
    for name in _set_by_later_rounds(checker, source, node):
        if (tensor := read.tensor_of(_type_of(checker, name))) is not None:
            guarded.ranks = True
            guarded.devices.update([tensor.device.key] if tensor.device else ())
            guarded.dtypes.update([tensor.dtype] if tensor.dtype else ())
    if _may_be_converted(checker, source, node):
        guarded.dtypes.update(dtype for dtype in CASTS if dtype.kind == "float")
    for moved in _moved_unseen(checker, source, node):
        if (device := module_device(_type_of(checker, moved))) is not None:
            guarded.devices.add(device.key)
    return guarded


def _rules_out_one_size(checker: TypeChecker, source: Source, test: Expression, node: Context) -> bool:
    """Past `if n == 1: return x`, `n` is as general as before."""
    branch = source.derived(_early_returns).get(test)
    if branch is None or spans(branch, node) or not isinstance(test, ComparisonExpr) or test.operators != ["=="]:
        return False
    size, number = test.operands
    return isinstance(number, nodes.IntExpr) and isinstance(read.value_of(_type_of(checker, size)), Formula)


def _early_returns(source: Source) -> dict[Expression, nodes.IfStmt]:
    branches = (s for body, _ in statement_lists(source.body, source.tree) for s in body if isinstance(s, nodes.IfStmt))
    return {s.expr[0]: s for s in branches if s.else_body is None and nodes.ReturnStmt in map(type, s.body[0].body)}


def _tests_by_line(source: Source) -> dict[tuple[nodes.FuncItem | None, int], list[tuple[Expression, bool]]]:
    return {}


def tests_before(checker: TypeChecker, source: Source, node: Context) -> list[tuple[Expression, bool]]:
    function, found = checker.scope.top_level_function(), source.derived(_tests_by_line)
    if (key := (function, node.line)) not in found:
        found[key] = list(_tests(function.body.body if function is not None else source.body, node))
    return found[key]


def _set_by_later_rounds(checker: TypeChecker, source: Source, node: Context) -> Iterator[NameExpr]:
    """Under a test of a loop's count, a variable that the loop assigns may never have its first value."""
    tested = {expr.name for test, _ in tests_before(checker, source, node) for expr in _names_in(test)}
    for loop in source.loops:
        if spans(loop.body, node) and tested & {expr.name for expr in _names_in(loop.index)}:
            later = (s for body, _ in statement_lists(loop.body.body, source.tree) for s in body if s.line > node.line)
            bound = {name for statement in later for name in bound_names(statement)}
            yield from (expr for expr in _names_in(node) if expr.name in bound)


def _names_in(node: Context) -> list[NameExpr]:
    return (
        [expr for expr in get_subexpressions(node) if isinstance(expr, NameExpr)]
        if isinstance(node, nodes.Node)
        else []
    )


def _may_be_converted(checker: TypeChecker, source: Source, node: Context) -> bool:
    """Whether the class converts itself, as by `self.double()`, which its members' types do not show."""
    owner = method_owner(checker)
    for call in source.dropped if owner is not None else ():
        if (
            isinstance(call, nodes.CallExpr)
            and isinstance(call.callee, MemberExpr)
            and owner
            and spans(owner.defn, call)
        ):
            parts = get_subexpressions(call)
            names_dtype = "dtype" in call.arg_names or any(
                getattr(part, "name", "") in (*DTYPES, "dtype") for part in parts
            )
            if names_dtype and getattr(call.callee.expr, "name", "") == "self":
                return True
    return False


def _moved_unseen(checker: TypeChecker, source: Source, node: Context) -> Iterator[NameExpr]:
    """Modules that may have moved without their type changing: `self`, and those that an inner function captures."""
    outer, inner = checker.scope.top_level_function(), checker.scope.current_function()
    if outer is None or inner is None:
        return
    for call, moved in source.moves.items():
        if isinstance(moved, NameExpr) and isinstance(moved.node, nodes.Var) and spans(outer, call):
            itself = moved.node.is_self and call.line < node.line and call in source.dropped
            captured = inner is not outer and moved.node.line < inner.line
            if itself or (captured and call.line > (inner.end_line or inner.line)):
                yield moved


def spans(outer: Context, node: Context) -> bool:
    return outer.line <= node.line <= (outer.end_line or outer.line)


def _tests(body: list[Statement], node: Context) -> Iterator[tuple[Expression, bool]]:
    """The tests that decide whether the node runs, and for each whether it is a branch rather than a guard."""
    for statement in body:
        if statement.line > node.line:
            return
        inside = spans(statement, node)
        if isinstance(statement, nodes.AssertStmt):
            yield statement.expr, False
        elif isinstance(statement, nodes.ExpressionStmt) and called_name(statement.expr) in _ASSERTING:
            yield from ((test, False) for test in getattr(statement.expr, "args", ())[:1])
        elif isinstance(statement, nodes.IfStmt):
            last = [block.body[-1] for block in blocks(statement) if block.body]
            leaves = any(isinstance(s, nodes.ReturnStmt | nodes.ContinueStmt | nodes.BreakStmt) for s in last)
            if inside or leaves or any(isinstance(s, nodes.RaiseStmt | nodes.IfStmt) for s in last):
                yield from ((test, inside or leaves) for test in statement.expr)
        elif isinstance(statement, nodes.WhileStmt | nodes.MatchStmt):
            yield statement.expr if isinstance(statement, nodes.WhileStmt) else statement.subject, True
        if isinstance(statement, nodes.FuncDef | nodes.Decorator) and inside:
            function = statement.func if isinstance(statement, nodes.Decorator) else statement
            yield from _tests(function.body.body, node)
        elif blocks(statement):
            for block in blocks(statement):
                if spans(block, node) or not isinstance(statement, nodes.IfStmt) or not inside:
                    yield from _tests(block.body, node)
        elif inside:
            for expr in get_subexpressions(statement):
                if isinstance(expr, nodes.ConditionalExpr):
                    yield expr.cond, True
                elif isinstance(expr, nodes.GeneratorExpr):
                    yield from ((test, True) for tests in expr.condlists for test in tests)


def _with_flags(test: Expression, source: Source) -> Iterator[Expression]:
    """The parts of a test, and those of the comparisons that were stored in the flags it reads."""
    for expr in get_subexpressions(test):
        yield expr
        if isinstance(expr, NameExpr | MemberExpr):
            for value in source.assigned.get(expr.name, ()):
                logical = isinstance(value, nodes.OpExpr) and value.op in ("and", "or")
                if (
                    logical
                    or isinstance(value, ComparisonExpr | nodes.UnaryExpr)
                    or called_name(value) == "is_available"
                ):
                    yield from get_subexpressions(value)
    if not isinstance(test, ComparisonExpr):
        # A `match` subject, or a size tested for being zero.
        yield ComparisonExpr(["=="], [test, test])


def _type_of(checker: TypeChecker, expr: Expression) -> Type:
    known = checker.lookup_type_or_none(expr)
    if known is not None:
        return known
    # The daemon rechecks one function at a time, so a flag set in another has no stored type.
    node = expr.node if isinstance(expr, NameExpr) else None
    return (node.type if isinstance(node, nodes.Var) else None) or names.ANY


def _note(guarded: Guarded, checker: TypeChecker, expr: Expression, encloses: bool) -> None:
    if isinstance(expr, NameExpr | MemberExpr) and _ABOUT_DEVICES.search(expr.name):
        guarded.devices.add(RUN_TIME.key)
    if isinstance(expr, ComparisonExpr):
        # A guard such as `assert length <= limit` says nothing that could make two sizes equal.
        if encloses or _EQUALITIES & set(expr.operators):
            for operand in expr.operands:
                _note_compared(guarded, checker, operand)
    elif called_name(expr) == "is_available":
        guarded.devices.update((CHOSEN.key, RUN_TIME.key))
    elif isinstance(expr, MemberExpr) and expr.name in _DEVICE_FLAGS + _DTYPE_FLAGS:
        owner = _type_of(checker, expr.expr)
        tensor = read.tensor_of(owner)
        device = tensor.device if tensor else module_device(owner)
        if expr.name in _DEVICE_FLAGS and device is not None:
            guarded.devices.add(device.key)
        if expr.name in _DTYPE_FLAGS and tensor is not None and tensor.dtype is not None:
            guarded.dtypes.add(tensor.dtype)
    elif isinstance(expr, NameExpr | MemberExpr):
        if isinstance(named := read.value_of(_type_of(checker, expr)), DeviceValue):
            guarded.devices.add(named.key)


def _note_compared(guarded: Guarded, checker: TypeChecker, operand: Expression) -> None:
    guarded.ranks |= is_rank(operand)
    if isinstance(operand, nodes.IntExpr | nodes.TupleExpr) and not any(
        isinstance(part, NameExpr) for part in get_subexpressions(operand)
    ):
        return
    value = read.value_of(_type_of(checker, operand))
    for size in value if isinstance(value, tuple) else [value]:
        if isinstance(size, int | Formula) and not isinstance(size, bool):
            guarded.sizes.add(size)
