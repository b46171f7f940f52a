"""`isinstance` and `issubclass`. Each gives True, False, or an unknown."""

from __future__ import annotations

import builtins
import collections.abc
import numbers
import re
from functools import cache
from typing import Any, Final

from typednn._check.libraries import index
from typednn._check.machine import Machine
from typednn._check.python.classes import library_bases
from typednn._check.python.conditions import negated, undecided
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Map,
    Native,
    Opaque,
    Record,
    Seq,
    Sizes,
    Tensor,
    kind_of,
    samples,
)
from typednn._rules import table
from typednn._rules.libraries import ArrayValue, LibraryValue
from typednn._rules.moves import legacy_type
from typednn._rules.values import FLOATING

# torch's private base classes, with the stock layers that derive from each.
_FAMILIES: Final = {
    "_BatchNorm": r"(Lazy|Sync)?BatchNorm.*",
    "_NormBase": r"(Lazy|Sync)?(Batch|Instance)Norm.*",
    "_InstanceNorm": r"(Lazy)?InstanceNorm.*",
    "_ConvNd": r"(Lazy)?Conv(Transpose)?\d[dD]",
    "_ConvTransposeNd": r"(Lazy)?ConvTranspose\d[dD]",
    "_DropoutNd": r".*Dropout.*",
    "RNNBase": r"RNN|LSTM|GRU",
    "RNNCellBase": r"(RNN|LSTM|GRU)Cell",
}
_HOMES: Final = {
    "builtins": builtins,
    "numbers": numbers,
    **dict.fromkeys(("collections", "collections.abc", "typing"), collections.abc),
}
_ALIASES: Final = {"List": list, "Tuple": tuple, "Dict": dict, "Set": set, "NoneType": type(None)}
_PROTOCOLS: Final = {
    **{"Iterable": "__iter__", "Iterator": "__next__", "Sized": "__len__"},
    **{"Callable": "__call__", "Container": "__contains__", "Collection": "__len__"},
}
_OF_KIND: Final = {"int": int, "float": float, "bool": bool, "str": str}
_TORCH_KINDS: Final = {"torch.device": "device", "torch.dtype": "dtype"}
_OF_PYTHON: Final = (int, bool, str, bytes, list, tuple, dict, set, collections.abc.Mapping, collections.abc.Sequence)
_ROUTINES: Final = ("types.FunctionType", "types.LambdaType", "types.MethodType")
_TENSOR_CLASSES: Final = ("torch.Tensor",)
_PARAMETER_CLASSES: Final = ("torch.nn.Parameter",)


def _name(cls: object) -> str:
    if type(cls) is Instance and type(name := cls.cls.find("stands_for")) is str:
        return name
    return cls.name if type(cls) is External else cls.class_name if type(cls) is Native else ""


def _real_class(cls: object) -> Any:
    return _class_named(_name(cls))


@cache
def _class_named(dotted: str) -> Any:
    home, _, name = dotted.rpartition(".")
    found = _ALIASES.get(name) or getattr(_HOMES[home], name, None) if home in _HOMES else None
    return found if isinstance(found, type) else None


def python_class(value: object) -> type | None:
    """The class of a value that is one of Python's own."""
    if type(value) in CONSTANTS or type(value) in (range, slice):
        return type(value)
    if type(value) is Seq:
        return {"list": list, "set": set, "iterator": collections.abc.Iterator}[value.kind]
    return tuple if isinstance(value, tuple) else dict if type(value) is Map else _OF_KIND.get(kind_of(value))


def _options(classes: object, depth: int = 0) -> list[object]:
    if isinstance(classes, tuple) and depth < 3:
        return [cls for part in samples(classes[:16]) for cls in _options(part, depth + 1)]
    return [type(None) if classes is None else classes]


def is_instance(m: Machine, value: object, classes: object) -> object:
    value, options = m.resolved(value), _options(classes)
    if type(value) in CONSTANTS and all(reals := [x if x is type(None) else _real_class(x) for x in options]):
        return isinstance(value, tuple(reals))
    if type(value) is Opaque and value.kind == "any":
        return _unknown_is_instance(m, value, options)
    answers = [_is_one(value, cls) for cls in options]
    if True in answers or None not in answers:
        return True in answers
    secret = value if type(value) is Opaque else value.secret if type(value) is Instance else Opaque()
    return _class_test(secret, [_name(cls) or cls for cls in options])


def _unknown_is_instance(m: Machine, value: Opaque, options: list[object]) -> object:
    names = [_name(cls) or cls for cls in options]
    if value.on_gpu == "surely":
        return any(name in _TENSOR_CLASSES for name in names) and negated(undecided("==", value, None))
    if (known := m.run.path.classes.get(value)) is not None:
        assert isinstance(known, list)
        m.run.rests |= m.run.path.decided.get(value, 0)
        if len(known) == 1 or not any(name in known for name in names):
            return any(name in known for name in names)
    return _class_test(value, names)


def _class_test(value: Opaque, names: list[object]) -> Opaque:
    result = value.derive("bool", "isinstance", *names)
    result.test = ("isinstance", value, names)
    return result


def _is_one(value: object, cls: object) -> bool | None:
    name, real, own = _name(cls), cls if cls is type(None) else _real_class(cls), python_class(value)
    if type(cls) is Class:
        made_by = value.cls if isinstance(value, Instance | Record) else None
        if type(value) is Class and type(meta := value.find(Hidden.METACLASS)) is Class:
            made_by = meta
        if made_by and made_by.inherits(cls):
            return True
        if made_by and not cls.place and any(_is_kind_of(each, cls) for each in (made_by, *made_by.ancestors)):
            return True
        if isinstance(adopted := cls.attributes.get(Hidden.ADOPTED), tuple):
            if any(_is_one(value, each) for each in adopted if each is not cls):
                return True
        is_vague = made_by and (made_by.is_open or "_may_be_any_layer" in made_by.attributes)
        # Some classes claim objects that do not inherit from it.
        meta = cls.find(Hidden.METACLASS)
        claims = type(meta) is Class and meta.find("__instancecheck__") is not MISSING
        claims |= "typing.Protocol" in library_bases(cls) or cls.find("__subclasshook__") is not MISSING
        is_librarys = not cls.place or index.is_stand_in(cls.place.source)
        return None if (is_vague and is_librarys) or claims else False
    if real is object:
        return True
    if real is collections.abc.Hashable and own is None:
        return None
    if name in ("types.GeneratorType", "collections.abc.Generator") and own is collections.abc.Iterator:
        return None
    if isinstance(value, LibraryValue):
        return _is_of_library(value, name, real)
    if name in _ROUTINES and type(value) not in (External, Native, Descriptor):
        return _is_routine(value, name == "types.MethodType")
    if type(value) is Tensor:
        if name in _PARAMETER_CLASSES:
            return value.is_parameter
        if name in _TENSOR_CLASSES or (real and real.__name__ in ("Iterable", "Sized")):
            return True
        if legacy := legacy_type(name):
            actual = value.value
            if legacy.dtype and actual.dtype not in (None, FLOATING) and actual.device and legacy.device:
                return legacy.dtype == actual.dtype and not legacy.device.differs_from(actual.device)
        return None if not name or legacy or name == "torch.nn.Buffer" else False
    if name in _TORCH_KINDS or name == "torch.Size":
        return kind_of(value) == _TORCH_KINDS[name] if name in _TORCH_KINDS else type(value) is Sizes
    if type(value) is Map and name == "collections.defaultdict":
        return value.factory is not None
    if own is not None:
        return issubclass(own, real) if real else None if type(cls) is Opaque else False
    if type(value) is External and table.has_rule(value.name):
        return real is collections.abc.Callable if real or name in _TENSOR_CLASSES else None
    if real is type:
        return type(value) is Class or (None if type(value) is External else False)
    if real is collections.abc.Callable and isinstance(value, Function | Bound | Class | Native):
        return True
    if type(value) is Instance:
        return _derives(value.cls, name, real) if name or real else None
    return False if (real or name.startswith(("torch.", "numpy."))) and type(value) is not External else None


def _is_routine(value: object, is_method: bool) -> bool | None:
    function = value.function if type(value) is Bound else value
    if type(function) is not Function:
        return None if type(value) is Bound else False
    # A stand-in's function may stand for any callable, and an unread decorator may give one.
    if Hidden.WRAPPED in function.attributes or index.is_stand_in(function.scope.source):
        return None
    return is_method == (type(value) is Bound)


def _is_of_library(value: LibraryValue, name: str, real: type | None) -> bool | None:
    if (known := value.is_a(name)) is not None:
        return known
    if type(value) is not ArrayValue:
        return False if real in _OF_PYTHON or real is float or name.startswith("numpy.") else None
    if value.is_a("numpy.ndarray"):
        if real:
            return real.__name__ in ("Iterable", "Sized", "Container", "Collection")
        return False if name.startswith("torch.") else None
    # It may be one element, and with no known type that may be any object.
    return False if value.dtype and (real in _OF_PYTHON or name.startswith("torch.")) else None


def _is_kind_of(layer: Class, base: Class) -> bool:
    """Whether one stock layer derives from another, as lazy ones and typednn's do from their twins."""
    if layer.place or not base.is_module or len(base.ancestors) != 1:
        return False
    return {"ReLU6": "Hardtanh"}.get(layer.name, layer.name).removeprefix("Lazy").lower() == base.name.lower()


def _derives(cls: Class, name: str, real: type | None) -> bool | None:
    """Whether a class with source or rules derives from a library's class that has neither."""
    bases = library_bases(cls)
    known: list[type] = [base for base in (dict, list) if f"builtins.{base.__name__}" in bases]
    if name in bases or (real and any(issubclass(base, real) for base in (*known, object))):
        return True
    if name in _TENSOR_CLASSES + _PARAMETER_CLASSES or (real and real.__module__ == "builtins"):
        return None if cls.is_open and not cls.is_module else False
    if real and real.__name__ in _PROTOCOLS and cls.find(_PROTOCOLS[real.__name__]) is not MISSING:
        return True
    if cls.is_open:
        return None
    libraries = [each for each in (cls, *cls.ancestors) if not each.place or index.is_stand_in(each.place.source)]
    if name.startswith("torch.nn.") and (family := _FAMILIES.get(name.rpartition(".")[2])):
        return any(re.fullmatch(family, each.name) for each in libraries)
    if real or name.startswith("numpy.") or all(each.name == "Module" for each in libraries):
        return False
    # Stand-ins and stock layers lack their hierarchy, but a layer of torch derives from nothing outside it.
    return False if cls.is_module and not name.startswith("torch") and not libraries[0].place else None


def is_subclass(m: Machine, cls: object, classes: object) -> object:
    cls = cls.cls if type(cls) is Instance else cls
    answers: list[bool | None] = []
    for option in _options(classes):
        if type(cls) is Class and type(option) is Class:
            answers.append(cls.inherits(option))
        elif type(cls) is Class and (name := _name(option)):
            answers.append(_derives(cls, name, _real_class(option)))
        elif _name(cls) and _name(cls) == _name(option):
            answers.append(True)
        elif _real_class(cls) and (_real_class(option) or type(option) is Class):
            answers.append(type(option) is not Class and issubclass(_real_class(cls), _real_class(option)))
        else:
            answers.append(None)
    return True in answers or (None in answers and Opaque("bool"))
