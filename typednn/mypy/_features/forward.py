"""Finds a module's `forward`, and readies a signature to be solved."""

from typing import NamedTuple

from mypy import types
from mypy.expandtype import expand_type
from mypy.types import CallableType, Instance, ProperType, Type, TypeVarId, TypeVarLikeType, UnpackType, get_proper_type

from typednn.mypy import _internals as internals
from typednn.mypy._site import Site
from typednn.mypy._types import names, write
from typednn.mypy._types.transform import as_bound
from typednn.mypy._types.unify import Unifier
from typednn.mypy._types.widening import loosen


def forward_of(site: Site, module: Type) -> ProperType:
    checker, proper = site.checker, get_proper_type(module)
    if isinstance(proper, Instance):
        internals.depend_on(checker, proper.type.fullname, "forward")
    # Between two functions, the daemon may have changed the class.
    found, key = site.index.cache[forward_of], (internals.function_run(checker), proper)
    if not isinstance(forward := found.get(key), CallableType):
        forward = found[key] = get_proper_type(internals.member_type(checker, module, "forward", site.node))
    return forward


class Plan(NamedTuple):
    signature: CallableType
    variables: list[TypeVarLikeType]


def solvable(signature: CallableType) -> list[TypeVarLikeType]:
    return [variable for variable in signature.variables if not isinstance(variable, types.ParamSpecType)]


def freshened(signature: CallableType, chosen: list[TypeVarLikeType]) -> Plan:
    """Takes the chosen variables from mypy, under new ids: a recursive call has the old ones in scope too."""
    fresh = [v.copy_modified(id=TypeVarId(raw_id, namespace="typednn")) for raw_id, v in enumerate(chosen, 1)]
    renaming: dict[TypeVarId, Type] = {
        old.id: write.tuple_type([UnpackType(new)]) if isinstance(new, types.TypeVarTupleType) else new
        for old, new in zip(chosen, fresh, strict=True)
    }
    kept = [variable for variable in signature.variables if variable.id not in renaming]
    return Plan(expand_type(signature, renaming).copy_modified(variables=kept), fresh)


def plain_formal(formal: Type, variables: list[TypeVarLikeType]) -> Type:
    loose = loosen(formal)
    if loose in variables and names.class_name(bound := as_bound(loose)) != "builtins.object":
        return loosen(bound)
    return Unifier("", variables).substitute(loose)
