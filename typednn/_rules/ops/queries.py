"""What a tensor tells of itself: sizes, device, element type and numbers. The results are not tensors."""

from __future__ import annotations

from typing import Final

from typednn._rules.op import Direct, Op, Rule, entries, input_device, input_dtype, input_shape
from typednn._rules.shapes import axis, split_at_run
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Unknown, as_size, differ, product_of
from typednn._rules.values import CASTS, CHOSEN, Many, Mismatch, Run, Shape, TensorValue, misshapen, show


def _sliced(shape: Shape, index: slice) -> Shape | None:
    bounds = (index.start, index.stop, index.step)
    if not all(bound is None or type(bound) is int for bound in bounds) or index.step == 0:
        return None
    head, run, tail = split_at_run(shape)
    if run is None:
        return shape[index]
    # Only a slice that stays on one side of the run is certain.
    if index.step is None and (index.start or 0) >= 0 and index.stop is not None and 0 <= index.stop <= len(head):
        return head[index]
    return (
        tail[index] if index.step is None and -len(tail) <= (index.start or 0) < 0 and (index.stop or -1) < 0 else None
    )


def sizes_at(input: TensorValue, dim: object) -> Shape | Size | None:
    """`input.shape[dim]`, or the whole shape for None."""
    if dim is None or isinstance(dim, slice):
        return _sliced(input.shape, dim) if dim else input.shape
    if dim == UNKNOWN:
        return UNKNOWN
    if input.shape == ():
        raise misshapen(input, "which has no axes", "use item to read its value")
    return as_size(input.shape[axis(input, dim)]) if type(dim) is int else None


def _indexed(shape: tuple[Size | Run, ...], index: object) -> object:
    return sizes_at(TensorValue(shape=shape, title="the tensor"), index)


def _length(input: TensorValue) -> object:
    return sizes_at(input, 0)


def _rank(input: TensorValue) -> int:
    return input.rank


def _count(input: TensorValue) -> Size:
    return product_of(input.sizes)


def _is_on(kind: str) -> Rule:
    def rule(input: TensorValue) -> bool | None:
        named = input.device is not None and input.device.origin is None and input.device != CHOSEN
        return input.device.key == kind if input.device and named else None

    return rule


def _is_floating(input: TensorValue) -> bool | None:
    return input.dtype.kind == "float" if input.dtype and input.dtype.kind else None


def _is_complex(input: TensorValue) -> bool | None:
    return False if input.dtype in CASTS else None


def _numbers(input: TensorValue) -> object:
    numbers: object = Unknown(input.dtype.kind) if input.dtype and input.dtype.kind else UNKNOWN
    for _ in input.sizes:
        numbers = Many(numbers)
    return numbers


def _item(input: TensorValue) -> object:
    if any(not isinstance(size, Run) and differ(size, 1) for size in input.shape):
        problem = f"item wants one element but {input.label} has shape {show(input.shape)}"
        raise Mismatch("shape", problem, fix="reduce it first, or use tolist")
    return _numbers(TensorValue(dtype=input.dtype, shape=()))


def _asking(names: str, rule: Rule, otherwise: Unknown = ANY_SIZE) -> dict[str, tuple[Op, ...]]:
    return entries("Tensor", names, Direct("input", gives=rule, otherwise=otherwise))


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "Tensor.size": (Direct("input, dim=None", gives=sizes_at, otherwise=ANY_SIZE),),
    "Size.__getitem__": (Direct("shape, index", gives=_indexed),),
    **_asking("shape", input_shape),
    **_asking("__len__", _length),
    **_asking("ndim dim ndimension", _rank),
    **_asking("numel nelement", _count),
    **_asking("device", input_device, Unknown("device")),
    **_asking("dtype", input_dtype, Unknown("dtype")),
    **_asking("is_cuda", _is_on("cuda"), Unknown("bool")),
    **_asking("is_cpu", _is_on("cpu"), Unknown("bool")),
    **_asking("is_floating_point", _is_floating, Unknown("bool")),
    **_asking("is_complex", _is_complex, Unknown("bool")),
    **_asking("item", _item, UNKNOWN),
    **_asking("tolist", _numbers, UNKNOWN),
}
