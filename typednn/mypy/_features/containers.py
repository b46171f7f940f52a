"""Python's own holders of typed values: lists, dicts and sets, dataclasses and named tuples."""

from typing import Final

from mypy.expandtype import expand_type_by_instance
from mypy.nodes import ARG_POS, TypeInfo, Var
from mypy.plugin import FunctionSigContext, MethodSigContext
from mypy.plugins.dataclasses import replace_function_sig_callback
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, TupleType, Type, UnionType, get_proper_type
from mypy.typevars import fill_typevars

from typednn.mypy._features import members, signatures
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.syntax import STORING_ONE, STORING_SEVERAL, receiver_of
from typednn.mypy._site import Call, Site
from typednn.mypy._types import read
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import mentions_ours, variables_in
from typednn.mypy._types.unify import Unifier, freshened
from typednn.mypy._types.widening import loosen, shared

_BUILT_IN: Final = ("builtins.list", "builtins.dict", "builtins.set")
_CLASSES: Final = (*_BUILT_IN, "collections.deque", "collections.OrderedDict", "collections.defaultdict")
ADDING: Final = frozenset(f"{owner}.{method}" for owner in _CLASSES for method in STORING_ONE + STORING_SEVERAL)
REPLACE: Final = "dataclasses.replace"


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
    """Without an annotation, a list, dict or set keeps only what all its values share."""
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


def is_replacing(info: TypeInfo, method: str) -> bool:
    return method == "_replace" and info.is_named_tuple and any(map(mentions_ours, _fields(info).values()))


def _fields(info: TypeInfo) -> dict[str, Type]:
    """The type of each field, in terms of the class's own type parameters."""
    own = read.instance_of(fill_typevars(info))
    return {
        name: expand_type_by_instance(symbol.node.type, read.as_base(own, base.fullname))
        for base in reversed(info.mro)
        for name in _field_names(base)
        if (symbol := base.names.get(name)) and isinstance(symbol.node, Var) and symbol.node.type is not None
    }


def _field_names(info: TypeInfo) -> list[str]:
    of_dataclass = [field["name"] for field in info.metadata.get("dataclass", {}).get("attributes", ())]
    return [*of_dataclass, *info.metadata.get("namedtuple", {}).get("fields", ())]


def loosen_fields(ctx: FunctionSigContext | MethodSigContext) -> CallableType:
    signature = replace_function_sig_callback(ctx) if isinstance(ctx, FunctionSigContext) else ctx.default_signature
    columns = zip(signature.arg_types, signature.arg_kinds, strict=True)
    return signature.copy_modified(arg_types=[loosen(typ) if kind.is_named() else typ for typ, kind in columns])


def replaced(call: Call) -> Type:
    """`dataclasses.replace` and its kin: the copy has the devices and sizes of its new fields."""
    record = read.instance_of(call.default)
    if record.type.fullname == "builtins.object":
        return loosen(call.default) if len(read.union_items(call.default)) > 1 else call.default
    fields = {name: typ for name, typ in _fields(record.type).items() if mentions_ours(typ)}
    variables = list(record.type.defn.type_vars)
    given = {argument.name: argument.given for argument in call.arguments if argument.name in fields}
    starred = any(argument.kind.is_star() for argument in call.arguments)
    changed = {v.id for name, typ in fields.items() if starred or name in given for v in variables_in(typ)}
    kept = {v.id for name, typ in fields.items() if name not in given for v in variables_in(typ)}
    # Under new ids, since in the class's own methods the new values are in terms of the same variables.
    plan = freshened(CallableType([*fields.values()], [ARG_POS] * len(fields), [*fields], ANY, record), variables)
    unifier = Unifier(f'"{record.type.name}"', plan.variables)
    wanted = dict(zip(fields, plan.signature.arg_types, strict=True))
    call.attempt(lambda: unifier.match([(wanted[name], value) for name, value in given.items() if name]))

    arguments = list(record.args)
    for position, (variable, fresh) in enumerate(zip(variables, plan.variables, strict=True)):
        if variable.id in changed and not record.type.has_type_var_tuple_type:
            new = unifier.solved.get(fresh.id, ANY)
            arguments[position] = new if variable.id not in kept or new == arguments[position] else ANY
    copy = record.copy_modified(args=arguments)
    if copy == record:
        return call.default
    row = record.type.tuple_type and expand_type_by_instance(record.type.tuple_type, copy)
    return row.copy_modified(fallback=copy) if isinstance(row, TupleType) else copy


FUNCTIONS: Final = dict.fromkeys([REPLACE, "copy.replace"], replaced)
