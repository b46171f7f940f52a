"""A module that is handed to a helper which may move it in place, as `train(model, device)` often does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from mypy.nodes import CallExpr, Decorator, FuncBase, FuncDef, MemberExpr, NameExpr, SymbolNode, TypeInfo
from mypy.plugin import FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Type

from typednn._rules.values import CPU
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow.sharing import root
from typednn.mypy._flow.source import MOVES, called_name
from typednn.mypy._site import Call
from typednn.mypy._types import names, read
from typednn.mypy._types.transform import on_device
from typednn.mypy._types.unify import module_device

C = TypeVar("C", FunctionContext, MethodContext)


def _function(node: object) -> FuncDef | None:
    node = node.get_method("__init__") if isinstance(node, TypeInfo) else node
    node = node.func if isinstance(node, Decorator) else node
    return node if isinstance(node, FuncDef) and not node.fullname.startswith(("typednn.", *names.FOREIGN)) else None


def _moved_in(function: FuncDef) -> set[str]:
    """The names on which the body calls a move."""
    calls = (part for part in get_subexpressions(function.body) if isinstance(part, CallExpr))
    moved = (root(call) for call in calls if called_name(call) in MOVES and isinstance(call.callee, MemberExpr))
    return {expr.name for expr in moved if isinstance(expr, NameExpr)} & set(function.arg_names)


def _takes_device(function: FuncDef) -> bool:
    return any("device" in (name or "") for name in function.arg_names)


def _may_be_anywhere(function: FuncDef, parameter: str) -> bool:
    """Whether the signature says nothing of the device that the parameter is on."""
    signature = function.type
    if not isinstance(signature, CallableType) or parameter not in signature.arg_names:
        return True
    formals = read.union_items(signature.arg_types[signature.arg_names.index(parameter)])
    return not any(map(module_device, formals))


def watched(node: SymbolNode | FuncBase | None, hook: Callable[[C], Type] | None) -> Callable[[C], Type] | None:
    """Adds to a call's hook that it forgets where the modules are that the callee may move."""
    function = _function(node)
    if function is None or not (_takes_device(function) or _moved_in(function)):
        return hook
    return partial(_after_call, function, hook)


def _after_call(function: FuncDef, hook: Callable[[C], Type] | None, ctx: C) -> Type:
    result = hook(ctx) if hook else ctx.default_return_type
    for parameter, exprs, types in zip(ctx.callee_arg_names, ctx.args, ctx.arg_types, strict=False):
        if parameter is None or len(exprs) != 1 or (device := module_device(types[0])) is None:
            continue
        call = Call(ctx)
        # mypy's cache keeps no bodies, so of another file's function only the signature may count.
        is_own = names.file_of(function.fullname) is call.checker.tree
        is_likely = device == CPU and _takes_device(function) and _may_be_anywhere(function, parameter)
        if is_likely or (is_own and parameter in _moved_in(function)):
            changed_in_place(call, root(exprs[0]), on_device(types[0], names.ANY))
    return result
