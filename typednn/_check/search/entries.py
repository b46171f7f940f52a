"""The entry points of a library: its modules on a GPU, and what else shows that it means to work there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Final, TypeAlias

from typednn._check.machine import Machine
from typednn._check.project import imports
from typednn._check.project.sources import Source
from typednn._check.python.assignment import held
from typednn._check.report.findings import Position
from typednn._check.search.exploration import Entry
from typednn._check.search.limits import LIBRARY
from typednn._check.tensors.hints import described
from typednn._check.tensors.ops import if_surely_tensor
from typednn._check.values.objects import (
    Bound,
    Class,
    Descriptor,
    Function,
    FunctionNode,
    Gap,
    Instance,
    Keywords,
    Opaque,
    Place,
    Seq,
)
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.values import CPU, CUDA

# The classes of the default values that are left open.
_Kinds: TypeAlias = tuple[type, ...]
_FLAGS: Final = (bool, str)
_ALL: Final = (bool, str, type(None))
_SCALARS: Final = {"int": "int", "float": "float", "bool": "bool", "str": "str"}
_READS_DEVICE: Final = re.compile(r"\b(\w+)(?:\.\w+|\[\w+\])*\.(?:device|is_cuda)\b")


def entries(m: Machine, source: Source, left: Sequence[Position] | None) -> Iterator[Entry]:
    """`left` are the ops that scripts have not shown the use of, if they have shown that of any."""
    for node in source.tree.body:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef):
            continue
        if left is not None and not any(node.lineno <= line <= (node.end_lineno or 0) for line, *_ in left):
            continue
        if type(node) is ast.FunctionDef and _means_gpu(source, node):
            yield from _with_options(m, Place(source, node), partial(_try_function, m, source, node), [node])
        elif type(node) is ast.ClassDef:
            yield from _class_entries(m, source, node)


def _class_entries(m: Machine, source: Source, node: ast.ClassDef) -> Iterator[Entry]:
    cls = held(imports.loaded(m, source), node.name)
    if type(cls) is not Class:
        return
    own = [part for part in node.body if type(part) is ast.FunctionDef]
    names = ["forward"] if cls.is_module and type(cls.find("forward")) is Function and own else []
    names += [
        part.name for part in own if part.name != "forward" and part not in m.reached and _means_gpu(source, part)
    ]
    for name in names:
        method = next((part for part in own if part.name == name), None)
        if name == "forward" or method not in m.reached:
            found = [f.node for f in (cls.find("__init__"), cls.find(name)) if type(f) is Function]
            yield from _with_options(m, Place(source, method or node), partial(_try_method, m, cls, name), found)


def _means_gpu(source: Source, node: ast.FunctionDef) -> bool:
    """Whether a public function reads the device of an argument."""
    if node.name.startswith("_") and node.name != "__call__":
        return False
    text = "\n".join(source.lines[node.body[0].lineno - 1 : node.end_lineno])
    parameters = {parameter.arg for parameter in node.args.args + node.args.kwonlyargs}
    return "device" in text + " ".join(parameters) and not parameters.isdisjoint(_READS_DEVICE.findall(text))


def _with_options(m: Machine, place: Place, start: partial[None], nodes: Sequence[FunctionNode]) -> Iterator[Entry]:
    """With the defaults; with the flags left open; and with the optional arguments open too."""
    defaults = [default for node in nodes for default in node.args.defaults + node.args.kw_defaults]
    counts = {sum(_is_option(default, kinds) for default in defaults): kinds for kinds in (_ALL, _FLAGS, ())}
    for _, kinds in sorted(counts.items()):
        yield Entry(place, partial(start, options=kinds), LIBRARY)


def _is_option(default: ast.expr | None, kinds: _Kinds) -> bool:
    return type(default) is ast.Constant and isinstance(default.value, kinds)


def _try_function(m: Machine, source: Source, node: ast.FunctionDef, options: _Kinds) -> None:
    function = held(imports.loaded(m, source), node.name)
    _call(m, function, Function(node, imports.loaded(m, source), {}), options, on_gpu=True)


def _try_method(m: Machine, cls: Class, name: str, options: _Kinds) -> None:
    initialise = cls.find("__init__")
    if type(initialise) is Function:
        instance = _call(m, cls, initialise, options, on_gpu=False)
    else:
        instance = m.call(cls, (), {field: Opaque(free=True) for field in cls.fields or (ANY_KEYWORD,)})
    if type(instance) is not Instance:
        return
    _forget_what_callers_set(m, instance, name)
    if cls.is_module:
        m.run.has_moved = False
        m.call_method(instance, "to", CUDA)
        if not m.run.has_moved:
            return  # Its own `to` has refused.
        if options:
            m.call_method(instance, "train", Opaque("bool", free=True))
    method = cls.find(name)
    inner = method.function if type(method) is Descriptor else method
    written = _written(cls, name) or inner
    if type(written) is Function and not (type(method) is Descriptor and "property" in method.kind):
        _call(m, m.attribute(instance, name), written, options, on_gpu=True)


def _forget_what_callers_set(m: Machine, instance: Instance, tried: str) -> None:
    """Attributes that another public method sets, such as `set_timesteps`, may hold only a placeholder so far."""
    for cls in (instance.cls, *instance.cls.ancestors):
        for name, method in cls.attributes.items():
            is_other = type(method) is Function and name != tried and not str(name).startswith("_")
            if is_other and type(method) is Function and method.node not in m.run.called:
                for attribute in _attributes_set(method.node) & instance.attributes.keys():
                    m.write(instance.attributes, attribute, Opaque(aliases=(instance.attributes[attribute],)))
    if m.run.has_moved:
        # It places itself, so the device that it remembers is not one that a move has made stale.
        for attribute, value in list(instance.attributes.items()):
            if value == CPU or value == "cpu":
                m.write(instance.attributes, attribute, Opaque("device"))


@lru_cache(maxsize=4096)
def _attributes_set(node: FunctionNode) -> frozenset[str]:
    targets = (part for part in ast.walk(node) if type(part) is ast.Attribute and type(part.ctx) is ast.Store)
    return frozenset(part.attr for part in targets if type(part.value) is ast.Name and part.value.id == "self")


def _written(cls: Class, name: str) -> Function | None:
    """The method as it was written, before any decorator hid its parameters."""
    for owner in (cls, *cls.ancestors):
        if name in owner.attributes and owner.place and type(node := owner.place.node) is ast.ClassDef:
            found = [part for part in node.body if type(part) is ast.FunctionDef and part.name == name]
            method = owner.attributes[name]
            return Function(found[-1], method.scope, {}) if found and type(method) is Function else None
    return None


def _call(m: Machine, callee: object, written: Function, options: _Kinds, on_gpu: bool) -> object:
    """Calls with the defaults, or with `options` left open, and with what suits each other parameter."""
    if type(callee) is Class and (found := _written(callee, "__init__")):
        written = found
    spec = written.node.args
    positional = spec.posonlyargs + spec.args
    defaults: list[ast.expr | None] = [None] * (len(positional) - len(spec.defaults))
    defaults += [*spec.defaults, *spec.kw_defaults]
    parameters = list(zip(positional + spec.kwonlyargs, defaults, strict=True))[isinstance(callee, Bound | Class) :]
    arguments: list[object] = []
    keywords: Keywords = {}
    for at, (parameter, default) in enumerate(parameters):
        is_input = on_gpu and at == 0 and (default is None or type(callee) is Bound)
        if default is None or is_input or parameter.arg == "device" or _is_option(default, options):
            place = Place(written.scope.source, parameter)
            value = described(m, written.scope, parameter)
            value = value or _argument(m, place, default, on_gpu, is_input)
            if default is None and parameter in positional:
                arguments.append(value)
            else:
                keywords[parameter.arg] = value
    if spec.vararg and on_gpu and not arguments:
        arguments.append(Gap((Opaque(free=True, on_gpu="if a tensor", made=Place(written.scope.source, spec.vararg)),)))
    return m.call(callee, arguments, keywords)


def _argument(m: Machine, place: Place, default: ast.expr | None, on_gpu: bool, is_input: bool) -> object:
    parameter = place.node
    assert type(parameter) is ast.arg
    hint = ast.unparse(parameter.annotation).strip("'\"") if parameter.annotation else ""
    bare = re.sub(r"^(typing\.)?Optional\[(.*)\]$|\s*\|\s*None", r"\2", hint)
    constant = default.value if type(default) is ast.Constant else None
    if parameter.arg == "device":
        return CUDA
    if isinstance(constant, bool) or (bare in _SCALARS and bare == hint):
        return Opaque("bool" if isinstance(constant, bool) else _SCALARS[bare], free=True)  # type: ignore[arg-type]
    unknown = Opaque(free=True, made=place)
    if on_gpu and re.fullmatch(r"(torch\.)?\w*Tensor", bare):
        unknown.on_gpu = "surely"
    elif on_gpu and (not hint or re.search(r"Tensor|Any", hint)) and "ndarray" not in hint:
        unknown.on_gpu = "if a tensor"
    if re.fullmatch(r"(typing\.)?(List|list|Sequence)\[(torch\.)?Tensor\]", hint) and on_gpu:
        return Seq((Gap((if_surely_tensor(m, unknown, evidence=True),)),))
    return if_surely_tensor(m, unknown) if (bare == hint and default is None) or is_input else unknown
