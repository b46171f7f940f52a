"""Functions that are handed to code which is not followed, such as a thread or a hook, and may be called at any time.

Their bodies are read and not run, since neither their arguments nor the moment is known. What they may write to is
forgotten.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Final, NamedTuple

from typednn._check.machine import Machine
from typednn._check.project.nodes import walk
from typednn._check.python import generators
from typednn._check.values.hidden import visible
from typednn._check.values.joining import any_of, forget, forget_placement
from typednn._check.values.objects import (
    MISSING,
    Bound,
    External,
    Function,
    FunctionNode,
    Gap,
    Instance,
    Items,
    Map,
    Opaque,
    Scope,
    Seq,
    Tensor,
    samples,
)
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.table import RESHAPING
from typednn._rules.values import TensorValue

CHANGING_METHODS: Final = frozenset(
    {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "reverse", "sort", "add", "discard"}
    | {"update", "setdefault", "__setitem__", "__delitem__"}
)
_CALLS_FOLLOWED: Final = 3
_MOST_VALUES: Final = 32


class _Effects(NamedTuple):
    outer_names: frozenset[str]
    targets: tuple[ast.Attribute | ast.Subscript, ...]
    calls: tuple[ast.Call, ...]
    # For each local name, the expressions that it is bound to, or to whose items.
    sources: dict[str, list[ast.expr]]


@lru_cache(maxsize=1024)
def _effects(node: FunctionNode) -> _Effects:
    parts = list(walk(node))
    sources: dict[str, list[ast.expr]] = {}
    for part in parts:
        match part:
            case ast.Assign([target, *_], value) | ast.For(target, value) | ast.comprehension(target, value):
                for name in walk(target):
                    if type(name) is ast.Name and type(name.ctx) is ast.Store:
                        sources.setdefault(name.id, []).append(value)
    return _Effects(
        frozenset(name for part in parts if isinstance(part, ast.Global | ast.Nonlocal) for name in part.names),
        tuple(p for p in parts if isinstance(p, ast.Attribute | ast.Subscript) and type(p.ctx) is not ast.Load),
        tuple(part for part in parts if type(part) is ast.Call),
        sources,
    )


def hand_over(m: Machine, values: Iterable[object]) -> None:
    """The values are the arguments of a call that is not followed."""
    given, reader = samples(values), None
    for value in given:
        if type(value) is Seq and value.kind == "iterator":
            generators.prepare(m, value)
            if value.items:
                m.write(vars(value), "items", (Gap((any_of(m, value.items),)),))
        elif type(value) in (Function, Bound, Instance):
            reader = reader or _Reader(m)
            reader.read(value, lambda: given, _CALLS_FOLLOWED)
            if type(value) is Instance and value.cls.place and value.cls.place.source not in m.models:
                # The library of a base that cannot be read calls what the class overrides, as a handler's `emit`.
                methods = waiting_methods(m, value) if value.cls.is_open and not value.cls.is_module else []
                for method in (*methods, *(Bound(value.cls.find(name), value) for name in ("__str__", "__repr__"))):
                    reader.read(method, tuple, 1)
        elif type(value) is External and value.name.startswith("torch.Tensor."):
            for receiver in _with_items(given):
                change_by_name(m, receiver, value.name.rpartition(".")[2])


class _Reader:
    def __init__(self, m: Machine) -> None:
        self._m = m
        # For each function and object that it was read with, how many calls were followed from it.
        self._done: dict[tuple[Function, int], int] = {}

    def read(self, callee: object, arguments: Callable[[], Items], depth: int) -> None:
        """Each parameter may be any of the arguments, or an item of one."""
        receiver: object = MISSING
        if type(callee) is Instance and not callee.cls.is_module:
            # A `functools.partial` holds its function.
            callee = callee.attributes.get("func") or Bound(callee.cls.find("__call__"), callee)
        if type(callee) is Bound and callee.function is not MISSING:
            receiver, callee = callee.receiver, callee.function
            if isinstance(receiver, Seq | Map):
                forget(self._m, (receiver,))
            elif type(receiver) is Instance and any(receiver.cls.find(name) is callee for name in MODULE_MOVES):
                forget_placement(self._m, (receiver,))
        if type(callee) is not Function or self._done.get((callee, id(receiver)), 0) >= depth:
            return
        self._done[callee, id(receiver)] = depth
        spec, effects = callee.node.args, _effects(callee.node)
        self._m.step(1 + (len(effects.calls) + len(effects.sources)) // 2)
        parameters = [parameter.arg for parameter in spec.posonlyargs + spec.args + spec.kwonlyargs]
        given = _with_items(arguments())
        names: dict[object, object] = {name: (callee.defaults.get(name), *given) for name in parameters}
        if receiver is not MISSING and parameters:
            names[parameters[0]] = receiver
        scope = Scope(names, callee.scope, callee.scope.source)
        for name, values in effects.sources.items():
            if name not in effects.outer_names:
                found = [each for value in values for each in self._values(scope, value)]
                names[name] = (names.get(name), *_with_items(tuple(found)))
        for name in effects.outer_names:
            if holder := _holder(callee.scope, name):
                self._forget_slot(holder.names, name)
        for target in effects.targets:
            for owner in self._values(scope, target.value):
                self._written(owner, target)
        for call in effects.calls:
            self._called(scope, call, depth)

    def _values(self, scope: Scope, node: ast.expr) -> tuple[object, ...]:
        """The objects that an expression may be, as far as looking tells."""
        found: list[object] = []
        match node:
            case ast.Name(name) if holder := _holder(scope, name):
                found = [holder.names[name]]
            case ast.Attribute(value, name):
                owners = self._values(scope, value)
                found = [member_of(owner, name) for owner in owners if type(owner) is Instance]
            case ast.Call(function, arguments) if _passes_items_on(function):
                parts = [*arguments, *([function.value] if type(function) is ast.Attribute else [])]
                found = [each for part in parts for each in self._values(scope, part)]
            case ast.Subscript(value):
                for owner in self._values(scope, value):
                    found += owner.values() if type(owner) is Map else owner.items if type(owner) is Seq else ()
        if not found:
            return ()
        for _ in range(2):
            found = [item for each in samples(found) for item in (each if type(each) is tuple else (each,))]
        return samples(found[:_MOST_VALUES])

    def _forget_slot(self, store: dict[object, object], key: object) -> None:
        self._m.write(store, key, Opaque(aliases=(store[key],) if key in store else ()))

    def _written(self, owner: object, target: ast.Attribute | ast.Subscript) -> None:
        match owner, target:
            case Instance(), ast.Attribute(_, name) if owner.cls.is_module and name not in owner.attributes:
                self._m.set_attribute(owner, name, Opaque())
            case Instance(), ast.Attribute(_, name):
                self._forget_slot(owner.attributes, name)
            case Tensor(), ast.Attribute(_, "data"):
                self._m.write(vars(owner), "value", TensorValue())
            case Map(), ast.Subscript(_, ast.Constant(key)):
                self._forget_slot(owner, key)
            case Map() | Seq(), _:
                forget(self._m, (owner,))

    def _called(self, scope: Scope, call: ast.Call, depth: int) -> None:
        def arguments() -> Items:
            parts = (*call.args, *(keyword.value for keyword in call.keywords))
            return tuple(each for part in parts for each in self._values(scope, part))

        for callee in self._values(scope, call.func):
            if type(callee) in (Function, Bound):
                self.read(callee, arguments, depth - 1)
        match call:
            case ast.Call(ast.Name("setattr"), [owner, *_]):
                forget(self._m, self._values(scope, owner))
            case ast.Call(ast.Attribute(owner, method)):
                for receiver in self._values(scope, owner):
                    change_by_name(self._m, receiver, method)


def change_by_name(m: Machine, receiver: object, method: str) -> None:
    """Forgets what a call of this method of Python's or of torch's may change."""
    if isinstance(receiver, Seq | Map) and method in CHANGING_METHODS:
        forget(m, (receiver,))
    elif type(receiver) is Instance and method in MODULE_MOVES:
        forget_placement(m, (receiver,))
    elif type(receiver) is Tensor and RESHAPING.fullmatch(method):
        m.write(vars(receiver), "value", TensorValue(receiver.value.device, receiver.value.dtype))


def _passes_items_on(function: ast.expr) -> bool:
    if type(function) is ast.Attribute:
        return function.attr in ("values", "items", "get", "children", "modules")
    return type(function) is ast.Name and function.id in ("enumerate", "zip", "list", "reversed", "iter", "next")


def _with_items(values: Items) -> Items:
    items = list(values[:_MOST_VALUES])
    for value in values[:_MOST_VALUES]:
        items += value.values() if type(value) is Map else value.items if type(value) is Seq else ()
    return samples(items[:_MOST_VALUES])


def _holder(scope: Scope | None, name: str) -> Scope | None:
    while scope and name not in scope.names:
        scope = scope.parent
    return scope


def member_of(owner: Instance, name: str) -> object:
    """An attribute, without running any of the program's code."""
    for table in (owner.attributes, *map(owner.attributes.get, ("_modules", "_parameters", "_buffers"))):
        if type(table) is Map and name in table:
            return table[name]
    return Bound(owner.cls.find(name), owner)


def waiting_methods(m: Machine, instance: Instance, prefix: str = "") -> list[Bound]:
    """Those that a call by an unknown name, or a method of a base which cannot be read, may lead to."""
    running = {frame.function for frame in m.run.frames}
    own = [entry for cls in (instance.cls, *instance.cls.ancestors) for entry in visible(cls.attributes)]
    return [
        Bound(method, instance)
        for name, method in own
        if type(method) is Function and method not in running and str(name).startswith(prefix)
        if not str(name).startswith("__")
    ]
