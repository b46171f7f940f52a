"""`Layer`: the description of a layer class.

Its rules are written as those of ops are. They name the constructor arguments that they need, and may ask for
`layer`, a tensor with the layer's device and element type. A call adds the weights and the arguments of `forward`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Final, Literal, TypeAlias

from typednn._rules.layers.built import Built
from typednn._rules.op import Op, Rule, bind, input_device, parse_signature, run_rule
from typednn._rules.structs import dataclass, replace
from typednn._rules.table import all_ops, evaluate
from typednn._rules.values import CPU, FLOAT32, DeviceValue, DTypeValue, named_device

REQUIRED: Final = ...
PLACED: Final = "device=None, dtype=None"

Outcome: TypeAlias = Callable[[Mapping[str, Any]], object]


@dataclass(frozen=True, eq=False)
class Layer:
    constructor: str
    # The result of a call, from all that a rule may ask for.
    gives: Outcome
    forward: str = "input"
    # The axes of the first input, as `Layout` reads them, or a rule that gives that text.
    takes: str | Rule = ""
    # Each name's shape, or None for a weight that the settings leave out. One that they might is not listed.
    parameters: Rule | None = None
    buffers: Rule | None = None
    # Whether the parameter that is listed stands for many.
    has_more: bool = False
    # The inputs that must have the element type of the weights.
    operands: str = "input"
    # Whether half-precision input may meet full-precision weights outside autocast.
    mixes_precision: bool = False
    # Checks the constructor's arguments.
    valid: Rule | None = None
    # Gives settings that follow from the arguments, or that a type records in another form.
    recorded: Rule | None = None
    # The settings that no argument gives. They are unknown, unless `recorded` gives them.
    inferred: str = ""
    # Gives the inputs that torch does not take as they were passed.
    prepared: Rule | None = None
    # Gives the attributes that torch keeps in another form than they were passed.
    stored: Rule | None = None
    # The constructor argument behind each type parameter of typednn's class; None if there is no such class.
    typed: str | None = None
    # What torch does not compare with the layer, so that a typed layer looks at it on every call.
    unchecked: Literal["", "shape", "shape and dtype", "dtype", "packed"] = ""

    @property
    def takes_packed(self) -> bool:
        return self.unchecked == "packed"

    @cached_property
    def settings(self) -> tuple[str, ...]:
        return (*parse_signature(self.constructor).names, *self.inferred.split())

    @cached_property
    def type_arguments(self) -> dict[str, object]:
        """The type parameters in order, each as its constructor argument and the default of that."""
        defaults = parse_signature(self.constructor).defaults
        return {name: defaults.get(name, REQUIRED) for name in (self.typed or "").split()}

    def build(
        self,
        positional: Sequence[object],
        keywords: Mapping[str, object],
        default_device: DeviceValue | None = CPU,
        default_dtype: DTypeValue | None = FLOAT32,
        checked: bool = True,
    ) -> Built | None:
        """The layer that these arguments make, or None if they do not bind."""
        settings = bind(self.constructor, positional, keywords)
        if settings is None:
            return None
        if isinstance(recorded := run_rule(self.recorded, settings), dict):
            settings |= recorded
        device, dtype = settings.pop("device", None), settings.pop("dtype", None)
        built = Built(
            self,
            settings,
            default_device if device is None else named_device(device),
            default_dtype if dtype is None else dtype if isinstance(dtype, DTypeValue) else None,
        )
        if checked:
            built.check()
        return built if built.has_weights else built.to(dtype=None)


def lazy(layer: Layer) -> Layer:
    """The variant that takes its first argument from the first input."""
    first, _, rest = layer.constructor.partition(", ")
    return replace(layer, constructor=rest, inferred=first, typed=None)


def through(function: str, **fixed: object) -> Outcome:
    """The outcome of a layer that calls this op with those of its settings, weights and inputs that the op names."""

    def gives(known: Mapping[str, Any]) -> object:
        names = _parameters_of(function)
        keywords = {name: value for name, value in {**known, **fixed}.items() if name in names}
        return evaluate(function, (), keywords, default_dtype=known["default_dtype"])[0]

    return gives


@cache
def _parameters_of(function: str) -> frozenset[str]:
    return frozenset(name for form in all_ops()[function] for name in parse_signature(form.signature).names)


def by_rules(shape: Rule, dtype: Rule) -> Outcome:
    """The outcome of a layer that no one op stands for."""
    return Op("", shape, dtype, input_device).apply
