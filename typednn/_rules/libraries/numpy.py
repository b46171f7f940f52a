"""NumPy's functions and methods, as far as they decide the tensors that are made from arrays.

Shapes come from the rules of torch's ops that do the same. A mistake made in NumPy itself is not reported.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Final, TypeAlias

from typednn._rules.broadcasting import is_higher_kind, number_dtype
from typednn._rules.libraries.arrays import ArrayValue, to_array, wider
from typednn._rules.libraries.objects import Function, PythonType, function
from typednn._rules.rearranging import listed
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, as_size
from typednn._rules.structs import replace
from typednn._rules.table import evaluate
from typednn._rules.values import (
    ANY_SHAPE,
    BOOL,
    DTYPES,
    FLOAT64,
    INT64,
    DTypeValue,
    Listed,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    has_rank,
)

_Arguments: TypeAlias = Mapping[str, object]
_Typing: TypeAlias = Callable[[_Arguments], DTypeValue | None]

_SCALAR_TYPES: Final = {
    **{name: DTYPES[name] for name in ("float16", "float32", "float64", "uint8", "int32", "int64")},
    **{"single": DTYPES["float32"], "double": FLOAT64, "bool_": BOOL},
}
# Up to here a float holds every integer.
_MOST_EXACT: Final = 2**53
# As a string.
_NAMED_TYPES: Final = {**_SCALAR_TYPES, "float": FLOAT64, "int": INT64, "bool": BOOL}
CONSTANTS: Final[dict[str, object]] = {**_SCALAR_TYPES, "pi": math.pi, "e": math.e, "inf": math.inf, "newaxis": None}


def _bare(value: object) -> object:
    """The value with each array as a tensor. Only an index keeps its element type, which decides the shape."""
    if isinstance(value, ArrayValue):
        index_type = value.dtype if value.dtype in (BOOL, INT64) else None
        return TensorValue(None, index_type, value.shape) if value.number is None else value.number
    if isinstance(value, tuple):
        return (Listed if isinstance(value, Listed) else tuple)(map(_bare, value))
    return Many(_bare(value.item)) if isinstance(value, Many) else value


def _shape_from(op: str, *positional: object) -> Shape:
    try:
        result, whole = evaluate(op, positional, {})
    except Mismatch:
        return ANY_SHAPE
    return result.shape if whole and isinstance(result, TensorValue) else ANY_SHAPE


def _data(value: object) -> TensorValue:
    return TensorValue(shape=to_array(value).shape)


def _like(op: str, *names: str) -> Callable[[_Arguments], Shape]:
    """The shape that torch's op gives for the array `a` and these arguments."""
    return lambda given: _shape_from(op, _data(given["a"]), *(_bare(given[name]) for name in names))


def _sized(size: object) -> Shape:
    if size is None:
        return ()
    sizes = listed(_bare(size))
    known = isinstance(size, tuple) or isinstance(sizes[0], int | Formula) or sizes[0] == ANY_SIZE
    return tuple(map(as_size, sizes)) if known and not any(isinstance(item, Run) for item in sizes) else ANY_SHAPE


def _broadcast(*operands: object) -> Shape:
    return reduce(lambda shape, x: _shape_from("torch.add", TensorValue(shape=shape), _data(x)), operands, _sized(None))


def _own_shape(given: _Arguments) -> Shape:
    return to_array(given["a"]).shape


def _own_dtype(given: _Arguments) -> DTypeValue | None:
    return to_array(given["a"]).dtype


def _floats(dtype: DTypeValue | None) -> DTypeValue | None:
    # Small integers become small floats in some functions and float64 in others.
    return FLOAT64 if dtype == INT64 else dtype if dtype and dtype.kind == "float" else None


def _total(given: _Arguments) -> DTypeValue | None:
    dtype = _own_dtype(given)
    return INT64 if dtype in (BOOL, INT64) else _floats(dtype)


def _promoted(*operands: object) -> DTypeValue | None:
    """A Python number counts only where it is of a higher kind than the arrays."""
    arrays = [to_array(x) for x in operands if number_dtype(x) is None]
    dtype = reduce(wider, [x.dtype for x in arrays] or [BOOL])
    for number in (number_dtype(x, FLOAT64) for x in operands):
        dtype = number if is_higher_kind(number, dtype) else dtype
    return dtype


def _array(signature: str, shape: Callable[[_Arguments], Shape], dtype: _Typing | DTypeValue = _own_dtype) -> Function:
    def rule(**given: object) -> object:
        asked = given.get("dtype")
        if asked in ("object", "O") or isinstance(asked, tuple | Many):
            return UNKNOWN  # Its items may be arrays themselves, or are records.
        if asked is not None:
            named = _NAMED_TYPES.get(asked) if isinstance(asked, str) else asked
            named = named.dtype if isinstance(named, PythonType) else named
            return ArrayValue(named if isinstance(named, DTypeValue) else None, shape(given))
        return ArrayValue(dtype if isinstance(dtype, DTypeValue) else dtype(given), shape(given))

    return function(signature, rule)


def _made(signature: str, dtype: _Typing | DTypeValue = FLOAT64, size: str = "size") -> Function:
    return _array(signature, lambda given: _sized(given[size]), dtype)


def _drawn(settings: str, dtype: DTypeValue = FLOAT64) -> Function:
    """Random numbers. Without a size there is one for each setting, and for plain settings a Python number."""
    drawn = _made(f"{settings}, size=None, dtype=None".lstrip(", "), dtype)

    def call(positional: Sequence[object], keywords: _Arguments) -> object:
        result = drawn(positional, keywords)
        return UNKNOWN if isinstance(result, ArrayValue) and result.shape == () else result

    return call


def _elementwise(names: str, typing: Callable[[DTypeValue | None], DTypeValue | None] = lambda same: same) -> Function:
    def operands(given: _Arguments) -> list[object]:
        return [x for x in given.values() if x is not None]

    def rule(**given: object) -> object:
        # Beside anything else, such as a tensor, the other operand may decide what the result is.
        if any(x == UNKNOWN or isinstance(x, TensorValue) for x in operands(given)):
            return UNKNOWN
        return ArrayValue(typing(_promoted(*operands(given))), _broadcast(*operands(given)))

    return function(names, rule)


def _divided(dtype: DTypeValue | None) -> DTypeValue | None:
    return FLOAT64 if dtype and dtype.kind in ("int", "bool") else dtype


def _reduced(dtype: _Typing | DTypeValue, settings: str = "") -> Function:
    def shape(given: _Arguments) -> Shape:
        return _like("torch.sum", "axis", "keepdims")(given) if given["axis"] != () else ANY_SHAPE

    return _array(f"a, axis=None, *, keepdims=False{settings}", shape, dtype)


def _number(value: object) -> object:
    number = value.number if isinstance(value, ArrayValue) else value
    return number if type(number) in (int, float) else None


def _exact(work: Callable[..., float], rule: Function, *, reduces: bool = False) -> Function:
    """Sizes are often worked out with NumPy, so a scalar that comes of known numbers has its own."""

    def call(positional: Sequence[object], keywords: _Arguments) -> object:
        result, operands = rule(positional, keywords), positional
        if not isinstance(result, ArrayValue) or result.shape or result.dtype not in (INT64, FLOAT64) or keywords:
            return result
        if reduces:
            operands = positional[0] if isinstance(positional[0], tuple) else positional[:1]
        if None in (numbers := list(map(_number, operands))):
            return result
        try:
            number = work(numbers) if reduces else work(*numbers)
            if not abs(number) < _MOST_EXACT:
                return result
        except (ArithmeticError, ValueError):
            return result
        return replace(result, number=int(number) if result.dtype == INT64 else float(number))

    return call


def _operator(name: str, work: Callable[[float, float], float], rule: Function) -> dict[str, Function]:
    return {f"__{name}__": _exact(work, rule), f"__r{name}__": _exact(lambda a, b: work(b, a), rule)}


def _nearest(number: float, decimals: float = 0) -> float:
    # With decimals, NumPy rounds otherwise than Python.
    return math.nan if decimals else round(number)


def _rounded(dtype: DTypeValue | None) -> DTypeValue | None:
    # What becomes of integers depends on NumPy's release.
    return dtype if dtype and dtype.kind == "float" else None


def _of_arrays(rule: Function) -> Function:
    """For a function that may hand a tensor to its own method."""
    return lambda given, named: UNKNOWN if any(type(x) is TensorValue for x in given) else rule(given, named)


def _along_or_flat(given: _Arguments) -> Shape:
    if given["axis"] is None:
        return _like("torch.flatten")(given)
    return _like("torch.atleast_1d")(given) if type(given["axis"]) is int else ANY_SHAPE


def _repeated(given: _Arguments) -> Shape:
    return _like("torch.repeat_interleave", "repeats", "axis")(given) if type(given["repeats"]) is int else ANY_SHAPE


def _tiled(given: _Arguments) -> Shape:
    return _shape_from("torch.tile", _data(given["a"]), _sized(given["reps"]))


def _same_rank(given: _Arguments) -> Shape:
    return tuple(size if isinstance(size, Run) else ANY_SIZE for size in _own_shape(given))


def _multiplied(given: _Arguments) -> Shape:
    return _shape_from("torch.matmul", _data(given["a"]), _data(given["b"]))


def _of_both(given: _Arguments) -> DTypeValue | None:
    return wider(_own_dtype(given), to_array(given["b"]).dtype)


def _joined(op: str, settings: str = "") -> Function:
    def shape(given: _Arguments) -> Shape:
        parts, axis = given["a"], [given["axis"]] if settings else []
        if isinstance(parts, tuple) and has_rank(parts) and None not in axis:
            return _shape_from(op, tuple(map(_data, parts)), *axis)
        return _shape_from(op, Many(_data(parts.item)), *axis) if isinstance(parts, Many) else ANY_SHAPE

    return _array(f"a, {settings}", shape)


def _transposed(given: _Arguments) -> Shape:
    axes = listed(given["axes"])
    if axes in ((), (None,)):
        return _own_shape(given)[::-1] if has_rank(_own_shape(given)) else ANY_SHAPE
    return _shape_from("Tensor.permute", _data(given["a"]), axes)


def _reshaped(given: _Arguments) -> Shape:
    return _shape_from("Tensor.reshape", _data(given["a"]), *map(_bare, listed(given["shape"])))


def _squeezed(given: _Arguments) -> Shape:
    return _like("torch.squeeze", *["axis"] * (given["axis"] is not None))(given)


def _counted(given: _Arguments) -> Shape:
    bounds = [_bare(given[name]) for name in ("start", "stop", "step") if given[name] is not None]
    return _shape_from("torch.arange", *bounds) if given["stop"] is not None or len(bounds) == 1 else (ANY_SIZE,)


def _indexed(given: _Arguments) -> Shape:
    """To NumPy an integer beside an index array is one too, so where a slice parts them their axes come first."""
    index = given["index"]
    parts = index if type(index) is tuple else (index,)
    # torch takes no step backwards.
    parts = tuple(slice(None) if part == slice(None, None, -1) else part for part in parts)
    picking = [at for at, part in enumerate(parts) if not (part is None or part is ... or isinstance(part, slice))]
    has_array = any(not isinstance(parts[at], int | Formula) and parts[at] != ANY_SIZE for at in picking)
    if has_array and picking[-1] - picking[0] >= len(picking):
        parts = tuple(
            TensorValue(None, INT64, (1,)) if isinstance(x, int | Formula) or x == ANY_SIZE else x for x in parts
        )
    return _like("Tensor.__getitem__", "index")({**given, "index": parts})


def _length(a: ArrayValue) -> object:
    return as_size(a.shape[0]) if a.shape else ANY_SIZE


def _element(a: ArrayValue) -> object:
    return a.as_number()


def _integer(a: ArrayValue) -> object:
    return ANY_SIZE if a.number is None else int(a.number)


def _each(names: str, rule: Function) -> dict[str, Function]:
    return dict.fromkeys(names.split(), rule)


_ARITHMETIC: Final = _elementwise("a, b")
_COMPARISON: Final = _elementwise("a, b", lambda _: BOOL)
_DIVISION: Final = _elementwise("a, b", _divided)
_MATRIX_PRODUCT: Final = _of_arrays(_array("a, b", _multiplied, _of_both))
_ROUNDED: Final = _array("a, decimals=0", _own_shape, lambda given: None if (x := _own_dtype(given)) == BOOL else x)
_INDEXED: Final = _array("a, index", _indexed)

_FUNCTIONS_AND_METHODS: Final[dict[str, Function]] = {
    "sum": _exact(sum, _reduced(_total, ", dtype=None"), reduces=True),
    **_each("mean std var", _reduced(lambda given: _divided(_own_dtype(given)), ", dtype=None")),
    "max": _exact(max, _reduced(_own_dtype), reduces=True),
    "min": _exact(min, _reduced(_own_dtype), reduces=True),
    **_each("argmax argmin", _reduced(INT64)),
    **_each("any all", _reduced(BOOL)),
    "prod": _exact(math.prod, _reduced(_total, ", dtype=None"), reduces=True),
    "round": _of_arrays(_exact(_nearest, _ROUNDED)),
    "cumsum": _of_arrays(_array("a, axis=None, dtype=None", _along_or_flat, _total)),
    "argsort": _of_arrays(_array("a, axis=-1", _along_or_flat, INT64)),
    "repeat": _of_arrays(_array("a, repeats, axis=None", _repeated)),
    "copy": _array("a, order=None", _own_shape),
    "clip": _elementwise("a, min=None, max=None"),
    "ravel": _array("a", _like("torch.flatten")),
    "squeeze": _array("a, axis=None", _squeezed),
    "swapaxes": _array("a, axis1, axis2", _like("torch.swapaxes", "axis1", "axis2")),
    "reshape": _array("a, *shape", _reshaped),
    "transpose": _array("a, *axes", _transposed),
    "astype": _array("a, dtype, **options", _own_shape),
}

METHODS: Final[dict[str, Function]] = {
    **_FUNCTIONS_AND_METHODS,
    **_operator("add", operator.add, _ARITHMETIC),
    **_operator("sub", operator.sub, _ARITHMETIC),
    **_operator("mul", operator.mul, _ARITHMETIC),
    **_operator("pow", math.pow, _ARITHMETIC),
    **_operator("floordiv", operator.floordiv, _ARITHMETIC),
    **_operator("mod", operator.mod, _ARITHMETIC),
    **_operator("truediv", operator.truediv, _DIVISION),
    **_each("__and__ __or__", _ARITHMETIC),
    **_each("__lt__ __le__ __gt__ __ge__ __eq__ __ne__", _COMPARISON),
    **_each("__neg__ __abs__ __invert__", _elementwise("a")),
    "item": function("a", _element),
    "__int__": function("a", _integer),
    "__matmul__": _MATRIX_PRODUCT,
    "__getitem__": _INDEXED,
    "__iter__": lambda positional, keywords: _INDEXED([*positional, ANY_SIZE], keywords),
    "__len__": function("a", _length),
    "flatten": _FUNCTIONS_AND_METHODS["ravel"],
}

FUNCTIONS: Final[dict[str, Function]] = {
    **_FUNCTIONS_AND_METHODS,
    **{name: _array("a", _own_shape, dtype) for name, dtype in _SCALAR_TYPES.items()},
    **_each("array asarray asanyarray", _array("a, dtype=None, *, copy=None, order=None", _own_shape)),
    **_each("zeros_like ones_like empty_like", _array("a, dtype=None", _own_shape)),
    **_each("zeros ones empty", _made("shape, dtype=None, order=None", size="shape")),
    **_each("flip roll", _array("a, *settings, **options", _own_shape)),
    **_each("exp log1p sin cos tan tanh", _elementwise("a", _floats)),
    **{name: _exact(getattr(math, name), _elementwise("a", _floats)) for name in ("sqrt", "log", "log2", "log10")},
    **{name: _exact(getattr(math, name), _elementwise("a", _rounded)) for name in ("ceil", "floor")},
    "where": _array(
        "condition, a, b",
        lambda given: _broadcast(*given.values()),
        lambda given: _promoted(given["a"], given["b"]),
    ),
    "tile": _of_arrays(_array("a, reps", _tiled)),
    "pad": _array("a, *settings, **options", _same_rank),
    "sort": _array("a, axis=-1", _along_or_flat),
    "append": _array("a, b, axis=None", lambda given: (ANY_SIZE,) if given["axis"] is None else ANY_SHAPE, _of_both),
    "matmul": _MATRIX_PRODUCT,
    "dot": _of_arrays(_array("a, b", lambda _: ANY_SHAPE, _of_both)),
    **_each("abs absolute negative", _elementwise("a")),
    **_each("add subtract multiply power maximum minimum", _ARITHMETIC),
    "vstack": _joined("torch.vstack"),
    "hstack": _joined("torch.hstack"),
    **_each("random.rand random.randn", lambda sizes, _: _drawn("")([tuple(sizes)], {})),
    **_each("random.random random.random_sample random.standard_normal", _drawn("")),
    "random.normal": _drawn("loc=0, scale=1"),
    "random.uniform": _drawn("low=0, high=1"),
    "random.randint": _drawn("low, high=None", INT64),
    **_each("logical_and logical_or logical_xor", _COMPARISON),
    "divide": _DIVISION,
    "full": _made("shape, a, dtype=None", _own_dtype, size="shape"),
    "eye": _array("N, *, dtype=None", lambda given: _sized((given["N"],) * 2), FLOAT64),
    "arange": _array(
        "start, stop=None, step=None, dtype=None",
        _counted,
        lambda given: _promoted(0, *(x for x in given.values() if x is not None)),
    ),
    "linspace": _array(
        "a, b, num=50, endpoint=True, *, dtype=None",
        lambda given: (*_sized((given["num"],)), *_broadcast(given["a"], given["b"])),
        lambda given: _floats(_promoted(given["a"], given["b"], 0.0)),
    ),
    "interp": _array("a, xp, fp", _own_shape, lambda _: None),
    "ascontiguousarray": _array("a, dtype=None", _like("torch.atleast_1d")),
    "expand_dims": _array(
        "a, axis", lambda given: _like("torch.unsqueeze", "axis")(given) if type(given["axis"]) is int else ANY_SHAPE
    ),
    "moveaxis": _array("a, source, destination", _like("torch.moveaxis", "source", "destination")),
    "stack": _joined("torch.stack", "axis=0"),
    "concatenate": _joined("torch.cat", "axis=0"),
    "bincount": _array("a, *, minlength=0", lambda _: (ANY_SIZE,), INT64),
    "memmap": _array(
        "filename, dtype='uint8', mode=None, offset=0, shape=-1",
        lambda given: (ANY_SIZE,) if given["shape"] == -1 else _sized(given["shape"]),
    ),
    "loadtxt": _array("fname, dtype=None, *, delimiter=None, skiprows=0, usecols=None", lambda _: ANY_SHAPE, FLOAT64),
}
