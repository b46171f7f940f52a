"""The default of `width: Dim[W] = 64` binds `W` for a caller who leaves it out.

mypy's cache keeps no defaults, so each travels as a hidden note on its parameter's type.
"""

from typing import Final

from mypy.nodes import AssignmentStmt, CallExpr, ClassDef, Expression, FuncDef, IntExpr, NameExpr, Var
from mypy.semanal import SemanticAnalyzer
from mypy.types import CallableType, ProperType, Type

from typednn.mypy._flow.index import Index
from typednn.mypy._flow.syntax import called_name
from typednn.mypy._site import Call
from typednn.mypy._types import names, read, write
from typednn.mypy._types.unify import Given

_DEFAULT: Final = f"{names.NOTE}default"


def by_annotation(index: Index) -> dict[int, Expression]:
    """The defaults of parameters and of dataclass fields, by the identity of their annotations."""
    found: dict[int, Expression] = {}
    for function in index.of_kind(FuncDef):
        annotations = getattr(function.unanalyzed_type, "arg_types", ())
        found |= {id(a): p.initializer for a, p in zip(annotations, function.arguments, strict=False) if p.initializer}
    for field in index.of_kind(AssignmentStmt):
        if field.unanalyzed_type is not None and isinstance(index.scope(field), ClassDef):
            found[id(field.unanalyzed_type)] = _field_default(field.rvalue)
    return found


def _field_default(value: Expression) -> Expression:
    if isinstance(value, CallExpr) and called_name(value) == "field" and "default" in value.arg_names:
        return value.args[value.arg_names.index("default")]
    return value


def noted(annotation: ProperType, default: Expression, analyzer: SemanticAnalyzer) -> ProperType:
    size: object = default.value if isinstance(default, IntExpr) else None
    if isinstance(default, NameExpr) and (symbol := analyzer.lookup(default.name, default, suppress_errors=True)):
        size = symbol.node.final_value if isinstance(symbol.node, Var) else None
    if type(size) is not int or not names.is_a(annotation, names.DIM):
        return annotation
    return annotation.copy_with_extra_attr(_DEFAULT, write.literal(size))


def omitted(call: Call, signature: CallableType) -> list[tuple[Type, Given]]:
    """Each `Dim` parameter that the call leaves out, with its default."""
    if call.is_partial or len(signature.arg_types) != len(call.ctx.args):
        return []
    formals = zip(signature.arg_types, signature.arg_names, call.ctx.args, strict=True)
    left_out = ((formal, name, read.hidden(formal, _DEFAULT)) for formal, name, passed in formals if not passed)
    return [(formal, Given(size, str(name), f'the default of "{name}"')) for formal, name, size in left_out if size]
