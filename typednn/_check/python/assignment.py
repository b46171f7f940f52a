"""Names and the scopes that hold them, and binding a value to a target."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from typednn._check.machine import Machine
from typednn._check.python import containers
from typednn._check.report.mismatches import report_unpacking, suspect, watched_here
from typednn._check.report.reasons import observe
from typednn._check.tensors import naming, ops
from typednn._check.values import stored
from typednn._check.values.joining import any_of
from typednn._check.values.objects import MISSING, Deferred, Gap, Items, Opaque, Scope, Seq, Sizes, Tensor, has_gap
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE

# In a module's names, a function for each `import *`, which gives what that binds to a name.
STARRED = "*"


def held(scope: Scope, name: str) -> object:
    """The value of a name in this very scope, or `MISSING`."""
    value = scope.names.get(name, MISSING)
    if type(value) is Deferred:
        # A name that is asked for while it is being looked up is part of an import cycle.
        scope.names[name] = MISSING
        try:
            found = value.get()
        finally:
            scope.names[name] = value
        found = scope.names[name] = Opaque() if found is MISSING else found
        if scope.parent is None:
            value.lookups.append((scope.names, name, value, found))
        return found
    return value


def look_up(m: Machine, scope: Scope, name: str) -> object:
    while True:
        value = scope.names.get(name, MISSING)
        if value is not MISSING:
            return held(scope, name) if type(value) is Deferred else value
        if scope.parent is None:
            break
        scope = scope.parent
    if name == "__class__" and m.frame.function and m.frame.function.owner:
        return m.frame.function.owner
    value = m.external(f"builtins.{name}")
    if value is MISSING:
        value = from_starred(m, scope, name)
    return m.lasting((scope, name), Opaque()) if value is MISSING else value


def from_starred(m: Machine, scope: Scope, name: str) -> object:
    modules = scope.names.get(STARRED, ())
    assert isinstance(modules, tuple)
    if not modules:
        return MISSING
    # Modules may import everything from each other, so one search for a name asks each of them once.
    asked = m.externals.setdefault((STARRED, name), set())
    assert isinstance(asked, set)
    if scope.source in asked:
        return MISSING
    is_outermost = not asked
    asked.add(scope.source)
    try:
        for take in reversed(modules):
            if (value := take(name)) is not MISSING:
                asked.discard(scope.source)
                return value
        return MISSING
    finally:
        if is_outermost:
            asked.clear()


def scope_for(m: Machine, name: str) -> Scope:
    scope = m.frame.scope
    return scope.outer.get(name, scope) if scope.outer else scope


def assign(m: Machine, target: ast.expr, value: object) -> None:
    """Binds the value, or deletes the target if that is `MISSING`."""
    if m.is_observing and m.frame.is_users:
        observe(m, target, value)
    if type(target) is ast.Name:
        if type(value) is Opaque and not value.name and m.frame.is_users and target.id != "_":
            value.name = target.id
        scope = m.frame.scope
        m.write((scope.outer.get(target.id, scope) if scope.outer else scope).names, target.id, value)
        return
    if type(target) is ast.Attribute:
        found = m.evaluate(target.value)
        m.frame.node = target
        m.set_attribute(found, target.attr, value)
        return
    match target:
        case ast.Subscript(owner, index):
            found, key = m.evaluate(owner), m.evaluate(index)
            m.frame.node = m.frame.statement if isinstance(m.frame.statement, ast.Assign) else target
            containers.set_item(m, found, key, value)
        case ast.Tuple(parts) | ast.List(parts):
            values = [MISSING] * len(parts) if value is MISSING else _unpacked(m, value, parts)
            for part, item in zip(parts, values, strict=True):
                assign(m, part.value if type(part) is ast.Starred else part, item)


def _unpacked(m: Machine, value: object, parts: Sequence[ast.expr]) -> Sequence[object]:
    kinds = list(map(type, parts))
    star = kinds.index(ast.Starred) if ast.Starred in kinds else None
    if type(value := ops.if_surely_tensor(m, value)) is Opaque and star is None:
        return [stored.current(m, containers.part_of(value, at)) for at in range(len(parts))]
    items = m.items(value)
    whole = value if isinstance(value, tuple) else items
    if star is not None:
        after = len(parts) - star - 1
        middle = Seq(containers.sliced(items, slice(star, -after or None)))
        ends = [containers.get_item(m, whole, at) for at in (*range(star), *range(-after, 0))]
        return [*ends[:star], middle, *ends[star:]]
    if type(value) is Tensor and has_gap(items):
        # Nothing says that it has so many rows. It may be what another model gives, in place of a pair.
        return [Tensor(replace(value.value, shape=ANY_SHAPE), m.place, value.cause) for _ in parts]
    if has_gap(items):
        items = tuple(_beside_gap(m, whole, at, len(parts)) for at in range(len(parts)))
    if len(items) == len(parts):
        m.run.watched_passed |= watched_here(m) is not None
        if type(value) is Sizes and value.tensor and not m.run.attempts:
            naming.learn_shape(m, value.tensor, items, parts)
        return items
    unknown = m.fail("ValueError")
    if type(value) is Sizes:
        shape = ", ".join(str(naming.size_of(m, size)) for size in items)
        report_unpacking(m, value, f"shape ({shape}) has {len(items)} sizes for {len(parts)} names")
    elif type(value) is tuple and _come_from_one_op(items):
        message = f"there are {len(items)} tensors for {len(parts)} names; change the size of the parts or of the whole"
        suspect(m, "shape-mismatch", message, None, numbers=(len(items),))
    return [unknown.derive("any", at) for at in range(len(parts))]


def _come_from_one_op(items: Items) -> bool:
    """Whether they are the parts of a tensor, as `split` gives, so that their number depends on its shape."""
    places = {item.made if type(item) is Tensor else None for item in items}
    return len(items) > 1 and len(places) == 1 and None not in places


def _beside_gap(m: Machine, items: Items, at: int, count: int) -> object:
    for index in (at, at - count):
        if containers.position(items, index) is not None:
            return items[index]
    item = any_of(m, (item for item in items if type(item) is Gap))
    return containers.get_item(m, items, at) if type(item) is Opaque else containers.single(item)
