"""Arithmetic, comparisons, logic and selection, element by element."""

from __future__ import annotations

from typing import Final

from typednn._rules.broadcasting import broadcast, promoted, same_dtype
from typednn._rules.checks import tensors_in
from typednn._rules.op import Op, entries, functions_and_methods, input_shape, run_rule
from typednn._rules.pointwise import (
    Typing,
    as_tensors,
    convert,
    elementwise,
    floating,
    in_place,
    in_place_entries,
    overflows_float16,
    require_floats,
    require_numbers,
    with_in_place,
)
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown
from typednn._rules.structs import replace
from typednn._rules.values import (
    BOOL,
    FLOAT16,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    DTypeValue,
    Each,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    has_rank,
    show,
)


def _promote(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    return promoted(*operands, default_dtype=default)


def _to_float(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    return floating(_promote(operands, default), default)


def _to_bool(operands: list[object], default: DTypeValue) -> DTypeValue:
    return BOOL


def _to_double(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    return FLOAT64 if _to_float(operands, default) else None


def _squared(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    return _promote([*operands, 2], default)


def _multigamma(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    for x in tensors_in(operands):
        require_numbers("the multivariate log-gamma function", x)
    return _to_float(operands, default)


def _rectified(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    for x in tensors_in(operands):
        require_numbers("relu", x)
    return _promote(operands, default)


def _signed(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    for x in tensors_in(operands):
        if x.dtype == BOOL:
            raise Mismatch(
                "dtype", f"{x.label} is bool, which has no sign", fix=f"invert a mask with ~, or {convert(x, 'float')}"
            )
    return _promote(operands, default)


def _bitwise(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    for x in tensors_in(operands):
        if x.dtype is not None and x.dtype.kind == "float":
            raise Mismatch(
                "dtype", f"a bitwise op wants bool or integers but {x.label} is {x.dtype}", fix=convert(x, "bool")
            )
    return _promote(operands, default)


def _unpromoted(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    same_dtype(*tensors_in(operands))
    return _promote(operands, default)


def _close(operands: list[object], default: DTypeValue) -> DTypeValue:
    same_dtype(*tensors_in(operands))
    return BOOL


def _interpolated(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    *ends, weight = operands
    if isinstance(weight, TensorValue) and any(not isinstance(size, Run) for size in weight.shape):
        same_dtype(*tensors_in(operands))
    return same_dtype(*tensors_in(ends))


def _quotient_added(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    parts = list(tensors_in(operands[1:]))
    if len(parts) == 2 and parts[1].dtype is not None and parts[1].dtype.kind in ("int", "bool"):
        require_floats("addcdiv", parts[0])
    return _promote(operands, default)


def _divided(
    input: object, other: object, rounding_mode: str | Unknown | None, default_dtype: DTypeValue
) -> DTypeValue | None:
    exact, rounded = (typing([input, other], default_dtype) for typing in (_to_float, _promote))
    if rounding_mode is None or exact == rounded:
        return exact
    return rounded if rounding_mode != UNKNOWN else None


def require_mask(mask: object, *allowed: DTypeValue) -> None:
    if isinstance(mask, TensorValue) and mask.dtype is not None and mask.dtype.kind and mask.dtype not in allowed:
        raise Mismatch("dtype", f"a mask must be bool but {mask.label} is {mask.dtype}", fix=convert(mask, "bool"))


def _chosen(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    require_mask(operands[0], BOOL, UINT8)
    return _promote(operands[1:], default)


def _filled(operands: list[object], default: DTypeValue) -> DTypeValue | None:
    require_mask(operands[1], BOOL)
    x, _, value = operands
    if isinstance(x, TensorValue) and x.dtype == FLOAT16 and overflows_float16(value):
        fix = f"use torch.finfo({x.source}.dtype).{'min' if value < 0 else 'max'}"
        raise Mismatch("dtype", f"{x.label} is float16, which cannot hold {value:g}", x, fix=fix)
    return _promote(operands[:1], default)


def require_scalar(value: object) -> None:
    if isinstance(value, TensorValue) and any(not isinstance(size, Run) for size in value.shape):
        raise Mismatch(
            "shape",
            f"a fill value has no axes but {value.label} has shape {show(value.shape)}",
            fix="pass one number, or use torch.where or copy_",
        )


def _filled_shape(input: object, mask: object, value: object) -> Shape:
    require_scalar(value)
    return broadcast(*as_tensors([input, mask]))


def positions(condition: TensorValue) -> Each | Many:
    return Each(((ANY_SIZE,),) * max(condition.rank, 1)) if has_rank(condition.shape) else Many((ANY_SIZE,))


def _mantissa_and_exponent(input: TensorValue) -> Each:
    require_floats("frexp", input)
    return Each((input.dtype, INT32), ("mantissa", "exponent"))


def _unary(typing: Typing, settings: str = "") -> Op:
    return elementwise(f"input, {settings}", "input", typing)


def _binary(typing: Typing, first: str = "input", second: str = "other", settings: str = "") -> Op:
    return elementwise(f"{first}, {second}, {settings}", f"{first} {second}", typing)


def _clamp() -> Op:
    op = elementwise("input, min=None, max=None", "input min max", _promote, "input min max")

    def device(input: TensorValue, min: object, max: object, default_device: object) -> object:
        # Beside a number the other bound is read as one too, from wherever it is.
        if isinstance(min, int | float) or isinstance(max, int | float):
            return input.device
        return run_rule(op.device, {"input": input, "min": min, "max": max, "default_device": default_device})

    return replace(op, device=device)


_TO_FLOAT: Final = (
    "acos arccos acosh arccosh asin arcsin asinh arcsinh atan arctan atanh arctanh cos cosh sin sinc sinh tan tanh "
    "deg2rad rad2deg erf erfc exp exp2 expm1 i0 log log10 log1p log2 reciprocal rsqrt sigmoid sqrt"
)
_KEEPING: Final = "abs ceil conj_physical fix floor frac trunc"
_COMPARISONS: Final = "eq ne lt le gt ge not_equal less less_equal greater greater_equal"
_SPECIAL: Final = (
    "airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammaln i0 "
    "i0e i1 i1e log1p log_ndtr modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 ndtr ndtri "
    "psi scaled_modified_bessel_k0 scaled_modified_bessel_k1 sinc spherical_bessel_j0"
)
_POLYNOMIALS: Final = " ".join(
    [
        *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
        "hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p",
    ]
)
# These have an in-place function as well as an in-place method.
_UNARY: Final = {
    _TO_FLOAT: _unary(_to_float),
    _KEEPING: _unary(_promote),
    "neg negative": _unary(_signed),
    "relu": _unary(_rectified),
    "square": _unary(_squared),
    "round": _unary(_promote, "*, decimals=0"),
    "logit": _unary(_to_float, "eps=None"),
    "nan_to_num": _unary(_promote, "nan=None, posinf=None, neginf=None"),
    "clamp clip": _clamp(),
    "clamp_min": _binary(_promote, second="min"),
    "clamp_max": _binary(_promote, second="max"),
}
_MASKED_FILL: Final = replace(
    elementwise("input, mask, value", "input mask value", _filled, "input mask"), shape=_filled_shape
)
_ADDED: Final = "input, tensor1, tensor2, *, value=1"
_TERMS: Final = "input tensor1 tensor2"
_POLYGAMMA: Final = elementwise("n, input", "input", _to_float)

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **{name: forms for names, op in _UNARY.items() for name, forms in with_in_place(names, op).items()},
    **{name: forms for names, op in _UNARY.items() for name, forms in in_place_entries("torch", names, op).items()},
    **with_in_place("digamma erfinv lgamma", _unary(_to_float)),
    **with_in_place("absolute sgn sign", _unary(_promote)),
    **with_in_place("bitwise_not", _unary(_bitwise)),
    **with_in_place("logical_not", _unary(_to_bool)),
    **with_in_place("mvlgamma", _unary(_multigamma, "p")),
    **functions_and_methods("angle", _unary(_to_float)),
    **functions_and_methods("positive", _unary(_signed)),
    **functions_and_methods("isfinite isinf isnan isneginf isposinf isreal signbit", _unary(_to_bool)),
    **functions_and_methods("frexp", Op("input", input_shape, _mantissa_and_exponent, several=True)),
    **entries("torch", "polygamma", _POLYGAMMA),
    **entries("Tensor", "polygamma", _unary(_to_float, "n")),
    **in_place_entries("Tensor", "polygamma", _unary(_to_float, "n")),
    **with_in_place("add", _binary(_promote, settings="*, alpha=1")),
    **with_in_place("sub subtract", _binary(_signed, settings="*, alpha=1")),
    **entries("torch", "rsub", _binary(_signed, settings="*, alpha=1")),
    **with_in_place("mul multiply floor_divide fmod remainder gcd lcm hypot nextafter", _binary(_promote)),
    **with_in_place("igamma igammac", _binary(_promote)),
    **with_in_place("div divide", replace(_binary(_to_float, settings="*, rounding_mode=None"), dtype=_divided)),
    **with_in_place("true_divide atan2 arctan2 copysign xlogy ldexp", _binary(_to_float)),
    **with_in_place("pow", _binary(_promote, second="exponent")),
    **functions_and_methods("float_power", _binary(_to_double, second="exponent")),
    **functions_and_methods("maximum minimum fmax fmin logaddexp logaddexp2", _binary(_promote)),
    **with_in_place("heaviside", _binary(_unpromoted, second="values")),
    **with_in_place("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", _binary(_bitwise)),
    **with_in_place(_COMPARISONS, _binary(_to_bool)),
    **with_in_place(
        "logical_and logical_or logical_xor", elementwise("input, other", "input other", _to_bool, "input")
    ),
    **functions_and_methods("isclose", _binary(_close, settings="rtol=0, atol=0, equal_nan=False")),
    **with_in_place("lerp", elementwise("input, end, weight", "input end weight", _interpolated, "input end")),
    **with_in_place("addcmul", elementwise(_ADDED, _TERMS, _promote, "input tensor1")),
    **with_in_place("addcdiv", elementwise(_ADDED, _TERMS, _quotient_added, _TERMS)),
    "torch.where": (
        elementwise("condition, input, other", "condition input other", _chosen),
        Op("condition", positions, lambda: INT64, several=True),
    ),
    "Tensor.where": (elementwise("input, condition, other", "condition input other", _chosen),),
    **functions_and_methods("masked_fill", _MASKED_FILL),
    "Tensor.masked_fill_": (in_place(_MASKED_FILL),),
    **entries("special", _SPECIAL, _unary(_to_float)),
    **entries("special", _POLYNOMIALS, _binary(_to_float, "x", "n")),
    **entries("special", "xlog1py xlogy zeta", _binary(_to_float)),
    **entries("special", "gammainc gammaincc", _binary(_promote)),
    **entries("special", "logit", _UNARY["logit"]),
    **entries("special", "round", _UNARY["round"]),
    **entries("special", "multigammaln", _unary(_multigamma, "p")),
    **entries("special", "polygamma", _POLYGAMMA),
}
