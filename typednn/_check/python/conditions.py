"""Comparisons and tests, and the guess that is made where one cannot be decided."""

from __future__ import annotations

import ast
import math
from operator import lt
from typing import Any, Final

from typednn._check.machine import Machine
from typednn._check.python.constants import compute
from typednn._check.search.paths import Constraint, Guess
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Bound,
    Class,
    External,
    Function,
    Gap,
    Instance,
    Kind,
    Map,
    Native,
    Opaque,
    Seq,
    Tensor,
    has_gap,
    kind_of,
    now,
    samples,
)
from typednn._check.values.views import refresh
from typednn._rules.libraries import LibraryValue, PythonType
from typednn._rules.moves import legacy_type
from typednn._rules.patterns import pattern
from typednn._rules.sizes import Formula, Unknown
from typednn._rules.values import DTYPES, FLOATING, DeviceValue, DTypeValue

_MIRRORED: Final = {"==": "==", "<": ">", ">": "<"}
_OF_CONSTANTS: Final = frozenset(f"torch.{name}" for name in ("ones", "zeros", "full", "arange", "eye", "linspace"))
_SHORT_DTYPE: Final = pattern(r"[<>=|]?[A-Za-z]\d*")
_NO_VALUES: Final = "the values in tensors and arrays are not worked out"


def test(m: Machine, node: ast.expr, likely: bool = True, forced: bool = False) -> bool:
    """Which way a condition goes on this path. If `forced`, the unlikely answer only leads to an error."""
    if m.run.watched and (node, node) in m.run.path.plan:
        return m.run.path.plan[node, node]  # A replay has set this switch (see `search/readings.py`).
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return not test(m, node.operand, not likely, forced)
    if type(node) is ast.BoolOp:
        decisive = type(node.op) is ast.Or
        for part in node.values:
            if test(m, part, likely, forced and (likely != decisive or part is node.values[-1])) == decisive:
                return decisive
        return not decisive
    value = m.evaluate(node)
    return value if type(value) is bool else truth(m, value, node, likely, forced)


def truth(m: Machine, value: object, node: ast.AST | None = None, likely: bool = True, forced: bool = False) -> bool:
    if type(value) in CONSTANTS or type(value := as_condition(m, value)) is not Opaque:
        return bool(value)
    run, path = m.run, m.run.path
    operator, subject, other = value.test or ("true", value, None)
    if operator == "not":
        return not truth(m, subject, node, not likely, forced)
    if operator == "==" and type(other) is bool and subject.kind in ("any", "bool"):
        # What is compared with a flag is one.
        return truth(m, subject, node, likely == other, forced) == other
    run.rests |= path.decided.get(subject, 0)
    m.frame.has_guessed = True
    if value in path.answers:
        return path.answers[value]
    if operator == "==" and type(other) is int and other < 0 and not (m.script or forced):
        likely = False  # A library's argument is seldom the placeholder, which is no size.
    if operator == "==" and other is None and subject.is_required and not forced:
        likely = False
    constrains = operator != "isinstance"
    if constrains and subject.was is not MISSING and not forced:
        likely = Constraint(operator, other, True).allows(subject.was)
    possible = path.possible(subject, operator, other) if constrains else (True, False)
    answer = possible[0] if len(possible) == 1 else _guess(m, node or m.frame.node, value, subject, likely, forced)
    path.answers[value] = answer
    if constrains:
        path.assume(subject, Constraint(operator, other, answer))
    elif answer:
        path.classes[subject] = other
        path.assume(subject, Constraint("==", None, False))
    return answer


def _guess(m: Machine, node: ast.AST, about: Opaque, subject: Opaque, likely: bool, forced: bool) -> bool:
    run, path = m.run, m.run.path
    site = (node, m.caller)
    run.consulted += 1
    if guess := path.guesses.get(site):
        run.rests |= 0 if guess.forced or guess.nested else guess.bit
        guess.is_tied |= subject is not guess.subject
    else:
        forced = forced or site in path.forced
        answer, nested = path.answer_at(site, likely, forced), m.script is None and len(m.running_modules) > 1
        run.last_bit <<= 1
        moment, source, is_turning = now(), m.frame.scope.source, site in run.turning
        guess = Guess(site, source, answer, likely, about, subject, forced, nested, run.last_bit, moment, is_turning)
        path.guesses[site] = guess
        if not forced:
            run.open.append(guess)
            run.last_guess = moment
    if not guess.forced:
        path.decided[subject] = path.decided.get(subject, 0) | (0 if guess.nested else guess.bit)
        m.frame.tested |= guess.bit
    return guess.answer


def decide(m: Machine, node: ast.expr, likely: bool = True, forced: bool = False) -> bool:
    """Which way the test of a statement goes."""
    run, frame = m.run, m.frame
    frame.test, frame.tested, frame.has_guessed = node, 0, False
    opened = len(run.open)
    taken = test(m, node, likely, forced)
    if len(run.open) > opened:
        for guess in run.open[opened:]:
            guess.is_statement = True
    frame.test = node
    frame.tested |= run.rests
    run.steering |= run.rests
    return taken


def as_condition(m: Machine, value: object) -> bool | Opaque:
    value = m.resolved(value)
    if type(value) is Opaque:
        return value
    if type(value) in CONSTANTS:
        return bool(value)
    match value:
        case Tensor():
            return secret_of(value)
        case tuple() | Seq() | Map():
            items = refresh(m, value) if isinstance(value, Seq) else value
            gaps = [item for item in items if type(item) is Gap]
            return len(gaps) < len(items) or (bool(gaps) and gaps[0].length)
        case Instance():
            for name in ("__bool__", "__len__"):
                if value.cls.find(name) is not MISSING:
                    return as_condition(m, m.call_method(value, name))
            return True
        case External():
            return unknown_for(m, value)
        case LibraryValue():
            return value.has_method("__call__") or Opaque(of_tensor=True, why=_NO_VALUES)
    return bool(value)


def secret_of(tensor: Tensor) -> Opaque:
    if tensor.secret is None:
        is_fixed = tensor.cause.factory in _OF_CONSTANTS and Unknown not in map(type, tensor.value.shape)
        tensor.secret = Opaque(of_tensor=True, why=_NO_VALUES if is_fixed else "")
    return tensor.secret


def unknown_for(m: Machine, external: External) -> Opaque:
    """What stands for a library's object where its value matters."""
    return m.lasting(external, Opaque())


def negated(value: object) -> object:
    if type(value) is not Opaque:
        return not value
    result = value.derive("bool" if value.kind == "bool" else "any", "not")
    result.test = ("not", value, None)
    return result


def undecided(operator: str, left: object, right: Any, kind: Kind = "bool") -> Opaque:
    """The result of comparing two values of which at least one is unknown."""
    if type(left) is not Opaque:
        left, right, operator = right, left, _MIRRORED.get(operator, operator)
    if type(left) is not Opaque:
        return Opaque(kind, harmless=True)
    if type(right) is Opaque and operator in _MIRRORED and (_MIRRORED[operator], left) in right.derived:
        # It has been asked the other way round.
        left, right, operator = right, left, _MIRRORED[operator]
    constant = type(right) in CONSTANTS or operator == "in"
    named = str(right) if type(right) is DeviceValue or type(right) is DTypeValue else right
    parts = right if operator == "in" and isinstance(right, tuple) else (named,)
    result = left.derive(kind, operator, *parts)
    if constant:
        result.test = (operator, left, right)
    return result


def _comparable(m: Machine, value: object) -> Any:
    if type(value) is Opaque:
        return m.resolved(value)
    return unknown_for(m, value) if type(value) is External else value


def _result_kind(left: object, right: object) -> Kind:
    """Comparing gives a flag, unless a side may be a tensor."""
    kinds = {kind_of(left), kind_of(right)}
    is_named = left is None or right is None or not kinds.isdisjoint(("str", "device", "dtype"))
    return "bool" if is_named or "any" not in kinds else "any"


def equal(m: Machine, left: Any, right: Any, depth: int = 0) -> object:
    if left is right and type(left) is not Opaque:
        return True
    if type(left) in CONSTANTS and type(right) in CONSTANTS:
        return left == right
    if type(left) is External and type(right) is External:
        # One object may have two names. But `torch.Tensor` is no array's class, nor an old one such as `FloatTensor`.
        names = {left.name, right.name}
        is_other = any(name.startswith("numpy.") or legacy_type(name) for name in names - {"torch.Tensor"})
        return left == right or (not (is_other and "torch.Tensor" in names) and Opaque("bool"))
    for dtype, spelling in ((left, right), (right, left)):
        if type(dtype) is DTypeValue and isinstance(spelling, str | Native):
            return _is_spelt(dtype, spelling)
    if type(left) is Native or type(right) is Native:
        # No class of tensors or arrays is one of Python's own, as in `type(x) == list`.
        own, other = (left, right) if type(left) is Native else (right, left)
        if own.class_name and type(other) is External and other.name.startswith(("torch.", "numpy.ndarray")):
            return False
    for cls, other in ((left, right), (right, left)):
        if type(cls) is Class and type(other) is External and other.name in ("torch.Tensor", "numpy.ndarray"):
            return False
    left, right = _comparable(m, left), _comparable(m, right)
    if type(left) is Opaque or type(right) is Opaque:
        if left is right and kind_of(left) != "any":
            return True
        return undecided("==", left, right, _result_kind(left, right))
    if type(left) is Seq and type(right) is Seq and left.kind == right.kind == "list":
        left, right = left.items, right.items
    elif type(left) is Seq and type(right) is Seq and left.kind == right.kind == "set":
        members = refresh(m, left), refresh(m, right)
        if all(type(x) in CONSTANTS or (type(x) is DTypeValue and x is not FLOATING) for x in members[0] + members[1]):
            return set(members[0]) == set(members[1])
    elif type(left) is Map and type(right) is Map and CONSTANTS.issuperset(map(type, [*left, *right])):
        if left.keys() != right.keys():
            return False
        left, right = tuple(left.values()), tuple(right[key] for key in left)
    if isinstance(left, tuple) and isinstance(right, tuple) and depth < 3:
        if has_gap(left) or has_gap(right):
            return Opaque("bool")
        m.step(len(left) // 8)
        parts = [equal(m, a, b, depth + 1) for a, b in zip(left, right, strict=False)]
        return len(left) == len(right) and all_of(parts)
    for one, other in ((left, right), (right, left)):
        if type(one) is Instance and one.cls.find("__eq__") is not MISSING:
            return m.call_method(one, "__eq__", other)
    if type(left) is Instance and type(right) is Instance and left.cls is right.cls and not left.cls.is_module:
        if left.cls.place and left.cls.place.source in m.models:
            return Opaque("bool")  # The class that a stand-in models may compare by value.
    if type(left) is Bound and type(right) is Bound and type(left.function) is Function:
        return left.function is right.function and left.receiver is right.receiver
    if isinstance(left, DeviceValue) and isinstance(right, DeviceValue):
        return not left.differs_from(right)
    if any(isinstance(a, tuple | Seq | Map) and type(b) in CONSTANTS for a, b in ((left, right), (right, left))):
        return False
    vague = any(isinstance(side, tuple | Seq | Map | Tensor | Formula) or side is FLOATING for side in (left, right))
    if vague and not any(side is None or type(side) is str for side in (left, right)):
        return Opaque("bool")
    return bool(left == right)


def _is_spelt(dtype: DTypeValue, spelling: str | Native) -> object:
    """NumPy's element types equal their names and Python's classes. It has short names too, such as "f4"."""
    text = spelling.class_name.removeprefix("builtins.") if isinstance(spelling, Native) else spelling
    named = PythonType(text).dtype if text in ("float", "int") else DTYPES.get(text)
    if _SHORT_DTYPE.fullmatch(text) or (named and dtype is FLOATING):
        return Opaque("bool")
    return dtype == named


def all_of(parts: list[object]) -> object:
    unknown = [part for part in parts if part is not True]
    return False if any(part is False for part in unknown) else _one_flag(unknown, True)


def _one_flag(unknown: list[object], if_none: bool) -> object:
    if len(unknown) > 1 and type(unknown[0]) is Opaque:
        return unknown[0].derive("bool", if_none, *unknown[1:])
    return unknown[0] if unknown else if_none


def identical(m: Machine, left: object, right: object) -> object:
    if left is right:
        return True
    if left is None or right is None:
        other = right if left is None else left
        return type(other) is Opaque and other.kind in ("any", "device", "dtype") and undecided("==", other, None)
    if type(left) is Opaque or type(right) is Opaque:
        return undecided("==" if bool in (type(left), type(right)) else "is", left, right)
    return isinstance(left, DTypeValue | External | str | int) and type(left) is type(right) and equal(m, left, right)


def less(m: Machine, left: Any, right: Any) -> object:
    left, right = _comparable(m, left), _comparable(m, right)
    if type(left) in CONSTANTS and type(right) in CONSTANTS:
        try:
            return left < right
        except TypeError:
            return Opaque("bool")
    if isinstance(left, tuple) and isinstance(right, tuple):
        return compute(m, lt, (left, right), "bool")
    if type(left) is type(right) is Seq:
        return Opaque("bool")
    if (right == math.inf and kind_of(left) in ("int", "float")) or (
        left == -math.inf and kind_of(right) in ("int", "float")
    ):
        return True  # As in the first round of a search for the lowest loss.
    return undecided("<", left, right, _result_kind(left, right))


def contains(m: Machine, container: object, item: object) -> object:
    container, item = _comparable(m, container), m.resolved(item)
    match container:
        case str() if type(item) is str:
            return item in container
        case Opaque():
            return (type(item) is str and item in container.prefix) or container.derive("bool", "contains", item)
        case Instance() if container.cls.find("__contains__") is not MISSING:
            return m.call_method(container, "__contains__", item)
        case Map() if type(item) in CONSTANTS and not container.is_open:
            return item in container
        case Map() if type(item) is tuple and all(type(part) in CONSTANTS for part in item) and item in container:
            return True
        case Map() if type(item) is str and item in container:
            return True
        case range() if type(item) is int:
            return item in container
        case tuple() | Seq() | Map():
            items = refresh(m, container) if isinstance(container, Seq) else tuple(container)
            if type(item) is Opaque and all(type(option) in CONSTANTS for option in items):
                return bool(items) and undecided("in", item, tuple(items))
            m.step(len(items) // 8)
            parts = [option is item or equal(m, item, option) for option in samples(items)]
            return any(part is True for part in parts) or _one_flag([p for p in parts if p is not False], False)
    return item.derive("bool", "within", container) if type(item) is Opaque else Opaque("bool")
