"""Defining a class and making an instance: inheritance, dataclasses, named tuples and enums."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from typednn._check.machine import Frame, Machine
from typednn._check.values.objects import (
    MISSING,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Keywords,
    Map,
    Native,
    Opaque,
    Place,
    Record,
    Scope,
    has_gap,
)
from typednn._rules.op import ANY_KEYWORD

# Bases that add nothing which matters here.
_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", "typing.NamedTuple")


@dataclass(eq=False)
class _Factory:
    """The default of a field that is made anew for each instance."""

    make: object


def define(m: Machine, node: ast.ClassDef) -> object:
    outside = m.frame.scope
    given = [m.evaluate(base) for base in node.bases]
    libraries = [base.name.replace("typing_extensions", "typing") for base in given if type(base) is External]
    if "typing.TypedDict" in libraries:
        return m.external("builtins.dict")
    bases = [base for base in given if type(base) is Class]
    cls = Class(node.name, {}, place=Place(outside.source, node))
    cls.is_open = any(base.is_open for base in bases) or len(bases) + sum(map(_EMPTY_BASES.count, libraries)) < len(
        given
    )
    cls.annotated = tuple(_annotated(node))
    m.enter(Frame(Scope(cls.attributes, outside, outside.source, defines=cls), node, m.frame.is_users))
    try:
        m.execute(node.body)
    finally:
        m.leave()
    if cls.is_open and "forward" in cls.attributes and not any(base.is_module for base in bases):
        bases.append(m.library_class("torch.nn.Module"))
    cls.ancestors = _linearised(bases)
    cls.is_module = any(base.is_module for base in bases)
    if "typing.NamedTuple" in libraries:
        cls.fields = {name: cls.attributes.pop(name, MISSING) for name in cls.annotated}
        cls.attributes["_fields"] = cls.annotated
    elif any(name.startswith("enum.") for name in libraries) or cls.find("_member_names_") is not MISSING:
        _make_members(cls, plain=len(given) > 1 or "enum.Enum" not in libraries)
    return cls


def _annotated(node: ast.ClassDef) -> list[str]:
    parts = [part for part in node.body if type(part) is ast.AnnAssign]
    parts = [part for part in parts if not any(getattr(n, "id", "") == "ClassVar" for n in ast.walk(part.annotation))]
    return [part.target.id for part in parts if type(part.target) is ast.Name]


def _linearised(bases: Sequence[Class]) -> tuple[Class, ...]:
    """Depth first, with a class that is inherited twice in its last place, as Python has it for ordinary diamonds."""
    order = [cls for base in bases for cls in (base, *base.ancestors)]
    return tuple(reversed(dict.fromkeys(reversed(order))))


def _make_members(cls: Class, plain: bool) -> None:
    """Members that are also strings or numbers stand for just those."""
    for name, value in list(cls.attributes.items()):
        if not (plain or isinstance(value, Function | Descriptor)):
            cls.attributes[name] = Instance(cls, Map([("name", name), ("value", value)]))
    cls.attributes["_member_names_"] = Opaque()


def make_dataclass(m: Machine, cls: object = None, /, **settings: object) -> object:
    if type(cls) is not Class:
        return Native(partial(make_dataclass, **settings))
    cls.fields = {name: value for base in reversed(cls.ancestors) for name, value in (base.fields or {}).items()}
    cls.fields |= {name: cls.find(name) for name in cls.annotated}
    if settings.get("init") is not False:
        cls.attributes.setdefault("__init__", Native(partial(_initialise, cls), takes_gaps=True))
    return cls


def fields_of(m: Machine, value: object) -> object:
    cls = value.cls if type(value) is Instance else value
    if type(cls) is not Class or cls.fields is None:
        return Opaque(harmless=True)
    return tuple(Instance(Class("Field", {}, is_open=True), Map([("name", name)])) for name in cls.fields)


def field(m: Machine, /, default: object = MISSING, default_factory: object = MISSING, **_: object) -> object:
    return _Factory(default_factory) if default_factory is not MISSING else Opaque() if default is MISSING else default


def _field_values(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> Keywords:
    fields = cls.fields or {}
    hidden = has_gap(arguments) or ANY_KEYWORD in keywords
    values = dict(zip(fields, () if has_gap(arguments) else arguments, strict=False)) | keywords
    for name, default in fields.items():
        if name not in values:
            made = m.call(default.make) if type(default) is _Factory else default
            values[name] = Opaque() if hidden or made is MISSING else made
    return {name: values[name] for name in fields}


def _initialise(cls: Class, m: Machine, self: object, /, *arguments: object, **keywords: object) -> None:
    if type(self) is Instance:
        for name, value in _field_values(m, cls, arguments, keywords).items():
            m.write(self.attributes, name, value)
        if self.cls.find("__post_init__") is not MISSING:
            m.call_method(self, "__post_init__")


def named_tuple(m: Machine, typename: object, field_names: object, defaults: object = None, **_: object) -> object:
    names = tuple(field_names.replace(",", " ").split()) if type(field_names) is str else m.items(field_names)
    known = [name for name in names if type(name) is str]
    if len(known) < len(names):
        return Opaque(harmless=True)
    last = dict(zip(reversed(known), reversed(m.items(defaults or ())), strict=False))
    return Class(str(typename), {"_fields": names}, fields={name: last.get(name, MISSING) for name in known})


def instantiate(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> object:
    if cls.find("_fields") is not MISSING and (made := next((c for c in (cls, *cls.ancestors) if c.fields), None)):
        values = _field_values(m, made, arguments, keywords)
        return Record(values.values(), tuple(values), cls)
    if cls.find("_member_names_") is not MISSING:
        return Opaque()
    instance = Instance(cls, Map(), m.place)
    if cls.is_module:
        m.run.modules_built += 1
        instance.attributes.update(_parameters=Map(), _buffers=Map(), _modules=Map(), training=True)
    if type(new := cls.find("__new__")) is Function:
        made_by_new = m.call(new, (cls, *arguments), keywords)
        if type(made_by_new) is not Opaque:
            return made_by_new
    if (initialise := cls.find("__init__")) is not MISSING:
        m.call(initialise, (instance, *arguments), keywords)
    return instance
