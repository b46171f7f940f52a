"""Turning one given value into exactly what will be written to one tensor."""

import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.parameter import is_lazy

from typednn._diagnosis.known_layers import dtype_name
from typednn._weights.state import on_cpu

# Two noisy copies of a tied weight may differ by this share of its largest value, plus the floor.
_NOISE: Final = 1e-3
_NOISE_FLOOR: Final = 1e-5
# How far noise may have moved a quantized code from a whole number.
_WHOLE_WITHIN: Final = 1e-3


class Unfit(Exception):
    """Why a value cannot be written, as the rest of a sentence that begins with its name."""


def as_tensor(value: object) -> torch.Tensor:
    """The value's numbers on the CPU. They may still be the caller's memory, so they are only ever read."""
    if isinstance(value, torch.Tensor):
        if is_lazy(value) or value.is_meta or value.is_nested:
            raise Unfit("is a meta, lazy or nested tensor, which has no array of values")
        return on_cpu(value.dequantize() if value.is_quantized else value)
    array = _as_array(value)
    # torch takes only its own spelling of each type, in native byte order and with forward strides.
    width = min(array.dtype.itemsize, 16 if array.dtype.kind == "c" else 8)
    with np.errstate(over="ignore"):
        array = np.require(array, np.dtype(f"{array.dtype.kind}{width}"), ["C", "W", "A", "E"])
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    return torch.from_numpy(array.view(array.dtype.str))


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, torch.Tensor):
        return as_numpy(as_tensor(value))
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise Unfit("has masked elements")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return _from_items(value)
    if array.dtype.kind in "biufc":
        return array
    if array.dtype.name.startswith(("bfloat", "float")):  # The narrow types that JAX adds to NumPy.
        return array.astype(np.float32)
    if array.dtype.kind == "O":
        return _from_items(array.tolist())
    raise Unfit(f"must hold numbers but is {reprlib.repr(value)}")


def _from_items(value: Any) -> NDArray[Any]:
    """What NumPy cannot read in one go: lists of tensors, very large integers, and mistakes."""
    if isinstance(value, numbers.Number):
        number: Any = value
        try:
            return np.asarray(float(number))
        except (OverflowError, TypeError, ValueError):
            raise Unfit("holds a number that overflows float64") from None
    if not isinstance(value, Sequence):
        raise Unfit(f"must hold numbers but holds {'None' if value is None else f'a {type(value).__name__}'}")
    items = [_as_array(item) for item in value]
    if len(shapes := list(dict.fromkeys(item.shape for item in items))) > 1:
        raise Unfit(f"is ragged, with items of shape {shapes[0]} and {shapes[1]}")
    return np.array(items)


def as_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    """A CPU tensor as an array. Types that NumPy lacks are widened, which loses nothing."""
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()
    return (tensor.to(torch.complex64) if tensor.dtype == torch.complex32 else tensor).numpy()


def check_shape(given: Sequence[int], target: torch.Tensor) -> None:
    if is_lazy(target):
        return
    shape, wanted = tuple(given), tuple(target.shape)
    if shape != wanted and (len(shape) > 1 or math.prod(shape) != target.numel()):
        counts = f" ({math.prod(shape)} elements for {target.numel()})" if len(shape) <= 1 < len(wanted) else ""
        hint = "; it may be transposed" if len(shape) == 2 and shape[::-1] == wanted else ""
        raise Unfit(f"has shape {shape} but the model's has shape {wanted}{counts}{hint}")


def fitted(value: torch.Tensor, target: torch.Tensor, *, update: bool, add: bool) -> torch.Tensor:
    """The target's new contents, in its shape. An update is held to more than a checkpoint.

    A checkpoint's floats may keep their own type if they are sure to fit, which saves a copy.
    """
    check_shape(value.shape, target)
    if not is_lazy(target):
        value = value.reshape(target.shape)
    if value.is_complex() and not target.dtype.is_complex:
        raise Unfit(f"is complex but the model's is {dtype_name(target.dtype)}")
    if value.numel() == 0:
        return torch.empty(value.shape, dtype=target.dtype, device="cpu")
    if value.dtype == target.dtype and not update:
        return value
    if target.dtype.is_floating_point or target.dtype.is_complex:
        refuse_codes(value, target, update)
        return _as_floats(value, target, update, add)
    _refuse_rounding_to_codes(value, target, update)
    return _as_integers(value, target, add)


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def refuse_codes(value: torch.Tensor, target: torch.Tensor, update: bool) -> None:
    """A quantized model's integers mean nothing without their scales. Counts, positions and masks are no such codes."""
    if not is_integer(value.dtype) or not target.is_floating_point() or value.numel() == 0:
        return
    if isinstance(target, torch.nn.Parameter):
        # Python's own whole numbers, as in [0, 1], come as 64 bits.
        are_codes = not update or value.element_size() < 8
    else:
        are_codes = value.element_size() <= 2 and value.numel() > 1 and not np.isin(value.cpu().numpy(), (0, 1)).all()
    if are_codes:
        fix = "pass floats" if update else "give load a convert function that returns floats"
        raise Unfit(
            f"holds {dtype_name(value.dtype)} but the model's is {dtype_name(target.dtype)}; "
            f"quantized codes need their scales, so {fix}"
        )


def _refuse_rounding_to_codes(value: torch.Tensor, target: torch.Tensor, update: bool) -> None:
    """The reverse: floating weights for a quantized model would all round to nearly nothing."""
    holds_codes = isinstance(target, torch.nn.Parameter) or (not update and target.element_size() == 1)
    if holds_codes and is_integer(target.dtype) and value.is_floating_point():
        values = _computable(value)
        if ((values - values.round()).abs() > _WHOLE_WITHIN).any():
            raise Unfit(f"holds fractions but the model's is {dtype_name(target.dtype)}; quantize it as the model does")


def _as_floats(value: torch.Tensor, target: torch.Tensor, update: bool, add: bool) -> torch.Tensor:
    exact = value = _computable(value)
    if not update and not value.is_complex() and target.dtype.itemsize > 1:
        if _is_finite(torch.stack(torch.aminmax(value)).to(target.dtype)):
            return value
    if add:
        wide = torch.complex128 if target.dtype.is_complex else torch.float64
        exact = on_cpu(target).to(wide) + value.to(wide)
    result = exact.to(target.dtype)
    # The 8-bit types may stop at their largest value instead of becoming infinite.
    saturates = target.dtype.itemsize == 1 and float(exact.abs().max()) > torch.finfo(target.dtype).max
    if not saturates and _is_finite(result):
        return result
    lost = ~_computable(result).isfinite()
    if saturates:
        lost |= exact.abs() > torch.finfo(target.dtype).max
    if update:
        if value.isnan().any():
            raise Unfit("holds NaN")
        # A mask may come back with the infinities that it left with.
        current = _computable(on_cpu(target))
        lost &= ~(value.isfinite() & ~current.isfinite()) if add else value.isfinite()
        if (value.isinf() & ((value != current) | add)).any():
            raise Unfit("holds an infinity")
    else:
        lost &= value.isfinite()
        if not isinstance(target, torch.nn.Parameter):
            lost &= _computable(result) != -math.inf  # A mask of float32's lowest value means the same as -inf.
    if lost.any():
        raise Unfit(
            f"{'sums to' if add else 'holds'} {exact[lost][0].item():g}, which overflows {dtype_name(target.dtype)}"
        )
    return result


def _as_integers(value: torch.Tensor, target: torch.Tensor, add: bool) -> torch.Tensor:
    array = as_numpy(value).reshape(-1)
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            cause = "NaN" if np.isnan(array).any() else "an infinity"
            raise Unfit(f"holds {cause}, but the model's is {dtype_name(target.dtype)}")
        array = np.rint(array)
    if add:
        array = _summable(array) + _summable(as_numpy(on_cpu(target)).reshape(-1))
    is_bool = target.dtype == torch.bool
    lowest, highest = (0, 1) if is_bool else (torch.iinfo(target.dtype).min, torch.iinfo(target.dtype).max)
    for extreme in (int(array.min()), int(array.max())):
        if not lowest <= extreme <= highest:
            raise Unfit(f"{'sums to' if add else 'holds'} {extreme:g}, which overflows {dtype_name(target.dtype)}")
    return torch.from_numpy(array.astype(dtype_name(target.dtype))).reshape(value.shape)


def _summable(array: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in a type where adding two cannot wrap around."""
    if max(-int(array.min()), int(array.max())) < 2**62:
        return array.astype(np.int64)
    return np.array([int(number) for number in array], dtype=object)


def agree(first: torch.Tensor, second: torch.Tensor, dtype: torch.dtype, *, noisy: bool) -> bool:
    """Whether two values can stand for the same weight of type `dtype`."""
    if first.shape != second.shape:
        return False
    first, second = first.to(dtype), second.to(dtype)
    rounding = torch.finfo(first.dtype).eps if first.is_floating_point() or first.is_complex() else None
    first, second = (_computable(first), _computable(second)) if rounding else (first, second)
    if torch.equal(first, second):
        return True
    if rounding is None:
        return False
    largest = float(first.abs().nan_to_num(0, 0, 0).max())
    tolerance = _NOISE_FLOOR + _NOISE * largest if noisy else 0
    return torch.allclose(first, second, rtol=rounding if noisy else 0, atol=tolerance, equal_nan=True)


def _computable(tensor: torch.Tensor) -> torch.Tensor:
    """The same values in a floating type that torch can compare."""
    if tensor.is_floating_point():
        return tensor.float() if tensor.element_size() == 1 else tensor
    return tensor if tensor.is_complex() else tensor.double()


def _is_finite(tensor: torch.Tensor) -> bool:
    # The extremes tell as much as `isfinite`, without its temporaries.
    real = torch.view_as_real(tensor) if tensor.is_complex() else _computable(tensor)
    return all(math.isfinite(extreme) for extreme in torch.aminmax(real))
