"""Builds the rules of ops that work element by element, and of their in-place forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeGuard

from typednn._rules.broadcasting import broadcast, is_higher_kind, number_dtype, require_broadcasts_to
from typednn._rules.checks import elementwise_device, one_device, tensors_in
from typednn._rules.fixes import Append, Fix
from typednn._rules.op import Op, Rule, entries, functions_and_methods, run_rule
from typednn._rules.structs import replace
from typednn._rules.values import BOOL, CASTS, CPU, DeviceValue, DTypeValue, Mismatch, Shape, TensorValue

# From an op's operands and the default element type, the element type of its result.
Typing: TypeAlias = Callable[[list[object], DTypeValue], DTypeValue | None]


def floating(dtype: DTypeValue | None, default_dtype: DTypeValue) -> DTypeValue | None:
    """The result of an op that turns integers into floats."""
    return None if dtype is None or dtype.kind is None else dtype if dtype.kind == "float" else default_dtype


def made_floating(input: TensorValue, default_dtype: DTypeValue) -> DTypeValue | None:
    return floating(input.dtype, default_dtype)


def require_floats(who: str, x: TensorValue) -> None:
    if x.dtype is not None and x.dtype.kind in ("int", "bool"):
        raise Mismatch("dtype", f"{who} wants floating point but {x.label} is {x.dtype}", x, fix=convert(x, "float"))


def on_floats(who: str, result: DTypeValue | None = None) -> Rule:
    """The rule for the element type of an op that refuses integers."""

    def rule(input: TensorValue) -> DTypeValue | None:
        require_floats(who, input)
        return result or input.dtype

    return rule


def require_numbers(who: str, x: TensorValue) -> None:
    if x.dtype == BOOL:
        raise Mismatch("dtype", f"{who} wants numbers but {x.label} is bool", fix=convert(x, "long"))


def convert(x: TensorValue, method: str) -> Fix:
    return f"convert it with .{method}()" if x.title else Append(x.source, f".{method}()", "use")


def as_tensors(operands: Sequence[object]) -> list[TensorValue]:
    """The operands that are, or may be, tensors."""
    rest = (x for x in operands if x is not None and number_dtype(x) is None)
    return [x if isinstance(x, TensorValue) else TensorValue() for x in rest]


def broadcast_of(operands: str) -> Rule:
    return lambda **arguments: broadcast(*as_tensors([arguments[name] for name in operands.split()]))


def elementwise(signature: str, operands: str, typing: Typing, pinned: str = "") -> Op:
    """An op that broadcasts the arguments named in `operands`. Those in `pinned` cannot be scalars left on the CPU."""

    def given(arguments: Mapping[str, object]) -> list[object]:
        return [arguments[name] for name in operands.split()]

    def dtype(default_dtype: DTypeValue, **arguments: object) -> DTypeValue | None:
        return typing(given(arguments), default_dtype)

    def device(default_device: object, **arguments: object) -> object:
        tensors = as_tensors(given(arguments))
        if len(tensors) == 1:
            return tensors[0].device
        found = elementwise_device(tensors) if tensors or default_device != CPU else CPU
        strict = list(tensors_in(arguments[name] for name in pinned.split()))
        return one_device([*(x for x in tensors if x.device != CPU), *strict]) or found

    return Op(signature, broadcast_of(operands), dtype, device)


def in_place(op: Op) -> Op:
    """The form of an elementwise op that writes its result to `input`."""

    def shape(input: TensorValue, **arguments: object) -> Shape:
        run_rule(op.shape, {"input": input, **arguments})
        for x in tensors_in(arguments.values()):
            require_broadcasts_to(x, input)
        return input.shape

    def dtype(input: TensorValue, **arguments: object) -> DTypeValue | None:
        result = run_rule(op.dtype, {"input": input, **arguments})
        if isinstance(result, DTypeValue) and is_higher_kind(result, input.dtype):
            raise Mismatch(
                "dtype",
                f"{input.label} is {input.dtype}, so it cannot hold a result that is {result}",
                fix=f"do not work in place, or {convert(input, CASTS.get(result, 'float'))} first",
            )
        return input.dtype

    def device(input: TensorValue, **arguments: object) -> DeviceValue | None:
        others = [x for x in tensors_in(arguments.values()) if x.device != CPU or x.shape != ()]
        # A running total that was started on the CPU is what should move, not what is added to it.
        one_device([*others, input] if input.device == CPU else [input, *others])
        run_rule(op.device, {"input": input, **arguments})
        return input.device

    return replace(op, shape=shape, dtype=dtype, device=device)


def with_in_place(names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    """Entries for `torch.name(input, ...)`, `input.name(...)` and `input.name_(...)`."""
    return functions_and_methods(names, *forms) | in_place_entries("Tensor", names, *forms)


def in_place_entries(prefix: str, names: str, *forms: Op) -> dict[str, tuple[Op, ...]]:
    return entries(prefix, " ".join(f"{name}_" for name in names.split()), *map(in_place, forms))


def overflows_float16(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 65504 < abs(value) < math.inf
