"""Whether a name that a loop assigns means one value wherever its type can be seen, and not one for each round."""

from __future__ import annotations

from mypy import nodes
from mypy.nodes import AssignmentStmt, CallExpr, Expression, MemberExpr, MypyFile, NameExpr, Statement
from mypy.server.subexpr import get_subexpressions

from typednn.mypy._flow.source import (
    STORING_ONE,
    STORING_SEVERAL,
    Scope,
    added_to,
    bound_by,
    bound_names,
    called_name,
    statement_lists,
)
from typednn.mypy._types.memory import remembered

Loop = nodes.ForStmt | nodes.WhileStmt


@remembered
def _names(node: Expression | Statement) -> set[str]:
    """The variables and attributes in it, but for those of which only a number is kept, as in `loss.item()`."""
    parts = get_subexpressions(node)
    numbers = (part for part in parts if isinstance(part, CallExpr) and called_name(part) == "item")
    dropped = {inner for number in numbers for inner in get_subexpressions(number)}
    kept = (part for part in parts if isinstance(part, NameExpr | MemberExpr) and part not in dropped)
    # In `loss = self.loss(x)` the two have nothing to do with each other.
    return {f".{part.name}" if isinstance(part, MemberExpr) else part.name for part in kept}


@remembered
def _flows(scope: Scope) -> list[tuple[set[str], set[str]]]:
    """For each statement, the names that it reads and those that it may put them in."""
    body: list[Statement] = scope.defs if isinstance(scope, MypyFile) else [scope]
    return [
        (_names(statement.expr if isinstance(statement, nodes.ForStmt) else statement), set().union(*map(_names, into)))
        for statements, _ in statement_lists(body, scope)
        for statement in statements
        if (into := [*bound_by(statement), *added_to(statement, STORING_ONE + STORING_SEVERAL)])
    ]


def stays_in_its_round(name: str, loop: Loop, scope: Scope) -> bool:
    """Whether all that is made with the name is made anew, in each round, before it is used."""
    flows, made = _flows(scope), {name}
    while more := {target for read, targets in flows if read & made for target in targets} - made:
        made |= more
    if any(isinstance(part, nodes.AssignmentExpr) for part in get_subexpressions(loop)):
        return False
    for statement in loop.body.body:
        fresh = bound_names(statement) - _names(statement.rvalue) if isinstance(statement, AssignmentStmt) else set()
        if made & _names(statement) - fresh:
            return False
        made -= fresh
    return True
