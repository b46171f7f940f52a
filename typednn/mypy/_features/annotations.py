"""Annotations: evaluates size arithmetic and `OnDevice`, and reads `int` as an unknown size.

This is also the plugin's only view of each file before it is checked, so the probes are inserted from here.
"""

from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from mypy.nodes import AssignmentStmt, ClassDef, Expression, FuncDef, IntExpr, NameExpr, Statement, Var
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.semanal_shared import has_placeholder
from mypy.typeanal import TypeAnalyser
from mypy.types import ProperType, Type, TypeAliasType, TypeVarType, UnboundType, get_proper_type

from typednn.mypy._features import handed_over, probes, variance
from typednn.mypy._features.ops import declare_untyped_functions
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.syntax import called_name, entries, imports_typednn
from typednn.mypy._state import build
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import nested, normalize
from typednn.mypy._types.write import shape_type

_HINTS: Final = ("tensor", "shorthands", "sizes", "on_device")
_EVALUATED: Final = (*(f"typednn._types.{module}." for module in _HINTS), names.LAYERS_PACKAGE)


class _Visit(NamedTuple):
    body: list[Statement] | None = None
    was_loaded: bool = False
    is_typed: bool = False
    defaults: Mapping[int, Expression] = {}


class Annotations:
    def __init__(self) -> None:
        self.analyzer: SemanticAnalyzer | None = None
        self.deferring = False
        # mypy goes back and forth among the files of an import cycle.
        self.file, self.visits = _Visit(), dict[str, _Visit]()

    def hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if self.deferring:
            self.deferring = False
            return None
        self.visit_current_file()
        wanted = fullname.startswith(_EVALUATED) or fullname in build().covariant
        # The very first annotation is taken only to get hold of the analyzer.
        return self.evaluate if wanted or self.analyzer is None else None

    def evaluate(self, ctx: AnalyzeTypeContext) -> Type:
        assert isinstance(ctx.api, TypeAnalyser)
        if isinstance(ctx.api.api, SemanticAnalyzer):
            self.analyzer = ctx.api.api
            self.visit_current_file()
        self.deferring = True
        typ = ctx.api.visit_unbound_type_nonoptional(ctx.type, False)
        if isinstance(typ, TypeVarType) and typ.fullname in build().covariant:
            return variance.as_declared(typ)
        # In the library, the classes that `normalize` needs may not be analysed yet.
        in_library = self.analyzer is not None and self.analyzer.cur_mod_id.startswith("typednn._")
        if not ctx.type.args or not names.library_loaded() or not _is_complete(typ) or in_library:
            return typ
        result = get_proper_type(normalize(typ))
        if isinstance(typ, TypeAliasType) and len(ctx.type.args) == 1 and names.is_a(result, names.TENSOR):
            result = result.copy_modified(args=[*result.args[:2], shape_type(())])
        if (default := self.file.defaults.get(id(ctx.type))) is not None and self.analyzer is not None:
            result = _with_default(result, default, self.analyzer)
        result.set_line(ctx.type)
        return result

    def visit_current_file(self) -> None:
        # The checker reads annotations too, for `TypeForm`. By then the analyzer has left the file, and has no options.
        tree, options = getattr(self.analyzer, "cur_mod_node", None), getattr(self.analyzer, "options", None)
        if tree is None or options is None or self.analyzer is None:
            return
        # The daemon analyses a function again without parsing it, and makes new variables for it.
        state = build()
        state.index = None
        state.answers.clear()
        state.by_name.cache_clear()
        self.file = self.visits.get(tree.fullname) or _Visit()
        if self.file.body is tree.defs and self.file.was_loaded == names.library_loaded():
            return
        is_typed = imports_typednn(tree) and not tree.fullname.startswith("typednn.")
        self.file = self.visits[tree.fullname] = _Visit(tree.defs, names.library_loaded(), is_typed)
        is_outside = tree.is_stub or options.ignore_errors or tree.path in self.analyzer.errors.ignored_files
        if tree.fullname.startswith(names.LIBRARIES) or (is_outside and not is_typed):
            return
        index = state.analysed = Index(tree)
        if is_typed:
            self.file = self.visits[tree.fullname] = self.file._replace(defaults=_defaults_by_annotation(index))
        if not is_outside:  # Of those files mypy drops the functions' bodies.
            handed_over.record(index)
        if names.library_loaded() and not tree.is_stub:
            declare_untyped_functions(self.analyzer.modules)
            probes.prepare(index, options)


def _is_complete(typ: Type) -> bool:
    """Whether every name in the type is resolved. If not, mypy either comes back to it or reports it."""
    if has_placeholder(typ) or (isinstance(typ, TypeAliasType) and typ.alias and has_placeholder(typ.alias.target)):
        return False
    return not any(isinstance(item, UnboundType) for item in nested(typ))


def _defaults_by_annotation(index: Index) -> dict[int, Expression]:
    """The defaults of parameters and of dataclass fields, by the identity of their annotations."""
    found: dict[int, Expression] = {}
    for function in index.of_kind(FuncDef):
        annotations = getattr(function.unanalyzed_type, "arg_types", ())
        found |= {id(a): p.initializer for a, p in zip(annotations, function.arguments, strict=False) if p.initializer}
    for field in index.of_kind(AssignmentStmt):
        if field.unanalyzed_type is not None and isinstance(index.scope(field), ClassDef):
            keywords = entries(field.rvalue) if called_name(field.rvalue) == "field" else None
            found[id(field.unanalyzed_type)] = (keywords or {}).get("default", field.rvalue)
    return found


def _with_default(annotation: ProperType, default: Expression, analyzer: SemanticAnalyzer) -> ProperType:
    size: object = default.value if isinstance(default, IntExpr) else None
    if isinstance(default, NameExpr) and (symbol := analyzer.lookup(default.name, default, suppress_errors=True)):
        size = symbol.node.final_value if isinstance(symbol.node, Var) else None
    if type(size) is not int or not names.is_a(annotation, names.DIM):
        return annotation
    return annotation.copy_with_extra_attr(read.DEFAULT, write.literal(size))
