"""All that the plugin does to mypy's checker which mypy does not offer to plugins. It is verified at load."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Final

from mypy import nodes
from mypy.binder import ConditionalTypeBinder, CurrentType, Frame
from mypy.checker import TypeChecker
from mypy.checkexpr import ExpressionChecker
from mypy.errorcodes import ErrorCode
from mypy.errors import Errors
from mypy.literals import literal_hash
from mypy.nodes import Context, Expression
from mypy.semanal import SemanticAnalyzer
from mypy.server.trigger import make_trigger
from mypy.typeanal import TypeAnalyser
from mypy.types import Type

from typednn.mypy._flow.syntax import CHILDREN, Loop

_USED: Final[dict[type, str]] = {
    TypeChecker: "accept analyze_index_variables binder current_node_deferred errors expr_checker local_type_map "
    "lookup_type_or_none module_refs modules return_types scope store_type tree tscope",
    ExpressionChecker: "accept analyze_external_member_access in_lambda_expr type_context type_overrides",
    ConditionalTypeBinder: "allow_jump declarations frame_context frames get is_unreachable put try_frames version",
    Frame: "types",
    Errors: "_watchers error_info_map file ignored_files is_error_code_enabled",
    SemanticAnalyzer: "cur_mod_id cur_mod_node errors modules options",
    TypeAnalyser: "api visit_unbound_type_nonoptional",
}


def missing() -> list[str]:
    """What this mypy lacks. A compiled class lists its attributes; an interpreted one names them in its methods."""
    lacking = []
    for owner, wanted in [*CHILDREN.items(), *((owner, text.split()) for owner, text in _USED.items())]:
        codes = (getattr(member, "__code__", None) for base in owner.__mro__ for member in vars(base).values())
        known = {*getattr(owner, "__annotations__", ()), *(n for c in codes if c for n in c.co_names)}
        lacking += [f"{owner.__name__}.{name}" for name in wanted if name not in known and not hasattr(owner, name)]
    return lacking


def narrowed(checker: TypeChecker, expr: Expression) -> Type | None:
    """The type that assignments and tests have given it here."""
    return None if literal_hash(expr) is None else checker.binder.get(expr)


def put(checker: TypeChecker, expr: Expression, typ: Type) -> None:
    """Sets a type from here on, as an assignment would: the handlers of an enclosing `try` may see it too."""
    checker.binder.put(expr, typ)
    for frame in checker.binder.try_frames:
        checker.binder.allow_jump(frame)


def redeclare(checker: TypeChecker, expr: Expression, variable: nodes.Var, declared: Type) -> None:
    """Changes a variable's declared type, of which the binder keeps a copy."""
    variable.type = declared
    if (key := literal_hash(expr)) is not None:
        checker.binder.declarations[key] = declared


def overwrite(checker: TypeChecker, expr: Expression, change: Callable[[Type], Type | None]) -> None:
    """Changes what the enclosing branches and loops remember of a variable, where `change` gives a type."""
    key = literal_hash(expr)
    for frame in checker.binder.frames:
        if key in frame.types and key is not None and (new := change(frame.types[key].type)) is not None:
            frame.types[key] = CurrentType(new, from_assignment=True)


def function_run(checker: TypeChecker) -> object:
    """Stands for one check of one function."""
    return checker.binder


def moment(checker: TypeChecker) -> object:
    """Stays equal until a variable is assigned or narrowed. None where types depend on more, as in a lambda."""
    is_open = checker.expr_checker.in_lambda_expr or checker.current_node_deferred
    return None if is_open else (checker.binder, checker.binder.version)


def is_unreachable(checker: TypeChecker) -> bool:
    return checker.binder.is_unreachable()


def check_round(checker: TypeChecker, loop: Loop, item: Type | None, *, may_skip: bool) -> None:
    """Goes through a loop's body once more, in the frames that mypy makes for a loop."""
    binder = checker.binder
    with binder.frame_context(can_skip=False), binder.frame_context(can_skip=may_skip, break_frame=2, continue_frame=1):
        if isinstance(loop, nodes.ForStmt) and item is not None:
            checker.analyze_index_variables(loop.index, item, loop.index_type is None, loop)
        checker.accept(loop.body if isinstance(loop, nodes.ForStmt) else nodes.IfStmt([loop.expr], [loop.body], None))


def infer(checker: TypeChecker, expr: Expression, expected: Type | None = None, *, may_be_none: bool = False) -> Type:
    return checker.expr_checker.accept(expr, expected, allow_none_return=may_be_none)


def expected_type(checker: TypeChecker) -> Type | None:
    return checker.expr_checker.type_context[-1]


def overrides(checker: TypeChecker) -> dict[Expression, Type]:
    """The expressions that mypy takes to have these types, without checking them."""
    return checker.expr_checker.type_overrides


def member_type(checker: TypeChecker, owner: Type, name: str, place: Context) -> Type:
    with checker.msg.filter_errors():
        return checker.expr_checker.analyze_external_member_access(name, owner, place)


@contextmanager
def supposing(checker: TypeChecker, expr: Expression, typ: Type) -> Iterator[None]:
    """Gives an expression another type for a time, in which no type is stored and no error reported."""
    with checker.local_type_map, checker.msg.filter_errors():
        checker.store_type(expr, typ)
        yield


@contextmanager
def reporting_only(checker: TypeChecker, codes: Collection[ErrorCode]) -> Iterator[None]:
    hidden = {"filter_deprecated": True, "filter_revealed_type": True}
    with checker.msg.filter_errors(filter_errors=lambda _, error: error.code not in codes, **hidden):
        yield


def is_enabled(checker: TypeChecker, code: ErrorCode) -> bool:
    return checker.errors.is_error_code_enabled(code)


def reported_at(checker: TypeChecker, node: Context, code: ErrorCode) -> str | None:
    """The message of an earlier error of this kind in the same place."""
    earlier = checker.errors.error_info_map.get(checker.errors.file, ())
    return next((e.message for e in earlier if (e.line, e.column, e.code) == (node.line, node.column, code)), None)


@contextmanager
def unwatched(checker: TypeChecker) -> Iterator[None]:
    """While mypy tries operators, overloads and contexts it takes any message for a failure. These go past it."""
    watchers, checker.errors._watchers = checker.errors._watchers, []
    yield
    checker.errors._watchers = watchers


def depend_on(checker: TypeChecker, owner: str, name: str) -> None:
    """Has this code checked again when a member of a module or class changes, though the code never names it."""
    if owner in checker.modules:
        checker.module_refs.add(owner)
    if checker.options.fine_grained_incremental:
        checker.tree.plugin_deps.setdefault(make_trigger(f"{owner}.{name}"), set()).add(checker.tscope.current_target())
