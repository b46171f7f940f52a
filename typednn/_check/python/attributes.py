"""Reading and writing the attributes of any value."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from typednn._check.machine import Machine
from typednn._check.project import imports, loading, registries
from typednn._check.python import aliases, classes, containers, generators
from typednn._check.python.escapes import hand_over, waiting_methods
from typednn._check.python.methods import from_keys, method_of
from typednn._check.python.namespaces import namespace_of
from typednn._check.tensors import modules, ops, unknown_modules
from typednn._check.values import stored
from typednn._check.values.hidden import Hidden, visible
from typednn._check.values.joining import forget, forget_placement, open_up
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Imported,
    Instance,
    Managed,
    Map,
    Native,
    Opaque,
    Record,
    Seq,
    Super,
    Tensor,
    is_module,
    now,
)
from typednn._rules.libraries import ArrayValue, LibraryValue
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.sizes import ANY_SIZE
from typednn._rules.structs import replace
from typednn._rules.values import DeviceValue, DTypeValue

# The methods of mappings and modules that leave the entries as they are.
_ONLY_READING: Final = frozenset({"get", "items", "keys", "values", "copy", "train", "eval", "parameters"})


def get_attribute(m: Machine, owner: object, name: str) -> object:
    # The commonest first, and not as cases, which take several times as long.
    if type(owner) is Instance:
        return _of_instance(m, owner, name)
    if type(owner) is External:
        if name in _OF_OBJECT and owner.name == "builtins.object":
            return Native(_OF_OBJECT[name], takes_gaps=True)
        if name == "__name__" and owner.name == "torch.Tensor":
            return "Tensor"
        return m.external(f"{owner.name}.{name}")
    if type(owner) is Tensor:
        if name == "__class__":
            return m.call(m.external("builtins.type"), (owner,))
        # The stand-in of `torch.Tensor` has some methods, and the program may have replaced others.
        method = m.externals.get(f"torch.Tensor.{name}")
        return Bound(method, owner) if type(method) is Function else ops.attribute(m, owner, name)
    if type(owner) is Opaque:
        return _of_unknown(m, owner, name)
    if type(owner) is Super:
        return _of_super(m, owner.after, owner.receiver, name)
    if type(owner) in (Seq, Map, str, tuple):
        if name == "type" and owner == "cuda":
            return owner  # An unknown that was taken for the name of a GPU has proved to be the device itself.
        return method_of(owner, name)
    match owner:
        case Imported() if name == "__dict__":
            return namespace_of(loading.loaded(m, owner.source), owner)
        case Imported():
            return imports.member(m, owner.source, name)
        case Class():
            return _of_class(m, owner, name)
        case Record() if name in owner.fields:
            return owner[owner.fields.index(name)]
        case Record() if owner.cls and (found := owner.cls.find(name)) is not MISSING:
            return _bound(m, found, owner, owner.cls, name)
        case Function():
            return _of_function(owner, name)
        case Descriptor() if name in ("setter", "getter", "deleter"):
            return Native(partial(_with_accessor, owner, name))
        case Descriptor() | Bound() if name in ("fget", "func", "__func__"):
            return owner.function
        case Descriptor() if name == "fset":
            return owner.setter
        case Bound() if name == "__self__":
            return owner.receiver
        case Bound() if type(owner.function) is Function:
            return _of_function(owner.function, name)
        case Managed() if name in ("__enter__", "__exit__"):
            return Native(partial(_enter_by_hand if name == "__enter__" else _leave_by_hand, owner), takes_gaps=True)
        case slice() if name in ("start", "stop", "step"):
            return getattr(owner, name)
        case DeviceValue() | DTypeValue():
            return ops.describe(m, owner, name)
        case Native() if owner.class_name:
            return _of_built_in_class(owner.class_name, name)
        case Native() | Bound() | Descriptor():
            return Opaque(harmless=True)
    return ops.attribute(m, owner, name) if ops.has_rules(owner) else method_of(owner, name)


def _enter_by_hand(manager: Managed, m: Machine) -> object:
    """The function runs to its end at once, so a mode that it may hold open is unknown until it is left."""
    iterator = m.call(manager.function, manager.arguments, manager.keywords)
    generators.prepare(m, iterator)
    m.set_member(manager, "modes", (m.run.default_device, m.run.autocast))
    m.run.default_device, m.run.autocast = None, ops.MAYBE_AUTOCAST
    return m.call(m.external("builtins.next"), (iterator, Opaque()))


def _leave_by_hand(manager: Managed, m: Machine, *_: object) -> None:
    if modes := m.members(manager).get("modes"):
        m.run.default_device, m.run.autocast = modes


def _with_accessor(old: Descriptor, role: str, m: Machine, function: object) -> Descriptor:
    return Descriptor(
        old.kind, function if role == "getter" else old.function, function if role == "setter" else old.setter
    )


def _of_function(function: Function, name: str) -> object:
    if name in function.attributes:
        return function.attributes[name]
    if name == "__get__":
        return Native(lambda m, receiver, *_: Bound(function, receiver))
    if name == "__call__":
        return function
    return function.name.rpartition(".")[2] if name == "__name__" else Opaque(harmless=name[:2] == "__")


def _of_built_in_class(class_name: str, name: str) -> object:
    """As in `dict.get`, which is called with the object first."""
    if name == "__name__":
        return class_name.rpartition(".")[2]
    if class_name == "builtins.type" and name in _OF_TYPE:
        return Native(_OF_TYPE[name], takes_gaps=True)
    if class_name == "builtins.dict" and name == "fromkeys":
        return Native(from_keys)
    if class_name not in ("builtins.dict", "builtins.list", "builtins.str"):
        return Opaque(harmless=True)
    if name in _OF_OBJECT:
        return Native(_OF_OBJECT[name], takes_gaps=True)

    def unbound(m: Machine, receiver: object, /, *arguments: object, **keywords: object) -> object:
        method = m.attribute(containers.contents(receiver), name)
        return Opaque() if method is MISSING else m.call(method, arguments, keywords)

    return Native(unbound)


def _bound(m: Machine, found: object, receiver: object, cls: Class, name: str) -> object:
    """What an attribute of a class is when it is read from an instance."""
    if type(found) is Function or (type(found) is Native and not found.class_name):
        return Bound(found, receiver)
    match found:
        case Descriptor("contextmanager"):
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


def _controls_writes(found: object) -> bool:
    """Whether a class's attribute comes before what the object itself holds under that name."""
    if type(found) is Instance:
        return found.cls.find("__set__") is not MISSING and found.cls.find("__get__") is not MISSING
    return type(found) is Descriptor and found.kind == "property"


def _mangled(m: Machine, name: str) -> str:
    """The name under which a method keeps a private attribute."""
    if name[:2] != "__" or name[-2:] == "__":
        return name
    owner = m.frame.function.owner if m.frame.function else None
    return f"_{owner.name.lstrip('_')}{name}" if owner else name


def _of_instance(m: Machine, instance: Instance, name: str) -> object:
    cls = instance.cls
    if name[:2] == "__" and (private := _mangled(m, name)) in instance.attributes:
        return instance.attributes[private]
    if cls.hooks_reads and type(hook := cls.find("__getattribute__")) is Function:
        return m.call(hook, (instance, name))
    if (found := _looked_up(m, instance, name)) is not MISSING:
        return found
    if (fallback := cls.find("__getattr__")) is not MISSING and not name.startswith("__"):
        return m.call(fallback, (instance, name))
    if cls.is_open or instance.attributes.is_open or (cls.is_module and modules.has_unknown_names(instance)):
        if cls.is_open and not cls.is_module and ops.is_called(m):
            hand_over(m, waiting_methods(m, instance))
            if name in MODULE_MOVES:
                _forget_plain_tensors(m, instance)
        unknown = instance.secret.derive("any", name)
        unknown.aliases = (instance,) if cls.is_open else modules.children(instance)
        return unknown
    return MISSING


def _forget_plain_tensors(m: Machine, instance: Instance) -> None:
    """A base that cannot be read may be a batch of data, whose move takes them along."""
    for name, value in visible(instance.attributes):
        if type(value) is Tensor and not value.is_parameter:
            m.write(instance.attributes, name, _unplaced(value))


def _unplaced(tensor: Tensor) -> Tensor:
    return replace(tensor, value=replace(tensor.value, device=None), born=now())


def _looked_up(m: Machine, instance: Instance, name: str) -> object:
    cls, attributes = instance.cls, instance.attributes
    found = cls.find(name)
    if found is MISSING or not _controls_writes(found):
        if (own := attributes.get(name, MISSING)) is not MISSING:
            return own
        if cls.is_module and (member := modules.member(m, instance, name)) is not MISSING:
            return member
    if found is not MISSING:
        return _bound(m, found, instance, cls, name)
    if name in ("__class__", "__dict__"):
        return cls if name == "__class__" else attributes
    if Hidden.CONTENTS in attributes and (method := _of_contents(m, instance, name)) is not MISSING:
        return method
    return Bound(Native(_OF_OBJECT[name], takes_gaps=True), instance) if name in _OF_OBJECT else MISSING


def _of_contents(m: Machine, instance: Instance, name: str) -> object:
    """A method that the object has from `dict` or `list`."""
    real = dict if "builtins.dict" in classes.library_bases(instance.cls) else list
    if name in _OF_OBJECT or not hasattr(real, name):
        return MISSING
    return m.attribute(containers.contents(instance), name)


def _of_class(m: Machine, cls: Class, name: str) -> object:
    match found := cls.find(name):
        case Descriptor("staticmethod"):
            return found.function
        case Descriptor("classmethod"):
            return Bound(found.function, cls)
        case Instance() if found.cls.find("__get__") is not MISSING:
            return m.call_method(found, "__get__", None, cls)
    if found is not MISSING:
        return found
    if name in ("__name__", "__qualname__"):
        return cls.name
    if type(meta := cls.find(Hidden.METACLASS)) is Class:
        if (found := meta.find(name)) is not MISSING:
            return _bound(m, found, cls, meta, name)
        if (fallback := meta.find("__getattr__")) is not MISSING:
            return m.call(fallback, (cls, name))
    if name in _OF_OBJECT:
        return Native(_OF_OBJECT[name], takes_gaps=True)
    if name == "register" and "abc.ABC" in classes.library_bases(cls):
        return Native(partial(_adopt, cls))
    if cls.is_open and type(cls.find("__call__")) is Function and not name.startswith("__"):
        # As `from_pretrained` does, it may give an object of this class, which takes its input in its own way.
        return Opaque(harmless=True, aliases=(cls,))
    return Opaque(harmless=True) if cls.is_open or name.startswith("__") or not cls.place else MISSING


def _adopt(abstract: Class, m: Machine, subclass: object) -> object:
    earlier = abstract.attributes.get(Hidden.ADOPTED, ())
    m.write(abstract.attributes, Hidden.ADOPTED, (*m.items(earlier), subclass))
    return subclass


def _of_super(m: Machine, after: Class, receiver: object, name: str) -> object:
    cls = receiver.cls if isinstance(receiver, Instance | Record) else receiver
    if type(cls) is Class and not cls.inherits(after):
        # In a method of a metaclass, the class is the instance.
        cls = cls.find(Hidden.METACLASS)
    if type(cls) is not Class:
        return Opaque()
    if (found := cls.find_after(after, name)) is not MISSING:
        is_unbound = receiver is cls and type(found) is Function and name != "__init_subclass__"
        return found if is_unbound else _bound(m, found, receiver, cls, name)
    built_in = _OF_TYPE if classes.is_metaclass(cls) else _OF_OBJECT
    if cls.is_open and name == "__init__" and type(receiver) is Instance:
        open_up(m, receiver.attributes)
    if name in built_in and not (cls.is_open and name == "__new__" and not cls.is_module):
        method = Native(built_in[name], takes_gaps=True)
        return method if name == "__new__" else Bound(method, receiver)
    if type(receiver) is Instance and Hidden.CONTENTS in receiver.attributes:
        if (method_ := _of_contents(m, receiver, name)) is not MISSING:
            return method_
    return Bound(Native(_stored), receiver) if name == "__getattr__" else Opaque(harmless=not cls.is_open)


def _stored(m: Machine, owner: object, name: object) -> object:
    if type(owner) is Instance and type(name) is str and (found := _looked_up(m, owner, name)) is not MISSING:
        return found
    return m.fail("AttributeError")


def _of_unknown(m: Machine, owner: Opaque, name: str) -> object:
    if ops.is_called_for_effect(m, m.frame.node):
        stored.forget_length(owner)
    if owner in m.slots and name not in _ONLY_READING and (name == "__dict__" or ops.is_called(m)):
        stored.forget(m, owner)
    is_evidence = ops.is_tensor_attribute(m, name) and not unknown_modules.is_changed_in_place(m, owner, name)
    if type(tensor := ops.if_surely_tensor(m, owner, is_evidence)) is Tensor:
        return ops.attribute(m, tensor, name)
    if owner.kind == "str" and (method := method_of(owner, name)) is not MISSING:
        return method
    if owner.aliases and name in MODULE_MOVES:
        return Native(partial(_move_one_of, owner), takes_gaps=True)
    if (method := unknown_modules.method(m, owner, name)) is not MISSING:
        return method
    found = owner.derive("device" if name == "device" and not owner.free else "any", name)
    # The owner may be a tensor, whose device no default replaces.
    found.is_true = name == "device"
    if owner.is_input and owner.on_gpu and not ops.is_called(m):
        found.on_gpu = "if a tensor"  # As the `x` of a graph is.
    if owner.aliases:
        aliases.attribute_read(m, owner, name, found)
    if owner.callbacks and ops.is_called(m):
        hand_over(m, owner.callbacks)
    if name == "update":
        containers.forget_batch(m, owner)
    value = m.resolved(stored.current(m, found))
    if name in _OF_SETTINGS and owner.free and not owner.aliases and ops.is_called(m):
        return Native(partial(_OF_SETTINGS[name], owner, value), takes_gaps=True)
    if name == "transpose" and m.script and not owner.aliases and ops.is_called(m):
        return Native(partial(_transpose, value), takes_gaps=True)
    return value


def _get_setting(settings: Opaque, method: object, m: Machine, /, *arguments: object, **keywords: object) -> object:
    """It is what `settings[key]` gives, so that tests of both go the same way. A second text may be part of the key."""
    match arguments:
        case (str(key),) | (str(key), None | int() | float()) if not keywords:
            return stored.current(m, containers.part_of(settings, key))
    return m.call(method, arguments, keywords)


def _copy_settings(settings: Opaque, method: object, m: Machine, /) -> object:
    return stored.copy_of(m, settings)


_OF_SETTINGS: Final[dict[str, Callable[..., object]]] = {"get": _get_setting, "copy": _copy_settings}


def _transpose(method: object, m: Machine, /, *arguments: object, **keywords: object) -> object:
    """A tensor swaps two axes, so what is given an order of three or more is an array with that many."""
    order = arguments[0] if len(arguments) == 1 and type(arguments[0]) is tuple else arguments
    if len(order) > 2 and all(type(axis) is int for axis in order):
        if not any(registries.is_mentioned(m, other) for other in ("cupy", "jax")):
            return ArrayValue(None, (ANY_SIZE,) * len(order))
    return m.call(method, arguments, keywords)


def _move_one_of(owner: Opaque, m: Machine, /, *arguments: object, **keywords: object) -> object:
    forget_placement(m, (owner,))
    return owner


def set_attribute(m: Machine, owner: object, name: object, value: object) -> None:
    """Writes an attribute, or deletes it if the value is `MISSING`."""
    if type(owner) is Instance and type(name) is str:
        hook = owner.cls.find("__delattr__" if value is MISSING else "__setattr__")
        if hook is MISSING:
            _store_in_instance(m, owner, name, value)
        else:
            m.call(hook, (owner, name) if value is MISSING else (owner, name, value))
    else:
        store(m, owner, name, value)


def store(m: Machine, owner: object, name: object, value: object) -> None:
    name = name if type(name) in (str, Opaque) else Opaque("str")
    match owner:
        case Instance():
            _store_in_instance(m, owner, name, value)
        case Function() if name in ("__defaults__", "__kwdefaults__"):
            for parameter in owner.defaults:
                m.write(owner.defaults, parameter, Opaque())
        case Class() | Function():
            m.write(owner.attributes, name, value)
            if type(owner) is Class and name == "__getattribute__":
                owner.hooks_reads = True
        case Imported():
            m.write(loading.loaded(m, owner.source).names, name, value)
        case External() if type(name) is str and value is not MISSING:
            m.external(dotted := f"{owner.name}.{name}")
            m.write(m.externals, dotted, value)
        case External() if type(name) is Opaque:
            # Any of torch's factories may have been replaced.
            m.run.default_device = None if owner.name == "torch" else m.run.default_device
        case Tensor() if name == "data":
            ops.replace_data(m, owner, value)
        case LibraryValue():
            ops.alter(m, owner, name, value)
        case Opaque() if value is not MISSING:
            # A layer that is put in an unknown module moves with that.
            forget_placement(m, (owner, value) if type(value) is Instance else ())
            aliases.attribute_set(m, owner, name, value)
            if type(value) is Tensor and not owner.free:
                # It may be a module's buffer, and move with that.
                value = _unplaced(value)
            if type(name) is Opaque or (item := owner.derived.get(("item", name))):
                stored.forget(m, owner, only=None if type(name) is Opaque else item)
            for kind in ("any", "device"):
                stored.store(m, owner.derive(kind, name), value)


def _store_in_instance(m: Machine, owner: Instance, name: object, value: object) -> None:
    found = owner.cls.find(name) if type(name) is str else None
    if type(found) is Descriptor and found.kind == "property" and not _is_registered(owner, value):
        if value is MISSING:
            # Its deleter is not kept.
            forget(m, (owner,))
        else:
            m.call(found.setter, (owner, value))
    elif type(found) is Instance and found.cls.find("__set__") is not MISSING and value is not MISSING:
        m.call_method(found, "__set__", owner, value)
    elif name == "__dict__":
        _replace_attributes(m, owner, value)
    elif name == "__class__" and type(value) is Class:
        # The object's class is fixed here, so it is given the methods of the new one.
        for cls in reversed((value, *value.ancestors)):
            for key, method in visible(cls.attributes) if not owner.cls.inherits(cls) else ():
                m.write(owner.attributes, key, Bound(method, owner) if type(method) is Function else Opaque())
    elif owner.cls.is_module:
        if type(name) is Opaque and is_module(value):
            aliases.child_set(m, owner, name)
        if owner.cls.is_open and type(value) is Tensor and not value.is_parameter and owner not in m.running_modules:
            if type(owner.attributes.get(name)) is not Tensor:
                value = _unplaced(value)  # The base that cannot be read may have a buffer of that name.
        modules.set_member(m, owner, name, value)
    else:
        if type(found) is int:
            # The journal must hold what a counter started from, also if that was the class's.
            owner.attributes.setdefault(name, found)
        _write(m, owner.attributes, _mangled(m, name) if type(name) is str else name, value)


def _is_registered(owner: Instance, value: object) -> bool:
    """torch takes a layer or a parameter for its tables before it looks for a property."""
    return owner.cls.is_module and (is_module(value) or (type(value) is Tensor and value.is_parameter))


def _replace_attributes(m: Machine, owner: Instance, entries: object) -> None:
    if type(entries) is Map and any(entries is shared for _, shared in visible(owner.cls.attributes)):
        # All objects of the class have these, and a write through one would not be seen through the others.
        forget(m, (entries,))
    containers.update(m, owner.attributes, containers.contents(entries))
    if entries is owner:
        # From here on its items are its attributes.
        m.write(owner.attributes, Hidden.CONTENTS, owner.attributes)


def _write(m: Machine, attributes: Map, name: object, value: object) -> None:
    if type(name) is Opaque:
        for known, old in list(attributes.items()):
            if type(known) is str:
                m.write(attributes, known, Opaque(aliases=(old,)))
    m.write(attributes, name, value)


_OF_OBJECT: Final[dict[str, Callable[..., object]]] = {
    "__new__": classes.blank,
    "__init__": classes.initialise_unseen,
    "__getattribute__": _stored,
    "__setattr__": store,
    "__delattr__": lambda m, owner, name: store(m, owner, name, MISSING),
}
_OF_TYPE: Final[dict[str, Callable[..., object]]] = {
    "__new__": classes.new_class,
    "__call__": classes.construct,
    "__setattr__": store,
}
