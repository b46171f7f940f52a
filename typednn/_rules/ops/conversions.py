"""Moves, casts, copies, fills and random draws, and the ways out of torch."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import written_from
from typednn._rules.checks import require_shape
from typednn._rules.fixes import Append
from typednn._rules.moves import change_of, gpu
from typednn._rules.op import (
    Direct,
    Op,
    Rule,
    entries,
    functions_and_methods,
    input_device,
    input_dtype,
    input_shape,
    renamed,
)
from typednn._rules.ops.elementwise import require_scalar
from typednn._rules.ops.factories import floats, placed, sized
from typednn._rules.pointwise import as_tensors, broadcast_of, on_floats, require_floats
from typednn._rules.sizes import ANY_SIZE, Unknown, as_size
from typednn._rules.values import (
    ANY_RUN,
    BFLOAT16,
    CASTS,
    CPU,
    CUDA,
    INT64,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    named_device,
)


def _keeping(settings: str = "", dtype: Rule | None = input_dtype) -> Op:
    return Op(f"input, {settings}", input_shape, dtype, input_device)


def _changing(method: str) -> Op:
    def moved(input: TensorValue, targets: tuple[object, ...], device: object, dtype: object, other: object) -> object:
        named = {
            name: value for name, value in dict(other=other, device=device, dtype=dtype).items() if value is not None
        }
        return change_of(method, targets, named).of_tensor(input) if targets or named or method != "type" else None

    return Direct("input, *targets, device=None, dtype=None, other=None, **others", gives=moved)


def _device(type: object, index: object) -> DeviceValue | None:
    device = named_device(type)
    return gpu(index) if device is not None and device.key == CUDA.key and index is not None else device


def _filled(input: TensorValue, value: object) -> Shape:
    require_scalar(value)
    return input.shape


def _differentiable(input: TensorValue, requires_grad: object) -> DTypeValue | None:
    if requires_grad is True:
        require_floats("requires_grad_", input)
    return input.dtype


def _samples(input: TensorValue, num_samples: object, replacement: object) -> Shape:
    shape = require_shape("multinomial", input, (ANY_SIZE,), (ANY_SIZE, ANY_SIZE), fix="flatten the leading axes")
    count = as_size(num_samples)
    if isinstance(count, int) and isinstance(shape[-1], int) and count > shape[-1] and replacement is False:
        raise Mismatch(
            "shape",
            f"{input.label} has {shape[-1]} categories, too few for {count} samples",
            fix="pass replacement=True",
        )
    return (ANY_RUN, count) if isinstance(shape[-1], Run) else (*shape[:-1], count)


def _normal_dtype(mean: object, std: object) -> DTypeValue | None:
    return next((x.dtype for x in as_tensors([mean, std])), None)


def _normal_device(mean: object, std: object) -> DeviceValue | None:
    return next((x.device for x in as_tensors([mean, std])), None)


def _on_cpu(input: TensorValue, force: object) -> None:
    if force is False and input.device is not None and input.device.differs_from(CPU):
        fix = "call .cpu() first" if input.title else Append(input.source, ".cpu().numpy()", "use")
        raise Mismatch("device", f"numpy wants a tensor on cpu but {input.label} is on {input.device}", fix=fix)
    if input.dtype == BFLOAT16:
        fix = "call .float() first" if input.title else Append(input.source, ".float().numpy()", "use")
        raise Mismatch("dtype", f"numpy has no bfloat16, which {input.label} is", input, fix=fix)


OPS: Final[dict[str, tuple[Op, ...]]] = {
    **{
        f"Tensor.{method}": (_changing(method),) for method in ("to", "cuda", "cpu", "type", "type_as", *CASTS.values())
    },
    "torch.device": (Direct("type, index=None", gives=_device, otherwise=Unknown("device")),),
    **entries("Tensor", "char short cfloat cdouble", _keeping("*, memory_format=None", None)),
    **functions_and_methods("clone", _keeping("*, memory_format=None")),
    **functions_and_methods("detach detach_ zero_ conj resolve_conj resolve_neg", _keeping()),
    **entries("Tensor", "data grad", _keeping()),
    "Tensor.contiguous": (_keeping("memory_format=None"),),
    "Tensor.requires_grad_": (_keeping("requires_grad=True", _differentiable),),
    **functions_and_methods("fill_", Op("input, value", _filled, input_dtype, input_device)),
    "Tensor.copy_": (Op("input, other, non_blocking=False", written_from, input_dtype, input_device),),
    **entries("Tensor", "geometric_ random_", _keeping("*settings, **others")),
    **entries(
        "Tensor",
        "cauchy_ exponential_ log_normal_ normal_ uniform_",
        _keeping("*settings, **others", on_floats("a continuous distribution")),
    ),
    "Tensor.bernoulli_": (
        Op("input, p=0.5, *, generator=None", renamed(written_from, other="p"), input_dtype, input_device),
    ),
    **functions_and_methods("bernoulli", _keeping("p=None, *, generator=None")),
    "torch.poisson": (_keeping("generator=None"),),
    **functions_and_methods(
        "multinomial",
        Op("input, num_samples, replacement=False, *, generator=None", _samples, on_floats("multinomial", INT64)),
    ),
    "torch.normal": (
        Op("mean, std, size, *, dtype=None, device=None, **others", sized, floats, placed),
        Op("mean, std=1.0, *, generator=None", broadcast_of("mean std"), _normal_dtype, _normal_device),
    ),
    "Tensor.numpy": (Op("input, *, force=False", device=_on_cpu, several=True),),
}
