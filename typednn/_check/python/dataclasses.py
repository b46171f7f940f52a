"""Classes that are made from their fields: dataclasses and named tuples."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial

from typednn._check.machine import Machine
from typednn._check.python.conditions import equal
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import (
    MISSING,
    Class,
    Descriptor,
    External,
    Instance,
    Keywords,
    Map,
    Native,
    Opaque,
    Record,
    Scope,
    has_gap,
)
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.structs import dataclass, replace


@dataclass(eq=False)
class Field:
    default: object = MISSING
    factory: object = MISSING
    in_init: bool = True
    by_keyword: bool = False
    # An `InitVar` is only handed to `__post_init__`.
    is_kept: bool = True
    # Its annotation, and where that is read.
    hint: tuple[Scope, ast.expr] | None = None


def field(m: Machine, /, default: object = MISSING, default_factory: object = MISSING, **settings: object) -> Field:
    return Field(default, default_factory, settings.get("init") is not False, settings.get("kw_only") is True)


def _marker(m: Machine, scope: Scope, hint: ast.expr) -> str:
    """The library's name that an annotation starts with, such as "ClassVar", however it was imported."""
    if type(hint) is ast.Constant and type(hint.value) is str:
        return hint.value.partition("[")[0].rpartition(".")[2]
    head = hint.value if type(hint) is ast.Subscript else hint
    root = head.value if type(head) is ast.Attribute else head
    found = m.evaluate_in(scope, head) if type(root) is ast.Name else None
    return found.name.rpartition(".")[2] if type(found) is External else ""


def declared_fields(m: Machine, cls: Class, by_keyword: bool = False) -> dict[str, Field]:
    """Those of the class's own body."""
    fields: dict[str, Field] = {}
    scope = cls.attributes.get(Hidden.SCOPE)
    for part in cls.place.node.body if cls.place and type(cls.place.node) is ast.ClassDef else ():
        if type(part) is ast.AnnAssign and type(part.target) is ast.Name and type(scope) is Scope:
            marker, default = _marker(m, scope, part.annotation), cls.find(part.target.id)
            by_keyword |= marker == "KW_ONLY"
            if marker not in ("KW_ONLY", "ClassVar"):
                found = default if type(default) is Field else Field(default)
                fields[part.target.id] = replace(
                    found,
                    by_keyword=found.by_keyword or by_keyword,
                    is_kept=marker != "InitVar",
                    hint=(scope, part.annotation),
                )
    return fields


def fields_in(cls: Class) -> dict[str, Field] | None:
    """The fields of a class, which it may have inherited."""
    fields = next((each.fields for each in (cls, *cls.ancestors) if each.fields is not None), None)
    return None if fields is None else {name: each for name, each in fields.items() if type(each) is Field}


def make_dataclass(m: Machine, cls: object = None, /, **settings: object) -> object:
    if type(cls) is not Class:
        return Native(partial(make_dataclass, **settings))
    own = declared_fields(m, cls, settings.get("kw_only") is True)
    cls.fields = {name: each for base in reversed(cls.ancestors) for name, each in (base.fields or {}).items()} | own
    for name, each in own.items():
        if type(cls.attributes.get(name)) is Field:
            m.write(cls.attributes, name, each.default)
    cls.attributes["__dataclass_fields__"] = Map((name, Opaque(harmless=True)) for name in cls.fields)
    if settings.get("init") is not False:
        cls.attributes.setdefault("__init__", Native(partial(_initialise, cls), takes_gaps=True))
    if settings.get("eq") is not False:
        cls.attributes.setdefault("__eq__", Native(_equal))
    return cls


def _equal(m: Machine, left: object, right: object) -> object:
    if type(left) is not Instance or type(right) is not Instance or left.cls is not right.cls:
        return type(right) is Opaque and Opaque("bool")
    sides = [tuple(side.attributes.get(name, Opaque()) for name in left.cls.fields or ()) for side in (left, right)]
    return equal(m, sides[0], sides[1])


def fields_of(m: Machine, class_or_instance: object) -> object:
    cls = class_or_instance.cls if type(class_or_instance) is Instance else class_or_instance
    if type(cls) is not Class or (fields := fields_in(cls)) is None or cls.find("_fields") is not MISSING:
        return Opaque(harmless=True)
    described = Class("Field", {}, is_open=True)
    return tuple(
        Instance(described, Map([("name", name), ("init", each.in_init), *_default_entries(m, each)]))
        for name, each in fields.items()
        if each.is_kept
    )


def _default_entries(m: Machine, each: Field) -> list[tuple[object, object]]:
    absent = m.external("dataclasses.MISSING")
    defaults = {"default": each.default, "default_factory": each.factory}
    return [(name, absent if value is MISSING else value) for name, value in defaults.items()]


def _values(m: Machine, fields: dict[str, Field], arguments: Sequence[object], keywords: Keywords) -> Keywords:
    is_hidden = has_gap(arguments) or ANY_KEYWORD in keywords
    positional = [name for name, each in fields.items() if each.in_init and not each.by_keyword]
    given = dict(zip(positional, () if has_gap(arguments) else arguments, strict=False)) | keywords
    values: Keywords = {}
    for name, each in fields.items():
        if name in given:
            values[name] = given[name]
        elif is_hidden and each.in_init:
            values[name] = Opaque()
        elif each.factory is not MISSING:
            values[name] = m.call(each.factory)
        elif each.in_init or each.default is not MISSING:
            values[name] = Opaque() if each.default is MISSING else each.default
    return values


def _initialise(cls: Class, m: Machine, self: object, /, *arguments: object, **keywords: object) -> None:
    fields = fields_in(cls) or {}
    values = _values(m, fields, arguments, keywords)
    for name, value in values.items():
        if fields[name].is_kept:
            m.set_attribute(self, name, value)
    if type(self) is Instance and self.cls.find("__post_init__") is not MISSING:
        m.call_method(self, "__post_init__", *(value for name, value in values.items() if not fields[name].is_kept))


def named_tuple(m: Machine, /, typename: object, field_names: object, defaults: object = None, **_: object) -> object:
    names = tuple(field_names.replace(",", " ").split()) if type(field_names) is str else m.items(field_names)
    known = [name for name in names if type(name) is str]
    if len(known) < len(names):
        return Opaque(harmless=True)
    last = dict(zip(reversed(known), reversed(m.items(defaults or ())), strict=False))
    cls = Class(str(typename), {})
    make_named_tuple(cls, {name: Field(last.get(name, MISSING)) for name in known})
    return cls


def make_named_tuple(cls: Class, fields: dict[str, Field]) -> None:
    def new(m: Machine, made: object, /, *arguments: object, **keywords: object) -> object:
        values = _values(m, fields, arguments, keywords)
        return Record(values.values(), tuple(values), made if type(made) is Class else cls)

    for name in fields:
        cls.attributes.pop(name, None)
    cls.fields = dict(fields)
    cls.attributes |= {
        "_fields": tuple(fields),
        "__new__": Descriptor("staticmethod", Native(new, takes_gaps=True)),
        "_make": Descriptor("classmethod", Native(lambda m, made, items: new(m, made, *m.items(items)))),
    }
