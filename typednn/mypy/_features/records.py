"""`dataclasses.replace` and its kin: the copy has the devices and sizes of its new fields."""

from __future__ import annotations

from typing import Final

from mypy.expandtype import expand_type_by_instance
from mypy.nodes import ARG_POS, TypeInfo, Var
from mypy.plugin import FunctionSigContext, MethodSigContext
from mypy.plugins.dataclasses import replace_function_sig_callback
from mypy.types import CallableType, TupleType, Type
from mypy.typevars import fill_typevars

from typednn.mypy._features.forward import freshened
from typednn.mypy._site import Call
from typednn.mypy._types import read
from typednn.mypy._types.names import ANY
from typednn.mypy._types.transform import mentions_ours, variables_in
from typednn.mypy._types.unify import Unifier
from typednn.mypy._types.widening import loosen

REPLACE: Final = "dataclasses.replace"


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
