"""Finds what the code has tested on the way to a line: under `if x.shape[0] == 1:` that size is unknown."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Final, NamedTuple

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import CallExpr, ComparisonExpr, Context, Expression, MemberExpr, NameExpr, Node
from mypy.types import AnyType

from typednn._rules.sizes import Formula
from typednn._rules.values import CASTS, CHOSEN, RUN_TIME, DeviceValue, has_rank, parse_device
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, index_of, query
from typednn.mypy._flow.lookup import type_of
from typednn.mypy._flow.origins import carried
from typednn.mypy._flow.settings import is_given_as_device
from typednn.mypy._flow.syntax import MOVES, Loop, Reference, called_name, library_call, receiver_of
from typednn.mypy._types import names, read
from typednn.mypy._types.unify import home_of, module_device

# A test that reads one of these may be there to rule out a mismatch of that kind.
FACTS: Final = {
    "device": {"device", "is_cuda", "is_cpu", "is_meta", "is_mps", "get_device"},
    "dtype": {"dtype", "is_floating_point", "is_complex"},
    "shape": {"shape", "size", "dim", "ndim", "ndimension", "numel", "len"},
}
ASKING_FOR_GPUS: Final = ("is_available", "device_count")
_TELLING_CALLS: Final = {*ASKING_FOR_GPUS, "bool", "getattr", "get"}.union(*FACTS.values())
_AUTOCAST: Final = "torch.amp.autocast_mode.autocast"
_EQUALITIES: Final = {"==", "!=", "in", "not in", "is", "is not"}
_ORDERS: Final = {"<": int.__lt__, "<=": int.__le__, ">": int.__gt__, ">=": int.__ge__}


class Test(NamedTuple):
    """One clause of a condition, and what it came to, if that is known."""

    expr: Expression
    outcome: bool | None
    holder: Node
    # False for a guard, whose other outcome only raises.
    is_branch: bool = True


def clauses(test: Test) -> list[Test]:
    expr, outcome = test.expr, test.outcome
    if isinstance(expr, nodes.UnaryExpr) and expr.op == "not":
        return clauses(test._replace(expr=expr.expr, outcome=None if outcome is None else not outcome))
    if isinstance(expr, nodes.OpExpr) and expr.op in ("and", "or"):
        test = test._replace(outcome=outcome if outcome == (expr.op == "and") else None)
        return clauses(test._replace(expr=expr.left)) + clauses(test._replace(expr=expr.right))
    return [test]


@query
def tests_before(index: Index, node: Context) -> list[Test]:
    """The tests that decide whether the node runs, from the start of its outermost function."""
    found: list[Test] = []
    for child, holder in pairwise([node := index.original(node), *index.ancestors(node)]):
        if isinstance(holder, nodes.FuncDef) and index.function(holder) is None:
            break
        if isinstance(holder, (nodes.Block, nodes.MypyFile)):
            earlier = (statement for statement in syntax.body_of(holder) if index.precedes(statement, child))
            found += [test for statement in earlier for test in _passed_within(index, statement)]
        elif isinstance(holder, Node):
            found += [test for test in deciding(holder, child) if test.expr is not child]
    return [clause for test in found for clause in clauses(test)]


def deciding(holder: Node, part: Context | None) -> list[Test]:
    """The tests that a node makes before it runs one of its parts."""
    match holder:
        case nodes.IfStmt(expr=[test], body=[taken]):
            return [Test(test, part is taken, holder)]
        case nodes.ConditionalExpr():
            return [Test(holder.cond, part is holder.if_expr, holder)]
        case nodes.OpExpr(op="and" | "or"):
            return [Test(holder.left, holder.op == "and", holder)]
        case nodes.WhileStmt(expr=test) | nodes.MatchStmt(subject=test) | nodes.AssertStmt(expr=test):
            return [Test(test, None, holder)]
        case nodes.GeneratorExpr() | nodes.DictionaryComprehension():
            return [Test(test, None, holder) for tests in holder.condlists for test in tests]
    return []


def passed(statement: Node) -> list[Test]:
    """The tests of a statement that the code after it may count on."""
    if isinstance(statement, nodes.AssertStmt):
        return [Test(statement.expr, True, statement, is_branch=False)]
    if isinstance(statement, nodes.ExpressionStmt) and library_call(statement.expr) in ("_assert", "_check"):
        return [Test(test, True, statement, is_branch=False) for test in getattr(statement.expr, "args", ())[:1]]
    if not isinstance(statement, nodes.IfStmt):
        return deciding(statement, None)
    ends = [syntax.written(block)[-1] for block in syntax.blocks(statement) if block.body]
    if not any(isinstance(end, (syntax.Leaving, nodes.IfStmt)) for end in ends):
        return []
    leaving = [end for end in ends if isinstance(end, syntax.Leaving)]
    outcome = leaving[0] is not ends[0] if leaving else None
    return [Test(statement.expr[0], outcome, statement, any(type(end) is not nodes.RaiseStmt for end in leaving))]


@query
def _passed_within(index: Index, statement: Node) -> list[Test]:
    inner = [] if isinstance(statement, (nodes.FuncDef, nodes.ClassDef)) else syntax.blocks(statement)
    return passed(statement) + [test for block in inner for s in block.body for test in _passed_within(index, s)]


def with_flags(index: Index, test: Expression, depth: int = 2) -> Iterator[Node]:
    """The parts of a test, and of those that were stored in the flags that it reads."""
    for part in index.inside(test):
        yield part
        if depth and isinstance(part, Reference):
            for value in filter(_is_flag, index.symbol(part).values):
                yield from with_flags(index, value, depth - 1)


def _is_flag(value: Expression) -> bool:
    logical = isinstance(value, nodes.OpExpr) and value.op in ("and", "or")
    plain = isinstance(value, (ComparisonExpr, nodes.UnaryExpr, nodes.IndexExpr, Reference))
    return logical or plain or called_name(value) in _TELLING_CALLS


def ranked(index: Index, expr: Node) -> Expression | None:
    """The tensor in `x.ndim`, `x.dim()` or `len(x.shape)`."""
    if isinstance(expr, CallExpr) and called_name(expr) == "len" and expr.args:
        sizes = index.symbol(expr.args[0]).only_value if isinstance(expr.args[0], NameExpr) else expr.args[0]
        member = sizes.callee if isinstance(sizes, CallExpr) else sizes
        return member.expr if isinstance(member, MemberExpr) and member.name in ("shape", "size") else None
    if isinstance(expr, MemberExpr):
        return expr.expr if expr.name == "ndim" else None
    return receiver_of(expr) if called_name(expr) in ("dim", "ndimension") else None


class Guards:
    def __init__(self, checker: TypeChecker, node: Context) -> None:
        self.checker, self.index = checker, index_of(checker.tree)
        self.node, self._type = self.index.original(node), partial(type_of, checker)
        self.guarded = read.Guarded(precision=any(map(self._may_autocast, self.index.entered_at(node))))
        tests = tests_before(self.index, node)
        for test in tests:
            if not self._tells_nothing(test):
                self._note_test(test)
        for loop in self.index.around(self.node):
            if isinstance(loop, Loop) and any(self._may_tell_the_round(test, loop) for test in tests):
                self._note_carried(loop)

    def _may_autocast(self, manager: Expression) -> bool:
        """Any context manager may, but for files and torch's others."""
        kinds = read.union_items(self._type(manager))
        return any(names.is_a(k, _AUTOCAST) or not names.class_name(k).startswith(("torch.", "_io.")) for k in kinds)

    def _value(self, expr: Expression) -> object:
        if (owner := ranked(self.index, expr)) is not None:
            tensor = read.tensor_of(self._type(owner))
            return len(tensor.shape) if tensor and has_rank(tensor.shape) else None
        return expr.value if isinstance(expr, nodes.IntExpr) else read.value_of(self._type(expr))

    def _tells_nothing(self, test: Test) -> bool:
        """Whether the types say so already. And past `if n == 1: return x`, `n` is as general as before."""
        if not isinstance(test.expr, ComparisonExpr) or len(test.expr.operands) != 2 or test.outcome is None:
            return False
        (left, right), (sign,) = map(self._value, test.expr.operands), test.expr.operators
        if sign in _ORDERS:
            return type(left) is int and type(right) is int and _ORDERS[sign](left, right) == test.outcome
        options = right if sign.endswith("in") and isinstance(right, tuple) else (right,)
        are_equal = test.outcome == (sign in ("==", "in", "is"))
        sizes = [size for side in (left, *options) for size in (side if isinstance(side, tuple) else [side])]
        if not all(isinstance(size, (int, Formula)) and not isinstance(size, bool) for size in sizes):
            return False
        if are_equal:
            return left in options
        is_past = self.index.precedes(test.holder, self.node) and test.is_branch
        return left not in options and (Formula not in map(type, sizes) or (is_past and type(right) is int))

    def _note_test(self, test: Test) -> None:
        encloses = self.index.contains(test.holder, self.node)
        if not isinstance(test.expr, ComparisonExpr):
            self._note_compared(test.expr)  # A `match` subject, or a size tested for being zero.
        for part in with_flags(self.index, test.expr):
            # A guard such as `assert length <= limit` says nothing that could make two sizes equal.
            if isinstance(part, ComparisonExpr) and (test.is_branch or _EQUALITIES & set(part.operators)):
                for operand in part.operands:
                    self._note_compared(operand)
            elif isinstance(part, Expression):
                self._note_part(part)
            if isinstance(part, Expression) and self._may_pick_device(part, is_switch=encloses and part is test.expr):
                self.guarded.devices.add(RUN_TIME.key)

    def _note_compared(self, operand: Expression) -> None:
        if any(isinstance(part, NameExpr) for part in self.index.inside(operand)):
            value = read.value_of(self._type(operand))
            for size in value if isinstance(value, tuple) else [value]:
                if isinstance(size, (int, Formula)) and not isinstance(size, bool):
                    self.guarded.sizes.add(size)

    def _note_part(self, part: Expression) -> None:
        guarded = self.guarded
        if ranked(self.index, part) is not None:
            guarded.runs = True
            # The line may be for tensors of another rank than the one that is known here.
            guarded.ranks |= self._value(part) is not None
        elif called_name(part) in ASKING_FOR_GPUS:
            guarded.devices.update((CHOSEN.key, RUN_TIME.key))
        elif isinstance(part, MemberExpr) and part.name in FACTS["device"]:
            if device := home_of(self._type(part.expr)):
                guarded.devices.add(device.key)
        elif isinstance(part, MemberExpr) and part.name in FACTS["dtype"]:
            if (tensor := read.tensor_of(self._type(part.expr))) and tensor.dtype:
                guarded.dtypes.add(tensor.dtype)
        elif isinstance(part, Reference) and isinstance(named := read.value_of(self._type(part)), DeviceValue):
            guarded.devices.add(named.key)

    def _may_pick_device(self, part: Expression, *, is_switch: bool) -> bool:
        """Whether this may say where a run-time device is. Any flag that is set elsewhere may, such as `use_cuda`."""
        if not isinstance(part, Reference):
            return isinstance(part, nodes.StrExpr) and parse_device(part.value) is not None
        symbol, typ = self.index.symbol(part), self._type(part)
        is_flag = isinstance(typ, AnyType) or names.is_a(typ, "builtins.bool")
        if (is_switch and is_flag) or (isinstance(part, MemberExpr) and part.name in FACTS["device"]):
            return True
        return any(is_given_as_device(self.index, use) or picks_device(self.index, use) for use in symbol.reads)

    def _may_tell_the_round(self, test: Test, loop: Loop) -> bool:
        symbols = self.index.symbols_in(test.expr) if self.index.contains(loop.body, test.expr) else set()
        tellers = (symbol for symbol in symbols if not any(read.tensor_of(self._type(use)) for use in symbol.reads))
        return any(self.index.contains(loop, binding.target) for symbol in tellers for binding in symbol.bindings)

    def _note_carried(self, loop: Loop) -> None:
        """A line that only some rounds run may never see what the loop's variables hold in the others."""
        for variable in carried(self.index, loop):
            for use in variable.reads:
                if self.index.contains(loop, use) and (tensor := read.tensor_of(self._type(use))):
                    self.guarded.ranks = True
                    if self.index.contains(self.node, use):
                        self.guarded.devices.update([tensor.device.key] if tensor.device else ())
                        self.guarded.dtypes.update([tensor.dtype] if tensor.dtype else ())

    def with_unseen_changes(self) -> read.Guarded:
        """Modules that may have changed though their types have not: `self`, and those that a function captures."""
        index, function = self.index, self.index.function(self.node)
        for call in index.calls(*MOVES, "to_device", "type") if function else ():
            if not isinstance(module := receiver_of(call), NameExpr) or function is None:
                continue
            scope = index.symbol(module).scope or index.tree
            is_outer = isinstance(scope, nodes.FuncItem) and index.contains(scope, function)
            is_itself = syntax.is_self(module) and index.is_dropped(call)
            if is_outer and (index.precedes(call, self.node) if is_itself else index.precedes(function, call)):
                if (device := module_device(self._type(module))) is not None:
                    self.guarded.devices.add(device.key)
            is_own_class = is_itself and index.contains(index.parent[index.parent[scope]], function)
            if is_own_class and any(syntax.dtype_arguments(call)):
                self.guarded.dtypes.update(dtype for dtype in CASTS if dtype.kind == "float")
        return self.guarded


def picks_device(index: Index, part: Node) -> bool:
    """Whether this is in the test of a choice among devices, as `wanted` is in `"cuda" if wanted else "cpu"`."""
    choices = (holder for holder in index.around(part) if isinstance(holder, nodes.ConditionalExpr))
    return any(index.contains(choice.cond, part) and syntax.names_device(choice) for choice in choices)
