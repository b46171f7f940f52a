"""What the rule of a layer is made of, and the parts that most layers share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from typednn._rules.checks import require_dtype
from typednn._rules.op import Op, Rule
from typednn._rules.values import (
    FLOATING,
    DTypeValue,
    Shape,
    TensorValue,
)


class LayerRule(NamedTuple):
    op: Op
    # The shape that any input must have, which lets a combinator's parts be checked before it is called.
    wants: Rule | None = None
    # Checks the constructor's arguments.
    valid: Rule | None = None
    # Type parameters without which it is not even known how many results there are.
    needs: tuple[str, ...] = ()
    # Constructor arguments of which one must be true for the layer to have weights, and so an element type.
    weighted_if: tuple[str, ...] = ()
    # Gives the constructor arguments that the type records in another form than they were passed.
    recorded: Rule | None = None
    # The shape of `weight` and `bias`, where it takes arithmetic that an annotation cannot do.
    attributes: Mapping[str, Rule] = {}


def layer_rule(
    shape: Rule,
    dtype: Rule,
    wants: Rule | None = None,
    valid: Rule | None = None,
    *,
    needs: tuple[str, ...] = (),
    weighted_if: tuple[str, ...] = (),
    recorded: Rule | None = None,
    attributes: Mapping[str, Rule] | None = None,
) -> LayerRule:
    return LayerRule(Op("", shape, dtype), wants, valid, needs, weighted_if, recorded, attributes or {})


def same_shape(input: TensorValue) -> Shape:
    """Combinators know by this very rule that a layer takes any shape and gives it back."""
    return input.shape


def floating(layer: TensorValue, input: TensorValue) -> DTypeValue | None:
    require_dtype(layer.label, input, FLOATING)
    return input.dtype or FLOATING


def weights_dtype(layer: TensorValue, input: TensorValue) -> DTypeValue | None:
    if layer.dtype in (None, FLOATING):
        return floating(layer, input) if layer.dtype or input.dtype else None
    require_dtype(layer.label, input, layer.dtype)
    return layer.dtype


def resize_fix(setting: str, x: TensorValue) -> str:
    return f"change {setting} or the {'layer before it' if x.title else f'shape of {x.source}'}"
