"""Which assignments a use of a variable may get its value from, and which branches and loops decide that.

mypy keeps only the union of the types. Where the syntax leaves a doubt, an origin is left out.
"""

from __future__ import annotations

from typing import Final, NamedTuple, TypeAlias

from mypy import nodes
from mypy.nodes import CallExpr, Context, Expression, NameExpr, Node

from typednn._rules.moves import MODULE_MOVES
from typednn._rules.table import is_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol, query
from typednn.mypy._flow.syntax import Loop, called_name, unprobed

_MOST_ORIGINS: Final = 8
# A loop is followed round once from each of those around it, so past this depth the work is cut off.
_DEEPEST_LOOP: Final = 4
_STORING: Final = (*syntax.STORING_ONE, *syntax.STORING_SEVERAL, "pop", "clear", "remove")

# An `if` with its `elif`s, a conditional expression, a loop, or a parameter that is declared as a union.
Choice: TypeAlias = nodes.IfStmt | nodes.ConditionalExpr | nodes.ForStmt | nodes.WhileStmt | nodes.Argument
# The loops whose previous round is being looked at.
_Rounds: TypeAlias = frozenset[Node]


class Origin(NamedTuple):
    value: Expression | nodes.Argument
    choices: frozenset[Choice] = frozenset()
    # Whether the variable is a list, and the value one of its items.
    is_item: bool = False
    # Which item of the value the variable got, if that was unpacked.
    position: int | None = None

    def after(self, choice: Choice) -> Origin:
        return self._replace(choices=self.choices | {choice})


@query
def changes(index: Index, variable: Symbol) -> list[Node]:
    """Where a variable is bound, and the calls and item assignments that change its value in place. In order."""
    found: list[Node] = [b.target for b in variable.bindings if type(b.statement) is not nodes.OperatorAssignmentStmt]
    for read in variable.reads:
        calls = index.method_chain(read)
        retypes = any(name in MODULE_MOVES or is_in_place(name) for name in map(called_name, calls))
        if retypes and index.is_dropped(calls[-1]):
            found.append(calls[-1])
        elif calls and called_name(calls[0]) in _STORING:
            found.append(calls[0])
        elif (part := index.access_path(read)[-1]) is not read and index.binder_of(part):
            found.append(part)
    return sorted(found, key=index.position)


@query
def carried(index: Index, loop: Loop) -> list[Symbol]:
    """The variables that a loop takes over from the code before it, and changes."""
    names = (name for name in index.inside(loop.body) if isinstance(name, NameExpr))
    own = {index.symbol(target) for target in syntax.bound_by(loop)}
    others = (variable for variable in dict.fromkeys(map(index.symbol, names)) if variable not in own)
    earlier = (v for v in others if v.bindings and index.precedes(v.bindings[0].target, loop))
    return [variable for variable in earlier if index.among(changes(index, variable), loop.body)]


@query
def origins_of(index: Index, name: Expression) -> list[Origin]:
    variable = index.symbol(name)
    is_own = variable.scope is (index.function(name) or index.tree) and not variable.is_shared
    return _before(index, variable, index.statement(name), frozenset()) if is_own else []


def only_origin(index: Index, expr: Expression) -> Expression | nodes.Argument | None:
    """What a variable was last given, if that is the same on every path."""
    origins = origins_of(index, expr) if isinstance(expr, NameExpr) else []
    return origins[0].value if origins and origins == [Origin(origins[0].value)] else None


@query
def _before(index: Index, variable: Symbol, statement: Context, rounds: _Rounds) -> list[Origin]:
    block = index.parent[statement]
    if earlier := index.among(changes(index, variable), block, before=statement):
        last = next(part for part in index.ancestors(earlier[-1]) if index.parent[part] is block)
        return _after(index, variable, last, rounds)
    holder = index.parent.get(block)
    if holder is None or isinstance(holder, nodes.FuncItem):
        return [Origin(b.target) for b in variable.bindings if isinstance(b.target, nodes.Argument)]
    if variable in map(index.symbol, syntax.bound_by(holder)):
        return _items_given(index, holder) if isinstance(holder, nodes.ForStmt) else []
    entry = _before(index, variable, holder, rounds) if isinstance(holder, nodes.Statement) else []
    if not index.among(changes(index, variable), holder):
        return entry
    if isinstance(holder, Loop) and block is holder.body and holder not in rounds and len(rounds) < _DEEPEST_LOOP:
        end = _at_end(index, variable, block, rounds | {holder})
        return entry if end is None else _joined([entry, end], holder)
    # Any line of a `try` may be the last to run.
    return entry if isinstance(holder, nodes.IfStmt) or block is syntax.blocks(holder)[0] else []


def _at_end(index: Index, variable: Symbol, block: nodes.Block, rounds: _Rounds) -> list[Origin] | None:
    """None if the end of the block is never reached."""
    return None if _leaves(block) else _after(index, variable, syntax.written(block)[-1], rounds)


def _leaves(block: nodes.Block | None) -> bool:
    last = syntax.written(block)[-1] if block and block.body else None
    if isinstance(last, nodes.IfStmt):
        return _leaves(last.body[0]) and _leaves(last.else_body)
    return _leaves(last.body) if isinstance(last, nodes.WithStmt) else isinstance(last, syntax.Leaving)


@query
def _after(index: Index, variable: Symbol, statement: Node, rounds: _Rounds) -> list[Origin]:
    if not (own := index.among(changes(index, variable), statement)):
        return _before(index, variable, statement, rounds)
    if isinstance(statement, nodes.WithStmt):
        return _at_end(index, variable, statement.body, rounds) or []
    if any(isinstance(index.parent[change], nodes.AssignmentExpr) for change in own):
        return []
    if isinstance(statement, nodes.IfStmt):
        links = syntax.chain(statement)
        arms = [link.body[0] for link in links] + ([links[-1].else_body] if links[-1].else_body else [])
        ends = [_at_end(index, variable, arm, rounds) for arm in arms]
        # Tests for several cases with no `else` are taken to cover them all.
        if len(arms) == len(links) and (len(links) == 1 or None in ends):
            ends.append(_before(index, variable, statement, rounds))
        return _joined([end for end in ends if end is not None], statement)
    if isinstance(statement, Loop):
        is_plain = not statement.else_body and nodes.BreakStmt not in map(type, index.inside(statement))
        end = _at_end(index, variable, statement.body, rounds) if is_plain else None
        # Nobody means a loop to be empty, so what a variable held before it is gone.
        kept = (origin for origin in end or () if origin.is_item or index.contains(statement, origin.value))
        return [origin if origin.is_item else origin.after(statement) for origin in kept]
    change = own[-1]
    if isinstance(statement, nodes.AssignmentStmt) and isinstance(change, NameExpr):
        return _assigned(index, statement, change)
    if not isinstance(statement, nodes.ExpressionStmt) or not isinstance(change, CallExpr):
        return []
    if called_name(change) != "append" or len(change.args) != 1:
        return [] if called_name(change) in _STORING else [Origin(change)]
    items = [o for o in _before(index, variable, statement, rounds) if o.is_item and o.value is not change.args[0]]
    return [*items, Origin(change.args[0], is_item=True)]


def _assigned(index: Index, statement: nodes.AssignmentStmt, target: NameExpr) -> list[Origin]:
    values, row = syntax.paired_values(statement), index.parent[target]
    if target in values:
        return _items(value) if isinstance(value := values[target], nodes.ListExpr) else [Origin(value)]
    if isinstance(row, nodes.TupleExpr) and row in values and nodes.StarExpr not in map(type, row.items):
        return [Origin(values[row], position=row.items.index(target))]
    return []


def _items(value: Expression) -> list[Origin]:
    listed = value.items if isinstance(value, (nodes.ListExpr, nodes.TupleExpr)) else []
    return [Origin(item, is_item=True) for item in listed if not isinstance(item, nodes.StarExpr)]


def _items_given(index: Index, loop: nodes.ForStmt) -> list[Origin]:
    over, busy = unprobed(loop.expr), index.cache[_items_given]
    # The list may be filled from this very loop, in an earlier round of one around it.
    if not isinstance(loop.index, NameExpr) or loop in busy:
        return []
    busy[loop] = True
    items = origins_of(index, over) if isinstance(over, NameExpr) else _items(over)
    del busy[loop]
    return [item._replace(is_item=False).after(loop) for item in items if item.is_item]


def _joined(ends: list[list[Origin]], choice: Choice) -> list[Origin]:
    every = dict.fromkeys(origin for end in ends for origin in end)
    chosen = (origin if all(origin in end for end in ends) else origin.after(choice) for origin in every)
    return list(dict.fromkeys(chosen))[:_MOST_ORIGINS]
