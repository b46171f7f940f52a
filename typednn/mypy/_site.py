"""The place in a user's code that a hook was called for: its arguments, its file, and its errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Final, NamedTuple, TypeVar

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Context, Expression, MemberExpr, NameExpr, Var
from mypy.plugin import CheckerPluginInterface, FunctionContext, MethodContext
from mypy.typeops import make_simplified_union
from mypy.types import CallableType, NoneType, PartialType, ProperType, Type, UnionType

from typednn._rules.op import ANY_KEYWORD
from typednn._rules.sizes import Unknown, known_sizes, limits_reached
from typednn._rules.values import ANY_RUN, Mismatch
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import pasteable, source_text, value_of_expression
from typednn.mypy._flow.guards import Guards
from typednn.mypy._flow.index import index_of
from typednn.mypy._flow.lookup import method_owner, type_of, uses_typednn
from typednn.mypy._flow.settings import held_device
from typednn.mypy._flow.sizes import known_at
from typednn.mypy._flow.syntax import called_name, receiver_of, written
from typednn.mypy._state import build
from typednn.mypy._types import names, read
from typednn.mypy._types.transform import mentions_ours
from typednn.mypy._types.unify import Given
from typednn.mypy._types.widening import merged

T = TypeVar("T")
Values = tuple[list[object], dict[str, object]]

CODES: Final = {
    "device": ErrorCode("device-mismatch", "Check that tensors and layers are on the same device", "typednn"),
    "shape": ErrorCode("shape-mismatch", "Check that shapes and sizes agree", "typednn"),
    "dtype": ErrorCode("dtype-mismatch", "Check that element types agree", "typednn"),
}
DISCARDED_MOVE: Final = ErrorCode("discarded-move", "Check that the result of a move is used", "typednn")


class Site:
    def __init__(self, api: CheckerPluginInterface, node: Context) -> None:
        assert isinstance(api, TypeChecker)
        self.checker, self.node, self.index = api, node, index_of(api.tree)
        # Whether this file uses typednn, so that plain torch code in it is to be typed.
        self.is_active = uses_typednn(api.tree)

    @property
    def is_plain_code(self) -> bool:
        """Whether it is in a function that has nothing of typednn in its signature or its class."""
        function, owner = self.checker.scope.top_level_function(), method_owner(self.checker)
        return bool(function and not mentions_ours(function.type) and not (owner and owner.has_base(names.MODULE)))

    def type_of(self, expr: Expression | None) -> ProperType:
        return type_of(self.checker, expr) if expr else names.ANY

    def current_type(self, expr: Expression) -> Type | None:
        """The type that a variable or attribute has here, wherever the expression that names it is."""
        variable = expr.node if isinstance(expr, NameExpr) else getattr(expr, "def_var", None)
        declared = variable.type if isinstance(variable, Var) else self.checker.lookup_type_or_none(expr)
        return None if isinstance(declared, PartialType) else internals.narrowed(self.checker, expr) or declared

    def attempt(self, compute: Callable[[], T], *, quiet: bool = False, code: ErrorCode | None = None) -> T | None:
        """The result of `compute`, or None after reporting its mismatch.

        A mismatch that goes away once the code's own tests are taken into account is not one.
        """
        limits_reached.clear()
        try:
            result = self._knowing_sizes(compute)
            if limits_reached and not build().assumed:
                with internals.unwatched(self.checker):
                    self.checker.note(f"typednn treats this as unknown: {limits_reached.pop()}", self.node)
            return result
        except Mismatch as first:
            guarded = Guards(self.checker, self.node).with_unseen_changes()
            # A branch may be taken just when two sizes are equal.
            guarded.symbols = bool(build().assumed)
            with read.hide_guarded(guarded):
                try:
                    return self._knowing_sizes(compute)
                except Mismatch as second:
                    mismatch = first if first.part == second.part else second
        if not quiet:
            # After an error in a return or an assignment mypy would try again with no context, and settle for that.
            with internals.unwatched(self.checker) if code else nullcontext():
                self.report(mismatch, code)
        return None

    def _knowing_sizes(self, compute: Callable[[], T]) -> T:
        if not (equalities := known_at(self.index, self.checker.scope.current_function(), self.node)):
            return compute()
        before = known_sizes.set({equality.symbol: equality.size for equality in equalities})
        try:
            return compute()
        except Mismatch as mismatch:
            part, problem, fix = mismatch.part, mismatch.problem, mismatch.fix
        finally:
            known_sizes.reset(before)
        compute()  # Raises if the equalities play no part.
        raise Mismatch(part, f"{problem}, and {' and '.join(map(str, equalities))}", fix=fix)

    def report(self, mismatch: Mismatch, code: ErrorCode | None = None) -> None:
        if build().assumed:
            build().mismatches.append(mismatch)
            return
        # A loop is checked more than once, knowing less each time. mypy drops a repeat only if it is word for word.
        code = code or CODES[mismatch.part]
        same = internals.reported_at(self.checker, self.node, code)
        self.checker.fail(same or pasteable(mismatch, self.checker, self.node), self.node, code=code)

    def retype(self, expr: Expression, new: Type, *, widening: bool = True) -> None:
        """Gives a variable that was changed in place its new type from here on."""
        if build().assumed or literal_hash(expr) is None or not isinstance(expr, (NameExpr, MemberExpr)):
            return
        # In `model = model.to(device)` the assignment does it, and mypy has already read the old type.
        if any(b.value and self.index.contains(b.value, self.node) for b in self.index.symbol(expr).bindings):
            return
        variable = expr.node
        if widening and isinstance(variable, Var) and variable.type is not None and self.owns(variable):
            if variable.is_self or isinstance(variable.type, PartialType):
                return
            # After a branch mypy falls back on the declared type, so that must admit both.
            self.declare(expr, variable, new if self.is_for_good(expr) else make_simplified_union([variable.type, new]))
        self.put(expr, new)

    @property
    def is_discarded(self) -> bool:
        """Whether a call's result is dropped, and it is not there only to see if it raises."""
        index = self.index
        if not index.is_dropped(self.node):
            return False
        holder = index.parent.get(block := index.parent[index.statement(self.node)])
        if isinstance(holder, nodes.WithStmt):
            exits = (internals.member_type(self.checker, self.type_of(e), "__exit__", e) for e in holder.expr)
            return all(hasattr(f, "ret_type") and names.class_name(f.ret_type) != "builtins.bool" for f in exits)
        is_tried = isinstance(holder, nodes.TryStmt) and holder.handlers and block is holder.body
        return not is_tried or len(written(block)) > 1

    def put(self, expr: Expression, new: Type) -> None:
        internals.put(self.checker, expr, new)

    def overwrite(self, expr: Expression, classes: tuple[str, ...], change: Callable[[Type], Type]) -> None:
        """Changes what the enclosing branches and loops remember of a variable, where it is of one of the classes."""
        internals.overwrite(self.checker, expr, lambda typ: change(typ) if names.class_name(typ) in classes else None)

    def declare(self, expr: Expression, variable: Var, declared: Type) -> None:
        if not build().assumed:
            internals.redeclare(self.checker, expr, variable, declared)

    def is_for_good(self, name: Expression) -> bool:
        """Whether a global changes here for all the file's functions: on every path, and before any is called."""
        index = self.index
        statement, bindings = index.statement(self.node), index.symbol(name).bindings
        is_simple = isinstance(statement, (nodes.ExpressionStmt, nodes.AssignmentStmt))
        if not is_simple or index.parent.get(statement) is not index.tree or not bindings:
            return False
        functions = (function.name for function in index.of_kind(nodes.FuncDef) if index.scope(function) is index.tree)
        uses = (use for name in functions for use in index.named.get(name, ()) if isinstance(use, NameExpr))
        between = (use for use in uses if index.precedes(bindings[0].target, use) and index.precedes(use, statement))
        return all(map(index.function, between))

    def owns(self, variable: Var) -> bool:
        """Whether the variable belongs to the file being checked. Others are cached, and must not change."""
        module = variable.info.module_name if variable.info else variable.fullname.rpartition(".")[0]
        return module in ("", self.checker.tree.fullname)


@contextmanager
def trying(site: Site, expr: Expression, typ: Type) -> Iterator[list[Mismatch]]:
    """Gives an expression another type. Meanwhile no variable changes, and mismatches are only collected."""
    found = list[Mismatch]()
    build().assumed, build().mismatches = {expr: typ}, found
    try:
        with internals.supposing(site.checker, expr, typ):
            yield found
    finally:
        build().assumed = {}


class Argument(NamedTuple):
    expr: Expression
    type: Type
    kind: nodes.ArgKind
    name: str | None

    @property
    def given(self) -> Given:
        return Given(self.type, source_text(self.expr))


class Call(Site):
    """A call, an operator or an index, with its arguments as they were written."""

    def __init__(self, ctx: FunctionContext | MethodContext, method: str = "") -> None:
        super().__init__(ctx.api, ctx.context)
        self.ctx, self.method, self.default = ctx, method, ctx.default_return_type
        # The type that mypy found the method on.
        self.owner: ProperType = ctx.type if isinstance(ctx, MethodContext) else names.ANY

        self.arguments = self._arguments()
        # The expression whose method is being called.
        self.receiver_expression = self._receiver_expression() if method else None
        # mypy calls the hook once for each item of a union, but only what the items share is certain.
        self._kinds = [self.owner]
        if type(whole := self.type_of(self.receiver_expression)) is UnionType:
            self._kinds = [option for option in read.union_items(merged(whole)) if type(option) is not NoneType]
        # Whether the object whose method is being called may be of another class too.
        self.is_one_of_several = len(self._kinds) != 1

    def _arguments(self) -> list[Argument]:
        ctx, assumed, by_expression = self.ctx, build().assumed, {}
        # A starred argument is listed under each parameter that it fills.
        for formal, exprs in enumerate(ctx.args):
            for row in zip(exprs, ctx.arg_types[formal], ctx.arg_kinds[formal], ctx.arg_names[formal], strict=True):
                by_expression[row[0]] = Argument(*row)
        found = list(by_expression.values())
        if len(found) == 1 and isinstance(found[0].expr, nodes.TempNode) and len(operands := self._operands) == 2:
            # A reflected operator is passed only the type of the left operand.
            found = [found[0]._replace(expr=operands[0])]
        return [a._replace(type=assumed[a.expr]) if a.expr in assumed else a for a in found] if assumed else found

    @property
    def _operands(self) -> list[Expression]:
        node = self.node
        if isinstance(node, nodes.OpExpr):
            return [node.left, node.right]
        if isinstance(node, nodes.ComparisonExpr):
            return node.operands if len(node.operands) == 2 else []
        operand = node.expr if isinstance(node, nodes.UnaryExpr) else receiver_of(node)
        return [operand] if operand else []

    @property
    def has_union_callee(self) -> bool:
        """Whether this is one of several functions or modules that the call may reach."""
        if not isinstance(self.node, CallExpr):
            return False
        return any(isinstance(self.type_of(expr), UnionType) for expr in (self.node.callee, receiver_of(self.node)))

    @property
    def is_partial(self) -> bool:
        """Whether mypy is checking this for `functools.partial`, and so shows only some of the arguments."""
        if not isinstance(self.node, CallExpr):
            return False
        callee = self.type_of(self.node.callee)
        calling = isinstance(callee, CallableType) and callee.name == "__call__ of partial"
        # To make a partial, mypy checks a call of its own making.
        return calling or self.node not in self.index.parent

    def argument(self, name: str) -> Argument | None:
        """What was passed for a parameter of the signature that mypy checked."""
        if name not in self.ctx.callee_arg_names:
            return None
        passed = self.ctx.args[self.ctx.callee_arg_names.index(name)]
        return next((a for a in self.arguments if a.expr in passed and not a.kind.is_star()), None)

    def value(self, argument: Argument, is_device: bool = False) -> object:
        value = value_of_expression(self.checker, argument.expr, argument.type)
        if isinstance(value, Unknown) and (is_device or self._may_be_device(argument)) and self.is_active:
            return held_device(self.checker, argument.expr, argument.type) or value
        return value

    def _may_be_device(self, argument: Argument) -> bool:
        """Whether it is where torch's functions and ours take a device."""
        moves = isinstance(self.node, CallExpr) and called_name(self.node) in ("to", "to_device", "device")
        first = moves and argument.kind == nodes.ARG_POS and argument == self.arguments[0]
        return first or argument.name == "device" or argument == self.argument("device")

    def values(self, value_of: Callable[[Argument], object] | None = None) -> Values:
        """The positional and keyword arguments, in the form that `Op.bind` takes."""
        positional: list[object] = []
        keywords: dict[str, object] = {}
        # An argument that mypy could not place, such as NumPy's `axis=`, is not shown either.
        if self.is_partial or (isinstance(self.node, CallExpr) and len(self.arguments) < len(self.node.args)):
            return [ANY_RUN], {ANY_KEYWORD: None}
        for argument in self.arguments:
            if argument.kind == nodes.ARG_STAR2:
                keywords[ANY_KEYWORD] = None
                continue
            value = (value_of or self.value)(argument)
            if argument.kind == nodes.ARG_STAR:
                positional.extend(value if isinstance(value, tuple) else [ANY_RUN])
            elif argument.name is not None:
                keywords[argument.name] = value
            else:
                positional.append(value)
        return positional, keywords

    def positional(self) -> list[Given] | None:
        """The positional arguments, or None if their number is not known."""
        if self.is_partial:
            return None
        given = []
        for argument in self.arguments:
            if argument.kind == nodes.ARG_POS:
                given.append(argument.given)
            elif argument.kind == nodes.ARG_STAR:
                if (items := read.fixed_items(argument.type)) is None:
                    return None
                given += [Given(item, f"{argument.given.source}[{i}]") for i, item in enumerate(items)]
        return given

    def _receiver_expression(self) -> Expression | None:
        if isinstance(self.node, CallExpr):
            return (called_name(self.node) == self.method and receiver_of(self.node)) or self.node.callee
        passed = [argument.expr for argument in self.arguments]
        return next((operand for operand in self._operands if operand not in passed), None)

    @property
    def receiver(self) -> Given:
        text = source_text(self.receiver_expression) if self.receiver_expression else "x"
        if not self.is_one_of_several:
            return Given(self._kinds[0], text)
        alike = (kind for kind in self._kinds if names.class_name(kind) == names.class_name(self.owner))
        return Given(next(alike, self.owner), text)


Hook = Callable[[Call], Type]
