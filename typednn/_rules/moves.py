"""What `.to`, `.cuda`, `.half` and their kin change, in a tensor and in the weights of a module."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from typednn._rules.op import ANY_KEYWORD
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown
from typednn._rules.structs import replace
from typednn._rules.values import CASTS, CPU, CUDA, DeviceValue, DTypeValue, Run, TensorValue, named_device

_CAST_TO: Final = {method: dtype for dtype, method in CASTS.items()}
MODULE_MOVES: Final = (
    "to",
    "cuda",
    "cpu",
    "xpu",
    "mtia",
    "ipu",
    "to_empty",
    "type",
    "half",
    "bfloat16",
    "float",
    "double",
)


class Change(NamedTuple):
    """What a call changes. A part that changes to something unknown is None."""

    moves: bool = False
    device: DeviceValue | None = None
    converts: bool = False
    dtype: DTypeValue | None = None

    def of_tensor(self, x: TensorValue) -> TensorValue:
        return TensorValue(self.device if self.moves else x.device, self.dtype if self.converts else x.dtype, x.shape)

    def of_weight(self, x: TensorValue) -> TensorValue:
        """A module converts only those of its parameters and buffers that are floating point."""
        floating = x.dtype is not None and x.dtype.kind == "float"
        dtype = self.dtype if self.converts and floating else x.dtype
        return TensorValue(self.device if self.moves else x.device, dtype, x.shape, x.source, x.title)


def gpu(index: object) -> DeviceValue:
    """The device meant by `Cuda(index)` or `.cuda(index)`."""
    named = named_device(index)
    if named is not None and named.key == CUDA.key:
        return named
    return replace(CUDA, index=index if type(index) is int else ANY_SIZE)


def legacy_type(name: str) -> TensorValue | None:
    """What a class such as `torch.cuda.LongTensor` says of its tensors."""
    match = re.fullmatch(r"torch\.(cuda\.)?(\w+)Tensor", name)
    return match and TensorValue(CUDA if match[1] else CPU, _CAST_TO.get(match[2].lower()))


def change_of(method: str, positional: Sequence[object], keywords: Mapping[str, object]) -> Change:
    """The change that a method of a tensor or module makes when it is called with these arguments."""
    first = keywords.get("device", next(iter([*positional, *keywords.values()]), None))
    if method in ("cpu", "cuda"):
        return Change(True, CPU if method == "cpu" else gpu(first))
    if method in ("to_device", "to_empty", "xpu", "mtia", "ipu"):
        return Change(True, named_device(first))
    if method in _CAST_TO or method == "to_dtype":
        return Change(converts=True, dtype=_CAST_TO.get(method, first if isinstance(first, DTypeValue) else None))
    # In place of a dtype, `type` also takes a class such as `torch.cuda.FloatTensor`, which moves the tensor.
    if method == "type" and isinstance(first, str) and (legacy := legacy_type(first)):
        return Change(True, legacy.device, True, legacy.dtype)
    if ANY_KEYWORD in keywords or (method == "type" and not _is_dtype(first)):
        return Change(moves=True, converts=True)
    change = Change()
    for name, value in [*(("", value) for value in positional), *keywords.items()]:
        if name in ("non_blocking", "copy", "memory_format") or value in (None, Unknown("bool")) or type(value) is bool:
            continue
        if isinstance(value, TensorValue):
            change = Change(True, value.device, True, value.dtype)
        elif name == "dtype" or _is_dtype(value):
            change = change._replace(converts=True, dtype=value if isinstance(value, DTypeValue) else None)
        else:
            change = change if change.moves else change._replace(moves=True, device=named_device(value))
            # A value of unknown type may also be an element type or a tensor.
            if name != "device" and (value == UNKNOWN or isinstance(value, Run)):
                change = change._replace(converts=True)
    return change


def _is_dtype(value: object) -> bool:
    return isinstance(value, DTypeValue) or value == Unknown("dtype")
