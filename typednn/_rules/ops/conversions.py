"""Casts, copies, fills and random draws, and the ways out of torch."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import broadcast, require_broadcasts_to
from typednn._rules.checks import require_shape
from typednn._rules.op import Op, Rule, entries, functions_and_methods, input_device, input_dtype, input_shape
from typednn._rules.ops.elementwise import require_scalar
from typednn._rules.ops.factories import floats, placed, sized
from typednn._rules.pointwise import as_tensors, require_floats
from typednn._rules.sizes import ANY_SIZE, as_size, differ
from typednn._rules.values import (
    ANY_RUN,
    CASTS,
    CPU,
    INT64,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    show,
)


def _keeping(settings: str = "", dtype: Rule | None = input_dtype) -> Op:
    return Op(f"input, {settings}", input_shape, dtype, input_device)


def _cast(dtype: DTypeValue) -> Op:
    return _keeping("*, memory_format=None", lambda: dtype)


def _named_dtype(dtype: DTypeValue) -> DTypeValue:
    return dtype


def _device_unless_named(input: TensorValue, dtype: DTypeValue) -> DeviceValue | None:
    # In place of a dtype, `type` also takes a class such as `torch.cuda.FloatTensor`, which moves the tensor.
    return input.device


def _other_dtype(other: TensorValue) -> DTypeValue | None:
    return other.dtype


def _other_device(other: TensorValue) -> DeviceValue | None:
    return other.device


def _copied(input: TensorValue, other: object) -> Shape:
    if isinstance(other, TensorValue):
        require_broadcasts_to(other, input)
    return input.shape


def _filled(input: TensorValue, value: object) -> Shape:
    require_scalar(value)
    return input.shape


def _drawn_with(input: TensorValue, p: object) -> Shape:
    return _copied(input, p)


def _differentiable(input: TensorValue, requires_grad: object) -> DTypeValue | None:
    if requires_grad is True:
        require_floats("requires_grad_", input)
    return input.dtype


def _continuous(input: TensorValue) -> DTypeValue | None:
    require_floats("a continuous distribution", input)
    return input.dtype


def _samples(input: TensorValue, num_samples: object, replacement: object) -> Shape:
    shape = require_shape("multinomial", input, (ANY_SIZE,), (ANY_SIZE, ANY_SIZE), fix="flatten the leading axes")
    count = as_size(num_samples)
    if isinstance(count, int) and isinstance(shape[-1], int) and count > shape[-1] and replacement is False:
        raise Mismatch(
            "shape",
            f"{input.label} has {shape[-1]} categories, too few for {count} samples; pass replacement=True",
        )
    return (ANY_RUN, count) if isinstance(shape[-1], Run) else (*shape[:-1], count)


def _sample_indices(input: TensorValue) -> DTypeValue:
    require_floats("multinomial", input)
    return INT64


def _normal_shape(mean: object, std: object) -> Shape:
    return broadcast(*as_tensors([mean, std]))


def _normal_dtype(mean: object, std: object) -> DTypeValue | None:
    return next((x.dtype for x in as_tensors([mean, std])), None)


def _normal_device(mean: object, std: object) -> DeviceValue | None:
    return next((x.device for x in as_tensors([mean, std])), None)


def _on_cpu(input: TensorValue, force: object) -> None:
    if force is False and input.device is not None and input.device.differs_from(CPU):
        fix = "call .cpu() first" if input.title else f"use {input.source}.cpu().numpy()"
        raise Mismatch("device", f"numpy wants a tensor on cpu but {input.label} is on {input.device}; {fix}")


def _one_element(input: TensorValue) -> None:
    if any(not isinstance(size, Run) and differ(size, 1) for size in input.shape):
        raise Mismatch(
            "shape",
            f"item wants one element but {input.label} has shape {show(input.shape)}; reduce it first, or use tolist",
        )


OPS: Final[dict[str, tuple[Op, ...]]] = {
    **{f"Tensor.{method}": (_cast(dtype),) for dtype, method in CASTS.items()},
    **entries("Tensor", "char short cfloat cdouble", _keeping("*, memory_format=None", None)),
    "Tensor.type": (Op("input, dtype, non_blocking=False", input_shape, _named_dtype, _device_unless_named),),
    "Tensor.type_as": (Op("input, other", input_shape, _other_dtype, _other_device),),
    **functions_and_methods("clone", _keeping("*, memory_format=None")),
    **functions_and_methods("detach detach_ zero_ conj resolve_conj resolve_neg", _keeping()),
    "Tensor.contiguous": (_keeping("memory_format=None"),),
    "Tensor.requires_grad_": (_keeping("requires_grad=True", _differentiable),),
    **functions_and_methods("fill_", Op("input, value", _filled, input_dtype, input_device)),
    "Tensor.copy_": (Op("input, other, non_blocking=False", _copied, input_dtype, input_device),),
    **entries("Tensor", "geometric_ random_", _keeping("*settings, **others")),
    **entries(
        "Tensor", "cauchy_ exponential_ log_normal_ normal_ uniform_", _keeping("*settings, **others", _continuous)
    ),
    "Tensor.bernoulli_": (Op("input, p=0.5, *, generator=None", _drawn_with, input_dtype, input_device),),
    **functions_and_methods("bernoulli", _keeping("p=None, *, generator=None")),
    "torch.poisson": (_keeping("generator=None"),),
    **functions_and_methods(
        "multinomial", Op("input, num_samples, replacement=False, *, generator=None", _samples, _sample_indices)
    ),
    "torch.normal": (
        Op("mean, std, size, *, dtype=None, device=None, **others", sized, floats, placed),
        Op("mean, std=1.0, *, generator=None", _normal_shape, _normal_dtype, _normal_device),
    ),
    # These give no tensor, so their rules only check, and the declared result stands.
    "Tensor.numpy": (Op("input, *, force=False", device=_on_cpu, several=True),),
    "Tensor.item": (Op("input", _one_element, several=True),),
}
