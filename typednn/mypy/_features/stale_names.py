"""Variables that are rebound out of mypy's sight: after a closure captured them, through `nonlocal` or `global`,
by `:=` in a comprehension, or by a reshaping in place under another name. Their devices and sizes are forgotten,
at steps inserted for the purpose.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Final

from mypy import nodes
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Context, Expression, FuncDef, MemberExpr, MypyFile, NameExpr, Node, Statement, Var
from mypy.server.subexpr import get_subexpressions
from mypy.typeops import make_simplified_union
from mypy.types import PartialType

from typednn._rules.table import RESHAPING
from typednn.mypy._features.members import is_unannotated, overwrite
from typednn.mypy._flow.inserted_hooks import Steps
from typednn.mypy._flow.source import (
    Scope,
    bound_names,
    chain_start,
    own_expressions,
    paired_values,
    statement_lists,
    unprobed,
)
from typednn.mypy._site import Site
from typednn.mypy._types.transform import mentions_ours
from typednn.mypy._types.widening import forgotten

# From here on nothing is known of the variable.
FORGET: Final = "forget"
# Nothing is known of it in the function that is defined next, which may be called after it is rebound.
CAPTURE: Final = "capture"
_COMPREHENSIONS: Final = (nodes.GeneratorExpr, nodes.DictionaryComprehension)


def plan_steps(tree: MypyFile, steps: Steps) -> None:
    by_scope: defaultdict[Scope, list[Statement]] = defaultdict(list)
    for body, scope in statement_lists(tree.defs, tree):
        by_scope[scope] += body
    # Few files have these, and looking for them in each statement would be slow.
    changes_inline = any(type(expr) is nodes.AssignmentExpr or _reshaped(expr) for expr in get_subexpressions(tree))
    for scope, statements in by_scope.items():
        inline: defaultdict[Statement, set[str]] = defaultdict(set)
        for statement in statements if changes_inline else ():
            steps.before(statement, FORGET, _assigned_in_comprehensions(statement))
            parts = own_expressions(statement)
            reshaped = {name for part in parts if (name := _reshaped(part))}
            aliases = _with_aliases(reshaped, statements)
            if not isinstance(statement, nodes.ReturnStmt | nodes.RaiseStmt):
                steps.after(statement, FORGET, aliases - reshaped)
            inline[statement] = aliases | {part.target.name for part in parts if isinstance(part, nodes.AssignmentExpr)}
        if not isinstance(scope, nodes.ClassDef):
            _plan_scope(scope, statements, inline, steps)


def _reshaped(expr: Expression) -> str | None:
    """The variable whose shape this changes, if it is a call such as `x.mul_(2).t_()`."""
    callee = expr.callee if type(expr) is CallExpr else None
    if not isinstance(callee, MemberExpr) or not callee.name.endswith("_") or not RESHAPING.fullmatch(callee.name):
        return None
    tensor = chain_start(callee.expr)
    return tensor.name if isinstance(tensor, NameExpr) else None


def _with_aliases(names: set[str], statements: list[Statement]) -> set[str]:
    """The names, and those that `a = b` or `a = b = value` may have made stand for the same objects."""
    rows = [s for s in statements if isinstance(s, nodes.AssignmentStmt)] if names else []
    groups = [group for s in rows for group in ([*s.lvalues, s.rvalue], *paired_values(s))]
    linked = [{expr.name for expr in map(unprobed, group) if isinstance(expr, NameExpr)} - {"None"} for group in groups]
    while more := {name for group in linked if group & names for name in group} - names:
        names = names | more
    return names


def _plan_scope(scope: Scope, statements: list[Statement], inline: Mapping[Statement, set[str]], steps: Steps) -> None:
    """`inline` has the names that each statement changes other than as its targets."""

    def rebound(statement: Statement) -> set[str]:
        return bound_names(statement) | inline[statement]

    def rebound_after(place: Context) -> set[str]:
        return {name for statement in statements if statement.line > place.line for name in rebound(statement)}

    shared: set[str] = set()
    for statement in statements:
        if isinstance(statement, FuncDef | nodes.Decorator | nodes.ClassDef):
            local, outer = _names_bound_inside(statement, scope)
            shared |= outer
            # mypy checks the functions of a module after all its top level, and so knows what a global may hold.
            if isinstance(scope, FuncDef):
                captured = _names_read(statement) - local
                # mypy keeps what it knows of a captured variable unless it sees an assignment to it further down.
                unseen = {name for later, names in inline.items() if later.line > statement.line for name in names}
                steps.before(statement, FORGET, outer | (captured & unseen))
                steps.before(statement, CAPTURE, captured & rebound_after(statement))
        elif isinstance(statement, nodes.AssignmentStmt):
            # No hook sees the list that a starred target gets, and of a union of lists mypy calls none either.
            parts = [part for row in statement.lvalues for part in getattr(row, "items", ())]
            starred = {getattr(part.expr, "name", "") for part in parts if isinstance(part, nodes.StarExpr)}
            others = (bound_names(other) for other in statements if other is not statement and starred)
            steps.after(statement, FORGET, starred & set().union(*others))
            if isinstance(function := unprobed(statement.rvalue), nodes.LambdaExpr):
                captured = _names_read(function) - set(function.arg_names)
                steps.before(statement, FORGET, captured & rebound_after(statement))
    for statement in statements if shared else ():
        steps.after(statement, FORGET, shared & rebound(statement))


def _names_bound_inside(definition: Statement, scope: Scope) -> tuple[set[str | None], set[str]]:
    """The names that a function or class binds for itself, and those that it rebinds for the scope around it."""
    declaration = nodes.NonlocalDecl if isinstance(scope, FuncDef) else nodes.GlobalDecl
    bound: set[str | None] = set()
    declared: set[str] = set()
    for body, inner in statement_lists([definition], scope):
        bound.update(inner.arg_names if isinstance(inner, FuncDef) and inner is not scope else ())
        for statement in body:
            bound.update(bound_names(statement))
            declared.update(statement.names if isinstance(statement, declaration) else ())
    return bound, declared & bound


def _names_read(node: Node) -> set[str]:
    return {expr.name for expr in get_subexpressions(node) if isinstance(expr, NameExpr)}


def _assigned_in_comprehensions(statement: Statement) -> set[str]:
    if not isinstance(statement, nodes.AssignmentStmt | nodes.ExpressionStmt | nodes.ReturnStmt):
        return set()
    loops = (expr for expr in get_subexpressions(statement) if isinstance(expr, _COMPREHENSIONS))
    inside = (expr for loop in loops for expr in get_subexpressions(loop))
    return {expr.target.name for expr in inside if isinstance(expr, nodes.AssignmentExpr)}


def _variables(site: Site, names: list[str]) -> Iterator[tuple[Var, NameExpr]]:
    function = site.checker.scope.current_function()
    exprs = get_subexpressions(function) if function else site.source.expressions
    found = {expr.node: expr for expr in exprs if isinstance(expr, NameExpr) and expr.name in names}
    for variable, expr in found.items():
        if isinstance(variable, Var) and site.owns(variable) and (is_unannotated(variable) or variable.is_argument):
            yield variable, expr


def forget(site: Site, names: list[str], *, only_inside: bool) -> None:
    for variable, expr in _variables(site, names):
        declared = variable.type
        if declared is None or isinstance(declared, PartialType):
            continue
        current = site.checker.binder.get(expr) or declared
        if not mentions_ours(declared) and not mentions_ours(current):
            continue
        site.declare(expr, variable, make_simplified_union([forgotten(declared)]))
        if not only_inside and (key := literal_hash(expr)) is not None:
            overwrite(site, key, ("builtins.list",), forgotten)
        site.put(expr, current if only_inside else forgotten(current))
