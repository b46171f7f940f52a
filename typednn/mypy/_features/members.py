"""Attributes and variables whose type mypy infers from a first value, though they go on to hold others."""

from typing import Final

from mypy import nodes
from mypy.erasetype import erase_type
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, MemberExpr, NameExpr, TypeInfo, Var
from mypy.subtypes import is_proper_subtype, is_subtype
from mypy.types import AnyType, Instance, PartialType, Type, TypeVarType, UninhabitedType, UnionType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CPU, Mismatch
from typednn.mypy._features import placement
from typednn.mypy._flow.lookup import method_owner, variable_of
from typednn.mypy._flow.sharing import is_filled
from typednn.mypy._flow.syntax import MOVES, called_name, is_on_self, unprobed
from typednn.mypy._site import Site
from typednn.mypy._types import names, notes, read, transform, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import is_ours, mentions_ours, moving_parts, nested, on_device, rewrite
from typednn.mypy._types.unify import Unifier, module_device
from typednn.mypy._types.widening import forgotten, loosen, shared

_CONTAINERS: Final = ("builtins.list", "builtins.dict")


def is_unannotated(variable: Var) -> bool:
    # mypy leaves `is_inferred` set on an attribute that is annotated where it is assigned.
    return variable.is_inferred and not variable.explicit_self_type


def _within_class(typ: Type, info: TypeInfo) -> Type:
    """Forgets the type variables of the method: they mean nothing once it has returned."""
    own = {variable.id for variable in info.defn.type_vars}
    foreign = [variable for variable in transform.variables_in(typ) if variable.id not in own]
    if not foreign:
        return typ
    unifier = Unifier("", foreign)
    # A size that only the constructor names is still one size, and none of the others that it or `forward` names.
    methods = filter(None, map(info.get_method, ("__init__", "forward")))
    named = [*info.defn.type_vars, *(v for m in methods if m.type for v in transform.variables_in(m.type))]
    for variable in (variable for variable in foreign if variable.id.namespace.endswith(".__init__")):
        if isinstance(variable, TypeVarType) and not read.is_device(variable):
            others = " ".join(read.variable_key(other) for other in named if other.name != variable.name)
            unifier.solved[variable.id] = write.run_time_size(variable.name, read.variable_key(variable), others)
    return unifier.substitute(typ)


def as_member(site: Site, target: MemberExpr, info: TypeInfo, value: Type) -> Type:
    """The type of a value once its owner holds it. The members of a module move with it."""
    if not info.has_base(names.TORCH_MODULE):
        return _within_class(value, info)
    home = module_device(fill_typevars(info))
    if home is None:
        return _within_class(_moved_parts(value, ANY), info)

    if placement.takes_no_device(info):
        value = placement.adopted(site, info, value, write.device_type(home))

    def left_behind(item: Instance | TypeVarType) -> Type | None:
        """What is pinned to its owner's device is no longer there once the owner has moved."""
        if is_a(item, names.PINNED) and home.origin in transform.variables_in(item):
            return names.instance(names.PINNED, on_device(item.args[0], ANY))
        return None

    value = rewrite(value, left_behind)

    def check() -> Type:
        for _, device in moving_parts(value):
            if device.differs_from(home):
                problem = f'"self.{target.name}" is on {device} but "{info.name}" is on {home}'
                raise Mismatch("device", problem, fix="pass device=device, or wrap it in Pinned(...) to keep it there")
        return value

    checked = site.attempt(check, quiet=True)
    if checked is None and not placement.is_registered_in(info, target.name) and _is_meant_for_cpu(site, target, value):
        return _within_class(on_device(value, ANY), info)
    if checked is None and not _is_moved(site, target) and not _moves_itself_later(site):
        site.attempt(check)
    return _within_class(checked or _moved_parts(value, write.device_type(home)), info)


def _is_meant_for_cpu(site: Site, target: MemberExpr, value: Type) -> bool:
    """Whether a plain attribute is a scalar, which mixes with any device, or is fetched or moved on purpose."""
    expr, tensor = unprobed(site.node) if isinstance(site.node, Expression) else None, read.tensor_of(value)
    if names.class_name(value) != names.TENSOR or tensor is None or tensor.device != CPU:
        return False
    if called_name(expr) == "append" and isinstance(expr, CallExpr) and expr.args:
        expr = expr.args[0]
    while isinstance(expr, CallExpr) and isinstance(expr.callee, MemberExpr) and expr.callee.name != "cpu":
        expr = expr.callee.expr
    return tensor.shape == () or called_name(expr) == "cpu" or placement.is_moved_at_each_use(site.index, target)


def _moves_itself_later(site: Site) -> bool:
    """Whether the method goes on to call `self.to(device)`, which brings its members along."""
    index = site.index
    moves = (call for call in index.calls("to") if is_on_self(call.callee) and index.precedes(site.node, call))
    return any(index.is_dropped(call) and index.function(call) is index.function(site.node) for call in moves)


def _is_moved(site: Site, attribute: MemberExpr) -> bool:
    """Whether the file has `self.net.to(device)` as a statement, or assigns that back."""
    index, symbol = site.index, site.index.symbol(attribute)
    moves = (call for call in map(index.method_call, symbol.reads) if called_name(call) in (*MOVES, "to_device"))
    return any(call and (index.is_dropped(call) or call in symbol.values) for call in moves)


def held(site: Site, target: Expression, value: Type) -> Type:
    """`as_member`, if the target is an attribute of `self` in a module that has a device."""
    info = method_owner(site.checker) if is_on_self(target) else None
    if isinstance(target, MemberExpr) and info is not None and module_device(fill_typevars(info)):
        checked = as_member(site, target, info, value)
        return checked if moving_parts(checked) != moving_parts(_within_class(value, info)) else value
    return value


def _moved_parts(value: Type, device: Type) -> Type:
    return on_device(value, device) if moving_parts(value) else value


def _without_sizes(typ: Type) -> Type:
    def change(item: Instance | TypeVarType) -> Type | None:
        if is_a(item, names.TENSOR):
            # A scalar on the CPU may join tensors on any device, and be replaced by the result.
            roams = read.shape_of(item.args[2]) == () and read.device_of(item.args[0]) == CPU
            return item.copy_modified(args=[ANY if roams else item.args[0], item.args[1], write.shape_type(ANY_SHAPE)])
        return loosen(item) if names.class_name(item) in names.PLAIN else item if is_a(item, names.MODULE) else None

    return rewrite(typ, change)


def _adopted(site: Site, info: TypeInfo, value: Type) -> Type:
    """The value with what it has on the CPU put where `info` will have it, and with notes that outlast the method."""
    home = module_device(fill_typevars(info))
    if not site.is_active or not any(is_ours(part) or is_a(part, names.TORCH_MODULE) for part in nested(value)):
        return value
    if info.has_base(names.TORCH_MODULE):
        value = placement.adopted(site, info, value, write.device_type(home))

    def change(item: Instance | TypeVarType) -> Type | None:
        if not isinstance(item, Instance) or not notes.of(item):
            return None
        kept = notes.mapped(item, lambda note: _within_class(rewrite(note, change), info))
        return kept if home is not None or mentions_ours(item) else on_device(kept, ANY)

    return rewrite(value, change)


def define(site: Site, target: MemberExpr, variable: Var, value: Type) -> Type:
    """The type of an attribute at its first assignment."""
    value = _adopted(site, variable.info, value)
    if not mentions_ours(value):
        return value
    member = as_member(site, target, variable.info, value)
    symbol = site.index.symbol(target)
    # Other methods may be checked before the one that reassigns it, so what may change is forgotten now.
    assigned = (b for b in symbol.bindings if type(b.statement) not in (nodes.OperatorAssignmentStmt, nodes.DelStmt))
    # What is not probed cannot widen the attribute later, so it counts as done elsewhere.
    is_reassigned = len({binding.value and site.index.function(binding.target) for binding in assigned}) > 1
    if not read.tensor_of(member) and not is_a(get_proper_type(member), names.TORCH_MODULE):
        parts = (part for use in symbol.reads for part in site.index.access_path(use))
        fills = (part for part in parts if is_filled(site.index, part))
        if any(site.index.function(part) is not site.index.function(target) for part in fills):
            member = transform.with_dtype(_without_sizes(member), None)
    if is_reassigned or (symbol.is_accumulated and is_a(get_proper_type(member), names.DIM)):
        member = _without_sizes(member)
    may_move = _is_moved(site, target) or symbol.is_set_from_outside
    if may_move and not variable.info.has_base(names.MODULE):
        member = _moved_parts(member, ANY)
    return member


def rebind(site: Site, target: NameExpr, variable: Var, value: Type) -> Type:
    """The type to give a new value of a variable that mypy widens by itself, to a union of all it has held."""
    declared, kind = variable.type, names.class_name(value)
    if declared is None or isinstance(declared, PartialType):
        return value
    parts = (site.index.parent[use] for use in site.index.symbol(target).reads)
    is_same_container = kind in _CONTAINERS and kind == names.class_name(declared)
    if is_same_container and mentions_ours(declared) and any(map(site.index.binder_of, parts)):
        # On a union of containers `items[0] = x` calls no hook, so one type must do for all that the variable holds.
        both = shared(declared, value)
        _widen(site, target, variable, both)
        site.overwrite(target, (kind,), lambda _: both)
        return both
    if not mentions_ours(value):
        return value
    if kind == names.class_name(declared) and is_a(get_proper_type(value), names.MODULE) and site.is_for_good(target):
        site.declare(target, variable, UninhabitedType())  # mypy widens that to just the new value.
        return value
    if kind in _CONTAINERS:
        # From a union of containers mypy can infer nothing, so a plain one stays plain.
        plain = names.class_name(declared) == kind and not mentions_ours(declared) and is_subtype(value, declared)
        return loosen(value) if plain else value
    options = read.union_items(declared)
    alike = [item for item in options if names.class_name(item) == kind]
    if is_ours(get_proper_type(value)) and kind and len(alike) > 1 and target.kind == nodes.LDEF:
        # mypy meets a variable's value with each item of that union, which blurs it and is slow. One item will do.
        common = read.tensor_of(UnionType([*alike, value])) if kind == names.TENSOR else None
        folded = write.tensor_type(replace(common, dtype=None)) if common else erase_type(value)
        # mypy must still see a need to widen, or it would check the value against the old union.
        if not is_proper_subtype(value, folded):
            site.declare(target, variable, UnionType.make_union([folded, *(i for i in options if i not in alike)]))
    return value


def reassign(site: Site, target: NameExpr | MemberExpr, variable: Var, declared: Type, value: Type) -> Type:
    """The type to give a new value, after widening the variable to what it shares with the old ones."""
    if isinstance(get_proper_type(declared), AnyType):
        return held(site, target, value)
    if not mentions_ours(declared) or not is_subtype(value, loosen(declared, parts=True)):
        return value
    if isinstance(target, MemberExpr) and is_on_self(target):
        value = as_member(site, target, method_owner(site.checker) or variable.info, value)
    both = shared(declared, value)
    _widen(site, target, variable, both)
    if is_on_self(target) and both != declared:
        _redeclare(site, variable, both)
    kinds = {names.class_name(item) for item in read.union_items(value)}
    kept = [item for item in read.union_items(both) if names.class_name(item) in kinds or mentions_ours(item)]
    return value if is_subtype(value, declared) else UnionType.make_union(kept) if kept else both


def _widen(site: Site, expr: Expression, variable: Var, wider: Type) -> None:
    if not site.owns(variable) or variable.type is None or isinstance(variable.type, PartialType):
        return
    if not variable.info:
        site.declare(expr, variable, shared(variable.type, wider))
    elif is_on_self(expr) and method_owner(site.checker) is variable.info:
        variable.type = shared(variable.type, _within_class(wider, variable.info))


def _redeclare(site: Site, variable: Var, wider: Type) -> None:
    """Gives a subclass its own, wider, declaration of a member that it inherits and replaces."""
    info = method_owner(site.checker)
    if info is not None and variable.name not in info.names and info.has_base(variable.info.fullname):
        own = Var(variable.name, _within_class(wider, info))
        own.info, own.is_inferred, own._fullname = info, True, f"{info.fullname}.{variable.name}"
        info.names[variable.name] = nodes.SymbolTableNode(nodes.MDEF, own, implicit=True, plugin_generated=True)


def changed_in_place(site: Site, expr: Expression, wider: Type) -> None:
    """Widens a variable or attribute whose value was changed by a method such as `append`."""
    variable = variable_of(site.checker, expr)
    if variable is not None and literal_hash(expr) is not None:
        _widen(site, expr, variable, wider)
        # Otherwise the end of a branch would leave a union of containers, which mypy calls no hook for.
        site.overwrite(expr, (names.class_name(wider),), lambda before: shared(before, wider))
        site.put(expr, wider)
    elif isinstance(expr, nodes.IndexExpr) and not is_ours(holder := site.type_of(expr.base)):
        changed_in_place(site, expr.base, forgotten(holder))


def replace_type(site: Site, expr: Expression, variable: Var, new: Type) -> None:
    """Gives a variable or attribute that held an empty collection the type of its first contents."""
    if isinstance(expr, (NameExpr, MemberExpr)):
        site.declare(expr, variable, _within_class(new, variable.info) if variable.info else new)
        site.put(expr, new)


def started_from_zero(site: Site, total: Expression, result: Type) -> None:
    """After `total = 0` and `total += loss` in a loop, `total` is a tensor: nobody means the loop to be empty."""
    starts = (start for start in site.index.symbol(total).values if isinstance(start, (nodes.IntExpr, nodes.FloatExpr)))
    if isinstance(total, NameExpr) and site.index.binder_of(total) and any(start.value == 0 for start in starts):
        site.overwrite(total, ("builtins.int", "builtins.float"), lambda _: result)
