"""Matching devices, element types and sizes against the variables that a call has bound so far."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar, TypeVarTuple, get_args, get_origin

import torch

from typednn._devices import Cuda, Device, as_device
from typednn._errors import DeviceError, DTypeError, ShapeError
from typednn._types.hint_parts import (
    ANY_SHAPE,
    ARITHMETIC,
    DimParts,
    TensorParts,
    describe,
    device_fits,
    dtype_fits,
    is_variadic,
    values_of,
    variable_of,
)

# Each variable's value and what gave it. Every call has its own, so threads and recursion share nothing.
Bound = dict[Any, Any]
# Takes a value, the bindings and the value's name, and raises `BrokenHint`.
Matcher = Callable[[Any, Bound, str], None]

# The key of the sizes under arithmetic that wait for their variables.
PENDING = 0

_HALVES = (torch.float16, torch.bfloat16)
_DTYPES = {dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}


class BrokenHint(Exception):
    """A value does not fit. `kind` is the error to raise, or None for a value of the wrong class."""

    def __init__(self, kind: type[Exception] | None, text: str) -> None:
        super().__init__(text)
        self.kind = kind


def wrong_class(value: object, where: str, wanted: str) -> BrokenHint:
    return BrokenHint(
        None, f"{where} is {'None' if value is None else f'of type {type(value).__name__}'}, not {wanted}"
    )


def match_device(hint: Any, device: Any, bound: Bound, where: str) -> None:
    allowed = (hint.__constraints__ or (hint.__bound__,)) if isinstance(hint, TypeVar) else (hint,)
    if not any(device_fits(option, _numbered(device)) for option in allowed):
        raise BrokenHint(DeviceError, f"{where} is on {as_device(device)}, not on {' | '.join(map(describe, allowed))}")
    if isinstance(hint, TypeVar):
        held, source = bound.setdefault(hint, (device, where))
        if held != device and _numbered(held) != _numbered(device):
            text = f"{where} is on {as_device(device)}, but {hint.__name__} is {as_device(held)} from {source}"
            raise BrokenHint(DeviceError, text)
    elif get_origin(hint) is Cuda and isinstance(index := get_args(hint)[0], TypeVar):
        held, source = bound.setdefault(index, (_numbered(device).index, where))
        if held != _numbered(device).index:
            raise BrokenHint(DeviceError, f"{where} is on {device}, but {index.__name__} is {held} from {source}")


def _numbered(device: Any) -> Any:
    """The device, with `cuda` read as the current GPU: the first, until CUDA has started."""
    named = as_device(device)
    if named.type == "cuda" and named.index is None:
        return Cuda(torch.cuda.current_device() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    return named


def match_element(hint: Any, dtype: torch.dtype, bound: Bound, where: str) -> None:
    if isinstance(hint, TypeVar):
        held, source = bound.setdefault(hint, (dtype, where))
        if held in _HALVES and dtype is torch.float32:
            # The 16-bit types fit F32, whichever argument comes first.
            bound[hint] = (dtype, where)
        elif held != dtype and not (held is torch.float32 and dtype in _HALVES):
            raise BrokenHint(DTypeError, f"{where} holds {dtype}, but {hint.__name__} is {held} from {source}")
    elif not dtype_fits(hint, dtype):
        raise BrokenHint(DTypeError, f"{where} holds {dtype}, not {describe(hint)}")


def match_size(hint: Any, size: Any, bound: Bound, where: str, found: str) -> None:
    """`found` words what was seen, such as `has shape (2, 3)`."""
    if (variable := variable_of(hint)) is not None:
        if bound.setdefault(variable, (size, where))[0] != size:
            raise _disagreement(variable, size, bound, where, found)
    elif (values := values_of(hint)) is not None:
        if size not in values:
            raise BrokenHint(ShapeError, f"{where} {found}, not {describe(hint)}")
    elif get_origin(hint) in ARITHMETIC:
        wanted = _evaluated(hint, bound)
        if wanted is None:
            bound[PENDING] = (*bound.get(PENDING, ()), (hint, size, where, found))
        elif wanted != size:
            sources = " and ".join(f"{_name(v)} is {bound[v][0]} from {bound[v][1]}" for v in _variables(hint))
            raise BrokenHint(ShapeError, f"{where} {found}, but {describe(hint)} is {wanted}, as {sources}")


def settle(bound: Bound) -> None:
    """Checks the waiting sizes whose variables have since been bound."""
    for hint, size, where, found in bound.pop(PENDING, ()):
        match_size(hint, size, bound, where, found)


def _variables(hint: Any) -> dict[Any, None]:
    if get_origin(hint) in ARITHMETIC:
        return {variable: None for side in get_args(hint) for variable in _variables(side)}
    return {} if (variable := variable_of(hint)) is None else {variable: None}


def _name(variable: Any) -> str:
    return variable if isinstance(variable, str) else "*" * isinstance(variable, TypeVarTuple) + variable.__name__


def _evaluated(hint: Any, bound: Bound) -> Any:
    if (variable := variable_of(hint)) is not None:
        return bound[variable][0] if variable in bound else None
    if get_origin(hint) not in ARITHMETIC:
        values = values_of(hint) or ()
        return values[0] if len(values) == 1 else None
    left, right = (_evaluated(side, bound) for side in get_args(hint))
    try:
        return None if left is None or right is None else ARITHMETIC[get_origin(hint)](left, right)
    except ZeroDivisionError:
        return None


def _disagreement(variable: Any, size: Any, bound: Bound, where: str, found: str) -> BrokenHint:
    held, source = bound[variable]
    name = _name(variable)
    found += f", so {name} is {size}" * found.startswith("has shape")
    return BrokenHint(ShapeError, f"{where} {found}, but {name} is {held} from {source}")


def dim_matcher(size: Any) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if type(value) is not int and not isinstance(value, Integral | torch.SymInt):
            raise wrong_class(value, where, "an int")
        match_size(size, value, bound, where, f"is {value}")

    return match


def device_matcher(hint: Any) -> Matcher:
    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, str | torch.device):
            raise wrong_class(value, where, "a device")
        try:
            device = as_device(value)
        except DeviceError as error:
            raise BrokenHint(DeviceError, f"{where}: {error}") from None
        match_device(hint, device, bound, where)

    return match


def tensor_matcher(parts: TensorParts) -> Matcher:
    """Sorts the parts by kind once, so that a tensor that fits costs a few comparisons."""
    base, device, element, sizes = parts.base, parts.device, parts.element, parts.shape
    dtypes = frozenset(dtype for dtype in _DTYPES if dtype_fits(element, dtype))
    element_varies = isinstance(element, TypeVar)
    device_is_free = isinstance(device, TypeVar) and device.__bound__ in (None, Device) and not device.__constraints__
    devices_that_fit: set[torch.device] = set()
    device_is_fixed = not isinstance(device, TypeVar) and not getattr(device, "__parameters__", ())

    start = next((axis for axis, size in enumerate(sizes) if is_variadic(size)), None)
    rank = len(sizes) - (start is not None)
    run = next((v for v in get_args(sizes[start]) if isinstance(v, TypeVarTuple)), None) if start is not None else None
    run_axes = slice(start, (start or 0) - rank or None)
    axes = [(i if start is None or i < start else i - len(sizes), size) for i, size in enumerate(sizes) if i != start]
    variables = [(axis, variable) for axis, size in axes if (variable := variable_of(size)) is not None]
    literals = [(axis, values) for axis, size in axes if (values := values_of(size)) is not None]
    formulas = [(axis, size) for axis, size in axes if get_origin(size) in ARITHMETIC and values_of(size) is None]
    any_shape = sizes == ANY_SHAPE

    def refuse_shape(value: torch.Tensor, where: str) -> BrokenHint:
        return BrokenHint(ShapeError, f"{where} {parts.wrong_shape(value)}")

    def match(value: Any, bound: Bound, where: str) -> None:
        if not isinstance(value, base):
            raise wrong_class(value, where, f"a {base.__name__}")
        on = value.device
        if device_is_free:
            if device not in bound:
                bound[device] = (on, where)
            elif bound[device][0] != on:
                match_device(device, on, bound, where)
        elif on not in devices_that_fit:
            match_device(device, on, bound, where)
            if device_is_fixed:
                devices_that_fit.add(on)
        if element_varies or value.dtype not in dtypes:
            match_element(element, value.dtype, bound, where)
        if any_shape or (type(value) is not torch.Tensor and torch.nn.parameter.is_lazy(value)):
            return
        try:
            shape = value.shape
        except RuntimeError:
            # A strided nested tensor has no one shape.
            return
        if len(shape) != rank and (start is None or len(shape) < rank):
            raise refuse_shape(value, where)
        for axis, values in literals:
            if shape[axis] not in values:
                raise refuse_shape(value, where)
        for axis, variable in variables:
            if variable not in bound:
                bound[variable] = (shape[axis], where)
            elif bound[variable][0] != shape[axis]:
                raise _disagreement(variable, shape[axis], bound, where, f"has shape {tuple(shape)}")
        if run is not None:
            batch = tuple(shape)[run_axes]
            if bound.setdefault(run, (batch, where))[0] != batch:
                raise _disagreement(run, batch, bound, where, f"has shape {tuple(shape)}")
        if formulas:
            for axis, formula in formulas:
                match_size(formula, shape[axis], bound, where, f"has shape {tuple(shape)}")

    return match


class _NothingBound(dict[Any, Any]):
    """Bindings under which a variable fits anything, as it does outside a checked call."""

    def __setitem__(self, variable: Any, value: Any) -> None:
        pass

    def setdefault(self, variable: Any, value: Any = None) -> Any:
        return value


def matcher_of(parts: TensorParts | DimParts) -> Matcher:
    return dim_matcher(parts.size) if isinstance(parts, DimParts) else tensor_matcher(parts)


def misfit(match: Matcher, value: object, where: str) -> BrokenHint | None:
    """Why the value, taken alone, does not fit."""
    try:
        match(value, _NothingBound(), where)
    except BrokenHint as broken:
        return broken.with_traceback(None)
    return None
