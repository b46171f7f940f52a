"""The entry points of a library: its modules on a GPU, and what else shows that it means to work there.

A module is built with unknowns for what it requires, moved to a GPU and called with tensors there. That is a *trial*.
It is made with the defaults, then with the flags left open, and then with the optional arguments open too.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Final

from typednn._check.libraries.index import is_stand_in
from typednn._check.machine import Machine
from typednn._check.project import loading
from typednn._check.project.sources import Source
from typednn._check.python import generators
from typednn._check.python.assignment import held
from typednn._check.report.coverage import STEPS, receiver_of
from typednn._check.report.findings import DEVICES, Position, position_of
from typednn._check.search.following import Entry
from typednn._check.search.limits import DEAR_PART, GLANCE, LIBRARY
from typednn._check.search.readings import Trial, other_readings, set_from_outside
from typednn._check.search.trial_arguments import Options, arguments_for, device_uses, settings_class, with_defaults
from typednn._check.tensors.hints import described
from typednn._check.values.joining import forget_placement
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    Function,
    FunctionNode,
    Instance,
    Map,
    Opaque,
    Place,
    Tensor,
)
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.values import ANY_SHAPE, CPU, CUDA

_FRAMEWORKS: Final = "typednn._check.libraries.stand_ins.frameworks"
_FLAGS: Final = (bool, str)
_ALL: Final = (bool, str, type(None))
# A method such as `fit` builds its model before it comes to the work.
_WHOLE_JOB: Final = GLANCE._replace(steps=4 * GLANCE.steps)


def entries(m: Machine, source: Source, left: Sequence[Position] | None) -> Iterator[Entry]:
    """`left` are the ops that scripts have not shown the use of, if they have shown that of any."""
    for node in (*source.tree.body, *_guarded_classes(source.tree.body)):
        if type(node) is ast.FunctionDef and _is_left(node, left) and _means_gpu(source, node):
            yield from _with_options(m, Place(source, node), partial(_try_function, m, source, node), [node])
        elif type(node) is ast.ClassDef and _is_left(node, left):
            yield from _class_entries(m, source, node, left)


def _guarded_classes(body: Sequence[ast.stmt]) -> Iterator[ast.ClassDef]:
    """Those under an `if` or a `try`, as for a package that may be missing."""
    for node in body:
        if type(node) is ast.If or type(node) is ast.Try:
            parts = node.body + node.orelse
            yield from (part for part in parts if type(part) is ast.ClassDef)
            yield from _guarded_classes(parts)


def unreached_functions(m: Machine, source: Source, reached: Collection[Position]) -> Iterator[Entry]:
    """The public functions with tensor work that nothing has entered. Nothing is said of where their arguments are."""
    for node in source.tree.body:
        if type(node) is ast.ClassDef:
            yield from _device_owner_entries(m, source, node, reached)
            yield from _stateless_entries(m, source, node, reached)
        if type(node) is not ast.FunctionDef or node.name.startswith("_") or node in m.reached:
            continue
        if _holds(node, m.report.ops[source.path]) and not _holds(node, reached) and not _may_fail(node):
            trial, options = partial(_try_function, m, source, node), Options(is_placed=False)
            vaguer = partial(other_readings, m, trial, [node], options)
            yield Entry(Place(source, node), partial(trial, options), GLANCE, vaguer, is_shallow=True)


def _stateless_entries(
    m: Machine, source: Source, node: ast.ClassDef, reached: Collection[Position]
) -> Iterator[Entry]:
    """A class with no constructor, as one of tests is, only groups its functions."""
    own = [part for part in node.body if type(part) is ast.FunctionDef]
    if any(part.name == "__init__" for part in own) or node.decorator_list:
        return
    for method in own:
        if method.name.startswith("_") or method in m.reached or _holds(method, reached):
            continue
        if _holds(method, m.report.ops[source.path]) and not _may_fail(method):
            cls = held(loading.loaded(m, source), node.name)
            if type(cls) is Class and not cls.is_module and cls.find("__init__") is MISSING:
                trial, options = partial(_try_method, m, cls, method.name), Options(is_placed=False)
                vaguer = partial(other_readings, m, trial, [method], options)
                yield Entry(Place(source, method), partial(trial, options), GLANCE, vaguer, is_shallow=True)


def _device_owner_entries(
    m: Machine, source: Source, node: ast.ClassDef, reached: Collection[Position]
) -> Iterator[Entry]:
    """Of a class that is no module and names a GPU, as a trainer does, the outermost methods that lead to new work."""
    own = [part for part in node.body if type(part) is ast.FunctionDef and part.name != "__init__"]
    own = [x for x in own if _holds(x, m.report.ops[source.path]) and not _holds(x, reached)]
    cls = held(loading.loaded(m, source), node.name) if own else None
    if type(cls) is not Class or cls.is_module or cls.is_open or not _names_gpu(cls):
        return
    methods = {name: method for name, _ in _methods(cls) if type(method := cls.find(name)) is Function}
    calls = {name: _own_attributes_read(method.node) & methods.keys() - {name} for name, method in methods.items()}
    inner = {name for caller, callees in calls.items() if caller != "__init__" for name in callees}
    # Its own methods that have been tried were tried on this class, and inherited ones on another.
    tried = [part for part in node.body if part in m.reached]
    for name, method in methods.items():
        if name not in inner and not name.startswith("_") and method.scope.source not in m.models:
            leads_to = [name]
            for callee in leads_to:
                leads_to += sorted(calls[callee].difference(leads_to))
            if method.node not in tried and any(x.name in leads_to and _has_unchecked_op(m, source, x) for x in own):
                found = [f.node for f in (cls.find("__init__"), method) if type(f) is Function]
                trial, options = partial(_try_method, m, cls, name), Options(is_placed=False)
                vaguer = partial(other_readings, m, trial, found, options)
                yield Entry(Place(source, node), partial(trial, options), _WHOLE_JOB, vaguer, is_shallow=True)


def _has_unchecked_op(m: Machine, source: Source, node: ast.FunctionDef) -> bool:
    checked = {position_of(place.node) for place, bits in m.ops.items() if place.source is source and bits & DEVICES}
    return _holds(node, m.report.ops[source.path].keys() - checked)


def _names_gpu(cls: Class) -> bool:
    """Whether a constructor picks a GPU, or is told of a device."""
    for owner in (cls, *cls.ancestors):
        if type(method := owner.attributes.get("__init__")) is Function and not is_stand_in(method.scope.source):
            lines = method.scope.source.lines[method.node.lineno - 1 : method.node.end_lineno]
            if any("cuda" in line for line in lines) or device_uses(method.node).names:
                return True
            if any(attribute == "device" for attribute, _ in device_uses(method.node).kept):
                return True
    return False


@lru_cache(maxsize=256)
def _own_attributes_read(node: FunctionNode) -> frozenset[str]:
    parts = (part for part in ast.walk(node) if type(part) is ast.Attribute and type(part.value) is ast.Name)
    return frozenset(part.attr for part in parts if getattr(part.value, "id", "") == receiver_of(node))


def _may_fail(node: ast.FunctionDef) -> bool:
    """Whether it is a test that is not expected to pass, or one that replaces code through pytest or `mock`."""
    for part in ast.walk(node):
        match part:
            case ast.Attribute(attr="xfail" | "expectedFailure" | "setattr" | "setitem" | "patch") | ast.Name("patch"):
                return True
    parts = (part for decorator in node.decorator_list for part in ast.walk(decorator))
    return any(type(part) is ast.Attribute and part.attr == "skip" for part in parts)


def _is_left(node: ast.stmt, left: Sequence[Position] | None) -> bool:
    return left is None or _holds(node, left)


def _holds(node: ast.stmt, ops: Iterable[Position]) -> bool:
    return any(node.lineno <= position[0] <= (node.end_lineno or 0) for position in ops)


def _class_entries(m: Machine, source: Source, node: ast.ClassDef, left: Sequence[Position] | None) -> Iterator[Entry]:
    own = {part.name: part for part in node.body if type(part) is ast.FunctionDef}
    if not own or type(cls := held(loading.loaded(m, source), node.name)) is not Class:
        return
    if node.col_offset and (cls.place is None or cls.place.node is not node):
        return  # The other arm has defined it.
    names = ["forward"] if cls.is_module and type(cls.find("forward")) is Function else []
    for name, method in own.items():
        if name != "forward" and _is_left(method, left):
            if (cls.is_module and name in STEPS) or _means_gpu(source, method):
                names.append(name)
    for name in names:
        if name == "forward" or own[name] not in m.reached:
            is_placed = name in STEPS or not _moves_its_arguments(own[name])
            found = [f.node for f in (cls.find("__init__"), cls.find(name)) if type(f) is Function]
            place, trial = Place(source, own.get(name, node)), partial(_try_method, m, cls, name)
            yield from _with_options(m, place, trial, found, is_placed, lambda: m.costs.get(cls, 0) > 4 * DEAR_PART)
    if "forward" in names and type(initialise := cls.find("__init__")) is Function:
        required = [parameter for parameter, default in with_defaults(initialise.node)[1:] if default is None]
        if any(x.annotation and settings_class(m, initialise.scope, x) for x in required):
            trial, options = partial(_try_method, m, cls, "forward"), Options(has_settings=True)
            vaguer = partial(other_readings, m, trial, [initialise.node], options)
            yield Entry(Place(source, own.get("forward", node)), partial(trial, options), LIBRARY, vaguer)
    unseen = m.report.ops[source.path] if left is None else left
    for name, method in own.items() if cls.is_module else ():
        # The module is on a GPU, and nothing is said of where these arguments are.
        if name not in names and not name.startswith("_") and method not in m.reached and _holds(method, unseen):
            if name in _called_while_building(source):
                continue
            found = [f.node for f in (cls.find("__init__"), cls.find(name)) if type(f) is Function]
            trial, options = partial(_try_method, m, cls, name), Options(is_placed=False)
            vaguer = partial(other_readings, m, trial, found, options)
            yield Entry(Place(source, method), partial(trial, options), GLANCE, vaguer, is_shallow=True)


@lru_cache(maxsize=8)
def _called_while_building(source: Source) -> frozenset[str]:
    """The methods that the file's constructors call, such as one that probes for a size. That is before any move."""
    classes = [node for node in source.tree.body if type(node) is ast.ClassDef]
    builders = [part for node in classes for part in node.body if getattr(part, "name", "") == "__init__"]
    calls = [node.func for builder in builders for node in ast.walk(builder) if type(node) is ast.Call]
    return frozenset(callee.attr for callee in calls if type(callee) is ast.Attribute)


def _means_gpu(source: Source, node: ast.FunctionDef) -> bool:
    """Whether a public function reads the device of an argument."""
    if node.name.startswith("_") and node.name != "__call__":
        return False
    if not any(".device" in line or ".is_cuda" in line for line in source.lines[node.lineno - 1 : node.end_lineno]):
        return False
    return not device_uses(node).asked.isdisjoint(parameter.arg for parameter, _ in with_defaults(node))


def _moves_its_arguments(method: ast.FunctionDef) -> bool:
    """Whether it knows only its object's device, and brings tensors there. They may then come from anywhere."""
    parameters = [parameter.arg for parameter, _ in with_defaults(method)]
    if not device_uses(method).asked.isdisjoint(parameters[1:]) or method.name == "__call__":
        return False
    return any(type(node) is ast.Attribute and node.attr == "to" for node in ast.walk(method))


def _with_options(
    m: Machine,
    place: Place,
    trial: Trial,
    nodes: Sequence[FunctionNode],
    is_placed: bool = True,
    is_dear: Callable[[], bool] = bool,
) -> Iterator[Entry]:
    defaults = [default for node in nodes for _, default in with_defaults(node)]
    counts = {
        sum(map(Options(kinds).opens, defaults)): Options(kinds, is_placed=is_placed) for kinds in (_ALL, _FLAGS, ())
    }
    if len(counts) == 1 and nodes and "training" in _own_attributes_read(nodes[-1]):
        counts[1] = Options(_FLAGS, is_placed=is_placed)  # Its mode is a flag too.
    for _, options in sorted(counts.items()):
        # With only the flags open, sizes stay known. That is worth a trial of its own where a trial is cheap.
        if options.kinds is not _FLAGS or len(counts) < 3 or not is_dear():
            vaguer = partial(other_readings, m, trial, nodes, options)
            yield Entry(place, partial(trial, options), LIBRARY, vaguer, is_shallow=bool(options.kinds))


def _try_function(m: Machine, source: Source, node: ast.FunctionDef, options: Options) -> object:
    scope = loading.loaded(m, source)
    function = held(scope, node.name)
    is_plain = type(function) is Function and function.node is node
    return _call(
        m, function, function if type(function) is Function and is_plain else Function(node, scope, {}), options
    )


def _try_method(m: Machine, cls: Class, name: str, options: Options) -> object:
    initialise = cls.find("__init__")
    if type(initialise) is Function:
        written = _written(cls, "__init__") or initialise
        instance = m.call(cls, *arguments_for(m, written, options, is_bound=True, on_gpu=False))
    else:
        instance = m.call(cls, (), {field: Opaque(free=True) for field in cls.fields or (ANY_KEYWORD,)})
    method = cls.find(name)
    tried = _written(cls, name) or (method.function if type(method) is Descriptor else method)
    if type(instance) is not Instance or type(tried) is not Function:
        return None
    _forget_what_callers_set(m, instance, name)
    _forget_placeholder_shapes(m, instance, name)
    _forget_chosen_cpu(m, instance)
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
    return _call(m, m.attribute(instance, name), tried, options)


def _call(m: Machine, callee: object, written: Function, options: Options) -> object:
    result = m.call(
        callee, *arguments_for(m, written, options, is_bound=type(callee) is Bound, on_gpu=options.is_placed)
    )
    return m.items(result) if generators.is_pending(result) else result


def _is_for_cpu(m: Machine, method: Function) -> bool:
    """Whether its annotation says that its input is on the CPU."""
    inputs = [described(m, method.scope, parameter) for parameter in method.node.args.args[1:2]]
    return any(type(x) is Tensor and x.value.device == CPU for x in inputs)


def _forget_what_callers_set(m: Machine, instance: Instance, tried: str) -> None:
    """Attributes that another public method sets, such as `set_timesteps`, may hold only a placeholder so far."""
    for name, method in _methods(instance.cls):
        if name != tried and not name.startswith("_") and method not in m.run.called:
            for attribute in sorted(_attributes_set(method) & instance.attributes.keys()):
                m.write(instance.attributes, attribute, Opaque(aliases=(instance.attributes[attribute],)))
            if not instance.cls.is_module and _moves_a_member(method):
                forget_placement(m, (instance,))
    # So may a tensor or a layer that other code in the file replaces.
    for attribute in sorted(set_from_outside(instance.cls.place.source)) if instance.cls.place else ():
        if type(instance.attributes.get(attribute)) is Tensor:
            m.write(instance.attributes, attribute, Opaque())
        elif type(layers := instance.attributes.get("_modules")) is Map and attribute in layers:
            m.write(layers, attribute, Opaque(free=True, harmless=True))


def _forget_placeholder_shapes(m: Machine, instance: Instance, tried: str) -> None:
    """A buffer that another method replaces, as one that caches a table does, may not have its real shape yet."""
    buffers = instance.attributes.get("_buffers")
    if type(buffers) is not Map:
        return
    for name, method in _methods(instance.cls):
        if name != tried and method not in m.run.called:
            for buffer in map(buffers.get, sorted(_attributes_set(method))):
                if type(buffer) is Tensor:
                    m.write(vars(buffer), "value", replace(buffer.value, shape=ANY_SHAPE))


def _forget_chosen_cpu(m: Machine, instance: Instance) -> None:
    """If it places itself or chooses among devices, the one that it remembers is not one that a move has made stale."""
    for attribute, value in list(instance.attributes.items()):
        if value == CPU or value == "cpu":
            called = (method for _, method in _methods(instance.cls) if method in m.run.called)
            if m.run.has_moved or any(_chooses(method, attribute) for method in called):
                m.write(instance.attributes, attribute, Opaque("device"))


def _methods(owner: Class) -> Iterator[tuple[str, FunctionNode]]:
    for cls in (owner, *owner.ancestors):
        yield from ((str(name), value.node) for name, value in cls.attributes.items() if type(value) is Function)


def _chooses(method: FunctionNode, attribute: object) -> bool:
    """Whether it has more than one value for the attribute."""
    values = [
        node.value
        for node in ast.walk(method)
        if type(node) is ast.Assign and any(type(x) is ast.Attribute and x.attr == attribute for x in node.targets)
    ]
    return len(values) > 1 or any(type(part) is ast.IfExp for value in values for part in ast.walk(value))


@lru_cache(maxsize=256)
def _attributes_set(node: FunctionNode) -> frozenset[str]:
    targets = (part for part in ast.walk(node) if type(part) is ast.Attribute and type(part.ctx) is ast.Store)
    return frozenset(
        part.attr for part in targets if type(part.value) is ast.Name and part.value.id == receiver_of(node)
    )


@lru_cache(maxsize=256)
def _moves_a_member(node: FunctionNode) -> bool:
    """Whether it moves something in place, which callers may have to do first."""
    calls = (part.value for part in ast.walk(node) if type(part) is ast.Expr and type(part.value) is ast.Call)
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
