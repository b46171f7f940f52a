"""Whether notes on a new object would stay true, going by everything that the file does with it.

mypy ignores notes when it compares types, so an object that is put in a list, reassigned or handed to other code
could come to stand for another one, or be changed unseen. Such an object gets none.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Final

from mypy import nodes
from mypy.nodes import CallExpr, Context, Expression, IndexExpr, MemberExpr, NameExpr, RefExpr

from typednn._rules.moves import MODULE_MOVES
from typednn.mypy._flow.initialisers import initialised
from typednn.mypy._flow.source import ADDING_LAYERS, Source, called_name, is_probe, statement_lists, targets, unprobed
from typednn.mypy._types import names
from typednn.mypy._types.transform import mentions_ours

RETURNING_SELF: Final = (*MODULE_MOVES, "eval", "train", "requires_grad_", "apply")
_ALTERING: Final = re.compile(
    rf"{'|'.join(ADDING_LAYERS)}|pop|clear|set_submodule|register_(forward|module|param|buf)\w*"
)
_HOLDING: Final = re.compile(
    r"Sequential|ModuleList|ModuleDict|Residual|GeneralizedResidual|SplitInto|AddInto|Pinned|Independent"
    r"|compile|DistributedDataParallel|DataParallel|OrderedDict|dict"
)
_ONLY_LOOKING: Final = re.compile(
    r"print|len|str|repr|isinstance|enumerate|zip|reversed|reveal_type|assert_type|save|summary|deepcopy|to_device|checkpoint"
    r"|kl_divergence|data_parallel"
)


def _key(expr: Expression) -> object:
    """Attributes are known only by name here, as their owners have no types yet."""
    return expr.node or expr.name if isinstance(expr, NameExpr) else expr.name if isinstance(expr, MemberExpr) else None


def root(expr: Expression) -> Expression:
    """The module that a chain such as `model.eval().half()` starts from, and returns."""
    while isinstance(expr, CallExpr) and isinstance(expr.callee, MemberExpr) and expr.callee.name in RETURNING_SELF:
        expr = expr.callee.expr
    return expr


def _owners(expr: Expression) -> Iterator[Expression]:
    while isinstance(expr, MemberExpr | IndexExpr):
        expr = expr.expr if isinstance(expr, MemberExpr) else expr.base
        yield expr


def items_of(expr: Expression) -> list[Expression]:
    """The items of a display or a comprehension."""
    match expr:
        case nodes.ListExpr() | nodes.TupleExpr():
            return expr.items
        case nodes.DictExpr():
            return [value for _, value in expr.items]
        case nodes.StarExpr():
            return [expr.expr]
        case nodes.ListComprehension():
            return [expr.generator.left_expr]
        case nodes.GeneratorExpr():
            return [expr.left_expr]
        case nodes.DictionaryComprehension():
            return [expr.value]
        case nodes.OpExpr(op="+"):
            return [expr.left, expr.right]
    return []


def _held(expr: Expression) -> Iterator[Expression]:
    """The expression, and its items at any depth."""
    yield root(expr)
    for item in items_of(expr):
        yield from _held(item)


def _entries(expr: Expression) -> Iterator[tuple[str, Context]]:
    """The keys and values of `dict(key=value)`."""
    if isinstance(expr, CallExpr) and called_name(expr) in ("dict", "OrderedDict"):
        yield from ((key, root(value)) for key, value in zip(expr.arg_names, expr.args, strict=True) if key)


class Uses:
    def __init__(self, source: Source) -> None:
        # The variables and attribute names whose objects may be replaced or altered, and may move, unseen.
        self.lost: set[object] = set()
        self.moving: set[object] = set()
        self._target: dict[Context, Expression] = {}
        self._inline: set[Context] = set()
        self._harmless: set[Context] = set(source.callees)
        self._keyed = {part: key for expr in source.expressions for key, part in _entries(expr)}
        self._called = set(map(_key, source.callees))
        self._taken_apart = {_key(expr.base) for expr in source.expressions if isinstance(expr, IndexExpr)}
        # For each attribute name, the calls of `append` on it.
        self._appends: dict[object, list[CallExpr]] = defaultdict(list)
        self._initialised_by = {root(layer): call for call, layer in source.derived(initialised).items()}
        self._harmless.update(layer for layer, call in self._initialised_by.items() if call in source.dropped)
        self._read_statements(source)
        for expr in source.expressions:
            self._read_expression(source, expr)
        self.lost |= {_key(expr) for expr in source.expressions if expr not in self._harmless}
        self._lost_anyway = self.lost - {None}
        self.lost = self._lost_anyway | self._appends.keys()

    def _read_statements(self, source: Source) -> None:
        given: Counter[tuple[object, object]] = Counter()
        for statements, scope in statement_lists(source.body, source.tree):
            for statement in statements:
                if isinstance(statement, nodes.AssignmentStmt):
                    value = unprobed(statement.rvalue)
                    for target in (target for lvalue in statement.lvalues for target in targets(lvalue)):
                        self._assigned(target, value, statement.lvalues == [target])
                        again = _key(target) in {_key(part) for part in self._wrapped(value)}
                        given[
                            _key(target), isinstance(target, MemberExpr) and getattr(scope, "info", None)
                        ] += not again
                elif isinstance(statement, nodes.ReturnStmt) and statement.expr:
                    self._harmless.update(_held(unprobed(statement.expr)))
                elif isinstance(statement, nodes.DelStmt):
                    self.lost.update(map(_key, _owners(statement.expr)))
                elif isinstance(statement, nodes.ForStmt):
                    self._iterated(source, statement.index, statement.expr)
                moved = getattr(statement, "rvalue", None) or getattr(statement, "expr", None)
                is_global = isinstance(moved, CallExpr) and getattr(root(unprobed(moved)), "kind", None) == nodes.GDEF
                if is_global and scope is not source.tree and isinstance(moved, CallExpr):
                    self.moving.add(_key(root(unprobed(moved))))
        self.lost |= {key for (key, _), count in given.items() if count > 1}

    def _wrapped(self, value: Expression) -> list[Expression]:
        """What `model.to(device)` or `torch.compile(model)` is made of."""
        inner = root(value)
        is_wrapper = isinstance(inner, CallExpr) and called_name(inner) == "compile"
        return [inner, *(inner.args[:1] if is_wrapper and isinstance(inner, CallExpr) else [])]

    def _assigned(self, target: Expression, value: Expression, is_alone: bool) -> None:
        self._harmless.add(target)
        if is_alone and isinstance(target, NameExpr | MemberExpr):
            self._target[root(value)] = target
        if _key(root(value)) == _key(target):
            self._harmless.add(root(value))
        elif _key(root(value)) is not None and isinstance(value, CallExpr):
            self.moving |= {_key(root(value)), _key(target)}  # Two names for one module.
        is_tie = all(isinstance(side, MemberExpr) and side.name == "weight" for side in (target, value))
        if isinstance(target, MemberExpr) and not (isinstance(target.expr, NameExpr) and target.expr.name == "self"):
            self.lost.add(None if is_tie else target.name)
        for key in map(_key, () if is_tie else _owners(target)):
            self.lost.add(key)
            if key in self._keyed.values():
                break  # The other members of the dict that holds it are as they were.

    def _iterated(self, source: Source, index: Expression, iterable: Expression) -> None:
        sources = iterable.args if isinstance(iterable, CallExpr) else [iterable]
        if isinstance(iterable, CallExpr) and isinstance(iterable.callee, MemberExpr):
            sources = [iterable.callee.expr]
        self._harmless.update([iterable, *targets(index)])
        self._taken_apart.update(map(_key, sources))
        if {_key(root(moved)) for moved in source.moves.values()} & set(map(_key, targets(index))):
            self.moving.update(_key(part) for each in sources for part in (each, *_owners(each)))

    def _read_expression(self, source: Source, expr: Expression) -> None:
        if isinstance(expr, MemberExpr | IndexExpr):
            self._harmless.add(next(_owners(expr)))
        elif isinstance(expr, nodes.ComparisonExpr):
            self._harmless.update(expr.operands)
        elif isinstance(expr, nodes.GeneratorExpr | nodes.DictionaryComprehension):
            self._harmless.update([*expr.sequences, *(part for index in expr.indices for part in targets(index))])
        if not isinstance(expr, CallExpr) or is_probe(expr):
            return
        name = called_name(expr)
        self._inline.add(root(expr.callee))
        if isinstance(expr.callee, MemberExpr):
            receiver = expr.callee.expr
            self._inline.add(root(receiver))
            if name == "append" and isinstance(receiver, MemberExpr) and getattr(receiver.expr, "name", "") == "self":
                self._appends[receiver.name].append(expr)
                if set(map(called_name, source.assigned.get(receiver.name, ()))) == {"ModuleList"}:
                    self._inline.update(expr.args)
            elif _ALTERING.fullmatch(name):
                self.lost.update(map(_key, _owners(expr.callee)))
            elif name in MODULE_MOVES and not isinstance(receiver, NameExpr):
                self.moving.update(map(_key, _owners(expr.callee)))
        held = [part for argument in expr.args for part in _held(argument)]
        if _HOLDING.fullmatch(name):
            self._inline.update(held)
            self._harmless.update(held)
            self.moving.update(map(_key, held if name != "compile" else ()))
        elif _ONLY_LOOKING.fullmatch(name) or _takes_typed(expr.callee):
            self._harmless.update(map(root, expr.args))
            self._inline.update(map(root, expr.args))

    def _outermost(self, made: Context) -> Context:
        """The call that stands for a new layer, which an initialiser may pass on."""
        while isinstance(made, CallExpr) and made in self._initialised_by:
            made = self._initialised_by[made]
        return made

    def can_hold_notes(self, made: Context) -> bool:
        target = self._target.get(made := self._outermost(made))
        if target is None:
            return made in self._inline and self._keyed.get(made) not in self.lost
        return _key(target) not in self.lost

    def is_only_filler(self, append: Context, name: str, owner: Context) -> bool:
        """Whether nothing but this call, which is in the class `owner`, changes the list `self.<name>`."""
        last = owner.end_line or owner.line
        own = [call for call in self._appends.get(name, ()) if owner.line <= call.line <= last]
        return own == [append] and name not in self._lost_anyway | self.moving

    def is_only_a_list(self, made: Context) -> bool:
        """Whether the file takes a `Sequential` apart and never calls it, so that its layers need not fit."""
        return made in self._target and _key(self._target[made]) in self._taken_apart - self._called

    def may_move_unseen(self, made: Context) -> bool:
        target = self._target.get(self._outermost(made))
        return target is not None and _key(target) in self.moving

    def is_passed_on(self, made: Context) -> bool:
        """Whether the object goes straight into a container, and no variable takes its type."""
        return made in self._inline and made not in self._target


def _takes_typed(callee: Expression) -> bool:
    """Whether it is a function that says on which device it wants its arguments."""
    node = callee.node if isinstance(callee, RefExpr) else None
    signature = node.type if isinstance(node, nodes.FuncDef | nodes.Decorator) else None
    formals = getattr(signature, "arg_types", ())
    return mentions_ours(signature) and names.TORCH_MODULE not in map(names.class_name, formals)
