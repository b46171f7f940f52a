"""A test of a tensor's rank gives it that many axes: past `assert x.ndim == 2`, `(..., 4)` is `(?, 4)`."""

from collections.abc import Iterator
from typing import Final

from mypy import nodes

from typednn._rules.shapes import meet
from typednn._rules.sizes import ANY_SIZE
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN
from typednn.mypy._flow.guards import Test, clauses, passed, ranked
from typednn.mypy._flow.index import Index, query
from typednn.mypy._flow.inserted_hooks import Step
from typednn.mypy._site import Site
from typednn.mypy._types import names, read, write

NARROW: Final = "narrow"
# torch's own limit.
_MOST_AXES: Final = 64


@query
def plan(index: Index) -> dict[Step, dict[nodes.NameExpr, int]]:
    steps: dict[Step, dict[nodes.NameExpr, int]] = {}
    for comparison in index.of_kind(nodes.ComparisonExpr):
        tensor, right, sign = ranked(index, comparison.operands[0]), comparison.operands[1], comparison.operators
        if isinstance(tensor, nodes.NameExpr) and isinstance(right, nodes.IntExpr) and sign in (["=="], ["!="]):
            for step, test in _tests_of(index.statement(comparison)):
                if any((c.expr, c.outcome) == (comparison, sign == ["=="]) for c in clauses(test)):
                    steps.setdefault(step, {})[tensor] = min(right.value, _MOST_AXES)
    return steps


def _tests_of(statement: nodes.Context) -> Iterator[tuple[Step, Test]]:
    if isinstance(statement, nodes.IfStmt):
        yield Step(NARROW, "within", statement), Test(statement.expr[0], True, statement)
    if isinstance(statement, nodes.AssertStmt) or (isinstance(statement, nodes.IfStmt) and not statement.else_body):
        yield from ((Step(NARROW, "after", statement), test) for test in passed(statement))


def narrow(site: Site, step: Step) -> None:
    for name, rank in plan(site.index).get(step, {}).items():
        typ = site.current_type(name) or names.ANY
        tensor = read.tensor_of(typ) if names.class_name(typ) == names.TENSOR else None
        if tensor and ANY_RUN in tensor.shape and (shape := meet((ANY_SIZE,) * rank, tensor.shape)) is not None:
            site.put(name, write.tensor_type(replace(tensor, shape=shape)))
