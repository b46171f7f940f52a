"""Stock `Sequential`, `ModuleList` and `ModuleDict`, the wrappers around a model, and calling any stock module."""

from typing import Final

from mypy.nodes import CallExpr, ClassDef, MemberExpr, TypeInfo
from mypy.plugin import AttributeContext
from mypy.types import AnyType, Type, get_proper_type

from typednn.mypy._features import layers, members, stock
from typednn.mypy._features.combinators import any_of, check_parts, parts_given
from typednn.mypy._features.flow import STOCK_SEQUENTIAL, WRAPPERS, applied, listed, note_wanted_sizes, of_either
from typednn.mypy._features.module_collections import common, contents, keyed, one_by_one
from typednn.mypy._flow.lookup import method_owner, variable_of
from typednn.mypy._flow.sharing import Fate, fate_at, is_only_a_list
from typednn.mypy._flow.syntax import is_self, receiver_of
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import as_layer, mentions_ours, nested, on_device

_LIST: Final = "torch.nn.modules.container.ModuleList"
_DICT: Final = "torch.nn.modules.container.ModuleDict"


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    is_described = stock.description(info) or info.fullname in (STOCK_SEQUENTIAL, *WRAPPERS)
    if is_described and method in ("__call__", "forward"):
        return _call
    is_dict = info.name == "ModuleDict" and info.has_base(_DICT)
    if method in ("__getitem__", "__iter__") and (info.fullname in (STOCK_SEQUENTIAL, _LIST) or is_dict):
        return _look_inside
    return _append if method == "append" and info.fullname == _LIST else None


def _sequence(call: Call) -> Type:
    if not call.is_active or call.is_partial:
        return call.default
    found, given = parts_given(call, common), call.positional() or []
    if len(given) == 1 and not is_a(get_proper_type(given[0].type), names.TORCH_MODULE):
        found = write.tuple_type(list((keyed(call, call.arguments[0].expr) or {"": ANY}).values()))
    made = stock.noted(call, {notes.PARTS: found})
    if is_only_a_list(call.index, call.node):
        return made
    return call.attempt(lambda: check_parts(call, made)) or call.default


def _list(call: Call) -> Type:
    items = [item for argument in call.arguments for item in contents(call, argument.expr, named=False)]
    if not items or call.arguments[0].kind.is_star():
        return call.default
    return stock.noted(call, {notes.PARTS: names.instance("builtins.tuple", common(items)), **one_by_one(call)})


def _append(call: Call) -> Type:
    """A constructor's `self.blocks = ModuleList()`, filled by one `append`, holds what that is given."""
    receiver, info = receiver_of(call.node), method_owner(call.checker)
    if not call.is_active or info is None or not isinstance(receiver, MemberExpr) or len(call.arguments) != 1:
        return call.default
    variable, function = variable_of(call.checker, receiver), call.checker.scope.current_function()
    if variable is None or variable.info is not info or function is None or function.name != "__init__":
        return call.default
    index, symbol = call.index, call.index.symbol(receiver)
    is_empty = isinstance(start := symbol.only_value, CallExpr) and not start.args
    is_only_filler = all(fate_at(index, use) is Fate.KEPT for use in symbol.reads if use is not receiver)
    # A subclass may add layers of its own.
    has_heir = any(info in other.info.mro[1:] for other in index.of_kind(ClassDef) if other.info)
    if is_empty and is_only_filler and not has_heir and info.has_base(names.MODULE):
        item = members.as_member(call, receiver, info, as_layer(call.arguments[0].type))
        # mypy may go round a loop again, with wider types.
        before = read.arguments(notes.of(variable.type or ANY).get(notes.PARTS, ANY), "builtins.tuple")
        parts = names.instance("builtins.tuple", common([item, *before]))
        members.replace_type(call, receiver, variable, notes.replaced(names.instance(_LIST), {notes.PARTS: parts}))
    return call.default


def _dict(call: Call) -> Type:
    members = keyed(call, call.arguments[0].expr) if len(call.arguments) == 1 else None
    return stock.noted(call, {notes.KEY + name: member for name, member in (members or {}).items()})


def _wrapper(call: Call) -> Type:
    module = call.argument("module")
    if module is None or module.type == ANY:
        return call.default
    # With one GPU, `DataParallel` moves the model there.
    inner = on_device(module.type, ANY) if names.class_name(call.default).endswith(".DataParallel") else module.type
    return stock.noted(call, {notes.PARTS: write.tuple_type([inner]), f"{notes.KEY}module": inner})


def _compiled(call: Call) -> Type:
    """The result passes every attribute on to the model, so it is used as the model is."""
    model = call.argument("model")
    is_model = model is not None and is_a(get_proper_type(model.type), names.TORCH_MODULE)
    return model.type if model and is_model and call.is_active else call.default


def _goes_to_torch(call: Call) -> bool:
    """Whether the result goes straight into one of torch's functions, or into a member that is no method."""
    taker = call.index.parent.get(call.node)
    if not isinstance(taker, CallExpr) or not isinstance(callee := taker.callee, MemberExpr):
        return False
    owner = method_owner(call.checker)
    is_member = is_self(callee.expr) and owner is not None and not owner.get_method(callee.name)
    return is_member or callee.fullname.startswith("torch.")


def _call(call: Call) -> Type:
    if not call.is_active:
        return call.default
    if (result := of_either(call)) is None:
        note_wanted_sizes(call)
        is_layer = stock.description(read.instance_of(call.owner).type)
        result = layers.call(call, call.receiver) if is_layer else applied(call, call.receiver, call.positional())
    # Plain code counts on getting torch's `Any` back: a tensor would bring out every loose annotation near it.
    is_placed = any((x := read.tensor_of(part)) and x.device for part in nested(result))
    return result if is_placed or not call.is_plain_code or _goes_to_torch(call) else call.default


def _look_inside(call: Call) -> Type:
    found = notes.of(call.owner)
    index = call.value(call.arguments[0]) if call.arguments else None
    if isinstance(index, str) and (is_a(call.owner, names.MODULE) or call.is_active):
        return found.get(notes.KEY + index, call.default)
    parts = listed(found[notes.PARTS]) if notes.PARTS in found and call.is_active else None
    if parts is None or isinstance(index, slice):
        return notes.without(call.default)
    is_placed = type(index) is int and read.fixed_items(found[notes.PARTS]) and -len(parts) <= index < len(parts)
    item = parts[index] if is_placed and isinstance(index, int) else any_of(parts)
    if isinstance(get_proper_type(item), AnyType):
        return call.default
    # In plain code, the class of a layer of the user's would only bring out loose annotations.
    if call.is_plain_code and not mentions_ours(item) and not names.class_name(item).startswith("torch."):
        item = ANY
    return names.instance("typing.Iterator", item) if call.method == "__iter__" else item


def member(name: str, ctx: AttributeContext) -> Type:
    """A member of a `ModuleDict` by its key, or the model inside a wrapper."""
    note = notes.of(ctx.type).get(notes.KEY + name)
    if note is None or ctx.is_lvalue:
        return ctx.default_attr_type
    return note if is_a(ctx.type, names.MODULE) or Site(ctx.api, ctx.context).is_active else ctx.default_attr_type


_CONTAINERS: Final = {STOCK_SEQUENTIAL: _sequence, _LIST: _list, _DICT: _dict}
FUNCTIONS: Final = {**_CONTAINERS, **dict.fromkeys(WRAPPERS, _wrapper), "torch.compile": _compiled}
