"""A module that is handed to a helper which may move it in place, as `train(model, device)` often does.

mypy's cache keeps no function bodies, so where a file's functions hand their parameters is kept in a hidden global.
For `def fit(net): Trainer().run(net)` that is "fit:net:Trainer.run:0", which is followed when `fit` is called.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Final

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, MemberExpr, MypyFile, TypeInfo, Var
from mypy.types import AnyType, CallableType, ProperType, Type, TypeVarType

from typednn._rules.moves import Change
from typednn._rules.values import CPU
from typednn.mypy import _internals as internals
from typednn.mypy._features.aliases import forget_others
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol
from typednn.mypy._flow.inserted_hooks import Step, after
from typednn.mypy._flow.sharing import aliases, moves_items
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._state import build, remembered
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import as_bound, is_ours, nested, on_device
from typednn.mypy._types.unify import module_device

HANDED: Final = "handed"
# The daemon leaves a name with "@" in place when it analyses a file again.
_RECORD: Final = "@typednn"
_MOVE: Final = "moved"
_STORED: Final = "stored"
# Of torch's own code, these move what they wrap.
_WRAPPING: Final = ("torch.nn.parallel.", "torch.distributed.")
# Parameters of these types are left out, so that few edits change the record and have its readers checked again.
_NO_MODULES: Final = ("int", "float", "str", "bool", "Dim", "Tensor", "torch.Tensor", "Float", "Long", "Bool")

# A function's parameter, or an end such as a move.
_Place = tuple[FuncDef, str | None] | str


def record(index: Index) -> None:
    """Notes where each parameter of the file's functions goes. Namesakes share their entries."""
    parameters = ((function.name, p) for function in index.of_kind(FuncDef) for p in function.arguments)
    parameters = ((f, p) for f, p in parameters if getattr(p.type_annotation, "name", "") not in _NO_MODULES)
    entries = {f"{f}:{p.variable.name}:{taker}" for f, p in parameters for taker in _takers(index, index.symbol(p))}
    variable = Var(_RECORD, write.literal(" ".join(sorted(entries))))
    variable._fullname = f"{index.tree.fullname}.{_RECORD}"
    index.tree.names[_RECORD] = nodes.SymbolTableNode(nodes.GDEF, variable, module_public=False, module_hidden=True)


def _takers(index: Index, parameter: Symbol) -> Iterator[str]:
    is_stored = any(isinstance(index.parent[use], nodes.AssignmentStmt) for use in parameter.reads)
    for use in (use for alias in (aliases(index, parameter) if is_stored else [parameter]) for use in alias.reads):
        holder, part = index.parent[use], index.access_path(use)[-1]
        calls = index.method_chain(part.expr if isinstance(part, MemberExpr) and part is not use else use)
        # A part may be a tensor, of which a move only makes a copy.
        moves = (call for call in calls if syntax.root(call) is use or index.is_dropped(call))
        if any(syntax.called_name(move) in (*syntax.MOVES, "to_empty") for move in moves) or moves_items(index, use):
            yield _MOVE
        elif isinstance(holder, CallExpr) and use in holder.args:
            position = holder.args.index(use)
            yield f"{_path(index, holder.callee)}:{holder.arg_names[position] or position}"
        elif call := index.method_call(use):
            yield f"{_path(index, call.callee)}:-1"
        elif not isinstance(holder, (MemberExpr, nodes.ComparisonExpr, CallExpr)):
            yield _STORED


def _path(index: Index, expr: Expression, depth: int = 4) -> str:
    """The dotted name of a callee, with the class in place of an object that is made by calling it."""
    if isinstance(expr, MemberExpr):
        return f"{_path(index, expr.expr, depth)}.{expr.name}"
    made = index.symbol(expr).only_value or expr
    return _path(index, made.callee, depth - 1) if isinstance(made, CallExpr) and depth else getattr(expr, "name", "")


@remembered
def _recorded(tree: MypyFile) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for entry in str(read.literal_of(read.union_items(tree.names[_RECORD].type or names.ANY)[0])).split():
        function, parameter, taker = entry.split(":", 2)
        found[f"{function}:{parameter}"].add(taker)
    return found


def moves_a_parameter(node: object) -> bool:
    if (function := _function(node)) is None or _RECORD not in (tree := names.file_of(function.fullname)).names:
        return False
    return any(_MOVE in _recorded(tree)[f"{function.name}:{parameter}"] for parameter in function.arg_names)


def _function(node: object) -> FuncDef | None:
    node = node.get_method("__init__") if isinstance(node, TypeInfo) else node
    node = node.func if isinstance(node, nodes.Decorator) else node
    return node if isinstance(node, FuncDef) else None


def _accepted(function: FuncDef, parameter: str | None) -> list[ProperType]:
    """The types in a parameter's annotation."""
    signature = function.type
    if not isinstance(signature, CallableType) or parameter not in signature.arg_names:
        return [names.ANY]
    formal = signature.arg_types[signature.arg_names.index(parameter)]
    return nested(formal, lambda part: not is_ours(part) and not isinstance(part, CallableType))


def _named(function: FuncDef, path: str) -> object:
    """What a dotted name means in a function, as far as definitions and annotations tell."""
    first, *rest = path.split(".")
    node: object = _accepted(function, first)[0] if first in function.arg_names else None
    node = node or names.find(f"{names.file_of(function.fullname).fullname}.{first}") or names.find(f"builtins.{first}")
    for name in rest:
        node = node.type if isinstance(node, Var) else node
        node = read.instance_of(as_bound(node)).type if isinstance(node, Type) else node
        symbol = node.get(name) if isinstance(node, TypeInfo) else getattr(node, "names", {}).get(name)
        node = symbol.node if symbol else None
    return node


def _next_places(site: Site, place: _Place) -> Iterator[_Place]:
    """Code that cannot be read may move what it is given."""
    if isinstance(place, str):
        return
    function, parameter = place
    tree = names.file_of(function.fullname)
    internals.depend_on(site.checker, tree.fullname, _RECORD)
    for taker in _recorded(tree)[f"{function.name}:{parameter}"] if _RECORD in tree.names else [_MOVE]:
        path, _, slot = taker.partition(":")
        node = _named(function, path) if slot else None
        fullname, callee = getattr(node, "fullname", ""), _function(node)
        if not slot or fullname.startswith(_WRAPPING):
            yield _MOVE if slot else taker
        elif fullname.partition(".")[0] in (*sys.stdlib_module_names, "torch", "typednn"):
            yield _STORED if slot != "-1" else ""
        elif callee is None:
            yield _MOVE if slot != "-1" else ""
        else:
            skipped = bool(callee.info) and not callee.is_static
            by_slot = {str(position - skipped): name for position, name in enumerate(callee.arg_names)}
            yield (callee, name) if (name := by_slot.get(slot, slot)) in callee.arg_names else _MOVE


def watched(node: object, hook: Hook | None) -> Hook | None:
    """Adds to a call's hook that it forgets where the modules are that the callee may move."""
    if (function := _function(node)) is None or function.fullname.startswith(("typednn.", *names.FOREIGN)):
        return hook
    formals = [part for name in function.arg_names for part in _accepted(function, name)]
    # Another plugin may want the functions of an installed package, so there it takes a sign of torch.
    is_near = {_RECORD, "torch"} & names.file_of(function.fullname).names.keys() or "device" in function.arg_names
    takes_anything = is_near and {AnyType, TypeVarType} & set(map(type, formals))
    takes_module = takes_anything or any(names.is_a(formal, names.TORCH_MODULE) for formal in formals)
    return partial(_after_call, function, hook) if takes_module else hook


def _after_call(function: FuncDef, hook: Hook | None, call: Call) -> Type:
    result = hook(call) if hook else call.default
    tree, given = names.file_of(function.fullname), dict(zip(call.ctx.callee_arg_names, call.ctx.args, strict=False))
    if (receiver := call.receiver_expression) and _RECORD in tree.names and function.name != "to_device":
        given[next(iter(function.arg_names), None)] = [receiver]
    for parameter, exprs in given.items():
        for module in syntax.closure(exprs, syntax.items_of):
            if (device := module_device(call.type_of(module))) is None:
                continue
            ends = syntax.closure(list[_Place]([(function, parameter)]), partial(_next_places, call))
            is_open = _STORED in ends and not any(map(module_device, _accepted(function, parameter)))
            # A helper of this file that only stores it is taken to move it towards an accelerator, if at all.
            if _MOVE in ends or (is_open and (device == CPU or tree is not call.checker.tree)):
                _forget(call, module)
    return result


def _forget(site: Site, module: Expression) -> None:
    changed_in_place(site, syntax.root(module), on_device(site.type_of(module), names.ANY))
    forget_others(site, module, Change(moves=True))


def plan(index: Index) -> set[Step]:
    """mypy calls no hook for Any, so a step follows each call that uses an untyped package or is given a callable."""
    untyped = {name for name, module in syntax.imported(index.tree).items() if module not in build().modules}
    called = set(map(syntax.called_name, calls := index.of_kind(CallExpr)))
    found = [call for call in calls if any(getattr(argument, "name", None) in called for argument in call.args)]
    found += [call for call in calls if untyped and _path(index, call).partition(".")[0] in untyped]
    return {after(index, HANDED, call) for call in found if call.args}


def forget_given(site: Site, step: Step) -> None:
    own = (part for part in site.index.inside(step.statement) if site.index.statement(part) is step.statement)
    given = [x for call in own if type(call) is CallExpr and site.type_of(call.callee) == names.ANY for x in call.args]
    for module in (part for part in syntax.closure(given, syntax.items_of) if module_device(site.type_of(part))):
        _forget(site, module)
