"""Members that are built without a device, as torch's habit is, and what that says of their owner.

A class that takes no device is built on the CPU as a whole. In one that does, such a member stays behind.
"""

from collections.abc import Iterator
from typing import Any, Final

from mypy import nodes
from mypy.expandtype import expand_type_by_instance
from mypy.nodes import CallExpr, ClassDef, Expression, FuncDef, MemberExpr, TypeInfo, Var
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Instance, ProperType, Type, TypeType, TypeVarType, get_proper_type

from typednn._rules.layers import STOCK, find_layer
from typednn._rules.patterns import pattern
from typednn._rules.values import CPU, RUN_TIME, Mismatch
from typednn.mypy._features.devices import default_device
from typednn.mypy._flow.guards import tests_before
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.lookup import method_owner
from typednn.mypy._flow.origins import only_origin
from typednn.mypy._flow.sharing import Fate, fate_of_new, outermost
from typednn.mypy._flow.sizes import always_runs
from typednn.mypy._flow.syntax import MOVES, bound_by, called_name, children, dtype_arguments, receiver_of, unprobed
from typednn.mypy._site import Call, Site
from typednn.mypy._state import remembered
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import moving_parts, nested, normalize, on_device, rewrite
from typednn.mypy._types.unify import Given, module_device

_KEY: Final = "typednn"
# Methods and functions that keep the element type of their first argument.
_KEEPING: Final = pattern(
    r"view|reshape|flatten|permute|transpose|(un)?squeeze|contiguous|expand|repeat|mean|clamp|pad|dropout|normalize"
    r"|relu|gelu|silu|tanh|sigmoid|(max|avg)_pool\dd"
)
_MOST_STEPS: Final = 16


def record(index: Index, cls: ClassDef) -> None:
    """Notes what callers need to know of the class's methods. mypy's cache keeps no function bodies."""
    methods = {s.name: s for s in cls.defs.body if isinstance(s, FuncDef) and s.arg_names}
    facts: dict[str, Any] = {"moves_by_hand": any(index.contains(cls, call) for call in index.calls("cpu"))}
    if init := methods.get("__init__"):
        parts, this = index.inside(init.body), index.symbol(init.arguments[0]).reads
        calls = [part for part in parts if isinstance(part, CallExpr)]
        # `Module`'s own constructor takes nothing but a device.
        is_direct = any(base.type.fullname == names.MODULE for base in cls.info.bases)
        passes_on = is_direct and any(called_name(call) == "__init__" and set(call.args) - set(this) for call in calls)
        places = passes_on or any(map(_places, calls))
        facts["places"] = places or "device" in init.arg_names or nodes.WithStmt in map(type, init.body.body)
        facts["moves_by_hand"] |= any(_is_move(call) and receiver_of(call) in this for call in calls)
        if nodes.ReturnStmt not in map(type, parts):
            targets = [target for s in init.body.body if isinstance(s, nodes.AssignmentStmt) for target in bound_by(s)]
            facts["members"] = [t.name for t in targets if isinstance(t, MemberExpr) and t.expr in this]
    named = [call.args[0] for call in index.calls("register_buffer") if call.args]
    # By mypy's second pass over the class, those calls have become assignments.
    facts["buffers"] = cls.info.metadata.get(_KEY, {}).get("buffers", [])
    facts["buffers"] += [name.value for name in named if isinstance(name, nodes.StrExpr)]
    if (forward := methods.get("forward")) and len(forward.arg_names) > 1:
        facts["first"] = list(_ways(index, forward, forward.arguments[1], _MOST_STEPS))
    cls.info.metadata[_KEY] = facts


def _is_move(expr: Expression) -> bool:
    if not isinstance(expr, CallExpr) or called_name(expr) not in (*MOVES, "to_device", "to_empty"):
        return False
    return called_name(expr) != "to" or not all(dtype_arguments(expr))


def _places(call: Expression) -> bool:
    """Whether it is a move, or is told a device."""
    return _is_move(call) or (isinstance(call, CallExpr) and "device" in call.arg_names)


def is_moved_at_each_use(index: Index, attribute: MemberExpr) -> bool:
    """Whether the file reads an attribute only to move it, or a slice of it: `self.table[:n].to(x.device)`."""
    reads = index.symbol(attribute).reads
    calls = (index.method_call(index.parent[use] if _is_slice(index.parent[use]) else use) for use in reads)
    return bool(reads) and all(call and _is_move(call) and not index.is_dropped(call) for call in calls)


def _is_slice(expr: nodes.Node) -> bool:
    """Any other index may be a tensor on another device."""
    if not isinstance(expr, nodes.IndexExpr):
        return False
    items = expr.index.items if isinstance(expr.index, nodes.TupleExpr) else [expr.index]
    plain = (nodes.SliceExpr, nodes.IntExpr, nodes.EllipsisExpr)
    return all(isinstance(item, plain) or getattr(item, "name", "") == "None" for item in items)


def _ways(index: Index, forward: FuncDef, x: Expression | nodes.Argument, steps: int) -> Iterator[list[str]]:
    """Each row of members that `forward` always hands a value through, with nothing converting it on the way."""
    holder, variable = index.parent[x], x if isinstance(x, nodes.Argument) else index.target_of(x)
    is_scaled = isinstance(holder, nodes.OpExpr) and {nodes.IntExpr, nodes.FloatExpr} & set(map(type, children(holder)))
    following: list[Expression] = []
    if isinstance(variable, (nodes.Argument, nodes.NameExpr)):
        uses = (use for use in index.symbol(variable).reads if only_origin(index, use) is x)
        following = [u for u in uses if always_runs(index, u) and not any(t.is_branch for t in tests_before(index, u))]
    elif isinstance(holder, Expression) and (_is_slice(holder) or is_scaled):
        following.append(holder)
    elif isinstance(call := index.method_call(x) or holder, CallExpr) and x in (receiver_of(call), *call.args[:1]):
        if receiver_of(call) in index.symbol(forward.arguments[0]).reads:
            yield from ([called_name(call), *way] for way in [[], *_ways(index, forward, call, steps // 2)])
        elif receiver_of(call) and _KEEPING.fullmatch(called_name(call)) and "dtype" not in call.arg_names:
            following.append(call)
    yield from (way for value in following if steps for way in _ways(index, forward, value, steps - 1))


def _fact(info: TypeInfo, name: str) -> list[Any]:
    """What the class and its bases have recorded."""
    return [base.metadata[_KEY][name] for base in info.mro if name in base.metadata.get(_KEY, {})]


def is_registered_in(info: TypeInfo, name: str) -> bool:
    return any(name in buffers for buffers in _fact(info, "buffers"))


def _declared_members(info: TypeInfo) -> Iterator[tuple[str, Type]]:
    for name in info.metadata.get(_KEY, {}).get("members", ()):
        node = symbol.node if (symbol := info.names.get(name)) else None
        if isinstance(node, Var) and node.type and is_a(get_proper_type(node.type), names.TORCH_MODULE):
            yield name, node.type


def members(module: Instance) -> Iterator[tuple[str, Type]]:
    """The modules that the class's own constructor always sets."""
    return ((name, normalize(expand_type_by_instance(typ, module))) for name, typ in _declared_members(module.type))


@remembered
def takes_no_device(info: TypeInfo) -> bool:
    """Whether the class's constructor says nothing of where it builds, directly or through an argument."""
    method = info.get_method("__init__")
    if method is None or method.fullname.startswith("typednn.") or any(_fact(info, "places")):
        return False
    signature = get_proper_type(method.type)
    if not isinstance(signature, CallableType):
        return isinstance(method, FuncDef) and not method.fullname.startswith(names.FOREIGN)  # It has no annotations.
    return not any(read.is_device(part) or is_a(part, names.TORCH_DEVICE) for part in _given(info))


def _given(info: TypeInfo) -> list[ProperType]:
    """What the constructor is given, at any depth. What a `norm_layer` or other factory will build is left out."""
    method = info.get_method("__init__")
    signature = get_proper_type(method.type) if method else None
    formals = signature.arg_types[1:] if isinstance(signature, CallableType) else []

    def is_given(part: ProperType) -> bool:
        return not isinstance(part, (CallableType, TypeType)) or any(map(read.is_device, nested(part)))

    return [part for formal in formals for part in nested(formal, is_given)]


def _is_building(index: Index, method: nodes.FuncItem) -> bool:
    """Whether it is `__init__`, or a method that nothing else in the file calls."""
    callers = {index.function(use) for use in index.attribute(method.info or None, method.name).reads}
    return method.name == "__init__" or {caller and caller.name for caller in callers} == {"__init__"}


def _has_weights_on_cpu(typ: Type, depth: int = 0) -> bool:
    found = notes.of(typ)
    if notes.BEHIND in found:
        return read.literal_of(get_proper_type(found[notes.BEHIND])) is True
    if (place := read.tensor_of(found.get(notes.PLACE, ANY))) is not None:
        return place.device == CPU
    inner: list[Type] = [part for note in found.values() for part in nested(note) if is_a(part, names.TORCH_MODULE)]
    if any(device == CPU for part in [typ, *inner] for _, device in moving_parts(part)):
        return True
    if module_device(typ) is None and takes_no_device(read.instance_of(typ).type):
        inner += [member for _, member in members(read.instance_of(typ))]
    return depth < 6 and any(_has_weights_on_cpu(part, depth + 1) for part in inner)


def _is_placed_unseen(value: Instance, expr: Expression | None) -> bool:
    """Whether it is a model from a function that was told nothing of the device, such as `from_pretrained`."""
    if not isinstance(expr, CallExpr) or is_a(value, names.MODULE) or value.type.name in STOCK:
        return False
    is_class = isinstance(getattr(expr.callee, "node", None), TypeInfo)
    is_read = is_class and (value.type.module_name.startswith("torch.") or _KEY in value.type.metadata)
    if is_read or nodes.ARG_STAR2 in expr.arg_kinds:
        return False
    return not any(map(_places, get_subexpressions(expr)))


def adopted(site: Site, info: TypeInfo, value: Type, home: Type) -> Type:
    """The type of a value as a member of `info`, which is on `home`, once what it has on the CPU is accounted for."""
    method = site.checker.scope.top_level_function()
    is_building = method and _is_building(site.index, method)
    on_cpu, goes_along = _has_weights_on_cpu(value), takes_no_device(info) and is_building

    def change(item: Instance | TypeVarType) -> Type | None:
        place = read.tensor_of(notes.of(item).get(notes.PLACE, ANY))
        if is_a(item, names.PINNED):
            return item
        if goes_along and read.is_device(item) and read.device_of(item) == CPU:
            return home
        return on_device(item, ANY) if place is not None and place.device == CPU and not goes_along else None

    result = get_proper_type(rewrite(value, change))
    expr = unprobed(site.node) if isinstance(site.node, Expression) else None
    if is_a(result, names.TORCH_MODULE) and (on_cpu or _is_placed_unseen(result, expr)):
        return notes.replaced(result, {**notes.of(result), notes.BEHIND: write.literal(on_cpu)})
    return result


def constructed(call: Call, made: Instance) -> Type:
    """The type of a new module of the user's, given what its members say of where it is."""
    behind = {name: _has_weights_on_cpu(t) for name, t in _declared_members(made.type) if notes.BEHIND in notes.of(t)}
    if not behind:
        return notes.without(made)
    is_followed, device = fate_of_new(call.index, call.node) is Fate.KEPT, module_device(made)
    found, owner = dict[str, Type](), method_owner(call.checker)
    if takes_no_device(made.type):
        # Inside a constructor that takes a device, it stays behind like a stock layer.
        if any(behind.values()) and owner is not None and owner.has_base(names.MODULE) and not takes_no_device(owner):
            found[notes.BEHIND] = write.literal(True)
        elif any(behind.values()) and is_followed and device is None and not _is_given_weights(made.type):
            made = read.instance_of(on_device(made, write.device_type(default_device(call))))
    elif device not in (None, CPU) and not any(_fact(made.type, "moves_by_hand")):
        stray = next((name for name, is_certain in behind.items() if is_certain), None)
        is_local = is_followed and isinstance(call.index.target_of(outermost(call.index, call.node)), nodes.NameExpr)
        if isinstance(device and device.origin, TypeVarType) and not (stray and is_local):
            found[notes.BEHIND] = write.literal(stray is not None)
        elif default_device(call) == CPU:
            made = read.instance_of(on_device(made, ANY))
            # Whoever moves a module moves its members.
            if stray and is_followed and (is_local or owner is None or not owner.has_base(names.TORCH_MODULE)):
                found[notes.STRAY] = write.tuple_type([write.literal(stray), write.device_type(device)])
    return notes.replaced(made, found)


def _is_given_weights(info: TypeInfo) -> bool:
    """Whether the constructor takes a plain module or tensor, which may be anywhere, or tells a member where to be."""
    is_told = any(module_device(member) == RUN_TIME for _, member in _declared_members(info))
    return is_told or any(is_a(t, base) for t in _given(info) for base in (names.TORCH_MODULE, names.TORCH_TENSOR))


def require_whole(module: Given) -> None:
    """Raises `Mismatch` for a module that has not been moved since a member stayed behind."""
    if (note := notes.of(module.type).get(notes.STRAY)) is not None:
        name, device = nested(note)[1:3]
        problem = f'"{module.source}" was built for {read.device_of(device)} but its "{read.literal_of(name)}"'
        fix = f"give that member device=device, or call {module.source}.to(device) first"
        raise Mismatch("device", f"{problem} is on cpu", fix=fix)


def first_layers(module: Type) -> Iterator[tuple[str, Type]]:
    """The members that a module's input reaches with its own element type."""
    proper = read.instance_of(module)
    owner = proper.type.get_containing_type_info("forward")
    if owner is not None:
        held = dict(members(proper))
        for *before, name in owner.metadata.get(_KEY, {}).get("first", ()):
            layers = (find_layer(names.class_name(held.get(earlier, names.ANY))) for earlier in before)
            if name in held and all(layer and layer.parameters is None for layer in layers):
                yield name, held[name]
