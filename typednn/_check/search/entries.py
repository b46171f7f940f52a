"""The entry points of a library: its modules on a GPU, and what else shows that it means to work there.

A module is built with unknowns for what it requires, moved to a GPU and called with tensors there. That is a *trial*.
It is made with the defaults, then with the flags left open, and then with the optional and empty arguments too.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Final

from typednn._check.libraries.index import is_stand_in
from typednn._check.machine import Frame, Machine, Raised, Suspect
from typednn._check.project import loading
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.python.assignment import held
from typednn._check.report.coverage import STEPS
from typednn._check.report.findings import DEVICES, EXACT, Position, position_of
from typednn._check.search.following import Entry
from typednn._check.search.limits import DEAR_PART, GLANCE, LIBRARY, MAX_OPTIONS_TRIED, WHOLE_JOB
from typednn._check.search.openings import hides_work, is_checked, is_thrifty
from typednn._check.search.readings import Trial, other_readings
from typednn._check.search.trial_arguments import Options, device_uses, is_device, modes, settings_class, with_defaults
from typednn._check.search.trials import attributes_read, methods_of, try_function, try_method
from typednn._check.values.objects import (
    MISSING,
    Class,
    Descriptor,
    Function,
    FunctionNode,
    Opaque,
    Place,
    Scope,
    new_names,
)

_FLAGS: Final = (bool, str)
_ALL: Final = (bool, str, type(None))


def entries(m: Machine, source: Source, left: Sequence[Position] | None) -> Iterator[Entry]:
    """`left` are the ops that scripts have not shown the use of, if they have shown that of any."""
    waiting = [*source.tree.body, *_guarded_classes(source.tree.body)]
    while waiting:
        # A whole model mostly comes last, and its trial may leave little to do for its parts.
        node = waiting.pop(-1 if is_thrifty(m) else 0)
        if type(node) is ast.FunctionDef and _is_left(node, left) and _means_gpu(source, node):
            yield from _with_options(m, Place(source, node), partial(try_function, m, source, node), [node], node)
        elif type(node) is ast.ClassDef and _is_left(node, left):
            yield from _class_entries(m, source, None, node, left)


def _guarded_classes(body: Sequence[ast.stmt]) -> Iterator[ast.ClassDef]:
    """Those under an `if` or a `try`, as for a package that may be missing."""
    for node in body:
        if type(node) is ast.If or type(node) is ast.Try:
            parts = node.body + node.orelse
            yield from (part for part in parts if type(part) is ast.ClassDef)
            yield from _guarded_classes(parts)


def unreached(m: Machine, source: Source, reached: Collection[Position]) -> Iterator[Entry]:
    """The functions and trainers with work that nothing has entered. Their arguments may be anywhere."""
    # Private ones come last, since the others' trials show how they are called.
    for node in sorted(source.tree.body, key=lambda node: getattr(node, "name", "").startswith("_")):
        if type(node) is ast.ClassDef:
            yield from _device_owner_entries(m, source, node, reached)
            yield from _stateless_entries(m, source, node, reached)
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield from _inner_entries(m, source, node, reached)
        if type(node) is not ast.FunctionDef or node in m.reached:
            continue
        if holds(node, m.report.ops[source.path]) and not holds(node, reached) and not _may_fail(node):
            trial, options = partial(try_function, m, source, node), Options(is_placed=False)
            vaguer = partial(other_readings, m, trial, [node], options)
            yield Entry(Place(source, node), partial(trial, options), GLANCE, vaguer, is_shallow=True)


def _inner_entries(
    m: Machine, source: Source, outer: ast.ClassDef | ast.FunctionDef, reached: Collection[Position]
) -> Iterator[Entry]:
    """The modules that a class holds or a function returns. The variables of that function are unknown."""
    for node in outer.body:
        if type(node) is not ast.ClassDef or holds(node, reached) or any(part in m.reached for part in node.body):
            continue
        parts = list(walk(outer))
        returned = {x.value.id for x in parts if type(x) is ast.Return and type(x.value) is ast.Name}
        if holds(node, m.report.ops[source.path]) and (type(outer) is ast.ClassDef or node.name in returned):
            bound = [x.arg for x in parts if type(x) is ast.arg]
            bound += [x.id for x in parts if type(x) is ast.Name and type(x.ctx) is ast.Store]
            scope = Scope(new_names({name: Opaque() for name in bound}), loading.loaded(m, source), source)
            m.enter(Frame(scope, node, is_users=True))
            try:
                m.execute((node,))
            except Raised:
                continue
            finally:
                m.leave()
            yield from _class_entries(m, source, scope, node, None)


def _stateless_entries(
    m: Machine, source: Source, node: ast.ClassDef, reached: Collection[Position]
) -> Iterator[Entry]:
    """A class with no constructor, as one of tests is, only groups its functions."""
    own = [part for part in node.body if type(part) is ast.FunctionDef]
    # Tests that have something to tear down run in a state that is not known.
    if any(part.name in ("__init__", "tearDown") for part in own) or node.decorator_list:
        return
    for method in own:
        if method.name.startswith("_") or method in m.reached or holds(method, reached):
            continue
        if holds(method, m.report.ops[source.path]) and not _may_fail(method):
            cls = held(loading.loaded(m, source), node.name)
            if type(cls) is Class and not cls.is_module and cls.find("__init__") is MISSING:
                trial, options = partial(try_method, m, cls, method.name), Options(is_placed=False)
                vaguer = partial(other_readings, m, trial, [method], options)
                yield Entry(Place(source, method), partial(trial, options), GLANCE, vaguer, is_shallow=True)


def _device_owner_entries(
    m: Machine, source: Source, node: ast.ClassDef, reached: Collection[Position]
) -> Iterator[Entry]:
    """Of a class that is no module and names a GPU, as a trainer does, the outermost methods that lead to new work."""
    own = [part for part in node.body if type(part) is ast.FunctionDef and part.name != "__init__"]
    own = [x for x in own if holds(x, m.report.ops[source.path]) and not holds(x, reached)]
    cls = held(loading.loaded(m, source), node.name) if own else None
    if type(cls) is not Class or cls.is_module or cls.is_open or not _names_gpu(cls):
        return
    if any(_completes(other, node) for other in source.tree.body):
        return
    methods = {name: method for name, _ in methods_of(cls) if type(method := cls.find(name)) is Function}
    calls = {name: attributes_read(method.node) & methods.keys() - {name} for name, method in methods.items()}
    inner = {name for caller, callees in calls.items() if caller != "__init__" for name in callees}
    # Its own methods that have been tried were tried on this class, and inherited ones on another.
    tried = [part for part in node.body if part in m.reached]
    for name, method in methods.items():
        if name not in inner and not name.startswith("_") and method.scope.source not in m.models:
            leads_to = [name]
            for callee in leads_to:
                leads_to += sorted(calls[callee].difference(leads_to))
            if method.node not in tried and any(x.name in leads_to and _has_unchecked_op(m, source, x) for x in own):
                found = _constructor_and(cls, name)
                trial, options = partial(try_method, m, cls, name), Options(is_placed=False)
                vaguer = partial(other_readings, m, trial, found, options)
                yield Entry(Place(source, node), partial(trial, options), WHOLE_JOB, vaguer, is_shallow=True)


def _completes(node: ast.stmt, base: ast.ClassDef) -> bool:
    """Whether it is a subclass with a constructor of its own, which may move what the base has built."""
    is_subclass = type(node) is ast.ClassDef and any(getattr(each, "id", "") == base.name for each in node.bases)
    return is_subclass and any(getattr(part, "name", "") == "__init__" for part in ast.iter_child_nodes(node))


def _has_unchecked_op(m: Machine, source: Source, node: ast.FunctionDef) -> bool:
    checked = {position_of(place.node) for place, bits in m.ops.items() if place.source is source and bits & DEVICES}
    return holds(node, m.report.ops[source.path].keys() - checked)


def _names_gpu(cls: Class) -> bool:
    """Whether a constructor picks a GPU, or is told of a device."""
    for owner in (cls, *cls.ancestors):
        if type(method := owner.attributes.get("__init__")) is Function and not is_stand_in(method.scope.source):
            lines = method.scope.source.lines[method.node.lineno - 1 : method.node.end_lineno]
            uses = device_uses(method.node)
            if any("cuda" in line for line in lines) or uses.names or uses.asked:
                return True
            body = owner.place.node if owner.place else method.node
            if any(is_device(*pair, method.node, body) for pair in with_defaults(method.node)):
                return True
    return False


def _may_fail(node: ast.FunctionDef) -> bool:
    """Whether it is a test that is not expected to pass, or one that replaces code through pytest or `mock`."""
    for part in walk(node):
        match part:
            case ast.Attribute(attr="xfail" | "expectedFailure" | "setattr" | "setitem" | "patch") | ast.Name("patch"):
                return True
    parts = (part for decorator in node.decorator_list for part in walk(decorator))
    return any(type(part) is ast.Attribute and part.attr == "skip" for part in parts)


def _is_left(node: ast.stmt, left: Sequence[Position] | None) -> bool:
    return left is None or holds(node, left)


def holds(node: ast.stmt, ops: Iterable[Position]) -> bool:
    return any(node.lineno <= position[0] <= (node.end_lineno or 0) for position in ops)


def _class_entries(
    m: Machine, source: Source, inner: Scope | None, node: ast.ClassDef, left: Sequence[Position] | None
) -> Iterator[Entry]:
    own = {part.name: part for part in node.body if type(part) is ast.FunctionDef}
    if not own or type(cls := held(inner or loading.loaded(m, source), node.name)) is not Class:
        return
    if node.col_offset and (cls.place is None or cls.place.node is not node):
        return  # The other arm has defined it.
    if not cls.is_module and any(_completes(other, node) for other in source.tree.body):
        return
    if (variant := _variant_of(source, node)) and type(other := held(loading.loaded(m, source), variant)) is Class:
        cls = other
    names = ["forward"] if cls.is_module and type(cls.find("forward")) is Function else []
    for name, method in own.items():
        if name != "forward" and _is_left(method, left):
            if (cls.is_module and (name in STEPS or name == "__call__")) or _means_gpu(source, method):
                names.append(name)
    for name in names:
        if name == "forward" or own[name] not in m.reached:
            is_placed = name in STEPS or not _moves_its_arguments(own[name])
            found = _constructor_and(cls, name)
            place, trial = Place(source, own.get(name, node)), partial(try_method, m, cls, name)
            yield from _with_options(m, place, trial, found, node, is_placed, cls)
    if "forward" in names and type(initialise := cls.find("__init__")) is Function:
        required = [parameter for parameter, default in with_defaults(initialise.node)[1:] if default is None]
        found = _constructor_and(cls, "forward")
        if any(x.annotation and settings_class(m, initialise.scope, x) for x in required):
            trial, options = partial(try_method, m, cls, "forward"), Options(has_settings=True)
            vaguer = partial(other_readings, m, trial, found, options)
            yield Entry(Place(source, own.get("forward", node)), partial(trial, options), LIBRARY, vaguer)
        for mode in modes(initialise.node)[:MAX_OPTIONS_TRIED]:
            trial, options = partial(try_method, m, cls, "forward"), Options(mode=mode)
            vaguer = partial(_readings_of_mode, m, trial, found, options)
            place = Place(source, own.get("forward", node))
            yield Entry(place, partial(trial, options), GLANCE, vaguer, is_shallow=True)
    unseen = m.report.ops[source.path] if left is None else left
    for name, method in own.items() if cls.is_module else ():
        if name not in names and method not in m.reached and holds(method, unseen):
            if name in _called_while_building(source) or _only_tests_itself(method):
                continue
            if not (name := _public_way_to(m, cls, name, own)) or name in names:
                continue
            names.append(name)
            found = _constructor_and(cls, name)
            is_placed = bool(found) and not _moves_its_arguments(found[-1])
            trial, options = partial(try_method, m, cls, name), Options(is_placed=is_placed)
            vaguer = partial(other_readings, m, trial, found, options)
            yield Entry(Place(source, method), partial(trial, options), GLANCE, vaguer, is_shallow=True)


def _public_way_to(m: Machine, cls: Class, name: str, own: Collection[str]) -> str:
    """The method itself, or for a private one an inherited method that calls it, as `sample` does `_sample`."""
    if not name.startswith("_"):
        return name
    for other, _ in methods_of(cls):
        if other not in own and other != "forward" and not other.startswith("_"):
            method = cls.find(other)
            if (
                type(method) is Function
                and method.scope.source not in m.models
                and name in attributes_read(method.node)
            ):
                return other
    return ""


def _constructor_and(cls: Class, method: str) -> list[FunctionNode]:
    found = [each.function if type(each) is Descriptor else each for each in map(cls.find, ("__init__", method))]
    return [each.node for each in found if type(each) is Function]


def _variant_of(source: Source, base: ast.ClassDef) -> str:
    """A subclass that only sets the constants of a base that its file never builds, which may be placeholders."""
    for node in source.tree.body:
        if type(node) is ast.ClassDef and [getattr(each, "id", "") for each in node.bases] == [base.name]:
            if all(type(part) is ast.Assign for part in node.body) and source.text.count(f"{base.name}(") == 1:
                return node.name
    return ""


def _readings_of_mode(
    m: Machine, trial: Trial, nodes: Sequence[FunctionNode], options: Options, suspect: Suspect
) -> Iterator[Callable[[], object]]:
    """A mode need not go with the other defaults, so a mistake in sizes or types has to show without it too."""
    if suspect.finding.code in EXACT:
        yield partial(trial, options._replace(mode=None))
    yield from other_readings(m, trial, nodes, options, suspect)


def _only_tests_itself(method: ast.FunctionDef) -> bool:
    """Whether it needs nothing, keeps and trains nothing, and gives at most a size. That is run before any move."""
    if any(default is None for _, default in with_defaults(method)[1:]):
        return False
    for node in walk(method):
        match node:
            case ast.Return(ast.Subscript(ast.Attribute(attr="shape")) | ast.Call(ast.Attribute(attr="size"))):
                return True
            case ast.Return(ast.expr()) | ast.Yield() | ast.Attribute(attr="backward") | ast.Attribute(ctx=ast.Store()):
                return False
    return any(type(node) is ast.Assert or getattr(node, "id", "") == "print" for node in walk(method))


@lru_cache(maxsize=8)
def _called_while_building(source: Source) -> frozenset[str]:
    """The methods that the file's constructors call, such as one that probes for a size. That is before any move."""
    classes = [node for node in source.tree.body if type(node) is ast.ClassDef]
    builders = [part for node in classes for part in node.body if getattr(part, "name", "") == "__init__"]
    calls = [node.func for builder in builders for node in walk(builder) if type(node) is ast.Call]
    return frozenset(callee.attr for callee in calls if type(callee) is ast.Attribute)


def _means_gpu(source: Source, node: ast.FunctionDef) -> bool:
    """Whether a public function reads the device of an argument. A helper of tests is only for those."""
    if (node.name.startswith("_") and node.name != "__call__") or source.holds_tests:
        return False
    if not any(".device" in line or ".is_cuda" in line for line in source.lines[node.lineno - 1 : node.end_lineno]):
        return False
    return not device_uses(node).asked.isdisjoint(parameter.arg for parameter, _ in with_defaults(node))


def _moves_its_arguments(method: FunctionNode) -> bool:
    """Whether it knows only its object's device, and brings tensors there. They may then come from anywhere."""
    parameters = [parameter.arg for parameter, _ in with_defaults(method)]
    if not device_uses(method).asked.isdisjoint(parameters[1:]) or getattr(method, "name", "") == "__call__":
        return False
    for node in walk(method):
        match node:
            case ast.Attribute(attr="to") | ast.Call(args=[_, ast.Attribute(attr="device")]):
                return True
    return False


def _with_options(
    m: Machine,
    place: Place,
    trial: Trial,
    nodes: Sequence[FunctionNode],
    whole: ast.ClassDef | ast.FunctionDef,
    is_placed: bool = True,
    cls: Class | None = None,
) -> Iterator[Entry]:
    """`nodes` are the functions whose parameters are the options, and `whole` is the definition that is tried."""
    defaults = [default for node in nodes for _, default in with_defaults(node)]
    ways = [Options(kinds, empties=kinds is _ALL, is_placed=is_placed) for kinds in (_ALL, _FLAGS, ())]
    counts = {sum(map(options.opens, defaults)): options for options in ways}
    if len(counts) == 1 and nodes and "training" in attributes_read(nodes[-1]):
        counts[1] = Options(_FLAGS, is_placed=is_placed)  # Its mode is a flag too.
    is_part = is_thrifty(m) and is_checked(m, place)
    for _, options in sorted(counts.items()):
        # With only the flags open, sizes stay known. That is worth a trial of its own where a trial is cheap.
        if options.kinds is _FLAGS and len(counts) == 3 and cls and m.costs.get(cls, 0) > 4 * DEAR_PART:
            continue
        if (options.kinds or is_part) and is_thrifty(m):
            helpers = [node for node in place.source.tree.body if node in m.reached]
            if not hides_work(m, [whole, *helpers]):
                continue
        vaguer = partial(other_readings, m, trial, nodes, options)
        yield Entry(place, partial(trial, options), LIBRARY, vaguer, is_shallow=bool(options.kinds) or is_part)
