"""What the libraries that are used beside torch do to tensors. Each file is imported only when it is asked about."""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Final

from typednn._rules.checks import require_host
from typednn._rules.libraries.arrays import ArrayValue, array_of, holds_array, to_array
from typednn._rules.libraries.objects import Function, Generator, LibraryValue, PythonType
from typednn._rules.patterns import pattern
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import BOOL, CPU, INT64, DeviceValue, Listed, Many, Run, TensorValue

__all__ = [
    "ArrayValue",
    "LibraryValue",
    "PythonType",
    "array_of",
    "call",
    "check_subscript",
    "constant",
    "for_torch",
    "knows",
    "takes_data",
    "with_array",
]

# For each file, the full names that it answers for. The group is the key in its `FUNCTIONS`.
_FILES: Final = {
    "numpy": re.compile(r"numpy\.(.+)"),
    "einops": re.compile(r"einops\.(?:einops\.|packing\.|layers\.torch\.)?(\w+)"),
    "distributions": re.compile(r"torch\.distributions\.(?:\w+\.)?(\w+)"),
    "torch_classes": re.compile(r"torch\.((?:cuda\.)?\w*Tensor|Generator|nn\.Transformer\.\w+)"),
}
_TAKES_DATA: Final = pattern(r"torch\.(tensor|as_tensor|asarray|from_numpy)|Tensor\.new_tensor")

# These turn their first arguments into arrays. NumPy's reductions hand a lone tensor to its own method instead.
_READS_ON_HOST: Final = pattern(
    r"numpy\.(array|asarray|concatenate|[hv]?stack|append|exp|log|sqrt|abs|where|ceil|floor|sort|dot|matmul"
    r"|(?P<reduces>mean|sum|std|average|median))"
)


def _require_host(full_name: str, positional: Sequence[object]) -> None:
    reduces = (match := _READS_ON_HOST.fullmatch(full_name)) and match["reduces"]
    require_host(full_name, [value for value in positional[:2] if not (reduces and isinstance(value, TensorValue))])


@cache
def _find(full_name: str) -> Function | None:
    for file, names in _FILES.items():
        if match := names.fullmatch(full_name):
            functions: Mapping[str, Function] = importlib.import_module(f"{__name__}.{file}").FUNCTIONS
            return functions.get(match[1])
    return None


@cache
def knows(full_name: str) -> bool:
    return _find(full_name) is not None or _READS_ON_HOST.fullmatch(full_name) is not None


def call(
    full_name: str,
    positional: Sequence[object],
    keywords: Mapping[str, object],
    default_device: DeviceValue | None = CPU,
) -> object:
    """What the function or class gives. Raises `Mismatch` if the arguments are wrong."""
    rule = _find(full_name)
    # The fields of a record are read as numbers.
    if _READS_ON_HOST.fullmatch(full_name) and not isinstance(keywords.get("dtype"), tuple):
        _require_host(full_name, positional)
    # The rules take what torch's side of a library makes from plain numbers to be on the CPU.
    if rule is None or (default_device != CPU and re.match(r"torch\.(distributions\.|nn\.|Tensor$)", full_name)):
        return UNKNOWN
    return rule(positional, keywords)


def constant(full_name: str) -> object:
    library, _, name = full_name.partition(".")
    if library != "numpy":
        return UNKNOWN
    from typednn._rules.libraries.numpy import CONSTANTS

    return CONSTANTS.get(name, UNKNOWN)


def with_array(operator: str, positional: Sequence[object], keywords: Mapping[str, object]) -> object:
    """A tensor's operator with an array on its right, which NumPy carries out."""
    x, array = positional
    if not isinstance(x, TensorValue) or not isinstance(array, ArrayValue):
        return UNKNOWN
    require_host("arithmetic with an array", [x])
    result = array_of(x).call(operator, [array], {})
    return result.tensor if isinstance(result, ArrayValue) else UNKNOWN


def check_subscript(index: object, stored: object = None) -> None:
    """An array's index, and what is stored there, become arrays. A tensor of one element may be read as a number."""
    is_many = any(isinstance(part, slice) for part in (index if type(index) is tuple else (index,)))
    for x in (index, stored):
        if isinstance(x, TensorValue):
            has_axis = any(type(size) is not Run for size in x.shape)
            is_several = any(type(size) is int and size > 1 for size in x.shape)
            if is_several or (has_axis and (is_many if x is stored else x.dtype == BOOL)):
                require_host("an array's subscript", [x])


@cache
def takes_data(op: str) -> bool:
    """Whether it makes a tensor of arrays or numbers."""
    return _TAKES_DATA.fullmatch(op) is not None


def for_torch(op: str, value: object) -> object:
    """An argument as torch's op of this name, or "collate", sees it."""
    if type(value) is TensorValue or type(value) is int:
        return value
    if takes_data(op) and holds_array(value):
        return to_array(value, python_float=None).tensor
    if isinstance(value, ArrayValue):
        if op == "collate":
            return value.tensor
        if op.endswith(("__getitem__", "__setitem__")) and value.shape != ():
            # As an index, an array of floats is converted, though a tensor of them is refused.
            x = value.tensor
            return TensorValue(x.device, INT64, x.shape) if x.dtype and x.dtype.kind == "float" else x
        return value.as_number() if value.shape == () else UNKNOWN
    if isinstance(value, PythonType):
        return value.dtype
    if isinstance(value, Many):
        return Many(for_torch(op, value.item))
    if type(value) in (tuple, Listed):
        assert isinstance(value, tuple)
        return type(value)(for_torch(op, item) for item in value)
    return UNKNOWN if isinstance(value, LibraryValue) and not isinstance(value, Generator) else value
