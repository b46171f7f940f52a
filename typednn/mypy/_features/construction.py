"""Constructing a user's module: its layers are checked again with the sizes that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from mypy.expandtype import expand_type_by_instance
from mypy.nodes import AssignmentStmt, ClassDef, FuncDef, MemberExpr, NameExpr, ReturnStmt, Var
from mypy.plugin import FunctionContext
from mypy.types import Instance, TupleType, Type, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.layers import TYPED
from typednn.mypy import _names as names
from typednn.mypy._features import layers, signatures
from typednn.mypy._site import Call
from typednn.mypy._source import statement_lists
from typednn.mypy._transform import normalize
from typednn.mypy._unify import Given

_KEY: Final = "typednn"
# A class may hold itself with ever different sizes.
_DEEPEST: Final = 6


def record_members(cls: ClassDef) -> None:
    """Notes the attributes that the constructor always sets. mypy's cache keeps no function bodies."""
    init = next((s for s in cls.defs.body if isinstance(s, FuncDef) and s.name == "__init__"), None)
    if init is None or not init.arg_names:
        return
    if any(isinstance(s, ReturnStmt) for body, _ in statement_lists(init.body.body, init) for s in body):
        return
    targets = [target for s in init.body.body if isinstance(s, AssignmentStmt) for target in s.lvalues]
    members = [t.name for t in targets if isinstance(t, MemberExpr) and _is_name(t.expr, init.arg_names[0])]
    cls.info.metadata[_KEY] = {"members": members}


def _is_name(expr: object, name: str | None) -> bool:
    return isinstance(expr, NameExpr) and expr.name == name


def _layers(module: Instance, path: tuple[str, ...]) -> Iterator[Given]:
    """The library's layers that a module is sure to build."""
    layer = names.library_layer(module.type, "__init__")
    if layer is not None and layer.name in TYPED:
        if TYPED[layer.name].valid is not None:
            yield Given(module, "", f'"{".".join(path)}"')
    elif len(path) < _DEEPEST:
        for name, typ in _parts(module) if layer else _members(module):
            if names.is_a(member := get_proper_type(typ), names.MODULE):
                yield from _layers(member, (*path, name))


def _parts(combinator: Instance) -> Iterator[tuple[str, Type]]:
    for argument in map(get_proper_type, combinator.args):
        if isinstance(argument, TupleType):
            yield from ((str(position), item) for position, item in enumerate(argument.items))
        else:
            yield "i", argument


def _members(module: Instance) -> Iterator[tuple[str, Type]]:
    for name in module.type.metadata.get(_KEY, {}).get("members", ()):
        node = symbol.node if (symbol := module.type.names.get(name)) else None
        if isinstance(node, Var) and node.type and names.is_a(get_proper_type(node.type), names.MODULE):
            yield name, normalize(expand_type_by_instance(node.type, module))


def construct(ctx: FunctionContext) -> Type:
    call = Call(ctx)
    result = signatures.solved(call)

    def check(module: Type) -> bool:
        if names.is_a(proper := get_proper_type(module), names.MODULE):
            for layer in _layers(proper, (proper.type.name,)):
                layers.check_settings(layer)
        return True

    made = get_proper_type(result)
    if isinstance(made, Instance) and not call.attempt(lambda: check(made), quiet=True):
        # What is wrong with any sizes has been reported inside the class.
        if call.attempt(lambda: check(fill_typevars(made.type)), quiet=True):
            call.attempt(lambda: check(made), quiet=call.has_union_callee)
    return result
