"""What mypy knows of a name, an expression or the file that it is checking."""

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import Expression, MemberExpr, MypyFile, NameExpr, TypeInfo, Var
from mypy.types import Instance, PartialType, ProperType, get_proper_type

from typednn.mypy._flow.syntax import imports_typednn
from typednn.mypy._state import remembered
from typednn.mypy._types.names import ANY, LIBRARIES, MODULE
from typednn.mypy._types.transform import as_bound, mentions_ours


def type_of(checker: TypeChecker, expr: Expression) -> ProperType:
    """The type of an expression that has been checked. The daemon keeps none from other functions."""
    typ = checker.lookup_type_or_none(expr)
    if typ is None and (variable := variable_of(checker, expr)) and not isinstance(variable.type, PartialType):
        typ = variable.type
    return get_proper_type(typ or ANY)


def variable_of(checker: TypeChecker, expr: Expression | None) -> Var | None:
    node = expr.node if isinstance(expr, (NameExpr, MemberExpr)) else None
    if node is None and isinstance(expr, MemberExpr):
        owner = as_bound(type_of(checker, expr.expr))
        symbol = owner.type.get(expr.name) if isinstance(owner, Instance) else None
        node = symbol.node if symbol else None
    return node if isinstance(node, Var) else None


def method_owner(checker: TypeChecker) -> TypeInfo | None:
    """The class of the method being checked. mypy's own way to ask fails outside a function."""
    return checker.scope.enclosing_class() if checker.scope.top_level_function() else None


@remembered
def uses_typednn(tree: MypyFile) -> bool:
    """Whether the file imports typednn, or a typed model, function or alias that is built on it."""
    if tree.fullname.startswith(LIBRARIES):
        return False
    return imports_typednn(tree) or any(_is_typed(symbol.node) for symbol in tree.names.values() if symbol.node)


def _is_typed(node: nodes.SymbolNode) -> bool:
    if node.fullname.partition(".")[0] == "typednn" or (isinstance(node, TypeInfo) and node.has_base(MODULE)):
        return True
    if isinstance(node, nodes.TypeAlias):
        return mentions_ours(node.target)
    return isinstance(node, (nodes.FuncBase, nodes.Decorator)) and mentions_ours(node.type)
