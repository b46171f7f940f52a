"""Makes the device and size parameters of a user's classes covariant.

With an ordinary `TypeVar`, mypy finds nothing in common between `Block[64]` and `Block[128]` but `object`, so a list
of blocks or a dict of configs would be useless.
"""

from collections.abc import Iterator

from mypy.errorcodes import RETURN_VALUE
from mypy.nodes import CONTRAVARIANT, COVARIANT, INVARIANT, AssignmentStmt, ClassDef, ExpressionStmt, FuncDef
from mypy.plugin import ClassDefContext
from mypy.types import CallableType, Type, TypeVarType, UnboundType, UnionType

from typednn.mypy._state import build
from typednn.mypy._types import names
from typednn.mypy._types.transform import device_positions


def make_covariant(ctx: ClassDefContext) -> None:
    definition = ctx.cls
    if not definition.type_vars:
        return
    ours = {name for annotation in _annotations(definition) for name in _names_under_ours(ctx, annotation, False)}
    taken: set[str] = set()
    methods = {s.name: s.unanalyzed_type for s in definition.defs.body if isinstance(s, FuncDef)}
    if "Protocol" in (getattr(getattr(base, "base", base), "name", "") for base in definition.removed_base_type_exprs):
        # mypy demands of a protocol's variables the variance of their use, which `typednn.dims` cannot know.
        call = methods.get("__call__")
        if not isinstance(call, CallableType) or sum(type(s) is not ExpressionStmt for s in definition.defs.body) > 1:
            return
        taken = {name for formal in call.arg_types for name in _names_under_ours(ctx, formal, True)}
        typed = {name for part in [*call.arg_types, call.ret_type] for name in _names_under_ours(ctx, part, False)}
        ours = typed & (taken ^ set(_names_under_ours(ctx, call.ret_type, True)))
    own = methods.get("to_device")
    if getattr(getattr(own, "ret_type", None), "name", "") == "None" and own and device_positions(definition.info):
        problem = f'"{definition.name}.to_device" must return a copy on the device, and not None'
        ctx.api.fail(problem, own, code=RETURN_VALUE)
    is_module = definition.info.has_base(names.MODULE)
    definition.type_vars = [v.copy_modified() if isinstance(v, TypeVarType) else v for v in definition.type_vars]
    for variable in definition.type_vars:
        if isinstance(variable, TypeVarType) and (is_module or variable.name in ours):
            if variable.variance != COVARIANT:
                build().covariant.add(variable.fullname)
            variable.variance = CONTRAVARIANT if variable.name in taken else COVARIANT


def as_declared(variable: TypeVarType) -> TypeVarType:
    """A variable that was made covariant, as annotations see it: mypy refuses a covariant one as a parameter's type."""
    declared = variable.copy_modified()
    declared.variance = INVARIANT
    return declared


def _annotations(definition: ClassDef) -> Iterator[Type | None]:
    """Those of the fields and of the constructor, as written."""
    for statement in definition.defs.body:
        if isinstance(statement, AssignmentStmt):
            yield statement.unanalyzed_type
        elif isinstance(statement, FuncDef) and statement.name == "__init__":
            signature = statement.unanalyzed_type
            yield from signature.arg_types if isinstance(signature, CallableType) else ()


def _names_under_ours(ctx: ClassDefContext, annotation: Type | None, inside: bool) -> Iterator[str]:
    if isinstance(annotation, UnionType):
        for item in annotation.items:
            yield from _names_under_ours(ctx, item, inside)
    elif isinstance(annotation, UnboundType):
        if inside:
            yield annotation.name
        symbol = ctx.api.lookup_qualified(annotation.name, annotation, True) if annotation.args else None
        typed = symbol is not None and (symbol.fullname or "").startswith("typednn.")
        for argument in annotation.args:
            yield from _names_under_ours(ctx, argument, inside or typed)
