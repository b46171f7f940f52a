"""Sizes and devices that are known only at run time, but are held in a name and so are the same at each use.

Such a size may equal any other, and such a device may be any device, though code must not count on the CPU.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, FuncDef, MemberExpr, NameExpr, OpExpr, Statement, Var
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, Instance, NoneType, Type, TypeVarType, get_proper_type

from typednn._rules.sizes import (
    ANY_SIZE,
    OPERATORS,
    UNKNOWN,
    Formula,
    Size,
    Unknown,
    is_inferred,
    lone_symbol,
    symbols_in,
)
from typednn._rules.values import RUN_TIME, DeviceValue
from typednn.mypy._flow.fields import is_settled
from typednn.mypy._flow.options import whole_numbers
from typednn.mypy._flow.rounds import Loop, stays_in_its_round
from typednn.mypy._flow.source import (
    Scope,
    Source,
    blocks,
    bound_by,
    called_name,
    is_self,
    method_owner,
    paired_values,
    source_of,
    unprobed,
    uses_typednn,
)
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import nested, normalize, rewrite

_OPERATORS: Final = {"+": "add", "-": "sub", "*": "mul", "//": "floordiv"}
_DEEPEST: Final = 20


class _Binding(NamedTuple):
    """Where a variable or an attribute of `self` gets a value. `scope` is None if that may happen again and again."""

    end: tuple[int, int]
    value: Expression | None
    scope: Scope | None
    # If it happens once in each round of a loop: that loop, and the function or file that holds it.
    each_round: tuple[Loop, Scope] | None = None


def _bindings(source: Source) -> dict[Var, list[_Binding]]:
    found: dict[Var, list[_Binding]] = defaultdict(list)
    for variable, binding in _bindings_in(source.body, source.tree, looping=False):
        found[variable].append(binding)
    for expr in source.expressions:
        if isinstance(expr, nodes.AssignmentExpr) and isinstance(expr.target.node, Var):
            found[expr.target.node].append(_Binding((expr.line, 0), None, None))
    return found


def _verdicts(source: Source) -> dict[_Binding, bool]:
    """Whether each name that a loop assigns stays in its round."""
    return {}


def _bindings_in(
    body: list[Statement], scope: Scope, *, looping: bool, loop: Loop | None = None
) -> Iterator[tuple[Var, _Binding]]:
    for statement in body:
        inner = statement.func if isinstance(statement, nodes.Decorator) else statement
        if isinstance(inner, FuncDef):
            yield from ((argument.variable, _Binding((inner.line, 0), None, inner)) for argument in inner.arguments)
            yield from _bindings_in(inner.body.body, inner, looping=False)
        elif isinstance(inner, nodes.ClassDef):
            yield from _bindings_in(inner.defs.body, inner, looping=False)
        repeats = looping or isinstance(statement, nodes.ForStmt | nodes.WhileStmt)
        values = dict(paired_values(statement)) if isinstance(statement, nodes.AssignmentStmt) else {}
        end = (statement.line, 0) if blocks(statement) else (statement.end_line or 0, statement.end_column or 0)
        for target in (
            [statement.lvalue] if isinstance(statement, nodes.OperatorAssignmentStmt) else bound_by(statement)
        ):
            variable = target.node if isinstance(target, NameExpr) else _own_attribute(target, scope)
            once = not repeats and (isinstance(target, NameExpr) or scope.name == "__init__")
            if isinstance(variable, Var):
                value = unprobed(values[target]) if target in values else None
                yield variable, _Binding(end, value, scope if once else None, (loop, scope) if loop and value else None)
        for block in blocks(statement):
            own = statement if isinstance(statement, Loop) and block is statement.body else None
            yield from _bindings_in(block.body, scope, looping=repeats, loop=own)


def _own_attribute(target: Expression, scope: Scope) -> nodes.SymbolNode | None:
    if not isinstance(target, MemberExpr) or not is_self(target.expr) or not isinstance(scope, FuncDef):
        return None
    symbol = scope.info.get(target.name) if scope.info else None
    return symbol.node if symbol else None


class _Held(NamedTuple):
    """What a name holds: `key` is the same for two names only if they hold one value."""

    key: str
    value: Expression | None = None


class _Reader:
    def __init__(self, checker: TypeChecker) -> None:
        self.checker = checker
        self.source = source_of(checker.tree)
        self.bindings = self.source.derived(_bindings)

    def type_of(self, expr: Expression) -> Type:
        # The daemon rechecks one function at a time, so what another one computes has no stored type.
        node = self.variable(expr)
        return self.checker.lookup_type_or_none(expr) or (node.type if node else None) or ANY

    def variable(self, expr: Expression) -> Var | None:
        node = expr.node if isinstance(expr, NameExpr) else None
        if isinstance(expr, MemberExpr):
            owner = get_proper_type(self.type_of(expr.expr))
            owner = get_proper_type(owner.upper_bound) if isinstance(owner, TypeVarType) else owner
            node = symbol.node if isinstance(owner, Instance) and (symbol := owner.type.get(expr.name)) else None
        return node if isinstance(node, Var) and not node.is_property else None

    def held(self, expr: Expression, depth: int = 0) -> _Held | None:
        if isinstance(expr, MemberExpr) and self._is_option(expr):
            return (options := self.held(expr.expr, depth + 1)) and _Held(f"{options.key}.{expr.name}")
        variable = self.variable(expr)
        if variable is None or variable.name in self.source.global_names or depth > _DEEPEST:
            return None
        bindings = self.bindings.get(variable, [])
        if any(binding.scope is None for binding in bindings):
            return self._in_round(expr, bindings[0]) if isinstance(expr, NameExpr) and len(bindings) == 1 else None
        value = bindings[0].value if len(bindings) == 1 else None
        if isinstance(expr, MemberExpr):
            return self._field(expr, variable, depth) if not (is_self(expr.expr) and bindings) else self._own(variable)
        scope = bindings[0].scope if bindings else None
        if scope is None or (len(bindings) > 1 and not _is_directly_in(expr, scope, self.checker)):
            return None
        version = sum(binding.end <= (expr.line, expr.column) for binding in bindings)
        return self._alias(value, depth) or _Held(f"{scope.fullname}:{variable.name}#{version}", value)

    def _in_round(self, name: NameExpr, binding: _Binding) -> _Held | None:
        if binding.each_round is None:
            return None
        loop, scope = binding.each_round
        follows = binding.end <= (name.line, name.column) and name.line <= (loop.end_line or loop.line)
        if not follows or not _is_directly_in(name, scope, self.checker):
            return None
        verdicts = self.source.derived(_verdicts)
        if binding not in verdicts:
            verdicts[binding] = stays_in_its_round(name.name, loop, scope)
        return _Held(f"{scope.fullname}:{name.name}#each round", binding.value) if verdicts[binding] else None

    def _alias(self, value: Expression | None, depth: int) -> _Held | None:
        return self.held(value, depth + 1) if isinstance(value, NameExpr | MemberExpr) else None

    def _own(self, attribute: Var) -> _Held | None:
        first, *others = self.bindings[attribute]
        if attribute.name in self.source.set_from_outside:
            return None
        # A default in the class's body says nothing of what the constructor was given.
        value = first.value if not others and isinstance(first.scope, FuncDef) else None
        return self._alias(value, _DEEPEST // 2) or _Held(
            f"{attribute.info.fullname}.__init__:.{attribute.name}", value
        )

    def _field(self, expr: MemberExpr, field: Var, depth: int) -> _Held | None:
        is_record = bool(field.info) and (field.info.is_named_tuple or "dataclass" in field.info.metadata)
        if not (is_record or field in self.bindings) or expr.name in self.source.accumulated_attributes:
            return None
        owner = self.held(expr.expr, depth + 1)
        if owner is None or expr.name not in self.source.set_from_outside:
            return owner and _Held(f"{owner.key}.{expr.name}")
        # An alias reads the field where it was made. What another function sees is another size.
        function = self.checker.scope.current_function()
        is_here = depth == 0 and (function is None or function.line <= expr.line <= (function.end_line or expr.line))
        if not is_here or not is_settled(self.source, expr, function):
            return None
        return _Held(f"{(function or self.source.tree).fullname}:{owner.key.replace(':', ' ')}.{expr.name}")

    def size(self, expr: Expression, depth: int = 0) -> Size:
        known = expr.value if isinstance(expr, nodes.IntExpr) else read.value_of(self.type_of(expr))
        if known == UNKNOWN and self.is_untyped_int(expr):
            known = ANY_SIZE
        if known != ANY_SIZE or depth > _DEEPEST:
            return known if isinstance(known, Size) and type(known) is not bool else ANY_SIZE
        if isinstance(expr, OpExpr) and expr.op in _OPERATORS:
            return OPERATORS[_OPERATORS[expr.op]](self.size(expr.left, depth + 1), self.size(expr.right, depth + 1))
        if not isinstance(expr, NameExpr | MemberExpr) or (held := self.held(expr)) is None:
            return ANY_SIZE
        computed = self.size(held.value, depth + 1) if isinstance(held.value, OpExpr | nodes.IntExpr) else ANY_SIZE
        if is_inferred(computed) or self._stays(expr, computed):
            return computed
        return read.size_of(write.run_time_size(expr.name, held.key, self._scaled(expr, held.value)))

    def _stays(self, expr: NameExpr | MemberExpr, size: Size) -> bool:
        """Whether the name is sure to hold that size. Scripts overwrite their settings, so a global is not."""
        if isinstance(expr, NameExpr):
            return expr.kind == nodes.LDEF and size != ANY_SIZE
        owner = method_owner(self.checker)
        own = owner.defn.type_vars if owner else []
        return isinstance(size, Formula) and all(symbol.origin in own for symbol in symbols_in(size))

    def is_untyped_int(self, expr: Expression, depth: int = 0) -> bool:
        """Whether the way that a value of type `Any` was got shows it to be an `int`."""
        if isinstance(expr, OpExpr) and expr.op in _OPERATORS:
            sides = (expr.left, expr.right)
            return all(is_a(self.type_of(side), "builtins.int") or self.is_untyped_int(side, depth) for side in sides)
        if isinstance(expr, nodes.CallExpr):
            return isinstance(expr.callee, MemberExpr) and expr.callee.name == "size" and len(expr.args) == 1
        if isinstance(expr, MemberExpr) and self._is_option(expr):
            return True
        bindings = self.bindings.get(expr.node, ()) if isinstance(expr, NameExpr) and isinstance(expr.node, Var) else ()
        value = bindings[0].value if len(bindings) == 1 and depth < _DEEPEST else None
        return value is not None and self.is_untyped_int(value, depth + 1)

    def _is_option(self, expr: MemberExpr) -> bool:
        return expr.name in self.source.derived(whole_numbers) and is_a(self.type_of(expr.expr), "argparse.Namespace")

    def _scaled(self, expr: NameExpr | MemberExpr, value: Expression | None) -> str:
        """The key of `W` in `hidden = int(width * ratio)`. That is meant to be another size, unless the code asks."""
        if not isinstance(value, nodes.CallExpr) or called_name(value) not in ("int", "round") or not value.args:
            return ""
        product = value.args[0]
        if not isinstance(product, OpExpr) or product.op != "*":
            return self._scaled(expr, product)
        factors = [product.left, product.right]
        if self.source.compared & {e.name for e in (expr, *factors) if isinstance(e, NameExpr | MemberExpr)}:
            return ""
        sizes = (read.size_of(typ) for typ in map(self.type_of, factors) if names.class_name(typ) == names.DIM)
        return next((symbol.key for symbol in map(lone_symbol, sizes) if symbol is not None), "")

    def is_setting(self, expr: Expression) -> bool:
        """Whether this is a variable or a field, rather than the device that some tensor or module is on."""
        if not isinstance(expr, MemberExpr) or is_self(expr.expr):
            return self.variable(expr) is not None
        owners = read.union_items(self.type_of(expr.expr))
        placed = any(is_a(owner, base) for owner in owners for base in (names.TORCH_TENSOR, names.TORCH_MODULE))
        return not placed and all(isinstance(owner, Instance) for owner in owners)


def _is_directly_in(expr: Context, scope: Scope, checker: TypeChecker) -> bool:
    """Whether the expression is not in an inner function, which may run at any later time."""
    inside = checker.scope.current_function()
    return inside is None or inside is scope or not inside.line <= expr.line <= (inside.end_line or inside.line)


def held_size(checker: TypeChecker, expr: Expression, typed_as: Unknown) -> Size:
    """The size that an expression holds, if its type says only `int` or `Any`. Failing that, what the type says."""
    if not uses_typednn(checker.tree):
        return typed_as
    reader = _Reader(checker)
    if typed_as != ANY_SIZE and not reader.is_untyped_int(expr):
        return typed_as
    return reader.size(expr)


def held_device(checker: TypeChecker, expr: Expression, typ: Type) -> DeviceValue | None:
    """The device of an argument that stands where a device may, and of which the type tells nothing."""
    reader = _Reader(checker)
    if isinstance(get_proper_type(typ), NoneType):
        return None
    if not isinstance(expr, NameExpr | MemberExpr) or "cpu" in expr.name.lower() or not reader.is_setting(expr):
        return None
    variable = reader.variable(expr)
    is_local = variable is not None and variable.is_inferred and not variable.is_argument
    # `current_accelerator()` may be None, which is then the CPU.
    for kind in (kind for kind in read.union_items(typ) if not (is_local and isinstance(kind, NoneType))):
        named_so = isinstance(kind, AnyType) and "dev" in expr.name.lower()
        if not (named_so or is_a(kind, "builtins.str") or is_a(kind, names.TORCH_DEVICE)):
            return None
    values = reader.source.assigned.get(expr.name, [])
    parts = [part for value in values for part in get_subexpressions(value)]
    devices = [part for part in parts if isinstance(part, MemberExpr) and part.name == "device" and not part.fullname]
    if not all(map(reader.is_setting, devices)):
        return None
    return None if is_local and values and all(map(_names_cpu, values)) else RUN_TIME


def _names_cpu(value: Expression) -> bool:
    inner = value.args[0] if isinstance(value, nodes.CallExpr) and value.args else value
    return isinstance(inner, nodes.StrExpr) and inner.value == "cpu"


def of_member(member: Type, owner: Type, expr: Context) -> Type:
    """A member's type without the run-time sizes that are another object's, or were of one call of a method."""
    if not any(names.class_name(item) == names.RUN_TIME_SIZE for item in nested(member)):
        return member
    on_self, given = isinstance(expr, MemberExpr) and is_self(expr.expr), nested(owner)

    def change(item: Instance | TypeVarType) -> Type | None:
        symbol = lone_symbol(read.size_of(item)) if names.class_name(item) == names.RUN_TIME_SIZE else None
        if symbol is None:
            return None
        return item if item in given or (on_self and ".__init__:" in symbol.key) else ANY

    return normalize(rewrite(member, change))
