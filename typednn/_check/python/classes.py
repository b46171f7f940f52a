"""Defining a class and making an instance: inheritance, metaclasses and enums."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Final

from typednn._check.machine import Frame, Machine
from typednn._check.python import dataclasses
from typednn._check.python.escapes import hand_over
from typednn._check.values.hidden import Hidden, visible
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Items,
    Keywords,
    Map,
    Native,
    Opaque,
    Place,
    Scope,
    Seq,
    new_names,
)
from typednn._rules.op import ANY_KEYWORD

# The bases without source of which all that matters is known.
_KNOWN_BASES: Final = frozenset(
    {"builtins.object", "builtins.type", "builtins.dict", "builtins.list", "abc.ABC", "abc.ABCMeta"}
    | {"typing.Generic", "typing.Protocol", "typing.NamedTuple"}
)
# Their layers have a `forward` too, and their tensors keep other rules.
_OTHER_FRAMEWORKS: Final = ("paddle.", "mxnet.", "chainer.", "oneflow.", "megengine.")
# As in Python, the class whose body has run is handed to its metaclass among its attributes.
_UNFINISHED: Final = "__classcell__"


def library_bases(cls: Class) -> frozenset[str]:
    found = cls.attributes.get(Hidden.LIBRARY_BASES)
    return found if type(found) is frozenset else frozenset()


def is_metaclass(cls: Class) -> bool:
    return not library_bases(cls).isdisjoint(("builtins.type", "abc.ABCMeta"))


def _library_name(base: object) -> str:
    name = base.name if type(base) is External else base.class_name if type(base) is Native else ""
    return {"typing.Dict": "builtins.dict", "typing.List": "builtins.list"}.get(name, name).replace("_extensions", "")


def define(m: Machine, node: ast.ClassDef) -> object:
    outside = m.frame.scope
    bases = m.evaluate(ast.copy_location(ast.Tuple(node.bases, ast.Load()), node)) if node.bases else ()
    assert isinstance(bases, tuple)
    keywords = {keyword.arg or ANY_KEYWORD: m.evaluate(keyword.value) for keyword in node.keywords}
    if "typing.TypedDict" in map(_library_name, bases):
        return m.external("builtins.dict")
    cls = Class(node.name, new_names({Hidden.SCOPE: outside}), place=Place(outside.source, node))
    m.enter(Frame(Scope(cls.attributes, outside, outside.source, defines=cls), node, m.frame.is_users))
    try:
        m.execute(node.body)
    finally:
        m.leave()
    inherited = (base.find(Hidden.METACLASS) for base in bases if type(base) is Class)
    meta = keywords.pop("metaclass", None) or next((each for each in inherited if each is not MISSING), None)
    if type(meta) is not Class:
        _finish(m, cls, bases, keywords)
        # A metaclass that cannot be read may do anything.
        cls.is_open |= meta is not None and _library_name(meta) not in _KNOWN_BASES
        return cls
    cls.attributes[Hidden.METACLASS] = meta
    given = (node.name, bases, Map([*visible(cls.attributes), (_UNFINISHED, cls)]))
    made = m.call(new, (meta, *given), keywords) if type(new := meta.find("__new__")) is Function else None
    if type(made) is not Class:
        made = _finish(m, cls, bases, keywords)
    if type(initialise := meta.find("__init__")) is Function:
        m.call(initialise, (made, *given), keywords)
    return made


def new_class(m: Machine, meta: object, name: object, bases: object, names: object, /, **keywords: object) -> object:
    """`type.__new__`."""
    if type(names) is not Map or names.is_open or not isinstance(bases, tuple):
        return Opaque()
    cls = names.get(_UNFINISHED)
    if type(cls) is not Class:
        cls = Class(name if type(name) is str else "a class", {}, place=m.place)
    for key, _ in visible(cls.attributes):
        del cls.attributes[key]
    cls.attributes |= {key: value for key, value in names.items() if key != _UNFINISHED}
    if type(meta) is Class:
        cls.attributes[Hidden.METACLASS] = meta
    return _finish(m, cls, bases, keywords)


def _finish(m: Machine, cls: Class, given: Items, keywords: Keywords) -> Class:
    bases = [base for base in given if type(base) is Class]
    libraries = [_library_name(base) for base in given if type(base) is not Class]
    cls.attributes[Hidden.LIBRARY_BASES] = frozenset(libraries).union(*map(library_bases, bases))
    cls.is_open = any(base.is_open for base in bases) or not _KNOWN_BASES.issuperset(libraries)
    is_foreign = any(name.startswith(_OTHER_FRAMEWORKS) for name in library_bases(cls))
    if cls.is_open and "forward" in cls.attributes and not is_foreign and not any(base.is_module for base in bases):
        bases.append(m.library_class("torch.nn.Module"))
    cls.ancestors = _linearised(bases)
    cls.is_module = any(base.is_module for base in bases)
    cls.hooks_reads = cls.find("__getattribute__") is not MISSING
    if "typing.NamedTuple" in libraries:
        dataclasses.make_named_tuple(cls, dataclasses.declared_fields(m, cls))
    elif any(name.startswith("enum.") for name in library_bases(cls)):
        _make_members(cls, m.external("enum.auto"), are_plain=library_bases(cls) != {"enum.Enum"})
    for name, value in visible(cls.attributes):
        if type(value) is Instance and value.cls.find("__set_name__") is not MISSING:
            m.call_method(value, "__set_name__", cls, name)
    hook = cls.find_after(cls, "__init_subclass__")
    if hook is not MISSING:
        m.call(hook.function if type(hook) is Descriptor else hook, (cls,), keywords)
    return cls


def _linearised(bases: Sequence[Class]) -> tuple[Class, ...]:
    """Python's order of methods: each class comes before its bases, and those keep their order."""
    if len(bases) == 1:
        return (bases[0], *bases[0].ancestors)
    lines = [line for line in ([[base, *base.ancestors] for base in bases] + [list(bases)]) if line]
    order: list[Class] = []
    while lines:
        free = (line[0] for line in lines if not any(line[0] in other[1:] for other in lines))
        order.append(chosen := next(free, lines[0][0]))
        lines = [rest for line in lines if (rest := [cls for cls in line if cls is not chosen])]
    return tuple(order)


def _make_members(cls: Class, auto: object, are_plain: bool) -> None:
    """Members that are also strings or numbers stand for just those."""
    members: list[tuple[object, object]] = []
    by_name = Map()
    for name, value in visible(cls.attributes):
        if (value is auto or not isinstance(value, Function | Descriptor)) and not str(name).startswith("_"):
            if value is auto:
                value = _next_value(cls, str(name), members[-1][0] if members else 0)
            member = value if are_plain else Instance(cls, Map([("name", name), ("value", value)]))
            cls.attributes[name] = by_name[name] = member
            members.append((value, member))

    def by_value(m: Machine, _: object, value: object) -> object:
        found = [
            member for known, member in members if known is value or (type(value) in (int, str) and known == value)
        ]
        return found[0] if found else value if type(value) is Instance and value.cls is cls else Opaque()

    cls.attributes["__new__"] = Descriptor("staticmethod", Native(by_value))
    cls.attributes["__members__"] = by_name
    cls.attributes.pop("__init__", None)


def _next_value(cls: Class, name: str, last: object) -> object:
    """What `enum.auto()` stands for."""
    bases = library_bases(cls)
    if cls.find("_generate_next_value_") is not MISSING or type(last) not in (int, str):
        return Opaque(harmless=True)
    if "enum.StrEnum" in bases:
        return name.lower()
    if type(last) is not int or "builtins.str" in bases:
        return Opaque(harmless=True)
    return 1 << last.bit_length() if bases & {"enum.Flag", "enum.IntFlag"} else last + 1


def instantiate(m: Machine, cls: Class, arguments: Sequence[object], keywords: Keywords) -> object:
    meta = cls.find(Hidden.METACLASS)
    if type(meta) is Class and type(call := meta.find("__call__")) is Function:
        return m.call(call, (cls, *arguments), keywords)
    return construct(m, cls, *arguments, **keywords)


def construct(m: Machine, cls: object, /, *arguments: object, **keywords: object) -> object:
    """`type.__call__`."""
    if type(cls) is not Class:
        return Opaque()
    new = cls.find("__new__")
    instance = blank(m, cls) if new is MISSING else m.call(new, (cls, *arguments), keywords)
    if type(instance) is Instance and instance.cls.inherits(cls):
        if (initialise := instance.cls.find("__init__")) is MISSING:
            initialise_unseen(m, instance, *arguments, **keywords)
        else:
            m.call(initialise, (instance, *arguments), keywords)
        if cls.place and type(finalise := cls.find("__del__")) is Function:
            hand_over(m, (Bound(finalise, instance),))
    return instance


def blank(m: Machine, cls: object, /, *_: object, **__: object) -> object:
    """`object.__new__`."""
    if type(cls) is not Class:
        return Opaque()
    instance = Instance(cls, Map(), m.place)
    if cls.is_module:
        m.run.modules_built += 1
        instance.attributes.update(_parameters=Map(), _buffers=Map(), _modules=Map(), training=True)
    if "builtins.dict" in (bases := library_bases(cls)):
        instance.attributes[Hidden.CONTENTS] = Map()
    elif "builtins.list" in bases:
        instance.attributes[Hidden.CONTENTS] = Seq(())
    return instance


def initialise_unseen(m: Machine, instance: object, /, *arguments: object, **keywords: object) -> None:
    """The `__init__` of a built-in base, or one that cannot be read, as pydantic and attrs make."""
    if type(instance) is not Instance:
        return
    if (contents := instance.attributes.get(Hidden.CONTENTS)) is not None:
        if arguments or keywords:
            m.call(m.attribute(contents, "update" if type(contents) is Map else "extend"), arguments, keywords)
        return
    # What a class holds under a name may be only the default of an argument.
    names = set(keywords)
    if arguments or ANY_KEYWORD in keywords:
        names.update(name for cls in (instance.cls, *instance.cls.ancestors) for name in _annotated(cls))
    for name in sorted(names):
        if instance.cls.find(name) is not MISSING and name not in instance.attributes:
            m.write(instance.attributes, name, Opaque())


def _annotated(cls: Class) -> list[str]:
    body = cls.place.node.body if cls.place and type(cls.place.node) is ast.ClassDef else []
    return [part.target.id for part in body if type(part) is ast.AnnAssign and type(part.target) is ast.Name]
