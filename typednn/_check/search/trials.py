"""One trial of a library's function, or of a method on an object built for it. `entries` says which are made."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from typednn._check.machine import Machine
from typednn._check.project import loading
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.python import generators
from typednn._check.python.assignment import held
from typednn._check.report.coverage import receiver_of
from typednn._check.search.readings import set_from_outside
from typednn._check.search.trial_arguments import Options, arguments_for
from typednn._check.tensors.hints import described
from typednn._check.tensors.modules import children
from typednn._check.values.joining import forget_placement
from typednn._check.values.objects import (
    Bound,
    Class,
    Descriptor,
    Function,
    FunctionNode,
    Instance,
    Keywords,
    Map,
    Opaque,
    Tensor,
)
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CPU, CUDA

_FRAMEWORKS: Final = "typednn._check.libraries.stand_ins.frameworks"


def try_function(m: Machine, source: Source, node: ast.FunctionDef, options: Options) -> object:
    scope = loading.loaded(m, source)
    function = held(scope, node.name)
    is_plain = type(function) is Function and function.node is node
    return _call(
        m, function, function if type(function) is Function and is_plain else Function(node, scope, {}), options
    )


def try_method(m: Machine, cls: Class, name: str, options: Options) -> object:
    initialise, settings = cls.find("__init__"), Keywords()
    if type(initialise) is Function:
        written = _written(cls, "__init__") or initialise
        arguments, settings = arguments_for(m, written, options, is_bound=True, on_gpu=False)
        instance = m.call(cls, arguments, settings)
    else:
        instance = m.call(cls, (), {field: Opaque(free=True) for field in cls.fields or (ANY_KEYWORD,)})
    method = cls.find(name)
    tried = _written(cls, name) or (method.function if type(method) is Descriptor else method)
    if type(instance) is not Instance or type(tried) is not Function:
        return None
    _forget_what_callers_set(m, instance, name)
    _forget_placeholder_shapes(m, instance, name)
    _forget_chosen_cpu(m, instance)
    _forget_what_parts_place(m, instance, set())
    if cls.is_open and not cls.is_module:
        forget_placement(m, (instance,))  # Its base may be a module, which callers move.
    if cls.is_module and not _is_for_cpu(m, tried):
        m.run.has_moved = False
        m.call_method(instance, "to", CUDA)
        if not m.run.has_moved:
            return None  # Its own `to` has refused.
        if options.kinds:
            # Not its own `train`, which may be a loop of training.
            m.call(m.library_class("torch.nn.Module").find("train"), (instance, Opaque("bool", free=True)))
    if name == "forward" and type(instance.attributes.get("example_input_array")) in (Tensor, tuple, Map):
        return m.call(m.attribute(m.external(_FRAMEWORKS), "call_with_example"), (instance,))
    if type(method) is Descriptor and "property" in method.kind:
        return None
    return _call(m, m.attribute(instance, name), tried, options, settings)


def _call(m: Machine, callee: object, written: Function, options: Options, settings: Keywords | None = None) -> object:
    """An option that the constructor has too, among its `settings`, is given the same again."""
    arguments, keywords = arguments_for(m, written, options, is_bound=type(callee) is Bound, on_gpu=options.is_placed)
    for name, value in settings.items() if settings else ():
        if name in keywords and type(written.defaults.get(name)) in (str, bool):
            keywords[name] = value
    result = m.call(callee, arguments, keywords)
    return m.items(result) if generators.is_pending(result) else result


def _is_for_cpu(m: Machine, method: Function) -> bool:
    """Whether its annotation says that its input is on the CPU."""
    inputs = [described(m, method.scope, parameter) for parameter in method.node.args.args[1:2]]
    return any(type(x) is Tensor and x.value.device == CPU for x in inputs)


def _forget_what_callers_set(m: Machine, instance: Instance, tried: str) -> None:
    """Attributes that another public method sets, such as `set_timesteps`, may hold only a placeholder so far."""
    for name, method in methods_of(instance.cls):
        if name != tried and method not in m.run.called and _is_for_callers(instance.cls, name):
            for attribute in sorted(_attributes_set(method) & instance.attributes.keys()):
                m.write(instance.attributes, attribute, Opaque(aliases=(instance.attributes[attribute],)))
            if not instance.cls.is_module and _moves_a_member(method):
                forget_placement(m, (instance,))
    # Callers may be meant to get it from a class method, which moves what the constructor has built.
    factories = [
        x.function for x in instance.cls.attributes.values() if type(x) is Descriptor and x.kind == "classmethod"
    ]
    if not instance.cls.is_module and any(type(x) is Function and _moves_a_member(x.node) for x in factories):
        forget_placement(m, (instance,))
    # So may a tensor or a layer that other code in the file replaces.
    for attribute in sorted(set_from_outside(instance.cls.place.source)) if instance.cls.place else ():
        if type(instance.attributes.get(attribute)) is Tensor:
            m.write(instance.attributes, attribute, Opaque())
        elif type(layers := instance.attributes.get("_modules")) is Map and attribute in layers:
            m.write(layers, attribute, Opaque(free=True, harmless=True, aliases=(layers[attribute],)))


def _forget_what_parts_place(m: Machine, module: Instance, seen: set[Instance]) -> None:
    """A part may have a method that moves its plain tensors, such as a `cuda` of its own, which its holder calls."""
    for kept in list(module.attributes.values()):
        # So may an object that is no module, for the modules that it holds.
        if type(kept) is Instance and not kept.cls.is_module:
            if any(_moves_a_member(method) for name, method in methods_of(kept.cls) if name != "__init__"):
                forget_placement(m, (kept,))
    for part in children(module):
        if type(part) is Instance and part.cls.place and part not in seen:
            seen.add(part)
            tensors = {name for name, value in part.attributes.items() if type(value) is Tensor}
            for name, method in methods_of(part.cls) if tensors else ():
                if name != "forward" and method not in m.run.called and _is_for_callers(part.cls, name):
                    for attribute in sorted(_attributes_set(method) & tensors):
                        m.write(part.attributes, attribute, Opaque())
            _forget_what_parts_place(m, part, seen)


def _is_for_callers(cls: Class, name: str) -> bool:
    """Whether the method is public. In a plain class, so is a private one that the class itself never uses."""
    if cls.is_module or not name.startswith("_") or name.startswith("__"):
        return not name.startswith("_") or (name == "__call__" and not cls.is_module)
    return not any(name in attributes_read(method) for _, method in methods_of(cls))


def _forget_placeholder_shapes(m: Machine, instance: Instance, tried: str) -> None:
    """A buffer that another method replaces, as one that caches a table does, may not have its real shape yet."""
    buffers = instance.attributes.get("_buffers")
    if type(buffers) is not Map:
        return
    for name, method in methods_of(instance.cls):
        if name != tried and method not in m.run.called:
            for buffer in map(buffers.get, sorted(_attributes_set(method))):
                if type(buffer) is Tensor:
                    m.write(vars(buffer), "value", replace(buffer.value, shape=ANY_SHAPE))


def _forget_chosen_cpu(m: Machine, instance: Instance) -> None:
    """If it places itself or chooses among devices, the one that it remembers is not one that a move has made stale."""
    for attribute, value in list(instance.attributes.items()):
        # It may be among keywords for `to`.
        store, key = (value, "device") if type(value) is Map else (instance.attributes, attribute)
        if store.get(key) in (CPU, "cpu"):
            called = (method for _, method in methods_of(instance.cls) if method in m.run.called)
            if m.run.has_moved or any(_chooses(method, attribute) for method in called):
                m.write(store, key, Opaque("device"))


def methods_of(owner: Class) -> Iterator[tuple[str, FunctionNode]]:
    """As they were written, before any decorator wrapped them."""
    for cls in (owner, *owner.ancestors):
        body = cls.place.node.body if cls.place and type(cls.place.node) is ast.ClassDef else []
        written: dict[object, FunctionNode] = {part.name: part for part in body if type(part) is ast.FunctionDef}
        for name, value in cls.attributes.items():
            if type(value) is Function:
                yield str(name), written.get(name, value.node)


def _chooses(method: FunctionNode, attribute: object) -> bool:
    """Whether it has more than one value for the attribute."""
    values = [
        node.value
        for node in walk(method)
        if type(node) is ast.Assign and any(type(x) is ast.Attribute and x.attr == attribute for x in node.targets)
    ]
    return len(values) > 1 or any(type(part) is ast.IfExp for value in values for part in walk(value))


@lru_cache(maxsize=256)
def _attributes_set(node: FunctionNode) -> frozenset[str]:
    targets = (part for part in walk(node) if type(part) is ast.Attribute and type(part.ctx) is ast.Store)
    return frozenset(
        part.attr for part in targets if type(part.value) is ast.Name and part.value.id == receiver_of(node)
    )


@lru_cache(maxsize=256)
def _moves_a_member(node: FunctionNode) -> bool:
    """Whether it moves something in place, which callers may have to do first."""
    calls = (part.value for part in walk(node) if type(part) is ast.Expr and type(part.value) is ast.Call)
    return any(type(call.func) is ast.Attribute and call.func.attr in MODULE_MOVES for call in calls)


def _written(cls: Class, name: str) -> Function | None:
    """The method as it was written, before any decorator hid its parameters."""
    for owner in (cls, *cls.ancestors):
        if name in owner.attributes and owner.place and type(node := owner.place.node) is ast.ClassDef:
            found = [part for part in node.body if type(part) is ast.FunctionDef and part.name == name]
            if not found or type(method := owner.attributes[name]) is not Function:
                return None
            return method if method.node is found[-1] else Function(found[-1], method.scope, {}, owner)
    return None


@lru_cache(maxsize=256)
def attributes_read(node: FunctionNode) -> frozenset[str]:
    parts = (part for part in walk(node) if type(part) is ast.Attribute and type(part.value) is ast.Name)
    return frozenset(part.attr for part in parts if getattr(part.value, "id", "") == receiver_of(node))
