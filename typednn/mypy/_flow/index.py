"""The index of a file: one walk over its syntax, of which every question about flow is then asked.

The walk numbers the nodes in the order in which they run, and records each one's parent and scope. It looks through
probes. A *symbol* is a variable or an attribute, with all the *references* that may mean it. Each of those is a
*binding*, which gives it a value, or a *read*. In

    def f(x, net: Net):          # a binding of x, and one of net
        x = net.fc(x)            # a read of net, of Net's fc and of x, and then a binding of x
        return [x for x in x]    # only the last x is the variable of f

Variables are resolved by Python's rules, so that works before mypy has analysed the file. An attribute belongs to a
class; where the owner's class cannot be told, the reference counts for every attribute of that name.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Final, NamedTuple, TypeVar, TypeVarTuple

from mypy import nodes
from mypy.nodes import CallExpr, ClassDef, Context, Expression, FuncItem, MemberExpr, MypyFile, NameExpr, Node, TypeInfo
from mypy.patterns import Pattern
from mypy.types import CallableType, Instance, Type, get_proper_type

from typednn.mypy._flow import syntax
from typednn.mypy._flow.syntax import Comprehension, Reference, is_on_self, is_self
from typednn.mypy._state import build

T = TypeVar("T")
N = TypeVar("N", bound=Node)
Arguments = TypeVarTuple("Arguments")

_Owner = TypeInfo | MypyFile | None
_DEEPEST_OWNER: Final = 4
_SCOPES: Final = {nodes.FuncDef, nodes.LambdaExpr, nodes.ClassDef, nodes.GeneratorExpr, nodes.DictionaryComprehension}


class Binding(NamedTuple):
    target: Reference | nodes.Argument
    # The assignment, loop, function or other node that binds it.
    statement: Node
    # What is assigned, if the target alone gets the whole of it.
    value: Expression | None


class Symbol:
    def __init__(self, scope: Node | None = None) -> None:
        # The function, class, comprehension or file of a variable. An attribute has none.
        self.scope = scope
        self.bindings: list[Binding] = []
        self.reads: list[Reference] = []
        # Whether some function declares it `global` or `nonlocal`.
        self.is_shared = False

    @property
    def references(self) -> list[Reference]:
        return [*(b.target for b in self.bindings if isinstance(b.target, Reference)), *self.reads]

    @property
    def values(self) -> list[Expression]:
        return [binding.value for binding in self.bindings if binding.value is not None]

    @property
    def only_value(self) -> Expression | None:
        return self.bindings[0].value if len(self.bindings) == 1 else None

    @property
    def is_accumulated(self) -> bool:
        """Whether it is on the left of `+=` or its kin."""
        return any(isinstance(binding.statement, nodes.OperatorAssignmentStmt) for binding in self.bindings)

    @property
    def is_set_from_outside(self) -> bool:
        """Whether it is an attribute that is assigned other than through `self`."""
        return any(isinstance(b.target, MemberExpr) and not is_on_self(b.target) for b in self.bindings)


def query(ask: Callable[[Index, *Arguments], T]) -> Callable[[Index, *Arguments], T]:
    """Keeps the answers to a question for as long as the index lasts."""

    @wraps(ask)
    def answer(index: Index, /, *arguments: *Arguments) -> T:
        known: dict[object, T] = index.cache[ask]
        if arguments not in known:
            known[arguments] = ask(index, *arguments)
        return known[arguments]

    return answer


class Index:
    def __init__(self, tree: MypyFile) -> None:
        self.tree = tree
        # The statements that were walked. The daemon puts new ones in the same tree.
        self.body = tree.defs
        # mypy makes up some nodes as it checks. Those are not here, and nothing is known of them.
        self.parent: dict[Context, Node] = {}
        self.named: defaultdict[str, list[Reference | nodes.Argument]] = defaultdict(list)
        # What the features keep about this file, each under a key of its own.
        self.cache: defaultdict[object, dict[Any, Any]] = defaultdict(dict)
        self._nodes: list[Node] = []
        self._kinds: defaultdict[type, list[Any]] = defaultdict(list)
        self._spans: dict[Context, range] = {}
        self._scopes: dict[Context, Node] = {}
        self._binders: dict[Context, Node] = {}
        self._variables: dict[str, dict[Context | None, Symbol]] = {}
        self._enter(tree, tree)

    def _enter(self, node: Any, scope: Node) -> None:
        start, kind = len(self._nodes), type(node)
        self._nodes.append(node)
        self._kinds[kind].append(node)
        self._scopes[node] = inner = scope
        if kind is NameExpr or kind is MemberExpr:
            self.named[node.name].append(node)
        elif kind is nodes.Argument:
            self.named[node.variable.name].append(node)
            self._binders[node] = scope
            inner = scope = self._scopes[scope]  # Its default is worked out where the function is defined.
        elif kind in syntax.TARGETS or (kind not in syntax.CHILDREN and isinstance(node, Pattern)):
            self._binders.update(dict.fromkeys(syntax.bound_by(node), node))
        if kind in _SCOPES:
            # So is the first thing that a comprehension goes over.
            inner, scope = node, scope if isinstance(node, Comprehension) else node
        for child in syntax.children(node) if kind is not NameExpr else ():
            written = syntax.unprobed(child) if type(child) is CallExpr else child
            self.parent[written] = node
            self._enter(written, scope)
            if written is not child:
                self.parent[child], self._spans[child], self._scopes[child] = node, self._spans[written], scope
            scope = inner
        self._spans[node] = range(start, len(self._nodes))

    def of_kind(self, kind: type[N]) -> list[N]:
        return self._kinds.get(kind, [])

    def position(self, node: Context) -> int:
        return self._spans[node].start if node in self._spans else -1

    def inside(self, node: Context) -> list[Node]:
        """The node and all that it holds."""
        span = self._spans.get(node, range(0))
        return self._nodes[span.start : span.stop]

    def contains(self, outer: Context, node: Context) -> bool:
        return self.position(node) in self._spans.get(outer, ())

    def precedes(self, first: Context, second: Context) -> bool:
        """Whether the first ends before the second begins."""
        return first in self._spans and self._spans[first].stop <= self.position(second)

    def among(self, ordered: list[Node], outer: Node, before: Context | None = None) -> list[Node]:
        """Those of the nodes that are inside the outer one."""
        ends = self._spans[outer].start, self.position(before) if before else self._spans[outer].stop
        return ordered[slice(*(bisect_left(ordered, end, key=self.position) for end in ends))]

    def ancestors(self, node: Context) -> Iterator[Node]:
        while (parent := self.parent.get(node)) is not None:
            yield (node := parent)

    def around(self, node: Context) -> Iterator[Node]:
        """The ancestors inside the node's own function."""
        for parent in self.ancestors(node):
            if isinstance(parent, FuncItem):
                return
            yield parent

    def scope(self, node: Context) -> Node | None:
        """The function, class, comprehension or file whose names it sees first."""
        return self._scopes.get(node)

    def function(self, node: Context) -> FuncItem | None:
        scope = self._scopes.get(node, self.tree)
        return scope if isinstance(scope, FuncItem) else None if scope is self.tree else self.function(scope)

    def statement(self, node: Context) -> Context:
        """The innermost statement that is or holds the node."""
        while not isinstance(node, nodes.Statement) and node in self.parent:
            node = self.parent[node]
        return node

    def original(self, node: Context) -> Context:
        """The node as it was written. mypy checks copies of a function whose type variables list their values."""
        if node in self.parent:
            return node
        return next((n for n in self._kinds.get(type(node), ()) if _place(n) == _place(node)), node)

    def call_of(self, callee: Context) -> CallExpr | None:
        call = self.parent.get(callee)
        return call if isinstance(call, CallExpr) and call.callee is callee else None

    def method_call(self, receiver: Context) -> CallExpr | None:
        member = self.parent.get(receiver)
        return self.call_of(member) if isinstance(member, MemberExpr) else None

    def method_chain(self, receiver: Context) -> list[CallExpr]:
        """The calls in `receiver.to(device).eval()`, from the inside out."""
        call = self.method_call(receiver)
        return [call, *self.method_chain(call)] if call else []

    def access_path(self, owner: Expression) -> list[Expression]:
        """The parts of `owner.layers[0].weight`, from the inside out."""
        part = self.parent.get(owner)
        if isinstance(part, MemberExpr) or (isinstance(part, nodes.IndexExpr) and part.base is owner):
            return [owner, *self.access_path(part)]
        return [owner]

    def calls(self, *names: str) -> list[CallExpr]:
        """The calls of any function or method with one of these names."""
        return [call for name in names for callee in self.named.get(name, ()) if (call := self.call_of(callee))]

    def is_dropped(self, call: Context) -> bool:
        """Whether a call is a whole statement."""
        return isinstance(self.parent.get(call), nodes.ExpressionStmt)

    def entered_at(self, node: Context) -> list[Expression]:
        """The context managers that are active at a node."""
        holders = (s for s in self.of_kind(nodes.WithStmt) if self.contains(s.body, self.original(node)))
        return [expr for holder in holders for expr in holder.expr]

    def binder_of(self, target: Context) -> Node | None:
        """The statement or expression that gives the target a value, if it is one."""
        return self._binders.get(target)

    def target_of(self, value: Context) -> Expression | None:
        """What an assignment gives the whole value to."""
        statement = self.parent.get(value)
        statement = self.parent[statement] if isinstance(statement, nodes.TupleExpr) else statement
        paired = syntax.paired_values(statement) if isinstance(statement, nodes.AssignmentStmt) else {}
        return next((target for target, given in paired.items() if self._spans.get(given) == self._spans[value]), None)

    def unpacked_into(self, value: Context) -> int | None:
        """The number of targets in `a, b = value`, if it is fixed."""
        row = self.target_of(value)
        is_fixed = isinstance(row, (nodes.TupleExpr, nodes.ListExpr)) and nodes.StarExpr not in map(type, row.items)
        return len(syntax.items_of(row)) if is_fixed else None

    def symbol(self, reference: Context | None) -> Symbol:
        """The variable or attribute. For anything else, one of which nothing is known."""
        if isinstance(reference, MemberExpr) and reference in self.parent:
            return self.attribute(self.owner(reference.expr, 0), reference.name)
        name = reference.variable.name if isinstance(reference, nodes.Argument) else getattr(reference, "name", "")
        if name not in self._variables:
            self._variables[name] = self._resolve(name)
        return self._variables[name].get(reference) or Symbol()

    def symbols_in(self, node: Context) -> set[Symbol]:
        return {self.symbol(part) for part in self.inside(node) if isinstance(part, Reference)}

    @query
    def attribute(self, owner: _Owner, name: str) -> Symbol:
        symbol = Symbol()
        for member in self.named.get(name, ()):
            if isinstance(member, MemberExpr) and self._are_related(owner, self.owner(member.expr, 0)):
                self._add(symbol, member)
        return symbol

    def _add(self, symbol: Symbol, reference: Reference | nodes.Argument) -> None:
        if (statement := self._binders.get(reference)) is not None:
            values = syntax.paired_values(statement) if isinstance(statement, nodes.AssignmentStmt) else {}
            value = values.get(reference) if isinstance(reference, Reference) else None
            symbol.bindings.append(Binding(reference, statement, value))
        elif isinstance(reference, Reference):
            symbol.reads.append(reference)

    def _resolve(self, name: str) -> dict[Context | None, Symbol]:
        """The variable that each use of the name means."""
        uses = [use for use in self.named.get(name, ()) if not isinstance(use, MemberExpr)]
        declarations = self._kinds[nodes.GlobalDecl] + self._kinds[nodes.NonlocalDecl]
        declared = {self._scopes[declaration]: declaration for declaration in declarations if name in declaration.names}
        binding = {self._bound_in(use) for use in uses if use in self._binders} - declared.keys()
        symbols: dict[Node, Symbol] = {}
        found: dict[Context | None, Symbol] = {}
        for use in uses:
            scope = own = self._scopes[use]
            is_shared = False
            # The names of a class's body are not seen from its methods.
            while scope is not self.tree and not (scope in binding and (scope is own or type(scope) is not ClassDef)):
                is_shared |= scope in declared
                scope = self.tree if isinstance(declared.get(scope), nodes.GlobalDecl) else self._scopes[scope]
            symbol = found[use] = symbols[scope] = symbols.get(scope) or Symbol(scope)
            symbol.is_shared |= is_shared
            self._add(symbol, use)
        return found

    def _bound_in(self, target: Node) -> Node:
        scope = self._scopes[target]
        while isinstance(scope, Comprehension) and isinstance(self.parent[target], nodes.AssignmentExpr):
            scope = self._scopes[scope]
        return scope

    @query
    def _are_related(self, first: _Owner, second: _Owner) -> bool:
        """Whether one object may be of both classes."""
        if not isinstance(first, TypeInfo) or not isinstance(second, TypeInfo):
            return first is None or second is None or first is second
        mixed = (cls.info for cls in self.of_kind(ClassDef) if len(cls.base_type_exprs) > 1 and cls.info)
        return any(first in heir.mro and second in heir.mro for heir in (first, second, *mixed))

    @query
    def owner(self, expr: Expression | None, depth: int) -> _Owner:
        """The class of an object, as far as annotations and constructors tell. Inferred types may come too late."""
        if isinstance(expr, CallExpr):
            return made if isinstance(made := getattr(expr.callee, "node", None), TypeInfo) else None
        if not isinstance(expr, Reference) or depth > _DEEPEST_OWNER:
            return None
        if isinstance(expr.node, (TypeInfo, MypyFile)):
            return expr.node
        symbol = self.symbol(expr) if isinstance(expr, NameExpr) else Symbol()
        if is_self(expr) and isinstance(symbol.scope, FuncItem):
            return symbol.scope.info or None
        if isinstance(expr, MemberExpr) and isinstance(owner := self.owner(expr.expr, depth + 1), TypeInfo):
            member = found.node if (found := owner.get(expr.name)) else None
            if isinstance(member, nodes.Var) and not member.is_inferred:
                return _class_of(member.type)
            for other in self.named[expr.name]:
                if isinstance(other, MemberExpr) and is_on_self(other):
                    if self._are_related(owner, self.owner(other.expr, 0)):
                        self._add(symbol, other)
        classes = {_class_of(_annotation(b)) or self.owner(b.value, depth + 1) for b in symbol.bindings}
        return classes.pop() if len(classes) == 1 else None


def _place(node: Context) -> tuple[int | None, ...]:
    return node.line, node.column, node.end_line, node.end_column


def _annotation(binding: Binding) -> Type | None:
    target, statement = binding.target, binding.statement
    if isinstance(target, nodes.Argument) and isinstance(statement, FuncItem):
        is_single = isinstance(statement.type, CallableType) and not target.kind.is_star()
        return getattr(statement.type, "arg_types", [])[statement.arguments.index(target)] if is_single else None
    return statement.type if isinstance(statement, nodes.AssignmentStmt) and statement.unanalyzed_type else None


def _class_of(annotation: Type | None) -> TypeInfo | None:
    proper = get_proper_type(annotation)
    return proper.type if isinstance(proper, Instance) and not proper.type.is_protocol else None


def index_of(tree: MypyFile) -> Index:
    """mypy works on one file at a time, so only the latest index is kept."""
    state = build()
    if state.index is None or state.index.body is not tree.defs or state.index.tree is not tree:
        state.index, state.analysed = Index(tree), None
    return state.index
