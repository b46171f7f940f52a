"""Variables that are rebound out of mypy's sight: after a closure captured them, through `nonlocal` or `global`,
by `:=` in a comprehension, or by a reshaping in place under another name. Their devices and sizes are forgotten,
at steps inserted for the purpose.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from mypy import nodes
from mypy.nodes import Context, FuncDef, LambdaExpr, NameExpr, Var
from mypy.typeops import make_simplified_union
from mypy.types import PartialType

from typednn._rules.table import RESHAPING
from typednn.mypy._features.members import is_unannotated
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol, query
from typednn.mypy._flow.inserted_hooks import Step, after
from typednn.mypy._flow.sharing import aliases
from typednn.mypy._site import Site
from typednn.mypy._types.transform import mentions_ours
from typednn.mypy._types.widening import forgotten

# From here on nothing is known of the variable.
FORGET: Final = "forget"
# Nothing is known of it in the function that is defined next, which may be called after it is rebound.
CAPTURE: Final = "capture"


@query
def plan(index: Index) -> dict[Step, set[Symbol]]:
    steps: dict[Step, set[Symbol]] = defaultdict(set)
    for step, variable in _stale(index):
        steps[step].add(variable)
    return steps


def _stale(index: Index) -> Iterator[tuple[Step, Symbol]]:
    # Where a variable changes other than as the target of a statement.
    inline: dict[Symbol, list[Context]] = defaultdict(list)
    for call in index.calls(*(name for name in index.named if name.endswith("_") and RESHAPING.fullmatch(name))):
        reshaped = index.symbol(syntax.chain_start(call))
        for variable in aliases(index, reshaped) if reshaped.scope else ():
            inline[variable].append(call)
            if variable is not reshaped:
                yield after(index, FORGET, call), variable
    for walrus in index.of_kind(nodes.AssignmentExpr):
        inline[variable := index.symbol(walrus.target)].append(walrus)
        if isinstance(index.scope(walrus), syntax.Comprehension):
            yield Step(FORGET, "before", index.statement(walrus)), variable
    for star in index.of_kind(nodes.StarExpr):
        # No hook sees the list that a starred target gets, and of a union of lists mypy calls none either.
        if index.binder_of(star.expr) and len((variable := index.symbol(star.expr)).bindings) > 1:
            yield after(index, FORGET, star), variable
    for function in [*index.of_kind(FuncDef), *filter(index.target_of, index.of_kind(LambdaExpr))]:
        if isinstance(function, LambdaExpr) or index.function(function) or index.of_kind(nodes.GlobalDecl):
            for variable in {index.symbol(name) for name in index.inside(function) if isinstance(name, NameExpr)}:
                yield from ((step, variable) for step in _captured(index, function, variable, inline[variable]))


def _captured(index: Index, function: nodes.FuncItem, variable: Symbol, inline: list[Context]) -> Iterator[Step]:
    outside = (part for part in (function, *index.ancestors(function)) if index.scope(part) is variable.scope)
    definition = next((part for part in outside if type(index.parent.get(part)) in (nodes.Block, nodes.MypyFile)), None)
    if definition is None:
        return
    changes = [*(binding.target for binding in variable.bindings), *inline]
    later = [change for change in changes if index.precedes(function, change)]
    if variable.is_shared and any(index.contains(function, binding.target) for binding in variable.bindings):
        yield Step(FORGET, "before", definition)
        own = (change for change in changes if index.scope(change) is variable.scope)
        yield from (after(index, FORGET, change) for change in own if not isinstance(change, nodes.Argument))
    # mypy checks the functions of a module after all its top level, and so knows what a global may hold.
    elif later and (isinstance(function, LambdaExpr) or isinstance(variable.scope, FuncDef)):
        # It keeps what it knows of a captured variable unless it sees an assignment to it further down.
        is_unseen = isinstance(function, LambdaExpr) or any(change in inline for change in later)
        yield Step(FORGET if is_unseen else CAPTURE, "before", definition)


def forget(site: Site, step: Step) -> None:
    for symbol in plan(site.index).get(step, ()):
        name = next((use for use in symbol.references if isinstance(use, NameExpr)), None)
        variable = name.node if name else None
        if name is None or not isinstance(variable, Var) or not (is_unannotated(variable) or variable.is_argument):
            continue
        declared, current = variable.type, site.current_type(name)
        if declared is None or current is None or isinstance(declared, PartialType) or not site.owns(variable):
            continue
        if mentions_ours(declared) or mentions_ours(current):
            site.declare(name, variable, make_simplified_union([forgotten(declared)]))
            if step.action == FORGET:
                site.overwrite(name, ("builtins.list",), forgotten)
            site.put(name, forgotten(current) if step.action == FORGET else current)
