"""Calls to the user's own typed functions, methods and constructors.

Left to itself mypy would join two devices into `Device`, or let the expected result leak into the arguments.
So it is shown the signature as plain torch code would have it, and the plugin solves the rest afterwards.
"""

from typing import Final

from mypy import nodes, types
from mypy.nodes import (
    CallExpr,
    Decorator,
    DictExpr,
    FuncBase,
    OpExpr,
    StarExpr,
    TupleExpr,
    TypeInfo,
    Var,
)
from mypy.plugin import FunctionSigContext, MethodSigContext
from mypy.types import (
    CallableType,
    NoneType,
    Type,
    TypeVarLikeType,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from typednn._rules.sizes import Formula
from typednn._rules.values import Mismatch, named_device
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text
from typednn.mypy._features.flow import Flow
from typednn.mypy._features.handed_over import moves_a_parameter
from typednn.mypy._features.placement import takes_no_device
from typednn.mypy._flow.syntax import items_of
from typednn.mypy._site import Argument, Call, Site
from typednn.mypy._state import build, remembered
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import is_ours, mentions_ours, moving_parts, nested, on_device, rewrite, variables_in
from typednn.mypy._types.unify import Given, Plan, Unifier, freshened, plain_formal, solvable
from typednn.mypy._types.widening import forgotten, has_device

_PLAIN_DEVICES: Final = ("builtins.str", names.TORCH_DEVICE)


def concerns(fullname: str) -> bool:
    if fullname.startswith(names.FOREIGN):
        return False
    # A local function or variable has no full name to look up.
    return "." not in fullname or _is_typed(names.find(fullname))


def concerns_member(info: TypeInfo, name: str) -> bool:
    symbol = info.get(name)
    node = symbol.node if symbol else None
    owner = node.info.fullname if isinstance(node, (FuncBase, Decorator, Var)) and node.info else ""
    return not owner.startswith((*names.FOREIGN, "typednn._")) and _is_typed(node)


def _is_typed(node: nodes.SymbolNode | None) -> bool:
    if isinstance(node, TypeInfo):
        if names.library_layer(node, "__init__") or node.fullname.startswith("typednn._"):
            return False
        return node.has_base(names.MODULE) or any(concerns_member(node, name) for name in ("__init__", "__new__"))
    signature = get_proper_type(node.type) if isinstance(node, (FuncBase, Decorator, Var)) else None
    is_mover = isinstance(signature, CallableType) and _may_move(signature) and moves_a_parameter(node)
    return mentions_ours(signature) or _takes_device(signature) or is_mover


def _takes_device(signature: Type | None) -> bool:
    proper = get_proper_type(signature)
    return isinstance(proper, CallableType) and any(map(_is_torch_device, proper.arg_types))


def _may_move(signature: CallableType) -> bool:
    """Whether this is a helper like `prepare(model: M, device) -> M`, whose result only seems to be where it was."""
    result = get_proper_type(signature.ret_type)
    generic = isinstance(result, TypeVarType) and not read.is_device(result)
    return generic and result in signature.arg_types and any(map(_admits_device, signature.arg_types))


def _admits_device(formal: Type) -> bool:
    kinds = read.union_items(formal)
    return any(read.is_device(t) or t == names.ANY or names.class_name(t) in _PLAIN_DEVICES for t in kinds)


def _is_torch_device(formal: Type) -> bool:
    return names.TORCH_DEVICE in map(names.class_name, read.union_items(formal))


def _our_variables(signature: CallableType) -> list[TypeVarLikeType]:
    if not signature.variables:
        return []
    wanted = [item for formal in signature.arg_types for item in nested(formal, lambda item: not is_ours(item))]
    typed = {variable.id for item in wanted if is_ours(item) or has_device(item) for variable in variables_in(item)}
    mentioned = {item.id for item in wanted if isinstance(item, TypeVarLikeType)}
    return [variable for variable in solvable(signature) if variable.id in typed or variable.id not in mentioned]


@remembered
def _planned(signature: CallableType) -> tuple[Plan, list[Type]]:
    """The plan for a call, and the parameters that mypy is to check it against."""
    signature = signature.with_unpacked_kwargs().with_normalized_var_args()
    plan = freshened(signature, _our_variables(signature))
    return plan, [plain_formal(formal, plan.variables) for formal in plan.signature.arg_types]


def loosened(site: Site, signature: CallableType, name: str | None) -> CallableType:
    # From the signature hook of a call to its result hook.
    plans = site.index.cache[Plan]
    if not mentions_ours(signature) and not _may_move(signature):
        plans.pop(site.node, None)
        return _accepting_devices(site, signature.copy_modified(name=name))
    plan, formals = _planned(signature)
    plan = plans[site.node] = plan._replace(signature=plan.signature.copy_modified(name=name))
    return _accepting_devices(site, plan.signature.copy_modified(arg_types=formals))


def _accepting_devices(site: Site, signature: CallableType) -> CallableType:
    """A `Device` does for a `torch.device`: torch takes it, and it has the same attributes."""
    if not _takes_device(signature) or not site.is_active:
        return signature
    device = names.instance(names.DEVICE)
    formals = [UnionType([*read.union_items(t), device]) if _is_torch_device(t) else t for t in signature.arg_types]
    return signature.copy_modified(arg_types=formals)


def loosen_call(ctx: FunctionSigContext | MethodSigContext) -> CallableType:
    site = Site(ctx.api, ctx.context)
    definition = ctx.default_signature.definition
    callee = site.checker.lookup_type_or_none(ctx.context.callee) if isinstance(ctx.context, CallExpr) else None
    # Overloads are told apart by the very details that loosening would remove.
    if isinstance(get_proper_type(callee), types.Overloaded) or getattr(definition, "is_overload", False):
        site.index.cache[Plan].pop(site.node, None)
        signature = ctx.default_signature
        takes_sizes = any(map(_is_dim, signature.arg_types)) and not any(kind.is_star() for kind in signature.arg_kinds)
        return _for_sizes(site, ctx.args, freshened(signature, _our_variables(signature))) if takes_sizes else signature
    return loosened(site, ctx.default_signature, ctx.default_signature.name)


def _is_dim(formal: Type) -> bool:
    return names.class_name(formal) == names.DIM


def _for_sizes(site: Site, arguments: list[list[nodes.Expression]], plan: Plan) -> CallableType:
    """One overload, solved for the sizes passed or made to refuse them. To mypy any `int` fits any `Dim`."""
    signature, unifier = plan.signature, Unifier("", plan.variables)
    with site.checker.msg.filter_errors(filter_revealed_type=True):
        groups = zip(signature.arg_types, arguments, strict=True)
        passed = [(formal, Given(internals.infer(site.checker, e), "")) for formal, group in groups for e in group]
    sizes = [(formal, given) for formal, given in passed if _is_dim(formal)]
    try:
        unifier.match(passed)
    except Mismatch:
        refusing = [types.UninhabitedType() if _is_dim(formal) else formal for formal in signature.arg_types]
        return signature.copy_modified(arg_types=refusing)
    result = unifier.substitute(signature.ret_type)
    # A size that is not known may or may not be the one that this item is for.
    if any(not variables_in(want) and read.size_of(want) != read.size_of(given.type) for want, given in sizes):
        result = forgotten(result)
    return signature.copy_modified(arg_types=list(map(unifier.substitute, signature.arg_types)), ret_type=result)


def solved(call: Call, module: Given | None = None) -> Type:
    plan: Plan | None = call.index.cache[Plan].get(call.node)
    if plan is None:
        return call.default
    signature = plan.signature
    name = (signature.name or "the function").partition(" of ")[0]
    who = f'"{name}"' if signature.name else name
    if module is None and names.is_a(call.owner, names.MODULE):
        module, who = call.receiver, f'"{call.owner.type.name}"'
    by_expression = {argument.expr: argument for argument in call.arguments if not argument.kind.is_star()}
    groups = call.ctx.args if len(signature.arg_types) == len(call.ctx.args) else []
    formals = (row for row in zip(signature.arg_types, groups, strict=False) if type(row[0]) is not types.UnpackType)
    passed = [(formal, by_expression[expr]) for formal, group in formals for expr in group if expr in by_expression]

    def compute() -> Type:
        unifier = Unifier(who, plan.variables, module, Flow(call))
        given = [spread(call, formal, argument.expr, _given(call, argument, formal)) for formal, argument in passed]
        unifier.match([pair for pairs in given for pair in pairs] + _omitted(call, signature))
        _solve_named_device(call, unifier, signature)
        result, declared = unifier.substitute(call.default), get_proper_type(call.default)
        if _may_move(signature) and moving_parts(result):
            result = on_device(result, names.ANY)
        if build().guarded:
            # mypy has already put the module's own device into the result.
            result = rewrite(result, lambda t: names.ANY if read.is_device(t) and not read.device_of(t) else None)
        unsolved = isinstance(declared, TypeVarType) and declared in plan.variables and result == names.ANY
        return declared.upper_bound if unsolved and isinstance(declared, TypeVarType) and is_ours(declared) else result

    return call.attempt(compute, quiet=call.has_union_callee) or Unifier(who, plan.variables).substitute(call.default)


def _omitted(call: Call, signature: CallableType) -> list[tuple[Type, Given]]:
    """Each `Dim` parameter that the call leaves out, with its default."""
    if call.is_partial or len(signature.arg_types) != len(call.ctx.args):
        return []
    formals = zip(signature.arg_types, signature.arg_names, call.ctx.args, strict=True)
    left_out = ((formal, name, read.hidden(formal, read.DEFAULT)) for formal, name, passed in formals if not passed)
    return [(formal, Given(size, str(name), f'the default of "{name}"')) for formal, name, size in left_out if size]


def spread(site: Site, formal: Type, expr: nodes.Expression, given: Given) -> list[tuple[Type, Given]]:
    """A container that is written out, item by item. mypy types the whole as it is asked to, and that hides them."""
    options = [option for option in read.union_items(formal) if not isinstance(option, NoneType)]
    want = options[0] if len(options) == 1 else None
    items = items_of(expr.generator if isinstance(expr, nodes.ListComprehension) else expr)
    formals: list[Type | None] = []
    if isinstance(want, types.TypedDictType) and isinstance(expr, DictExpr):
        formals = [want.items.get(getattr(key, "value", "")) for key, _ in expr.items]
    elif want and isinstance(expr, TupleExpr) and (parts := read.fixed_items(want)) is not None:
        formals = [] if StarExpr in map(type, items) else [*parts]
    elif want and names.is_a(want, "typing.Iterable") and want.args and not isinstance(expr, OpExpr):
        base = "typing.Mapping" if isinstance(expr, (DictExpr, nodes.DictionaryComprehension)) else "typing.Iterable"
        formals = [read.as_base(want, base).args[-1] if want.type.has_base(base) else None] * len(items)
        given = given._replace(is_item=True)
    if not items or len(formals) != len(items):
        return [(formal, given)]
    found = []
    for part, item in zip(formals, items, strict=True):
        if part is not None and not isinstance(item, StarExpr) and (typ := site.checker.lookup_type_or_none(item)):
            found += spread(site, part, item, Given(typ, source_text(item), is_item=given.is_item))
    return found


def _solve_named_device(call: Call, unifier: Unifier, signature: CallableType) -> None:
    """Solves the `D` of `where: D | str`, which mypy has simplified to `str` by now, if only one argument can."""
    open_devices = [v for key, v in unifier.variables.items() if key not in unifier.solved and is_ours(v)]
    if len(open_devices) != 1:
        return
    declared = get_proper_type(getattr(signature.definition, "type", None))
    declared = declared if isinstance(declared, CallableType) else signature
    formals = {str(name): read.union_items(t) for name, t in zip(declared.arg_names, declared.arg_types, strict=True)}
    sure = [name for name, kinds in formals.items() if any(read.is_device(t) or _is_torch_device(t) for t in kinds)]
    made = read.instance_of(call.default).type
    # Failing that a string may name it, unless the constructor puts nothing anywhere.
    maybe = [name for name, kinds in formals.items() if any(map(_admits_device, kinds)) and not takes_no_device(made)]
    arguments = list(filter(None, map(call.argument, sure or maybe)))
    devices = (named_device(call.value(argument, bool(sure) or len(maybe) == 1)) for argument in arguments)
    if len(named := list(filter(None, devices))) == 1:
        unifier.solved[open_devices[0].id] = write.device_type(named[0])


def _given(call: Call, argument: Argument, formal: Type) -> Given:
    given = argument.given
    if any(map(_is_dim, read.union_items(formal))):
        size = call.value(argument)
        return Given(write.dim_type(size), given.source) if isinstance(size, Formula) else given
    if isinstance(argument.expr, nodes.ConditionalExpr) and (device := named_device(call.value(argument))):
        return Given(write.device_type(device), given.source)
    return given
