"""The parameters of a function or class, with as much of their annotations as tells how a word becomes a value."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Final, NamedTuple

from typednn._check.libraries import index
from typednn._check.machine import Machine
from typednn._check.python.dataclasses import fields_in
from typednn._check.values.objects import MISSING, Bound, Class, External, Function, Instance, Items, Native, Scope
from typednn._rules.structs import dataclass, replace

_SCALARS: Final = ("int", "float", "str", "bool")
_DEEPEST: Final = 6


@dataclass(frozen=True)
class Hint:
    """`kind` is the name of a scalar, "path", "list", "tuple", "class", "none" if unwritten, or "" for any other."""

    kind: str = ""
    # The kind of the items of a list or tuple.
    item: str = ""
    cls: Class | None = None
    choices: Items | None = None
    # What `Annotated` adds.
    extras: Items = ()
    is_optional: bool = False
    # The members of a union of dataclasses.
    classes: tuple[Class, ...] = ()


class Parameter(NamedTuple):
    name: str
    hint: Hint
    default: object
    factory: object = MISSING
    by_keyword: bool = False


def parameters(m: Machine, callee: object) -> list[Parameter] | None:
    """None unless they are all known. `*args` and `**kwargs` have their stars in their names."""
    skipped = 0
    if type(callee) is Class:
        if type(callee.find("__init__")) is not Function:
            return None if callee.is_open else fields(m, callee) or []
        callee, skipped = callee.find("__init__"), 1
    elif type(callee) is Bound:
        callee, skipped = callee.function, 1
    for _ in range(_DEEPEST):
        if type(callee) is Function:
            callee = callee.attributes.get("__wrapped__", callee)
    if type(callee) is not Function:
        return None
    spec, scope, defaults = callee.node.args, callee.scope, callee.defaults
    found = [
        Parameter(x.arg, hint_of(m, scope, x.annotation), defaults.get(x.arg, MISSING), MISSING, x in spec.kwonlyargs)
        for x in (spec.posonlyargs + spec.args)[skipped:] + spec.kwonlyargs
    ]
    return found + [Parameter(name, Hint(), ()) for name, x in (("*", spec.vararg), ("**", spec.kwarg)) if x]


def fields(m: Machine, value: object) -> list[Parameter] | None:
    """Those that the constructor of a dataclass takes, for the class or an instance."""
    cls = value.cls if type(value) is Instance else value
    if type(cls) is not Class or (found := fields_in(cls)) is None:
        return None
    return [
        Parameter(name, hint_of(m, *each.hint) if each.hint else Hint("none"), each.default, each.factory)
        for name, each in found.items()
        if each.in_init
    ]


def hint_of(m: Machine, scope: Scope, node: ast.expr | None, depth: int = 0) -> Hint:
    if node is None:
        return Hint("none")
    if depth > _DEEPEST:
        return Hint()
    match node:
        case ast.Constant(str(text)):
            with suppress(SyntaxError, ValueError):
                return hint_of(m, scope, ast.parse(text, mode="eval").body, depth + 1)
        case ast.BinOp(left, ast.BitOr(), right):
            return _union(m, scope, [left, right], depth)
        case ast.Subscript(head, inner):
            parts = inner.elts if type(inner) is ast.Tuple else [inner]
            return _generic(m, scope, _name(m.evaluate_in(scope, head)), parts, depth) if parts else Hint()
        case ast.Name() | ast.Attribute():
            value = m.evaluate_in(scope, node)
            if type(value) is Class:
                is_path = value is m.external("pathlib.Path")
                return Hint("path") if is_path else Hint("class", cls=value)
            return Hint(_name(value)) if _name(value) in _SCALARS else Hint()
    return Hint()


def _name(value: object) -> str:
    if type(value) is Class and value.place and index.is_stand_in(value.place.source):
        return value.name if value.place.source.path.stem == "typing" else ""
    name = value.name if type(value) is External else value.class_name if type(value) is Native else ""
    home, _, short = name.rpartition(".")
    return short if home in ("builtins", "typing", "typing_extensions", "collections.abc") else ""


def _union(m: Machine, scope: Scope, parts: list[ast.expr], depth: int) -> Hint:
    others = [part for part in parts if not (type(part) is ast.Constant and part.value is None)]
    hints = [hint_of(m, scope, part, depth + 1) for part in others]
    if len(hints) == 1:
        return replace(hints[0], is_optional=True)
    members = [hint.classes or ((hint.cls,) if hint.cls and fields_in(hint.cls) is not None else ()) for hint in hints]
    is_plain = all(members) and len(others) == len(parts) and not any(hint.extras for hint in hints)
    return Hint(classes=tuple(cls for classes in members for cls in classes)) if is_plain else Hint()


def _generic(m: Machine, scope: Scope, name: str, parts: list[ast.expr], depth: int) -> Hint:
    if name in ("Optional", "Union"):
        return _union(m, scope, parts, depth)
    if name == "Annotated":
        extras = tuple(m.evaluate_in(scope, part) for part in parts[1:])
        return replace(hint_of(m, scope, parts[0], depth + 1), extras=extras)
    if name == "Literal":
        choices = tuple(m.evaluate_in(scope, part) for part in parts)
        kinds = {type(choice).__name__ for choice in choices}
        return Hint(kinds.pop(), choices=choices) if kinds in ({"int"}, {"str"}) else Hint()
    if name in ("list", "List", "Sequence", "tuple", "Tuple"):
        items = [part for part in parts if not (type(part) is ast.Constant and part.value is ...)]
        kinds = {hint_of(m, scope, part, depth + 1).kind for part in items}
        return Hint("tuple" if name.lower() == "tuple" else "list", kinds.pop() if len(kinds) == 1 else "")
    return Hint()
