"""`Built`: one layer, with as much as is known of its settings, device and element type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from typednn._rules.checks import layer_device, require_dtype, tensors_in
from typednn._rules.layers.layout import Layout, Unwanted
from typednn._rules.op import Rule, bind, parse_signature, run_rule
from typednn._rules.patterns import pattern
from typednn._rules.sizes import UNKNOWN, Unknown, as_size
from typednn._rules.structs import dataclass, field, replace
from typednn._rules.values import (
    ANY_SHAPE,
    CASTS,
    FLOAT32,
    FLOATING,
    NARROW,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    autocast_dtype,
    shared_device,
    shared_dtype,
)

if TYPE_CHECKING:
    from typednn._rules.layers.description import Layer

# How the rule of an op speaks of the op, which to the user is the layer.
_SUBJECT: Final = pattern(r"^(the loss|[\w ]+(?= wants ))")


@dataclass(frozen=True)
class Built:
    layer: Layer
    # A setting that is left out is unknown.
    settings: Mapping[str, object]
    device: DeviceValue | None = None
    dtype: DTypeValue | None = None
    source: str = field(default="", compare=False)
    title: str = field(default="", compare=False)
    is_stock: bool = field(default=False, compare=False)

    def named(self, source: str, title: str = "") -> Built:
        return replace(self, source=source, title=title)

    def to(self, **changes: Any) -> Built:
        """The layer with another `device`, `dtype` or both."""
        return replace(self, **changes)

    def check(self) -> None:
        """Raises `Mismatch` if no layer can have these settings."""
        run_rule(self.layer.valid, self._known)

    def parameters(self) -> dict[str, TensorValue]:
        return {name: x for name, x in self._parameters.items() if x is not None}

    def buffers(self) -> dict[str, TensorValue]:
        return {name: x for name, x in self._weights.items() if x is not None and name not in self._parameters}

    @cached_property
    def has_weights(self) -> bool:
        return any(self._weights.values())

    @property
    def has_unknown_options(self) -> bool:
        """Whether it may have more weights than are listed."""
        optional = parse_signature(self.layer.constructor).defaults
        return self.has_weights and any(type(self.settings.get(name)) is Unknown for name in optional)

    def attribute(self, name: str) -> object:
        stored = run_rule(self.layer.stored, self._known)
        return {**self.settings, **(stored if isinstance(stored, dict) else {}), **self._weights}.get(name, UNKNOWN)

    def assigned(self, name: str, value: object) -> Built:
        """The layer after `layer.name = value`, without what may no longer hold."""
        if name not in self._weights:
            # Some settings are read on every call, and others only when the weights are made.
            return replace(self, settings={**self.settings, name: UNKNOWN}) if name in self.settings else self
        if value == self._weights[name]:
            return self
        new = value if isinstance(value, TensorValue) else TensorValue()
        device, dtype = shared_device(self.device, new.device), shared_dtype(self.dtype, new.dtype)
        return replace(self, settings={}, device=device, dtype=dtype)

    @cached_property
    def layout(self) -> Layout | None:
        takes = self.layer.takes
        text = takes if isinstance(takes, str) else run_rule(takes, self._known)
        return Layout(text, self._known) if isinstance(text, str) and text else None

    @property
    def wanted_shape(self) -> Shape:
        """What any input must fit, which lets a combinator's parts be checked before it is called."""
        return self.layout.outline if self.layout else ANY_SHAPE

    @property
    def keeps_shape(self) -> bool:
        """Whether the layer takes any shape and gives it back."""
        anything = TensorValue(shape=(Run("S", "S"),))
        result = None if self.layout else self.call([anything], {})
        return isinstance(result, TensorValue) and result.shape == anything.shape

    def call(
        self,
        positional: Sequence[object],
        keywords: Mapping[str, object],
        default_dtype: DTypeValue = FLOAT32,
        training: object = UNKNOWN,
    ) -> object:
        """What the layer gives. Raises `Mismatch` for a wrong input."""
        inputs = bind(self.layer.forward, positional, keywords)
        if not inputs:
            return UNKNOWN
        if isinstance(prepared := run_rule(self.layer.prepared, inputs), dict):
            inputs |= prepared
        first = next(iter(inputs))
        x = inputs[first]
        device = self._common_device(inputs)
        if x == UNKNOWN and (self.has_weights or self.layout) and not self.layer.takes_packed:
            x = TensorValue()
        if not isinstance(x, TensorValue) and x != UNKNOWN and not self.layer.takes_packed:
            return UNKNOWN
        if isinstance(x, TensorValue) and self.layout:
            x = replace(x, shape=self.layout.require(self._itself.label, x, first))
        if self.has_weights:
            self._require_operands(inputs)
        if self.has_weights and isinstance(x, TensorValue):
            vague = first in self.layer.operands.split() and x.dtype in (None, FLOATING)
            x = replace(x, device=device or x.device, dtype=(self.dtype or x.dtype) if vague else x.dtype)
        context = {"default_dtype": default_dtype, "training": training}
        weights = self._weights
        if self.layer.mixes_precision:
            # The operands have been compared with these, by what the layer allows.
            weights = {name: w and replace(w, dtype=None) for name, w in weights.items()}
        try:
            result = self.layer.gives({**self._known, **weights, **context, "input": x, **inputs, first: x})
        except Mismatch as mismatch:
            mismatch.problem = _SUBJECT.sub(lambda _: self._itself.label, mismatch.problem)
            raise
        multiplies = self.has_weights and self.layer.operands and not self.layer.mixes_precision
        return _perhaps_narrowed(result) if multiplies and isinstance(autocast_dtype.get(), DTypeValue) else result

    @cached_property
    def _itself(self) -> TensorValue:
        title = self.title or (f'"{self.source}"' if self.source else "the layer")
        return TensorValue(self.device, self.dtype, source=self.source or "layer", title=title)

    @cached_property
    def _known(self) -> dict[str, object]:
        return {**dict.fromkeys(self.layer.settings, UNKNOWN), **self.settings, "layer": self._itself}

    @cached_property
    def _parameters(self) -> dict[str, TensorValue | None]:
        return self._held(self.layer.parameters)

    @cached_property
    def _weights(self) -> dict[str, TensorValue | None]:
        return self._parameters | self._held(self.layer.buffers)

    def _held(self, rule: Rule | None) -> dict[str, TensorValue | None]:
        if rule is None:
            return {}

        def tensor(name: str, held: Shape | TensorValue) -> TensorValue:
            x = held if isinstance(held, TensorValue) else TensorValue(dtype=self.dtype, shape=held)
            shape = tuple(size if isinstance(size, Run) else as_size(size) for size in x.shape)
            return TensorValue(self.device, x.dtype, shape, f"{self._itself.source}.{name}")

        # Settings that the rule cannot read leave the shapes unknown, but the weights are there all the same.
        shapes = run_rule(rule, self._known) or run_rule(rule, dict.fromkeys(self._known, UNKNOWN))
        items = shapes.items() if isinstance(shapes, dict) else ()
        return {name: None if held is None else tensor(name, held) for name, held in items}

    def _common_device(self, inputs: Mapping[str, object]) -> DeviceValue | None:
        # A scalar on the CPU may join tensors anywhere, and the batch sizes of a packed sequence stay there.
        if not any(weight and weight.shape != () for weight in self._weights.values()):
            return None
        first, *others = inputs.values()
        given = tensors_in([first[:1] if isinstance(first, tuple) else first, *others])
        return layer_device(self._itself, given, ("parameters" if self.layer.parameters else "buffers") * self.is_stock)

    def _require_operands(self, inputs: Mapping[str, object]) -> None:
        for name in self.layer.operands.split():
            given = inputs[name]
            for x in tensors_in([given[:1] if isinstance(given, tuple) and name == "input" else given]):
                wanted = self.dtype or FLOATING
                if self.layer.mixes_precision and wanted == FLOAT32 and x.dtype in NARROW:
                    continue
                try:
                    require_dtype(self._itself.label, x, wanted)
                except Mismatch as mismatch:
                    fix = f"pass {x.source}.{CASTS.get(wanted, 'float')}()"
                    raise Unwanted(mismatch, f"{name} of type {wanted}", f"{x.dtype}; {fix}") from None


def _perhaps_narrowed(result: object) -> object:
    """Under autocast, what a layer of several ops gives depends on the last of them."""
    if type(result) is tuple:
        return tuple(map(_perhaps_narrowed, result))
    return replace(result, dtype=FLOATING) if isinstance(result, TensorValue) and result.dtype == FLOAT32 else result
