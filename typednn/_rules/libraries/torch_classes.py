"""The classes of torch that are called like factories: the tensor types of old, and generators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final

from typednn._rules.checks import require_dtype, require_host
from typednn._rules.libraries.arrays import ArrayValue, holds_array, to_array
from typednn._rules.libraries.objects import Function, Generator, function
from typednn._rules.moves import legacy_type
from typednn._rules.ops.factories import data_shape
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, as_size
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_SHAPE,
    CASTS,
    CPU,
    FLOAT32,
    Listed,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    named_device,
)


def _shape(given: Sequence[object]) -> Shape:
    """Integers are sizes, and a sequence is the data."""
    if len(given) != 1 or isinstance(given[0], int | Formula) or given[0] == ANY_SIZE:
        return ANY_SHAPE if Run in map(type, given) else tuple(map(as_size, given)) or (0,)
    if isinstance(data := given[0], ArrayValue) and data.shape == ():
        # NumPy's integer is a length.
        return (as_size(data.as_number()),) if data.dtype and data.dtype.kind == "int" else ANY_SHAPE
    if holds_array(data):
        return to_array(data).shape
    # A tuple may be a `torch.Size`, which gives the sizes.
    is_data = isinstance(data, Listed | Many | TensorValue)
    return data_shape(data) if is_data else (ANY_SIZE, *ANY_SHAPE) if isinstance(data, tuple) else ANY_SHAPE


def _require_own_type(name: str, made: TensorValue, given: TensorValue) -> None:
    """These classes convert lists and arrays, but no tensor."""
    require_host(f"torch.{name}", [given])
    if made.dtype:
        require_dtype(f"torch.{name}", given, made.dtype)


def _constructor(name: str) -> Function:
    def call(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        made = legacy_type(f"torch.{name}") or TensorValue(CPU, FLOAT32)
        # `torch.Tensor` takes another tensor as it is, which is seldom asked of it.
        if name == "Tensor" and len(positional) == 1 and type(positional[0]) is TensorValue:
            return positional[0]
        if made.device == CPU and len(positional) == 1 and type(given := positional[0]) is TensorValue:
            _require_own_type(name, made, given)
        if name == "Tensor" and len(positional) == 1 and positional[0] == UNKNOWN and not keywords:
            return TensorValue(CPU)
        if made.device == CPU and (asked := named_device(keywords.get("device"))) and asked.key == "cuda":
            problem = f"torch.{name} makes tensors only on cpu but is asked for {asked}"
            raise Mismatch("device", problem, fix="use torch.tensor or torch.empty")
        if list(keywords) == ["size"] and isinstance(sizes := keywords["size"], tuple):
            return replace(made, shape=ANY_SHAPE if Run in map(type, sizes) else tuple(map(as_size, sizes)))
        return TensorValue() if keywords else replace(made, shape=_shape(positional))

    return call


def _causal_mask(sz: object, device: object, dtype: object) -> TensorValue:
    placed = CPU if device is None else named_device(device)
    return TensorValue(placed, FLOAT32 if dtype is None else None, (as_size(sz), as_size(sz)))


_TYPES: Final = [f"{method.capitalize()}Tensor".replace("Bfloat", "BFloat") for method in CASTS.values()]

FUNCTIONS: Final[dict[str, Function]] = {
    **{name: _constructor(name) for name in ("Tensor", *_TYPES, *(f"cuda.{name}" for name in _TYPES))},
    "Generator": function("device='cpu'", lambda device: Generator(named_device(device))),
    "nn.Transformer.generate_square_subsequent_mask": function("sz, device=None, dtype=None", _causal_mask),
}
