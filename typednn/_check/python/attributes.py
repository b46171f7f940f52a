"""Reading and writing the attributes of any value."""

from __future__ import annotations

from functools import partial

from typednn._check.machine import Machine
from typednn._check.project import imports
from typednn._check.python.methods import method_of
from typednn._check.tensors import modules, ops
from typednn._check.values.joining import forget_placement, open_up
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Imported,
    Instance,
    Map,
    Native,
    Opaque,
    Record,
    Super,
    Tensor,
)
from typednn._rules.libraries import LibraryValue
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.values import DeviceValue, DTypeValue


def get_attribute(m: Machine, owner: object, name: str) -> object:
    match owner:
        case Instance():
            return _of_instance(m, owner, name)
        case Tensor():
            return ops.attribute(m, owner, name)
        case External():
            return m.external(f"{owner.name}.{name}")
        case Opaque():
            return _of_unknown(m, owner, name)
        case Imported():
            return imports.member(m, owner.source, name)
        case Class():
            return _of_class(owner, name)
        case Super(after, receiver):
            return _of_super(m, after, receiver, name)
        case Record() if name in owner.fields:
            return owner[owner.fields.index(name)]
        case Record() if owner.cls and (found := owner.cls.find(name)) is not MISSING:
            return _bound(m, found, owner, owner.cls, name)
        case Function():
            return owner.attributes.get(name, owner.name.rpartition(".")[2] if name == "__name__" else Opaque())
        case Descriptor() if name == "setter":
            return Native(lambda m, setter: Descriptor(owner.kind, owner.function, setter))
        case slice() if name in ("start", "stop", "step"):
            return getattr(owner, name)
        case DeviceValue() | DTypeValue():
            return ops.describe(m, owner, name)
        case Native() | Bound() | Descriptor():
            return Opaque(harmless=True)
    return ops.attribute(m, owner, name) if ops.has_rules(owner) else method_of(owner, name)


def _bound(m: Machine, found: object, receiver: object, cls: Class, name: str) -> object:
    """What an attribute of a class is when it is read from an instance."""
    match found:
        case Function() | Native(class_name="") | Descriptor("contextmanager"):
            return Bound(found, receiver)
        case Descriptor("staticmethod"):
            return found.function
        case Descriptor("classmethod"):
            return Bound(found.function, cls)
        case Descriptor():
            value = m.call(found.function, (receiver,))
            if found.kind == "cached_property" and type(receiver) is Instance:
                m.write(receiver.attributes, name, value)
            return value
        case Instance() if found.cls.find("__get__") is not MISSING:
            return m.call_method(found, "__get__", receiver, cls)
    return found


def _of_instance(m: Machine, instance: Instance, name: str) -> object:
    cls, attributes = instance.cls, instance.attributes
    if name in attributes:
        return attributes[name]
    if cls.is_module and (member := modules.member(m, instance, name)) is not MISSING:
        return member
    if (found := cls.find(name)) is not MISSING:
        return _bound(m, found, instance, cls, name)
    if name in ("__class__", "__dict__"):
        return cls if name == "__class__" else attributes
    if type(fallback := cls.find("__getattr__")) in (Function, Native) and not name.startswith("__"):
        return m.call(fallback, (instance, name))
    if cls.is_open or attributes.is_open or (cls.is_module and modules.has_unknown_names(instance)):
        unknown = instance.secret.derive("any", name)
        unknown.aliases = (instance,) if cls.is_open else modules.children(instance)
        return unknown
    return MISSING


def _of_class(cls: Class, name: str) -> object:
    match found := cls.find(name):
        case Descriptor("staticmethod"):
            return found.function
        case Descriptor("classmethod"):
            return Bound(found.function, cls)
    if found is MISSING and name in ("__name__", "__qualname__"):
        return cls.name
    if found is MISSING and (cls.is_open or name.startswith("__") or not cls.place):
        return Opaque(harmless=True)
    return found


def _of_super(m: Machine, after: Class, receiver: object, name: str) -> object:
    cls = receiver.cls if type(receiver) is Instance else receiver
    if type(cls) is not Class:
        return Opaque()
    found = cls.find(name, after)
    if found is MISSING:
        if name == "__setattr__":
            return Bound(Native(store), receiver)
        if name in ("__getattr__", "__getattribute__"):
            return Bound(Native(_stored), receiver)
        if cls.is_open and type(receiver) is Instance and name == "__init__":
            open_up(m, receiver.attributes)
        return Opaque(harmless=not cls.is_open)
    if receiver is cls and type(found) is Function:
        return found
    return _bound(m, found, receiver, cls, name)


def _stored(m: Machine, owner: object, name: object) -> object:
    if type(owner) is Instance and type(name) is str:
        found = modules.member(m, owner, name) if owner.cls.is_module else MISSING
        if (found := owner.attributes.get(name, found)) is not MISSING:
            return found
    return m.fail("AttributeError")


def _of_unknown(m: Machine, owner: Opaque, name: str) -> object:
    if type(tensor := ops.if_surely_tensor(m, owner, ops.is_tensor_attribute(name))) is Tensor:
        return ops.attribute(m, tensor, name)
    if owner.kind == "str" and (method := method_of(owner, name)) is not MISSING:
        return method
    if owner.aliases and name in MODULE_MOVES:
        return Native(partial(_move_one_of, owner), takes_gaps=True)
    if name in ("to", "cuda", "cpu") and not owner.free:
        return Native(partial(ops.move_unknown, owner, name), takes_gaps=True)
    return m.resolved(owner.derive("device" if name == "device" and not owner.free else "any", name))


def _move_one_of(owner: Opaque, m: Machine, /, *arguments: object, **keywords: object) -> object:
    forget_placement(m, (owner,))
    return owner


def set_attribute(m: Machine, owner: object, name: object, value: object) -> None:
    """Writes an attribute, or deletes it if the value is `MISSING`."""
    if type(owner) is Instance and type(name) is str and value is not MISSING:
        if type(hook := owner.cls.find("__setattr__")) is Function:
            m.call(hook, (owner, name, value))
            return
    store(m, owner, name, value)


def store(m: Machine, owner: object, name: object, value: object) -> None:
    name = name if type(name) in (str, Opaque) else Opaque("str")
    match owner:
        case Instance():
            found = owner.cls.find(name) if type(name) is str else None
            if type(found) is Descriptor and found.kind == "property":
                m.call(found.setter, (owner, value))
            elif owner.cls.is_module:
                modules.set_member(m, owner, name, value)
            else:
                _write(m, owner.attributes, name, value)
        case Class() | Function():
            m.write(owner.attributes, name, value)
        case Imported():
            m.write(imports.loaded(m, owner.source).names, name, value)
        case Tensor() if name == "data":
            ops.replace_data(m, owner, value)
        case LibraryValue():
            ops.alter(m, owner, name, value)
        case Opaque() if value is not MISSING:
            forget_placement(m, (owner,) if type(value) is Instance else ())
            for kind in ("any", "device"):
                m.write(m.run.path.values, owner.derive(kind, name), value)


def _write(m: Machine, attributes: Map, name: object, value: object) -> None:
    if type(name) is Opaque:
        for known, old in list(attributes.items()):
            if type(known) is str:
                m.write(attributes, known, Opaque(aliases=(old,)))
    m.write(attributes, name, value)
