"""Whether the branches that lead to a value can all be taken on the way to a line that uses it.

Tests are not evaluated. Two that read the same name are taken to be linked, and then nothing is certain.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
from typing import Final

from mypy import nodes
from mypy.nodes import Expression, MemberExpr, NameExpr
from mypy.server.subexpr import get_subexpressions

from typednn.mypy._flow.guards import spans, tests_before
from typednn.mypy._flow.inserted_hooks import names_device
from typednn.mypy._flow.origins import Choice, chain, inside
from typednn.mypy._flow.source import Source, bound_names, called_name
from typednn.mypy._site import Site

# A test that reads one of these may be there to rule out a mismatch of that kind.
_FACTS: Final = {
    "device": {"device", "is_cuda", "is_cpu", "is_meta", "is_mps", "get_device"},
    "dtype": {"dtype", "is_floating_point", "is_complex"},
    "shape": {"shape", "size", "dim", "ndim", "ndimension", "numel", "len"},
}
_TELLING_CALLS: Final = {"is_available", "bool", "getattr", "get"}.union(*_FACTS.values())
_FLAGS: Final = (nodes.ComparisonExpr, nodes.UnaryExpr, nodes.IndexExpr, NameExpr, MemberExpr)
_LOOPS: Final = (nodes.ForStmt, nodes.WhileStmt)


def _tests(choice: Choice) -> list[Expression]:
    if isinstance(choice, nodes.IfStmt):
        return [link.expr[0] for link in chain(choice)]
    if isinstance(choice, nodes.ConditionalExpr):
        return [choice.cond]
    return [choice.expr] if isinstance(choice, nodes.WhileStmt) else []


def _clauses(test: Expression) -> list[Expression]:
    is_joined = isinstance(test, nodes.OpExpr) and test.op in ("and", "or")
    return _clauses(test.left) + _clauses(test.right) if is_joined and isinstance(test, nodes.OpExpr) else [test]


def _is_flag(value: Expression) -> bool:
    logical = isinstance(value, nodes.OpExpr) and value.op in ("and", "or")
    return logical or isinstance(value, _FLAGS) or called_name(value) in _TELLING_CALLS


def _reads(tests: Iterable[Expression], source: Source, depth: int = 2) -> Iterator[NameExpr | MemberExpr]:
    """The names in the tests, and in those that were stored in the flags that they read."""
    for expr in (expr for test in tests for expr in get_subexpressions(test)):
        if isinstance(expr, NameExpr | MemberExpr):
            yield expr
            if depth:
                yield from _reads(filter(_is_flag, source.assigned.get(expr.name, ())), source, depth - 1)


def _subjects(tests: Iterable[Expression], source: Source) -> set[str]:
    """What the tests are about: `flag` for `args.flag`, and not `args`, `None` or `isinstance`."""
    reads = list(_reads(tests, source))
    owners = {expr.expr for expr in reads if isinstance(expr, MemberExpr) and expr not in source.callees}
    return {expr.name for expr in reads if expr not in owners and not expr.fullname.startswith("builtins.")}


def _device_flags(source: Source) -> set[str]:
    choices = (expr for expr in source.expressions if isinstance(expr, nodes.ConditionalExpr) and names_device(expr))
    return _subjects((choice.cond for choice in choices), source) | {"is_available"}


class Path:
    """The choices that lead to a value, and the tests that guard its use."""

    def __init__(self, site: Site, choices: Collection[Choice]) -> None:
        self.source, self.node, self.choices = site.source, site.node, choices
        behind = [choice for choice in choices if isinstance(choice, _LOOPS) or not spans(choice, site.node)]
        own = {test for choice in behind for test in _tests(choice)}
        self.guards = [test for test, _ in tests_before(site.checker, site.source, site.node) if test not in own]
        self.tests = [test for choice in choices for test in _tests(choice)]

    def is_certain(self) -> bool:
        guarded = _subjects(self.guards, self.source)
        if any(self._depends_on(choice, guarded, self.guards) for choice in self.choices):
            return False
        pairs = (pair for pair in combinations(self.choices, 2) if not all(isinstance(c, _LOOPS) for c in pair))
        return not any(
            self._depends_on(first, _subjects(_tests(second), self.source), _tests(second))
            for pair in pairs
            for first, second in (pair, pair[::-1])
        )

    def _depends_on(self, choice: Choice, subjects: set[str], tests: list[Expression]) -> bool:
        """Whether the tests, which are about those subjects, may tell how the choice went."""
        changing = {choice.variable.name} if isinstance(choice, nodes.Argument) else set()
        if isinstance(choice, _LOOPS):
            changing = {name for statement in inside([choice]) for name in _changed_by(statement)}
        if isinstance(choice, nodes.ForStmt) and not spans(choice, self.node) and self._may_be_empty(choice, tests):
            return True
        same = subjects & _subjects(_tests(choice), self.source)
        return bool(same) or any(expr.name in changing for expr in _reads(tests, self.source))

    def _may_be_empty(self, loop: nodes.ForStmt, tests: list[Expression]) -> bool:
        """Whether a test is about nothing but what the loop goes over, and so may ask if that had any items."""
        over = _subjects([loop.expr], self.source)
        asked = (_subjects([clause], self.source) for test in tests for clause in _clauses(test))
        return any(subjects and subjects <= over for subjects in asked)

    def has_tested(self, part: str) -> bool:
        """Whether the code has looked at a device, element type or shape on the way."""
        return any(expr.name in _FACTS[part] for expr in _reads(self.tests + self.guards, self.source))

    def picks_device(self) -> bool:
        """Whether it turns on the test that picks the program's device, such as `torch.cuda.is_available()`."""
        return bool(_subjects(self.tests, self.source) & self.source.derived(_device_flags))


def _changed_by(statement: nodes.Statement) -> set[str]:
    stepped = statement.lvalue if isinstance(statement, nodes.OperatorAssignmentStmt) else None
    return {stepped.name} if isinstance(stepped, NameExpr | MemberExpr) else bound_names(statement)
