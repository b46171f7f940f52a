"""Changes made to an object from outside its class: members that are added, replaced or given another size."""

from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, StrExpr, TypeInfo
from mypy.server.subexpr import get_subexpressions
from mypy.types import Instance, Type, get_proper_type

from typednn.mypy._features import members
from typednn.mypy._flow.inserted_hooks import REGISTERING
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.syntax import is_on_self, is_self, receiver_of
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import call_signature, mentions_ours, on_device
from typednn.mypy._types.unify import module_device
from typednn.mypy._types.widening import is_detail, loosen, shared


def assigned_from_outside(site: Site, target: MemberExpr, expr: Expression, declared: Type | None, value: Type) -> Type:
    """Updates the owner's type for `owner.name = expr`, and returns the type to take the value for."""
    owner = site.type_of(target.expr)
    if is_on_self(target) or not names.is_a(owner, names.MODULE):
        return value
    if owner.type.get(target.name) is None:
        _add_member(site, target.expr, owner, target.name)
    elif names.library_layer(owner.type) and names.is_a(get_proper_type(value), names.PARAMETER):
        return _weight(site, target, expr, value)
    elif declared is not None and mentions_ours(declared) and not call_signature(get_proper_type(declared)):
        anywhere = on_device(declared, names.ANY)
        if shared(anywhere, on_device(value, names.ANY)) != anywhere:
            forget_sizes_of_owners(site, target)
    return value


def _weight(site: Site, target: MemberExpr, expr: Expression, value: Type) -> Type:
    """A weight made from the old one may be of any size. One tied to another layer's has to fit."""
    parts = get_subexpressions(expr) if isinstance(expr, CallExpr) else []
    old = next((part for part in parts if literal_hash(part) == literal_hash(target)), None)
    before = read.tensor_of(site.type_of(old)) if old is not None else None
    after = read.tensor_of(value)
    if before is None or after is None or before.shape == after.shape:
        return value
    forget_sizes_of_owners(site, target)
    return names.instance(names.PARAMETER, write.device_type(after.device), write.dtype_type(after.dtype))


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    return _registered if method in REGISTERING and info.has_base(names.MODULE) else None


def _registered(call: Call) -> Type:
    """`net.register_buffer("name", ...)` and its kin."""
    name = call.arguments[0].expr if call.arguments else None
    owner = receiver_of(call.node)
    if isinstance(name, StrExpr) and owner is not None and isinstance(call.owner, Instance):
        _add_member(call, owner, call.owner, name.value)
    return call.default


def _add_member(site: Site, expr: Expression, owner: Instance, name: str) -> None:
    if literal_hash(expr) is None or owner.type.get(name) or is_self(expr):
        return
    variable = variable_of(site.checker, expr)
    extended = owner.copy_with_extra_attr(name, names.ANY)
    if variable is not None and not variable.info and site.owns(variable) and variable.type == owner:
        site.declare(expr, variable, extended)
    site.put(expr, extended)


def forget_sizes_of_owners(site: Site, member: Expression, *, parts: bool = False) -> None:
    """After `net.head.fc = Linear(...)` or `conv.stride = 2`, the sizes in the owners' types may no longer hold."""
    if not isinstance(member, (MemberExpr, IndexExpr)) or is_on_self(member):
        return
    owner = member.expr if isinstance(member, MemberExpr) else member.base
    typ = site.type_of(owner)
    # The outermost goes first, as mypy then forgets what it knew of its members.
    forget_sizes_of_owners(site, owner, parts=parts)
    if isinstance(typ, Instance) and (forgotten := _without_sizes(typ, parts)) != typ:
        # A member of another class keeps its declaration, which would fill in the sizes again.
        foreign = isinstance(owner, MemberExpr) and not is_on_self(owner)
        members.changed_in_place(site, owner, names.ANY if foreign else forgotten)


def _without_sizes(owner: Instance, parts: bool) -> Type:
    if names.is_a(owner, names.MODULE):
        return on_device(loosen(owner, parts=parts), write.device_type(module_device(owner)))
    if owner.type.fullname.startswith(("builtins.", "collections.")):
        return owner
    return owner.copy_modified(args=[names.ANY if is_detail(a) and not read.is_device(a) else a for a in owner.args])
