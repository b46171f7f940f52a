"""What else may happen to an object, going by everything that the file does with the name that holds it.

mypy ignores notes when it compares types, so an object that is put in a list, reassigned or handed to other code
could come to stand for another one, or be changed unseen. Such an object gets none.
"""

from enum import Flag, auto
from typing import Final, TypeGuard

from mypy import nodes
from mypy.nodes import CallExpr, Context, Expression, FuncDef, MemberExpr, NameExpr

from typednn._rules.moves import MODULE_MOVES
from typednn._rules.patterns import pattern
from typednn.mypy._flow import syntax
from typednn.mypy._flow.index import Binding, Index, Symbol, query
from typednn.mypy._flow.syntax import Reference, called_name, library_call, receiver_of, root, unprobed
from typednn.mypy._types import names
from typednn.mypy._types.transform import mentions_ours

_ALTERING: Final = pattern(
    rf"{'|'.join(syntax.ADDING_LAYERS)}|pop|remove|clear|set_submodule|register_(forward|module|param|buf)\w*"
)
_HOLDING: Final = pattern(
    r"Sequential|ModuleList|ModuleDict|Residual|GeneralizedResidual|SplitInto|AddInto|Pinned|Independent"
    r"|compile|DistributedDataParallel|DataParallel|OrderedDict|dict"
)
_ONLY_LOOKING: Final = pattern(
    r"print|len|str|repr|isinstance|enumerate|zip|reversed|reveal_type|assert_type|save|summary|deepcopy|to_device"
    r"|checkpoint|kl_divergence|data_parallel"
)
_WEIGHTS: Final = ("weight", "bias", "parameters", "named_parameters")


class Fate(Flag):
    KEPT = 0
    # It may move under another name, or with something that holds it.
    MOVED = auto()
    # It may be replaced or altered.
    LOST = auto()


@query
def fate(index: Index, symbol: Symbol) -> Fate:
    # `model = model.to(device)` and `model = torch.compile(model)` leave the same model in the name.
    fresh = [binding for binding in symbol.bindings if not _is_made_of(binding, symbol)]
    found = Fate.LOST if len(fresh) > 1 or symbol.is_set_from_outside else Fate.KEPT
    if any(isinstance(b.value, CallExpr) and isinstance(root(b.value), Reference) for b in fresh):
        found |= Fate.MOVED  # Two names for one module.
    for use in symbol.reads:
        found |= fate_at(index, use)
    return found


def _is_made_of(binding: Binding, symbol: Symbol) -> bool:
    value = binding.value and root(binding.value)
    if isinstance(value, CallExpr) and library_call(value) == "compile" and value.args:
        value = value.args[0]
    return value in symbol.reads


def fate_at(index: Index, use: Reference) -> Fate:
    """What one use of a name may do to the object."""
    symbol, whole, path = index.symbol(use), outermost(index, use), index.access_path(use)
    if whole is use and len(path) > 1:
        return _fate_of_owner(index, symbol, path)
    # The type follows a move only where it is made, and only for a variable.
    is_followed = symbol.scope is (index.function(use) or index.tree)
    found = Fate.MOVED if not is_followed and is_moved(index, use) else Fate.KEPT
    if (target := index.target_of(whole)) is not None:
        return found if target in symbol.references else found | (Fate.LOST if whole is use else Fate.MOVED)
    holder = index.parent[_in_display(index, whole)]
    if moves_items(index, whole) or (_HOLDING.fullmatch(library_call(holder)) and library_call(holder) != "compile"):
        return Fate.MOVED
    looks = isinstance(index.parent[whole], (nodes.ComparisonExpr, nodes.ExpressionStmt, MemberExpr))
    is_iterated = isinstance(index.parent[whole], nodes.ForStmt) or whole in getattr(holder, "sequences", ())
    if looks or is_iterated or isinstance(holder, nodes.ReturnStmt) or _is_used_up(index, whole):
        return found
    return Fate.LOST


def _fate_of_owner(index: Index, symbol: Symbol, path: list[Expression]) -> Fate:
    """What `net.fc.weight = ...`, `net[0].cuda()` and the like do to `net`."""
    end, call = path[-1], index.call_of(path[-1])
    if (statement := index.binder_of(end)) is not None:
        sides = (end, unprobed(getattr(statement, "rvalue", path[0])))
        is_tie = all(isinstance(side, MemberExpr) and side.name == "weight" for side in sides)
        # A change to one member of `dict(key=...)` leaves the others as they were.
        calls = (part for value in symbol.values for part in index.inside(value) if isinstance(part, CallExpr))
        keys = [key for call in calls if library_call(call) in ("dict", "OrderedDict") for key in call.arg_names]
        return Fate.KEPT if is_tie or getattr(path[1], "name", "") in keys else Fate.LOST
    if _ALTERING.fullmatch(called_name(call)):
        return Fate.LOST
    return Fate.MOVED if called_name(call) in MODULE_MOVES or moves_items(index, call or end) else Fate.KEPT


def is_moved(index: Index, use: Context) -> bool:
    """Whether a move is called on it, as in `net.eval().cuda()`."""
    whole = outermost(index, use)
    return any(called_name(call) in MODULE_MOVES and index.contains(whole, call) for call in index.method_chain(use))


def is_filled(index: Index, use: Context) -> bool:
    """Whether it is the collection in `xs.append(x)`, `xs[i] = x` or `xs += ys`."""
    holder = index.parent[use]
    is_set = isinstance(holder, nodes.OperatorAssignmentStmt) or index.binder_of(holder)
    return called_name(index.method_call(use)) in syntax.ADDING_LAYERS or bool(is_set and receiver_of(holder) is use)


def outermost(index: Index, module: Context) -> Context:
    """The largest expression around a module that is still that module."""
    call, holder = index.method_call(module), index.parent.get(module)
    if call is not None and called_name(call) in syntax.RETURNING_SELF:
        return outermost(index, call)
    if isinstance(holder, nodes.ConditionalExpr) and module is not holder.cond:
        # mypy would take two objects of one class for the same, whatever their notes.
        if len({called_name(holder.if_expr), called_name(holder.else_expr)} - {""}) == 2:
            return outermost(index, holder)
    return outermost(index, holder) if holder and initialised_layer(index, holder) is module else module


def _in_display(index: Index, item: Context) -> Context:
    """The outermost display or comprehension that the item is put in."""
    holder = index.parent.get(item)
    return _in_display(index, holder) if holder and item in [*map(unprobed, syntax.items_of(holder))] else item


def moves_items(index: Index, expr: Context) -> bool:
    """Whether a loop over it, directly or through a call, moves what it gets."""
    loop = index.statement(expr)
    variables = map(index.symbol, syntax.bound_by(loop)) if isinstance(loop, nodes.ForStmt) else ()
    return any(index.contains(loop, use) and is_moved(index, use) for variable in variables for use in variable.reads)


def _is_used_up(index: Index, module: Context) -> bool:
    """Whether it is called, or goes to a function that only looks at it or that makes a container of it."""
    call = index.parent.get(module)
    if isinstance(call, CallExpr) and (call.callee is module or _only_looks(call, module)):
        return True
    holder = index.parent.get(_in_display(index, module))
    return bool(index.method_call(module) or _HOLDING.fullmatch(library_call(holder)))


def _only_looks(call: CallExpr, module: Context) -> bool:
    """So does a function that says on which device it wants its arguments."""
    node = getattr(call.callee, "node", None)
    is_named = isinstance(module, Expression) and isinstance(root(module), Reference)
    if isinstance(node, nodes.TypeInfo) and not is_named:
        node = node.get_method("__init__")  # No name is left to know better.
    signature = node.type if isinstance(node, (FuncDef, nodes.Decorator)) else None
    takes_any_module = names.TORCH_MODULE in map(names.class_name, getattr(signature, "arg_types", ()))
    return bool(_ONLY_LOOKING.fullmatch(library_call(call))) or (mentions_ours(signature) and not takes_any_module)


def fate_of_new(index: Index, made: Context) -> Fate:
    """What may happen to the object that a call makes."""
    whole = outermost(index, made)
    if isinstance(target := index.target_of(whole), Reference):
        return fate(index, index.symbol(target))
    call = index.parent.get(whole)
    if isinstance(call, CallExpr) and library_call(call) in ("dict", "OrderedDict"):
        # A `ModuleDict` makes an attribute of it.
        key = next((key for key, value in zip(call.arg_names, call.args, strict=True) if value is whole), None)
        owner = index.owner(holder, 0) if isinstance(holder := index.parent[call], CallExpr) else None
        return fate(index, index.attribute(owner, key or "")) & Fate.LOST
    if called_name(call) == "append" and syntax.is_on_self(owner := receiver_of(call)):
        return Fate.KEPT if set(map(library_call, index.symbol(owner).values)) == {"ModuleList"} else Fate.LOST
    return Fate.KEPT if _is_used_up(index, whole) else Fate.LOST


def is_only_a_list(index: Index, made: Context) -> bool:
    """Whether the file takes a `Sequential` apart and never calls it, so that its layers need not fit."""
    uses = index.symbol(index.target_of(outermost(index, made))).reads
    apart = (isinstance(index.parent[u], nodes.IndexExpr) or type(index.statement(u)) is nodes.ForStmt for u in uses)
    return any(apart) and not any(map(index.call_of, uses))


def returns_its_argument(node: object) -> TypeGuard[FuncDef]:
    if not isinstance(node, FuncDef) or node.info or node.is_generator or node.is_coroutine or not node.body.body:
        return False
    last = node.body.body[-1]
    returned = unprobed(last.expr) if isinstance(last, nodes.ReturnStmt) and last.expr else None
    return isinstance(returned, NameExpr) and [returned.name] == node.arg_names[:1] and not node.arg_kinds[0].is_star()


def initialised_layer(index: Index, call: Context) -> Expression | None:
    """The layer in `layer_init(layer)`, if that is a helper of this file that only fills its weights."""
    if not isinstance(call, CallExpr) or call.arg_kinds[:1] != [nodes.ARG_POS]:
        return None
    function = getattr(call.callee, "node", None)
    is_helper = returns_its_argument(function) and function in index.parent and _only_fills(index, function)
    return call.args[0] if is_helper else None


@query
def _only_fills(index: Index, function: FuncDef) -> bool:
    layer, parts = index.symbol(function.arguments[0]), index.inside(function)
    returns = {part for part in parts if isinstance(part, nodes.ReturnStmt)}
    holders = {index.parent[use] for use in layer.reads}
    if len(layer.bindings) > 1 or any(isinstance(part, MemberExpr) and index.binder_of(part) for part in parts):
        return False
    others = (holder for holder in holders - returns if getattr(holder, "name", "") not in _WEIGHTS)
    return returns <= holders and all(library_call(holder) in ("isinstance", "hasattr") for holder in others)


def aliases(index: Index, symbol: Symbol) -> set[Symbol]:
    """The symbol, and those that `a = b` or `a = b = value` may have made stand for the same object."""

    def linked(one: Symbol) -> list[Symbol]:
        rows = {s for use in one.references if isinstance(s := index.statement(use), nodes.AssignmentStmt)}
        groups = [g for s in rows for g in ([*s.lvalues, unprobed(s.rvalue)], *syntax.paired_values(s).items())]
        found = [[index.symbol(expr) for expr in group if isinstance(expr, Reference)] for group in groups]
        return [other for group in found if one in group for other in group if other.bindings]

    return syntax.closure([symbol], linked)
