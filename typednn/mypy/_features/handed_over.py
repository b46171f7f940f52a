"""A module that is handed to a helper which may move it in place, as `train(model, device)` often does.

mypy's cache keeps no function bodies, so what a file's functions do with their parameters is kept in a hidden global.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from mypy import nodes
from mypy.nodes import FuncDef, MypyFile, Var
from mypy.types import AnyType, CallableType, ProperType, Type, TypeVarType

from typednn._rules.moves import Change
from typednn._rules.values import CPU
from typednn.mypy import _internals as internals
from typednn.mypy._features.aliases import forget_others
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol
from typednn.mypy._flow.sharing import aliases
from typednn.mypy._site import Call, Hook
from typednn.mypy._state import remembered
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import is_ours, nested, on_device
from typednn.mypy._types.unify import module_device

# The daemon leaves a name with "@" in place when it analyses a file again.
_RECORD: Final = "@typednn"
_MOVE: Final = "a move"
_LOOKING: Final = (nodes.MemberExpr, nodes.ComparisonExpr)


def record(index: Index) -> None:
    """Notes the parameters that a function moves, and those that go nowhere. Namesakes share an entry."""
    parameters = [(f"{f.name}:{p.variable.name}", index.symbol(p)) for f in index.of_kind(FuncDef) for p in f.arguments]
    takers = {key: set[str]() for key, _ in parameters}
    for key, parameter in parameters:
        takers[key].update(_takers(index, parameter))
    # A function that hands its parameter to one of the file's that moves anything is taken to move it too.
    movers = syntax.closure([_MOVE], lambda f: (key.partition(":")[0] for key, found in takers.items() if f in found))
    entries = [f"{'moves' if found else 'keeps'}:{key}" for key, found in takers.items() if not found or found & movers]
    variable = Var(_RECORD, write.literal(" ".join(entries)))
    variable._fullname = f"{index.tree.fullname}.{_RECORD}"
    index.tree.names[_RECORD] = nodes.SymbolTableNode(nodes.GDEF, variable, module_public=False, module_hidden=True)


def _takers(index: Index, parameter: Symbol) -> Iterator[str]:
    """Where a parameter goes: to a move, to a function of some name, or elsewhere."""
    for use in parameter.reads:
        if not isinstance(holder := index.parent[use], _LOOKING) and not index.call_of(use):
            yield syntax.called_name(holder) if isinstance(getattr(holder, "callee", None), nodes.NameExpr) else ""
    is_stored = any(isinstance(index.parent[use], nodes.AssignmentStmt) for use in parameter.reads)
    for alias in aliases(index, parameter) if is_stored else [parameter]:
        for call in (call for use in alias.reads for call in index.method_chain(use)):
            if syntax.called_name(call) in (*syntax.MOVES, "to_empty") and syntax.root(call) in alias.reads:
                yield _MOVE


@remembered
def _recorded(tree: MypyFile) -> set[str]:
    text = symbol.type if (symbol := tree.names.get(_RECORD)) else None
    return set(str(read.literal_of(read.union_items(text)[0])).split()) if text else set()


def _accepted(function: FuncDef, parameter: str | None) -> list[ProperType]:
    """The types in a parameter's annotation."""
    signature = function.type
    if not isinstance(signature, CallableType) or parameter not in signature.arg_names:
        return [names.ANY]
    formal = signature.arg_types[signature.arg_names.index(parameter)]
    return nested(formal, lambda part: not is_ours(part) and not isinstance(part, CallableType))


def watched(node: object, hook: Hook | None) -> Hook | None:
    """Adds to a call's hook that it forgets where the modules are that the callee may move."""
    node = node.get_method("__init__") if isinstance(node, nodes.TypeInfo) else node
    function = node.func if isinstance(node, nodes.Decorator) else node
    if not isinstance(function, FuncDef) or function.fullname.startswith(("typednn.", *names.FOREIGN)):
        return hook
    formals = [part for name in function.arg_names[bool(function.info) :] for part in _accepted(function, name)]
    # Another plugin may want the functions of an installed package, so there it takes a sign of torch.
    is_near = {_RECORD, "torch"} & names.file_of(function.fullname).names.keys() or "device" in function.arg_names
    takes_anything = is_near and {AnyType, TypeVarType} & set(map(type, formals))
    takes_module = takes_anything or any(names.is_a(formal, names.TORCH_MODULE) for formal in formals)
    return partial(_after_call, function, hook) if takes_module else hook


def _after_call(function: FuncDef, hook: Hook | None, call: Call) -> Type:
    result = hook(call) if hook else call.default
    tree = names.file_of(function.fullname)
    for parameter, exprs in zip(call.ctx.callee_arg_names, call.ctx.args, strict=False):
        for module in syntax.closure(exprs, syntax.items_of):
            if (device := module_device(typ := call.type_of(module))) is None:
                continue
            internals.depend_on(call.checker, f"{tree.fullname}.{_RECORD}")
            key, formals = f"{function.name}:{parameter}", _accepted(function, parameter)
            is_open = f"keeps:{key}" not in _recorded(tree) and not any(map(module_device, formals))
            # A helper of this file that only passes it on is taken to move it towards an accelerator, if at all.
            if f"moves:{key}" in _recorded(tree) or (is_open and (device == CPU or tree is not call.checker.tree)):
                changed_in_place(call, syntax.root(module), on_device(typ, names.ANY))
                forget_others(call, module, Change(moves=True))
    return result
