"""Python's built-in functions and classes."""

from __future__ import annotations

import ast
import builtins
import itertools
from collections.abc import Callable
from functools import partial, reduce
from types import FunctionType, GeneratorType
from typing import Any, Final

from typednn._check.machine import Machine, Raised
from typednn._check.python import classes, containers, generators, methods, operators
from typednn._check.python.assignment import held
from typednn._check.python.conditions import as_condition, negated, secret_of, truth
from typednn._check.python.constants import compute, formatted, unknown_from
from typednn._check.python.escapes import change_by_name, hand_over, waiting_methods
from typednn._check.python.instances import is_instance, is_subclass, python_class
from typednn._check.python.loops import counter, loop_over
from typednn._check.python.namespaces import namespace_of
from typednn._check.search import stops
from typednn._check.search.limits import MAX_ROUNDS
from typednn._check.tensors import ops
from typednn._check.tensors.translation import sizes_of
from typednn._check.values import stored
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import any_of, copied, length_of
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    Gap,
    Imported,
    Instance,
    Items,
    Kind,
    Map,
    Native,
    Opaque,
    Record,
    Seq,
    Sizes,
    Super,
    Tensor,
    has_gap,
    is_module,
    kind_of,
    samples,
    unknown_items,
)
from typednn._check.values.views import refresh
from typednn._rules import table
from typednn._rules.libraries import ArrayValue
from typednn._rules.structs import replace

# Nearly all that these hold has a rule or a stand-in, so another name is likelier to be one of the project's own.
_KNOWN_BY_NAME: Final = tuple(map(External, ("torch.nn", "torch.nn.functional", "torch.optim")))
_NOT_OF_ARRAYS: Final = ("to", "cuda", "cpu", "detach", "numpy", "keys", "items", "__call__")
# No tensor has these, by which programs tell containers from tensors.
_OF_CONTAINERS: Final = ("keys", "items", "get", "append", "extend", "_fields", "_asdict", "__dataclass_fields__")


def _len(m: Machine, value: object) -> object:
    match value := ops.if_surely_tensor(m, containers.contents(value, unless="__len__")):
        case Tensor():
            return containers.get_item(m, sizes_of(m, value), 0)
        case Seq(items, "set") if not value.pending and len(items) > 1 and Opaque in map(type, items):
            return unknown_from("int", "len", *items)  # Some may be equal.
        case Seq():
            return length_of(refresh(m, value))
        case tuple():
            return length_of(value)
        case Map():
            return Opaque("int") if value.is_open else len(m.items(value))
        case str() | range() if not value[2**62 :]:
            return len(value)
        case Instance() if value.cls.find("__len__") is not MISSING:
            return m.call_method(value, "__len__")
        case Opaque():
            return value.derive("int", "len")
    length = ops.call_method(m, value, "__len__", (), {}) if ops.has_rules(value) else None
    return length if kind_of(length) == "int" else Opaque("int")


def _range(m: Machine, *bounds: object) -> object:
    numbers = [bound for bound in bounds if isinstance(bound, int)]
    if 0 < len(numbers) == len(bounds) <= 3 and numbers[2:] != [0]:
        return range(*numbers)
    start = bounds[0] if len(bounds) > 1 else 0
    if type(start) is int and len(bounds) < 3:
        return Seq((start, Gap((counter(m, start + 1),))))
    return Seq(unknown_items("int"))


def _enumerate(m: Machine, iterable: object, start: object = 0) -> Seq:
    if generators.is_pending(iterable := generators.iterator_of(m, iterable)):
        return generators.lazily(partial(_counted, m, iterable, start))
    return containers.iterator_over(m, (iterable,), partial(_numbered, m, start))


def _numbered(m: Machine, start: object, items: Items) -> Items:
    if items and type(first := items[0]) is Gap and type(start) is int:
        # The first round is often set apart by its count.
        items = (*(copied(m, item, {}, modules=False) for item in first.group), *items)
    pairs: list[object] = []
    for at, item in enumerate(items):
        count = start + at if type(start) is int else None
        if type(item) is Gap:
            pairs.append(Gap(tuple((counter(m, count), each) for each in item.group), item.length))
        else:
            pairs.append((counter(m, count) if count is None or has_gap(items[:at]) else count, item))
    return tuple(pairs)


def _counted(m: Machine, iterable: object, start: object, on_yield: generators.OnYield) -> None:
    # In the journal, so that a loop which stands for many rounds makes the count unknown.
    state = Map([("count", start)])

    def one_round(item: object) -> None:
        count = state["count"]
        m.write(state, "count", operators.binary(m, "add", count, 1))
        on_yield((count, item))

    loop_over(m, iterable, one_round)


def _zip(m: Machine, *iterables: object, strict: object = False) -> Seq:
    if has_gap(iterables):
        # As in `zip(*batch)`: any number of rows, which tell the columns if they are all of one length.
        row = any_of(m, iterables)
        fields = m.items(row) if isinstance(row, tuple | Seq) else unknown_items()
        return Seq(unknown_items() if has_gap(fields) else tuple((Gap((field,)),) for field in fields), "iterator")
    iterables = tuple(generators.iterator_of(m, iterable) for iterable in iterables)
    if any(map(generators.is_pending, iterables)):
        return generators.lazily(lambda on_yield: loop_over(m, _zip_now(m, iterables), on_yield))
    return _zip_now(m, iterables)


def _zip_now(m: Machine, iterables: tuple[object, ...]) -> Seq:
    if len(iterables) > 1 and len(set(map(id, iterables))) < len(iterables):
        if any(type(x) is Seq and x.kind == "iterator" for x in iterables):
            # As in `zip(*[iter(items)] * 2)`, the columns share the items out.
            return Seq((Gap((tuple(Opaque() for _ in iterables),)),), "iterator")
    return containers.iterator_over(m, iterables, partial(_rows, m))


def _rows(m: Machine, *columns: Items) -> Items:
    rows: list[Any] = []
    for at in range(min((len(column) for column in columns if not has_gap(column)), default=0)):
        rows.append(tuple(containers.get_item(m, column, at) for column in columns))
    if columns and all(map(has_gap, columns)):
        rows += itertools.takewhile(lambda row: not has_gap(row), zip(*columns, strict=False))
        if not rows and any(is_module(column[0]) for column in columns):
            # A layer is followed only while it is not joined with others.
            return (
                tuple(containers.get_item(m, column, 0) for column in columns),
                Gap((tuple(any_of(m, column[not has_gap(column[:1]) :]) for column in columns),)),
            )
        rows.append(Gap((tuple(any_of(m, column[len(rows) :]) for column in columns),)))
    return tuple(rows)


def _map(m: Machine, function: object, *iterables: object) -> Seq:
    def produce(on_yield: generators.OnYield) -> None:
        if len(iterables) == 1:
            loop_over(m, iterables[0], lambda item: on_yield(m.call(function, (item,))))
        else:
            loop_over(m, _zip(m, *iterables), lambda row: on_yield(m.call(function, m.items(row))))

    return generators.lazily(produce, function.node if type(function) is Function else m.frame.node)


def _filter(m: Machine, function: object, iterable: object) -> Seq:
    def keep(on_yield: generators.OnYield, item: object) -> None:
        if truth(m, item if function is None else m.call(function, (item,))):
            on_yield(item)

    return generators.lazily(lambda on_yield: loop_over(m, iterable, partial(keep, on_yield)))


def _iter(m: Machine, iterable: object) -> object:
    if type(iterable) is Instance and iterable.cls.find("__next__") is not MISSING:
        return iterable if (iterator := m.call_method(iterable, "__iter__")) is MISSING else iterator
    iterable = generators.iterator_of(m, iterable)
    if type(iterable) is Seq and iterable.kind == "iterator":
        return iterable
    return containers.iterator_over(m, (iterable,))


def next_item(m: Machine, iterator: object, default: object = MISSING) -> object:
    if type(iterator) is Instance and iterator.cls.find("__next__") is not MISSING:
        return m.call_method(iterator, "__next__")
    if type(iterator) is not Seq:
        return any_of(m, m.items(iterator))
    generators.prepare(m, iterator)
    if not iterator.items:
        return m.fail("StopIteration") if default is MISSING else default
    if type(first := iterator.items[0]) is Gap:
        if len(first.group) > 1:
            m.write(vars(iterator), "items", (*first.group[1:], *iterator.items))
        item = first.group[0] if first.group else Opaque()
        if type(item) is Opaque and not (item.on_gpu or item.on_cpu):
            # What is learnt of one item says nothing of the next.
            return replace(item, derived={}, parent=item, name="", is_lasting=False)
        return copied(m, item, {}, modules=False)
    m.write(vars(iterator), "items", iterator.items[1:])
    return first


def _reversed(m: Machine, sequence: object) -> object:
    if type(sequence) is Instance and sequence.cls.find("__reversed__") is not MISSING:
        return m.call_method(sequence, "__reversed__")
    if type(sequence) is range:
        return Seq(m.items(sequence[::-1]) if not sequence[MAX_ROUNDS:] else unknown_items("int"), "iterator")
    return containers.iterator_over(m, (sequence,), lambda items: items[::-1])


def _sum(m: Machine, iterable: object, start: object = 0) -> object:
    items = m.items(iterable)
    total = reduce(partial(operators.binary, m, "add"), samples(items), start)
    return Opaque(kind_of(total)) if has_gap(items) and type(total) is not Tensor else total


def _extreme(pick: Callable[..., object], m: Machine, *given: object, **settings: object) -> object:
    items = m.items(given[0]) if len(given) == 1 else given
    hand_over(m, (settings.get("key"), items))
    if has_gap(items) or settings or not all(type(item) in (int, float, str, Opaque) for item in items):
        item = any_of(m, items)
        return Opaque(kind_of(item)) if type(item) in (int, float, str) else item
    return compute(m, pick, items, kind_of(any_of(m, items))) if len(items) > 1 else any_of(m, items)


def _any(m: Machine, iterable: object) -> object:
    flags = [as_condition(m, item) for item in samples(containers.some_items_of(m, iterable))]
    unknown = [flag for flag in flags if type(flag) is Opaque]
    return any(flag is True for flag in flags) or (bool(unknown) and unknown_from("bool", "any", *unknown))


def _all(m: Machine, iterable: object) -> object:
    items = samples(containers.some_items_of(m, iterable))
    return negated(_any(m, tuple(negated(as_condition(m, item)) for item in items)))


def _sorted(m: Machine, iterable: object, key: object = None, reverse: object = False) -> object:
    items = m.items(iterable)
    hand_over(m, (key, items))
    if key is None and type(ordered := compute(m, sorted, (items,), keywords={"reverse": reverse})) is Seq:
        return ordered
    return Seq((Gap((any_of(m, items),)),) if len(items) > 1 else items)


def _number(kind: Kind, m: Machine, value: object = 0, *base: object) -> object:
    if base:
        return compute(m, int, (value, *base), kind)
    if type(value) is Instance and value.cls.find(f"__{kind}__") is not MISSING:
        return m.call_method(value, f"__{kind}__")
    if isinstance(value, ArrayValue) and value.number is not None:
        value = value.number
    if type(value) is Tensor:
        ops.call_method(m, value, "item", (), {})
        return secret_of(value).derive(kind, kind)
    return value if kind_of(value) == kind else compute(m, getattr(builtins, kind), (value,), kind)


def _abs(m: Machine, value: object) -> object:
    return operators.unary(m, "abs", value)


def _round(m: Machine, number: object, ndigits: object = None) -> object:
    return compute(m, round, (number,), "int") if ndigits is None else Opaque(kind_of(number))


def _dict(m: Machine, other: object = (), /, **keywords: object) -> Map:
    entries = Map()
    methods.update(m, entries, other, **keywords)
    return entries


def _getattr(m: Machine, owner: object, name: object, default: object = MISSING) -> object:
    if type(name) is not str:
        prefix = name.prefix if type(name) is Opaque else ""
        if type(owner) is Instance and (prefix or _is_called_at_once(m)):
            hand_over(m, waiting_methods(m, owner, prefix))
        elif type(owner) is Tensor and _is_called_at_once(m):
            change_by_name(m, owner, "resize_")
        # What a module of Python's holds is most likely a class or a function, and no part of some model.
        return Opaque(aliases=() if type(owner) in (Imported, External) else (owner,))
    value = _attribute(m, owner, name)
    if type(owner) is Opaque and default is not MISSING and type(value) is Opaque and not owner.free:
        return Opaque()
    return value if value is not MISSING else m.fail("AttributeError") if default is MISSING else default


def _is_called_at_once(m: Machine) -> bool:
    parts = ast.walk(m.frame.statement) if m.frame.statement and m.frame.is_users else ()
    return any(type(part) is ast.Call and part.func is m.frame.node for part in parts)


def _attribute(m: Machine, owner: object, name: str) -> object:
    run = m.run
    was_asking, run.is_asking = run.is_asking, True
    try:
        return m.attribute(owner, name)
    except Raised:
        return MISSING
    finally:
        run.is_asking = was_asking


def _hasattr(m: Machine, owner: object, name: object) -> object:
    value = _attribute(m, owner, name) if type(name) is str else Opaque()
    if (
        type(owner) is Instance
        and type(name) is str
        and (name in owner.attributes or owner.cls.find(name) is not MISSING)
    ):
        return value is not MISSING
    if type(owner) is Tensor and type(value) is Opaque and name in _OF_CONTAINERS:
        return False
    if type(name) is str and (cls := _exact_class(owner)):
        return methods.instances_have(cls, name)
    if type(owner) is ArrayValue and (owner.dtype or owner.is_a("numpy.ndarray")) and name in _NOT_OF_ARRAYS:
        return False
    if type(owner) is ArrayValue and name in ("__len__", "__iter__") and not owner.is_a("numpy.ndarray"):
        return Opaque("bool")
    if type(value) is External and owner in _KNOWN_BY_NAME and not table.has_rule(value.name):
        return m.lasting((value, "exists"), Opaque("bool", was=False))
    if type(owner) is External:
        return type(value) is not External or owner.name.startswith("torch") or unknown_from("bool", Opaque())
    return value.derive("bool", "exists") if type(value) is Opaque else value is not MISSING


def _exact_class(value: object) -> type | None:
    """A class of Python's with the same attributes, for the values that are modelled with more than they have."""
    if type(value) is External:
        return FunctionType if table.has_rule(value.name) else None
    if type(value) is Seq:
        return GeneratorType if value.kind == "iterator" else python_class(value)
    return None


def _type(m: Machine, value: object, *parts: object) -> object:
    if len(parts) == 2:
        return classes.new_class(m, None, value, *parts)
    if type(value) is Class and type(meta := value.find(Hidden.METACLASS)) is Class:
        return meta
    if isinstance(value, Instance | Record) and value.cls:
        return value.cls
    if type(value) is Sizes:
        return m.external("torch.Size")
    if type(value) is Tensor:
        return m.external("torch.nn.Parameter" if value.is_parameter else "torch.Tensor")
    if type(value) is ArrayValue and value.is_a("numpy.ndarray"):
        return m.external("numpy.ndarray")
    cls = python_class(value)
    found = m.external(f"builtins.{cls.__name__}") if cls else MISSING
    return unknown_from("any", "type", value) if found is MISSING else found


def _super(m: Machine, cls: object = None, receiver: object = None) -> object:
    frame = m.frame
    after = cls or (frame.function and frame.function.owner)
    return Super(after, receiver or frame.receiver) if type(after) is Class else Opaque(harmless=True)


def _locals(m: Machine) -> object:
    scope = m.frame.scope
    if scope.parent is None:
        return namespace_of(scope)
    names = Map((name, held(scope, name)) for name in list(scope.names) if type(name) is str)
    # Python also lists the outer names that the function uses.
    return names if scope.parent.parent is None and not scope.defines else Opaque()


def _vars(m: Machine, value: object = MISSING) -> object:
    if value is MISSING:
        return _locals(m)
    if type(value) is Instance:
        return value.attributes
    if type(value) is Opaque:
        stored.forget(m, value)
    return m.attribute(value, "__dict__") if type(value) is Imported else Opaque()


def _dir(m: Machine, value: object) -> object:
    """Without the names that the object has from a library."""
    if type(value) is not Instance or value.cls.is_open or value.attributes.is_open:
        return Seq(unknown_items("str"))
    own = [
        cls.attributes for cls in (value.cls, *value.cls.ancestors) if cls.place and cls.place.source not in m.models
    ]
    tables = [value.attributes.get(name) for name in ("_parameters", "_buffers", "_modules")]
    stores = [value.attributes, *own, *(table for table in tables if type(table) is Map)]
    return Seq(tuple(sorted({name for store in stores for name in store if type(name) is str})))


def _callable(m: Machine, value: object) -> object:
    if type(value) is Instance:
        return value.cls.find("__call__") is not MISSING
    if type(value) is Opaque or (ops.has_rules(value) and type(value) not in (Tensor, ArrayValue)):
        return unknown_from("bool", "callable", value)
    return isinstance(value, Function | Native | Bound | Class | External | Descriptor)


def _exit(m: Machine, *_: object) -> None:
    stops.fail(m, m.external("builtins.SystemExit"), "the script exits here")


_FUNCTIONS: Final[dict[str, Callable[..., object]]] = {
    "abs": _abs,
    "all": _all,
    "any": _any,
    "callable": _callable,
    "delattr": lambda m, owner, name: m.set_attribute(owner, name, MISSING),
    "dir": _dir,
    "divmod": lambda m, a, b: (operators.binary(m, "floordiv", a, b), operators.binary(m, "mod", a, b)),
    "enumerate": _enumerate,
    "exit": _exit,
    "filter": _filter,
    "getattr": _getattr,
    "globals": lambda m: namespace_of(m.frame.scope.top),
    "locals": _locals,
    "hasattr": _hasattr,
    "isinstance": is_instance,
    "issubclass": is_subclass,
    "iter": _iter,
    "len": _len,
    "map": _map,
    "max": partial(_extreme, max),
    "min": partial(_extreme, min),
    "next": next_item,
    "pow": lambda m, base, exp: operators.binary(m, "pow", base, exp),
    "quit": _exit,
    "reversed": _reversed,
    "round": _round,
    "setattr": lambda m, owner, name, value: m.set_attribute(owner, name, value),
    "sorted": _sorted,
    "sum": _sum,
    "super": _super,
    "vars": _vars,
    "classmethod": lambda m, function: Descriptor("classmethod", function),
    "staticmethod": lambda m, function: Descriptor("staticmethod", function),
    "property": lambda m, fget, fset=None, *_, **__: Descriptor("property", fget, fset),
}
_CLASSES: Final[dict[str, Callable[..., object]]] = {
    "bool": lambda m, value=False: as_condition(m, value),
    "NoneType": lambda m: None,
    "dict": _dict,
    "float": partial(_number, "float"),
    "frozenset": lambda m, iterable=(): containers.set_of(m.items(iterable)),
    "int": partial(_number, "int"),
    "list": lambda m, iterable=(): Seq(m.items(iterable)),
    "range": _range,
    "set": lambda m, iterable=(): containers.set_of(m.items(iterable)),
    "slice": lambda m, first, *others: slice(first, *others[:2]),
    "str": lambda m, value="": formatted(m, value),
    "tuple": lambda m, iterable=(): tuple(m.items(iterable)),
    "type": _type,
}
BUILTINS: Final[dict[str, object]] = {
    **{name: Native(run) for name, run in _FUNCTIONS.items()},
    **{name: Native(run, class_name=f"builtins.{name}") for name, run in _CLASSES.items()},
    "zip": Native(_zip, takes_gaps=True),
    "Ellipsis": ...,
}
