"""Sizes that are known only at run time, but are held in a name and so are the same at each use.

Such a size may equal any other.
"""

from collections.abc import Iterable
from typing import Final, NamedTuple

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, FuncDef, MemberExpr, NameExpr, OpExpr, Var
from mypy.types import Instance, Type, TypeVarType

from typednn._rules import sizes
from typednn._rules.shapes import align
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, Size, Unknown, is_inferred, lone_symbol, symbols_in
from typednn._rules.values import Shape, fixed
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Binding, Index, Symbol, index_of, query
from typednn.mypy._flow.lookup import method_owner, type_of, uses_typednn, variable_of
from typednn.mypy._flow.settings import is_whole_option
from typednn.mypy._flow.syntax import Comprehension, Loop, Reference, called_name, is_on_self, is_self
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import nested, normalize, rewrite

_OPERATORS: Final = {"+": "add", "-": "sub", "*": "mul", "//": "floordiv"}
_DEEPEST: Final = 20
_STORING: Final = syntax.STORING_ONE + syntax.STORING_SEVERAL


def _repeats(index: Index, binding: Binding) -> bool:
    """Whether it may happen again and again in one call of its function."""
    in_loop = any(isinstance(holder, Loop) for holder in index.around(binding.target))
    return in_loop or isinstance(binding.statement, Expression)


def _kept_in(index: Index, symbol: Symbol) -> set[Symbol]:
    """Where what is made with the symbol may be put. Of `loss.item()` only a number is kept."""
    found: set[Symbol] = set()
    for use in symbol.reads:
        if "item" not in map(called_name, index.around(use)):
            statement = index.statement(use)
            calls = (part for part in index.inside(statement) if called_name(part) in _STORING)
            filled = map(syntax.receiver_of, calls) if isinstance(statement, nodes.ExpressionStmt) else ()
            for target in filter(None, [*syntax.bound_by(statement), *filled]):
                found |= index.symbols_in(target)
    return found


@query
def _stays_in_its_round(index: Index, variable: Symbol, loop: Loop) -> bool:
    """Whether all that is made with a loop's variable is made anew, in each round, before it is used."""
    for symbol in syntax.closure([variable], lambda other: _kept_in(index, other)):
        uses = (use for use in symbol.references if index.contains(loop.body, use))
        first = min(uses, key=index.position, default=None)
        statement = first and index.binder_of(first)
        is_fresh = isinstance(statement, nodes.AssignmentStmt) and index.parent[statement] is loop.body
        if first is not None and not (is_fresh and isinstance(first, NameExpr)):
            return False
    return nodes.AssignmentExpr not in map(type, index.inside(loop))


@query
def _writers(index: Index, field: Symbol) -> set[FuncDef]:
    """The functions that assign a field, or mention one that does."""

    def around(uses: Iterable[Context]) -> list[FuncDef]:
        return [holder for use in uses for holder in index.ancestors(use) if isinstance(holder, FuncDef)]

    return syntax.closure(around(b.target for b in field.bindings), lambda f: around(index.named.get(f.name, ())))


def _is_settled(index: Index, use: MemberExpr) -> bool:
    """Whether a field that the file assigns keeps its value through one call of the function, or to the file's end."""
    field, function = index.symbol(use), index.function(use)
    writers = _writers(index, field)
    if function is None:
        return not writers and all(index.precedes(b.target, use) and not _repeats(index, b) for b in field.bindings)
    # These run without being named.
    is_hidden = any(writer.name in ("forward", "__init__", "__call__") or writer.is_property for writer in writers)
    return isinstance(function, FuncDef) and not function.is_generator and function not in writers and not is_hidden


class _Held(NamedTuple):
    """What a name holds: `key` is the same for two names only if they hold one value."""

    key: str
    value: Expression | None = None


class Sizes:
    def __init__(self, checker: TypeChecker) -> None:
        self.checker, self.index = checker, index_of(checker.tree)

    def _held(self, expr: Expression | None, depth: int) -> _Held | None:
        if isinstance(expr, MemberExpr) and is_whole_option(self.checker, expr):
            return (options := self._held(expr.expr, depth + 1)) and _Held(f"{options.key}.{expr.name}")
        variable = variable_of(self.checker, expr)
        if not isinstance(expr, Reference) or variable is None or variable.is_property or depth > _DEEPEST:
            return None
        return self._variable(expr, depth) if isinstance(expr, NameExpr) else self._attribute(expr, variable, depth)

    def _variable(self, name: NameExpr, depth: int) -> _Held | None:
        index, symbol = self.index, self.index.symbol(name)
        if symbol.is_shared or not symbol.bindings:
            return None
        first, value = symbol.bindings[0], symbol.only_value
        key = f"{getattr(symbol.scope, 'fullname', '')}:{name.name}"
        # An inner function may run at any later time.
        is_direct = index.function(name) is index.function(first.target)
        if any(_repeats(index, binding) for binding in symbol.bindings):
            loop = index.parent.get(index.parent[first.statement])
            if value and is_direct and isinstance(loop, Loop) and index.contains(loop.body, name):
                return _Held(f"{key}#each round", value) if _stays_in_its_round(index, symbol, loop) else None
            return None
        if len(symbol.bindings) > 1 and not is_direct:
            return None
        version = sum(index.precedes(binding.target, name) for binding in symbol.bindings) if is_direct else 1
        return self._held(value, depth + 1) or _Held(f"{key}#{version}", value)

    def _attribute(self, expr: MemberExpr, variable: Var, depth: int) -> _Held | None:
        index, symbol, info = self.index, self.index.symbol(expr), variable.info
        own = [binding for binding in symbol.bindings if is_on_self(binding.target)]
        is_set_once = all(getattr(index.function(b.target), "name", "") == "__init__" for b in own)
        if not info or not is_set_once or any(_repeats(index, binding) for binding in own):
            return None
        is_here = info.module_name == index.tree.fullname
        if is_self(expr.expr) and (own or is_here):
            if symbol.is_set_from_outside:
                return None
            # With a default in the class's body, the constructor may not set it.
            value = None if variable.is_initialized_in_class else symbol.only_value
            return self._held(value, _DEEPEST // 2 + depth) or _Held(f"{info.fullname}.__init__:.{expr.name}", value)
        if not (is_here or info.is_named_tuple or "dataclass" in info.metadata) or symbol.is_accumulated:
            return None
        owner = self._held(expr.expr, depth + 1)
        if owner is None or not symbol.is_set_from_outside:
            return owner and _Held(f"{owner.key}.{expr.name}")
        # An alias reads the field where it was made. What another function sees is another size.
        function = self.checker.scope.current_function()
        if depth or index.function(expr) is not function or not _is_settled(index, expr):
            return None
        return _Held(f"{(function or index.tree).fullname}:{owner.key.replace(':', ' ')}.{expr.name}")

    def size(self, expr: Expression, depth: int = 0) -> Size:
        known = expr.value if isinstance(expr, nodes.IntExpr) else read.value_of(type_of(self.checker, expr))
        if known == UNKNOWN and self.is_untyped_int(expr):
            known = ANY_SIZE
        if known != ANY_SIZE or depth > _DEEPEST:
            return known if isinstance(known, Size) and type(known) is not bool else ANY_SIZE
        if isinstance(expr, OpExpr) and expr.op in _OPERATORS:
            return sizes.OPERATORS[_OPERATORS[expr.op]](*(self.size(e, depth + 1) for e in (expr.left, expr.right)))
        if not isinstance(expr, Reference) or (held := self._held(expr, 0)) is None:
            return ANY_SIZE
        computed = self.size(held.value, depth + 1) if isinstance(held.value, (OpExpr, nodes.IntExpr)) else ANY_SIZE
        if is_inferred(computed) or self._stays(expr, computed):
            return computed
        return read.size_of(write.run_time_size(expr.name, held.key, self._scaled(expr, held.value)))

    def _stays(self, expr: Reference, size: Size) -> bool:
        """Whether the name is sure to hold that size. Scripts overwrite their settings, so a global is not."""
        if isinstance(expr, NameExpr):
            return expr.kind == nodes.LDEF and size != ANY_SIZE
        owner = method_owner(self.checker)
        own = owner.defn.type_vars if owner else []
        return isinstance(size, Formula) and all(symbol.origin in own for symbol in symbols_in(size))

    def is_untyped_int(self, expr: Expression, depth: int = 0) -> bool:
        """Whether the way that a value of type `Any` was got shows it to be an `int`."""
        if isinstance(expr, OpExpr) and expr.op in _OPERATORS:
            untyped = (e for e in (expr.left, expr.right) if not names.is_a(type_of(self.checker, e), "builtins.int"))
            return all(self.is_untyped_int(side, depth) for side in untyped)
        if isinstance(expr, nodes.CallExpr):
            return isinstance(expr.callee, MemberExpr) and expr.callee.name == "size" and len(expr.args) == 1
        if not isinstance(expr, NameExpr):
            return is_whole_option(self.checker, expr)
        value = self.index.symbol(expr).only_value
        return value is not None and depth < _DEEPEST and self.is_untyped_int(value, depth + 1)

    def _scaled(self, expr: Reference, value: Expression | None) -> str:
        """The key of `W` in `hidden = int(width * ratio)`. That is meant to be another size, unless the code asks."""
        if not isinstance(value, nodes.CallExpr) or called_name(value) not in ("int", "round") or not value.args:
            return ""
        product = value.args[0]
        if not isinstance(product, OpExpr) or product.op != "*":
            return self._scaled(expr, product)
        factors = [product.left, product.right]
        uses = (use for name in (expr, *factors) for use in self.index.symbol(name).reads)
        if any(isinstance(self.index.parent[use], nodes.ComparisonExpr) for use in uses):
            return ""
        dims = (typ for factor in factors if names.class_name(typ := type_of(self.checker, factor)) == names.DIM)
        return next((symbol.key for dim in dims if (symbol := lone_symbol(read.size_of(dim)))), "")


def held_size(checker: TypeChecker, expr: Expression, typed_as: Unknown) -> Size:
    """The size that an expression holds, if its type says only `int` or `Any`. Failing that, what the type says."""
    if not uses_typednn(checker.tree):
        return typed_as
    reader = Sizes(checker)
    return reader.size(expr) if typed_as == ANY_SIZE or reader.is_untyped_int(expr) else typed_as


def of_member(member: Type, owner: Type, expr: Context) -> Type:
    """A member's type without the run-time sizes that are another object's, or were of one call of a method."""
    if not any(names.class_name(item) == names.RUN_TIME_SIZE for item in nested(member)):
        return member
    on_self, given = is_on_self(expr), nested(owner)

    def change(item: Instance | TypeVarType) -> Type | None:
        symbol = lone_symbol(read.size_of(item)) if names.class_name(item) == names.RUN_TIME_SIZE else None
        if symbol is None:
            return None
        return item if item in given or (on_self and ".__init__:" in symbol.key) else names.ANY

    return normalize(rewrite(member, change))


_DECIDING = nodes.IfStmt | nodes.TryStmt | nodes.MatchStmt | nodes.ConditionalExpr | Loop | Comprehension


class Equality(NamedTuple):
    """Past `self.fc(x)`, the `W` of `x` is the run-time width of `fc`. No type changes, but a later line may fail."""

    symbol: sizes.Symbol
    size: Size
    call: nodes.Context

    def __str__(self) -> str:
        return f"line {self.call.line} needs {self.symbol} to be {self.size}"


def always_runs(index: Index, call: nodes.Context) -> bool:
    """Whether it is evaluated on every way to the lines after it."""
    for holder in index.around(call):
        if isinstance(holder, nodes.WithStmt):
            # Other context managers may swallow an error.
            if not all(getattr(getattr(e, "callee", e), "fullname", "").startswith("torch.") for e in holder.expr):
                return False
        elif isinstance(holder, _DECIDING) or (isinstance(holder, nodes.OpExpr) and holder.op in ("and", "or")):
            return False
    return call in index.parent


def note_equalities(checker: TypeChecker, call: nodes.Context, wanted: Shape, given: Shape) -> None:
    """Records what it takes for a tensor of the `given` shape to be of the `wanted` one, as the call demands."""
    index, aligned = index_of(checker.tree), align(wanted, given)
    if aligned is None or (function := index.function(call)) is None or not always_runs(index, call):
        return
    for want, got in zip(fixed(aligned[0]), fixed(aligned[1]), strict=True):
        symbol = lone_symbol(got)
        if symbol is not None and not symbol.inferred and is_inferred(want) and symbol not in symbols_in(want):
            index.cache[Equality].setdefault(function, {}).setdefault(symbol, Equality(symbol, want, call))


def known_at(index: Index, function: object, node: nodes.Context) -> list[Equality]:
    shown: dict[sizes.Symbol, Equality] | None = index.cache[Equality].get(function)
    return [known for known in shown.values() if not index.precedes(index.statement(node), known.call)] if shown else []
