"""The value of each kind of expression."""

from __future__ import annotations

import ast
from ast import Attribute, Call, Constant, Name, Starred
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from typednn._check.machine import Frame, Machine
from typednn._check.python import containers, generators, operators
from typednn._check.python.assignment import assign, held, look_up
from typednn._check.python.conditions import test, truth
from typednn._check.python.constants import fill_by_format, formatted
from typednn._check.python.functions import define
from typednn._check.python.loops import comprehend, loop_over
from typednn._check.report.reasons import observe
from typednn._check.search import dependence, stops
from typednn._check.tensors import ops
from typednn._check.values.joining import bounded, forget
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Deferred,
    Items,
    Keywords,
    Map,
    Opaque,
    Scope,
    Seq,
    Tensor,
    new_names,
)
from typednn._rules.op import ANY_KEYWORD

_TRACKED: Final = frozenset({Opaque, Tensor, Seq, Map})


def evaluate(m: Machine, node: Any) -> object:
    # This runs more often than anything else, so it makes as few calls as it can.
    kind, run = type(node), m.run
    value: object
    if kind is Name:
        scope, name = m.frame.scope, node.id
        if name in run.slot_marks:
            dependence.read_name(run, scope, name)
        while (value := scope.names.get(name, MISSING)) is MISSING:
            if scope.parent is None:
                value = look_up(m, scope, name)
                break
            scope = scope.parent
        if type(value) is Deferred:
            value = held(scope, name)
    elif kind is Attribute:
        owner = evaluate(m, node.value)
        m.frame.node, name = node, node.attr
        if name in run.slot_marks:
            dependence.read_attribute(m, owner, name)
        if (value := m.attribute(owner, name)) is MISSING:
            # The member of an enum of strings or numbers stands for its value.
            value = owner if name == "value" and type(owner) in (str, int) else m.fail("AttributeError")
            if owner is None:
                stops.use_none(m)
            elif ops.is_called_for_effect(m, node):
                forget(m, [owner])  # A method that we cannot find may do anything to its object.
        elif type(value) is Opaque and not value.name and type(owner) is not Tensor:
            value.name = name
    elif kind is Call:
        callee, arguments = evaluate(m, node.func), _listed(m, node.args) if node.args else ()
        keywords = _keywords(m, node.keywords) if node.keywords else None
        m.frame.node = node
        value = m.call(callee, arguments, keywords)
    elif kind is Constant:
        return node.value
    else:
        value = _HANDLERS[kind](m, node)
    if type(value) not in _TRACKED and not m.is_observing:
        return value
    unknown = None
    if type(value) is Opaque:
        if value in run.path.values:
            run.rests |= run.path.decided.get(value, 0)
            unknown, value = value, run.path.values[value]
        else:
            if (value.on_gpu or value.on_cpu) and m.frame.is_users:
                value.seen = node
            if not m.is_observing:
                return value
    if type(value) is Tensor:
        if run.marks and (address := id(value.__dict__)) in run.marks:
            run.rests |= run.marks[address]
        if m.frame.is_users:
            value.seen = node
    elif run.marks:
        run.rests |= dependence.of_object(run, value)
    if m.is_observing and m.frame.is_users:
        observe(m, node, value, unknown)
    return value


def _subscript(m: Machine, node: ast.Subscript) -> object:
    owner, index = evaluate(m, node.value), evaluate(m, node.slice)
    m.frame.node = node
    item = containers.get_item(m, owner, index)
    if type(item) is Opaque and not item.name and type(owner) is Opaque:
        if type(index) is str and index.isidentifier():
            item.name = index
        elif type(index) is int and owner.name:
            item.name = f"{owner.name}[{index}]"
    return item


def _slice(m: Machine, node: ast.Slice) -> object:
    lower, upper, step = node.lower, node.upper, node.step
    return slice(lower and evaluate(m, lower), upper and evaluate(m, upper), step and evaluate(m, step))


def _listed(m: Machine, nodes: Sequence[ast.expr]) -> Items:
    items: list[object] = []
    for node in nodes:
        if type(node) is Constant:
            items.append(node.value)
        elif type(node) is Starred:
            items += m.items(evaluate(m, node.value))
        else:
            items.append(evaluate(m, node))
    return tuple(items) if len(items) < 64 else bounded(m, tuple(items))


def _keywords(m: Machine, nodes: Sequence[ast.keyword]) -> Keywords:
    keywords: Keywords = {}
    for keyword in nodes:
        value = node.value if type(node := keyword.value) is Constant else evaluate(m, node)
        if keyword.arg:
            keywords[keyword.arg] = value
        else:
            for key, item in containers.entries_of(m, value).items():
                keywords[key if type(key) is str else ANY_KEYWORD] = item if type(key) is str else _any_entry(value)
    return keywords


def _any_entry(mapping: object) -> Opaque:
    """Of an unknown batch, it is where that is."""
    if type(mapping) is Opaque and not mapping.free:
        entry = Opaque(harmless=mapping.harmless, on_cpu=mapping.on_cpu, made=mapping.made)
        entry.on_gpu = mapping.on_gpu and "if a tensor"
        return entry
    return Opaque()


def _dict(m: Machine, node: ast.Dict) -> object:
    entries = Map()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(m, entries, evaluate(m, value))
        else:
            item = evaluate(m, value)
            entries[key.value if type(key) is Constant else containers.as_key(evaluate(m, key))] = item
    return entries


def _binary(m: Machine, node: ast.BinOp) -> object:
    left, right = evaluate(m, node.left), evaluate(m, node.right)
    m.frame.node = node
    return operators.binary(m, operators.NAMES[type(node.op)], left, right)


def _unary(m: Machine, node: ast.UnaryOp) -> object:
    operand = evaluate(m, node.operand)
    m.frame.node = node
    return operators.unary(m, operators.NAMES[type(node.op)], operand)


def _boolean(m: Machine, node: ast.BoolOp) -> object:
    for part in node.values[:-1]:
        value = evaluate(m, part)
        if truth(m, value, part) == (type(node.op) is ast.Or):
            return value
    return evaluate(m, node.values[-1])


def _choice(m: Machine, node: ast.IfExp) -> object:
    taken = test(m, node.test)
    if m.frame.is_users:
        m.note_side(node, taken, m.run.rests)
    return evaluate(m, node.body if taken else node.orelse)


def _compare(m: Machine, node: ast.Compare) -> object:
    left, result = evaluate(m, node.left), None
    if len(node.ops) == 1:
        right = evaluate(m, node.comparators[0])
        m.frame.node = node
        return operators.compare(m, operators.NAMES[type(node.ops[0])], left, right)
    for operator, side in zip(node.ops, node.comparators, strict=True):
        if result is not None and not truth(m, result, side):
            return False
        right = evaluate(m, side)
        m.frame.node = node
        result, left = operators.compare(m, operators.NAMES[type(operator)], left, right), right
    return result


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.DictComp) -> object:
    result = Map() if isinstance(node, ast.DictComp) else Seq(())

    def emit() -> None:
        if isinstance(result, Map) and isinstance(node, ast.DictComp):
            m.write(result, containers.as_key(evaluate(m, node.key)), evaluate(m, node.value))
        elif isinstance(result, Seq) and not isinstance(node, ast.DictComp):
            containers.extend(m, result, (evaluate(m, node.elt),))

    iterable, frame = evaluate(m, node.generators[0].iter), m.frame
    outside = frame.scope
    frame.scope = Scope(new_names(), outside.parent if outside.defines else outside, outside.source, None, None, True)
    try:
        comprehend(m, node.generators, partial(assign, m), emit, iterable)
    finally:
        frame.scope = outside
    return containers.set_of(m.items(result)) if type(node) is ast.SetComp else result


def _generator(m: Machine, node: ast.GeneratorExp) -> object:
    iterable, outside = evaluate(m, node.generators[0].iter), m.frame
    scope = Scope(new_names(), outside.scope, outside.scope.source, is_comprehension=True)
    frame = Frame(scope, node, outside.is_users, statement=outside.statement)

    def produce(on_yield: generators.OnYield) -> None:
        m.enter(frame)
        try:
            comprehend(m, node.generators, partial(assign, m), lambda: on_yield(evaluate(m, node.elt)), iterable)
        finally:
            m.leave()

    return generators.lazily(produce, node)


def _named(m: Machine, node: ast.NamedExpr) -> object:
    value, scope, name = evaluate(m, node.value), m.frame.scope, node.target.id
    while scope.is_comprehension and scope.parent:
        scope = scope.parent
    m.write((scope.outer or {}).get(name, scope).names, name, value)
    return value


def _text(m: Machine, node: ast.JoinedStr) -> object:
    text: object = ""
    for part in node.values:
        text = operators.binary(m, "add", text, evaluate(m, part))
    return text


def _formatted(m: Machine, node: ast.FormattedValue) -> object:
    value = evaluate(m, node.value)
    if not node.format_spec and node.conversion == -1:
        return formatted(m, value)
    spec = evaluate(m, node.format_spec) if node.format_spec else ""
    if type(spec) is not str or type(value) not in CONSTANTS:
        return Opaque("str")
    conversion = "" if node.conversion == -1 else f"!{node.conversion:c}"
    return fill_by_format(m, f"{{{conversion}:{spec}}}", value)


def _yield(m: Machine, node: ast.Yield) -> object:
    value = node.value and evaluate(m, node.value)
    if on_yield := m.frame.on_yield:
        on_yield(value)
    return Opaque()


def _yield_from(m: Machine, node: ast.YieldFrom) -> object:
    if on_yield := m.frame.on_yield:
        loop_over(m, evaluate(m, node.value), on_yield)
    return Opaque()


_HANDLERS: Final[dict[type, Callable[[Machine, Any], object]]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), lambda m, node: Opaque()),
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: lambda m, node: _listed(m, node.elts),
    ast.List: lambda m, node: Seq(_listed(m, node.elts)),
    ast.Set: lambda m, node: containers.set_of(_listed(m, node.elts)),
    ast.Dict: _dict,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _choice,
    ast.Lambda: define,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), _comprehension),
    ast.GeneratorExp: _generator,
    ast.NamedExpr: _named,
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Await: lambda m, node: generators.awaited(m, evaluate(m, node.value)),
}
