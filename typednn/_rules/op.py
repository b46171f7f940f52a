"""`Op`: a signature, and a rule each for the device, element type and shape of the result.

A rule is a function that names the arguments it needs and annotates what it can work with. If an argument
is anything else, or the rule raises `Undecidable`, that part of the result is unknown and the other parts
stand. A rule that takes `**arguments` also gets all those it does not name.
"""

from __future__ import annotations

import ast
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Final, TypeAlias

from typednn._rules.binding import Signature, written_defaults
from typednn._rules.checks import elementwise_device, one_device, possible_tensors, tensors_in
from typednn._rules.sizes import UNKNOWN, Undecidable
from typednn._rules.structs import dataclass
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    DeviceValue,
    DTypeValue,
    Each,
    Many,
    Named,
    Run,
    Shape,
    TensorValue,
)

Rule: TypeAlias = Callable[..., object]

# The key, among keyword arguments, of a `**mapping` that may hold any of them.
ANY_KEYWORD: Final = "**"
_CO_VARKEYWORDS: Final = 0x08


def input_shape(input: TensorValue) -> Shape:
    return input.shape


def input_dtype(input: TensorValue) -> DTypeValue | None:
    return input.dtype


def input_device(input: TensorValue) -> DeviceValue | None:
    return input.device


# A tensor given for one of these is read as a number, on whichever device it is.
_COUNTS = frozenset(
    ("num_samples", "num_classes", "minlength", "k", "n", "dim", "size", "start", "length", "steps", "pad")
)


def common_device(**arguments: object) -> DeviceValue | None:
    return one_device(tensors_in([value for name, value in arguments.items() if name not in _COUNTS]))


def scalars_allowed(**arguments: object) -> DeviceValue | None:
    """The device rule of elementwise ops."""
    return elementwise_device(possible_tensors(arguments.values()))


@dataclass(frozen=True)
class Op:
    """`signature` is written as in a `def`, with literal defaults."""

    signature: str
    shape: Rule | None = None
    dtype: Rule | None = None
    device: Rule | None = common_device
    # Whether there may be several results. Then a rule that gives one answer speaks for each of them.
    several: bool = False

    def bind(self, positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object] | None:
        return bind(self.signature, positional, keywords)

    def apply(self, arguments: Mapping[str, object]) -> object:
        """A `TensorValue`, a tuple of them, or `Many`. Raises `Mismatch` if the arguments are wrong."""
        device, dtype = run_rule(self.device, arguments), run_rule(self.dtype, arguments)
        return _assemble(device, dtype, run_rule(self.shape, arguments))


@dataclass(frozen=True)
class Overload(Op):
    """A form that only the kind of an argument tells from the others. It binds if the rule `when` is true."""

    when: Callable[..., bool] | None = None

    def bind(self, positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object] | None:
        arguments = super().bind(positional, keywords)
        return arguments if arguments is not None and run_rule(self.when, arguments) else None


@dataclass(frozen=True)
class Direct(Op):
    """An op whose whole result comes from the one rule `gives`, and need not be a tensor."""

    gives: Rule | None = None
    otherwise: object = UNKNOWN

    def apply(self, arguments: Mapping[str, object]) -> object:
        result = run_rule(self.gives, arguments)
        return self.otherwise if result is None else result


def _assemble(device: object, dtype: object, shape: object) -> object:
    parts = (device, dtype, shape)
    for part in parts:
        if isinstance(part, Each):
            columns = [p.parts if isinstance(p, Each) else (p,) * len(part.parts) for p in parts]
            results = tuple(_assemble(*row) for row in zip(*columns, strict=True))
            fields = next((p.fields for p in parts if isinstance(p, Each) and p.fields), ())
            return Named(results, fields) if fields else results
    if isinstance(shape, Many):
        return Many(_assemble(device, dtype, shape.item))
    assert (device is None or type(device) is DeviceValue) and (dtype is None or type(dtype) is DTypeValue)
    assert shape is None or isinstance(shape, tuple)
    known = shape is not None and [*map(type, shape)].count(Run) <= 1
    return TensorValue(device, dtype, shape if known and shape is not None else ANY_SHAPE)


def renamed(rule: Rule, **names: str) -> Rule:
    """The rule for an op that has other names for some of its arguments: `renamed(rule, input="logits")`."""
    return lambda **arguments: run_rule(rule, arguments | {own: arguments[name] for own, name in names.items()})


def functions_and_methods(names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    """Entries for ops that are both `torch.name(input, ...)` and `input.name(...)`."""
    return entries("torch", names, *forms) | entries("Tensor", names, *forms)


def entries(prefix: str, names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    """Entries for ops that share a rule. `names` are separated by spaces."""
    return {f"{prefix}.{name}": forms for name in names.split()}


@cache
def parse_signature(signature: str) -> Signature:
    function = ast.parse(f"lambda {signature}: 0", mode="eval").body
    assert isinstance(function, ast.Lambda)
    return Signature.of(function.args, {name: ast.literal_eval(x) for name, x in written_defaults(function.args)})


def bind(signature: str, positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object] | None:
    """The arguments by name, or None if they do not suit the signature.

    A `Run` among the positional ones is a `*sequence` of unknown length.
    """
    spec = parse_signature(signature)
    bound: dict[str, object] = {}
    missing, rest, others = spec.bind(bound, positional, keywords, Run)
    is_hidden = ANY_KEYWORD in others
    others.pop(ANY_KEYWORD, None)
    for name in missing:
        if is_hidden or (rest and spec.is_positional(name)):
            bound[name] = UNKNOWN
        elif name in spec.defaults:
            bound[name] = spec.defaults[name]
        else:
            return None
    if spec.rest:
        # torch takes `*size` by keyword too, and so from a `**mapping`.
        by_name = (others.pop(spec.rest),) if spec.rest in others else (ANY_RUN,) if is_hidden else ()
        bound[spec.rest] = tuple(rest) or by_name
    elif rest and type(rest[0]) is not Run:
        return None
    if not others:
        return bound
    return bound | others if spec.others and bound.keys().isdisjoint(others) else None


@cache
def _needs(rule: Rule) -> tuple[list[tuple[str, Any, bool]], bool]:
    """Each named argument of a rule with its annotation and whether it is optional; and whether it takes all."""
    # Read from the code, since importing `inspect` takes longer than all the rules that a script needs.
    if isinstance(rule, types.MethodType):
        named, takes_all = _needs(rule.__func__)
        return named[1:], takes_all
    assert isinstance(rule, types.FunctionType), "a rule is a function or a method"
    code = rule.__code__
    hints = {name: eval(x, rule.__globals__) if type(x) is str else x for name, x in rule.__annotations__.items()}
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    first_default = code.co_argcount - len(rule.__defaults__ or ())
    optional = {*names[first_default : code.co_argcount], *(rule.__kwdefaults__ or ())}
    return [(name, hints.get(name, object), name in optional) for name in names], bool(code.co_flags & _CO_VARKEYWORDS)


def run_rule(rule: Rule | None, arguments: Mapping[str, object]) -> object:
    """What the rule answers, or None if it cannot say."""
    if rule is None:
        return None
    named, takes_all = _needs(rule)
    given = dict(arguments) if takes_all else {}
    try:
        for name, annotation, optional in named:
            if name in arguments or not optional:
                value = arguments[name]
                given[name] = (
                    value if annotation is object or type(value) is annotation else _conform(value, annotation)
                )
        return rule(**given)
    except Undecidable:
        return None


@cache
def _parts_of(annotation: Any) -> tuple[object, tuple[Any, ...]]:
    return typing.get_origin(annotation), typing.get_args(annotation)


def _conform(value: object, annotation: Any) -> object:
    if annotation is object or type(value) is annotation:
        return value
    origin, options = (None, ()) if type(annotation) is type else _parts_of(annotation)
    if origin in (types.UnionType, typing.Union):
        for option in options:
            # A wholly unknown value passes for a tensor only where nothing else is allowed.
            if not (option is TensorValue and value == UNKNOWN):
                try:
                    return _conform(value, option)
                except Undecidable:
                    continue
    elif origin is tuple:
        if isinstance(value, tuple):
            return tuple(_conform(item, options[0]) for item in value)
    elif annotation is None:
        if value is None:
            return None
    elif annotation is TensorValue and value == UNKNOWN:
        return TensorValue()
    elif isinstance(value, annotation) and not (annotation is int and isinstance(value, bool)):
        return value
    raise Undecidable
