"""Lists, dicts and sets of typed values. Without an annotation they keep only what all their values share."""

from __future__ import annotations

from typing import Final

from mypy.plugin import MethodSigContext
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, TupleType, Type, UnionType, get_proper_type

from typednn.mypy._features import members, signatures
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.syntax import STORING_ONE, STORING_SEVERAL, receiver_of
from typednn.mypy._site import Call, Site
from typednn.mypy._types import read
from typednn.mypy._types.names import is_a
from typednn.mypy._types.transform import mentions_ours
from typednn.mypy._types.widening import loosen, shared

_BUILT_IN: Final = ("builtins.list", "builtins.dict", "builtins.set")
_CLASSES: Final = (*_BUILT_IN, "collections.deque", "collections.OrderedDict", "collections.defaultdict")
ADDING: Final = frozenset(f"{owner}.{method}" for owner in _CLASSES for method in STORING_ONE + STORING_SEVERAL)


def _is_unannotated(site: Site) -> bool:
    variable = variable_of(site.checker, receiver_of(site.node))
    return variable is None or members.is_unannotated(variable)


def loosen_addition(ctx: MethodSigContext) -> CallableType:
    signature, site = ctx.default_signature, Site(ctx.api, ctx.context)
    if not mentions_ours(ctx.type):
        return signature
    if _is_unannotated(site):
        return signature.copy_modified(arg_types=[loosen(formal, parts=True) for formal in signature.arg_types])
    return signatures.loosen_call(ctx)


def add(call: Call) -> Type:
    container = call.owner
    if not isinstance(container, Instance) or not call.arguments or not mentions_ours(container):
        return call.default
    receiver = receiver_of(call.node)
    if not _is_unannotated(call):
        return signatures.solved(call)
    if receiver is None:
        return call.default
    held = both = container.args[-1]
    for added in filter(None, _added(call)):
        members.held(call, receiver, added)
        if is_subtype(added, loosen(held, parts=True)):
            both = shared(both, added)
    if both == held:
        return call.default
    wider = container.copy_modified(args=[*container.args[:-1], both])
    members.changed_in_place(call, receiver, wider)
    return wider if call.default == container else both if call.method == "setdefault" else call.default


def _added(call: Call) -> list[Type | None]:
    last, method = call.arguments[-1].type, call.method
    if method == "update":
        return [argument.type if argument.name else _items(argument.type) for argument in call.arguments]
    fills_slice = method == "__setitem__" and is_a(get_proper_type(call.arguments[0].type), "builtins.slice")
    return [_items(last) if method in STORING_SEVERAL or fills_slice else last]


def _items(typ: Type) -> Type | None:
    if isinstance(proper := get_proper_type(typ), TupleType):
        return UnionType.make_union(proper.items)
    return next(reversed(read.arguments(typ, "typing.Mapping", "typing.Iterable")), None)
