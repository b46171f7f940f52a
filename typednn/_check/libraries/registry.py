"""What a library's dotted name means. The first of these that knows it decides:

1. The library's stand-in, a file in `stand_ins/` that is named after it. `index.py` finds it.
2. The rules, which mypy shares: torch's layers and ops, NumPy, einops and the distributions.
3. The installed source, if the stand-in says `READS_SOURCE = True`.
4. Nothing. The name stays an `External`, and calling it is left to the stand-in's `call_other(name, ...)`.
   Without that function, and in Python's own library, the call changes nothing. With `call_other = None`, and in a
   library that has no stand-in, it may change its arguments.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Final

from typednn._check.libraries import index, installed, primitives
from typednn._check.machine import Machine
from typednn._check.project import loading, registries
from typednn._check.python.assignment import held
from typednn._check.python.builtin_functions import BUILTINS
from typednn._check.tensors import ops
from typednn._check.tensors.layers import layer_class
from typednn._check.values.objects import MISSING, External, Imported, Instance, Keywords, Native, Opaque, Tensor
from typednn._rules import libraries, table
from typednn._rules.layers import find_layer
from typednn._rules.moves import legacy_type
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import DTYPES

_PACKAGE: Final = f"{__package__}.stand_ins"
_PRIMITIVES: Final = (primitives.__name__, "typednn._check.configs.primitives")
_IDLE: Final = ("numpy.asarray", "numpy.asanyarray", "numpy.ascontiguousarray")


def _from_stand_in(m: Machine, file: str, name: str) -> object:
    m.models.add(source := index.source_of(file))
    return held(loading.loaded(m, source), name)


def resolve(m: Machine, name: str) -> object:
    if name not in m.externals:
        m.externals[name] = _meaning(m, name)
        if index.declares(name, "READS_SOURCE"):
            m.lookups.append((m.externals, name, MISSING, m.externals[name]))
    return m.externals[name]


def _meaning(m: Machine, name: str) -> object:
    home, _, short = name.rpartition(".")
    if name == "typednn._check":
        return Opaque()
    if home == "builtins" and short in BUILTINS:
        return BUILTINS[short]
    if home in _PRIMITIVES and type(primitive := getattr(import_module(home), short, None)) is Native:
        return primitive
    if home == _PACKAGE and short in index.texts():
        m.models.add(index.source_of(short))
        return Imported(index.source_of(short))
    if (file := index.file_for(home)) and short in index.offered_names(file):
        offered = _from_stand_in(m, file, short)
        assert offered is not MISSING, f"{name} is asked for before its stand-in has defined it"
        return offered
    if home == "builtins" and not hasattr(builtins, short):
        return MISSING
    if home == "torch" and short in DTYPES:
        return DTYPES[short]
    if layer := find_layer(name):
        return m.externals.setdefault((layer, name.startswith("torch"), short), layer_class(m, name, layer))
    if (value := libraries.constant(name)) != UNKNOWN:
        return value
    if index.declares(home, "READS_SOURCE") and (found := installed.member(m, home, short)) is not MISSING:
        return found
    return External(name)


def _is_setting(m: Machine, value: Opaque) -> bool:
    """Whether it is a script's input, or what a module that is tried is being built with. Those are plain numbers."""
    if value.on_gpu or not value.lineage[-1].free:
        return False
    if m.script:
        return value.free
    return any(getattr(node, "name", "") == "__init__" for node in m.run.running) and bool(m.running_modules)


def call_external(m: Machine, callee: External, arguments: Sequence[object], keywords: Keywords) -> object:
    """`MISSING` if nothing is known of the function."""
    name = callee.name
    if name.startswith("torch.Tensor.") and arguments:
        return ops.call_op(m, name.removeprefix("torch."), arguments, keywords)
    if arguments and type(data := arguments[0]) is Opaque and libraries.takes_data(name):
        if data.is_host_data or (name == "torch.tensor" and _is_setting(m, data)):
            arguments = (libraries.ArrayValue(), *arguments[1:])
    if libraries.knows(name):
        if arguments and name.startswith("einops."):
            arguments = (ops.if_surely_tensor(m, data, evidence=True), *arguments[1:])
        if arguments and type(data) is Instance and data.cls.find("__array__") is not MISSING:
            arguments = (m.call_method(data, "__array__"), *arguments[1:])
        # A library that asks `torch.Tensor` for a device may count on its caller's `set_default_tensor_type`.
        is_callers = name == "torch.Tensor" and "device" in keywords and not m.script
        is_callers = is_callers and any(
            registries.is_mentioned(m, f"set_default_{x}") for x in ("tensor_type", "device")
        )
        rule = partial(libraries.call, name, default_device=None if is_callers else m.run.default_device)
        result = ops.call_library(m, rule, arguments, keywords)
        if type(result) is Tensor and legacy_type(name) and arguments and type(data) is Opaque:
            result.has_axes = True  # A number is a length there.
        # One array has one object, so that a change in place is seen under each of its names.
        return data if name in _IDLE and arguments and type(data) is type(result) and data == result else result
    rule_name = table.rule_name(name) or name
    if rule_name in table.all_ops() or (table.rule_name(name) and any(type(x) is Tensor for x in arguments)):
        return ops.call_op(m, rule_name, arguments, keywords)
    file = index.nearest_file(name)
    if file and "call_other" in index.offered_names(file):
        if (call_other := _from_stand_in(m, file, "call_other")) is not None:
            return m.call(call_other, (name, *arguments), keywords)
        is_harmless = False
    else:
        is_harmless = file is not None or name.partition(".")[0] in sys.stdlib_module_names
    if is_harmless:
        return m.call(primitives.harmless_call, (name, *arguments), keywords)
    return MISSING
