"""Settings that only the running program knows: command-line options, and devices that are held in a name.

Such a device may be any device, though code must not count on the CPU.
"""

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.nodes import CallExpr, Expression, MemberExpr, NameExpr, StrExpr
from mypy.types import AnyType, Instance, NoneType, Type, get_proper_type

from typednn._rules.values import RUN_TIME, DeviceValue
from typednn.mypy._flow.index import Index, index_of, query
from typednn.mypy._flow.lookup import type_of, variable_of
from typednn.mypy._flow.syntax import Reference, called_name, is_self
from typednn.mypy._types import names, read
from typednn.mypy._types.names import is_a


@query
def _declarations(index: Index, option: str) -> list[dict[str | None, Expression]]:
    """The keyword arguments of each `add_argument` for the option."""
    calls = (call for call in index.calls("add_argument") if _destination(call) == option)
    return [dict(zip(call.arg_names, call.args, strict=True)) for call in calls]


def _destination(call: CallExpr) -> str:
    given = [(name, arg.value) for name, arg in zip(call.arg_names, call.args, strict=True) if type(arg) is StrExpr]
    flags = sorted((text for name, text in given if name is None), key=lambda flag: not flag.startswith("--"))
    return dict(given).get("dest") or "".join(flags[:1]).lstrip("-").replace("-", "_")


def _option(checker: TypeChecker, expr: Expression) -> list[dict[str | None, Expression]] | None:
    """The declarations, if this is an option that the file never assigns."""
    index = index_of(checker.tree)
    if not isinstance(expr, MemberExpr) or not is_a(type_of(checker, expr.expr), "argparse.Namespace"):
        return None
    return None if index.symbol(expr).bindings else _declarations(index, expr.name)


def is_whole_option(checker: TypeChecker, expr: Expression) -> bool:
    """To mypy an option is `Any`, but the line that declares one says when it is a whole number."""

    def is_whole(keywords: dict[str | None, Expression]) -> bool:
        is_int = getattr(keywords.get("type"), "fullname", "") == "builtins.int"
        is_required = getattr(keywords.get("required"), "fullname", "") == "builtins.True"
        is_never_none = is_required or isinstance(keywords.get("default"), nodes.IntExpr)
        return is_int and is_never_none and not keywords.keys() & {"nargs", "action"}

    declarations = _option(checker, expr) or []
    return bool(declarations) and all(map(is_whole, declarations))


def _keyword(index: Index, expr: Expression) -> str | None:
    call = index.parent.get(expr)
    return call.arg_names[call.args.index(expr)] if isinstance(call, CallExpr) and expr in call.args else None


def is_given_as_device(index: Index, expr: Expression, methods: tuple[str, ...] = ("to",)) -> bool:
    """Whether it stands where only a device may, or is the first argument of one of the methods."""
    call = index.parent.get(expr)
    is_first = isinstance(call, CallExpr) and call.args[:1] == [expr] and call.arg_names[0] is None
    takes_device = called_name(call) in ("device", "to_device", "cuda", "set_device", *methods)
    return _keyword(index, expr) == "device" or (is_first and takes_device)


def _is_untyped_device(checker: TypeChecker, expr: Expression) -> bool:
    """Whether a value of type `Any` is a device. `.to` takes an element type or a tensor as well."""
    index = index_of(checker.tree)
    symbol = index.symbol(expr)
    if any(is_given_as_device(index, use, methods=()) for use in symbol.reads):
        return True
    option = (symbol.only_value or expr) if isinstance(expr, NameExpr) else expr
    declarations = _option(checker, option)
    if declarations is None or any(_keyword(index, use) == "dtype" for use in index.symbol(option).reads):
        return False
    # The command line gives text and numbers. Another file may convert them, which only the name could hint at.
    converters = {getattr(keywords["type"], "fullname", "") for keywords in declarations if "type" in keywords}
    is_plain = converters <= {"builtins.str", "builtins.int", names.TORCH_DEVICE}
    return is_plain and "dtype" not in getattr(option, "name", "")


def _is_setting(checker: TypeChecker, expr: Expression) -> bool:
    """Whether this is a variable or a field, rather than the device that some tensor or module is on."""
    if not isinstance(expr, MemberExpr) or is_self(expr.expr):
        return variable_of(checker, expr) is not None
    owners = read.union_items(type_of(checker, expr.expr))
    placed = any(is_a(owner, base) for owner in owners for base in (names.TORCH_TENSOR, names.TORCH_MODULE))
    return not placed and all(isinstance(owner, Instance) for owner in owners)


def held_device(checker: TypeChecker, expr: Expression, typ: Type) -> DeviceValue | None:
    """The device of an argument that stands where a device may, and of which the type tells nothing."""
    if not isinstance(expr, Reference) or isinstance(get_proper_type(typ), NoneType) or not _is_setting(checker, expr):
        return None
    index, variable = index_of(checker.tree), variable_of(checker, expr)
    symbol = index.symbol(expr)
    is_local = variable is not None and variable.is_inferred and not variable.is_argument
    for kind in read.union_items(typ):
        if isinstance(kind, AnyType) and _is_untyped_device(checker, expr):
            continue
        # `current_accelerator()` may be None, which is then the CPU.
        if not (is_a(kind, "builtins.str") or is_a(kind, names.TORCH_DEVICE) or (is_local and type(kind) is NoneType)):
            return None
    if variable is not None and variable.is_argument and isinstance(symbol.scope, nodes.FuncItem):
        # A function that is given several devices moves things between them, and one may well be the CPU.
        kinds = (read.union_items(argument.variable.type or names.ANY) for argument in symbol.scope.arguments)
        if sum(names.TORCH_DEVICE in map(names.class_name, options) for options in kinds) > 1:
            return None
    parts = [part for binding in symbol.bindings for part in index.inside(getattr(binding.statement, "rvalue", expr))]
    devices = [part for part in parts if isinstance(part, MemberExpr) and part.name == "device" and not part.fullname]
    if not all(_is_setting(checker, device) for device in devices):
        return None
    return None if is_local and symbol.values and all(map(_names_cpu, symbol.values)) else RUN_TIME


def _names_cpu(value: Expression) -> bool:
    inner = value.args[0] if isinstance(value, CallExpr) and value.args else value
    return isinstance(inner, StrExpr) and inner.value == "cpu"
