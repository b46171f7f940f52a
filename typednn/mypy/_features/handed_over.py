"""A module that is handed to a helper which may move it in place, as `train(model, device)` often does.

mypy's cache keeps no function bodies, so where a file's functions hand their parameters is kept in a hidden global.
For `def fit(net): Trainer().run(net)` that is ".fit:net:Trainer.run:0", which is followed when `fit` is called.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Final

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, MemberExpr, MypyFile, TypeInfo, Var
from mypy.types import AnyType, CallableType, Instance, ProperType, Type, TypeVarType, get_proper_type

from typednn._rules.moves import MODULE_MOVES, Change
from typednn._rules.values import CPU, DTYPES, FLOATING
from typednn.mypy import _internals as internals
from typednn.mypy._features.aliases import forget_others
from typednn.mypy._features.members import changed_in_place
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Index, Symbol
from typednn.mypy._flow.inserted_hooks import Step, after
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.sharing import aliases, moves_items
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._state import build, remembered
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import MOVED_TO, as_bound, holds, is_ours, nested, on_device, with_dtype
from typednn.mypy._types.unify import module_device

HANDED: Final = "handed"
# The daemon leaves a name with "@" in place when it analyses a file again.
_RECORD: Final = "@typednn"
_MOVE: Final = "moved"
_CONVERSION: Final = "converted"
_STORED: Final = "stored"
# Marks an entry in which only a member of the parameter is handed on.
_PART: Final = "."
# These call the function that they are given.
_APPLYING: Final = ("apply", "map", "partial", "submit")
# Of torch's own code, these move what they wrap.
_WRAPPING: Final = ("torch.nn.parallel.", "torch.distributed.")
_TRUSTED: Final = sys.stdlib_module_names | {"torch", "typednn"}
# Parameters of these types are left out, so that few edits change the record and have its readers checked again.
_NO_MODULES: Final = ("int", "float", "str", "bool", "Dim", "Tensor", "torch.Tensor", "Float", "Long", "Bool")

# A function's parameter, or an end such as a move.
_Place = tuple[FuncDef, str | None] | str


def record(index: Index) -> None:
    """Notes where each parameter of the file's functions goes. Namesakes share their entries."""
    entries = set[str]()
    for function in index.of_kind(FuncDef):
        owner = scope.name if isinstance(scope := index.scope(function), nodes.ClassDef) else ""
        for parameter in function.arguments:
            if getattr(parameter.type_annotation, "name", "") not in _NO_MODULES:
                key = f"{owner}.{function.name}:{parameter.variable.name}"
                entries.update(f"{key}:{taker}" for taker in _takers(index, index.symbol(parameter)))
    variable = Var(_RECORD, write.literal(" ".join(sorted(entries))))
    variable._fullname = f"{index.tree.fullname}.{_RECORD}"
    index.tree.names[_RECORD] = nodes.SymbolTableNode(nodes.GDEF, variable, module_public=False, module_hidden=True)


def _takers(index: Index, parameter: Symbol, part: str = "") -> Iterator[str]:
    is_stored = any(isinstance(index.parent[use], nodes.AssignmentStmt) for use in parameter.reads)
    for use in (use for alias in (aliases(index, parameter) if is_stored else [parameter]) for use in alias.reads):
        end = index.access_path(use)[-1]
        holder, mark = index.parent[end], part if end is use else _PART
        # A part may be a tensor, of which a move only makes a copy.
        calls = index.method_chain(end.expr if isinstance(end, MemberExpr) and end is not use else end)
        in_place = (call for call in calls if (syntax.root(call) is use and not part) or index.is_dropped(call))
        for move in (call for call in in_place if syntax.called_name(call) in MODULE_MOVES):
            is_cast = syntax.called_name(move) in (*DTYPES, "type") or any(syntax.dtype_arguments(move))
            yield _CONVERSION if is_cast else _MOVE
        if moves_items(index, use) or (not mark and _is_put_away(index, use)):
            yield _MOVE
        elif isinstance(holder, CallExpr):
            slot = -1 if holder.callee is end else holder.args.index(end)
            yield f"{_path(index, holder.callee)}:{mark}{(slot >= 0 and holder.arg_names[slot]) or slot}"
        elif end is not use and not part and isinstance(name := index.target_of(end), nodes.NameExpr):
            yield from _takers(index, index.symbol(name), _PART)
        elif not mark and not isinstance(holder, nodes.ComparisonExpr):
            yield _STORED


def _is_put_away(index: Index, use: Expression) -> bool:
    """Whether it goes where any code may get at it later. What a constructor keeps is followed with the new object."""
    call = index.parent[use]
    target = syntax.receiver_of(call) if syntax.called_name(call) in syntax.STORING_ONE else index.target_of(use)
    is_far = isinstance(target, (MemberExpr, nodes.IndexExpr)) or index.symbol(target).scope is index.tree
    return is_far and getattr(index.function(use), "name", "") != "__init__"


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


def _takers_in(tree: MypyFile, function: FuncDef, parameter: str | None) -> set[str]:
    key = f"{function.info.name if function.info else ''}.{function.name}:{parameter}"
    return _recorded(tree)[key] if _RECORD in tree.names else {_MOVE}


def moves_a_parameter(node: object) -> bool:
    if (function := _function(node)) is None or _RECORD not in (tree := names.file_of(function.fullname)).names:
        return False
    return any(_MOVE in _takers_in(tree, function, parameter) for parameter in function.arg_names)


def _function(node: object) -> FuncDef | None:
    """What runs when a class, a function or a module is called."""
    if isinstance(called := node.type if isinstance(node, Var) else node, Type):
        info = read.instance_of(as_bound(called)).type
        node = info.get_method("forward" if info.has_base(names.TORCH_MODULE) else "__call__")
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


def _named(tree: MypyFile, function: FuncDef, path: str) -> object:
    """What a dotted name means in a function, as far as definitions and annotations tell."""
    first, *rest = path.split(".")
    node: object = _accepted(function, first)[0] if first in function.arg_names else None
    node = node or names.find(f"{tree.fullname}.{first}") or names.find(f"builtins.{first}")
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
    if function.info and function.is_trivial_body and parameter != function.arg_names[0]:
        yield _MOVE  # It stands for the methods of other classes.
    tree = site.checker.tree if function in site.index.parent else names.file_of(function.fullname)
    internals.depend_on(site.checker, tree.fullname, _RECORD)
    for taker in _takers_in(tree, function, parameter):
        path, _, slot = taker.partition(":")
        node = _named(tree, function, path) if slot else None
        is_part, slot = slot.startswith(_PART), slot.lstrip(_PART)
        callee = _function(node)
        fullname = getattr(callee if isinstance(node, (Var, Type)) else node, "fullname", "")
        if not slot or fullname.startswith(_WRAPPING):
            yield _MOVE if slot else taker
        elif fullname.partition(".")[0] in _TRUSTED:
            yield _STORED if slot != "-1" and not is_part else ""
        elif callee is None:
            yield _MOVE if slot != "-1" and not is_part else ""
        else:
            skipped = bool(callee.info) and not callee.is_static
            name = {str(position - skipped): name for position, name in enumerate(callee.arg_names)}.get(slot, slot)
            # Few members are modules, so one is followed only to where a module is asked for.
            if not is_part or any(holds(formal, names.TORCH_MODULE) for formal in _accepted(callee, name)):
                yield (callee, name) if name in callee.arg_names else _MOVE


def watched(node: object, hook: Hook | None, *, is_local: bool = False) -> Hook | None:
    """Adds to a call's hook that it forgets where the modules are that the callee may move."""
    if is_local or (isinstance(node, Var) and not node.fullname.startswith(names.FOREIGN)):
        formals = getattr(get_proper_type(getattr(node, "type", None)), "arg_types", ())
        is_wanted = hook or any(holds(formal, names.TORCH_MODULE) for formal in formals)
        return partial(_after_call, None, hook) if is_wanted else None
    if (function := _function(node)) is None or function.fullname.startswith(names.LIBRARIES):
        return hook
    formals = [part for name in function.arg_names for part in _accepted(function, name)]
    # Another plugin may want the functions of an installed package, so there it takes a sign of torch.
    is_near = {_RECORD, "torch"} & names.file_of(function.fullname).names.keys() or "device" in function.arg_names
    takes_anything = is_near and {AnyType, TypeVarType} & set(map(type, formals))
    takes_module = takes_anything or any(holds(formal, names.TORCH_MODULE) for formal in formals)
    return partial(_after_call, function, hook) if takes_module else hook


def _after_call(function: FuncDef | None, hook: Hook | None, call: Call) -> Type:
    result = hook(call) if hook else call.default
    if function is None:
        _forget_if_moved(call, getattr(call.node, "callee", None), [argument.expr for argument in call.arguments])
        return result
    tree, given = names.file_of(function.fullname), dict(zip(call.ctx.callee_arg_names, call.ctx.args, strict=False))
    if None in given and call.method == "__call__":  # To mypy a stock module takes anything.
        given = {a.name or name: [a.expr] for a, name in zip(call.arguments, function.arg_names[1:], strict=False)}
    if (receiver := call.receiver_expression) and _RECORD in tree.names and function.name != "to_device":
        if isinstance(call.type_of(receiver), CallableType):
            call.checker.store_type(receiver, call.owner)  # While a module is called, it has the type of its method.
        given[next(iter(function.arg_names), None)] = [receiver]
    for parameter, exprs in given.items():
        for module in _modules_in(call, exprs):
            ends, device = _ends(call, function, [parameter]), module_device(call.type_of(module))
            is_open = device and _STORED in ends and not any(map(module_device, _accepted(function, parameter)))
            # A helper of this file that only stores it is taken to move it towards an accelerator, if at all.
            may_move = is_open and (device == CPU or tree is not call.checker.tree)
            _forget(call, module, ends | {_MOVE} if may_move else ends)
    return result


def _modules_in(site: Site, exprs: list[Expression]) -> list[Expression]:
    parts = (part for part in syntax.closure(exprs, syntax.items_of) if not read.tensor_of(site.type_of(part)))
    return [part for part in parts if not syntax.is_self(part) and holds(site.type_of(part), names.MODULE)]


def _ends(site: Site, function: FuncDef, parameters: list[str | None]) -> set[_Place]:
    return syntax.closure(list[_Place]((function, name) for name in parameters), partial(_next_places, site))


def _forget(site: Site, module: Expression, ends: set[_Place]) -> None:
    if _MOVE in ends or _CONVERSION in ends:
        new = on_device(site.type_of(module), names.ANY)
        if isinstance(holder := get_proper_type(new), Instance) and not holder.args:
            new = holder.copy_with_extra_attr(MOVED_TO, names.ANY)  # It has no parameter for a device.
        changed_in_place(site, syntax.root(module), with_dtype(new, FLOATING) if _CONVERSION in ends else new)
        forget_others(site, module, Change(moves=True, converts=_CONVERSION in ends))


def _forget_if_moved(site: Site, callee: Expression | None, given: list[Expression]) -> None:
    """A callback may do anything to what it is given. A function that is passed as one does what it does to any."""
    for module in _modules_in(site, given):
        typ = site.type_of(callee)
        function = None if variable_of(site.checker, callee) else _function(getattr(typ, "definition", None))
        if function is not None and function.fullname.partition(".")[0] not in _TRUSTED:
            _forget(site, module, _ends(site, function, function.arg_names))
        elif function is None and isinstance(typ, (AnyType, CallableType)) and callee is not None:
            _forget(site, module, {_MOVE})


def plan(index: Index) -> set[Step]:
    """mypy calls no hook for Any or for a callee without a name, so a step follows each call that may be such."""
    untyped = {name for name, module in syntax.imported(index.tree).items() if module not in build().modules}
    called = set(map(syntax.called_name, calls := index.of_kind(CallExpr)))
    found = [call for call in calls if any(getattr(argument, "name", None) in called for argument in call.args)]
    found += [call for call in calls if untyped and _path(index, call).partition(".")[0] in untyped]
    found += [call for call in calls if isinstance(call.callee, (nodes.IndexExpr, CallExpr))]
    return {after(index, HANDED, call) for call in found + index.calls(*_APPLYING) if call.args}


def forget_given(site: Site, step: Step) -> None:
    for call in site.index.inside(step.statement):
        if type(call) is CallExpr and call.args and not call.analyzed and site.index.statement(call) is step.statement:
            if syntax.called_name(call) in _APPLYING:
                _forget_if_moved(site, call.args[0], [*call.args[1:], *filter(None, [syntax.receiver_of(call)])])
            if not syntax.called_name(call) or site.type_of(call.callee) == names.ANY:
                _forget_if_moved(site, call.callee, call.args)
