"""A module's names as a dict, which is what `globals()`, `vars(module)` and `module.__dict__` give."""

from __future__ import annotations

from functools import partial

from typednn._check.machine import Machine
from typednn._check.python.assignment import STARRED, from_starred, held
from typednn._check.values.objects import (
    MISSING,
    Class,
    Deferred,
    Function,
    Gap,
    Imported,
    Instance,
    Map,
    Native,
    Opaque,
    Scope,
    Tensor,
)


def forget_tensors(m: Machine, scope: Scope) -> None:
    """Any of its variables may have been assigned to. Only those that hold tensors are given up."""
    for name, value in list(scope.names.items()):
        if type(value) is Tensor:
            m.write(scope.names, name, Opaque())


def namespace_of(scope: Scope, module: Imported | None = None) -> Instance:
    def found(m: Machine, name: object) -> object:
        if type(name) is not str or name == STARRED:
            return Opaque()
        if module:
            return m.attribute(module, name)
        return from_starred(m, scope, name) if (value := held(scope, name)) is MISSING else value

    def get(m: Machine, _: object, name: object, default: object = None) -> object:
        if (value := found(m, name)) is not MISSING:
            return value
        return Opaque() if STARRED in scope.names else default

    def contains(m: Machine, _: object, name: object) -> object:
        is_there = name in scope.names or ((value := found(m, name)) is not MISSING and type(value) is not Opaque)
        return is_there or Opaque("bool")

    def update(m: Machine, _: object, entries: object = (), /, **keywords: object) -> None:
        added = m.call(m.external("builtins.dict"), (entries,), keywords)
        for name, value in added.items() if type(added) is Map else ():
            if type(name) is str:
                m.write(scope.names, name, value)
            elif type(value) not in (Class, Function, Gap):
                forget_tensors(m, scope)

    def entries() -> Map:
        """Imported names are left out, as looking them up would run their modules."""
        names = Map(
            (name, value) for name, value in scope.names.items() if type(value) is not Deferred and name != STARRED
        )
        names[Gap((Opaque("str"),))] = Gap((Opaque(),))
        return names

    methods: dict[object, object] = {
        **{
            name: Native(lambda m, _, name=name: m.call_method(entries(), name)) for name in ("keys", "values", "items")
        },
        "__getitem__": Native(partial(get, default=Opaque())),
        "get": Native(get),
        "__contains__": Native(contains),
        "__setitem__": Native(lambda m, view, name, value: update(m, view, ((name, value),))),
        "update": Native(update),
    }
    return Instance(Class("dict", methods, is_open=True), Map())
